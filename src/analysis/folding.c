#include "analysis/folding.h"

#include <math.h>
#include <string.h>

#include "analysis/shapes.h"
#include "oracle/binding.h"
#include "oracle/pointwise/unary.h"

enum { MOST_OPERANDS = 64, MOST_CLAMPS = 3 };

static const char *const kinds_that_clamp[] = {"conv_2d", "transpose_conv", "batch_matmul", "add",
                                               "mul"};

typedef struct ob_folder {
  const ob_graph *graph;
  const int32_t *producers;
  const size_t *readers;  // per tensor: how many
  const ob_array *values; // per tensor, on one sample
  ob_arena *arena;
} ob_folder;

// A fold in the making.
typedef struct ob_fold_draft {
  ob_node node;
  int32_t *inputs, *inner;
  size_t inner_count;
} ob_fold_draft;

bool ob_node_encodes(const ob_node *node) {
  return node->results && node->output_count == 1 && strcmp(node->kind, "quantize") == 0;
}

bool ob_node_decodes(const ob_node *node) {
  return node->operands && node->output_count == 1 && strcmp(node->kind, "dequantize") == 0;
}

static const ob_node *source_of(const ob_folder *folder, int32_t tensor) {
  int32_t node = tensor == OB_ABSENT ? OB_ABSENT : folder->producers[tensor];
  return node == OB_ABSENT ? NULL : &folder->graph->nodes[node];
}

static int append_input(ob_fold_draft *draft, int32_t tensor) {
  if (tensor == OB_ABSENT) return OB_ABSENT;
  draft->inputs[draft->node.input_count] = tensor;
  return (int)draft->node.input_count++;
}

// The same link, from the draft's inputs in place of those of `owner`.
static ob_link adopt_link(ob_fold_draft *draft, const ob_node *owner, ob_link link) {
  link.input = append_input(draft, ob_node_input(owner, link.input));
  link.scale = append_input(draft, ob_node_input(owner, link.scale));
  link.zero_point = append_input(draft, ob_node_input(owner, link.zero_point));
  return link;
}

// The op on the integers behind its operands, from operand `first` on. Returns how many of them
// there are, or 0 if one of those operands varies and stays a float.
static size_t take_operands(const ob_folder *folder, const ob_node *op, size_t first,
                            ob_fold_draft *draft) {
  size_t count = ob_operand_count(op), decoded = 0;
  if (count > MOST_OPERANDS || op->output_count != 1 || op->results || op->callee_count) return 0;
  ob_link *links = OB_NEW(folder->arena, ob_link, count);
  *draft = (ob_fold_draft){*op, OB_NEW(folder->arena, int32_t, 3 * count + 3),
                           OB_NEW(folder->arena, int32_t, count + MOST_CLAMPS + 1)};
  draft->node.inputs = draft->inputs;
  draft->node.input_count = 0;
  draft->node.operands = links;
  draft->node.operand_count = count;
  for (size_t i = 0; i < count; i++) {
    int32_t tensor = ob_operand_tensor(op, i);
    const ob_node *source = source_of(folder, tensor);
    if (i >= first && source && ob_node_decodes(source)) {
      links[i] = adopt_link(draft, source, source->operands[0]);
      draft->inner[draft->inner_count++] = tensor;
      decoded++;
      continue;
    }
    const ob_tensor *plain = tensor == OB_ABSENT ? NULL : &folder->graph->tensors[tensor];
    if (i >= first && plain && !plain->data && ob_dtype_is_float(plain->dtype)) return 0;
    ob_link own = op->operands ? op->operands[i] : (ob_link){(int)i, NULL, OB_ABSENT, OB_ABSENT};
    links[i] = adopt_link(draft, op, own);
  }
  return decoded;
}

static bool read_limit(const ob_operand *operand, double *limit) {
  if (!operand->tensor) return true;
  if (!operand->tensor->data || ob_array_count(&operand->array) != 1) return false;
  *limit = ob_array_real(&operand->array, 0);
  return true;
}

// Narrows `limits` to those of a node that only clamps.
static bool add_clamp(const ob_folder *folder, const ob_node *node, double limits[2]) {
  ob_bound_node bound;
  ob_error *error = ob_bind(folder->graph, node, folder->values, folder->arena, &bound);
  bool is_clamp = !error;
  ob_error_destroy(error);
  double own[2] = {-INFINITY, INFINITY};
  const ob_op *op = ob_op_find(node->kind);
  const ob_unary_function *function = op && op->compute == ob_compute_unary ? op->data : NULL;
  if (function && function->clamp && function->real == ob_unary_identity.real)
    memcpy(own, (double[]){function->clamp->low, function->clamp->high}, sizeof own);
  else if (op && op->compute == ob_compute_clip)
    for (size_t i = 1; is_clamp && i < bound.operand_count && i <= 2; i++)
      is_clamp = read_limit(&bound.operands[i], &own[i - 1]);
  else
    return false;
  limits[0] = fmax(limits[0], own[0]);
  limits[1] = fmin(limits[1], own[1]);
  return is_clamp && limits[0] <= limits[1];
}

