#include "data/domain.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/settings.h"
#include "data/shapes.h"

enum { MAX_CALLS = 64, PLAIN_INTEGER_SPAN = 100, PHOTO_SIDE = 64, DEEP_CONVOLUTIONS = 8 };

// A tensor whose real values are gain * x + offset, for some of the input's values x.
typedef struct trace {
  bool is_reached;
  double gain, offset;
} trace;

// What the walk has learnt so far. Ranges are in the input's real values.
typedef struct survey {
  const ob_model *model;
  const ob_graph *entry;
  const ob_shape *shapes;
  const ob_tensor *input;
  double low, high;
  double expected_low, expected_high;
  bool is_divisor, is_looped;
  int calls;
  ob_domain domain;
} survey;

// One operand of one op, reached by the input's values.
typedef struct use {
  const ob_graph *graph;
  const ob_node *node;
  size_t operand;
  trace trace;
} use;

static bool is_kind(const ob_node *node, const char *kind) {
  return strcmp(node->kind, kind) == 0;
}

static const ob_tensor *operand_of(const use *at, size_t operand) {
  bool present = operand < at->node->input_count && at->node->inputs[operand] != OB_ABSENT;
  return present ? &at->graph->tensors[at->node->inputs[operand]] : NULL;
}

static ob_shape output_shape(const use *at) {
  bool present = at->node->output_count && at->node->outputs[0] != OB_ABSENT;
  return present ? at->graph->tensors[at->node->outputs[0]].shape : (ob_shape){0};
}

static ob_shape operand_shape(const survey *found, const use *at, size_t operand) {
  const ob_tensor *tensor = operand_of(at, operand);
  for (size_t i = 0; i < found->entry->input_count; i++)
    if (tensor == &found->entry->tensors[found->entry->inputs[i]]) return found->shapes[i];
  return tensor ? tensor->shape : (ob_shape){0};
}

static double dim_at(const ob_shape *shape, int64_t axis) {
  if (axis < 0) axis += shape->rank;
  return axis >= 0 && axis < shape->rank ? (double)shape->dims[axis] : 1;
}

// The mean real value of a constant with one value, or one per colour.
static bool small_constant(const ob_tensor *tensor, double *out_value) {
  size_t count = tensor && tensor->data ? ob_shape_count(&tensor->shape) : 0;
  if (count == 0 || count > 4 || !ob_dtype_is_numeric(tensor->dtype)) return false;
  ob_arena scratch = {0};
  ob_array array = ob_tensor_array(tensor);
  const double *reals = ob_dequantize(&scratch, &array, &tensor->quant);
  *out_value = 0;
  for (size_t i = 0; i < count; i++) *out_value += reals[i] / (double)count;
  ob_arena_clear(&scratch);
  return isfinite(*out_value);
}

static void map_back(const trace *path, double *low, double *high) {
  double first = (*low - path->offset) / path->gain, second = (*high - path->offset) / path->gain;
  *low = fmin(first, second);
  *high = fmax(first, second);
}

// A demand that contradicts earlier ones is dropped: it lies on a branch that they rule out.
static void demand(survey *found, const use *at, ob_role role, double low, double high) {
  map_back(&at->trace, &low, &high);
  low = fmax(low, found->low);
  high = fmin(high, found->high);
  if (!(low <= high)) return;
  found->low = low;
  found->high = high;
  if (role < found->domain.role) return;
  found->domain.role = role;
  found->domain.reader = at->node->op;
}

static void index_below(survey *found, const use *at, double size) {
  demand(found, at, OB_ROLE_INDICES, 0, size - 1);
}

// Tuples of indices share one range, so the shortest axis decides.
static void index_tuples(survey *found, const use *at, ob_shape indexed) {
  ob_shape tuples = operand_shape(found, at, at->operand);
  double size = dim_at(&indexed, 0);
  for (int axis = 1; axis < indexed.rank && axis < dim_at(&tuples, -1); axis++)
    size = fmin(size, dim_at(&indexed, axis));
  index_below(found, at, size);
}

static void gathered(survey *found, const use *at) {
  ob_shape table = operand_shape(found, at, 0);
  index_below(found, at, dim_at(&table, ob_node_integer(at->node, "axis", 0)));
}

static void gathered_tuples(survey *found, const use *at) {
  index_tuples(found, at, operand_shape(found, at, 0));
}

static void scattered(survey *found, const use *at) {
  index_tuples(found, at, output_shape(at));
}

static void looked_up(survey *found, const use *at) {
  ob_shape table = operand_shape(found, at, 1);
  index_below(found, at, dim_at(&table, 0));
}

