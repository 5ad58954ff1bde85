// Lets the Python tests open one session and see its raw bytes, which no command shows.
//   session_driver MODEL BACKEND      the request is JSON on stdin, and the result JSON on stdout
// The request has the fields of ob_session_options, and `runs`: a list of lists of arrays, each
// with a `dtype`, a `shape` and its bytes in `hex`.
#include <stdio.h>
#include <stdlib.h>

#include "backend/backend.h"
#include "formats/model.h"
#include "report/json_value.h"

static ob_array decode(ob_arena *arena, const json_t *json) {
  const json_t *dims = json_object_get(json, "shape");
  ob_shape shape = {(int)json_array_size(dims)};
  for (int i = 0; i < shape.rank; i++)
    shape.dims[i] = json_integer_value(json_array_get(dims, (size_t)i));
  ob_dtype dtype = ob_dtype_from_name(json_string_value(json_object_get(json, "dtype")));
  ob_array array = ob_array_create(arena, dtype, &shape);
  const char *hex = json_string_value(json_object_get(json, "hex"));
  for (size_t i = 0, size = ob_array_size(&array); i < size; i++)
    ((uint8_t *)array.data)[i] =
        (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
  return array;
}

static json_t *encode(ob_arena *arena, const ob_array *array) {
  json_t *dims = json_array();
  for (int i = 0; i < array->shape.rank; i++)
    json_array_append_new(dims, json_integer(array->shape.dims[i]));
  size_t size = ob_array_size(array);
  char *hex = OB_NEW(arena, char, 2 * size + 1);
  for (size_t i = 0; i < 2 * size; i++)
    hex[i] = "0123456789abcdef"[(((uint8_t *)array->data)[i / 2] >> (i % 2 ? 0 : 4)) & 15];
  return json_pack("{ss so ss}", "dtype", ob_dtypes[array->dtype].name, "shape", dims, "hex", hex);
}

static ob_error *run(ob_arena *arena, ob_session *session, const ob_graph *graph,
                     const json_t *arrays, json_t *runs) {
  ob_array *inputs = OB_NEW(arena, ob_array, graph->input_count);
  ob_array *outputs = OB_NEW(arena, ob_array, graph->output_count);
  for (size_t i = 0; i < graph->input_count; i++)
    inputs[i] = decode(arena, json_array_get(arrays, i));
  OB_TRY(ob_session_run(session, inputs, arena, outputs));
  json_t *results = json_array();
  for (size_t i = 0; i < graph->output_count; i++)
    json_array_append_new(results, encode(arena, &outputs[i]));
  json_array_append_new(runs, results);
  return NULL;
}

static json_t *describe(const ob_session_info *info) {
  return json_pack(
      "{so so so so so sI s[III] ss? sI s[ooo]}", "runtime", ob_json_text(info->runtime), "version",
      ob_json_text(info->version), "binding", ob_json_text(info->binding), "location",
      ob_json_text(info->location), "note", ob_json_text(info->note), "builds",
      (json_int_t)info->builds, "placement", (json_int_t)info->nodes, (json_int_t)info->delegated,
      (json_int_t)info->partitions, "precision", info->precision ? info->precision->name : NULL,
      "nanoseconds", (json_int_t)info->run_nanoseconds, "device", ob_json_text(info->device.name),
      ob_json_text(info->device.architecture), ob_json_text(info->device.system));
}

static json_t *describe_execution(const ob_session_info *info) {
  json_t *placed = json_array(), *kernels = json_object();
  for (const ob_placed_node *node = info->placed; node < info->placed + info->placed_count; node++)
    json_array_append_new(placed, json_pack("[ioooI]", node->node, ob_json_text(node->name),
                                            ob_json_text(node->op), ob_json_text(node->executor),
                                            (json_int_t)node->partition));
  for (size_t i = 0; i < info->kernel_count; i++)
    json_object_set_new(kernels, info->kernels[i].op,
                        json_integer((json_int_t)info->kernels[i].count));
  return json_pack("{so so so so sI}", "placed", placed, "kernels", kernels, "fallback",
                   ob_json_text(info->fallback_reason), "chatter", ob_json_text(info->log),
                   "load_nanoseconds", (json_int_t)info->load_nanoseconds);
}

static ob_error *converse(ob_arena *arena, const ob_model *model, const char *backend,
                          const json_t *request, json_t *result) {
  ob_backend_spec spec;
  OB_TRY(ob_backend_parse(arena, backend, &spec));
  ob_session_options options = {
      .graph = (size_t)json_integer_value(json_object_get(request, "graph")),
      .threads = (int)json_integer_value(json_object_get(request, "threads")),
      .timeout = json_number_value(json_object_get(request, "timeout")),
      .verbose = json_is_true(json_object_get(request, "verbose")),
      .binding = json_string_value(json_object_get(request, "binding")),
  };
  const ob_graph *graph = &model->graphs[options.graph];
  const json_t *runs = json_object_get(request, "runs");
  ob_shape *shapes = OB_NEW(arena, ob_shape, graph->input_count);
  for (size_t i = 0; i < graph->input_count; i++)
    shapes[i] = decode(arena, json_array_get(json_array_get(runs, 0), i)).shape;
  options.input_shapes = shapes;

  ob_session *session;
  OB_TRY(ob_session_open(&spec, model, &options, &session));
  ob_error *error = NULL;
  for (size_t i = 0; i < json_array_size(runs) && !error; i++)
    error = run(arena, session, graph, json_array_get(runs, i), json_object_get(result, "runs"));
  json_object_update_new(result, describe(ob_session_describe(session)));
  json_object_update_new(result, describe_execution(ob_session_describe(session)));
  ob_session_close(session);
  return error;
}

int main(int argc, char **argv) {
  static const char *const codes[] = {
      [OB_ERROR_USAGE] = "usage",     [OB_ERROR_IO] = "io",
      [OB_ERROR_DATA] = "data",       [OB_ERROR_UNSUPPORTED] = "unsupported",
      [OB_ERROR_MISSING] = "missing", [OB_ERROR_BACKEND] = "backend",
      [OB_ERROR_CRASH] = "crash",     [OB_ERROR_HANG] = "hang"};
  if (argc != 3) return 2;
  ob_arena arena = {0};
  json_t *request = json_loadf(stdin, 0, NULL), *result = json_pack("{s[] sn}", "runs", "error");
  ob_model *model = NULL;
  ob_error *error = ob_model_open(argv[1], &model);
  if (!error) error = converse(&arena, model, argv[2], request, result);
  if (error)
    json_object_update_new(result,
                           json_pack("{ss so so so}", "error", codes[error->code], "message",
                                     ob_json_text(error->message), "hint",
                                     ob_json_text(error->hint), "log", ob_json_text(error->log)));
  json_dumpf(result, stdout, 0);
  ob_error_destroy(error);
  ob_model_close(model);
  json_decref(result);
  json_decref(request);
  ob_arena_clear(&arena);
  return 0;
}
