// opblame backends: what can run here, and how to install the rest.
#include <stdio.h>
#include <string.h>

#include "backend/device/device.h"
#include "backend/device/remote.h"
#include "base/text.h"
#include "cli/command.h"
#include "oracle/profile.h"
#include "report/terminal.h"

static const char *text_of(ob_arena *arena, const json_t *json, const char *key) {
  const char *text = json_string_value(json_object_get(json, key));
  return ob_text_printable(arena, text ? text : "");
}

static bool flag_of(const json_t *json, const char *key) {
  return json_is_true(json_object_get(json, key));
}

// Only a lost link is an error.
static ob_error *probe_binding(const ob_options *options, const ob_backend_spec *where,
                               const ob_binding *binding, json_t *runtimes) {
  ob_runner *runner;
  ob_session_options settings = {.verbose = options->verbose};
  ob_error *error = ob_launch_binding(where, binding, &settings, &runner);
  if (error && error->code == OB_ERROR_IO) return error;
  ob_session_info info = error ? (ob_session_info){binding->runtime} : *ob_runner_info(runner);
  const char *install = !error         ? NULL
                        : where->place ? error->hint
                                       : ob_install_command(options->arena, binding, NULL);
  json_array_append_new(runtimes,
                        json_pack("{ss ss so sb so so so so}", "binding", binding->name, "via",
                                  ob_binding_via(binding), "runtime", ob_json_text(info.runtime),
                                  "found", !error, "version", ob_json_text(info.version),
                                  "location", ob_json_text(info.location), "problem",
                                  ob_json_text(error ? error->message : NULL), "install",
                                  ob_json_text(install)));
  ob_error_destroy(error);
  ob_runner_destroy(runner);
  return NULL;
}

// `runtimes` has an entry for each of ob_bindings_all.
static json_t *backend_json(ob_arena *arena, const ob_backend *backend, const json_t *runtimes) {
  json_t *found = json_array();
  const ob_binding **all = ob_bindings_all(arena);
  for (const ob_binding *const *binding = backend->bindings; *binding; binding++)
    for (size_t i = 0; all[i]; i++)
      if (all[i] == *binding && flag_of(json_array_get(runtimes, i), "found"))
        json_array_append_new(found, json_string((*binding)->name));
  const char *status = "ready";
  if (backend->needs) status = "untried";
  if (backend->kind == OB_BACKEND_RUNTIME && !json_array_size(found)) status = "missing";
  const char *name = backend->variant
                         ? ob_arena_format(arena, "%s:%s", backend->name, backend->variant)
                         : backend->name;
  return json_pack("{ss ss ss? ss? ss? so}", "name", name, "status", status, "usage",
                   backend->usage, "summary", backend->summary, "needs", backend->needs, "bindings",
                   found);
}

static void print_runtime(ob_arena *arena, const json_t *runtime, const ob_style *style) {
  bool found = flag_of(runtime, "found");
  printf("  %s%-9s%s%s%s%s, %s\n", found ? style->good : style->doubtful,
         found ? "found" : "missing", style->plain, text_of(arena, runtime, "runtime"),
         found ? " " : "", text_of(arena, runtime, "version"), text_of(arena, runtime, "binding"));
  printf("           %s%s%s\n", style->dim, text_of(arena, runtime, found ? "location" : "problem"),
         style->plain);
  if (!found) printf("           next: %s\n", text_of(arena, runtime, "install"));
}

static void print_listing(ob_arena *arena, const json_t *json) {
  ob_style style = ob_style_for(stdout);
  const json_t *backends = json_object_get(json, "backends");
  const json_t *device = json_object_get(json, "device");
  bool is_remote = json_is_string(json_object_get(json, "place"));
  if (is_remote)
    printf("%s: %s, %s, %s\n\n", text_of(arena, json, "place"), text_of(arena, device, "name"),
           text_of(arena, device, "architecture"), text_of(arena, device, "system"));
  puts("backends");
  for (size_t i = 0; i < json_array_size(backends); i++) {
    const json_t *backend = json_array_get(backends, i);
    const char *status = text_of(arena, backend, "status");
    printf("  %s%-9s%s%-30s%s\n", strcmp(status, "ready") == 0 ? style.good : style.doubtful,
           status, style.plain, ob_backends[i].usage, ob_backends[i].summary);
    if (ob_backends[i].needs)
      printf("           %sneeds %s%s\n", style.dim, ob_backends[i].needs, style.plain);
  }
  puts("\noracle profiles");
  for (size_t i = 0; i < ob_profile_count; i++)
    printf("  %-13s%s\n", ob_profiles[i].name, ob_profiles[i].description);
  if (is_remote)
    puts("\nruntimes (lib= and python= name others)");
  else
    printf("\nruntimes (OPBLAME_PYTHON names another Python than %s)\n",
           text_of(arena, json, "python"));
  const json_t *runtimes = json_object_get(json, "runtimes");
  for (size_t i = 0; i < json_array_size(runtimes); i++)
    print_runtime(arena, json_array_get(runtimes, i), &style);
}

// Gives a spec that has nothing but the operand's place, and the Python there.
static ob_error *go_to_place(const ob_options *options, ob_backend_spec *out_where,
                             const char **out_python) {
  *out_where = (ob_backend_spec){0};
  *out_python = ob_default_python(options->arena);
  if (!options->operand_count) return NULL;
  const char *place = options->operands[0] + (*options->operands[0] == '@');
  ob_address address;
  OB_TRY(ob_address_parse(options->arena, place, &address));
  OB_TRY(ob_device_open(&address, options->verbose, &out_where->device));
  out_where->place = place;
  return ob_remote_python(out_where, out_python);
}

static ob_error *run_backends(const ob_options *options, int *out_status) {
  ob_backend_spec where;
  const char *python;
  OB_TRY(go_to_place(options, &where, &python));
  json_t *runtimes = json_array();
  ob_error *error = NULL;
  for (const ob_binding **binding = ob_bindings_all(options->arena); *binding && !error; binding++)
    error = probe_binding(options, &where, *binding, runtimes);
  if (error) {
    json_decref(runtimes);
    return error;
  }
  json_t *backends = json_array(), *profiles = json_array();
  for (size_t i = 0; i < ob_backend_count; i++)
    json_array_append_new(backends, backend_json(options->arena, &ob_backends[i], runtimes));
  for (size_t i = 0; i < ob_profile_count; i++)
    json_array_append_new(profiles, json_string(ob_profiles[i].name));
  ob_device_info device = where.device ? where.device->info : ob_device_info_here();
  json_t *json = ob_json_report(
      "backends", json_pack("{so s{so so so} so so so so}", "place", ob_json_text(where.place),
                            "device", "name", ob_json_text(device.name), "architecture",
                            ob_json_text(device.architecture), "system",
                            ob_json_text(device.system), "python", ob_json_text(python), "backends",
                            backends, "profiles", profiles, "runtimes", runtimes));
  if (ob_command_prints_text(options)) print_listing(options->arena, json);
  *out_status = OB_EXIT_PASS;
  return ob_command_write_json(options, json);
}

const ob_command ob_command_backends = {
    "backends",
    "[@ssh://HOST | @adb]",
    "list the runtimes found, and how to install the others",
    run_backends,
    OB_TAKES_OUTPUT,
    .max_operands = 1,
    .examples = {{"see what runs here", ""}, {"see what runs on a board", "@ssh://root@board"}},
};
