#include "analysis/fix/trials.h"

#include <string.h>

#include "analysis/shapes.h"

enum { MOST_GIVEN = 8, FRESH = 3, SHORT_AXIS = 32, FIRST_FRESH_INDEX = 1 << 20 };

static bool oracle_runs(const ob_model *model, size_t graph, const ob_array *inputs) {
  ob_arena arena = {0};
  ob_machine *machine = ob_machine_create(model, NULL);
  ob_error *error = ob_machine_run(machine, graph, inputs, NULL, &arena,
                                   OB_NEW(&arena, ob_array, model->graphs[graph].output_count));
  bool runs = !error;
  ob_error_destroy(error);
  ob_machine_destroy(machine);
  ob_arena_clear(&arena);
  return runs;
}

static bool has_dynamic_inputs(const ob_graph *graph) {
  for (size_t i = 0; i < graph->input_count; i++)
    if (ob_tensor_is_dynamic(&graph->tensors[graph->inputs[i]])) return true;
  return false;
}

typedef int64_t resizer(int axis, int64_t length);

// Strides could hide that a short axis has doubled.
static int64_t stretched(int axis, int64_t length) {
  return length * (axis && length < SHORT_AXIS ? 8 : 2);
}
static int64_t doubled(int axis, int64_t length) {
  return (void)axis, 2 * length;
}
static int64_t single(int axis, int64_t length) {
  return (void)axis, length > 0;
}
static int64_t halved(int axis, int64_t length) {
  return (void)axis, (length + 1) / 2;
}

// The values repeat, or end early. NULL if it would be too large, or no other size.
static ob_array *resized(const ob_graph *graph, const ob_array *inputs, resizer *resize,
                         ob_arena *arena) {
  ob_array *others = OB_NEW(arena, ob_array, graph->input_count);
  bool differs = false;
  for (size_t i = 0; i < graph->input_count; i++) {
    const ob_shape *signature = &graph->tensors[graph->inputs[i]].signature;
    ob_shape shape = inputs[i].shape;
    for (int axis = 0; axis < shape.rank && axis < signature->rank; axis++)
      if (signature->dims[axis] < 0) shape.dims[axis] = resize(axis, shape.dims[axis]);
    ob_error *error = ob_shape_check(&shape);
    bool fits = !error;
    ob_error_destroy(error);
    if (!fits) return NULL;
    differs |= !ob_shape_equal(&shape, &inputs[i].shape);
    others[i] = ob_array_create(arena, inputs[i].dtype, &shape);
    size_t size = ob_array_size(&inputs[i]), room = ob_array_size(&others[i]);
    for (size_t at = 0; at < room; at += size)
      memcpy((char *)others[i].data + at, inputs[i].data, size < room - at ? size : room - at);
  }
  return differs ? others : NULL;
}

// In the first of two ways that the oracle can run; or NULL.
static ob_array *first_resized(const ob_model *model, size_t graph, const ob_array *inputs,
                               resizer *const ways[2], ob_arena *arena) {
  for (size_t i = 0; i < 2; i++) {
    ob_array *others = resized(&model->graphs[graph], inputs, ways[i], arena);
    if (others && oracle_runs(model, graph, others)) return others;
  }
  return NULL;
}

ob_error *ob_trials_open(const ob_model *model, size_t graph, ob_samples *samples, ob_arena *arena,
                         ob_trials *out_trials) {
  const ob_graph *own = &model->graphs[graph];
  ob_trials trials = {graph, OB_NEW(arena, ob_array *, MOST_GIVEN + FRESH + 1)};
  for (; trials.count < ob_samples_count(samples) && trials.count < MOST_GIVEN; trials.count++) {
    trials.inputs[trials.count] = OB_NEW(arena, ob_array, own->input_count);
    OB_TRY(ob_samples_read(samples, trials.count, arena, trials.inputs[trials.count]));
  }
  for (size_t i = 0; i < FRESH; i++) {
    ob_array *inputs = OB_NEW(arena, ob_array, own->input_count);
    ob_samples_invent(samples, FIRST_FRESH_INDEX + i, arena, inputs);
    if (!oracle_runs(model, graph, inputs)) continue;
    trials.inputs[trials.count++] = inputs;
    trials.fresh++;
  }
  if (has_dynamic_inputs(own)) {
    trials.larger =
        first_resized(model, graph, trials.inputs[0], (resizer *[]){stretched, doubled}, arena);
    trials.smaller =
        first_resized(model, graph, trials.inputs[0], (resizer *[]){single, halved}, arena);
  }
  if (trials.larger) {
    trials.inputs[trials.count++] = trials.larger;
    trials.fresh++;
  }
  *out_trials = trials;
  return NULL;
}

// A length can stop growing, as that of x[:10] does, and still follow a shorter input.
static void open_what_shrinks(const ob_trials *trials, const ob_model *model, ob_shape *shapes,
                              ob_arena *arena) {
  bool *foldable;
  const ob_shape *least = ob_shapes_infer(model, trials->graph, trials->smaller, arena, &foldable);
  for (size_t t = 0; t < model->graphs[trials->graph].tensor_count; t++) {
    if (least[t].rank != shapes[t].rank) shapes[t].rank = -1;
    for (int axis = 0; axis < shapes[t].rank; axis++)
      if (least[t].dims[axis] != shapes[t].dims[axis]) shapes[t].dims[axis] = -1;
  }
}

const ob_shape *ob_trials_shapes(const ob_trials *trials, const ob_model *model, ob_arena *arena) {
  const ob_graph *graph = &model->graphs[trials->graph];
  bool *foldable;
  ob_shape *shapes = ob_shapes_infer(model, trials->graph, trials->inputs[0], arena, &foldable);
  if (!has_dynamic_inputs(graph)) return shapes;
  const ob_shape *others =
      trials->larger ? ob_shapes_infer(model, trials->graph, trials->larger, arena, &foldable)
                     : NULL;
  for (size_t t = 0; t < graph->tensor_count; t++) {
    const ob_tensor *tensor = &graph->tensors[t];
    if (tensor->data) continue;
    bool is_stated = !tensor->is_shapeless && tensor->signature.rank == shapes[t].rank;
    if (others && others[t].rank != shapes[t].rank) shapes[t].rank = -1;
    for (int axis = 0; axis < shapes[t].rank; axis++)
      if (others ? others[t].dims[axis] != shapes[t].dims[axis] ||
                       (is_stated && tensor->signature.dims[axis] < 0 && shapes[t].dims[axis] == 1)
                 : !is_stated || tensor->signature.dims[axis] != shapes[t].dims[axis])
        shapes[t].dims[axis] = -1;
  }
  if (trials->smaller) open_what_shrinks(trials, model, shapes, arena);
  return shapes;
}
