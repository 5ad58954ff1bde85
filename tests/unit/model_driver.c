// Lets the Python tests reach the parts of formats/model.h that no command shows on its own.
//   model_driver values MODEL TENSOR        a constant's real values, one to a line
//   model_driver rewrite MODEL NEW_MODEL    the request is JSON on stdin, named as in ob_rewrite
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "formats/model.h"

static ob_error *print_values(ob_arena *arena, const ob_model *model, const char *index) {
  const ob_tensor *tensor = &model->graphs[0].tensors[strtoul(index, NULL, 10)];
  if (!tensor->data || !ob_dtype_is_numeric(tensor->dtype))
    return ob_fail(OB_ERROR_USAGE, "it is no numeric constant");
  ob_array array = ob_tensor_array(tensor);
  const double *reals = ob_dequantize(arena, &array, &tensor->quant);
  for (size_t i = 0; i < ob_array_count(&array); i++) printf("%.17g\n", reals[i]);
  return NULL;
}

static const int32_t *indices(ob_arena *arena, json_t *request, const char *key,
                              size_t *out_count) {
  json_t *list = json_object_get(request, key);
  *out_count = json_array_size(list);
  int32_t *values = list ? OB_NEW(arena, int32_t, *out_count) : NULL;
  for (size_t i = 0; values && i < *out_count; i++)
    values[i] = (int32_t)json_integer_value(json_array_get(list, i));
  return values;
}

static const ob_shape *shapes(ob_arena *arena, json_t *list) {
  ob_shape *values = list ? OB_NEW(arena, ob_shape, json_array_size(list)) : NULL;
  for (size_t t = 0; values && t < json_array_size(list); t++) {
    json_t *dims = json_array_get(list, t);
    values[t].rank = json_is_null(dims) ? -1 : (int)json_array_size(dims);
    for (int axis = 0; axis < values[t].rank; axis++)
      values[t].dims[axis] = json_integer_value(json_array_get(dims, (size_t)axis));
  }
  return values;
}

static ob_error *write_rewritten(ob_arena *arena, const ob_model *model, const char *path) {
  json_t *request = json_loadf(stdin, 0, NULL);
  ob_rewrite rewrite = {(size_t)json_integer_value(json_object_get(request, "graph"))};
  rewrite.nodes = indices(arena, request, "nodes", &rewrite.node_count);
  rewrite.inputs = indices(arena, request, "inputs", &rewrite.input_count);
  rewrite.outputs = indices(arena, request, "outputs", &rewrite.output_count);
  rewrite.exposed = indices(arena, request, "exposed", &rewrite.exposed_count);
  rewrite.shapes = shapes(arena, json_object_get(request, "shapes"));
  json_decref(request);
  ob_model *rewritten;
  OB_TRY(ob_model_rewrite(model, &rewrite, &rewritten));
  ob_error *error = ob_file_write(path, rewritten->bytes.data, rewritten->bytes.size);
  ob_model_close(rewritten);
  return error;
}

int main(int argc, char **argv) {
  if (argc != 4) return 3;
  ob_arena arena = {0};
  ob_model *model;
  ob_error *error = ob_model_open(argv[2], &model);
  if (!error)
    error = strcmp(argv[1], "values") == 0 ? print_values(&arena, model, argv[3])
                                           : write_rewritten(&arena, model, argv[3]);
  int status = error ? 2 : 0;
  if (error) fprintf(stderr, "%s\n", error->message);
  ob_error_destroy(error);
  ob_model_close(model);
  ob_arena_clear(&arena);
  return status;
}