static void one_hot(survey *found, const use *at) {
  ob_shape out = output_shape(at);
  double depth;
  if (!small_constant(operand_of(at, 1), &depth))
    depth = dim_at(&out, ob_node_integer(at->node, "axis", -1));
  index_below(found, at, depth);
}

static void segment_ids(survey *found, const use *at) {
  ob_shape out = output_shape(at);
  demand(found, at, is_kind(at->node, "segment_sum") ? OB_ROLE_SEGMENTS : OB_ROLE_INDICES, 0,
         dim_at(&out, 0) - 1);
}

static void sequence_lengths(survey *found, const use *at) {
  ob_shape data = operand_shape(found, at, 0);
  demand(found, at, OB_ROLE_INDICES, 1, dim_at(&data, ob_node_integer(at->node, "seq_dim", 0)));
}

static void update_start(survey *found, const use *at) {
  ob_shape data = operand_shape(found, at, 0), update = operand_shape(found, at, 1);
  double room = 0; // starts are clamped, so the roomiest axis decides
  for (int axis = 0; axis < data.rank; axis++)
    room = fmax(room, dim_at(&data, axis) - dim_at(&update, axis));
  index_below(found, at, room + 1);
}

static void positive(survey *found, const use *at) {
  double least = found->input->quant.count ? found->input->quant.scales[0] : 0x1p-6;
  demand(found, at, OB_ROLE_VALUES, least * fabs(at->trace.gain), INFINITY);
}

static void divisor(survey *found, const use *at) {
  if (at->trace.offset != 0) {
    positive(found, at);
    return;
  }
  found->is_divisor = true;
  if (!found->domain.reader) found->domain.reader = at->node->op;
}

static bool is_plain_integer(const ob_tensor *tensor) {
  return ob_dtype_is_integer(tensor->dtype) && !tensor->quant.count;
}

static void power_base(survey *found, const use *at) {
  double exponent;
  if (!small_constant(operand_of(at, 1), &exponent) || exponent < 0 || exponent != round(exponent))
    positive(found, at);
}

static void small_count(survey *found, const use *at) {
  if (is_plain_integer(found->input))
    demand(found, at, OB_ROLE_VALUES, 0, is_kind(at->node, "pow") ? 4 : 7);
}

static void expect(survey *found, double low, double high) {
  if (found->domain.is_expected || !(low < high) || !isfinite(high - low)) return;
  found->domain.is_expected = true;
  found->expected_low = low;
  found->expected_high = high;
}

static void real_range(const ob_tensor *tensor, double *out_low, double *out_high) {
  double zero_point = (double)tensor->quant.zero_points[0], scale = tensor->quant.scales[0];
  *out_low = fmax((double)ob_dtypes[tensor->dtype].min - zero_point, -65535) * scale;
  *out_high = fmin((double)ob_dtypes[tensor->dtype].max - zero_point, 65535) * scale;
}

static void quantised(survey *found, const use *at) {
  if (!at->node->output_count || at->node->outputs[0] == OB_ABSENT) return;
  const ob_tensor *result = &at->graph->tensors[at->node->outputs[0]];
  if (!result->quant.count) return;
  double low, high;
  real_range(result, &low, &high);
  map_back(&at->trace, &low, &high);
  expect(found, low, high);
}

static const struct {
  const char *kind;
  size_t operand;
  void (*note)(survey *found, const use *at);
} readers[] = {
    {"gather", 1, gathered},
    {"gather_nd", 1, gathered_tuples},
    {"scatter_nd", 0, scattered},
    {"sparse_to_dense", 0, scattered},
    {"embedding_lookup", 0, looked_up},
    {"one_hot", 0, one_hot},
    {"segment_sum", 1, segment_ids},
    {"unsorted_segment_sum", 1, segment_ids},
    {"unsorted_segment_prod", 1, segment_ids},
    {"unsorted_segment_max", 1, segment_ids},
    {"unsorted_segment_min", 1, segment_ids},
    {"reverse_sequence", 1, sequence_lengths},
    {"dynamic_update_slice", 2, update_start},
    {"log", 0, positive},
    {"sqrt", 0, positive},
    {"rsqrt", 0, positive},
    {"pow", 0, power_base},
    {"pow", 1, small_count},
    {"right_shift", 1, small_count},
    {"div", 1, divisor},
    {"floor_div", 1, divisor},
    {"floor_mod", 1, divisor},
    {"quantize", 0, quantised},
};

