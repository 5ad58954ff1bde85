// Runs ONNX test cases in the oracle, for tools/onnx_conformance.py. Each line of stdin names a
// folder with model.onnx and input_N.pb; each line of stdout is the JSON of what came of one.
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "formats/model.h"
#include "oracle/machine.h"

static ob_error *read_input(ob_arena *arena, const char *path, ob_array *out_array) {
  ob_bytes file;
  OB_TRY(ob_file_map(path, &file));
  ob_tensor tensor;
  ob_error *error = ob_tensor_file_read(file, arena, &tensor);
  if (!error) {
    ob_array array = ob_tensor_array(&tensor);
    *out_array = ob_array_copy(arena, &array);
  }
  ob_file_unmap(&file);
  return error;
}

// Values are text, since JSON has no NaN and no integers past int64.
static json_t *describe(const ob_array *array) {
  json_t *shape = json_array();
  for (int axis = 0; axis < array->shape.rank; axis++)
    json_array_append_new(shape, json_integer(array->shape.dims[axis]));
  ob_buffer values = {0};
  for (size_t i = 0; i < ob_array_count(array); i++)
    if (ob_dtype_is_float(array->dtype))
      ob_buffer_printf(&values, "%.17g ", ob_array_real(array, i));
    else
      ob_buffer_printf(&values, "%lld ", (long long)ob_array_integer(array, i));
  json_t *result = json_pack("{s:s,s:o,s:s}", "type", ob_dtypes[array->dtype].name, "shape", shape,
                             "values", ob_buffer_text(&values));
  ob_buffer_clear(&values);
  return result;
}

static ob_error *run(ob_arena *arena, const ob_model *model, const char *folder, json_t *answer) {
  const ob_graph *graph = &model->graphs[0];
  json_t *missing = json_object_get(answer, "missing");
  for (const ob_graph *each = graph; each < graph + model->graph_count; each++)
    for (size_t n = 0; n < each->node_count; n++)
      if (!ob_op_find(each->nodes[n].kind))
        json_array_append_new(missing, json_string(each->nodes[n].op));
  ob_array *inputs = OB_NEW(arena, ob_array, graph->input_count);
  ob_array *outputs = OB_NEW(arena, ob_array, graph->output_count);
  for (size_t i = 0; i < graph->input_count; i++) {
    if (graph->tensors[graph->inputs[i]].dtype == OB_OPAQUE)
      return ob_fail(OB_ERROR_UNSUPPORTED, "the oracle lacks the type of input %zu", i);
    OB_TRY(read_input(arena, ob_arena_format(arena, "%s/input_%zu.pb", folder, i), &inputs[i]));
  }
  ob_machine *machine = ob_machine_create(model, NULL);
  ob_error *error = ob_machine_run(machine, 0, inputs, NULL, arena, outputs);
  ob_machine_destroy(machine);
  for (size_t i = 0; !error && i < graph->output_count; i++)
    json_array_append_new(json_object_get(answer, "outputs"), describe(&outputs[i]));
  return error;
}

int main(void) {
  for (char folder[4096]; fgets(folder, sizeof folder, stdin);) {
    folder[strcspn(folder, "\n")] = '\0';
    ob_arena arena = {0};
    json_t *answer = json_pack("{s:[],s:[]}", "missing", "outputs");
    ob_model *model;
    ob_error *error = ob_model_open(ob_arena_format(&arena, "%s/model.onnx", folder), &model);
    if (!error) error = run(&arena, model, folder, answer);
    if (error)
      json_object_set_new(answer, error->code == OB_ERROR_UNSUPPORTED ? "unsupported" : "error",
                          json_string(error->message));
    json_dumpf(answer, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
    json_decref(answer);
    ob_error_destroy(error);
    ob_model_close(model);
    ob_arena_clear(&arena);
  }
  return 0;
}
