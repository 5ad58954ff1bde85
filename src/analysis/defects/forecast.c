#include "analysis/defects/forecast.h"

#include "analysis/defects/sums.h"
#include "oracle/activation.h"

// Rough times in nanoseconds. They only ration the search, which stays deterministic.
enum { PER_RESULT = 60, PER_OPERAND = 4, PER_GATHERED_TERM = 8, PER_CALL = 20000 };

// A fitted real parameter is itself a little off, which moves a result by up to this much.
static const double FITTED_STEPS = 0.1875, FITTED_SHARE = 0x1p-20;

static double operand_elements(const ob_site *site) {
  double count = 0;
  for (size_t i = 0; i < site->node.input_count; i++)
    if (site->inputs[i].array.data) count += (double)ob_array_count(&site->inputs[i].array);
  return count;
}

double ob_site_cost(const ob_site *site) {
  double results = (double)ob_shape_count(&site->shape), depth = 0;
  if (ob_site_has_weights(site) && site->shape.rank > 0) {
    const ob_shape *weights = &site->inputs[OB_WEIGHTS].array.shape;
    int first = ob_site_is(site, "batch_matmul") && weights->rank > 2 ? weights->rank - 2 : 0;
    depth = (double)ob_shape_span(weights, first, weights->rank) /
            fmax((double)site->shape.dims[ob_site_channel_axis(site)], 1);
  }
  if (site->tolerance.arithmetic) depth *= 4; // the bound for short formats is measured
  return PER_CALL + results * (PER_RESULT + depth / 2) + 2 * PER_OPERAND * operand_elements(site);
}

void ob_site_settle(ob_site *site) {
  ob_activation activation = {-INFINITY, INFINITY};
  ob_error_destroy(ob_activation_of(&site->node, &activation));
  double scale = ob_scale(&site->output.quant), zero = (double)ob_zero_point(&site->output.quant);
  site->low = activation.low / scale + zero;
  site->high = activation.high / scale + zero;
  if (site->is_unclamped && (isfinite(activation.low) || isfinite(activation.high))) {
    bool was_edited = site->is_edited;
    ob_site_set_text(site, "activation", "none");
    site->is_edited = was_edited;
  }
}

// As the judge's interval, but a quantised value is not saturated.
static ob_interval interval_of(const ob_result *result, const ob_tolerance *tolerance,
                               size_t index) {
  ob_interval interval = ob_result_interval(result, tolerance, index);
  const ob_dtype_info *type = &ob_dtypes[result->array.dtype];
  const ob_quant *quant = &result->tensor->quant;
  if (type->format || !result->reals || quant->count != 1 || isinf(interval.radius) ||
      (interval.centre != (double)type->min && interval.centre != (double)type->max))
    return interval;
  double steps = result->reals[index] / quant->scales[0];
  double centre = steps + (double)quant->zero_points[0];
  double roundoff = ob_float_roundoff(tolerance->arithmetic ? tolerance->arithmetic : &ob_fp32);
  if (interval.radius > 0.5)
    return (ob_interval){centre, interval.radius + fabs(centre - interval.centre)};
  double slack = result->slack ? result->slack[index] / quant->scales[0] : 0;
  return (ob_interval){centre, result->steps + slack + 8 * roundoff * fabs(steps)};
}

ob_interval ob_site_interval(const ob_site *site, double real, double error_scale, double terms) {
  double stored = 0, short_multiplier = fabs(real) * 0x1p-15;
  ob_result result = {&site->output,  {site->output.dtype, {0}, &stored},
                      .reals = &real, .error_scale = &error_scale,
                      .terms = terms, .steps = OB_REQUANT_STEPS + 0x1p-7};
  error_scale = fmax(error_scale, fabs(real));
  if (site->output.dtype == OB_INT16) result.slack = &short_multiplier;
  return interval_of(&result, &site->tolerance, 0);
}

