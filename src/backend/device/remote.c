#include "backend/device/remote.h"

#include <string.h>
#include <unistd.h>

#include "backend/device/bundle.h"
#include "backend/device/push.h"
#include "backend/paths.h"

static const char *const system_folders[] = {
    "/usr/local/lib", "/usr/lib64",  "/usr/lib",      "/usr/lib/*-linux-*",
    "/vendor/lib64",  "/vendor/lib", "/system/lib64", "/system/lib",
};

static const char print_package_folder[] =
    "import importlib.util, os, sys;"
    "spec = importlib.util.find_spec(sys.argv[1]);"
    "os.write(1, os.fsencode(list(spec.submodule_search_locations)[0]))";

static void add_folder(ob_device *device, const char *folder, const char **folders) {
  *folders = *folders ? ob_arena_format(&device->arena, "%s:%s", *folders, folder) : folder;
}

// `patterns` is shell code. Gives NULL if no file fits.
static ob_error *find_file(ob_device *device, const char *patterns, const char **out_path) {
  ob_reply reply;
  OB_TRY(ob_device_learn(device, &reply, "ob_first %s", patterns));
  *out_path = reply.succeeded ? reply.text : NULL;
  return NULL;
}

// `folders` are shell code too.
static ob_error *find_library_in(ob_device *device, const char *const *folders, size_t count,
                                 const ob_binding *binding, const char **out_path) {
  const char *names[] = {binding->library, binding->other_names[0], binding->other_names[1]};
  ob_buffer patterns = {0};
  for (size_t i = 0; i < OB_COUNT(names) && names[i]; i++)
    for (size_t j = 0; j < count; j++)
      ob_buffer_printf(&patterns, " %s/%s %s/%s.[0-9]*", folders[j], names[i], folders[j],
                       names[i]);
  return find_file(device, ob_buffer_finish(&patterns, &device->arena), out_path);
}

ob_error *ob_remote_python(const ob_backend_spec *spec, const char **out_python) {
  ob_device *device = spec->device;
  const char *named = ob_backend_value(spec, "python");
  // This machine's choice counts if the device has that very path, as with a shared home folder.
  const char *candidates =
      named ? ob_device_path(device, named)
            : ob_arena_format(&device->arena,
                              "\"$OPBLAME_PYTHON\" \"${VIRTUAL_ENV:+$VIRTUAL_ENV/bin/python}\" %s "
                              "python3",
                              ob_device_word(device, ob_default_python(&device->arena)));
  ob_reply reply;
  OB_TRY(ob_device_learn(device, &reply, "ob_program %s", candidates));
  *out_python = reply.succeeded ? reply.text : NULL;
  return NULL;
}

static ob_error *find_in_packages(const ob_backend_spec *spec, const ob_binding *binding,
                                  const char **out_path) {
  ob_device *device = spec->device;
  const char *python;
  OB_TRY(ob_remote_python(spec, &python));
  if (!python) return NULL;
  ob_reply folder;
  OB_TRY(ob_device_learn(device, &folder, "%s -c %s %s 2>/dev/null", ob_device_word(device, python),
                         ob_device_word(device, print_package_folder), binding->module));
  if (!folder.succeeded) return NULL;
  return find_file(device,
                   ob_arena_format(&device->arena, "%s/%s", ob_device_word(device, folder.text),
                                   binding->in_wheel ? binding->in_wheel : binding->library),
                   out_path);
}

static ob_error *find_installed(const ob_backend_spec *spec, const ob_binding *binding,
                                const char **out_path) {
  *out_path = NULL;
  if (binding->module) OB_TRY(find_in_packages(spec, binding, out_path));
  const char *python = ob_backend_value(spec, "python");
  if (!*out_path && python)
    return ob_error_hint(ob_fail(OB_ERROR_MISSING, "the packages of %s on %s have no %s", python,
                                 spec->place, binding->library),
                         "%s", ob_remote_advice(spec, binding));
  if (!*out_path)
    OB_TRY(
        find_library_in(spec->device, system_folders, OB_COUNT(system_folders), binding, out_path));
  if (!*out_path) *out_path = binding->library; // the loader may know better
  return NULL;
}

static ob_error *find_in_archive(const ob_backend_spec *spec, const ob_binding *binding,
                                 const char *path, const char *folder, const char **out_path) {
  const char *word = ob_device_word(spec->device, folder);
  if (binding)
    OB_TRY(find_library_in(spec->device, &word, 1, binding, out_path));
  else
    OB_TRY(find_file(spec->device,
                     ob_arena_format(&spec->device->arena, "%s/*[dD]elegate.so", word), out_path));
  if (*out_path) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_MISSING, "%s holds no %s", path,
                               binding ? binding->library : "library whose name ends in delegate"),
                       "name the archive of the runtime itself, or unzip it and name the library");
}

