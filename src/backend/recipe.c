#include "backend/recipe.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/table.h"
#include "backend/words.h"

static const char *from_anywhere(const char *path, ob_arena *arena) {
  char *folder = *path != '/' && access(path, F_OK) == 0 ? getcwd(NULL, 0) : NULL;
  if (folder) path = ob_arena_format(arena, "%s/%s", folder, path);
  free(folder);
  return path;
}

// A first word without a slash is looked for in PATH.
static const char *const *program_words(const char *program, ob_arena *arena) {
  const char **words = ob_words_of_program(arena, program, access(program, F_OK) == 0);
  for (size_t i = 0; words[i]; i++)
    if (i || strchr(words[i], '/')) words[i] = from_anywhere(words[i], arena);
  return words;
}

ob_recipe ob_backend_recipe(const ob_backend_spec *spec, ob_arena *arena) {
  const char *name = spec->backend->name;
  ob_recipe recipe = {name, name, "", .launcher = spec->launcher};
  if (spec->backend->kind == OB_BACKEND_DUMP) return recipe;
  if (spec->backend->kind == OB_BACKEND_PROGRAM) {
    recipe.program = program_words(spec->variant, arena);
  } else {
    recipe.title = spec->label;
    if (spec->runner_variant) recipe.variant = spec->runner_variant;
  }
  ob_recipe_setting *settings = OB_NEW(arena, ob_recipe_setting, spec->setting_count);
  for (size_t i = 0; i < spec->setting_count; i++) {
    const char *value = spec->settings[i].value;
    bool is_path = *value == '/' || (strchr(value, '/') && access(value, F_OK) == 0);
    settings[i] = (ob_recipe_setting){spec->settings[i].key,
                                      is_path ? from_anywhere(value, arena) : value, is_path};
  }
  recipe.settings = settings;
  recipe.setting_count = spec->setting_count;
  return recipe;
}
