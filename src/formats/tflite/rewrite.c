// Turns a request to cut and expose into an edit.
#include <string.h>

#include "formats/tflite/edit.h"
#include "formats/tflite/flat_copy.h"
#include "formats/tflite/layouts.h"
#include "formats/tflite/tflite.h"

enum { NO_OPTIONS = 0, RESHAPE_OPTIONS = 17, SHAPE_OPTIONS = 55 };

typedef struct planner {
  ob_arena *arena;
  const ob_model *model;
  ob_flat_table root;
  const ob_graph *graph;
  const ob_rewrite *request;
  ob_flat_list old_tensors, old_ops;
  bool is_dynamic; // some shape in the file may not be the real one
  bool *varies;    // by tensor: its values, and not just its shape, can differ from run to run
  ob_tflite_edit edit;
} planner;

static const ob_shape *given_shape(const planner *plan, size_t tensor) {
  const ob_shape *shapes = plan->request->shapes;
  return shapes && shapes[tensor].rank >= 0 ? &shapes[tensor] : NULL;
}

// NULL if it is not known. Old files give no shape, which reads as a scalar, where they know none.
static const ob_shape *real_shape(const planner *plan, size_t tensor) {
  if (plan->request->shapes) return given_shape(plan, tensor);
  const ob_shape *stored = &plan->graph->tensors[tensor].shape;
  return plan->is_dynamic || stored->rank == 0 ? NULL : stored;
}

// A tensor without values that has the type, quantisation and shape of one in the file.
static ob_tflite_tensor tensor_like(const planner *plan, size_t index, const char *name) {
  ob_flat_table old = ob_flat_table_at(plan->old_tensors, index);
  const ob_shape *real = real_shape(plan, index);
  ob_tflite_tensor tensor =
      ob_tflite_new_tensor(name, (int)ob_flat_integer(old, TFL_TENSOR_TYPE, OB_UINT8, 0),
                           real ? real : &plan->graph->tensors[index].shape);
  if (!real) tensor.signature = plan->graph->tensors[index].signature;
  tensor.quantization = ob_flat_target(old, TFL_TENSOR_QUANT);
  return tensor;
}

static int32_t add_tensor(planner *plan, ob_tflite_tensor tensor) {
  plan->edit.tensors[plan->edit.tensor_count] = tensor;
  return (int32_t)plan->edit.tensor_count++;
}

static void add_op(planner *plan, int32_t builtin, const int32_t *inputs, size_t input_count,
                   int32_t output, int options_type, ob_tflite_option option) {
  plan->edit.ops[plan->edit.op_count++] = (ob_tflite_op){
      .builtin = builtin,
      .version = 1,
      .inputs = ob_arena_copy(plan->arena, inputs, input_count * sizeof *inputs),
      .input_count = input_count,
      .outputs = ob_arena_copy(plan->arena, &output, sizeof output),
      .output_count = 1,
      .options_type = options_type,
      .options = ob_arena_copy(plan->arena, &option, sizeof option),
      .option_count = 1,
  };
}

// A RESHAPE to the same shape: the one op that every runtime has for every type and rank, and that
// moves bytes without arithmetic. Its output is a graph output, which never shares its memory.
// Delegates take it only with a constant shape; an unknown shape comes from a SHAPE op.
static void add_reshape(planner *plan, int32_t source, int32_t output) {
  const ob_tflite_tensor *copy = &plan->edit.tensors[output];
  size_t rank = (size_t)copy->shape.rank;
  int32_t *dims = OB_NEW(plan->arena, int32_t, rank);
  for (size_t axis = 0; axis < rank; axis++) dims[axis] = (int32_t)copy->shape.dims[axis];
  ob_tflite_tensor shape =
      ob_tflite_new_tensor(ob_arena_format(plan->arena, "%s_shape", copy->name), TFL_TYPE_INT32,
                           &(ob_shape){1, {copy->shape.rank}});
  // XNNPACK would read a constant dimension of 0 as one to infer.
  bool is_constant = real_shape(plan, (size_t)source) && ob_shape_count(&copy->shape);
  if (is_constant) shape.data = (ob_bytes){(const uint8_t *)dims, rank * sizeof *dims};

  int32_t inputs[2] = {source};
  size_t input_count = 1;
  // A scalar's shape would be an empty constant, which runtimes take for a computed tensor.
  if (!is_constant || rank) inputs[input_count++] = add_tensor(plan, shape);
  if (!is_constant)
    add_op(plan, TFL_BUILTIN_SHAPE, inputs, 1, inputs[1], SHAPE_OPTIONS,
           (ob_tflite_option){TFL_TYPE_INT32});
  add_op(plan, TFL_BUILTIN_RESHAPE, inputs, input_count, output, RESHAPE_OPTIONS,
         (ob_tflite_option){.list = dims, .list_count = rank});
}

