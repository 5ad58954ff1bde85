// What a file format provides. Each is a row of the table in model.c.
#pragma once

#include "formats/edit.h"
#include "formats/patchwork.h"

// An open model, with what only this layer sees of it.
typedef struct ob_model_file {
  ob_model model; // first, so that a model's address is its file's
  ob_arena arena;
  ob_bytes contents; // what a reader reads: `mapped`, or else `written`, laid out
  ob_bytes mapped;
  ob_patchwork written;
  const char *path;              // while it is being read, if it comes from one
  struct ob_model_file *origin;  // what it was rewritten from; stays open, and owns the sidecars
  bool has_own_constants;        // they may differ from the origin's of the same names
  const void *parsed;            // the format's own, for its rewrites
  const char *const **dim_names; // NULL, or by tensor of the first graph: NULL, or by axis
  const ob_version *versions;
  size_t version_count;
} ob_model_file;

static inline const ob_model_file *ob_model_file_of(const ob_model *model) {
  return (const ob_model_file *)model;
}

typedef struct ob_model_format {
  const char *name;
  bool (*recognises)(ob_bytes file);
  // Fills the model from `contents`. Sidecars that it lists are unmapped for it, on failure too.
  ob_error *(*read)(ob_model_file *file);
  // Writes the new file, which may borrow from the model. Every index and shape in the request has
  // been checked.
  ob_error *(*rewrite)(const ob_model *model, const ob_rewrite *rewrite, ob_patchwork *out_file);
  // Turns a draft of some kind into calls of ob_edit_emit.
  ob_error *(*raise)(ob_edit *edit, const ob_draft *draft);
  // Writes the new file of a settled edit. It borrows from the model only with OB_EDIT_KEEP.
  ob_error *(*write_edit)(ob_edit *edit, ob_edit_mode mode, ob_patchwork *out_file);
  // See ob_model_tool_files. The file's name is NULL if the tools have none for that port.
  ob_sidecar (*tool_file)(const ob_model *model, size_t run, bool is_input, size_t port,
                          const ob_array *array, ob_arena *arena);
  const char *(*tool_commands)(const ob_model *model, ob_arena *arena);
  // NULL if the reader adds no attributes.
  const ob_attribute *(*stated_attributes)(const ob_model *model, size_t node, ob_arena *arena,
                                           size_t *out_count);
  bool has_lanes;
} ob_model_format;

extern const ob_model_format ob_tflite_format, ob_onnx_format;
const ob_model_format *ob_model_format_of(const ob_model *model);

static inline bool ob_bytes_hold(ob_bytes whole, ob_bytes part) {
  return (uintptr_t)part.data - (uintptr_t)whole.data < whole.size;
}

static inline void ob_mark_tensors(bool *marks, const int32_t *tensors, size_t count, bool value) {
  for (size_t i = 0; i < count; i++)
    if (tensors[i] != OB_ABSENT) marks[tensors[i]] = value;
}

// They then take no memory until they are read again. Only for a mapped file: other memory is lost.
void ob_release_pages(ob_bytes mapped);

enum { OB_MAX_NESTING = 32 }; // graphs on one chain of callees

// What every format must satisfy: nodes come in execution order, no tensor but a state tensor is
// written twice (a "constant" node's has its data already), and callees neither recurse nor nest
// too deeply. Indices must be in range.
OB_MUST_USE ob_error *ob_model_check(const ob_model *model);

// Why a file that no format recognises is no model, and what to do about it.
OB_MUST_USE ob_error *ob_foreign_file_error(ob_bytes file);
