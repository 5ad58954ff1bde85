// What each op asks of the values that reach it.
#include <math.h>

#include "data/settings.h"
#include "data/survey.h"

static const ob_tensor *input_at(const ob_use *at, int position) {
  int32_t tensor = ob_node_input(at->node, position);
  return tensor == OB_ABSENT ? NULL : &at->graph->tensors[tensor];
}

const ob_tensor *ob_use_operand(const ob_use *at, size_t operand) {
  if (operand >= ob_operand_count(at->node)) return NULL;
  if (!at->node->operands) return input_at(at, (int)operand);
  const ob_link *link = &at->node->operands[operand];
  return link->constant ? link->constant : input_at(at, link->input);
}

static ob_shape output_shape(const ob_use *at) {
  bool present = at->node->output_count && at->node->outputs[0] != OB_ABSENT;
  return present ? at->graph->tensors[at->node->outputs[0]].shape : (ob_shape){0};
}

// Where the file states no shape, that of what was decoded or copied to give the tensor.
static const ob_tensor *shaped_source(const ob_survey *found, const ob_use *at, int32_t tensor) {
  while (at->graph->tensors[tensor].is_shapeless && found->producers[tensor] != OB_ABSENT) {
    const ob_node *node = &at->graph->nodes[found->producers[tensor]];
    bool keeps_shape = ob_is_kind(node, "dequantize") || ob_is_kind(node, "quantize") ||
                       ob_is_kind(node, "cast") || ob_is_kind(node, "identity");
    if (!keeps_shape || ob_operand_tensor(node, 0) == OB_ABSENT) break;
    tensor = ob_operand_tensor(node, 0);
  }
  return &at->graph->tensors[tensor];
}

static ob_shape operand_shape(const ob_survey *found, const ob_use *at, size_t operand) {
  int32_t index = ob_operand_tensor(at->node, operand);
  const ob_tensor *tensor =
      index == OB_ABSENT ? ob_use_operand(at, operand) : shaped_source(found, at, index);
  for (size_t i = 0; i < found->entry->input_count; i++)
    if (tensor == &found->entry->tensors[found->entry->inputs[i]]) return found->shapes[i];
  return tensor ? tensor->shape : (ob_shape){0};
}

static double dim_at(const ob_shape *shape, int64_t axis) {
  if (axis < 0) axis += shape->rank;
  return axis >= 0 && axis < shape->rank ? (double)shape->dims[axis] : 1;
}

