#include "analysis/untouched.h"

#include <math.h>

#include "analysis/replay.h"
#include "analysis/screen.h"
#include "analysis/windows.h"

// Two sound runs are two draws of the same rounding noise, so one is rarely much worse.
static const double NOISE_MARGIN = 3;

// Beside a known fault, a change below this share of the output is not worth a search.
static const double NOTABLE_CHANGE = 0.05;

typedef struct ob_distance {
  double rms, max;
} ob_distance;

// From zero if `b` is NULL. Infinite where only one of them is finite.
static ob_distance distance(const ob_array *a, const ob_array *b) {
  size_t count = ob_array_count(a);
  if (b && count != ob_array_count(b)) return (ob_distance){INFINITY, INFINITY};
  ob_distance found = {0};
  for (size_t i = 0; i < count; i++) {
    double left = ob_array_real(a, i), right = b ? ob_array_real(b, i) : 0;
    if (!isfinite(left) && !(b && isfinite(right))) continue;
    double gap = isfinite(left) && isfinite(right) ? fabs(left - right) : INFINITY;
    found.rms += gap * gap;
    found.max = fmax(found.max, gap);
  }
  found.rms = sqrt(found.rms / (double)(count ? count : 1));
  return found;
}

static const ob_array *exact_outputs(const ob_comparison *comparison, ob_sample *sample) {
  if (comparison->has_state) return NULL;
  ob_machine *machine = ob_machine_create(comparison->model, NULL);
  const ob_array *outputs = ob_replay_run(comparison, machine, sample);
  ob_machine_destroy(machine);
  return outputs;
}

// Whether the untouched outputs are as close to the exact ones as those of the exposed run are.
static bool is_within_noise(const ob_comparison *comparison, ob_sample *sample,
                            const ob_array *untouched, const ob_array *captured) {
  const ob_array *exact = exact_outputs(comparison, sample);
  for (size_t i = 0; exact && i < comparison->graph->output_count; i++) {
    ob_distance own = distance(&untouched[i], &exact[i]),
                noise = distance(&captured[comparison->graph->outputs[i]], &exact[i]);
    if (isinf(own.max) || own.rms > NOISE_MARGIN * noise.rms || own.max > NOISE_MARGIN * noise.max)
      return false;
  }
  return exact != NULL;
}

static bool is_notable(const ob_comparison *comparison, const ob_array *untouched,
                       const ob_array *captured) {
  for (size_t i = 0; i < comparison->graph->output_count; i++)
    if (distance(&untouched[i], &captured[comparison->graph->outputs[i]]).rms >
        NOTABLE_CHANGE * distance(&untouched[i], NULL).rms)
      return true;
  return false;
}

static bool looking_changed(const ob_comparison *comparison, const ob_array *untouched,
                            const ob_array *captured) {
  for (size_t i = 0; i < comparison->graph->output_count; i++)
    if (!ob_same_bytes(&untouched[i], &captured[comparison->graph->outputs[i]])) return true;
  return false;
}

// An output that other ops read too was captured through a copy. Its op is judged again, from the
// same inputs, on what the untouched model gave. True if that finds it wrong.
static bool judge_shared_outputs(const ob_comparison *comparison, ob_side *side, ob_sample *sample,
                                 const ob_array *captured) {
  const ob_graph *graph = comparison->graph;
  const ob_array *untouched = sample->outputs[side->role];
  ob_array *values = ob_arena_copy(&sample->arena, captured, graph->tensor_count * sizeof *values);
  // If an output that nothing reads has changed as well, the trouble lies further up.
  for (size_t i = 0; i < graph->output_count; i++) {
    int32_t tensor = graph->outputs[i];
    if (ob_first_reader(graph, tensor, 0) == OB_ABSENT &&
        distance(&untouched[i], &captured[tensor]).rms >
            NOTABLE_CHANGE * distance(&captured[tensor], NULL).rms)
      return false;
    values[tensor] = untouched[i];
  }
  if (!side->shared) {
    const int32_t *producers = ob_tensor_producers(graph, &sample->arena);
    bool *included = OB_NEW(comparison->arena, bool, graph->node_count);
    for (size_t i = 0; i < graph->output_count; i++) {
      int32_t tensor = graph->outputs[i];
      const ob_array *copy = &captured[tensor];
      bool is_far = distance(&untouched[i], copy).rms > NOTABLE_CHANGE * distance(copy, NULL).rms;
      if (is_far && producers[tensor] != OB_ABSENT) included[producers[tensor]] = true;
    }
    side->shared = ob_side_judge(comparison, side, side->judge->options.captured, included);
    if (!side->shared->ledger_count) {
      ob_judge_destroy(side->shared);
      side->shared = NULL;
      return false;
    }
  }
  ob_judge_sample(side->shared, sample->index, values);
  return ob_judge_status(side->shared) == OB_STATUS_FAULT;
}

void ob_check_untouched(const ob_comparison *comparison, ob_side *side, ob_sample *sample,
                        const ob_array *captured) {
  const ob_array *untouched = sample->outputs[side->role];
  bool exposed_is_faulty = ob_judge_status(side->judge) == OB_STATUS_FAULT;
  if (captured) {
    if (!looking_changed(comparison, untouched, captured)) return;
    if (!side->repeats_differ && sample->index < comparison->sample_count) {
      ob_array *exposed = OB_NEW(&sample->arena, ob_array, comparison->graph->output_count);
      for (size_t i = 0; i < comparison->graph->output_count; i++)
        exposed[i] = captured[comparison->graph->outputs[i]];
      side->changed_by_looking++;
      side->flipped_by_looking += ob_screen_flips(comparison, exposed, untouched);
    }
    if (judge_shared_outputs(comparison, side, sample, captured) ||
        sample->index >= comparison->sample_count)
      return;
    if (exposed_is_faulty ? !is_notable(comparison, untouched, captured)
                          : is_within_noise(comparison, sample, untouched, captured))
      return;
  }
  bool is_first = !side->whole;
  if (is_first) side->whole = ob_side_judge(comparison, side, comparison->ends, NULL);
  bool was_faulty = ob_judge_status(side->whole) == OB_STATUS_FAULT;
  ob_judge_sample(side->whole, sample->index, ob_sample_ends(comparison, sample, side->role));
  bool is_faulty = ob_judge_status(side->whole) == OB_STATUS_FAULT;
  if (!captured || side->repeats_differ || comparison->has_state ||
      (exposed_is_faulty && !is_faulty))
    return;
  if (is_first || (is_faulty && !was_faulty))
    ob_windows_search(comparison, side, sample->index, captured, is_faulty);
}