// Ops whose results are values of some operands, a bit for each, or near enough.
#define ALL_OPERANDS UINT32_MAX
static const struct {
  const char *kind;
  uint32_t operands;
} carriers[] = {
    {"reshape", 1},
    {"squeeze", 1},
    {"expand_dims", 1},
    {"transpose", 1},
    {"cast", 1},
    {"quantize", 1},
    {"dequantize", 1},
    {"slice", 1},
    {"strided_slice", 1},
    {"split", 1},
    {"split_v", 1},
    {"unpack", 1},
    {"tile", 1},
    {"broadcast_to", 1},
    {"pad", 1},
    {"mirror_pad", 1},
    {"reverse_v2", 1},
    {"gather", 1},
    {"gather_nd", 1},
    {"resize_bilinear", 1},
    {"resize_nearest_neighbor", 1},
    {"max_pool_2d", 1},
    {"average_pool_2d", 1},
    {"mean", 1},
    {"reduce_max", 1},
    {"reduce_min", 1},
    {"minimum", 3},
    {"select", 6},
    {"select_v2", 6},
    {"concatenation", ALL_OPERANDS},
    {"pack", ALL_OPERANDS},
};

// How the op's outputs follow the input through this operand, if they do.
static trace carry(const use *at) {
  for (size_t i = 0; i < OB_COUNT(carriers); i++)
    if (is_kind(at->node, carriers[i].kind))
      return carriers[i].operands >> (at->operand < 31 ? at->operand : 31) & 1 ? at->trace
                                                                               : (trace){0};
  // Indices are often kept from being negative so. For floats it guards a root, and should be
  // tried.
  if (is_kind(at->node, "maximum") && is_plain_integer(operand_of(at, at->operand)))
    return at->trace;
  double constant, gain = at->trace.gain, offset = at->trace.offset;
  if (at->operand > 1 || !small_constant(operand_of(at, 1 - at->operand), &constant))
    return (trace){0};
  if (is_kind(at->node, "add")) return (trace){true, gain, offset + constant};
  if (is_kind(at->node, "sub"))
    return at->operand ? (trace){true, -gain, constant - offset}
                       : (trace){true, gain, offset - constant};
  bool divides = is_kind(at->node, "div") && at->operand == 0;
  if (constant == 0 || (!divides && !is_kind(at->node, "mul"))) return (trace){0};
  if (divides) constant = 1 / constant;
  return (trace){isnormal(gain * constant), gain * constant, offset * constant};
}

// Models give themselves away by 1 - mask, and by scaling or centring pixels.
static void note_arithmetic(survey *found, const use *at, const trace *result) {
  if (is_plain_integer(found->input) && ob_dtypes[found->input->dtype].size > 1 &&
      result->gain == -1 && result->offset == 1)
    demand(found, at, OB_ROLE_MASK, 0, 1);
  bool scales_pixels = result->gain >= 1 / 256.5 && result->gain <= 1 / 126.5;
  bool centres_pixels = result->gain == 1 && result->offset <= -100 && result->offset >= -130;
  if (found->input->shape.rank >= 3 && (scales_pixels || centres_pixels)) expect(found, 0, 255);
}

static void note_use(survey *found, const use *at) {
  for (size_t i = 0; i < OB_COUNT(readers); i++)
    if (readers[i].operand == at->operand && is_kind(at->node, readers[i].kind))
      readers[i].note(found, at);
  if (found->domain.role != OB_ROLE_SETTING && at->trace.gain == 1 && at->trace.offset == 0 &&
      ob_shape_count(&found->input->shape) <= OB_COUNT(found->domain.setting) &&
      ob_setting_infer(at->graph, at->node, at->operand, found->domain.setting)) {
    found->domain.role = OB_ROLE_SETTING;
    found->domain.reader = at->node->op;
  }
}

static void walk(survey *found, const ob_graph *graph, int32_t start, trace path);

static void enter_callees(survey *found, const use *at) {
  found->is_looped |= is_kind(at->node, "while");
  for (size_t i = 0; i < at->node->callee_count && found->calls < MAX_CALLS; i++) {
    const ob_graph *callee = &found->model->graphs[at->node->callees[i]];
    size_t from_end = at->node->input_count - at->operand; // a condition comes before the arguments
    if (from_end > callee->input_count) continue;
    found->calls++;
    walk(found, callee, callee->inputs[callee->input_count - from_end], at->trace);
  }
}

static void walk(survey *found, const ob_graph *graph, int32_t start, trace path) {
  trace *traces = ob_alloc(graph->tensor_count, sizeof *traces);
  traces[start] = path;
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    trace result = {0};
    for (size_t operand = 0; operand < node->input_count; operand++) {
      if (node->inputs[operand] == OB_ABSENT || !traces[node->inputs[operand]].is_reached) continue;
      use at = {graph, node, operand, traces[node->inputs[operand]]};
      note_use(found, &at);
      enter_callees(found, &at);
      trace carried = carry(&at);
      if (!carried.is_reached) continue;
      note_arithmetic(found, &at, &carried);
      // Of select(i < 0, i + n, i), follow the plain i.
      if (!result.is_reached || carried.offset == 0) result = carried;
    }
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) traces[node->outputs[i]] = result;
  }
  free(traces);
}

