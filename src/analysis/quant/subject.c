#include "analysis/quant/subject.h"

#include <math.h>

#include "analysis/quant/roles.h"
#include "analysis/unit.h"

enum { OPERATIONS_PER_VALUE = 80, OPERATIONS_PER_NODE = 15000 };

static bool uses_variables(const ob_node *node) {
  const ob_op *op = ob_op_find(node->kind);
  return op && (op->flags & OB_OP_EFFECTS);
}

static ob_error *in_model(const ob_subject *subject, ob_error *error) {
  return ob_error_hint(ob_error_context(error, "the oracle can't run %s", subject->path),
                       "opblame inspect lists the ops that it lacks; export both models without "
                       "them, or check the inputs");
}

ob_error *ob_subject_step(const ob_subject *subject, ob_machine *machine, int32_t node,
                          bool is_as_defined, ob_array *values, ob_arena *arena) {
  const ob_node *own = &subject->graph->nodes[node];
  for (size_t i = 0; i < own->input_count; i++)
    if (own->inputs[i] != OB_ABSENT && subject->graph->tensors[own->inputs[i]].is_state)
      values[own->inputs[i]] = subject->start[own->inputs[i]];
  const char *profile = is_as_defined ? NULL : own->operands || own->results ? "ort" : "ref";
  return ob_machine_step(machine, subject->graph_index, (size_t)node,
                         (ob_choice){NULL, ob_profile_find(profile)}, NULL, values, arena);
}

static ob_error *fold_constants(ob_subject *subject, ob_arena *arena) {
  const ob_graph *graph = subject->graph;
  ob_machine *machine = ob_machine_fork(subject->machine);
  subject->start = ob_machine_values(machine, subject->graph_index, arena);
  subject->is_constant_node = ob_constant_nodes(graph, arena);
  ob_error *error = NULL;
  for (size_t n = 0; !error && n < graph->node_count; n++)
    if (subject->is_constant_node[n])
      error = ob_subject_step(subject, machine, (int32_t)n, true, subject->start, arena);
  ob_machine_destroy(machine);
  subject->is_constant = OB_NEW(arena, bool, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++)
    subject->is_constant[t] = subject->start[t].data && !graph->tensors[t].is_state;
  return in_model(subject, error);
}

// Only one fixed scale makes a link's parameters the tensor's own.
static void adopt_link(ob_subject *subject, const ob_node *node, const ob_link *link,
                       int32_t tensor, ob_arena *arena) {
  int32_t scale = ob_node_input(node, link->scale), zero = ob_node_input(node, link->zero_point);
  if (!ob_subject_varies(subject, tensor) || subject->quants[tensor].count ||
      !ob_dtype_is_integer(subject->graph->tensors[tensor].dtype) || scale == OB_ABSENT)
    return;
  int32_t both[] = {scale, zero};
  for (size_t i = 0; i < OB_COUNT(both); i++)
    if (both[i] != OB_ABSENT &&
        (!subject->is_constant[both[i]] || ob_array_count(&subject->start[both[i]]) != 1 ||
         !ob_dtype_is_numeric(subject->start[both[i]].dtype)))
      return;
  float step = (float)ob_array_real(&subject->start[scale], 0);
  int64_t zero_point = zero == OB_ABSENT ? 0 : ob_array_integer(&subject->start[zero], 0);
  if (step > 0 && isfinite(step))
    subject->quants[tensor] = (ob_quant){1, ob_arena_copy(arena, &step, sizeof step),
                                         ob_arena_copy(arena, &zero_point, sizeof zero_point)};
}

// Stored values keep their meaning through a node that only moves them.
static void share_quant(ob_subject *subject, const ob_node *node) {
  int32_t input = ob_node_input(node, 0);
  if (!ob_kind_moves(node) || node->results || !ob_subject_varies(subject, input)) return;
  for (size_t i = 0; i < node->output_count; i++) {
    int32_t output = node->outputs[i];
    if (output == OB_ABSENT ||
        subject->graph->tensors[output].dtype != subject->graph->tensors[input].dtype)
      continue;
    ob_quant *from = &subject->quants[input], *to = &subject->quants[output];
    if (from->count == 1 && !to->count) *to = *from;
    if (to->count == 1 && !from->count) *from = *to;
  }
}

