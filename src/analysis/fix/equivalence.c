// Whether two models mean the same, by the oracle.
#include <math.h>
#include <string.h>

#include "analysis/fix/trials.h"
#include "oracle/bounds.h"
#include "oracle/machine.h"

enum { OLD, NEW, BOTH };

typedef struct pair {
  size_t index; // of the graph
  const ob_graph *graphs[BOTH];
  ob_machine *machines[BOTH];
  ob_arena arena; // for one sample
  const ob_edit *edit;
  ob_fix_distance *distance;
} pair;

// The output of an old node that a new tensor still is, or its count of outputs.
static size_t find_kept(const pair *models, const ob_node *old, const ob_node *new, size_t output) {
  const char *name = models->graphs[NEW]->tensors[new->outputs[output]].name;
  size_t found = old->output_count;
  for (size_t i = 0; i < old->output_count; i++)
    if (old->outputs[i] != OB_ABSENT && (found == old->output_count || i == output) &&
        strcmp(models->graphs[OLD]->tensors[old->outputs[i]].name, name) == 0)
      found = i;
  return found;
}

// Zeros of either sign are the same, and so are all NaNs.
static bool is_same_value(const ob_array *a, const ob_array *b, size_t i) {
  if (!ob_dtype_is_float(a->dtype)) return ob_array_integer(a, i) == ob_array_integer(b, i);
  double x = ob_array_real(a, i), y = ob_array_real(b, i);
  return x == y || (isnan(x) && isnan(y));
}

static bool is_comparable(const ob_array *a, const ob_array *b) {
  return a->data && b->data && a->dtype == b->dtype && ob_dtype_is_numeric(a->dtype) &&
         ob_shape_equal(&a->shape, &b->shape);
}

static bool are_same_values(const ob_array *a, const ob_array *b) {
  if ((!a->data && !b->data) || (a->data && b->data && ob_array_equal(a, b))) return true;
  if (!is_comparable(a, b)) return false;
  for (size_t i = 0, count = ob_array_count(a); i < count; i++)
    if (!is_same_value(a, b, i)) return false;
  return true;
}

static ob_error *check_rounding(pair *models, const ob_array *old_values, size_t node,
                                size_t output, const ob_array *value) {
  ob_call call = {.arena = &models->arena, .wants_bounds = true};
  OB_TRY(ob_machine_compute(models->machines[OLD], models->index, node, old_values, NULL, &call));
  ob_match match = ob_result_match(&call.outputs[output], &(ob_tolerance){0}, value);
  if (match.wrong_shape) return ob_fail(OB_ERROR_DATA, "a result gets another shape");
  if (match.outside || match.is_vacuous)
    return ob_fail(OB_ERROR_DATA, "a result moves by %.3g, which is more than rounding",
                   match.max_error);
  return NULL;
}

static ob_error *check_node(pair *models, size_t n, ob_array *const *values) {
  int32_t origin = ob_edit_origin(models->edit, n);
  if (origin == OB_ABSENT) return NULL;
  const ob_node *old = &models->graphs[OLD]->nodes[origin], *new = &models->graphs[NEW]->nodes[n];
  for (size_t i = 0; i < new->output_count; i++) {
    size_t kept = new->outputs[i] == OB_ABSENT ? old->output_count : find_kept(models, old, new, i);
    if (kept == old->output_count) continue;
    ob_array *value = &values[NEW][new->outputs[i]];
    const ob_array *expected = &values[OLD][old->outputs[kept]];
    if (models->graphs[NEW]->tensors[new->outputs[i]].is_state) continue; // it changes on the way
    if (!are_same_values(expected, value))
      OB_TRY(check_rounding(models, values[OLD], (size_t)origin, kept, value));
    *value = *expected;
  }
  return NULL;
}

