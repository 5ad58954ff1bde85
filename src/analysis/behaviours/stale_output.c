// `stale-output`: a result that does not follow the input.
#include <math.h>

#include "analysis/behaviours/behaviours.h"

enum { FEWEST_REPEATED_INTEGERS = 8 };

// A kernel that is far off can saturate, and then it gives the same bytes every time too.
static bool is_saturated(const ob_array *array) {
  const ob_dtype_info *type = &ob_dtypes[array->dtype];
  size_t count = ob_array_count(array), at_ends = 0, zeros = 0;
  for (size_t i = 0; i < count; i++) {
    double value = ob_array_real(array, i);
    zeros += value == 0;
    at_ends += type->format ? !isfinite(value) || (count > 1 && value == ob_array_real(array, 0))
                            : value == (double)type->min || value == (double)type->max;
  }
  return zeros < count && at_ends == count;
}

static bool is_blank(const ob_array *array, const ob_quant *quant) {
  for (size_t i = 0; i < ob_array_count(array); i++)
    if (ob_array_real(array, i) != (double)ob_zero_point(quant)) return false;
  return true;
}

// Whether the result is wrong when the op is built with just this reader.
static bool is_triggered_by(const ob_experiment *experiment, const ob_ledger *ledger,
                            int32_t reader) {
  const ob_comparison *comparison = experiment->comparison;
  const ob_graph *graph = comparison->graph;
  ob_arena arena = {0};
  int32_t *nodes = OB_NEW(&arena, int32_t, ledger->unit.node_count + 1);
  for (size_t i = 0; i < ledger->unit.node_count; i++) nodes[i] = ledger->unit.nodes[i];
  nodes[ledger->unit.node_count] = reader;
  const ob_exhibit *exhibit = &experiment->exhibits[0];
  ob_array *values = ob_arena_copy(&arena, exhibit->values, graph->tensor_count * sizeof *values),
           *results = NULL;
  for (size_t i = 0; i < graph->nodes[reader].input_count; i++) { // its other operands don't matter
    int32_t tensor = graph->nodes[reader].inputs[i];
    if (tensor != OB_ABSENT && !values[tensor].data && comparison->shapes[tensor].rank >= 0)
      values[tensor] =
          ob_array_create(&arena, graph->tensors[tensor].dtype, &comparison->shapes[tensor]);
  }
  ob_cut cut;
  ob_error *error =
      ob_cut_open(comparison, experiment->side, &(ob_unit){nodes, ledger->unit.node_count + 1},
                  OB_CUT_WINDOW, values, &cut);
  if (!error) error = ob_cut_run(comparison, &cut, values, &arena, &results);
  bool is_wrong =
      !error &&
      ob_experiment_judge(experiment, &(ob_exhibit){exhibit->values, results}) == OB_STATUS_FAULT;
  ob_error_destroy(error);
  ob_cut_close(&cut);
  ob_arena_clear(&arena);
  return is_wrong;
}

static const char *name_trigger(const ob_experiment *experiment, const ob_ledger *ledger,
                                int32_t *out_reader) {
  const ob_comparison *comparison = experiment->comparison;
  const ob_graph *graph = comparison->graph;
  int32_t tensor = ledger->worst.tensor, first = ob_first_reader(graph, tensor, 0), reader = first;
  if (first == OB_ABSENT) return "";
  if (ob_first_reader(graph, tensor, (size_t)first + 1) != OB_ABSENT)
    while (reader != OB_ABSENT && !is_triggered_by(experiment, ledger, reader))
      reader = ob_first_reader(graph, tensor, (size_t)reader + 1);
  *out_reader = reader;
  if (reader == OB_ABSENT) return "; several ops read it too, and a copy of it is right";
  return ob_arena_format(comparison->arena,
                         ", because op %d (%s) reads it too; a copy of it is right", reader,
                         graph->nodes[reader].op);
}

ob_diagnosis ob_test_stale_output(const ob_experiment *experiment, const ob_judge *judge,
                                  const ob_ledger *ledger) {
  // The first wrong result need not repeat an earlier one.
  if (!ledger->stale_samples || ledger->stale_samples + 1 < ledger->suspect_samples)
    return (ob_diagnosis){0};
  const ob_comparison *comparison = experiment->comparison;
  const ob_array *actual = &experiment->exhibits[0].actual[ledger->worst.tensor];
  // A few small integers repeat by chance; a float does not.
  size_t repeated = ledger->stale_samples * ob_array_count(actual);
  if (is_saturated(actual) ||
      (!ob_dtype_is_float(actual->dtype) && repeated < FEWEST_REPEATED_INTEGERS))
    return (ob_diagnosis){0};
  ob_diagnosis diagnosis = {&ob_cause_stale_output, OB_PROVEN, ob_unit_head(&ledger->unit)};
  const char *trigger =
      judge == experiment->side->shared ? name_trigger(experiment, ledger, &diagnosis.trigger) : "";
  // A kernel that computes zeros looks just like one that never writes, unless a copy is right or
  // the zero point tells them apart.
  const ob_quant *quant = &comparison->graph->tensors[ledger->worst.tensor].quant;
  if (judge != experiment->side->shared && is_blank(actual, quant)) {
    if (ob_zero_point(quant)) return (ob_diagnosis){0};
    diagnosis.confidence = OB_LIKELY;
    diagnosis.mechanism =
        "its result is all zeros whatever the input: never written, or computed so";
    return diagnosis;
  }
  diagnosis.has_trigger = *trigger && diagnosis.trigger != OB_ABSENT;
  diagnosis.mechanism =
      ob_arena_format(comparison->arena, "its result %s when the input changes%s",
                      ledger->stale_samples + 1 < ledger->samples ? "stays as it was on some runs"
                                                                  : "stays the same",
                      trigger);
  return diagnosis;
}
