// Keeps the error of a lost link or a killed runner for ob_backend_interruption.
#pragma once

#include "backend/backend.h"

// In a spec's arena, which is why it owns nothing.
typedef struct ob_interruption {
  char message[512], hint[512], log[1024];
} ob_interruption;

// Keeps the first OB_ERROR_IO, and returns `error`.
OB_MUST_USE ob_error *ob_interruption_note(const ob_backend_spec *spec, ob_error *error);

OB_MUST_USE ob_error *ob_copy_error(const ob_error *error);
