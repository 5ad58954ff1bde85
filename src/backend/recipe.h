// A backend in its runtime's own words, for a script that starts it without opblame.
#pragma once

#include "backend/backend.h"

typedef struct ob_recipe_setting {
  const char *key, *value;
  bool is_path;
} ob_recipe_setting;

// Files of this machine are named so that they are found from any folder.
typedef struct ob_recipe {
  const char *runtime;         // the backend's NAME
  const char *title;           // its label, but without the path of a program or a dump
  const char *variant;         // or ""
  const char *const *program;  // the words of an exec: backend, or NULL; ends with NULL
  const char *const *launcher; // likewise
  const ob_recipe_setting *settings;
  size_t setting_count;
} ob_recipe;

ob_recipe ob_backend_recipe(const ob_backend_spec *spec, ob_arena *arena);
