// What a spec of `openvino` means; the parts of its row in table.c.
#pragma once

#include "backend/table.h"

extern const ob_backend_key ob_openvino_keys[];

bool ob_openvino_passes_on(const ob_backend_spec *spec, const char *key);
OB_MUST_USE ob_error *ob_openvino_resolve(ob_arena *arena, ob_backend_spec *spec);
