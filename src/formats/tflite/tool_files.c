// LiteRT's tools take a folder of headerless files, named as the inputs are in the signature.
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "formats/tflite/tflite.h"

static const char *file_name(const ob_model *model, size_t run, size_t port, ob_arena *arena) {
  enum { LONGEST = 200 };
  int32_t tensor = model->graphs[0].inputs[port];
  const char *name = ob_signature_port_name(ob_model_signature(model, 0), tensor);
  char *stem =
      ob_arena_format(arena, "%.*s", LONGEST, name ? name : model->graphs[0].tensors[tensor].name);
  for (char *letter = stem; *letter; letter++)
    if (*letter == '/' || !isgraph((unsigned char)*letter)) *letter = '_';
  return *stem ? ob_arena_format(arena, "inputs_%zu/%s.raw", run, stem)
               : ob_arena_format(arena, "inputs_%zu/t%d.raw", run, tensor);
}

ob_sidecar ob_tflite_tool_file(const ob_model *model, size_t run, bool is_input, size_t port,
                               const ob_array *array, ob_arena *arena) {
  return (ob_sidecar){is_input ? file_name(model, run, port, arena) : NULL,
                      {array->data, ob_array_size(array)}};
}

const char *ob_tflite_tool_commands(const ob_model *model, ob_arena *arena) {
  const ob_graph *graph = &model->graphs[0];
  ob_buffer names = {0}, shapes = {0}, files = {0};
  for (size_t i = 0; i < graph->input_count; i++) {
    const ob_tensor *input = &graph->tensors[graph->inputs[i]];
    ob_buffer_printf(&names, "%s%s", i ? "," : "", input->name);
    ob_buffer_printf(&files, "%s%s:%s", i ? "," : "", input->name, file_name(model, 0, i, arena));
    if (i) ob_buffer_printf(&shapes, ":");
    for (int axis = 0; axis < input->shape.rank; axis++)
      ob_buffer_printf(&shapes, "%s%d", axis ? "," : "", (int)input->shape.dims[axis]);
  }
  return ob_arena_format(
      arena,
      "run_model --graph=model.tflite --input_dir=inputs_0 --print_tensors\n"
      "benchmark_model --graph=model.tflite --input_layer=%s --input_layer_shape=%s "
      "--input_layer_value_files=%s\n",
      ob_text_shell_word(arena, ob_text_printable(arena, ob_buffer_finish(&names, arena))),
      ob_buffer_finish(&shapes, arena),
      ob_text_shell_word(arena, ob_text_printable(arena, ob_buffer_finish(&files, arena))));
}
