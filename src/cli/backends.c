// opblame backends: what can run here, and how to install the rest.
#include <stdio.h>
#include <string.h>

#include "backend/launch.h"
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

static json_t *probe_binding(const ob_options *options, const ob_binding *binding) {
  ob_runner *runner;
  ob_session_options settings = {.verbose = options->verbose};
  ob_error *error = ob_launch_binding(&(ob_backend_spec){0}, binding, &settings, &runner);
  ob_session_info info = error ? (ob_session_info){binding->runtime} : *ob_runner_info(runner);
  json_t *json =
      json_pack("{ss ss so sb so so so so}", "binding", binding->name, "via",
                ob_binding_via(binding), "runtime", ob_json_text(info.runtime), "found", !error,
                "version", ob_json_text(info.version), "location", ob_json_text(info.location),
                "problem", ob_json_text(error ? error->message : NULL), "install",
                ob_json_text(error ? ob_install_command(options->arena, binding, NULL) : NULL));
  ob_error_destroy(error);
  ob_runner_destroy(runner);
  return json;
}

// `runtimes` has an entry for each of ob_bindings.
static json_t *backend_json(ob_arena *arena, const ob_backend *backend, const json_t *runtimes) {
  json_t *found = json_array();
  for (const ob_binding *const *binding = backend->bindings; *binding; binding++)
    for (size_t i = 0; i < ob_binding_count; i++)
      if (ob_bindings[i] == *binding && flag_of(json_array_get(runtimes, i), "found"))
        json_array_append_new(found, json_string((*binding)->name));
  const char *status = "ready";
  if (backend->needs) status = "untried";
  if (backend->kind == OB_BACKEND_PLANNED) status = "not built yet";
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
  ob_buffer planned = {0};
  const json_t *backends = json_object_get(json, "backends");
  puts("backends");
  for (size_t i = 0; i < json_array_size(backends); i++) {
    const json_t *backend = json_array_get(backends, i);
    const char *status = text_of(arena, backend, "status");
    if (ob_backends[i].kind == OB_BACKEND_PLANNED)
      ob_buffer_printf(&planned, " %s", text_of(arena, backend, "name"));
    else
      printf("  %s%-9s%s%-30s%s\n", strcmp(status, "ready") == 0 ? style.good : style.doubtful,
             status, style.plain, ob_backends[i].usage, ob_backends[i].summary);
    if (ob_backends[i].needs)
      printf("           %sneeds %s%s\n", style.dim, ob_backends[i].needs, style.plain);
  }
  printf("  not built yet:%s\n\noracle profiles\n", ob_buffer_finish(&planned, arena));
  for (size_t i = 0; i < ob_profile_count; i++)
    printf("  %-13s%s\n", ob_profiles[i].name, ob_profiles[i].description);
  printf("\nruntimes (OPBLAME_PYTHON names another Python than %s)\n",
         text_of(arena, json, "python"));
  const json_t *runtimes = json_object_get(json, "runtimes");
  for (size_t i = 0; i < json_array_size(runtimes); i++)
    print_runtime(arena, json_array_get(runtimes, i), &style);
}

static ob_error *run_backends(const ob_options *options, int *out_status) {
  json_t *runtimes = json_array(), *backends = json_array(), *profiles = json_array();
  for (size_t i = 0; i < ob_binding_count; i++)
    json_array_append_new(runtimes, probe_binding(options, ob_bindings[i]));
  for (size_t i = 0; i < ob_backend_count; i++)
    json_array_append_new(backends, backend_json(options->arena, &ob_backends[i], runtimes));
  for (size_t i = 0; i < ob_profile_count; i++)
    json_array_append_new(profiles, json_string(ob_profiles[i].name));
  json_t *json = json_pack("{si ss so so so so}", "schema", 1, "command", "backends", "python",
                           ob_json_text(ob_default_python(options->arena)), "backends", backends,
                           "profiles", profiles, "runtimes", runtimes);
  if (ob_command_prints_text(options)) print_listing(options->arena, json);
  *out_status = OB_EXIT_PASS;
  return ob_command_write_json(options, json);
}

const ob_command ob_command_backends = {
    "backends",      "", "list the runtimes found, and how to install the others", run_backends,
    OB_TAKES_OUTPUT,
};
