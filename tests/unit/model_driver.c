// Lets the Python tests reach the parts of formats/model.h that no command shows on its own.
//   model_driver values MODEL TENSOR        a constant's real values, one to a line
//   model_driver rewrite MODEL NEW_MODEL    the request is JSON on stdin, named as in ob_rewrite
//   model_driver edit MODEL NEW_MODEL       the steps are JSON on stdin: see apply_step
//   model_driver damage MODEL ROUNDS        reads and rewrites truncated and corrupted copies
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "formats/edit.h"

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

static ob_rewrite rewrite_of(ob_arena *arena, json_t *request) {
  ob_rewrite rewrite = {(size_t)json_integer_value(json_object_get(request, "graph"))};
  rewrite.nodes = indices(arena, request, "nodes", &rewrite.node_count);
  rewrite.inputs = indices(arena, request, "inputs", &rewrite.input_count);
  rewrite.outputs = indices(arena, request, "outputs", &rewrite.output_count);
  rewrite.exposed = indices(arena, request, "exposed", &rewrite.exposed_count);
  rewrite.shapes = shapes(arena, json_object_get(request, "shapes"));
  json_t *list = json_object_get(request, "lanes");
  ob_rewrite *lanes = OB_NEW(arena, ob_rewrite, json_array_size(list));
  for (; rewrite.lane_count < json_array_size(list); rewrite.lane_count++)
    lanes[rewrite.lane_count] = rewrite_of(arena, json_array_get(list, rewrite.lane_count));
  rewrite.lanes = lanes;
  return rewrite;
}

static ob_error *write_rewritten(ob_arena *arena, const ob_model *model, const char *path) {
  json_t *request = json_loadf(stdin, 0, NULL);
  ob_model *latest = NULL;
  ob_error *error = NULL;
  for (json_t *step = request; step && !error; step = json_object_get(step, "then")) {
    ob_rewrite rewrite = rewrite_of(arena, step);
    ob_model *earlier = latest;
    error = ob_model_rewrite(earlier ? earlier : model, &rewrite, &latest);
    ob_model_close(earlier);
  }
  json_decref(request);
  if (!error) error = ob_model_save(latest, path);
  ob_model_close(latest);
  return error;
}

static ob_draft draft_of(ob_arena *arena, json_t *step) {
  ob_draft draft = {json_string_value(json_object_get(step, "kind")),
                    (int32_t)json_integer_value(json_object_get(step, "replace"))};
  draft.inputs = indices(arena, step, "inputs", &draft.input_count);
  draft.outputs = indices(arena, step, "outputs", &draft.output_count);
  json_t *given = json_object_get(step, "attributes"), *value;
  ob_attribute *attributes = OB_NEW(arena, ob_attribute, json_object_size(given));
  draft.attributes = attributes;
  const char *name;
  json_object_foreach(given, name, value) {
    int64_t *integers = OB_NEW(arena, int64_t, json_array_size(value));
    for (size_t i = 0; i < json_array_size(value); i++)
      integers[i] = json_integer_value(json_array_get(value, i));
    attributes[draft.attribute_count++] =
        (ob_attribute){name, json_is_string(value) ? OB_ATTRIBUTE_TEXT : OB_ATTRIBUTE_INTEGERS,
                       integers, json_array_size(value), .text = json_string_value(value)};
  }
  return draft;
}

// One key names the step, and holds the tensor or node that it is about.
static ob_error *apply_step(ob_edit *edit, json_t *step) {
  ob_arena *arena = ob_edit_arena(edit);
  const char *verb = json_object_iter_key(json_object_iter(step));
  int32_t index = (int32_t)json_integer_value(json_object_get(step, verb));
  ob_draft draft = draft_of(arena, step);
  if (strcmp(verb, "insert") == 0) return ob_edit_insert(edit, index, &draft);
  if (strcmp(verb, "replace") == 0) return ob_edit_replace(edit, index, &draft);
  if (strcmp(verb, "drop") == 0) ob_edit_drop(edit, index);
  if (strcmp(verb, "rewire") == 0) ob_edit_rewire(edit, index, draft.inputs[0], draft.inputs[1]);
  if (strcmp(verb, "outputs") == 0) ob_edit_set_outputs(edit, draft.outputs, draft.output_count);
  if (strcmp(verb, "add_like") != 0 && strcmp(verb, "negate") != 0) return NULL;
  ob_tensor tensor = *ob_edit_tensor(edit, index);
  if (strcmp(verb, "add_like") == 0) {
    ob_edit_add_tensor(edit, &tensor);
    return NULL;
  }
  ob_array old = ob_tensor_array(&tensor), values = ob_array_copy(arena, &old);
  for (size_t i = 0; i < ob_array_count(&old); i++)
    ob_array_set_real(&values, i, -ob_array_real(&old, i));
  tensor.data = values.data;
  ob_edit_set_tensor(edit, index, &tensor);
  return NULL;
}