// The model with the site as its graph's only node, so that callees and other tensors are there.
static ob_error *call_oracle(ob_site *site, const ob_profile *profile, ob_call *call) {
  ob_arena *arena = site->arena;
  ob_model *model = ob_arena_copy(arena, ob_machine_model(site->machine), sizeof *model);
  ob_graph *graphs = ob_arena_copy(arena, model->graphs, model->graph_count * sizeof *graphs);
  ob_graph *graph = &graphs[site->graph];
  ob_node *node = ob_arena_copy(arena, &site->node, sizeof *node);
  size_t count = graph->tensor_count;
  ob_tensor *tensors = OB_NEW(arena, ob_tensor, count + node->input_count + 1);
  ob_array *values = OB_NEW(arena, ob_array, count + node->input_count + 1);
  int32_t *inputs = OB_NEW(arena, int32_t, node->input_count);
  int32_t *outputs = ob_arena_copy(arena, node->outputs, node->output_count * sizeof *outputs);
  for (size_t t = 0; t < count; t++) tensors[t] = graph->tensors[t];
  for (size_t i = 0; i < node->input_count; i++) {
    const ob_operand *input = &site->inputs[i];
    inputs[i] = input->array.data ? (int32_t)count : OB_ABSENT;
    if (!input->array.data) continue;
    values[count] = input->array;
    ob_tensor *tensor = &tensors[count++];
    *tensor = input->tensor ? *input->tensor : (ob_tensor){"", .data = input->array.data};
    tensor->dtype = input->array.dtype;
    tensor->shape = tensor->signature = input->array.shape;
    tensor->quant = input->quant;
    if (tensor->data) tensor->data = input->array.data;
  }
  outputs[site->target] = (int32_t)count;
  tensors[count++] = site->output;
  node->inputs = inputs;
  node->outputs = outputs;
  *graph = (ob_graph){graph->name, tensors, count, node, 1};
  model->graphs = graphs;

  ob_machine *machine = ob_machine_create(model, NULL);
  *call = (ob_call){.arena = arena, .wants_bounds = true, .jitter = site->jitter};
  ob_error *error = ob_machine_compute(machine, site->graph, 0, values, profile, call);
  if (!error && !call->outputs[site->target].array.data)
    error = ob_fail(OB_ERROR_DATA, "it has more outputs than the op gives");
  if (!error && (call->op->flags & OB_OP_COMPOSITE)) { // its rules need the machine
    ob_result *results = NULL;
    error =
        ob_call_results(call, ob_call_choose(call, (ob_choice){NULL, profile}), arena, &results);
    call->outputs = results;
    call->offer_count = 0;
  }
  call->machine = NULL;
  ob_machine_destroy(machine);
  return error;
}

// No integer kernel takes mixed types or a zero point out of range, but the op's mathematics does.
static ob_error *call_on_reals(const ob_site *site, ob_call *call) {
  ob_site real = *site;
  real.inputs =
      ob_arena_copy(site->arena, site->inputs, site->node.input_count * sizeof(ob_operand));
  for (size_t i = site->node.input_count; i-- > 0;) ob_site_dequantize(&real, i);
  if (ob_site_is(site, "quantize") || ob_site_is(site, "dequantize")) ob_site_become_copy(&real);
  real.output.dtype = OB_FLOAT64;
  real.output.quant = (ob_quant){0};
  OB_TRY(call_oracle(&real, NULL, call));
  ob_result *result = &call->outputs[site->target];
  if (!result->reals) {
    result->reals = result->array.data;
    result->error_scale = OB_NEW(site->arena, double, ob_array_count(&result->array));
  }
  result->tensor = &site->output;
  result->array = ob_array_create(site->arena, site->output.dtype, &result->array.shape);
  result->terms += 4;
  result->steps = OB_REQUANT_STEPS + 0x1p-7;
  call->offer_count = 0;
  return NULL;
}

static bool has_stray_zero_point(ob_dtype dtype, const ob_quant *quant) {
  for (size_t i = 0; i < quant->count; i++)
    if (quant->zero_points[i] < ob_dtypes[dtype].min ||
        quant->zero_points[i] > ob_dtypes[dtype].max)
      return true;
  return false;
}

