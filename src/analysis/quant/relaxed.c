#include "analysis/quant/relaxed.h"

#include "analysis/quant/roles.h"
#include "oracle/binding.h"

enum { BIAS = 2 };

static bool is_narrow_float(ob_dtype dtype) {
  return ob_dtype_is_float(dtype) && ob_dtypes[dtype].size < sizeof(float);
}

static void widen(ob_tensor *tensor) {
  tensor->dtype = OB_FLOAT32;
  tensor->quant = (ob_quant){0};
  tensor->bits = 0;
}

// Integers without parameters of their own count in the units of the node's other operands.
static ob_quant implied_quant(const ob_subject *subject, const ob_node *node,
                              const ob_bound_node *bound, size_t index, ob_arena *arena) {
  const ob_operand *operand = &bound->operands[index], *input = &bound->operands[0];
  if (operand->quant.count || !ob_dtype_is_integer(operand->array.dtype)) return operand->quant;
  int32_t source = ob_operand_tensor(node, 0);
  if (ob_kind_moves(node) && source != OB_ABSENT && operand->array.dtype == input->array.dtype)
    return subject->quants[source];
  if (!ob_kind_is_weighted(node) || index != BIAS || !input->quant.count) return operand->quant;
  const ob_quant *weights = &bound->operands[1].quant;
  size_t count = ob_array_count(&operand->array);
  float *units = OB_NEW(arena, float, count);
  for (size_t i = 0; i < count; i++)
    units[i] = (float)ob_node_real(node, "alpha", 1) * ob_scale(&input->quant) *
               (weights->count ? weights->scales[i % weights->count] : 1);
  return (ob_quant){count, units, OB_NEW(arena, int64_t, count), .block_size = 1};
}

static ob_link loose_link(const ob_subject *subject, const ob_node *node,
                          const ob_bound_node *bound, size_t index, ob_arena *arena) {
  ob_link link = node->operands ? node->operands[index] : (ob_link){(int)index};
  link.scale = link.zero_point = OB_ABSENT;
  const ob_operand *operand = &bound->operands[index];
  if (!operand->tensor || !operand->array.data ||
      (!link.constant && !subject->is_constant[ob_operand_tensor(node, index)]))
    return link;
  ob_quant quant = implied_quant(subject, node, bound, index, arena);
  // Without a zero point, the weights of a product of bytes have no parameters at all.
  bool is_bare = ob_kind_is_weighted(node) && index == 1 &&
                 ob_dtype_is_integer(operand->array.dtype) && bound->operands[0].quant.count;
  if (!quant.count && !is_bare && !is_narrow_float(operand->array.dtype)) return link;
  ob_tensor *constant = ob_arena_copy(arena, operand->tensor, sizeof *constant);
  widen(constant);
  constant->shape = constant->signature = operand->array.shape;
  constant->data = ob_reals_of(&operand->array, &quant, arena).data;
  link.constant = constant;
  return link;
}

static void loosen_node(const ob_subject *subject, const ob_array *values, ob_node *node,
                        ob_tensor *tensors, ob_arena *arena) {
  ob_bound_node bound;
  ob_error *error = ob_bind(subject->graph, node, values, arena, &bound);
  bool is_bound = !error;
  ob_error_destroy(error);
  if (!is_bound || node->callee_count) {
    node->kind = "";
    return;
  }
  // Values that are quantised on the fly, and sums of their products.
  if (ob_kind_is(node, "dynamic_quantize") ||
      (ob_kind_is_weighted(node) && bound.operands[0].quant.count))
    widen(&tensors[node->outputs[0]]);
  ob_link *links = OB_NEW(arena, ob_link, bound.operand_count);
  for (size_t i = 0; i < bound.operand_count; i++)
    links[i] = loose_link(subject, node, &bound, i, arena);
  ob_attribute *attributes = OB_NEW(arena, ob_attribute, node->attribute_count + 1);
  static const int64_t no = 0;
  attributes[0] = (ob_attribute){"quantizes_input", OB_ATTRIBUTE_INTEGERS, &no, 1};
  for (size_t i = 0; i < node->attribute_count; i++) attributes[i + 1] = node->attributes[i];
  node->attributes = attributes;
  node->attribute_count++;
  node->operands = links;
  node->operand_count = bound.operand_count;
  node->results = NULL;
}

