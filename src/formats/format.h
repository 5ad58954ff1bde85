// What a file format provides. Each is a row of the table in model.c.
#pragma once

#include "formats/model.h"

typedef struct ob_model_format {
  const char *name;
  bool (*recognises)(ob_bytes file);
  // Fills the model from `model->bytes`, which outlive it, as does the arena.
  ob_error *(*read)(ob_arena *arena, ob_model *model);
  // Appends the new file to `out_file`. Every index and shape in the request has been checked.
  ob_error *(*rewrite)(const ob_model *model, const ob_rewrite *rewrite, ob_buffer *out_file);
} ob_model_format;

extern const ob_model_format ob_tflite_format;

enum { OB_MAX_NESTING = 32 }; // graphs on one chain of callees

// What every format must satisfy: nodes come in execution order, no tensor but a state tensor is
// written twice, and callees neither recurse nor nest too deeply. Indices must be in range.
OB_MUST_USE ob_error *ob_model_check(const ob_model *model);

// Why a file that no format recognises is no model, and what to do about it.
OB_MUST_USE ob_error *ob_foreign_file_error(ob_bytes file);
