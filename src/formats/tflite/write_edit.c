// Turns a neutral edit into the file's terms: one graph changed, or each that is left written anew.
#include <string.h>

#include "formats/edit_state.h"
#include "formats/tflite/edit.h"
#include "formats/tflite/tflite.h"

typedef struct translator {
  ob_arena *arena;
  ob_flat_table root;
  ob_edit_mode mode;
  int32_t *graphs;     // each graph's new index; NULL if they keep theirs
  ob_buffer variables; // the names that have been replaced, as pointers

  // The current graph.
  const ob_edit *edit;
  ob_flat_list old_tensors, old_ops;
  int32_t *renumbered; // by tensor; OB_ABSENT for one that is left out
} translator;

static ob_flat_table old_blocks(const translator *work, size_t tensor) {
  ob_flat_table quant =
      ob_flat_child(ob_flat_table_at(work->old_tensors, tensor), TFL_TENSOR_QUANT);
  return ob_flat_child(quant, TFL_QUANT_DETAILS);
}

// The tensor of a blockwise constant's scales or zero points, or OB_ABSENT.
static int32_t block_tensor(const translator *work, size_t tensor, int slot) {
  const ob_graph *graph = work->edit->graph;
  if (tensor >= graph->tensor_count || !graph->tensors[tensor].quant.block_size) return OB_ABSENT;
  int64_t index = ob_flat_integer(old_blocks(work, tensor), slot, OB_INT32, 0);
  bool fits = (uint64_t)index < graph->tensor_count && graph->tensors[index].data &&
              ob_shape_count(&graph->tensors[index].shape) == graph->tensors[tensor].quant.count;
  return fits ? (int32_t)index : OB_ABSENT;
}

static ob_flat_list intermediates_of(const translator *work, const ob_edit_op *op) {
  if (op->like == OB_ABSENT) return (ob_flat_list){0};
  return ob_flat_numbers(ob_flat_table_at(work->old_ops, (size_t)op->like), TFL_OP_INTERMEDIATES,
                         OB_INT32);
}

static size_t renumber_tensors(translator *work) {
  const ob_edit *edit = work->edit;
  size_t count = ob_edit_tensor_count(edit), kept = 0;
  bool *used = ob_arena_copy(work->arena, edit->is_used, count);
  for (size_t n = 0; n < edit->order_count; n++) {
    ob_flat_list inner = intermediates_of(work, edit->order[n]);
    for (size_t i = 0; i < inner.count; i++)
      if (ob_flat_number_at(inner, i) != OB_ABSENT) used[ob_flat_number_at(inner, i)] = true;
  }
  for (size_t t = 0; t < count; t++)
    for (int slot = TFL_BLOCKS_SCALES; edit->is_used[t] && slot <= TFL_BLOCKS_ZERO_POINTS; slot++)
      if (block_tensor(work, t, slot) != OB_ABSENT) used[block_tensor(work, t, slot)] = true;
  work->renumbered = OB_NEW(work->arena, int32_t, count);
  for (size_t t = 0; t < count; t++) {
    bool stays = used[t] || (work->mode == OB_EDIT_KEEP && t < edit->graph->tensor_count);
    work->renumbered[t] = stays ? (int32_t)kept++ : OB_ABSENT;
  }
  return kept;
}

static int32_t new_index(const translator *work, int32_t tensor) {
  return tensor == OB_ABSENT ? OB_ABSENT : work->renumbered[tensor];
}

static int32_t *new_indices(const translator *work, const int32_t *tensors, size_t count) {
  int32_t *indices = OB_NEW(work->arena, int32_t, count);
  for (size_t i = 0; i < count; i++) indices[i] = new_index(work, tensors[i]);
  return indices;
}

static const char *tensor_name(const translator *work, size_t index) {
  const char *name = ob_edit_tensor(work->edit, (int32_t)index)->name;
  if (work->mode == OB_EDIT_ANONYMOUS)
    return ob_arena_format(work->arena, "t%d", work->renumbered[index]);
  if (index < work->edit->graph->tensor_count) return name;
  return ob_arena_format(work->arena, "opblame_%zu_%s", index, name);
}

static ob_bytes stored_data(const translator *work, ob_flat_table tensor) {
  size_t buffer = (size_t)ob_flat_integer(tensor, TFL_TENSOR_BUFFER, OB_UINT32, 0);
  ob_flat_list buffers = ob_flat_tables(work->root, TFL_MODEL_BUFFERS);
  return ob_tflite_buffer_data(ob_model_file_of(work->edit->model),
                               ob_flat_table_at(buffers, buffer));
}