// Some kernels would take it for a sign that the values are not quantised at all.
static ob_error *check_zero_points(const ob_site *site) {
  bool is_stray = has_stray_zero_point(site->output.dtype, &site->output.quant);
  for (size_t i = 0; i < site->node.input_count; i++)
    is_stray |= has_stray_zero_point(site->inputs[i].array.dtype, &site->inputs[i].quant);
  OB_REQUIRE(!is_stray || !site->is_edited, "a zero point is outside its type's range");
  return NULL;
}

static bool compute_once(ob_site *site, const ob_profile *profile, double *work) {
  if (site->call) return true;
  *work += ob_site_cost(site);
  ob_call *call = OB_NEW(site->arena, ob_call, 1);
  ob_error *error = check_zero_points(site);
  if (!error) error = call_oracle(site, profile, call);
  if (error && (site->output.quant.count || ob_dtype_is_float(site->output.dtype) ||
                site->inputs[0].quant.count)) {
    ob_error_destroy(error);
    error = call_on_reals(site, call);
  }
  site->call = error ? NULL : call;
  ob_error_destroy(error);
  return site->call != NULL;
}

static bool takes_rules(const ob_site *site) {
  return !site->compute && !(site->is_unclamped && ob_site_is_integer(site));
}

size_t ob_site_offers(const ob_site *site, const ob_offer **out_offers) {
  if (!takes_rules(site)) return 0;
  *out_offers = site->call ? site->call->offers : NULL;
  return site->call ? site->call->offer_count : 0;
}

// Where an element's value comes from, before `finish`.
typedef struct origin {
  ob_site *site;
  size_t count;              // of computed elements
  const ob_interval *listed; // one of these four
  const ob_result *result;
  ob_sums *sums;
  ob_interval (*compute)(ob_site *site, size_t index);
} origin;

static ob_interval computed_at(const origin *from, size_t index) {
  if (from->listed) return from->listed[index];
  if (from->sums) {
    ob_sums_gather(from->sums, index);
    return ob_sums_interval(from->site, from->sums, ob_subtotal_all(from->sums));
  }
  const ob_result *result = from->result;
  if (!result) return from->compute ? from->compute(from->site, index) : (ob_interval){0, INFINITY};
  if (!result->reals && !result->slack && !ob_dtype_is_float(result->array.dtype))
    return (ob_interval){ob_array_real(&result->array, index), 0};
  return interval_of(result, &from->site->tolerance, index);
}

static bool ask_oracle(origin *from, ob_choice choice, ob_arena *arena, double *work) {
  ob_site *site = from->site;
  if (!choice.rule && !choice.profile) choice = site->usual;
  if (!compute_once(site, choice.profile, work)) return false;
  const ob_rule *rule =
      takes_rules(site) ? ob_call_choose(site->call, choice) : &ob_rule_definition;
  ob_result *results = site->call->outputs;
  if (rule != &ob_rule_definition) {
    *work += PER_RESULT * (double)ob_shape_count(&site->shape) / 2;
    ob_error *error = ob_call_results(site->call, rule, arena, &results);
    if (error) results = NULL;
    ob_error_destroy(error);
  }
  if (!results) return false;
  from->result = &results[site->target];
  from->count = ob_array_count(&from->result->array);
  return true;
}

static bool recall(origin *from, double *work) {
  ob_site *site = from->site;
  ob_interval **memo = &site->memo[site->is_unclamped];
  if (!*memo) {
    if (!ask_oracle(from, (ob_choice){0}, site->arena, work)) return false;
    if (from->count != ob_shape_count(&site->shape)) return false;
    ob_interval *listed = OB_NEW(site->memo_arena, ob_interval, from->count);
    for (size_t i = 0; i < from->count; i++) listed[i] = computed_at(from, i);
    *memo = listed;
  }
  *from = (origin){site, ob_shape_count(&site->shape), *memo};
  return true;
}

