// Pieces of paths, and the runners, which lie beside the program or in ../libexec/opblame.
#pragma once

#include "backend/backend.h"
#include "backend/platform.h"

const char *ob_path_name(const char *path);
const char *ob_path_parent(ob_arena *arena, const char *path);
const char *ob_path_pattern(ob_arena *arena, const char *path); // for glob(), matching only itself

const char *ob_program_folder(ob_arena *arena);
bool ob_program_is_installed(ob_arena *arena); // by cmake --install

// These fail with OB_ERROR_MISSING.
OB_MUST_USE ob_error *ob_find_runner(ob_arena *arena, const char *name, const char **out_path);
OB_MUST_USE ob_error *ob_pick_runner(ob_arena *arena, const ob_backend_spec *spec,
                                     ob_platform platform, const char **out_path);