// Mostly quantising clamps as much. Otherwise the op must be one that has an activation.
static bool fuse_clamp(const ob_folder *folder, const double limits[2], const ob_tensor *result,
                       ob_node *node) {
  double scale = ob_scale(&result->quant), zero = (double)ob_zero_point(&result->quant);
  if (limits[0] / scale + zero < (double)ob_dtypes[result->dtype].min + 0.5 &&
      limits[1] / scale + zero > (double)ob_dtypes[result->dtype].max - 0.5)
    return true;
  bool can_clamp = false;
  for (size_t i = 0; i < OB_COUNT(kinds_that_clamp); i++)
    can_clamp |= strcmp(node->kind, kinds_that_clamp[i]) == 0;
  if (!can_clamp || strcmp(ob_node_text(node, "activation", "none"), "none") != 0) return false;
  ob_attribute *attributes = OB_NEW(folder->arena, ob_attribute, node->attribute_count + 3);
  attributes[0] = (ob_attribute){"activation", OB_ATTRIBUTE_TEXT, .text = "clamp"};
  attributes[1] = (ob_attribute){"activation_low", OB_ATTRIBUTE_REAL, .real = limits[0]};
  attributes[2] = (ob_attribute){"activation_high", OB_ATTRIBUTE_REAL, .real = limits[1]};
  for (size_t i = 0; i < node->attribute_count; i++) attributes[3 + i] = node->attributes[i];
  node->attributes = attributes;
  node->attribute_count += 3;
  return true;
}

static ob_fold finish(const ob_folder *folder, const ob_node *op, const ob_fold_draft *draft) {
  return (ob_fold){ob_arena_copy(folder->arena, &draft->node, sizeof draft->node),
                   (int32_t)(op - folder->graph->nodes), draft->inner, draft->inner_count};
}

// In 16 bits, a backend that keeps to float would be further off than the integer op may be.
static const ob_tensor *byte_result(const ob_folder *folder, const ob_node *encoder) {
  ob_bound_node bound;
  ob_error *error = ob_bind(folder->graph, encoder, folder->values, folder->arena, &bound);
  const ob_tensor *result = error ? NULL : bound.results[0];
  ob_error_destroy(error);
  return result && result->quant.count == 1 && ob_dtypes[result->dtype].size == 1 && !result->bits
             ? result
             : NULL;
}

static ob_fold fold_at_encoder(const ob_folder *folder, const ob_node *encoder) {
  const ob_tensor *result = byte_result(folder, encoder);
  int32_t between[MOST_CLAMPS + 1], tensor = ob_operand_tensor(encoder, 0);
  double limits[2] = {-INFINITY, INFINITY};
  for (size_t count = 0; result && count <= MOST_CLAMPS;) {
    const ob_node *op = source_of(folder, tensor);
    if (!op || folder->readers[tensor] != 1) break;
    between[count++] = tensor;
    ob_fold_draft draft;
    if (take_operands(folder, op, 0, &draft)) {
      if (!fuse_clamp(folder, limits, result, &draft.node)) break;
      ob_link link = encoder->results[0];
      link.input = OB_ABSENT;
      link = adopt_link(&draft, encoder, link);
      draft.node.results = ob_arena_copy(folder->arena, &link, sizeof link);
      draft.node.outputs = encoder->outputs;
      for (size_t i = 0; i < count; i++) draft.inner[draft.inner_count++] = between[i];
      return finish(folder, op, &draft);
    }
    if (!add_clamp(folder, op, limits)) break;
    tensor = ob_operand_tensor(op, 0);
  }
  return (ob_fold){0};
}

// The integers that an operand is dequantised from, or NULL.
static const ob_tensor *integers_behind(const ob_folder *folder, const ob_node *op,
                                        size_t operand) {
  const ob_node *source = source_of(folder, ob_operand_tensor(op, operand));
  int32_t tensor = source && ob_node_decodes(source) ? ob_operand_tensor(source, 0) : OB_ABSENT;
  return tensor == OB_ABSENT ? NULL : &folder->graph->tensors[tensor];
}