static void find_quants(ob_subject *subject, ob_arena *arena) {
  const ob_graph *graph = subject->graph;
  subject->quants = OB_NEW(arena, ob_quant, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) subject->quants[t] = graph->tensors[t].quant;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    for (size_t i = 0; node->results && i < node->output_count; i++)
      adopt_link(subject, node, &node->results[i], node->outputs[i], arena);
    for (size_t i = 0; node->operands && i < node->operand_count; i++)
      adopt_link(subject, node, &node->operands[i], ob_operand_tensor(node, i), arena);
  }
  for (size_t n = 0; n < graph->node_count; n++) share_quant(subject, &graph->nodes[n]);
  for (size_t n = graph->node_count; n-- > 0;) share_quant(subject, &graph->nodes[n]);
}

static bool takes_quantised_operand(const ob_node *node) {
  for (size_t i = 0; node->operands && i < node->operand_count; i++)
    if (ob_node_input(node, node->operands[i].scale) != OB_ABSENT ||
        ob_node_input(node, node->operands[i].zero_point) != OB_ABSENT)
      return true;
  return ob_kind_decodes(node)
             ? !ob_kind_is(node, "dequantize")
             : ob_kind_is(node, "packed_matmul") || ob_kind_is(node, "gather_blocks") ||
                   ob_kind_is(node, "dynamic_quantize");
}

static ob_scheme find_scheme(const ob_subject *subject) {
  ob_scheme scheme = OB_SCHEME_FLOAT;
  for (size_t t = 0; t < subject->graph->tensor_count; t++)
    if (subject->quants[t].count && ob_subject_varies(subject, (int32_t)t))
      return OB_SCHEME_INTEGER;
  for (size_t g = 0; g < subject->model->graph_count; g++) {
    const ob_graph *graph = &subject->model->graphs[g];
    for (size_t n = 0; n < graph->node_count; n++)
      if (takes_quantised_operand(&graph->nodes[n])) return OB_SCHEME_WEIGHTS;
    for (size_t t = 0; t < graph->tensor_count; t++) {
      const ob_tensor *tensor = &graph->tensors[t];
      if (tensor->quant.count) return OB_SCHEME_WEIGHTS;
      if (ob_dtype_is_float(tensor->dtype) && ob_dtypes[tensor->dtype].size < sizeof(float))
        scheme = OB_SCHEME_HALF;
    }
  }
  return scheme;
}

static void find_readers(ob_subject *subject, ob_arena *arena) {
  const ob_graph *graph = subject->graph;
  const size_t *readers = ob_tensor_readers(graph, arena);
  subject->is_output = OB_NEW(arena, bool, graph->tensor_count);
  subject->sole_readers = OB_NEW(arena, int32_t, graph->tensor_count);
  subject->first_readers = OB_NEW(arena, int32_t, graph->tensor_count);
  subject->last_readers = OB_NEW(arena, int32_t, graph->tensor_count);
  for (size_t i = 0; i < graph->output_count; i++) subject->is_output[graph->outputs[i]] = true;
  for (size_t t = 0; t < graph->tensor_count; t++)
    subject->sole_readers[t] = subject->first_readers[t] = subject->last_readers[t] = OB_ABSENT;
  for (size_t n = 0; n < graph->node_count; n++) {
    subject->has_variables |= uses_variables(&graph->nodes[n]);
    for (size_t i = 0; i < graph->nodes[n].input_count; i++) {
      int32_t tensor = graph->nodes[n].inputs[i];
      if (tensor == OB_ABSENT) continue;
      if (readers[tensor] == 1) subject->sole_readers[tensor] = (int32_t)n;
      if (subject->first_readers[tensor] == OB_ABSENT) subject->first_readers[tensor] = (int32_t)n;
      subject->last_readers[tensor] = (int32_t)n;
    }
  }
}

ob_error *ob_subject_prepare(ob_subject *subject, const char *path, const ob_model *model,
                             size_t graph, ob_arena *arena) {
  *subject =
      (ob_subject){path, model, graph, &model->graphs[graph], ob_machine_create(model, NULL)};
  subject->node_marks = OB_NEW(arena, bool, subject->graph->node_count);
  subject->tensor_marks = OB_NEW(arena, bool, subject->graph->tensor_count);
  subject->producers = ob_tensor_producers(subject->graph, arena);
  find_readers(subject, arena);
  OB_TRY(fold_constants(subject, arena));
  find_quants(subject, arena);
  subject->scheme = find_scheme(subject);
  return NULL;
}

void ob_subject_close(ob_subject *subject) {
  ob_machine_destroy(subject->machine);
}

