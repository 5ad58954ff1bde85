#include "backend/cpu.h"

#include <string.h>

#include "backend/table.h"

bool ob_backend_cpu_counterpart(ob_arena *arena, const ob_backend_spec *spec,
                                ob_backend_spec *out_spec) {
  static const char *const shared_keys[] = {"via",      "lib", "python",    "runner",
                                            "launcher", "opt", "custom_ops"};
  const char *cpu = spec->backend->cpu;
  // A row whose variant is the user's text also stands for the CPU itself.
  if (!cpu || (spec->backend->resolve && !spec->is_accelerator)) return false;
  ob_buffer text = {0};
  ob_buffer_printf(&text, "%s", cpu);
  for (size_t i = 0; i < OB_COUNT(shared_keys); i++) {
    const char *value = ob_backend_value(spec, shared_keys[i]);
    if (value) ob_buffer_printf(&text, ",%s=%s", shared_keys[i], value);
  }
  if (spec->place) ob_buffer_printf(&text, "@%s", spec->place);
  ob_error *error = ob_backend_parse(arena, ob_buffer_finish(&text, arena), out_spec);
  bool is_valid = !error;
  ob_error_destroy(error);
  out_spec->interruption = spec->interruption;
  return is_valid;
}

// Only ONNX Runtime has one. It takes every node whose name contains one of those listed.
bool ob_backend_cpu_switch(ob_arena *arena, const ob_backend_spec *spec, const ob_graph *graph,
                           const bool *is_held, ob_backend_cure *out_option) {
  static const char key[] = "session.name_based_layer_assignment";
  if (strcmp(spec->backend->name, "ort") != 0 || !spec->is_accelerator ||
      ob_backend_value(spec, key))
    return false;
  ob_buffer names = {0};
  bool can_name = true;
  for (size_t n = 0; n < graph->node_count && can_name; n++) {
    const char *name = graph->nodes[n].name;
    if (!is_held[n]) continue;
    can_name = name && !strpbrk(name, ",;()=@");
    if (can_name) ob_buffer_printf(&names, "%s%s", names.size ? "," : "", name);
  }
  const char *value = ob_arena_format(arena, "cpu(%s)", ob_buffer_finish(&names, arena));
  *out_option = (ob_backend_cure){NULL, key, value, "a session option"};
  return can_name;
}
