#include "analysis/place/rules/demand.h"

#include <stdlib.h>
#include <string.h>

static const ob_tensor absent = {"", OB_OPAQUE};

ob_objection ob_object(const ob_candidate *candidate, const char *remedy, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = ob_vformat(format, arguments);
  va_end(arguments);
  ob_objection objection = {ob_arena_format(candidate->arena, "%s", text), remedy};
  free(text);
  return objection;
}

const ob_tensor *ob_candidate_input(const ob_candidate *candidate, int position) {
  int32_t tensor = ob_node_input(candidate->node, position);
  return tensor == OB_ABSENT ? &absent : &candidate->graph->tensors[tensor];
}

const ob_tensor *ob_candidate_result(const ob_candidate *candidate) {
  const ob_node *node = candidate->node;
  if (!node->output_count || node->outputs[0] == OB_ABSENT) return &absent;
  return &candidate->graph->tensors[node->outputs[0]];
}

bool ob_candidate_is_constant(const ob_candidate *candidate, int position) {
  int32_t tensor = ob_node_input(candidate->node, position);
  return tensor != OB_ABSENT && candidate->is_constant[tensor];
}

int64_t ob_tensor_dim(const ob_tensor *tensor, int axis) {
  return axis >= 0 && axis < tensor->shape.rank ? tensor->shape.dims[axis] : 0;
}

double ob_tensor_scale(const ob_tensor *tensor) {
  return tensor->quant.count ? tensor->quant.scales[0] : 0;
}

int64_t ob_tensor_zero_point(const ob_tensor *tensor) {
  return tensor->quant.count ? tensor->quant.zero_points[0] : 0;
}

bool ob_tensor_all_within(const ob_tensor *tensor, int64_t least, int64_t most) {
  if (!tensor->data || !ob_dtype_is_integer(tensor->dtype)) return true;
  ob_array values = ob_tensor_array(tensor);
  for (size_t i = 0, count = ob_array_count(&values); i < count; i++)
    if (ob_array_integer(&values, i) < least || ob_array_integer(&values, i) > most) return false;
  return true;
}