static ob_error *prove_sample(pair *models, const ob_array *inputs) {
  ob_array *values[BOTH];
  for (int side = OLD; side < BOTH; side++) {
    const ob_graph *graph = models->graphs[side];
    values[side] = ob_machine_values(models->machines[side], models->index, &models->arena);
    for (size_t i = 0; i < graph->input_count; i++) values[side][graph->inputs[i]] = inputs[i];
    for (size_t n = 0; n < graph->node_count; n++) {
      OB_TRY(ob_machine_step(models->machines[side], models->index, n, (ob_choice){0}, NULL,
                             values[side], &models->arena));
      if (side == NEW) OB_TRY(check_node(models, n, values));
    }
  }
  for (size_t i = 0; i < models->graphs[OLD]->output_count; i++)
    if (!are_same_values(&values[OLD][models->graphs[OLD]->outputs[i]],
                         &values[NEW][models->graphs[NEW]->outputs[i]]))
      return ob_fail(OB_ERROR_DATA, "output %zu changes", i);
  for (int side = OLD; side < BOTH; side++)
    ob_machine_keep_state(models->machines[side], models->index, values[side]);
  return NULL;
}

static ob_error *measure_output(const ob_array *old, const ob_array *new,
                                ob_fix_distance *distance) {
  if (!is_comparable(old, new))
    return are_same_values(old, new) ? NULL : ob_fail(OB_ERROR_DATA, "an output changes shape");
  double *furthest = ob_dtype_is_float(old->dtype) ? &distance->max_abs : &distance->max_steps;
  distance->values += ob_array_count(old);
  for (size_t i = 0, count = ob_array_count(old); i < count; i++) {
    if (is_same_value(old, new, i)) continue;
    double gap = fabs(ob_array_real(old, i) - ob_array_real(new, i));
    if (!isfinite(gap)) return ob_fail(OB_ERROR_DATA, "an output is finite in only one of them");
    distance->differing++;
    *furthest = fmax(*furthest, gap);
  }
  return NULL;
}

static ob_error *measure_sample(pair *models, const ob_array *inputs) {
  size_t count = models->graphs[OLD]->output_count;
  ob_array *outputs[BOTH];
  for (int side = OLD; side < BOTH; side++) {
    outputs[side] = OB_NEW(&models->arena, ob_array, count);
    OB_TRY(ob_machine_run(models->machines[side], models->index, inputs, NULL, &models->arena,
                          outputs[side]));
  }
  for (size_t i = 0; i < count; i++)
    OB_TRY(measure_output(&outputs[OLD][i], &outputs[NEW][i], models->distance));
  return NULL;
}

static ob_error *compare(const ob_trials *trials, const ob_model *old, const ob_model *new,
                         pair models, ob_error *(*sample)(pair *models, const ob_array *inputs)) {
  models.index = trials->graph;
  for (int side = OLD; side < BOTH; side++) {
    models.graphs[side] = &(side == OLD ? old : new)->graphs[trials->graph];
    models.machines[side] = ob_machine_create(side == OLD ? old : new, NULL);
  }
  ob_error *error = NULL;
  for (size_t i = 0; !error && i < trials->count; i++) {
    error = sample(&models, trials->inputs[i]);
    ob_arena_clear(&models.arena);
  }
  for (int side = OLD; side < BOTH; side++) ob_machine_destroy(models.machines[side]);
  if (!error && !trials->fresh) error = ob_fail(OB_ERROR_DATA, "it can't run on generated inputs");
  return ob_error_context(error, "the oracle can't confirm that it means the same");
}

ob_error *ob_trials_prove(const ob_trials *trials, const ob_model *old, const ob_model *new,
                          const ob_edit *edit) {
  return compare(trials, old, new, (pair){.edit = edit}, prove_sample);
}

ob_error *ob_trials_measure(const ob_trials *trials, const ob_model *old, const ob_model *new,
                            ob_fix_distance *out_distance) {
  *out_distance = (ob_fix_distance){trials->count, trials->fresh};
  return compare(trials, old, new, (pair){.distance = out_distance}, measure_sample);
}