// LiteRT computes shape arithmetic, and a RESHAPE of it, while it prepares the model, and
// CompiledModel returns zeros for an output computed then. MAXIMUM(x, x) waits for the run.
static int32_t add_copy(planner *plan, int32_t source) {
  const char *name =
      ob_arena_format(plan->arena, "opblame_%zu_copy_of_t%d", plan->edit.tensor_count, source);
  int32_t output = add_tensor(plan, tensor_like(plan, (size_t)source, name));
  ob_dtype dtype = plan->graph->tensors[source].dtype;
  if (!plan->varies[source] && (dtype == OB_INT32 || dtype == OB_INT64 || dtype == OB_FLOAT32))
    add_op(plan, TFL_BUILTIN_MAXIMUM, (int32_t[]){source, source}, 2, output, NO_OPTIONS,
           (ob_tflite_option){0});
  else
    add_reshape(plan, source, output);
  return output;
}

// Runtimes prepare ops with the file's shapes before anyone can resize, so those must be real.
static void set_real_shapes(planner *plan) {
  for (size_t t = 0; t < plan->graph->tensor_count; t++) {
    const ob_tensor *old = &plan->graph->tensors[t];
    const ob_shape *real = given_shape(plan, t);
    if (!real || old->data || ob_shape_equal(real, &old->shape)) continue;
    ob_tflite_tensor *tensor = &plan->edit.tensors[t];
    tensor->has_shape = true;
    tensor->shape = tensor->signature = *real;
    for (int axis = 0; real->rank == old->shape.rank && axis < real->rank; axis++)
      if (old->signature.dims[axis] < 0) tensor->signature.dims[axis] = -1;
  }
}

static bool has_resized_input(const planner *plan) {
  for (size_t i = 0; i < plan->graph->input_count; i++) {
    size_t input = (size_t)plan->graph->inputs[i];
    const ob_shape *real = given_shape(plan, input);
    if (real && !ob_shape_equal(real, &plan->graph->tensors[input].shape)) return true;
  }
  return false;
}

static void find_varying(planner *plan) {
  const ob_graph *graph = plan->graph;
  plan->varies = OB_NEW(plan->arena, bool, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) plan->varies[t] = !graph->tensors[t].data;
  ob_mark_tensors(plan->varies, plan->edit.inputs, plan->edit.input_count, true);
  const int32_t *cut = plan->request->nodes;
  for (size_t n = 0; n < (cut ? plan->request->node_count : graph->node_count); n++) {
    const ob_node *node = &graph->nodes[cut ? (size_t)cut[n] : n];
    bool varies = node->input_count == 0;
    for (size_t i = 0; i < node->input_count; i++)
      varies |= node->inputs[i] != OB_ABSENT && plan->varies[node->inputs[i]];
    if (!varies || strcmp(node->kind, "shape") == 0 || strcmp(node->kind, "rank") == 0)
      ob_mark_tensors(plan->varies, node->outputs, node->output_count, false);
  }
}

static ob_error *check_fed(const planner *plan, const bool *lost, const int32_t *tensors,
                           size_t count) {
  for (size_t i = 0; i < count; i++)
    if (tensors[i] != OB_ABSENT && lost[tensors[i]] && !plan->graph->tensors[tensors[i]].is_state)
      return ob_fail(OB_ERROR_USAGE, "the cut needs tensor %d, but neither takes nor computes it",
                     tensors[i]);
  return NULL;
}

static ob_error *check_cut(const planner *plan) {
  const ob_graph *graph = plan->graph;
  const ob_rewrite *cut = plan->request;
  bool *lost = OB_NEW(plan->arena, bool, graph->tensor_count);
  ob_mark_tensors(lost, graph->inputs, graph->input_count, true);
  for (size_t n = 0; n < graph->node_count; n++)
    ob_mark_tensors(lost, graph->nodes[n].outputs, graph->nodes[n].output_count, true);
  ob_mark_tensors(lost, cut->inputs, cut->input_count, false);
  for (size_t n = 0; n < cut->node_count; n++) {
    const ob_node *node = &graph->nodes[cut->nodes[n]];
    OB_TRY(check_fed(plan, lost, node->inputs, node->input_count));
    ob_mark_tensors(lost, node->outputs, node->output_count, false);
  }
  OB_TRY(check_fed(plan, lost, cut->outputs, cut->output_count));
  return check_fed(plan, lost, cut->exposed, cut->exposed_count);
}

