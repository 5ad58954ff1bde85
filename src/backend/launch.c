#include "backend/launch.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/platform.h"
#include "backend/words.h"
#include "base/text.h"

static const char system_python[] = "python3";

// Importing a runtime is no part of the work that --timeout limits, and can be slow.
static const double seconds_to_start = 120;

// Libraries that a Python was asked for, so that it is started once at most for each.
static struct located {
  const char *python;
  const ob_binding *binding;
  const char *path;
  struct located *next;
} * located;
static ob_arena located_arena;

static const char *parent(ob_arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? ob_arena_format(arena, "%.*s", (int)(slash - path), path) : ".";
}

static const char *program_folder(ob_arena *arena) {
  char path[PATH_MAX] = {0};
  return readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? parent(arena, path) : ".";
}

static const char *checkout_virtualenv(ob_arena *arena) {
  return ob_arena_format(arena, "%s/.venv", parent(arena, program_folder(arena)));
}

const char *ob_default_python(ob_arena *arena) {
  const char *named = getenv("OPBLAME_PYTHON");
  if (named && *named) return named;
  const char *virtualenvs[] = {getenv("VIRTUAL_ENV"), checkout_virtualenv(arena)};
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
  const char *virtualenv = ob_text_shell_word(arena, checkout_virtualenv(arena));
  return ob_arena_format(arena, "python3 -m venv %s && %s/bin/python -m pip install %s", virtualenv,
                         virtualenv, binding->install);
}

static ob_error *find_runner(ob_arena *arena, const char *name, const char **out_path) {
  *out_path = ob_arena_format(arena, "%s/%s", program_folder(arena), name);
  if (access(*out_path, R_OK) == 0) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_MISSING, "the runner %s is not there", *out_path),
                       "it belongs beside opblame: run `make`, or copy it along with the program");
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

static const char *literal_pattern(ob_arena *arena, const char *path) {
  ob_buffer pattern = {0};
  for (; *path; path++)
    ob_buffer_printf(&pattern, "%s%c", strchr("*?[\\", *path) ? "\\" : "", *path);
  return ob_buffer_finish(&pattern, arena);
}

// A virtualenv's layout is known, which saves starting its Python.
static const char *find_in_virtualenv(ob_arena *arena, const char *python,
                                      const ob_binding *binding) {
  const char *root = parent(arena, parent(arena, python));
  const char *search_path = getenv("PYTHONPATH");
  if ((search_path && *search_path) || !strchr(python, '/') || access(python, X_OK) != 0 ||
      access(ob_arena_format(arena, "%s/pyvenv.cfg", root), F_OK) != 0)
    return NULL;
  return find_library(arena,
                      ob_arena_format(arena, "%s/lib/python3*/site-packages/%s",
                                      literal_pattern(arena, root), binding->module),
                      binding);
}

static const char *ask_python(ob_arena *arena, const char *python, const ob_binding *binding) {
  const char *command[] = {python, NULL, "locate", binding->module, NULL};
  ob_runner *runner = NULL;
  ob_error *error = find_runner(arena, "opblame_runner.py", &command[1]);
  if (!error) error = ob_runner_start(command, seconds_to_start, false, &runner);
  const char *path =
      error
          ? NULL
          : find_library(arena, literal_pattern(arena, ob_runner_info(runner)->location), binding);
  ob_error_destroy(error);
  ob_runner_destroy(runner);
  return path;
}

// NULL if that Python's packages don't have the binding's library.
static const char *find_in_packages(const char *python, const ob_binding *binding) {
  for (const struct located *known = located; known; known = known->next)
    if (known->binding == binding && strcmp(known->python, python) == 0) return known->path;
  ob_arena *arena = &located_arena;
  const char *path = find_in_virtualenv(arena, python, binding);
  if (!path) path = ask_python(arena, python, binding);
  struct located entry = {ob_arena_format(arena, "%s", python), binding, path, located};
  located = ob_arena_copy(arena, &entry, sizeof entry);
  return path;
}

static ob_error *pick_runner(ob_arena *arena, const ob_backend_spec *spec, const char *library,
                             const char **out_path) {
  *out_path = ob_backend_value(spec, "runner");
  if (*out_path) return NULL;
  ob_platform platform = ob_platform_of_file(library);
  if (!spec->launcher || !platform.architecture ||
      platform.architecture == ob_platform_here().architecture)
    return find_runner(arena, "opblame-runner", out_path);
  return find_runner(arena,
                     ob_arena_format(arena, "opblame-runner-%s", ob_platform_name(arena, platform)),
                     out_path);
}

static ob_error *launch(ob_arena *arena, const ob_backend_spec *spec, const ob_binding *binding,
                        bool verbose, ob_runner **out_runner) {
  const char *named_python = ob_backend_value(spec, "python");
  const char *named_library = ob_backend_value(spec, "lib");
  const char *python = named_python ? named_python : ob_default_python(arena);
  const char *command[] = {python, NULL, binding->driver, NULL};
  const char *library = named_library;
  if (binding->library) {
    if (!library && binding->module) library = find_in_packages(python, binding);
    command[1] = binding->driver;
    command[2] = library ? library : binding->library;
    OB_TRY(pick_runner(arena, spec, command[2], &command[0]));
  } else {
    OB_TRY(find_runner(arena, "opblame_runner.py", &command[1]));
  }

  ob_error *error = NULL;
  if (binding->library && !library && named_python)
    error = ob_fail(OB_ERROR_MISSING, "the packages of %s have no %s", python, binding->library);
  else
    error = ob_runner_start(ob_words_concat(arena, spec->launcher, command), seconds_to_start,
                            verbose, out_runner);
  if (!error) return NULL;
  if (named_library)
    return ob_error_hint(
        error,
        "lib= takes a %s that was built for this machine; without it, an installed one is used",
        binding->in_wheel ? binding->library : "libLiteRt.so or a libtensorflowlite_c.so");
  if (strchr(python, '/') && access(python, X_OK) != 0 && binding->module)
    return ob_error_hint(error, "there is no Python at %s: correct python= or OPBLAME_PYTHON",
                         python);
  return ob_error_hint(error, "%s%s", binding->module ? "install it: " : "",
                       ob_install_command(arena, binding, named_python));
}

ob_error *ob_launch_binding(const ob_backend_spec *spec, const ob_binding *binding,
                            const ob_session_options *options, ob_runner **out_runner) {
  ob_arena arena = {0};
  *out_runner = NULL;
  ob_error *error = launch(&arena, spec, binding, options->verbose, out_runner);
  ob_arena_clear(&arena);
  if (!error) ob_runner_info(*out_runner)->binding = binding->name;
  return error;
}

ob_error *ob_launch_program(const ob_backend_spec *spec, const ob_session_options *options,
                            ob_runner **out_runner) {
  const char *program = spec->variant;
  ob_arena arena = {0};
  char *words = ob_format("%s", program);
  const char **command = ob_alloc(strlen(program) + 2, sizeof *command);
  command[0] = program;
  if (access(program, F_OK) != 0) {
    size_t count = 0;
    for (char *rest = words; rest;) {
      const char *word = strsep(&rest, " ");
      if (*word) command[count++] = word;
    }
  }
  ob_error *error = ob_runner_start(ob_words_concat(&arena, spec->launcher, command),
                                    options->timeout, options->verbose, out_runner);
  ob_arena_clear(&arena);
  free(command);
  free(words);
  return error;
}
