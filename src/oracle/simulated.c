#include "oracle/simulated.h"

#include <math.h>

#include "oracle/linear/geometry.h"

// Integer sums are exact, and a float one comes nowhere near its worst case.
enum { MOST_TERMS = 16 };

bool ob_node_is_simulated(const ob_node *node) {
  return ob_node_attribute(node, "simulated") != NULL;
}

static double doubt_of(const ob_attribute *doubts, size_t channel) {
  return doubts && doubts->count ? doubts->reals[channel % doubts->count] : 0;
}

double ob_simulated_doubt(const ob_node *node, size_t channel, double input_norm, double value) {
  return doubt_of(ob_node_attribute(node, "weight_doubt"), channel) * input_norm +
         doubt_of(ob_node_attribute(node, "channel_doubt"), channel) +
         ob_node_real(node, "relative_doubt", 0) * fabs(value);
}

static const ob_tensor *as_float(ob_arena *arena, const ob_tensor *tensor, const void *data) {
  ob_tensor *copy = ob_arena_copy(arena, tensor, sizeof *copy);
  copy->dtype = OB_FLOAT32;
  copy->quant = (ob_quant){0};
  copy->bits = 0;
  if (copy->data) copy->data = data;
  return copy;
}

static bool holds_reals(ob_dtype dtype, const ob_quant *quant) {
  return quant->count || ob_dtype_is_float(dtype);
}

static ob_operand real_operand(const ob_call *call, const ob_operand *operand) {
  const ob_array *array = &operand->array;
  if (!array->data || array->dtype == OB_FLOAT32 || !holds_reals(array->dtype, &operand->quant))
    return *operand;
  ob_array floats = ob_array_create(call->arena, OB_FLOAT32, &array->shape);
  const double *reals = ob_call_reals(call, operand);
  for (size_t i = 0, count = ob_array_count(array); i < count; i++)
    ((float *)floats.data)[i] = (float)reals[i];
  return (ob_operand){floats, .tensor = as_float(call->arena, operand->tensor, floats.data)};
}

double *ob_input_norms(const ob_call *call) {
  enum { INPUT, WEIGHTS, BIAS };
  ob_operand *operands =
      ob_arena_copy(call->arena, call->inputs, call->input_count * sizeof *operands);
  for (size_t o = INPUT; o <= WEIGHTS; o++) {
    if (operands[o].array.dtype != OB_FLOAT32) return NULL;
    operands[o].array = ob_array_copy(call->arena, &operands[o].array);
    float *values = operands[o].array.data;
    for (size_t i = 0, count = ob_array_count(&operands[o].array); i < count; i++)
      values[i] = o == INPUT ? values[i] * values[i] : 1;
  }
  if (call->input_count > BIAS) operands[BIAS] = (ob_operand){0};
  ob_node node = *call->node;
  ob_attribute *attributes = OB_NEW(call->arena, ob_attribute, node.attribute_count + 1);
  attributes[0] = (ob_attribute){"activation", OB_ATTRIBUTE_TEXT, .text = "none"};
  for (size_t i = 0; i < node.attribute_count; i++) attributes[i + 1] = node.attributes[i];
  node.attributes = attributes;
  node.attribute_count++;

  ob_result result = {call->outputs[0].tensor};
  ob_call squares = {&node, call->op, operands, call->input_count, &result, 1, call->arena};
  ob_error *error = call->op->compute(&squares);
  double *norms = error ? NULL : result.reals;
  ob_error_destroy(error);
  for (size_t i = 0, count = ob_array_count(&result.array); norms && i < count; i++)
    norms[i] = sqrt(fabs(norms[i]));
  return norms;
}

