#include "analysis/shares.h"

#include "analysis/capture.h"
#include "analysis/groups.h"
#include "analysis/replay.h"
#include "analysis/screen.h"
#include "oracle/lifetimes.h"

enum { MOST_SAMPLES = 64, FEWEST_SAMPLES_FOR_A_FAULT = 4 };

// Each takes a run of the model, so without a limit the time would grow by the square of the ops.
enum { MOST_FINDINGS = 256 };

// One side's findings on one sample.
typedef struct ob_measure {
  ob_comparison *comparison;
  ob_sample *sample;
  const ob_array *captured;
  const ob_array *grouped;  // what the side's groups give on those values, or NULL
  const ob_choice *choices; // the other side's way of rounding
} ob_measure;

// A run in which the oracle takes over at node `start`.
typedef struct ob_ending {
  const ob_measure *measure;
  size_t start;
  bool is_grouped;
  const ob_array *outputs; // NULL if it can't
  ob_arena arena;
} ob_ending;

// Findings are measured a few at a time, since each run's outputs are kept.
enum { FINDINGS_AT_ONCE = 16 };

static bool is_known(const ob_node *node, const ob_array *values) {
  for (size_t i = 0; i < node->output_count; i++)
    if (node->outputs[i] != OB_ABSENT && !values[node->outputs[i]].data) return false;
  return true;
}

static void finish(ob_ending *ending) {
  const ob_measure *measure = ending->measure;
  size_t start = ending->start;
  const ob_comparison *comparison = measure->comparison;
  const ob_graph *graph = comparison->graph;
  ob_arena scratch = {0};
  ob_machine *machine = ob_machine_fork(comparison->machine);
  ob_array *values =
      ob_arena_copy(&scratch, measure->captured, graph->tensor_count * sizeof *values);
  for (size_t i = 0; ending->is_grouped && i < graph->nodes[start - 1].output_count; i++) {
    int32_t tensor = graph->nodes[start - 1].outputs[i];
    values[tensor] = measure->grouped[tensor];
  }
  ob_error *error = NULL;
  ob_lifetimes lifetimes = ob_lifetimes_begin(graph, &scratch);
  for (size_t n = 0; !error && n < graph->node_count; n++) {
    if (n >= start || !is_known(&graph->nodes[n], values))
      error = ob_machine_step(machine, comparison->graph_index, n, measure->choices[n], NULL,
                              values, &lifetimes.arenas[n]);
    ob_lifetimes_pass(&lifetimes, n);
  }
  ob_array *outputs = error ? NULL : OB_NEW(&ending->arena, ob_array, graph->output_count);
  for (size_t i = 0; outputs && i < graph->output_count; i++)
    outputs[i] = ob_array_copy(&ending->arena, &values[graph->outputs[i]]);
  ob_error_destroy(error);
  ob_lifetimes_end(&lifetimes);
  ob_machine_destroy(machine);
  ob_arena_clear(&scratch);
  ending->outputs = outputs;
}

static void finish_range(void *endings, size_t first, size_t count) {
  for (size_t i = first; i < first + count; i++) finish((ob_ending *)endings + i);
}

// How far the reference's prediction leads the target's.
static double lead(const ob_flip *flip, const ob_array *outputs) {
  const ob_array *scores = &outputs[flip->output];
  size_t last = flip->first + (flip->classes[OB_ROLE_REF] > flip->classes[OB_ROLE_TARGET]
                                   ? flip->classes[OB_ROLE_REF]
                                   : flip->classes[OB_ROLE_TARGET]);
  if (last >= ob_array_count(scores)) return 0;
  return ob_array_real(scores, flip->first + flip->classes[OB_ROLE_REF]) -
         ob_array_real(scores, flip->first + flip->classes[OB_ROLE_TARGET]);
}

static bool differ(const ob_comparison *comparison, const ob_array *a, const ob_array *b) {
  for (size_t i = 0; i < comparison->graph->output_count; i++)
    if (!ob_same_bytes(&a[i], &b[i])) return true;
  return false;
}

static bool is_measured(const ob_comparison *comparison, const ob_finding *finding, ob_role role) {
  if (comparison->record->verdict == OB_VERDICT_ROUNDING)
    return finding->severity == OB_SEVERITY_ROUNDING && role == OB_ROLE_TARGET;
  return finding->severity == OB_SEVERITY_FAULT && finding->side == role &&
         (finding->is_captured || finding->is_grouped);
}

