#include "backend/paths.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "backend/table.h"

const char *ob_path_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *ob_path_parent(ob_arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? ob_arena_format(arena, "%.*s", (int)(slash - path), path) : ".";
}

const char *ob_path_pattern(ob_arena *arena, const char *path) {
  ob_buffer pattern = {0};
  for (; *path; path++)
    ob_buffer_printf(&pattern, "%s%c", strchr("*?[\\", *path) ? "\\" : "", *path);
  return ob_buffer_finish(&pattern, arena);
}

const char *ob_program_folder(ob_arena *arena) {
  char path[PATH_MAX] = {0};
  return readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? ob_path_parent(arena, path) : ".";
}

static const char *installed_runners(ob_arena *arena) {
  return ob_arena_format(arena, "%s/libexec/opblame",
                         ob_path_parent(arena, ob_program_folder(arena)));
}

bool ob_program_is_installed(ob_arena *arena) {
  return access(ob_arena_format(arena, "%s/opblame-runner", ob_program_folder(arena)), F_OK) != 0 &&
         access(installed_runners(arena), F_OK) == 0;
}

ob_error *ob_find_runner(ob_arena *arena, const char *name, const char **out_path) {
  const char *folder =
      ob_program_is_installed(arena) ? installed_runners(arena) : ob_program_folder(arena);
  *out_path = ob_arena_format(arena, "%s/%s", folder, name);
  if (access(*out_path, R_OK) == 0) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_MISSING, "the runner %s is not there", *out_path),
                       "it belongs beside opblame, or in ../libexec/opblame: run `make`, or copy "
                       "it along with the program");
}

ob_error *ob_pick_runner(ob_arena *arena, const ob_backend_spec *spec, ob_platform platform,
                         const char **out_path) {
  *out_path = ob_backend_value(spec, "runner");
  if (*out_path) return NULL;
  const char *name = ob_platform_name(arena, platform);
  // A cross build asks less of a device's glibc, so it is the better one even for our own platform.
  ob_error *error =
      ob_find_runner(arena, ob_arena_format(arena, "opblame-runner-%s", name), out_path);
  if (strcmp(name, ob_platform_name(arena, ob_platform_here())) == 0 && (error || !spec->place)) {
    ob_error_destroy(error);
    return ob_find_runner(arena, "opblame-runner", out_path);
  }
  const char *make = platform.libc == OB_LIBC_ANDROID
                         ? "build opblame with `make android NDK=PATH`, or "
                     : platform.libc == OB_LIBC_GNU && ob_platform_is_arm(platform.architecture)
                         ? "build opblame with `make arm`, or "
                         : "";
  return ob_error_hint(error,
                       "%scompile runner/*.c for %s (cc -D_GNU_SOURCE runner/*.c -ldl) and name "
                       "the result with runner=",
                       make, name);
}