void ob_subject_measure(ob_subject *subject, const ob_array *values, ob_arena *arena) {
  subject->costs = OB_NEW(arena, double, subject->graph->node_count);
  for (size_t n = 0; n < subject->graph->node_count; n++) {
    const ob_node *node = &subject->graph->nodes[n];
    if (subject->is_constant_node[n] || !node->output_count) continue;
    double results = (double)ob_array_count(&values[node->outputs[0]]), weights = 0, terms = 0;
    for (size_t i = 1; ob_kind_is_weighted(node) && i < ob_operand_count(node); i++) {
      int32_t tensor = ob_operand_tensor(node, i);
      if (tensor == OB_ABSENT || values[tensor].shape.rank < 2) continue;
      const ob_shape *shape = &values[tensor].shape;
      int axis = ob_weights_axis(node, shape->rank);
      weights += (double)ob_shape_count(shape);
      terms += (double)ob_shape_count(shape) / fmax(1, (double)shape->dims[axis < 0 ? 0 : axis]);
    }
    subject->costs[n] =
        results * terms + (results + weights) * OPERATIONS_PER_VALUE + OPERATIONS_PER_NODE;
  }
}

ob_array *ob_subject_copy_values(const ob_subject *subject, const ob_array *values,
                                 ob_arena *arena) {
  return ob_arena_copy(arena, values, subject->graph->tensor_count * sizeof *values);
}

ob_error *ob_subject_run(const ob_subject *subject, const ob_array *inputs, ob_arena *arena,
                         ob_array **out_values) {
  const ob_graph *graph = subject->graph;
  ob_array *values = *out_values = ob_subject_copy_values(subject, subject->start, arena);
  for (size_t i = 0; i < graph->input_count; i++) values[graph->inputs[i]] = inputs[i];
  ob_machine *machine = ob_machine_fork(subject->machine);
  ob_error *error = NULL;
  for (size_t n = 0; !error && n < graph->node_count; n++)
    if (!subject->is_constant_node[n])
      error = ob_subject_step(subject, machine, (int32_t)n, false, values, arena);
  ob_machine_destroy(machine);
  for (size_t i = 0; !error && i < graph->output_count; i++)
    if (!values[graph->outputs[i]].data)
      error = ob_fail(OB_ERROR_DATA, "nothing gives output %zu a value", i);
  return in_model(subject, error);
}

bool ob_subject_varies(const ob_subject *subject, int32_t tensor) {
  return tensor != OB_ABSENT && !subject->is_constant[tensor] &&
         !subject->graph->tensors[tensor].is_state;
}

bool ob_subject_is_real(const ob_subject *subject, int32_t tensor) {
  const ob_tensor *own = &subject->graph->tensors[tensor];
  return subject->quants[tensor].count ||
         (ob_dtype_is_float(own->dtype) && !ob_dtype_is_tiny_float(own->dtype));
}

int32_t ob_subject_source(const ob_subject *subject, int32_t tensor) {
  int32_t node = ob_subject_varies(subject, tensor) ? subject->producers[tensor] : OB_ABSENT;
  return node == OB_ABSENT || uses_variables(&subject->graph->nodes[node]) ? OB_ABSENT : node;
}

const ob_node *ob_subject_origin(const ob_subject *subject, int32_t tensor) {
  for (int32_t source; (source = ob_subject_source(subject, tensor)) != OB_ABSENT;) {
    const ob_node *node = &subject->graph->nodes[source];
    if (!ob_kind_reshapes(node)) return node;
    tensor = ob_node_input(node, 0);
  }
  return NULL;
}

bool ob_subject_grid(const ob_subject *subject, int32_t tensor, ob_grid *out_grid) {
  const ob_quant *quant = &subject->quants[tensor];
  if (quant->count != 1 || !(quant->scales[0] > 0)) return false;
  const ob_tensor *own = &subject->graph->tensors[tensor];
  double step = quant->scales[0], zero = (double)quant->zero_points[0];
  *out_grid = (ob_grid){((double)ob_dtype_min(own->dtype, own->bits) - zero) * step,
                        ((double)ob_dtype_max(own->dtype, own->bits) - zero) * step, step};
  return true;
}

ob_array ob_subject_reals(const ob_subject *subject, const ob_array *values, int32_t tensor,
                          ob_arena *arena) {
  return ob_reals_of(&values[tensor], &subject->quants[tensor], arena);
}

const char *ob_subject_name(const ob_subject *subject, int32_t tensor, ob_arena *arena) {
  const char *name = subject->graph->tensors[tensor].name;
  return *name ? ob_arena_format(arena, "%s", name) : ob_arena_format(arena, "t%d", tensor);
}
