// `output-order`: the right tensors, under each other's names.
#include <math.h>

#include "analysis/behaviours/behaviours.h"
#include "base/float_format.h"

// Two one-valued tensors would fit in each other's place by chance, and so would lone round
// numbers, such as a floor's or a clamp's. Lone floats with more digits would not.
static bool is_telling(const ob_array *array) {
  size_t count = ob_array_count(array);
  if (count == 1 && ob_dtype_is_float(array->dtype)) {
    double value = ob_array_real(array, 0);
    return isfinite(value) && ob_float_round(&ob_bf16, value) != value;
  }
  for (size_t i = 1; i < count; i++)
    if (ob_array_real(array, i) != ob_array_real(array, 0)) return true;
  return false;
}

static bool is_listed(const int32_t *tensors, size_t count, int32_t tensor) {
  for (size_t i = 0; i < count; i++)
    if (tensors[i] == tensor) return true;
  return false;
}

static bool can_replace(const ob_array *own, const ob_array *other) {
  return own->data && other->data && own->dtype == other->dtype && is_telling(other) &&
         !ob_same_bytes(own, other);
}

// Whether the unit's right result is what the backend gave as the output `other`.
static bool comes_out_as(const ob_experiment *experiment, const ob_ledger *ledger, int32_t other,
                         ob_arena *arena) {
  int32_t own = ledger->worst.tensor;
  size_t size = experiment->comparison->graph->tensor_count * sizeof(ob_array);
  for (size_t i = 0; i < ledger->exhibits.count; i++) {
    ob_exhibit exhibit = experiment->exhibits[i];
    ob_array candidate = ob_exhibits_output(&ledger->exhibits, i, other);
    if (!candidate.data || !is_telling(&candidate)) return false;
    exhibit.actual = ob_arena_copy(arena, exhibit.actual, size);
    for (size_t t = 0; t < size / sizeof(ob_array); t++) exhibit.actual[t].data = NULL;
    exhibit.actual[own] = candidate;
    if (ob_experiment_judge(experiment, &exhibit) > OB_STATUS_ROUNDING) return false;
  }
  return true;
}

// Whether the unit is right once it reads the input `other` in place of `own`, and the reverse.
static bool reads_swapped(const ob_experiment *experiment, const ob_ledger *ledger, int32_t own,
                          int32_t other, ob_arena *arena) {
  for (size_t i = 0; i < ledger->exhibits.count; i++) {
    ob_exhibit exhibit = experiment->exhibits[i];
    const ob_array *values = exhibit.values;
    if (!can_replace(&values[own], &values[other]) ||
        ob_array_count(&values[own]) != ob_array_count(&values[other]) ||
        !is_telling(&exhibit.actual[ledger->worst.tensor]))
      return false;
    exhibit.values =
        ob_arena_copy(arena, values, experiment->comparison->graph->tensor_count * sizeof *values);
    exhibit.values[own].data = values[other].data;
    exhibit.values[other].data = values[own].data;
    if (ob_experiment_judge(experiment, &exhibit) > OB_STATUS_ROUNDING) return false;
  }
  return true;
}

// One op that reads both may as well have its own operands reversed, which is a kernel's defect.
static bool can_show_swap(const ob_graph *graph, const ob_unit *unit, int32_t own, int32_t other) {
  bool reads_own = false;
  for (size_t i = 0; i < unit->node_count; i++) {
    const ob_node *node = &graph->nodes[unit->nodes[i]];
    if (!is_listed(node->inputs, node->input_count, own)) continue;
    if (is_listed(node->inputs, node->input_count, other)) return false;
    reads_own = true;
  }
  return reads_own;
}

static bool is_blamed(const ob_judge *judge, const ob_graph *graph, int32_t tensor) {
  for (const ob_ledger *ledger = judge->ledgers; ledger < judge->ledgers + judge->ledger_count;
       ledger++) {
    const ob_node *head = &graph->nodes[ob_unit_head(&ledger->unit)];
    if (ledger->faulty_samples && is_listed(head->outputs, head->output_count, tensor)) return true;
  }
  return false;
}

static const char *find_swap(const ob_experiment *experiment, const ob_judge *judge,
                             const ob_ledger *ledger, ob_arena *arena) {
  const ob_comparison *comparison = experiment->comparison;
  const ob_graph *graph = comparison->graph;
  int32_t own = ledger->worst.tensor;
  for (size_t i = 0; i < graph->output_count && is_listed(graph->outputs, graph->output_count, own);
       i++)
    if (graph->outputs[i] != own && is_blamed(judge, graph, graph->outputs[i]) &&
        comes_out_as(experiment, ledger, graph->outputs[i], arena))
      return ob_arena_format(comparison->arena, "its result comes back as the output %s",
                             ob_tensor_label(comparison, graph->outputs[i]));
  for (size_t i = 0; i < graph->input_count; i++)
    for (size_t j = 0; j < graph->input_count; j++)
      if (can_show_swap(graph, &ledger->unit, graph->inputs[i], graph->inputs[j]) &&
          reads_swapped(experiment, ledger, graph->inputs[i], graph->inputs[j], arena))
        return ob_arena_format(comparison->arena, "it is given the input %s in place of %s",
                               ob_tensor_label(comparison, graph->inputs[j]),
                               ob_tensor_label(comparison, graph->inputs[i]));
  return NULL;
}

ob_diagnosis ob_test_output_order(const ob_experiment *experiment, const ob_judge *judge,
                                  const ob_ledger *ledger) {
  ob_arena arena = {0};
  const char *mechanism = find_swap(experiment, judge, ledger, &arena);
  ob_arena_clear(&arena);
  if (!mechanism) return (ob_diagnosis){0};
  return (ob_diagnosis){&ob_cause_output_order, OB_PROVEN, ob_unit_head(&ledger->unit), mechanism};
}