static void add_doubts(const ob_call *real, const ob_result *result) {
  const ob_attribute *weights = ob_node_attribute(real->node, "weight_doubt"),
                     *channels = ob_node_attribute(real->node, "channel_doubt");
  double relative = ob_node_real(real->node, "relative_doubt", 0);
  size_t run = 1, count = ob_array_count(&result->array), channel_count = 1;
  const double *norms = NULL;
  if (ob_kind_has_weights(real->node->kind) && count) {
    ob_geometry geometry;
    ob_error *error = ob_geometry_of_call(real, &geometry);
    if (!error) run = ob_contraction_channel_run(&geometry.contraction);
    if (!error) channel_count = ob_contraction_channels(&geometry.contraction);
    if (!error && weights) norms = ob_input_norms(real);
    ob_error_destroy(error);
  }
  double low = ob_node_real(real->node, "saturation_low", -INFINITY),
         high = ob_node_real(real->node, "saturation_high", INFINITY);
  const ob_quant *quant = &result->tensor->quant;
  const ob_dtype_info *type = &ob_dtypes[result->array.dtype];
  double step = ob_scale(quant), zero = (double)ob_zero_point(quant);
  if (quant->count && low / step + zero < (double)type->min + 0.5) low = -INFINITY;
  if (quant->count && high / step + zero > (double)type->max - 0.5) high = INFINITY;
  for (size_t i = 0; i < count; i++) {
    size_t channel = i / run % channel_count;
    double value = result->reals[i];
    result->slack[i] += (norms ? doubt_of(weights, channel) * norms[i] : 0) +
                        doubt_of(channels, channel) + relative * fabs(value) +
                        fmax(fmax(low - value, value - high), 0);
  }
}

static bool has_doubts(const ob_node *node) {
  return ob_node_attribute(node, "weight_doubt") || ob_node_attribute(node, "channel_doubt");
}

static ob_error *store(ob_call *call, const ob_call *real, size_t output,
                       const ob_activation *activation) {
  const ob_result *computed = &real->outputs[output];
  const ob_tensor *tensor = call->outputs[output].tensor;
  bool is_moved = !computed->reals && tensor->dtype == OB_FLOAT32 && !has_doubts(call->node) &&
                  isinf(activation->low) && isinf(activation->high);
  if (!computed->array.data || !holds_reals(tensor->dtype, &tensor->quant) || is_moved) {
    call->outputs[output] = *computed;
    call->outputs[output].tensor = tensor;
    return NULL;
  }
  OB_TRY(ob_result_real(call, output, &computed->array.shape));
  ob_result *result = &call->outputs[output];
  double *slack = ob_result_slack(call, output);
  result->terms = fmin(fmax(computed->terms, 2), MOST_TERMS);
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++) {
    double value = computed->reals ? computed->reals[i] : ob_array_real(&computed->array, i);
    result->reals[i] = ob_activation_apply(activation, value);
    result->error_scale[i] = computed->reals ? computed->error_scale[i] : fabs(value);
    slack[i] = computed->slack ? computed->slack[i] : 0;
  }
  if (call->wants_bounds) add_doubts(real, result);
  return NULL;
}

ob_error *ob_simulate(ob_call *call) {
  ob_activation activation;
  OB_TRY(ob_activation_of(call->node, &activation));
  if (activation.is_tanh) activation = (ob_activation){-INFINITY, INFINITY};
  ob_call real = *call;
  ob_operand *inputs = OB_NEW(call->arena, ob_operand, call->input_count);
  for (size_t i = 0; i < call->input_count; i++) inputs[i] = real_operand(call, &call->inputs[i]);
  real.inputs = inputs;
  real.outputs = OB_NEW(call->arena, ob_result, call->output_count);
  for (size_t i = 0; i < call->output_count; i++) {
    const ob_tensor *tensor = call->outputs[i].tensor;
    real.outputs[i].tensor =
        holds_reals(tensor->dtype, &tensor->quant) ? as_float(call->arena, tensor, NULL) : tensor;
  }
  OB_TRY(call->op->compute(&real));
  call->memo = real.memo; // the op's `accepts` reads it
  for (size_t i = 0; i < call->output_count; i++) OB_TRY(store(call, &real, i, &activation));
  return NULL;
}
