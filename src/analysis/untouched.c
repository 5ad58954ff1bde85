#include "analysis/untouched.h"

#include <math.h>

#include "analysis/distance.h"
#include "analysis/groups.h"
#include "analysis/replay.h"
#include "analysis/screen.h"
#include "analysis/windows.h"

// Two sound runs are two draws of the same rounding noise, so one is rarely much worse.
static const double NOISE_MARGIN = 3;

// Beside a known fault, a change below this share of the output is not worth a search.
static const double NOTABLE_CHANGE = 0.05;

// An optimiser's fused kernels have roundings of their own. In float32 that is all that a change
// of this many times the exposed run's error can be.
static const double FUSED_NOISE_MARGIN = 16, FLOAT32_NOISE = 0x1p-16;

// How the untouched outputs compare with those of the exposed run.
typedef struct ob_change {
  bool is_noise;
  double threshold; // a relative change between that of rounding and the one seen
} ob_change;

static const ob_array *exact_outputs(const ob_comparison *comparison, ob_sample *sample) {
  const ob_side *ref = &comparison->sides[OB_ROLE_REF];
  if (comparison->has_state) return NULL;
  if (ob_side_is_standard(ref) && !ref->spec.profile && comparison->graph->output_count)
    return sample->outputs[OB_ROLE_REF][0].data ? sample->outputs[OB_ROLE_REF] : NULL;
  ob_machine *machine = ob_machine_fork(comparison->machine);
  const ob_array *outputs = ob_replay_run(comparison, machine, sample);
  ob_machine_destroy(machine);
  return outputs;
}

static bool is_as_close(const ob_array *untouched, const ob_array *exposed, const ob_array *exact) {
  ob_distance own = ob_distance_between(untouched, exact),
              noise = ob_distance_between(exposed, exact);
  return !isinf(own.max) && own.rms <= NOISE_MARGIN * noise.rms &&
         own.max <= NOISE_MARGIN * noise.max;
}

// Whether the untouched outputs are as close to the exact ones as those of the exposed run are.
static ob_change measure_change(const ob_comparison *comparison, const ob_side *side,
                                ob_sample *sample, const ob_array *captured) {
  const ob_array *exact = exact_outputs(comparison, sample),
                 *untouched = sample->outputs[side->role];
  ob_change change = {exact != NULL};
  for (size_t i = 0; exact && i < comparison->graph->output_count; i++) {
    const ob_array *exposed = &captured[comparison->graph->outputs[i]];
    if (!side->spec.has_optimiser || !ob_dtype_is_float(exact[i].dtype)) {
      change.is_noise &= is_as_close(&untouched[i], exposed, &exact[i]);
      continue;
    }
    double own = ob_relative_change(&untouched[i], &exact[i], true);
    double noise = fmax(ob_relative_change(exposed, &exact[i], true),
                        ob_float_roundoff(ob_dtypes[exact[i].dtype].format));
    if (own <= noise * (noise < FLOAT32_NOISE ? FUSED_NOISE_MARGIN : NOISE_MARGIN) && !isinf(own))
      continue;
    double threshold = sqrt(fmin(own, 1) * fmin(noise, 1));
    if (!change.threshold || threshold < change.threshold) change.threshold = threshold;
    change.is_noise = false;
  }
  return change;
}

static bool is_notable(const ob_array *untouched, const ob_array *exposed) {
  return ob_relative_change(untouched, exposed, false) > NOTABLE_CHANGE;
}

static bool any_is_notable(const ob_comparison *comparison, const ob_array *untouched,
                           const ob_array *captured) {
  for (size_t i = 0; i < comparison->graph->output_count; i++)
    if (is_notable(&untouched[i], &captured[comparison->graph->outputs[i]])) return true;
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
    if (comparison->readers[tensor] == 1 && is_notable(&untouched[i], &captured[tensor]))
      return false;
    values[tensor] = untouched[i];
  }
  if (!side->shared) {
    const int32_t *producers = comparison->producers;
    bool *included = OB_NEW(comparison->arena, bool, graph->node_count);
    for (size_t i = 0; i < graph->output_count; i++) {
      int32_t tensor = graph->outputs[i];
      if (is_notable(&untouched[i], &captured[tensor]) && producers[tensor] != OB_ABSENT)
        included[producers[tensor]] = true;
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
  const ob_judge *groups = ob_groups_judge_of(side);
  bool exposed_is_faulty = ob_judge_status(side->judge) == OB_STATUS_FAULT;
  ob_change change = {0};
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
    if (groups && ob_judge_status(groups) == OB_STATUS_FAULT) return;
    if (!exposed_is_faulty) change = measure_change(comparison, side, sample, captured);
    if (exposed_is_faulty ? !any_is_notable(comparison, untouched, captured) : change.is_noise)
      return;
    if (exposed_is_faulty && side->spec.has_optimiser)
      change.threshold = NOTABLE_CHANGE / NOISE_MARGIN;
  }
  bool is_first = !side->whole;
  if (is_first) side->whole = ob_side_judge(comparison, side, comparison->ends, NULL);
  bool was_faulty = ob_judge_status(side->whole) == OB_STATUS_FAULT;
  ob_judge_sample(side->whole, sample->index, ob_sample_ends(comparison, sample, side->role));
  bool is_faulty = ob_judge_status(side->whole) == OB_STATUS_FAULT;
  if (!captured || side->repeats_differ || comparison->has_state ||
      (exposed_is_faulty && !is_faulty))
    return;
  // Between quantised groups any change grows to a step, so its size tells nothing.
  bool is_news = (is_first && !groups) || (is_faulty && !was_faulty);
  if (!is_news) return;
  if (change.threshold && !groups &&
      (ob_windows_search(comparison, side, sample->index, captured, change.threshold) ||
       !is_faulty))
    return;
  ob_windows_search(comparison, side, sample->index, captured, is_faulty ? OB_ONLY_FAULTS : 0);
}