static ob_error *translate_tensor(const translator *work, size_t index, ob_tflite_tensor *out) {
  const ob_edit_value *value = &ob_edit_values(work->edit)[index];
  const ob_tensor *tensor = &value->tensor;
  ob_flat_table old = ob_flat_table_at(work->old_tensors, index);
  if (work->mode == OB_EDIT_KEEP && !value->is_changed) {
    out->kept = old;
    return NULL;
  }
  const ob_tensor *was = old.at ? &work->edit->graph->tensors[index] : NULL;
  bool has_same_type = was && was->dtype == tensor->dtype && was->bits == tensor->bits;
  *out = (ob_tflite_tensor){
      .has_shape = true,
      .shape = tensor->shape,
      .signature = tensor->signature,
      .name = tensor_name(work, index),
      .type = has_same_type ? (int)ob_flat_integer(old, TFL_TENSOR_TYPE, OB_UINT8, 0)
                            : ob_tflite_type_code(tensor->dtype, tensor->bits),
      .is_variable = tensor->is_state,
      .quant = tensor->quant.count ? &tensor->quant : NULL,
      .block_tensors = {new_index(work, block_tensor(work, index, TFL_BLOCKS_SCALES)),
                        new_index(work, block_tensor(work, index, TFL_BLOCKS_ZERO_POINTS))},
  };
  if (out->type < 0)
    return ob_fail(OB_ERROR_UNSUPPORTED, "it has no type %s", ob_dtypes[tensor->dtype].name);
  if (tensor->quant.block_size && !(was && ob_quant_equal(&was->quant, &tensor->quant)))
    return ob_fail(OB_ERROR_UNSUPPORTED, "blockwise scales can't be changed");
  if (tensor->dtype == OB_OPAQUE && old_blocks(work, index).at)
    return ob_fail(OB_ERROR_UNSUPPORTED, "the quantisation of tensor %zu can't be written", index);
  if (tensor->data && has_same_type && tensor->data == was->data &&
      ob_shape_equal(&tensor->shape, &was->shape)) {
    out->data = stored_data(work, old);
    out->sparsity = ob_flat_child(old, TFL_TENSOR_SPARSITY);
  } else {
    out->data = ob_tensor_packed(tensor, work->arena);
  }
  return NULL;
}

// Handles to one variable must still agree.
static void rename_variable(translator *work, ob_tflite_op *op) {
  for (size_t slot = 0; slot < op->option_count; slot++) {
    ob_tflite_option *option = (ob_tflite_option *)&op->options[slot];
    if (!option->text || !*option->text) continue;
    const char *const *names = (const char *const *)work->variables.data;
    size_t i = 0, count = work->variables.size / sizeof *names;
    while (i < count && strcmp(names[i], option->text) != 0) i++;
    if (i == count) ob_buffer_append(&work->variables, (void *)&option->text, sizeof *names);
    option->text = ob_arena_format(work->arena, "v%zu", i);
  }
}

static ob_error *translate_copy(translator *work, const ob_edit_op *op, ob_tflite_op *out) {
  const ob_node *node = &work->edit->graph->nodes[op->like];
  ob_flat_table old = ob_flat_table_at(work->old_ops, (size_t)op->like);
  if (work->mode == OB_EDIT_KEEP && !op->is_changed) {
    out->kept = old.at;
    return NULL;
  }
  ob_flat_table opcode =
      ob_flat_table_at(ob_flat_tables(work->root, TFL_MODEL_OPCODES),
                       (size_t)ob_flat_integer(old, TFL_OP_OPCODE, OB_UINT32, 0));
  out->builtin = (int32_t)ob_tflite_builtin_code(opcode);
  out->version = node->version;
  if (out->builtin == TFL_BUILTIN_CUSTOM) out->custom = ob_flat_string(opcode, TFL_OPCODE_CUSTOM);
  if (*node->kind)
    out->inputs = ob_tflite_file_inputs(node->op, out->inputs, &out->input_count, work->arena);
  size_t states = node->output_count - ob_flat_numbers(old, TFL_OP_OUTPUTS, OB_INT32).count;
  out->output_count -= states < out->output_count ? states : 0;
  out->custom_options = ob_tflite_payload(old, TFL_OP_CUSTOM_OPTIONS, TFL_OP_OUTSIDE_OFFSET);
  ob_flat_list inner = intermediates_of(work, op);
  out->intermediates = new_indices(work, ob_flat_list_copy(work->arena, inner), inner.count);
  out->intermediate_count = inner.count;
  OB_TRY(ob_tflite_gather_options(old, op->attributes, op->attribute_count, work->graphs,
                                  work->arena, out));
  if (work->mode == OB_EDIT_ANONYMOUS && strcmp(node->kind, "var_handle") == 0)
    rename_variable(work, out);
  return NULL;
}