// Shrinks an elementwise op to the elements at `spots`.
static bool keep_only(ob_site *site, const size_t *spots, size_t count) {
  if (!ob_site_is_elementwise(site) || site->sources || site->output.quant.count > 1) return false;
  for (size_t i = 0; i < site->node.input_count; i++) {
    const ob_operand *input = &site->inputs[i];
    if (!input->array.data || input->quant.count > 1 || input->array.shape.rank > site->shape.rank)
      return false;
  }
  for (size_t i = 0; i < site->node.input_count; i++) {
    ob_array *array = &site->inputs[i].array;
    ob_remap map = ob_remap_broadcast(&array->shape, &site->shape);
    ob_array kept = ob_array_create(site->arena, array->dtype, &(ob_shape){1, {(int64_t)count}});
    for (size_t s = 0; s < count; s++) {
      int64_t rest = (int64_t)spots[s], at = 0;
      for (int axis = map.rank - 1; axis >= 0; rest /= map.axes[axis--].count)
        at += rest % map.axes[axis].count * map.axes[axis].step * map.axes[axis].stride;
      ob_copy_elements(&kept, s, array, (size_t)at, 1);
    }
    *array = kept;
  }
  return true;
}

// A result that has grown is cut to the output's shape, as its top-left corner.
static bool take_corner(ob_site *site, const ob_result *result) {
  if (!result || result->array.shape.rank != site->shape.rank) return false;
  ob_remap map = ob_remap_identity(&result->array.shape);
  for (int axis = 0; axis < map.rank; axis++) map.axes[axis].count = site->shape.dims[axis];
  return ob_site_move_result(site, &result->array.shape, &map, ob_site_zero(site));
}

static ob_interval saturated(const ob_site *site, ob_dtype dtype, ob_interval interval) {
  const ob_dtype_info *type = &ob_dtypes[dtype];
  if (type->format) return interval;
  return ob_site_clamped(site, interval, (double)type->min, (double)type->max);
}

ob_interval *ob_site_forecast(ob_site *site, ob_choice choice, const size_t *spots, size_t count,
                              ob_arena *arena, double *work) {
  size_t whole = ob_shape_count(&site->shape);
  origin from = {site, whole, .compute = site->compute};
  bool is_shrunk = false;
  *work += PER_CALL + (double)count * PER_RESULT / 2;
  if (site->is_edited || site->sources) *work += PER_OPERAND * operand_elements(site);
  if (site->compute) {
    *work += (double)count / (double)whole * ob_site_cost(site) * PER_GATHERED_TERM;
  } else if (site->memo && !site->is_edited && !choice.rule && !choice.profile) {
    if (!recall(&from, work)) return NULL;
  } else if (spots && (from.sums = ob_sums_decode(site)) && from.sums->weights) {
    from.count = ob_shape_count(&from.sums->shape);
    *work += (double)(count * from.sums->depth) * PER_GATHERED_TERM;
  } else {
    from.sums = NULL;
    ob_shape shape = site->shape;
    is_shrunk = spots && keep_only(site, spots, count);
    if (is_shrunk) site->shape = (ob_shape){1, {(int64_t)count}};
    bool is_computed = ask_oracle(&from, choice, arena, work);
    site->shape = shape;
    if (!is_computed) return NULL;
  }
  if (!is_shrunk && !site->sources && from.count != whole && !take_corner(site, from.result))
    return NULL;

  ob_interval *intervals = OB_NEW(arena, ob_interval, count);
  for (size_t s = 0; s < count; s++) {
    size_t index = spots ? spots[s] : s;
    int64_t source = site->sources ? site->sources[index] : (int64_t)(is_shrunk ? s : index);
    if (source >= (int64_t)from.count) return NULL;
    ob_interval interval =
        source < 0 ? (ob_interval){site->hole, 0} : computed_at(&from, (size_t)source);
    if (!site->is_unclamped) interval = saturated(site, site->output.dtype, interval);
    if (site->finish) interval = site->finish(site, index, interval);
    if (site->guess && site->guess->is_approximate && isfinite(interval.centre))
      interval.radius +=
          ob_site_is_integer(site) ? FITTED_STEPS : fabs(interval.centre) * FITTED_SHARE;
    intervals[s] = saturated(site, site->stated->dtype, interval);
  }
  return intervals;
}
