#include "backend/python.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/paths.h"
#include "backend/runner.h"
#include "base/text.h"

static const char system_python[] = "python3";

// Libraries that a Python was asked for, so that it is started once at most for each.
static struct located {
  const char *python;
  const ob_binding *binding;
  const char *path;
  struct located *next;
} * located;
static ob_arena located_arena;

static const char *prefix(ob_arena *arena) {
  return ob_path_parent(arena, ob_program_folder(arena));
}

// The virtualenv or conda environment that the program was installed into, or NULL.
static const char *own_environment(ob_arena *arena) {
  static const char *const marks[] = {"pyvenv.cfg", "conda-meta"};
  for (size_t i = 0; i < OB_COUNT(marks) && ob_program_is_installed(arena); i++)
    if (access(ob_arena_format(arena, "%s/%s", prefix(arena), marks[i]), F_OK) == 0)
      return prefix(arena);
  return NULL;
}

// Where users are told to make one: in the checkout, or for an installed program in their home.
static const char *suggested_virtualenv(ob_arena *arena) {
  const char *home = getenv("HOME");
  return home && ob_program_is_installed(arena)
             ? ob_arena_format(arena, "%s/.local/share/opblame/venv", home)
             : ob_arena_format(arena, "%s/.venv", prefix(arena));
}

const char *ob_default_python(ob_arena *arena) {
  const char *named = getenv("OPBLAME_PYTHON");
  if (named && *named) return named;
  const char *virtualenvs[] = {own_environment(arena), getenv("VIRTUAL_ENV"),
                               suggested_virtualenv(arena)};
  for (size_t i = 0; i < OB_COUNT(virtualenvs); i++) {
    if (!virtualenvs[i] || !*virtualenvs[i]) continue;
    const char *python = ob_arena_format(arena, "%s/bin/python", virtualenvs[i]);
    if (access(python, X_OK) == 0) return python;
  }
  return system_python;
}

const char *ob_install_command(ob_arena *arena, const ob_binding *binding, const char *python) {
  if (!binding->module) return binding->install;
  if (!python) python = ob_default_python(arena);
  if (python != system_python)
    return ob_arena_format(arena, "%s -m pip install %s", ob_text_shell_word(arena, python),
                           binding->install);
  // Distributions don't let pip into the system's Python.
  const char *virtualenv = ob_text_shell_word(arena, suggested_virtualenv(arena));
  return ob_arena_format(arena, "python3 -m venv %s && %s/bin/python -m pip install %s", virtualenv,
                         virtualenv, binding->install);
}

// Where the binding's library is in a package folder, which may be a pattern; NULL if unclear.
static const char *find_library(ob_arena *arena, const char *package, const ob_binding *binding) {
  const char *pattern = ob_arena_format(arena, "%s/%s", package,
                                        binding->in_wheel ? binding->in_wheel : binding->library);
  glob_t matches = {0};
  bool is_clear = glob(pattern, 0, NULL, &matches) == 0 && matches.gl_pathc == 1;
  const char *path = is_clear ? ob_arena_format(arena, "%s", matches.gl_pathv[0]) : NULL;
  globfree(&matches);
  return path;
}

// A virtualenv's layout is known, which saves starting its Python.
static const char *find_in_virtualenv(ob_arena *arena, const char *python,
                                      const ob_binding *binding) {
  const char *root = ob_path_parent(arena, ob_path_parent(arena, python));
  const char *search_path = getenv("PYTHONPATH");
  if ((search_path && *search_path) || !strchr(python, '/') || access(python, X_OK) != 0 ||
      access(ob_arena_format(arena, "%s/pyvenv.cfg", root), F_OK) != 0)
    return NULL;
  return find_library(arena,
                      ob_arena_format(arena, "%s/lib/python3*/site-packages/%s",
                                      ob_path_pattern(arena, root), binding->module),
                      binding);
}

static const char *ask_python(ob_arena *arena, const char *python, const ob_binding *binding) {
  const char *command[] = {python, NULL, "locate", binding->module, NULL};
  ob_runner *runner = NULL;
  ob_error *error = ob_find_runner(arena, "opblame_runner.py", &command[1]);
  if (!error) error = ob_runner_start(NULL, command, NULL, OB_SECONDS_TO_START, false, &runner);
  const char *path =
      error
          ? NULL
          : find_library(arena, ob_path_pattern(arena, ob_runner_info(runner)->location), binding);
  ob_error_destroy(error);
  ob_runner_destroy(runner);
  return path;
}

const char *ob_find_in_packages(const char *python, const ob_binding *binding) {
  for (const struct located *known = located; known; known = known->next)
    if (known->binding == binding && strcmp(known->python, python) == 0) return known->path;
  ob_arena *arena = &located_arena;
  const char *path = find_in_virtualenv(arena, python, binding);
  if (!path) path = ask_python(arena, python, binding);
  struct located entry = {ob_arena_format(arena, "%s", python), binding, path, located};
  located = ob_arena_copy(arena, &entry, sizeof entry);
  return path;
}
