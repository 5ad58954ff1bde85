// A new version of one graph: its tensors and ops, each kept from the file or new. Whoever makes
// an edit decides what changes; ob_tflite_write knows how the file says it.
#pragma once

#include "formats/model.h"
#include "formats/patchwork.h"
#include "formats/tflite/flatbuffer.h"

// The first tensors keep the indices that they have in the file.
typedef struct ob_tflite_tensor {
  ob_flat_table kept; // the file's tensor; only its shape can change
  bool has_shape;     // always, for a new one
  ob_shape shape;
  ob_shape signature; // only written if it differs from the shape, or replaces one

  const char *name;    // the rest describes a new one
  int type;            // the schema's TensorType
  size_t quantization; // the position of a table in the file, or 0
  ob_bytes data;
  bool is_variable;
  const ob_quant *quant;    // in place of `quantization`; or NULL
  int32_t block_tensors[2]; // if that has blocks: their scales and zero points
  ob_flat_table sparsity;   // in the file, to be copied; or absent
} ob_tflite_tensor;

static inline ob_tflite_tensor ob_tflite_new_tensor(const char *name, int type,
                                                    const ob_shape *shape) {
  return (ob_tflite_tensor){
      .has_shape = true, .shape = *shape, .signature = *shape, .name = name, .type = type};
}

typedef struct ob_tflite_option {
  int64_t value;    // any number's bits
  const void *list; // used instead if not NULL
  size_t list_count;
  size_t size;      // of the number or an element, if that is not 4
  const char *text; // used instead if not NULL
  bool is_absent;
} ob_tflite_option;

typedef struct ob_tflite_op {
  size_t kept; // the position of the file's op, or 0 for a new one, which the rest describes
  int32_t builtin;
  int32_t version;
  const char *custom; // the name of an op that is no builtin
  const int32_t *inputs;
  size_t input_count;
  const int32_t *outputs;
  size_t output_count;
  int options_type;                // in the union BuiltinOptions
  const ob_tflite_option *options; // by slot
  size_t option_count;
  bool has_second_union; // the type is in BuiltinOptions2
  size_t kept_options;   // in place of `options`: the position of a table in the file, or 0
  ob_bytes custom_options;
  const int32_t *intermediates;
  size_t intermediate_count;
} ob_tflite_op;

typedef struct ob_tflite_edit {
  size_t graph;
  ob_tflite_tensor *tensors;
  size_t tensor_count;
  ob_tflite_op *ops;
  size_t op_count;
  const int32_t *inputs;
  size_t input_count;
  int32_t *outputs;
  size_t output_count;
  bool renumbers_ops;       // some op of the file has another index now, or is gone
  const bool *drops_buffer; // NULL, or by buffer of the file: it becomes empty
} ob_tflite_edit;

// Makes stubs of the tensors that a cut doesn't use.
void ob_tflite_prune_tensors(const ob_model *model, ob_flat_table root, const ob_rewrite *cut,
                             bool with_constants, ob_arena *arena, ob_tflite_edit *edit);
// The same with constants and their buffers; the edit gets tensors of its own. False if an op
// without a kind would stay, since its options may refer to any part of the file; or if the graph
// is long and has next to no weights.
bool ob_tflite_prune_weights(const ob_model *model, ob_flat_table root, const ob_rewrite *cut,
                             ob_arena *arena, ob_tflite_edit *edit);

// Writes the whole model with that graph replaced, and its signatures and metadata in step.
OB_MUST_USE ob_error *ob_tflite_write(const ob_model *model, ob_flat_table root,
                                      const ob_tflite_edit *edit, ob_patchwork *out_file);

// Writes a model of just these graphs, in which all tensors and ops are new. Of the file it takes
// the signatures of the first graph and the metadata, unless `is_anonymous`; `renumbered` has the
// new index of each of that graph's tensors.
OB_MUST_USE ob_error *ob_tflite_write_anew(const ob_model *model, ob_flat_table root,
                                           const ob_tflite_edit *edits, size_t count,
                                           const int32_t *renumbered, bool is_anonymous,
                                           ob_buffer *out_file);

// Gives `op` the options of the file's op `old`, which may be absent, with changes by attribute.
// The op's options type is set if there is no `old`. `graphs` is NULL, or each graph's new index.
OB_MUST_USE ob_error *ob_tflite_gather_options(ob_flat_table old, const ob_attribute *changes,
                                               size_t change_count, const int32_t *graphs,
                                               ob_arena *arena, ob_tflite_op *op);

// Appends the whole of the model's file, whose root this is.
void ob_tflite_append_source(const ob_model *model, ob_flat_table root, ob_patchwork *out_file);

// Some fields count from the start of the file. This corrects them in `moved`, a copy of the file
// that now starts at `shift`.
void ob_tflite_relocate(ob_flat_table root, uint8_t *moved, size_t shift);