static void add_effect(const ob_measure *measure, const ob_array *before, const ob_array *after,
                       ob_effect *effect) {
  const ob_comparison *comparison = measure->comparison;
  const ob_record *record = comparison->record;
  effect->samples_tried++;
  effect->samples_changed += differ(comparison, before, after);
  effect->flips += ob_screen_flips(comparison, before, after);
  for (const ob_flip *flip = record->flips; flip < record->flips + record->flip_count; flip++)
    if (flip->sample == measure->sample->index)
      effect->push += lead(flip, before) - lead(flip, after);
}

// Compares the runs that take over before and after each finding. Neighbours share one.
static void measure_some(const ob_measure *measure, ob_finding *const *findings, size_t count) {
  ob_ending endings[2 * FINDINGS_AT_ONCE];
  size_t afters[FINDINGS_AT_ONCE], runs = 0;
  for (size_t i = 0; i < count; i++) {
    const ob_finding *finding = findings[i];
    size_t end = (size_t)finding->ops[finding->op_count - 1] + 1;
    size_t first =
        finding->is_grouped ? end : (size_t)finding->ops[0]; // exposed, its ops are right
    if (!runs || endings[runs - 1].start != first || endings[runs - 1].is_grouped)
      endings[runs++] = (ob_ending){measure, first};
    afters[i] = runs;
    endings[runs++] = (ob_ending){measure, end, finding->is_grouped};
  }
  ob_replay_each(measure->comparison, runs, finish_range, endings);
  for (size_t i = 0; i < count; i++) {
    const ob_array *before = endings[afters[i] - 1].outputs, *after = endings[afters[i]].outputs;
    if (before && after) add_effect(measure, before, after, &findings[i]->effect);
  }
  for (size_t i = 0; i < runs; i++) ob_arena_clear(&endings[i].arena);
}

static void measure_findings(const ob_measure *measure, ob_role role) {
  ob_record *record = measure->comparison->record;
  ob_finding *chosen[MOST_FINDINGS];
  size_t count = 0;
  for (ob_finding *finding = record->findings;
       finding < record->findings + record->finding_count && count < MOST_FINDINGS; finding++)
    if (is_measured(measure->comparison, finding, role) &&
        (!finding->is_grouped || measure->grouped))
      chosen[count++] = finding;
  for (size_t first = 0; first < count; first += FINDINGS_AT_ONCE)
    measure_some(measure, chosen + first,
                 count - first < FINDINGS_AT_ONCE ? count - first : FINDINGS_AT_ONCE);
}

static ob_error *measure_side(ob_comparison *comparison, ob_role role, const size_t *ranking) {
  const ob_record *record = comparison->record;
  ob_side *side = &comparison->sides[role];
  size_t findings = 0;
  for (size_t i = 0; i < record->finding_count; i++)
    findings += is_measured(comparison, &record->findings[i], role);
  bool is_fault = record->verdict != OB_VERDICT_ROUNDING;
  // The first faults tell something alone, but shares of rounding only beside all the others.
  if (!findings || (findings > MOST_FINDINGS && !is_fault)) return NULL;
  // A run from the middle costs half of one, and each finding takes at most two.
  size_t affordable = ob_replay_budget(comparison) / findings,
         least = is_fault && findings <= FEWEST_SAMPLES_FOR_A_FAULT
                     ? FEWEST_SAMPLES_FOR_A_FAULT
                     : is_fault || record->samples_flipped;
  if (affordable < least) affordable = least;
  // A fault is measured against the same side's sound ops, and rounding against the other side's.
  const ob_choice *choices =
      ob_replay_plan(comparison, is_fault ? side : &comparison->sides[ob_other_role(role)]).choices;
  for (size_t i = 0, tried = 0; i < record->samples && tried < affordable && tried < MOST_SAMPLES;
       i++) {
    const ob_screened *screened = &comparison->screened[ranking[i]];
    if (is_fault ? !screened->is_judged : !screened->differs) continue;
    comparison->options->progress("measuring", tried++, 0);
    ob_sample sample;
    ob_error *error = ob_sample_read(comparison, ranking[i], &sample);
    if (!error && !side->is_exposed) error = ob_sample_run(comparison, &sample);
    ob_measure measure = {
        comparison, &sample,
        error || comparison->failure ? NULL : ob_capture_again(comparison, side, &sample), NULL,
        choices};
    if (measure.captured && side->groups)
      measure.grouped = ob_groups_run(comparison, side->groups, measure.captured, &sample.arena);
    if (measure.captured) measure_findings(&measure, role);
    ob_arena_clear(&sample.arena);
    OB_TRY(error);
  }
  return NULL;
}

ob_error *ob_measure_shares(ob_comparison *comparison, const size_t *ranking) {
  if (comparison->has_state || comparison->failure) return NULL;
  for (ob_role role = 0; role < OB_ROLES; role++) OB_TRY(measure_side(comparison, role, ranking));
  return NULL;
}
