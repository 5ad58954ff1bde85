// An edit as the formats see it: those that raise new nodes, and those that write the result.
#pragma once

#include "formats/edit.h"

typedef struct ob_edit_value {
  ob_tensor tensor;
  bool is_changed; // always, for a new one
} ob_edit_value;

// One op of the new file.
typedef struct ob_edit_op {
  // The model's node that it is or copies. Inputs and outputs are then as that node lists them, and
  // attributes are changes to its own. OB_ABSENT for a new op, which is in the file's terms.
  int32_t like;
  const int32_t *inputs;
  size_t input_count;
  const int32_t *outputs;
  size_t output_count;
  const ob_attribute *attributes;
  size_t attribute_count;

  // Of a new op.
  const char *op;
  const char *domain; // or NULL
  int version;        // where each op has its own
  int options_type;   // where a format has types of options

  int32_t origin; // see ob_edit_origin
  bool is_inserted, is_changed, is_dropped;
} ob_edit_op;

struct ob_edit {
  const ob_model *model;
  size_t graph_index;
  const ob_graph *graph; // as it was
  ob_arena arena;
  ob_buffer values; // of ob_edit_value
  ob_buffer ops;    // of ob_edit_op: the model's nodes, then the others as they came
  const int32_t *inputs, *outputs;
  size_t input_count, output_count;
  int32_t place; // of the draft that is being raised

  // Set by ob_edit_settle.
  const ob_edit_op **order;
  size_t order_count;
  bool *is_used; // per tensor: an op or a port names it
};

static inline size_t ob_edit_tensor_count(const ob_edit *edit) {
  return edit->values.size / sizeof(ob_edit_value);
}

static inline const ob_edit_value *ob_edit_values(const ob_edit *edit) {
  return (const ob_edit_value *)edit->values.data;
}

// For a format that raises a draft: adds one of the new ops that it takes. The lists are copied.
void ob_edit_emit(ob_edit *edit, const ob_edit_op *op);

// Puts the ops in execution order, and checks that each gets what it reads.
OB_MUST_USE ob_error *ob_edit_settle(ob_edit *edit);

// A tensor's values as files hold them: narrow ones fill each byte from its low bits up.
ob_bytes ob_tensor_packed(const ob_tensor *tensor, ob_arena *arena);