static ob_error *translate_op(translator *work, const ob_edit_op *op, ob_tflite_op *out) {
  *out = (ob_tflite_op){.inputs = new_indices(work, op->inputs, op->input_count),
                        .input_count = op->input_count,
                        .outputs = new_indices(work, op->outputs, op->output_count),
                        .output_count = op->output_count};
  if (op->like != OB_ABSENT) return translate_copy(work, op, out);
  out->builtin = ob_tflite_builtin_named(op->op);
  out->version = op->version;
  out->options_type = op->options_type;
  return ob_tflite_gather_options((ob_flat_table){0}, op->attributes, op->attribute_count, NULL,
                                  work->arena, out);
}

static ob_error *translate_graph(translator *work, const ob_edit *edit, ob_tflite_edit *out) {
  ob_flat_table graph =
      ob_flat_table_at(ob_flat_tables(work->root, TFL_MODEL_GRAPHS), edit->graph_index);
  work->edit = edit;
  work->old_tensors = ob_flat_tables(graph, TFL_GRAPH_TENSORS);
  work->old_ops = ob_flat_tables(graph, TFL_GRAPH_OPS);
  size_t count = renumber_tensors(work);
  *out = (ob_tflite_edit){edit->graph_index,
                          OB_NEW(work->arena, ob_tflite_tensor, count),
                          count,
                          OB_NEW(work->arena, ob_tflite_op, edit->order_count),
                          edit->order_count,
                          new_indices(work, edit->inputs, edit->input_count),
                          edit->input_count,
                          new_indices(work, edit->outputs, edit->output_count),
                          edit->output_count,
                          work->graphs || edit->order_count < edit->graph->node_count};
  for (size_t t = 0; t < ob_edit_tensor_count(edit); t++)
    if (work->renumbered[t] != OB_ABSENT)
      OB_TRY(translate_tensor(work, t, &out->tensors[work->renumbered[t]]));
  for (size_t n = 0; n < edit->order_count; n++) {
    OB_TRY(translate_op(work, edit->order[n], &out->ops[n]));
    out->renumbers_ops |= n < edit->graph->node_count && edit->order[n]->like != (int32_t)n;
  }
  return NULL;
}

// Starts an empty edit of each graph that one of these ops is the first to call.
static ob_error *add_callees(translator *work, const ob_edit *caller, ob_edit **edits,
                             size_t *count) {
  for (size_t n = 0; n < caller->order_count; n++) {
    if (caller->order[n]->like == OB_ABSENT) continue;
    const ob_node *node = &caller->graph->nodes[caller->order[n]->like];
    for (size_t i = 0; i < node->callee_count; i++) {
      if (work->graphs[node->callees[i]]) continue;
      work->graphs[node->callees[i]] = (int32_t)*count;
      edits[*count] = ob_edit_create(caller->model, (size_t)node->callees[i]);
      OB_TRY(ob_edit_settle(edits[(*count)++]));
    }
  }
  return NULL;
}

static ob_error *write_compact(translator *work, ob_edit *edit, ob_buffer *out_file) {
  const ob_model *model = edit->model;
  work->graphs = OB_NEW(work->arena, int32_t, model->graph_count);
  ob_edit **edits = OB_NEW(work->arena, ob_edit *, model->graph_count);
  ob_tflite_edit *graphs = OB_NEW(work->arena, ob_tflite_edit, model->graph_count);
  size_t count = 1;
  edits[0] = edit;
  ob_error *error = NULL;
  for (size_t g = 0; !error && g < count; g++) error = add_callees(work, edits[g], edits, &count);
  for (size_t g = count; !error && g--;) error = translate_graph(work, edits[g], &graphs[g]);
  if (!error)
    error = ob_tflite_write_anew(model, work->root, graphs, count, work->renumbered,
                                 work->mode == OB_EDIT_ANONYMOUS, out_file);
  for (size_t g = 1; g < count; g++) ob_edit_destroy(edits[g]);
  ob_buffer_clear(&work->variables);
  return error;
}

ob_error *ob_tflite_write_edit(ob_edit *edit, ob_edit_mode mode, ob_patchwork *out_file) {
  ob_flat file = ob_flat_open(ob_model_file_of(edit->model)->contents);
  file.budget = UINT64_MAX; // the reader has been through it
  translator work = {&edit->arena, ob_flat_root(&file), mode};
  if (mode != OB_EDIT_KEEP) return write_compact(&work, edit, &out_file->own);
  ob_tflite_edit graph;
  OB_TRY(translate_graph(&work, edit, &graph));
  return ob_tflite_write(edit->model, work.root, &graph, out_file);
}