static void keep_ops_and_ports(planner *plan) {
  const ob_graph *graph = plan->graph;
  const ob_rewrite *cut = plan->request->nodes ? plan->request : NULL;
  size_t exposed_count = plan->request->exposed_count;
  ob_tflite_edit *edit = &plan->edit;
  edit->renumbers_ops = cut != NULL;
  edit->op_count = cut ? cut->node_count : graph->node_count;
  edit->ops = OB_NEW(plan->arena, ob_tflite_op, edit->op_count + 2 * exposed_count);
  for (size_t n = 0; n < edit->op_count; n++)
    edit->ops[n].kept = ob_flat_table_at(plan->old_ops, cut ? (size_t)cut->nodes[n] : n).at;
  edit->inputs = cut ? cut->inputs : graph->inputs;
  edit->input_count = cut ? cut->input_count : graph->input_count;
  edit->output_count = cut ? cut->output_count : graph->output_count;
  edit->outputs = OB_NEW(plan->arena, int32_t, edit->output_count + exposed_count);
  for (size_t i = 0; i < edit->output_count; i++)
    edit->outputs[i] = cut ? cut->outputs[i] : graph->outputs[i];
}

static ob_error *make_edit(planner *plan) {
  const ob_graph *graph = plan->graph;
  const ob_rewrite *request = plan->request;
  ob_tflite_edit *edit = &plan->edit;
  edit->graph = request->graph;
  edit->tensor_count = graph->tensor_count;
  edit->tensors =
      OB_NEW(plan->arena, ob_tflite_tensor, graph->tensor_count + 2 * request->exposed_count);
  for (size_t t = 0; t < graph->tensor_count; t++) {
    edit->tensors[t].kept = ob_flat_table_at(plan->old_tensors, t);
    plan->is_dynamic |= ob_tensor_is_dynamic(&graph->tensors[t]);
  }
  keep_ops_and_ports(plan);
  find_varying(plan);
  if (request->nodes || has_resized_input(plan)) set_real_shapes(plan);
  if (request->nodes) {
    OB_TRY(check_cut(plan));
    ob_tflite_prune_tensors(plan->model, plan->root, request, false, plan->arena, edit);
    for (size_t i = 0; i < edit->input_count; i++) {
      size_t input = (size_t)edit->inputs[i];
      if (graph->tensors[input].data)
        edit->tensors[input] = tensor_like(plan, input, graph->tensors[input].name);
    }
  }
  // The copies come last, so that the runtime's numbers for the other ops stay the same.
  for (size_t i = 0; i < request->exposed_count; i++) {
    int32_t exposed = request->exposed[i];
    const ob_tensor *tensor = &graph->tensors[exposed];
    if (!ob_dtype_is_numeric(tensor->dtype))
      return ob_fail(OB_ERROR_UNSUPPORTED, "tensor %d holds no numbers to copy", exposed);
    edit->outputs[edit->output_count++] = tensor->is_state ? exposed : add_copy(plan, exposed);
  }
  return NULL;
}

static ob_error *check_not_called(const ob_model *model, size_t index) {
  for (const ob_graph *graph = model->graphs; graph < model->graphs + model->graph_count; graph++)
    for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
      for (size_t i = 0; i < node->callee_count; i++)
        if ((size_t)node->callees[i] == index)
          return ob_fail(OB_ERROR_UNSUPPORTED, "%s relies on the inputs and outputs of graph %zu",
                         node->op, index);
  return NULL;
}

// A cut without the weights that it doesn't use; or nothing, if a part of it that we
// don't understand might need them.
static ob_error *write_lean(const planner *plan, ob_patchwork *out_file) {
  ob_tflite_edit edit = plan->edit;
  if (!ob_tflite_prune_weights(plan->model, plan->root, plan->request, plan->arena, &edit))
    return NULL;
  ob_patchwork whole = {0};
  ob_bytes contents;
  ob_error *error = ob_tflite_write(plan->model, plan->root, &edit, &whole);
  if (!error) error = ob_patchwork_lay_out(&whole, &contents);
  if (!error) ob_flat_copy(contents, &whole, &ob_tflite_model_layout, out_file);
  ob_patchwork_clear(&whole);
  return error;
}

ob_error *ob_tflite_rewrite(const ob_model *model, const ob_rewrite *rewrite,
                            ob_patchwork *out_file) {
  OB_TRY(check_not_called(model, rewrite->graph));
  ob_arena arena = {0};
  ob_flat file = ob_flat_open(ob_model_file_of(model)->contents);
  file.budget = UINT64_MAX; // the reader has been through it
  ob_flat_table root = ob_flat_root(&file);
  ob_flat_table graph = ob_flat_table_at(ob_flat_tables(root, TFL_MODEL_GRAPHS), rewrite->graph);
  planner plan = {&arena,
                  model,
                  root,
                  &model->graphs[rewrite->graph],
                  rewrite,
                  ob_flat_tables(graph, TFL_GRAPH_TENSORS),
                  ob_flat_tables(graph, TFL_GRAPH_OPS)};
  ob_error *error = make_edit(&plan);
  if (!error && rewrite->nodes) error = write_lean(&plan, out_file);
  if (!error && !ob_patchwork_size(out_file))
    error = ob_tflite_write(model, root, &plan.edit, out_file);
  ob_arena_clear(&arena);
  return error;
}
