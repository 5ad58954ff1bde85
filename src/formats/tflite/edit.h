// A new version of one graph: its tensors and ops, each kept from the file or new. Whoever makes
// an edit decides what changes; ob_tflite_write knows how the file says it.
#pragma once

#include "formats/tflite/flatbuffer.h"
#include "graph/graph.h"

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
} ob_tflite_tensor;

typedef struct ob_tflite_option {
  int32_t value;       // any field of up to four bytes
  const int32_t *list; // used instead if not NULL
  size_t list_count;
} ob_tflite_option;

typedef struct ob_tflite_op {
  size_t kept; // the position of the file's op, or 0 for a new one, which the rest describes
  int32_t builtin;
  int32_t version;
  const int32_t *inputs;
  size_t input_count;
  const int32_t *outputs;
  size_t output_count;
  int options_type;                // in the union BuiltinOptions
  const ob_tflite_option *options; // by slot
  size_t option_count;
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
  bool renumbers_ops; // some op of the file has another index now, or is gone
} ob_tflite_edit;

// Writes the whole model with that graph replaced, and its signatures and metadata in step.
OB_MUST_USE ob_error *ob_tflite_write(const ob_model *model, ob_flat_table root,
                                      const ob_tflite_edit *edit, ob_buffer *out_file);

// Some fields count from the start of the file. This corrects them in `moved`, a copy of the file
// that now starts at `shift`.
void ob_tflite_relocate(ob_flat_table root, uint8_t *moved, size_t shift);
