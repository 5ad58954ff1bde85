// What a session tells about itself, and how it fails, as a trace's manifest has them.
#pragma once

#include "backend/backend.h"
#include "report/json_value.h"

// Sets the keys "runtime", "device" and "placement".
void ob_manifest_put_session(json_t *manifest, const ob_session_info *info);

// Anything missing counts as not told. The result points into the manifest.
ob_session_info ob_manifest_session(const json_t *manifest, const ob_model *model, ob_arena *arena);

json_t *ob_precision_json(const ob_float_format *format);
const ob_float_format *ob_precision_from_json(const json_t *name);

// NULL and null stand for each other.
json_t *ob_failure_json(const ob_error *error);
ob_error *ob_failure_from_json(const json_t *failure);

const char *ob_json_text_or(const json_t *object, const char *key, const char *fallback);