bool ob_small_constant(const ob_tensor *tensor, double *out_value) {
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

static void map_back(const ob_reach *path, double *low, double *high) {
  double first = (*low - path->offset) / path->gain, second = (*high - path->offset) / path->gain;
  *low = fmin(first, second);
  *high = fmax(first, second);
}

// A demand that contradicts earlier ones is dropped: it lies on a branch that they rule out.
void ob_survey_demand(ob_survey *found, const ob_use *at, ob_role role, double low, double high) {
  map_back(&at->reach, &low, &high);
  low = fmax(low, found->low);
  high = fmin(high, found->high);
  if (!(low <= high)) return;
  found->low = low;
  found->high = high;
  if (role < found->domain.role) return;
  found->domain.role = role;
  found->domain.reader = at->node->op;
}

static void index_below(ob_survey *found, const ob_use *at, double size) {
  ob_survey_demand(found, at, OB_ROLE_INDICES, 0, size - 1);
}

// Tuples of indices share one range, so the shortest axis decides.
static void index_tuples(ob_survey *found, const ob_use *at, ob_shape indexed) {
  ob_shape tuples = operand_shape(found, at, at->operand);
  double size = dim_at(&indexed, 0);
  for (int axis = 1; axis < indexed.rank && axis < dim_at(&tuples, -1); axis++)
    size = fmin(size, dim_at(&indexed, axis));
  index_below(found, at, size);
}

static void gathered(ob_survey *found, const ob_use *at) {
  ob_shape table = operand_shape(found, at, 0);
  index_below(found, at, dim_at(&table, ob_node_integer(at->node, "axis", 0)));
}

static void gathered_tuples(ob_survey *found, const ob_use *at) {
  index_tuples(found, at, operand_shape(found, at, 0));
}

static void scattered(ob_survey *found, const ob_use *at) {
  index_tuples(found, at, output_shape(at));
}

static void looked_up(ob_survey *found, const ob_use *at) {
  ob_shape table = operand_shape(found, at, 1);
  index_below(found, at, dim_at(&table, 0));
}

static void one_hot(ob_survey *found, const ob_use *at) {
  ob_shape out = output_shape(at);
  double depth;
  if (!ob_small_constant(ob_use_operand(at, 1), &depth))
    depth = dim_at(&out, ob_node_integer(at->node, "axis", -1));
  index_below(found, at, depth);
}

static void segment_ids(ob_survey *found, const ob_use *at) {
  ob_shape out = output_shape(at);
  ob_survey_demand(found, at,
                   ob_is_kind(at->node, "segment_sum") ? OB_ROLE_SEGMENTS : OB_ROLE_INDICES, 0,
                   dim_at(&out, 0) - 1);
}

static void sequence_lengths(ob_survey *found, const ob_use *at) {
  ob_shape data = operand_shape(found, at, 0);
  ob_survey_demand(found, at, OB_ROLE_INDICES, 1,
                   dim_at(&data, ob_node_integer(at->node, "seq_dim", 0)));
}

static void update_start(ob_survey *found, const ob_use *at) {
  ob_shape data = operand_shape(found, at, 0), update = operand_shape(found, at, 1);
  double room = 0; // starts are clamped, so the roomiest axis decides
  for (int axis = 0; axis < data.rank; axis++)
    room = fmax(room, dim_at(&data, axis) - dim_at(&update, axis));
  index_below(found, at, room + 1);
}

static void positive(ob_survey *found, const ob_use *at) {
  double least = found->input->quant.count ? found->input->quant.scales[0] : 0x1p-6;
  ob_survey_demand(found, at, OB_ROLE_VALUES, least * fabs(at->reach.gain), INFINITY);
}

static void divisor(ob_survey *found, const ob_use *at) {
  if (at->reach.offset != 0) {
    positive(found, at);
    return;
  }
  found->is_divisor = true;
  if (!found->domain.reader) found->domain.reader = at->node->op;
}

bool ob_is_plain_integer(const ob_tensor *tensor) {
  return ob_dtype_is_integer(tensor->dtype) && !tensor->quant.count;
}

static void power_base(ob_survey *found, const ob_use *at) {
  double exponent;
  if (!ob_small_constant(ob_use_operand(at, 1), &exponent) || exponent < 0 ||
      exponent != round(exponent))
    positive(found, at);
}

static void small_count(ob_survey *found, const ob_use *at) {
  if (ob_is_plain_integer(found->input))
    ob_survey_demand(found, at, OB_ROLE_VALUES, 0, ob_is_kind(at->node, "pow") ? 4 : 7);
}

void ob_survey_expect(ob_survey *found, double low, double high) {
  if (found->domain.is_expected || !(low < high) || !isfinite(high - low)) return;
  found->domain.is_expected = true;
  found->expected_low = low;
  found->expected_high = high;
}

void ob_real_range(const ob_tensor *tensor, double *out_low, double *out_high) {
  double zero_point = (double)tensor->quant.zero_points[0], scale = tensor->quant.scales[0];
  *out_low = fmax((double)ob_dtypes[tensor->dtype].min - zero_point, -65535) * scale;
  *out_high = fmin((double)ob_dtypes[tensor->dtype].max - zero_point, 65535) * scale;
}

static void quantised(ob_survey *found, const ob_use *at) {
  if (!at->node->output_count || at->node->outputs[0] == OB_ABSENT) return;
  ob_tensor result = at->graph->tensors[at->node->outputs[0]];
  const ob_link *link = at->node->results;
  double scale, zero = 0, low, high;
  if (link && ob_dtype_is_integer(result.dtype) &&
      ob_small_constant(input_at(at, link->scale), &scale)) {
    if (!ob_small_constant(input_at(at, link->zero_point), &zero)) zero = 0;
    low = ((double)ob_dtype_min(result.dtype, result.bits) - zero) * scale;
    high = ((double)ob_dtype_max(result.dtype, result.bits) - zero) * scale;
  } else if (result.quant.count) {
    ob_real_range(&result, &low, &high);
  } else {
    return;
  }
  map_back(&at->reach, &low, &high);
  ob_survey_expect(found, low, high);
}

void ob_survey_fix(ob_survey *found, int64_t value, const char *meaning) {
  if (found->domain.role == OB_ROLE_SETTING) return;
  found->domain.role = OB_ROLE_SETTING;
  found->domain.meaning = meaning;
  for (size_t i = 0; i < OB_COUNT(found->domain.setting); i++) found->domain.setting[i] = value;
}

static bool is_unchanged(const ob_use *at) {
  return at->reach.gain == 1 && at->reach.offset == 0;
}

// A lone number that is compared with one that chance would never draw, such as a sample rate.
static void compared(ob_survey *found, const ob_use *at) {
  const ob_tensor *other = ob_use_operand(at, 1 - at->operand);
  double value;
  if (ob_is_plain_integer(found->input) && ob_shape_count(&found->input->shape) == 1 &&
      !ob_tensor_is_dynamic(found->input) && ob_dtypes[found->input->dtype].size > 1 &&
      is_unchanged(at) && ob_small_constant(other, &value) && value >= 1000 && value <= INT32_MAX)
    ob_survey_fix(found, (int64_t)value, "which the model tests for");
}

static void trip_limit(ob_survey *found, const ob_use *at) {
  found->domain.counts_trips |= is_unchanged(at);
}

static void loop_condition(ob_survey *found, const ob_use *at) {
  if (found->input->dtype == OB_BOOL && is_unchanged(at))
    ob_survey_fix(found, 1, "so that the loop runs");
}

static void recurrent_lengths(ob_survey *found, const ob_use *at) {
  ob_shape data = operand_shape(found, at, 0);
  ob_survey_demand(found, at, OB_ROLE_INDICES, 1,
                   dim_at(&data, ob_node_integer(at->node, "layout", 0)));
}

// Token, segment and position ids, and their tables.
static void embedded(ob_survey *found, const ob_use *at) {
  ob_shape table = operand_shape(found, at, at->operand == 0 ? 2 : at->operand == 1 ? 4 : 3);
  index_below(found, at, dim_at(&table, 0));
}

static const struct {
  const char *kind;
  size_t operand;
  void (*note)(ob_survey *found, const ob_use *at);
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
    {"reciprocal", 0, divisor},
    {"gather_elements", 1, gathered},
    {"scatter_elements", 1, gathered},
    {"gather_blocks", 1, gathered},
    {"scatter_slices", 1, gathered_tuples},
    {"equal", 0, compared},
    {"equal", 1, compared},
    {"loop", 0, trip_limit},
    {"loop", 1, loop_condition},
    {"rnn_layer", 4, recurrent_lengths},
    {"gru_layer", 4, recurrent_lengths},
    {"lstm_layer", 4, recurrent_lengths},
    {"embed_layer_norm", 0, embedded},
    {"embed_layer_norm", 1, embedded},
    {"embed_layer_norm", 8, embedded},
};

static bool is_scale(const ob_link *links, size_t count, size_t input) {
  for (size_t i = 0; links && i < count; i++)
    if (links[i].scale == (int)input) return true;
  return false;
}

void ob_survey_note(ob_survey *found, const ob_use *at) {
  if (is_scale(at->node->operands, at->node->operand_count, at->input) ||
      is_scale(at->node->results, at->node->output_count, at->input))
    positive(found, at);
  for (size_t i = 0; i < OB_COUNT(readers); i++)
    if (readers[i].operand == at->operand && ob_is_kind(at->node, readers[i].kind))
      readers[i].note(found, at);
  if (found->domain.role != OB_ROLE_SETTING && is_unchanged(at) &&
      ob_shape_count(&found->input->shape) <= OB_COUNT(found->domain.setting) &&
      ob_setting_infer(at->graph, at->node, at->operand, found->domain.setting)) {
    found->domain.role = OB_ROLE_SETTING;
    found->domain.reader = at->node->op;
  }
}