// The real range to draw from if no op objects.
static void usual_range(survey *found, double *low, double *high) {
  const ob_tensor *input = found->input;
  const ob_dtype_info *type = &ob_dtypes[input->dtype];
  if (input->quant.count) {
    real_range(input, low, high);
    bool overlaps = found->expected_low < *high && found->expected_high > *low;
    if (type->size > 1 && found->domain.is_expected && overlaps) // most of it would saturate
      *low = fmax(*low, found->expected_low), *high = fmin(*high, found->expected_high);
  } else if (type->size == 1) {
    *low = (double)type->min, *high = (double)type->max;
  } else if (found->domain.is_expected) {
    *low = found->expected_low, *high = found->expected_high;
  } else if (type->format) {
    *low = -1, *high = 1;
  } else if (found->is_looped) {
    *low = 1, *high = 8; // it may count the trips
  } else {
    *low = type->min < 0 ? -PLAIN_INTEGER_SPAN : 0, *high = PLAIN_INTEGER_SPAN;
  }
}

static void settle(survey *found) {
  const ob_tensor *input = found->input;
  const ob_dtype_info *type = &ob_dtypes[input->dtype];
  ob_domain *domain = &found->domain;
  double low, high;
  usual_range(found, &low, &high);
  double span = high - low;
  if (domain->role != OB_ROLE_VALUES && isfinite(found->high - found->low)) {
    low = found->low, high = found->high;
  } else if (high <= found->low) {
    low = found->low, high = fmin(low + span, found->high);
  } else if (low >= found->high) {
    high = found->high, low = fmax(high - span, found->low);
  } else {
    low = fmax(low, found->low), high = fmin(high, found->high);
  }

  if (input->quant.count) {
    double scale = input->quant.scales[0];
    domain->zero = (double)input->quant.zero_points[0];
    low = scale > 0 ? low / scale + domain->zero : (double)type->min;
    high = scale > 0 ? high / scale + domain->zero : (double)type->max;
  }
  if (!type->format) { // the slack undoes the rounding of the division above
    low = fmin(fmax(ceil(low - 1e-6), (double)type->min), (double)type->max);
    high = fmax(fmin(floor(high + 1e-6), (double)type->max), low);
  }
  domain->low = low + 0; // not -0
  domain->is_unbounded = type->format && found->low == -INFINITY && found->high == INFINITY;
  domain->is_complete =
      !type->format && (type->size == 1 || input->quant.count || domain->role != OB_ROLE_VALUES);
  domain->high = high;
  if (found->is_divisor) domain->gap = type->format ? (high - low) / 16 : 1;
}

// Outside the range that it was trained on, a deep network's values can grow a hundredfold and
// overflow fp16, as no real picture makes them. 0 to 1 lies within every usual range of pixels.
static bool takes_photographs(const ob_graph *graph, const ob_shape *shape) {
  ob_image_layout layout;
  if (!ob_image_layout_of(shape, &layout) || layout.channels < 0 ||
      shape->dims[layout.channels] < 3 || shape->dims[layout.height] < PHOTO_SIDE ||
      shape->dims[layout.width] < PHOTO_SIDE)
    return false;
  size_t convolutions = 0;
  for (size_t n = 0; n < graph->node_count; n++)
    convolutions += is_kind(&graph->nodes[n], "conv_2d");
  return convolutions >= DEEP_CONVOLUTIONS;
}

ob_domain ob_domain_of(const ob_model *model, size_t graph, const ob_shape *shapes, size_t input) {
  const ob_graph *entry = &model->graphs[graph];
  const ob_tensor *tensor = &entry->tensors[entry->inputs[input]];
  survey found = {model, entry, shapes, tensor, .low = -INFINITY, .high = INFINITY};
  walk(&found, entry, entry->inputs[input], (trace){true, 1, 0});
  bool is_named_mask = strcasestr(tensor->name, "mask") && is_plain_integer(tensor) &&
                       ob_dtypes[tensor->dtype].size > 1;
  if (is_named_mask && found.domain.role == OB_ROLE_VALUES) {
    found.domain.role = OB_ROLE_MASK;
    found.low = 0, found.high = 1;
  }
  settle(&found);
  if (found.domain.is_unbounded && !found.domain.is_expected &&
      takes_photographs(entry, &shapes[input]))
    found.domain.low = 0, found.domain.is_unbounded = false;
  return found.domain;
}
