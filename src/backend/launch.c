#include "backend/launch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/device/bundle.h"
#include "backend/device/device.h"
#include "backend/device/remote.h"
#include "backend/paths.h"
#include "backend/words.h"

static const char *chosen_python(ob_arena *arena, const ob_backend_spec *spec) {
  const char *named = ob_backend_value(spec, "python");
  return named ? named : ob_default_python(arena);
}

static const char *name_libraries(ob_arena *arena, const ob_backend *backend) {
  ob_buffer names = {0};
  for (const ob_binding *const *binding = backend->bindings; *binding; binding++)
    if ((*binding)->library)
      ob_buffer_printf(&names, "%sa %s", names.size ? " or " : "", (*binding)->library);
  return ob_buffer_finish(&names, arena);
}

// What to do about a binding that does not start.
static const char *advise(ob_arena *arena, const ob_backend_spec *spec, const ob_binding *binding) {
  if (spec->device) return ob_remote_advice(spec, binding);
  if (ob_backend_value(spec, "lib"))
    return ob_arena_format(
        arena,
        "lib= takes %s that was built for this machine; without it, an installed one is used",
        name_libraries(arena, spec->backend));
  const char *python = chosen_python(arena, spec);
  if (strchr(python, '/') && access(python, X_OK) != 0 && binding->module)
    return ob_arena_format(arena, "there is no Python at %s: correct python= or OPBLAME_PYTHON",
                           python);
  return ob_arena_format(arena, "%s%s", binding->module ? "install it: " : "",
                         ob_install_command(arena, binding, ob_backend_value(spec, "python")));
}

static ob_error *plan_c(ob_arena *arena, const ob_backend_spec *spec, const ob_binding *binding,
                        const char *python, ob_launch_plan *plan) {
  const char *library = ob_backend_value(spec, "lib");
  if (library && ob_is_archive(library))
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s is an archive for Android", library),
                         "add @adb to run it on a phone");
  if (!library && binding->module) library = ob_find_in_packages(python, binding);
  if (!library && ob_backend_value(spec, "python"))
    return ob_error_hint(
        ob_fail(OB_ERROR_MISSING, "the packages of %s have no %s", python, binding->library), "%s",
        advise(arena, spec, binding));
  ob_platform here = ob_platform_here(), platform = library ? ob_platform_of_file(library) : here;
  if (!spec->launcher && !ob_backend_value(spec, "runner"))
    OB_TRY(ob_platform_check(library, platform, here));
  if (!platform.architecture) platform = here;
  platform.libc = here.libc;
  *plan = (ob_launch_plan){{NULL, binding->driver, library ? library : binding->library},
                           .architecture = platform.architecture};
  return ob_pick_runner(arena, spec, platform, &plan->command[0]);
}

// An emulator does not search PATH for the program that it is given.
static const char *find_on_path(ob_arena *arena, const char *program) {
  const char *path = getenv("PATH");
  char *folders = path && !strchr(program, '/') ? ob_arena_format(arena, "%s", path) : NULL;
  while (folders) {
    const char *file = ob_arena_format(arena, "%s/%s", strsep(&folders, ":"), program);
    if (access(file, X_OK) == 0) return file;
  }
  return program;
}

static ob_error *plan_here(ob_arena *arena, const ob_backend_spec *spec, const ob_binding *binding,
                           ob_launch_plan *plan) {
  const char *python = chosen_python(arena, spec);
  if (binding->library) return plan_c(arena, spec, binding, python, plan);
  *plan = (ob_launch_plan){
      {spec->launcher ? find_on_path(arena, python) : python, NULL, binding->driver}};
  return ob_find_runner(arena, "opblame_runner.py", &plan->command[1]);
}

static ob_error *start(ob_arena *arena, const ob_backend_spec *spec, const char *const *command,
                       const char *library_folders, double timeout, bool verbose,
                       ob_runner **out_runner) {
  OB_TRY(ob_runner_start(spec->device, ob_words_concat(arena, spec->launcher, command),
                         library_folders, timeout, verbose, out_runner));
  ob_device_info *device = &ob_runner_info(*out_runner)->device;
  if (device->name) // a program that reaches yet another machine has named it
    *device = (ob_device_info){device->name, "", ""};
  else
    *device = spec->device ? spec->device->info : ob_device_info_here();
  return NULL;
}

static ob_error *launch(ob_arena *arena, const ob_backend_spec *spec, const ob_binding *binding,
                        bool verbose, ob_runner **out_runner) {
  ob_launch_plan plan = {0};
  OB_TRY(spec->device ? ob_remote_plan(spec, binding, &plan)
                      : plan_here(arena, spec, binding, &plan));
  ob_error *error = start(arena, spec, plan.command, plan.library_folders, OB_SECONDS_TO_START,
                          verbose, out_runner);
  if (error && error->code == OB_ERROR_MISSING)
    return ob_error_hint(error, "%s%s",
                         spec->launcher ? "check that the launcher can start a program, and passes "
                                          "on stdin and stdout; if so, "
                                        : "",
                         advise(arena, spec, binding));
  if (error) return error;
  ob_session_info *info = ob_runner_info(*out_runner);
  info->binding = binding->name;
  if (plan.architecture) info->device.architecture = plan.architecture;
  return NULL;
}

ob_error *ob_launch_binding(const ob_backend_spec *spec, const ob_binding *binding,
                            const ob_session_options *options, ob_runner **out_runner) {
  ob_arena arena = {0};
  *out_runner = NULL;
  ob_error *error = launch(&arena, spec, binding, options->verbose, out_runner);
  ob_arena_clear(&arena);
  return error;
}

static ob_error *launch_program(ob_arena *arena, const ob_backend_spec *spec,
                                const ob_session_options *options, ob_runner **out_runner) {
  const char *program = spec->variant;
  ob_reply is_file = {access(program, F_OK) == 0};
  if (spec->device)
    OB_TRY(ob_device_learn(spec->device, &is_file, "ob_first %s",
                           ob_device_word(spec->device, program)));
  const char **command = ob_words_of_program(arena, program, is_file.succeeded);
  double timeout = spec->device ? fmax(options->timeout, OB_SECONDS_TO_START) : options->timeout;
  return start(arena, spec, command, NULL, timeout, options->verbose, out_runner);
}

ob_error *ob_launch_program(const ob_backend_spec *spec, const ob_session_options *options,
                            ob_runner **out_runner) {
  ob_arena arena = {0};
  ob_error *error = launch_program(&arena, spec, options, out_runner);
  ob_arena_clear(&arena);
  return error;
}
