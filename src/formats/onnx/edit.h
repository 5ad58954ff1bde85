// A new first graph under construction. It shares all that it keeps with the original's messages.
#pragma once

#include "formats/onnx/reader.h"

typedef struct ob_onnx_edit {
  ob_arena arena;
  const ob_graph *graph;
  const ob_onnx_parsed *parsed;
  // Lists of pointers to messages.
  ob_buffer nodes, inputs, outputs, inner_values, initializers, sparse_initializers;
  const char *prefix; // no name in the file starts with it
  size_t name_count;
  bool is_whole;          // its lists are new, but it is still the same model
  const char *new_domain; // of a new op; or NULL
} ob_onnx_edit;

OB_MUST_USE ob_error *ob_onnx_edit_start(const ob_model *model, ob_onnx_edit *out_edit);
void ob_onnx_edit_clear(ob_onnx_edit *edit);
OB_MUST_USE ob_error *ob_onnx_edit_write(ob_onnx_edit *edit, bool is_cut, ob_patchwork *out_file);

void ob_onnx_list_add(ob_buffer *list, const void *message);
char *ob_onnx_edit_name(ob_onnx_edit *edit, const char *like); // one that is not in use
void *ob_onnx_edit_message(ob_onnx_edit *edit, const ProtobufCMessageDescriptor *type);
int32_t ob_onnx_type_code(ob_dtype dtype, int bits); // 0 if there is none
// A name with a type. `shape` may be NULL.
Onnx__ValueInfoProto *ob_onnx_edit_value(ob_onnx_edit *edit, const char *name, int32_t type_code,
                                         const ob_shape *shape);

// Runners pass whole bytes, so int4 and the like are cast on their way in and out.
static inline bool ob_onnx_is_widened(const ob_tensor *tensor) {
  return tensor->bits && ob_dtype_is_integer(tensor->dtype);
}

// An entry for a list of inputs or outputs, of a tensor's type. `shapes` is as in ob_rewrite.
Onnx__ValueInfoProto *ob_onnx_edit_port(ob_onnx_edit *edit, int32_t index, const char *name,
                                        const ob_shape *shapes);
// Gives the value of this name a new input.
void ob_onnx_edit_feed(ob_onnx_edit *edit, int32_t index, const char *name, const ob_shape *shapes);
// Copies the value of this name to a new output.
void ob_onnx_edit_expose(ob_onnx_edit *edit, int32_t index, const char *name,
                         const ob_shape *shapes);
