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

// The values repeat. NULL if it would be too large.
static ob_array *enlarged(const ob_graph *graph, const ob_array *inputs, int64_t short_factor,
                          ob_arena *arena) {
  ob_array *larger = OB_NEW(arena, ob_array, graph->input_count);
  for (size_t i = 0; i < graph->input_count; i++) {
    const ob_shape *signature = &graph->tensors[graph->inputs[i]].signature;
    ob_shape shape = inputs[i].shape;
    for (int axis = 0; axis < shape.rank && axis < signature->rank; axis++)
      if (signature->dims[axis] < 0)
        shape.dims[axis] *= axis && shape.dims[axis] < SHORT_AXIS ? short_factor : 2;
    ob_error *error = ob_shape_check(&shape);
    bool fits = !error;
    ob_error_destroy(error);
    if (!fits) return NULL;
    larger[i] = ob_array_create(arena, inputs[i].dtype, &shape);
    size_t size = ob_array_size(&inputs[i]);
    for (size_t at = 0; at < ob_array_size(&larger[i]); at += size)
      memcpy((char *)larger[i].data + at, inputs[i].data, size);
  }
  return larger;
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
  // Strides could hide that a short axis has doubled, so those first grow by more.
  for (int64_t factor = 8; factor > 1 && has_dynamic_inputs(own) && !trials.resized; factor /= 4) {
    trials.resized = enlarged(own, trials.inputs[0], factor, arena);
    if (trials.resized && !oracle_runs(model, graph, trials.resized)) trials.resized = NULL;
  }
  if (trials.resized) {
    trials.inputs[trials.count++] = trials.resized;
    trials.fresh++;
  }
  *out_trials = trials;
  return NULL;
}

const ob_shape *ob_trials_shapes(const ob_trials *trials, const ob_model *model, ob_arena *arena) {
  const ob_graph *graph = &model->graphs[trials->graph];
  bool *foldable;
  ob_shape *shapes = ob_shapes_infer(model, trials->graph, trials->inputs[0], arena, &foldable);
  if (!has_dynamic_inputs(graph)) return shapes;
  const ob_shape *others =
      trials->resized ? ob_shapes_infer(model, trials->graph, trials->resized, arena, &foldable)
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
  return shapes;
}