// A product of bytes can be an integer kernel with a float result. So can one with integer weights
// alone, whose input is then quantised on the fly.
static ob_fold fold_at_op(const ob_folder *folder, const ob_node *op) {
  const ob_tensor *input = integers_behind(folder, op, 0),
                  *weights = integers_behind(folder, op, 1);
  bool has_bytes = input && ob_dtypes[input->dtype].size == 1;
  ob_fold_draft draft;
  if (!weights || (!has_bytes && (!weights->data || strcmp(op->kind, "batch_matmul") != 0)) ||
      !take_operands(folder, op, !has_bytes, &draft))
    return (ob_fold){0};
  return finish(folder, op, &draft);
}

static bool is_close(const ob_array *folded, const ob_array *stated) {
  if (!stated->data || !ob_shape_equal(&folded->shape, &stated->shape)) return false;
  double largest = 0, gap = 0;
  for (size_t i = 0, count = ob_array_count(stated); i < count; i++) {
    largest = fmax(largest, fabs(ob_array_real(stated, i)));
    gap = fmax(gap, fabs(ob_array_real(stated, i) - ob_array_real(folded, i)));
  }
  return gap <= (ob_dtype_is_float(stated->dtype) ? largest * 0x1p-14 : 1);
}

// A kind that only moves bytes would not rescale them.
static bool computes_reals(const ob_call *call) {
  return call->outputs[0].reals ||
         (call->inputs[0].tensor && call->outputs[0].tensor->dtype == call->inputs[0].array.dtype &&
          ob_quant_equal(&call->outputs[0].tensor->quant, &call->inputs[0].quant));
}

static bool holds(ob_machine *machine, size_t graph, size_t node, const ob_array *values) {
  ob_arena scratch = {0};
  ob_call call = {.arena = &scratch};
  ob_result *results = NULL;
  ob_error *error = ob_machine_compute(machine, graph, node, values, NULL, &call);
  if (!error) error = ob_call_results(&call, &ob_rule_definition, &scratch, &results);
  bool is_same = !error && computes_reals(&call) &&
                 is_close(&results[0].array, &values[call.node->outputs[0]]);
  ob_error_destroy(error);
  ob_arena_clear(&scratch);
  return is_same;
}

const ob_fold *ob_folds_find(const ob_model *model, size_t graph_index, const ob_array *inputs,
                             ob_arena *arena) {
  const ob_graph *graph = &model->graphs[graph_index];
  bool has_decoder = false;
  for (size_t n = 0; n < graph->node_count; n++) has_decoder |= ob_node_decodes(&graph->nodes[n]);
  if (!has_decoder) return NULL;

  ob_arena scratch = {0};
  ob_machine *stated = ob_machine_create(model, NULL);
  ob_folder folder = {graph, ob_tensor_producers(graph, &scratch),
                      ob_tensor_readers(graph, &scratch),
                      ob_run_or_zeros(stated, graph_index, inputs, &scratch), arena};
  ob_machine_destroy(stated);
  ob_fold *folds = OB_NEW(arena, ob_fold, graph->node_count);
  bool *is_folded = OB_NEW(&scratch, bool, graph->node_count);
  for (size_t n = graph->node_count; n-- > 0;) {
    const ob_node *node = &graph->nodes[n];
    if (is_folded[n]) continue;
    folds[n] = ob_node_encodes(node) ? fold_at_encoder(&folder, node) : fold_at_op(&folder, node);
    if (folds[n].node) is_folded[folds[n].op] = true;
  }
  const bool *nothing = OB_NEW(&scratch, bool, graph->tensor_count);
  ob_machine *machine =
      ob_machine_create(ob_folds_apply(folds, model, graph_index, nothing, &scratch), NULL);
  for (size_t n = 0; n < graph->node_count; n++)
    if (folds[n].node && !holds(machine, graph_index, n, folder.values)) folds[n] = (ob_fold){0};
  ob_machine_destroy(machine);
  ob_arena_clear(&scratch);
  return folds;
}

const ob_model *ob_folds_apply(const ob_fold *folds, const ob_model *model, size_t graph_index,
                               const bool *captured, ob_arena *arena) {
  if (!folds) return model;
  ob_model *folded = ob_arena_copy(arena, model, sizeof *model);
  ob_graph *graphs = ob_arena_copy(arena, model->graphs, model->graph_count * sizeof *graphs);
  ob_graph *graph = &graphs[graph_index];
  ob_node *nodes = ob_arena_copy(arena, graph->nodes, graph->node_count * sizeof *nodes);
  for (size_t n = 0; n < graph->node_count; n++) {
    if (!folds[n].node) continue;
    bool is_hidden = true;
    for (size_t i = 0; i < folds[n].inner_count; i++) is_hidden &= !captured[folds[n].inner[i]];
    if (is_hidden) nodes[n] = *folds[n].node;
  }
  graph->nodes = nodes;
  folded->graphs = graphs;
  return folded;
}
