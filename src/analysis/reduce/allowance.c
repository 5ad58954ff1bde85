// How far a sound backend may be from a case's expected outputs, for a script that has no oracle.
#include <float.h>
#include <math.h>

#include "analysis/reduce/reduction.h"

// A backend need not declare that it computes in a shorter format.
static const ob_float_format *precision_shown(const ob_evidence *evidence) {
  for (const ob_precision *row = ob_precisions; row < ob_precisions + ob_precision_count; row++) {
    if (!row->arithmetic || row->needs_short_tensors) continue;
    for (size_t o = 0; o < evidence->model->graphs[0].output_count; o++) {
      const ob_run *run = evidence->runs;
      if (run->actual[o].data &&
          ob_precision_is_shown(row, NULL, &run->expected[o], &run->actual[o]))
        return row->arithmetic;
    }
  }
  return NULL;
}

// Where the shorter format overflows, its bound says nothing; float32's is then widened in step.
static void allow_output(ob_trial *trial, size_t output, const ob_float_format *precision,
                         const ob_array *expected, ob_array *allowed) {
  ob_array *actual = OB_NEW(&trial->arena, ob_array, trial->call.output_count);
  const ob_result *result = &trial->expected[output];
  actual[output] = result->array;
  trial->actual = actual;
  ob_tolerance plain = trial->is_local ? ob_trial_definition(trial).worst_tolerance
                                       : ob_trial_spread(trial, NULL).worst_tolerance;
  ob_tolerance widened = plain;
  widened.arithmetic = widened.storage = precision;
  if (precision && !trial->is_local) widened = ob_trial_spread(trial, precision).worst_tolerance;
  double factor = precision ? ob_float_roundoff(precision) / ob_float_roundoff(&ob_fp32) : 1;
  for (size_t i = 0; i < ob_array_count(expected); i++) {
    ob_interval interval = ob_result_interval(result, &widened, i);
    if (!isfinite(interval.radius))
      interval.radius = factor * ob_result_interval(result, &plain, i).radius;
    double offset = fabs(interval.centre - ob_array_real(expected, i));
    ob_array_set_real(allowed, i, interval.radius + (isfinite(offset) ? offset : 0));
  }
}

static void allow_unit(ob_evidence *evidence, ob_trial *trial, const ob_float_format *precision,
                       ob_run *run) {
  const ob_graph *graph = &evidence->model->graphs[0];
  const ob_node *head = &graph->nodes[ob_unit_head(trial->unit)];
  ob_error *error = ob_trial_begin(trial);
  for (size_t o = 0; !error && o < graph->output_count; o++)
    for (size_t i = 0; i < head->output_count; i++)
      if (head->outputs[i] == graph->outputs[o] &&
          ob_array_count(&trial->expected[i].array) == ob_array_count(&run->expected[o]))
        allow_output(trial, i, precision, &run->expected[o], &run->allowed[o]);
  ob_error_destroy(error);
  ob_trial_end(trial);
}

// The model as a runtime may run it: with quantised groups as integer ops.
static const ob_model *folded_model(const ob_evidence *evidence, ob_arena *arena) {
  const ob_graph *graph = &evidence->model->graphs[0];
  const ob_fold *folds = ob_folds_find(evidence->model, 0, evidence->runs->inputs, arena);
  bool *is_end = OB_NEW(arena, bool, graph->tensor_count);
  for (size_t i = 0; i < graph->input_count; i++) is_end[graph->inputs[i]] = true;
  for (size_t o = 0; o < graph->output_count; o++) is_end[graph->outputs[o]] = true;
  return folds ? ob_folds_apply(folds, evidence->model, 0, is_end, arena) : evidence->model;
}

// It reaches back to the inputs, since the backend rounds all the way.
static ob_unit unit_of(const ob_graph *graph, int32_t output, ob_arena *arena) {
  bool *captured = OB_NEW(arena, bool, graph->tensor_count);
  captured[output] = true;
  size_t count;
  const ob_unit *units = ob_units_plan(graph, captured, NULL, arena, &count);
  for (const ob_unit *unit = units; unit < units + count; unit++) {
    const ob_node *head = &graph->nodes[ob_unit_head(unit)];
    for (size_t i = 0; i < head->output_count; i++)
      if (head->outputs[i] == output) return *unit;
  }
  return (ob_unit){0};
}

void ob_evidence_allow(ob_evidence *evidence, const ob_float_format *precision) {
  if (!precision) precision = precision_shown(evidence);
  ob_arena scratch = {0};
  const ob_model *model = folded_model(evidence, &scratch);
  const ob_graph *graph = &model->graphs[0];
  ob_unit *units = OB_NEW(&scratch, ob_unit, graph->output_count);
  for (size_t o = 0; o < graph->output_count; o++)
    units[o] = unit_of(graph, graph->outputs[o], &scratch);
  ob_machine *machine = ob_machine_create(model, NULL);
  for (ob_run *run = evidence->runs; run < evidence->runs + evidence->run_count; run++) {
    ob_array *values = ob_machine_values(machine, 0, &scratch);
    for (size_t i = 0; i < graph->input_count; i++) values[graph->inputs[i]] = run->inputs[i];
    for (size_t o = 0; o < graph->output_count; o++)
      run->allowed[o] = ob_array_create(&evidence->arena, OB_FLOAT64, &run->expected[o].shape);
    for (size_t o = 0; o < graph->output_count; o++)
      if (units[o].node_count)
        allow_unit(evidence, &(ob_trial){machine, 0, &units[o], values, precision}, precision, run);
    if (ob_model_has_state(evidence->model))
      ob_error_destroy(ob_machine_run(machine, 0, run->inputs, NULL, &scratch,
                                      OB_NEW(&scratch, ob_array, graph->output_count)));
  }
  ob_machine_destroy(machine);
  ob_arena_clear(&scratch);
}

// The expected value, as far as the grid reaches.
static double clipped(const ob_array *expected, size_t index, const ob_value_grid *grid) {
  double value = ob_array_real(expected, index);
  return grid->bits ? fmin(fmax(value, grid->lowest), grid->highest) : value;
}

static double error_within(const ob_run *run, size_t output, size_t index,
                           const ob_value_grid *grid) {
  return fabs(ob_array_real(&run->actual[output], index) -
              clipped(&run->expected[output], index, grid));
}

// A vendor's tool may quantise the cut otherwise, and no script can recompute the bounds of that.
// So only the values that were furthest past the layer's threshold are judged, and each is right
// unless it is again nearer to the recorded value than to the expected one.
void ob_evidence_allow_quantised(ob_evidence *evidence, size_t output, const ob_value_grid *grid,
                                 double threshold) {
  ob_run *end = evidence->runs + evidence->run_count;
  double worst = 0;
  for (const ob_run *run = evidence->runs; run < end; run++)
    for (size_t i = 0; i < ob_array_count(&run->expected[output]); i++)
      worst = fmax(worst, error_within(run, output, i, grid));
  for (ob_run *run = evidence->runs; run < end; run++)
    for (size_t i = 0; i < ob_array_count(&run->expected[output]); i++) {
      double error = error_within(run, output, i, grid);
      bool is_clear = isnan(error) || (error > threshold && error >= worst / 2);
      double loss =
          fabs(clipped(&run->expected[output], i, grid) - ob_array_real(&run->expected[output], i));
      ob_array_set_real(&run->allowed[output], i,
                        is_clear ? loss + fmax(threshold, fmin(error, DBL_MAX) / 2) : INFINITY);
    }
}
