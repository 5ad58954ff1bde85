// A runner's answers. The runner is `cat`, which says the same whatever it is asked.
#include <string.h>

#include "analysis/place/place.h"
#include "parcel.h"

enum { RUNS = 3 };

// A line "name=value" becomes a field with the right size. Other lines are sent as they are.
static ob_bytes frame(ob_bytes text, ob_arena *arena) {
  ob_buffer framed = {0};
  for (const uint8_t *line = text.data, *end = line + text.size; line < end;) {
    const uint8_t *stop = memchr(line, '\n', (size_t)(end - line)), *next = stop ? stop + 1 : end,
                  *sign = stop ? memchr(line, '=', (size_t)(stop - line)) : NULL;
    if (sign) {
      ob_buffer_printf(&framed, "%.*s %td\n", (int)(sign - line), line, stop - sign - 1);
      line = sign + 1;
    }
    ob_buffer_append(&framed, line, (size_t)(next - line));
    line = next;
  }
  size_t size = framed.size;
  return (ob_bytes){(const uint8_t *)ob_buffer_finish(&framed, arena), size};
}

// Whether every run was answered.
static bool converse(fuzz_parcel *parcel, const ob_backend_spec *spec) {
  const ob_graph *graph = parcel->model->graphs;
  ob_arena *arena = &parcel->arena;
  ob_array *inputs = OB_NEW(arena, ob_array, graph->input_count),
           *outputs = OB_NEW(arena, ob_array, graph->output_count);
  ob_shape *shapes = OB_NEW(arena, ob_shape, graph->input_count);
  for (size_t i = 0; i < graph->input_count; i++) {
    shapes[i] = graph->tensors[graph->inputs[i]].shape;
    inputs[i] = ob_array_create(arena, graph->tensors[graph->inputs[i]].dtype, &shapes[i]);
  }
  ob_session_options options = {.input_shapes = shapes, .timeout = 10};
  ob_session *session;
  if (!fuzz_passes(ob_session_open(spec, parcel->model, &options, &session))) return false;
  int run = 0;
  for (; run < RUNS && fuzz_passes(ob_session_run(session, inputs, arena, outputs)); run++)
    for (size_t i = 0; i < graph->output_count; i++) fuzz_touch_array(&outputs[i]);
  ob_placement placement = ob_place_session(&(ob_place_subject){parcel->model}, spec,
                                            ob_session_describe(session), arena);
  ob_placement_print(fuzz_sink(), &placement, true);
  json_decref(ob_placement_json(&placement));
  ob_session_close(session);
  return run == RUNS;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  ob_bytes input = {data, size};
  fuzz_allowed_program = "cat";
  fuzz_parcel parcel = fuzz_parcel_open(input);
  const char *path = fuzz_parcel_add(&parcel, "answers", frame(input, &parcel.arena)),
             *backend = ob_arena_format(&parcel.arena, "exec:cat %s", path);
  ob_backend_spec spec;
  if (fuzz_passes(ob_backend_parse(&parcel.arena, backend, &spec)) && converse(&parcel, &spec) &&
      fuzz_is_chosen(input, 4))
    fuzz_diff(parcel.model_path, backend, "oracle", &(ob_sample_options){.samples = 1});
  fuzz_parcel_close(&parcel);
  return 0;
}