bool ob_names_include(const char *names, const char *name) {
  size_t length = strlen(name);
  for (const char *at = names; length && (at = strstr(at, name)); at++)
    if ((at == names || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
  return false;
}

// "a, b or c"
static void add_choice(ob_buffer *text, uint64_t later_ones, const char *choice) {
  ob_buffer_printf(text, "%s%s", !text->size ? "" : later_ones ? ", " : " or ", choice);
}

static const char *type_remedy(ob_dtype dtype, uint64_t wanted) {
  if (dtype == OB_INT64 && (wanted & OB_I32)) return "use int32 for it in the source model";
  if (dtype == OB_UINT8 && (wanted & OB_I8)) return "quantise the model to int8";
  if (dtype == OB_INT8 && (wanted & OB_U8)) return "quantise this op to uint8, or keep it in float";
  if (dtype == OB_INT16 && (wanted & OB_Q8))
    return "quantise this op to 8 bits, or keep it in float";
  if (wanted & OB_F32) return "compute this op in float32, or move it out of the model";
  return "give it one of those types, or move this op out of the model";
}

OB_CHECK(ob_needs_type) {
  ob_dtype dtype = candidate->tensor->dtype;
  if (demand->value & OB_TYPE(dtype)) return OB_NO_OBJECTION;
  ob_buffer wanted = {0};
  for (int other = 0; other < OB_DTYPE_COUNT; other++)
    if (demand->value & OB_TYPE(other))
      add_choice(&wanted, demand->value >> (other + 1), ob_dtypes[other].name);
  return ob_object(candidate, type_remedy(dtype, demand->value), "its %s is %s, not %s",
                   candidate->role, ob_dtypes[dtype].name,
                   ob_buffer_finish(&wanted, candidate->arena));
}

OB_CHECK(ob_needs_rank) {
  int rank = candidate->tensor->shape.rank;
  if (demand->value >> rank & 1) return OB_NO_OBJECTION;
  if (!(demand->value >> rank))
    return ob_object(candidate, "merge axes with a reshape in the source model",
                     "its %s has rank %d, above %d", candidate->role, rank,
                     63 - __builtin_clzll(demand->value));
  int next = rank + __builtin_ctzll(demand->value >> rank);
  return ob_object(candidate,
                   ob_arena_format(candidate->arena, "add axes of size 1, up to rank %d", next),
                   "its %s has rank %d", candidate->role, rank);
}

static bool is_constant(const ob_candidate *candidate) {
  return candidate->is_constant[candidate->tensor - candidate->graph->tensors];
}

OB_CHECK(ob_needs_constant) {
  if (is_constant(candidate)) return OB_NO_OBJECTION;
  return ob_object(candidate,
                   "make it a constant; converting with fixed input shapes often does that",
                   "its %s is computed at run time", candidate->role);
}

OB_CHECK(ob_needs_computed) {
  if (!is_constant(candidate)) return OB_NO_OBJECTION;
  return ob_object(candidate, "fold the op into a constant, or make that operand an input",
                   "its %s is a constant", candidate->role);
}

OB_CHECK(ob_needs_elements) {
  if (ob_shape_count(&candidate->tensor->shape)) return OB_NO_OBJECTION;
  return ob_object(candidate, "remove the empty tensor from the model", "its %s is empty",
                   candidate->role);
}

OB_CHECK(ob_needs_one_scale) {
  const ob_tensor *tensor = candidate->tensor;
  if (!(OB_TYPE(tensor->dtype) & OB_Q8) || tensor->quant.count == 1) return OB_NO_OBJECTION;
  return ob_object(candidate, "quantise it with one scale for the whole tensor", "its %s has %s",
                   candidate->role, tensor->quant.count ? "a scale per channel" : "no scale");
}

OB_CHECK(ob_needs_result_type) {
  ob_dtype own = candidate->tensor->dtype, result = ob_candidate_result(candidate)->dtype;
  if (own == result) return OB_NO_OBJECTION;
  return ob_object(candidate, "give both the same type", "its %s is %s and its result %s",
                   candidate->role, ob_dtypes[own].name, ob_dtypes[result].name);
}

// For the types in `value`.
OB_CHECK(ob_needs_result_quant) {
  const ob_tensor *own = candidate->tensor, *result = ob_candidate_result(candidate);
  if (!(OB_TYPE(result->dtype) & demand->value) || ob_quant_equal(&own->quant, &result->quant))
    return OB_NO_OBJECTION;
  return ob_object(candidate, "quantise its inputs and its result with one scale and zero point",
                   "its %s has another scale or zero point than its result", candidate->role);
}

OB_CHECK(ob_needs_version) {
  if (candidate->node->version <= (int)demand->value) return OB_NO_OBJECTION;
  return ob_object(candidate,
                   "the converter raises an op's version for rarer types, ranks and options: use "
                   "float32 or int8, at most 4 axes, and default options",
                   "it has version %d, above %d", candidate->node->version, (int)demand->value);
}

OB_CHECK(ob_needs_few_inputs) {
  if (candidate->node->input_count <= demand->value) return OB_NO_OBJECTION;
  return ob_object(candidate, "do it in several steps", "it has %zu inputs, more than %d",
                   candidate->node->input_count, (int)demand->value);
}

OB_CHECK(ob_needs_few_results) {
  if (candidate->node->output_count <= demand->value) return OB_NO_OBJECTION;
  return ob_object(candidate, "do it in several steps", "it has %zu results, more than %d",
                   candidate->node->output_count, (int)demand->value);
}

OB_CHECK(ob_needs_bias) {
  if (ob_node_input(candidate->node, 2) != OB_ABSENT) return OB_NO_OBJECTION;
  return ob_object(candidate, "give it a bias of zeros", "it has no bias");
}

static ob_objection check_activation(const ob_candidate *candidate, const char *allowed) {
  const char *activation = ob_node_text(candidate->node, "activation", "none");
  if (ob_names_include(allowed, activation)) return OB_NO_OBJECTION;
  return ob_object(candidate, "make the activation an op of its own", "it has a fused %s",
                   activation);
}

// For the types in `value`, or for all.
OB_CHECK(ob_needs_no_activation) {
  if (demand->value && !(OB_TYPE(candidate->tensor->dtype) & demand->value)) return OB_NO_OBJECTION;
  return check_activation(candidate, "none");
}

OB_CHECK(ob_needs_clamp_activation) {
  return check_activation(candidate, "none relu relu6 relu_n1_to_1");
}

OB_CHECK(ob_needs_unit_beta) {
  double beta = ob_node_real(candidate->node, "beta", 0);
  if (beta == 1) return OB_NO_OBJECTION;
  return ob_object(candidate, "multiply its input by beta first", "its beta is %g, not 1", beta);
}

OB_CHECK(ob_needs_plain_weights) {
  if (strcmp(ob_node_text(candidate->node, "weights_format", "default"), "default") == 0)
    return OB_NO_OBJECTION;
  return ob_object(candidate, "convert the model again, with plain weights",
                   "its weights are shuffled");
}

OB_CHECK(ob_needs_plain_slice) {
  static const char *const masks[] = {"ellipsis_mask", "new_axis_mask", "shrink_axis_mask"};
  for (size_t i = 0; i < OB_COUNT(masks); i++)
    if (ob_node_integer(candidate->node, masks[i], 0))
      return ob_object(candidate,
                       "slice each axis by a range (x[:, 0:1], not x[:, 0]), and then reshape",
                       "it uses %s", masks[i]);
  return OB_NO_OBJECTION;
}

OB_CHECK(ob_needs_real_blocks) {
  if (ob_node_integer(candidate->node, "block_size", 0) > 1) return OB_NO_OBJECTION;
  return ob_object(candidate, "remove the op, which does nothing", "its block size is 1");
}

// The operand is the weights.
OB_CHECK(ob_needs_no_dynamic_range) {
  if (!ob_dtype_is_float(ob_candidate_input(candidate, 0)->dtype) ||
      !ob_dtype_is_integer(candidate->tensor->dtype))
    return OB_NO_OBJECTION;
  return ob_object(candidate,
                   "quantise the model fully, or keep float weights, in place of dynamic-range "
                   "quantisation",
                   "it has a float input and %s weights", ob_dtypes[candidate->tensor->dtype].name);
}

OB_CHECK(ob_needs_unset) {
  if (!ob_node_integer(candidate->node, demand->name, 0)) return OB_NO_OBJECTION;
  return ob_object(candidate,
                   ob_arena_format(candidate->arena, "export it without %s", demand->name),
                   "it uses %s", demand->name);
}

OB_CHECK(ob_needs_level) {
  return ob_object(candidate, NULL, "this level has no such op");
}

OB_CHECK(ob_needs_equal_batches) {
  const ob_tensor *left = candidate->tensor, *right = ob_candidate_input(candidate, 1);
  bool are_equal = left->shape.rank == right->shape.rank;
  for (int axis = 0; axis < left->shape.rank - 2; axis++)
    are_equal &= ob_tensor_dim(left, axis) == ob_tensor_dim(right, axis);
  if (are_equal) return OB_NO_OBJECTION;
  return ob_object(candidate, "tile the operands to one batch shape", "it broadcasts its batches");
}
