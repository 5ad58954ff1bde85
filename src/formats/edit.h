// Changes to one graph of a model, in the graph's own terms and for any format. The model's tensors
// and nodes keep their indices while it is edited, and new ones follow them. Arguments are copied,
// except a tensor's `data` and `quant` and attributes' values, which must last until the edit ends.
#pragma once

#include "formats/model.h"

typedef struct ob_edit ob_edit;

// `model` must outlive the edit. It is never changed.
ob_edit *ob_edit_create(const ob_model *model, size_t graph);
void ob_edit_destroy(ob_edit *edit);    // accepts NULL
ob_arena *ob_edit_arena(ob_edit *edit); // for what must last as long as the edit

// As it is now. The pointer holds until a tensor is added.
const ob_tensor *ob_edit_tensor(const ob_edit *edit, int32_t tensor);

// A constant if it has `data`. Its name is only a stem for one that is not in use. A `signature` of
// another rank than the shape's means the shape. With `is_shapeless` the runtime infers the shape.
int32_t ob_edit_add_tensor(ob_edit *edit, const ob_tensor *tensor);
int32_t ob_edit_add_constant(ob_edit *edit, const char *name, const ob_array *values); // copied

// Changes all of a tensor but its name. A "constant" node that wrote it is dropped.
void ob_edit_set_tensor(ob_edit *edit, int32_t index, const ob_tensor *tensor);

// A new node: of a neutral kind, or a changed copy of one of the model's.
typedef struct ob_draft {
  // Inputs are the kind's operands, and attributes its own (docs/ops.md). The format may need
  // several ops or further constants for it.
  const char *kind;
  // With `kind` NULL: the node to copy. Inputs and outputs are as that node lists them, and NULL
  // leaves them. Attributes replace its own of the same name; integers that are NULL remove one.
  int32_t like;
  const int32_t *inputs;
  size_t input_count;
  const int32_t *outputs;
  size_t output_count;
  const ob_attribute *attributes;
  size_t attribute_count;
} ob_draft;

// The node goes before the model's node `before`, and after those put there earlier; OB_ABSENT is
// the end. Finishing moves it back if it reads what comes later. OB_ERROR_UNSUPPORTED if the
// format, or the file's op set, has no such op; the edit is then as it was, but for unused tensors.
OB_MUST_USE ob_error *ob_edit_insert(ob_edit *edit, int32_t before, const ob_draft *draft);
OB_MUST_USE ob_error *ob_edit_replace(ob_edit *edit, int32_t node, const ob_draft *draft);
void ob_edit_drop(ob_edit *edit, int32_t node);

// Makes one of the model's nodes read `to` in place of `from`. With OB_ABSENT, all of them do; new
// nodes and the graph's outputs stay as they are.
void ob_edit_rewire(ob_edit *edit, int32_t reader, int32_t from, int32_t to);

// To keep an output's name, let a new node write the old tensor; these are for other ports.
void ob_edit_set_inputs(ob_edit *edit, const int32_t *tensors, size_t count);
void ob_edit_set_outputs(ob_edit *edit, const int32_t *tensors, size_t count);

typedef enum ob_edit_mode {
  // All else is kept, known or not: names, order, signatures, metadata, sidecars. Constants that
  // were changed or are no longer read may stay in the file.
  OB_EDIT_KEEP,
  // One file, written anew, with only this graph, what it calls, and the tensors that they use.
  OB_EDIT_COMPACT,
  // The same, with every name replaced, and no metadata, doc strings, signatures or unknown fields.
  OB_EDIT_ANONYMOUS,
} ob_edit_mode;

// Makes a new model in memory, which the caller closes; it may outlive the edit. With OB_EDIT_KEEP
// it may share weights with the old one, and has no `bytes.data` then. Inputs and outputs keep
// their order, but tensors and nodes may get new indices. OB_ERROR_USAGE if something is read that
// nothing gives.
OB_MUST_USE ob_error *ob_edit_finish(ob_edit *edit, ob_edit_mode mode, ob_model **out_model);

// After finishing, for a node of the new model's graph: the node of the old one that it is, copies,
// replaces or was put before; OB_ABSENT for one that was put at the end.
int32_t ob_edit_origin(const ob_edit *edit, size_t new_node);