// A library that the user names is the device's, unless only this machine has it or the path is
// relative. `binding` is NULL for a plugin.
static ob_error *find_named(const ob_backend_spec *spec, const ob_binding *binding,
                            const char *named, const char **out_path, const char **folders) {
  ob_device *device = spec->device;
  bool is_here = access(named, F_OK) == 0, is_archive = is_here && ob_is_archive(named);
  *out_path = strchr(named, '/') ? NULL : named;
  if (!*out_path && !is_archive && (*named == '/' || !is_here))
    OB_TRY(find_file(device, ob_device_path(device, named), out_path));
  if (*out_path) return NULL;
  if (!is_here)
    return ob_error_hint(
        ob_fail(OB_ERROR_USAGE, "there is no %s, on %s or here", named, spec->place),
        "name a library on the device, or a .so or an AAR on this machine, which is then copied");
  if (!spec->launcher)
    OB_TRY(ob_platform_check(named, ob_platform_of_file(named), device->platform));
  const char *folder;
  OB_TRY(ob_push(device, named, spec->is_accelerator, &folder));
  add_folder(device, folder, folders);
  if (is_archive) return find_in_archive(spec, binding, named, folder, out_path);
  *out_path = ob_arena_format(&device->arena, "%s/%s", folder, ob_path_name(named));
  return NULL;
}

ob_error *ob_remote_settle(const ob_backend_spec *spec, bool verbose, ob_backend_spec *out_spec) {
  *out_spec = *spec;
  OB_TRY(ob_device_open(spec->address, verbose, &out_spec->device));
  ob_backend_option *settings = ob_arena_copy(&out_spec->device->arena, spec->settings,
                                              spec->setting_count * sizeof *settings);
  out_spec->settings = settings;
  for (size_t i = 0; i < spec->setting_count && spec->backend->kind == OB_BACKEND_RUNTIME; i++)
    if (ob_backend_names_library(spec->backend, settings[i].key))
      OB_TRY(find_named(out_spec, NULL, settings[i].value, &settings[i].value,
                        &out_spec->library_folders));
  return NULL;
}

static ob_error *push_runner(ob_device *device, const char **path) {
  const char *folder;
  OB_TRY(ob_push(device, *path, false, &folder));
  *path = ob_arena_format(&device->arena, "%s/%s", folder, ob_path_name(*path));
  return NULL;
}

static ob_error *plan_c(const ob_backend_spec *spec, const ob_binding *binding,
                        ob_launch_plan *plan) {
  ob_device *device = spec->device;
  const char *named = ob_backend_value(spec, "lib"), *library;
  OB_TRY(named ? find_named(spec, binding, named, &library, &plan->library_folders)
               : find_installed(spec, binding, &library));
  ob_reply head;
  OB_TRY(ob_device_learn(device, &head, "ob_head %s", ob_device_word(device, library)));
  ob_platform platform = ob_platform_of((ob_bytes){(const uint8_t *)head.text, head.size});
  if (!spec->launcher) OB_TRY(ob_platform_check(library, platform, device->platform));
  if (!platform.architecture) platform = device->platform;
  platform.libc = device->platform.libc;
  plan->architecture = platform.architecture;
  plan->command[1] = binding->driver;
  plan->command[2] = library;
  OB_TRY(ob_pick_runner(&device->arena, spec, platform, &plan->command[0]));
  if (!ob_backend_value(spec, "runner") || access(plan->command[0], F_OK) == 0)
    return push_runner(device, &plan->command[0]);
  ob_reply found;
  OB_TRY(
      ob_device_learn(device, &found, "ob_program %s", ob_device_path(device, plan->command[0])));
  if (!found.succeeded)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "there is no program %s, on %s or here",
                                 plan->command[0], spec->place),
                         "correct runner=");
  plan->command[0] = found.text;
  return NULL;
}

static ob_error *plan_python(const ob_backend_spec *spec, const ob_binding *binding,
                             ob_launch_plan *plan) {
  OB_TRY(ob_remote_python(spec, &plan->command[0]));
  const char *named = ob_backend_value(spec, "python");
  if (!plan->command[0])
    return ob_error_hint(
        ob_fail(OB_ERROR_MISSING, "%s has no %s", spec->place, named ? named : "python3"), "%s",
        ob_remote_advice(spec, binding));
  plan->command[2] = binding->driver;
  OB_TRY(ob_find_runner(&spec->device->arena, "opblame_runner.py", &plan->command[1]));
  return push_runner(spec->device, &plan->command[1]);
}

ob_error *ob_remote_plan(const ob_backend_spec *spec, const ob_binding *binding,
                         ob_launch_plan *out_plan) {
  *out_plan = (ob_launch_plan){.library_folders = spec->library_folders};
  return binding->library ? plan_c(spec, binding, out_plan) : plan_python(spec, binding, out_plan);
}

const char *ob_remote_advice(const ob_backend_spec *spec, const ob_binding *binding) {
  ob_arena *arena = &spec->device->arena;
  const char *by_library = "add lib=PATH: a library on the device, or a .so or an AAR on this "
                           "machine that was built for it";
  if (!binding->module || ob_backend_value(spec, "lib")) return by_library;
  const char *by_python = ob_arena_format(
      arena, "pip install %s on the device, and name that Python with python=", binding->install);
  return binding->library ? ob_arena_format(arena, "%s; or %s", by_library, by_python) : by_python;
}