static ob_error *write_edited(const ob_model *model, const char *path) {
  json_t *request = json_loadf(stdin, 0, NULL), *steps = json_object_get(request, "steps");
  ob_edit *edit = ob_edit_create(model, 0);
  ob_model *edited = NULL;
  ob_error *error = NULL;
  for (size_t i = 0; !error && i < json_array_size(steps); i++)
    error = apply_step(edit, json_array_get(steps, i));
  ob_edit_mode mode = (ob_edit_mode)json_integer_value(json_object_get(request, "mode"));
  if (!error) error = ob_edit_finish(edit, mode, &edited);
  ob_edit_destroy(edit);
  json_decref(request);
  if (!error) error = ob_model_save(edited, path);
  ob_model_close(edited);
  return error;
}

// Goes through all that a reader promises, so that the sanitizers see any lie.
static size_t walk(ob_arena *arena, const ob_graph *graph) {
  size_t total = 0;
  for (const ob_tensor *each = graph->tensors; each < graph->tensors + graph->tensor_count;
       each++) {
    ob_array array = ob_tensor_array(each);
    total += strlen(each->name);
    if (array.data && ob_dtype_is_numeric(array.dtype) && ob_array_count(&array) < 1 << 16)
      total += ob_dequantize(arena, &array, &each->quant) != NULL;
  }
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    for (size_t i = 0; i < node->input_count; i++)
      if (node->inputs[i] != OB_ABSENT) total += graph->tensors[node->inputs[i]].is_state;
    for (const ob_attribute *each = node->attributes;
         each && each < node->attributes + node->attribute_count; each++)
      total += strlen(each->name) + strlen(each->text ? each->text : "");
  }
  return total;
}

// Exposes, and cuts out, the model's last op. Returns how many of the two worked.
static size_t try_rewrites(ob_arena *arena, const ob_model *model) {
  const ob_graph *graph = &model->graphs[0];
  if (!graph->node_count) return 0;
  int32_t last = (int32_t)graph->node_count - 1;
  const ob_node *node = &graph->nodes[last];
  ob_shape *resized = OB_NEW(arena, ob_shape, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) resized[t] = (ob_shape){2, {3, 5}};
  ob_rewrite requests[] = {
      {.exposed = node->outputs, .exposed_count = node->output_count},
      {0, &last, 1, node->inputs, node->input_count, node->outputs, node->output_count,
       .shapes = resized},
  };
  size_t worked = 0;
  for (size_t i = 0; i < OB_COUNT(requests); i++) {
    ob_model *rewritten;
    ob_error *error = ob_model_rewrite(model, &requests[i], &rewritten);
    worked += !error;
    ob_error_destroy(error);
    ob_model_close(rewritten);
  }
  ob_edit *edit = ob_edit_create(model, 0);
  ob_model *edited;
  ob_error_destroy(ob_edit_finish(edit, OB_EDIT_ANONYMOUS, &edited));
  ob_model_close(edited);
  ob_edit_destroy(edit);
  return worked;
}

static ob_error *damage(const ob_model *original, size_t rounds) {
  ob_random random = {1};
  size_t size = original->bytes.size, accepted = 0, rewritten = 0, walked = 0;
  for (size_t round = 0; round < rounds; round++) {
    ob_arena arena = {0};
    uint8_t *bytes = ob_arena_copy(&arena, original->bytes.data, size);
    size_t flips = round % 4; // none means a truncation
    for (size_t i = 0; i < flips; i++) {
      uint64_t bits = ob_random_bits(&random);
      uint8_t *byte = &bytes[(bits >> 16) % size];
      const uint8_t choices[] = {
          (uint8_t)(bits >> 8), *byte + 1, *byte + 4, *byte - 4, 0, 1, 128, 255};
      *byte = choices[bits % OB_COUNT(choices)];
    }
    ob_model *model;
    ob_error *error =
        ob_model_from_bytes((ob_bytes){bytes, flips ? size : size * round / rounds}, &model);
    if (!error) {
      accepted++;
      for (size_t g = 0; g < model->graph_count; g++) walked += walk(&arena, &model->graphs[g]);
      rewritten += try_rewrites(&arena, model);
    }
    ob_model_close(model);
    ob_arena_clear(&arena);
    if (error && !error->hint) return ob_error_context(error, "no next step is given for");
    ob_error_destroy(error);
  }
  printf("%zu %zu %zu\n", accepted, rewritten, walked);
  return NULL;
}

static ob_error *run(ob_arena *arena, const char *command, const ob_model *model,
                     const char *argument) {
  if (strcmp(command, "values") == 0) return print_values(arena, model, argument);
  if (strcmp(command, "damage") == 0) return damage(model, strtoul(argument, NULL, 10));
  if (strcmp(command, "edit") == 0) return write_edited(model, argument);
  return write_rewritten(arena, model, argument);
}

int main(int argc, char **argv) {
  if (argc != 4) return 3;
  ob_arena arena = {0};
  ob_model *model;
  ob_error *error = ob_model_open(argv[2], &model);
  if (!error) error = run(&arena, argv[1], model, argv[3]);
  int status = error ? 2 : 0;
  if (error) fprintf(stderr, "%s\n", error->message);
  ob_error_destroy(error);
  ob_model_close(model);
  ob_arena_clear(&arena);
  return status;
}
