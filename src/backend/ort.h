// What a spec of `ort` means; the parts of its row in table.c.
#pragma once

#include "backend/table.h"

extern const ob_backend_key ob_ort_keys[];

bool ob_ort_passes_on(const ob_backend_spec *spec, const char *key);
OB_MUST_USE ob_error *ob_ort_resolve(ob_arena *arena, ob_backend_spec *spec);