void ob_relaxed_prepare(ob_relaxed *relaxed, const ob_subject *subject, const ob_array *values,
                        ob_arena *arena) {
  ob_model *model = ob_arena_copy(arena, subject->model, sizeof *model);
  ob_graph *graphs = ob_arena_copy(arena, model->graphs, model->graph_count * sizeof *graphs);
  ob_graph *graph = &graphs[subject->graph_index];
  ob_tensor *tensors = ob_arena_copy(arena, graph->tensors, graph->tensor_count * sizeof *tensors);
  ob_node *nodes = ob_arena_copy(arena, graph->nodes, graph->node_count * sizeof *nodes);
  ob_array *start = ob_subject_copy_values(subject, subject->start, arena);
  for (size_t t = 0; t < graph->tensor_count; t++) {
    if (subject->is_constant[t] ||
        (!subject->quants[t].count && !is_narrow_float(tensors[t].dtype)))
      continue;
    widen(&tensors[t]);
    if (tensors[t].is_state) start[t] = ob_array_create(arena, OB_FLOAT32, &tensors[t].shape);
  }
  for (size_t n = 0; n < graph->node_count; n++)
    if (!subject->is_constant_node[n]) loosen_node(subject, values, &nodes[n], tensors, arena);
  graph->tensors = tensors;
  graph->nodes = nodes;
  model->graphs = graphs;
  *relaxed = (ob_relaxed){subject, *subject};
  relaxed->loose.model = model;
  relaxed->loose.graph = graph;
  relaxed->loose.machine = ob_machine_create(model, NULL);
  relaxed->loose.start = start;
}

static ob_array scalar(ob_dtype dtype, double value, ob_arena *arena) {
  ob_array array = ob_array_create(arena, dtype, &(ob_shape){0});
  ob_array_set_real(&array, 0, value);
  return array;
}

static bool pass_through(const ob_relaxed *relaxed, const ob_node *node, ob_array *values,
                         ob_arena *arena) {
  const ob_tensor *tensors = relaxed->loose.graph->tensors;
  int32_t input = ob_node_input(node, 0);
  if (input == OB_ABSENT || tensors[input].dtype != OB_FLOAT32 ||
      tensors[node->outputs[0]].dtype != OB_FLOAT32)
    return false;
  values[node->outputs[0]] = ob_subject_reals(relaxed->subject, values, input, arena);
  for (size_t i = 1; i < node->output_count; i++) // a scale of 1, and a zero point of 0
    values[node->outputs[i]] = scalar(tensors[node->outputs[i]].dtype, i == 1, arena);
  return true;
}

bool ob_relaxed_step(const ob_relaxed *relaxed, int32_t index, ob_array *values, ob_arena *arena) {
  const ob_subject *loose = &relaxed->loose;
  const ob_node *node = &loose->graph->nodes[index];
  if (!node->output_count || ob_subject_source(loose, node->outputs[0]) != index) return false;
  if (ob_kind_converts(node) && pass_through(relaxed, node, values, arena)) return true;
  if (ob_kind_encodes(node) || ob_kind_decodes(node)) return false;

  ob_arena scratch = {0};
  ob_array *given = OB_NEW(&scratch, ob_array, node->input_count);
  for (size_t i = 0; i < node->input_count; i++) {
    int32_t input = node->inputs[i];
    if (input == OB_ABSENT) continue;
    given[i] = values[input];
    if (values[input].data && loose->graph->tensors[input].dtype == OB_FLOAT32)
      values[input] = ob_subject_reals(relaxed->subject, values, input, &scratch);
  }
  ob_machine *machine = ob_machine_fork(loose->machine);
  ob_error *error = ob_subject_step(loose, machine, index, true, values, arena);
  ob_machine_destroy(machine);
  for (size_t i = node->input_count; i-- > 0;)
    if (node->inputs[i] != OB_ABSENT) values[node->inputs[i]] = given[i];
  ob_arena_clear(&scratch);
  bool has_run = !error;
  ob_error_destroy(error);
  return has_run;
}

bool ob_relaxed_is_loose(const ob_relaxed *relaxed, const ob_array *values, int32_t tensor) {
  return tensor != OB_ABSENT && values[tensor].data &&
         values[tensor].dtype != relaxed->subject->graph->tensors[tensor].dtype;
}

void ob_relaxed_store(const ob_relaxed *relaxed, ob_array *values, int32_t tensor,
                      ob_arena *arena) {
  const ob_subject *subject = relaxed->subject;
  if (ob_relaxed_is_loose(relaxed, values, tensor))
    values[tensor] = ob_reals_store(&values[tensor], subject->graph->tensors[tensor].dtype,
                                    &subject->quants[tensor], arena);
}
