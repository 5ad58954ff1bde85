// A diff's tracks. Each judged unit is computed once more on one sample, and a faulty one on the
// sample that its ledger has kept.
#include <math.h>

#include "analysis/capture.h"
#include "analysis/groups.h"
#include "analysis/replay.h"
#include "analysis/vendor/equalising.h"
#include "analysis/vendor/vendor.h"
#include "analysis/views/track.h"

// One side, on the sample that is shown.
typedef struct ob_tour {
  const ob_comparison *comparison;
  const ob_side *side;
  ob_sample *sample;
  const ob_array *captured;  // per tensor; NULL if the side no longer runs
  const ob_array *reference; // per tensor: the other side's own run
  const ob_choice *choices;  // per node: how the other side rounds
  const ob_profile *profile; // how this side does
  bool *has_station;         // per node
  ob_track track;
  ob_buffer stations;
} ob_tour;

// The first fault's worst sample, or else the judged one that differs most.
static size_t sample_to_show(const ob_comparison *comparison) {
  const ob_record *record = comparison->record;
  if (comparison->has_state) return 0;
  for (size_t i = 0; i < record->finding_count; i++)
    if (record->findings[i].error && record->findings[i].error->sample < comparison->sample_count)
      return record->findings[i].error->sample;
  const ob_screened *screened = comparison->screened, *best = screened;
  for (const ob_screened *at = screened; at < screened + comparison->sample_count; at++)
    if (at->is_judged && (!best->is_judged || at->flips > best->flips ||
                          (at->flips == best->flips && at->distance > best->distance)))
      best = at;
  return (size_t)(best - screened);
}

// A live side with state goes on from where its judge is; a recorded one starts again.
static ob_machine *machine_for(const ob_tour *tour, const ob_model *model) {
  const ob_side *side = tour->side;
  return tour->comparison->has_state && !side->dump && !side->playback
             ? ob_machine_fork(side->judge->machine)
             : ob_machine_create(model, NULL);
}

static ob_array *values_over(const ob_tour *tour, ob_machine *machine, const ob_array *known,
                             ob_arena *arena) {
  const ob_graph *graph = tour->comparison->graph;
  ob_array *values = ob_machine_values(machine, tour->comparison->graph_index, arena);
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (known[t].data && !values[t].data) values[t] = known[t];
  return values;
}

static bool step(const ob_tour *tour, ob_machine *machine, int32_t node, ob_choice choice,
                 ob_array *values, ob_arena *arena) {
  ob_error *error = ob_machine_step(machine, tour->comparison->graph_index, (size_t)node, choice,
                                    NULL, values, arena);
  bool has_run = !error;
  ob_error_destroy(error);
  return has_run;
}

// The other side's tensors where it shows them, and otherwise the oracle's, rounding as it does.
static const ob_array *run_reference(const ob_tour *tour, const ob_array *shown) {
  const ob_graph *graph = tour->comparison->graph;
  ob_arena *arena = &tour->sample->arena;
  ob_machine *machine = machine_for(tour, tour->comparison->model);
  ob_array *values =
      values_over(tour, machine, ob_sample_values(tour->comparison, tour->sample), arena);
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    bool is_shown = shown && node->output_count && !ob_node_has_effects(graph, node), is_fed = true;
    for (size_t i = 0; is_shown && i < node->output_count; i++)
      is_shown = node->outputs[i] == OB_ABSENT || shown[node->outputs[i]].data;
    for (size_t i = 0; i < node->input_count; i++)
      is_fed &= node->inputs[i] == OB_ABSENT || values[node->inputs[i]].data;
    if (is_fed && !is_shown) step(tour, machine, (int32_t)n, tour->choices[n], values, arena);
    for (size_t i = 0; shown && i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT && shown[node->outputs[i]].data)
        values[node->outputs[i]] = shown[node->outputs[i]];
  }
  ob_machine_destroy(machine);
  return values;
}

// The unit's result from `values`, which are left as they were. With a NULL `choice` it rounds as
// the other side does.
static ob_array recompute(const ob_tour *tour, const ob_machine *start, const ob_unit *unit,
                          int32_t tensor, ob_array *values, const ob_choice *choice) {
  const ob_graph *graph = &ob_machine_model(start)->graphs[tour->comparison->graph_index];
  ob_arena scratch = {0};
  ob_machine *machine = ob_machine_fork(start);
  ob_array **saved = OB_NEW(&scratch, ob_array *, unit->node_count);
  size_t steps = 0;
  bool has_run = true;
  for (; has_run && steps < unit->node_count; steps++) {
    int32_t n = unit->nodes[steps];
    const ob_node *node = &graph->nodes[n];
    saved[steps] = OB_NEW(&scratch, ob_array, node->output_count);
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) saved[steps][i] = values[node->outputs[i]];
    has_run = step(tour, machine, n, choice ? *choice : tour->choices[n], values, &scratch);
  }
  ob_array result = has_run ? ob_array_copy(&tour->sample->arena, &values[tensor]) : (ob_array){0};
  while (steps--) {
    const ob_node *node = &graph->nodes[unit->nodes[steps]];
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) values[node->outputs[i]] = saved[steps][i];
  }
  ob_machine_destroy(machine);
  ob_arena_clear(&scratch);
  return result;
}

// A vendor's layer is the float model's as the tool has fused and equalised it.
static void expect_of_layer(const ob_tour *tour, const ob_ledger *ledger, const ob_array *known,
                            ob_station *station) {
  const ob_layer *layer = ledger->layer;
  const ob_fused *head = &ledger->vendor->fusion.nodes[ob_unit_head(&layer->core)];
  ob_array *expected = &station->local.expected, *reference = &station->accumulated.expected;
  ob_arena scratch = {0};
  ob_machine *machine = ledger->vendor->machine;
  *expected = recompute(tour, machine, &layer->core, layer->tensor,
                        values_over(tour, machine, known, &scratch), &(ob_choice){0});
  ob_arena_clear(&scratch);
  for (size_t i = 0, count = expected->data ? ob_array_count(expected) : 0; i < count; i++) {
    double value = ob_array_real(expected, i);
    if (value < head->low || value > head->high)
      ob_array_set_real(expected, i, value < head->low ? head->low : head->high);
  }
  if (layer->gains && reference->data && !tour->comparison->sides[OB_ROLE_REF].dump) {
    *reference = ob_array_copy(&tour->sample->arena, reference);
    ob_scale_channels(reference, head->filter, layer->gains);
  }
  if (!station->allowance) station->allowance = layer->closest.tally.threshold;
}

// A vendor's layer is diagnosed on its grid, and shown in real values.
static void take_residue(const ob_tour *tour, const ob_ledger *ledger, const ob_finding *finding,
                         ob_station *station) {
  const ob_residue *residue = &finding->residue;
  if (!ob_station_has_residue(station, residue)) return;
  float *values =
      ob_arena_copy(&tour->sample->arena, residue->values, residue->count * sizeof *values);
  for (size_t i = 0; ledger->layer && residue->is_in_steps && i < residue->count; i++)
    values[i] *= (float)ledger->vendor->lattices[station->tensor].step;
  station->local.residue = values;
  station->hypothesis = finding->cause;
}

static void find_rule_residue(const ob_tour *tour, const ob_ledger *ledger,
                              const ob_machine *machine, ob_array *known, ob_station *station) {
  const ob_hypothesis *rule = ob_ledger_explain(ledger, tour->profile);
  if (!rule || rule->precision || rule->is_envelope ||
      (rule == ledger->hypotheses && rule->fit != OB_FIT_BITS))
    return;
  ob_array supposed =
      recompute(tour, machine, &ledger->core, station->tensor, known, &rule->choice);
  size_t count = ob_array_count(&station->local.actual);
  if (!supposed.data || ob_array_count(&supposed) != count) return;
  ob_array residue = ob_array_create(&tour->sample->arena, OB_FLOAT32, &supposed.shape);
  for (size_t i = 0; i < count; i++)
    ob_array_set_real(
        &residue, i,
        ob_difference(ob_array_real(&station->local.actual, i), ob_array_real(&supposed, i)));
  station->local.residue = residue.data;
  station->hypothesis = rule->name;
}

static const ob_finding *fault_of(const ob_tour *tour, const ob_ledger *ledger) {
  const ob_record *record = tour->comparison->record;
  for (size_t i = 0; ledger->exhibits.count && i < record->finding_count; i++) {
    const ob_finding *finding = &record->findings[i];
    const ob_error_shape *error = finding->error;
    if (finding->side == tour->side->role && error && error->tensor == ledger->worst.tensor &&
        error->sample == ledger->worst.sample && error->outside == ledger->worst.outside)
      return finding;
  }
  return NULL;
}

static int32_t result_of(const ob_tour *tour, const ob_ledger *ledger, const ob_array *results) {
  if (ledger->layer) return ledger->layer->tensor;
  const ob_node *head = &tour->comparison->graph->nodes[ob_unit_head(&ledger->unit)];
  for (size_t i = 0; i < head->output_count; i++)
    if (head->outputs[i] != OB_ABSENT && results[head->outputs[i]].data) return head->outputs[i];
  return OB_ABSENT;
}

// The outputs are those of the untouched model, which has the faults that looking hides.
static ob_array outcome_of(const ob_tour *tour, int32_t tensor) {
  const ob_graph *graph = tour->comparison->graph;
  const ob_array *outputs = tour->sample->outputs[tour->side->role];
  for (size_t i = 0; i < graph->output_count; i++)
    if (graph->outputs[i] == tensor && outputs[i].data) return outputs[i];
  return tour->captured ? tour->captured[tensor] : (ob_array){0};
}

// `fault` is the ledger's finding, and then the values are of its worst sample; or NULL.
static void add_station(ob_tour *tour, const ob_ledger *ledger, const ob_machine *machine,
                        const ob_finding *fault, ob_array *known, const ob_array *results) {
  const ob_comparison *comparison = tour->comparison;
  int32_t head = ob_unit_head(&ledger->unit);
  int32_t tensor = fault ? ledger->worst.tensor : result_of(tour, ledger, results);
  if (tensor == OB_ABSENT || tour->has_station[head]) return;
  tour->has_station[head] = true;
  int32_t op = ob_ledger_is_folded(comparison, ledger, head) ? comparison->folds[head].op : head;
  if (ledger->layer) op = ob_unit_head(&ledger->layer->core);
  if (fault) op = fault->main_op;
  tour->has_station[op] = true;
  ob_station station = {
      op,
      ledger->unit,
      tensor,
      fault ? OB_STATUS_FAULT : comparison->record->ops[op].status,
      .local = {fault ? ob_sample_label(comparison, ledger->worst.sample) : tour->track.sample,
                results[tensor]},
      .accumulated = {tour->track.sample, outcome_of(tour, tensor), tour->reference[tensor]},
  };
  if (fault) {
    station.allowance = ledger->worst.allowance;
    station.used = ledger->total.used;
    station.is_hidden = machine != tour->side->judge->machine;
  }
  if (ledger->layer)
    expect_of_layer(tour, ledger, known, &station);
  else if (!ledger->is_refused)
    station.local.expected = recompute(tour, machine, &ledger->core, tensor, known, NULL);
  if (fault)
    take_residue(tour, ledger, fault, &station);
  else if (station.status == OB_STATUS_ROUNDING && !ledger->layer)
    find_rule_residue(tour, ledger, machine, known, &station);
  ob_buffer_append(&tour->stations, &station, sizeof station);
}

static void visit_faults(ob_tour *tour, const ob_judge *judge) {
  for (size_t i = 0; judge && i < judge->ledger_count; i++) {
    const ob_ledger *ledger = &judge->ledgers[i];
    const ob_finding *fault = fault_of(tour, ledger);
    if (!fault) continue;
    const ob_exhibit *exhibit = &ledger->exhibits.items[0];
    add_station(tour, ledger, judge->machine, fault, exhibit->values, exhibit->actual);
  }
}

// What a runtime folds is shown as it really runs, and not as the ops that looking leaves.
static void visit_groups(ob_tour *tour) {
  const ob_comparison *comparison = tour->comparison;
  const ob_judge *judge = ob_groups_judge_of(tour->side);
  const ob_array *results =
      judge ? ob_groups_run(comparison, tour->side->groups, tour->captured, &tour->sample->arena)
            : NULL;
  if (!results) return;
  ob_array *known = values_over(tour, judge->machine, tour->captured, &tour->sample->arena);
  for (size_t i = 0; i < judge->ledger_count; i++) {
    const ob_ledger *ledger = &judge->ledgers[i];
    if (!ob_ledger_is_folded(comparison, ledger, ob_unit_head(&ledger->unit))) continue;
    add_station(tour, ledger, judge->machine, NULL, known, results);
    for (size_t member = 0; member < ledger->unit.node_count; member++)
      tour->has_station[ledger->unit.nodes[member]] = true;
  }
}

static void visit_units(ob_tour *tour) {
  const ob_comparison *comparison = tour->comparison;
  const ob_judge *judge = tour->side->judge;
  ob_arena *arena = &tour->sample->arena;
  ob_machine *machine = machine_for(tour, ob_machine_model(judge->machine));
  ob_array *known = values_over(tour, machine, tour->captured, arena);
  for (size_t i = 0; i < judge->ledger_count; i++) {
    const ob_ledger *ledger = &judge->ledgers[i];
    add_station(tour, ledger, machine, NULL, known, tour->captured);
    const ob_node *head = &comparison->graph->nodes[ob_unit_head(&ledger->unit)];
    if (!comparison->has_state ||
        !(head->callee_count || ob_node_has_effects(comparison->graph, head)))
      continue;
    ob_array *values = values_over(tour, machine, known, arena); // the variables move on
    for (size_t member = 0; member < ledger->core.node_count; member++)
      if (!step(tour, machine, ledger->core.nodes[member], (ob_choice){NULL, tour->profile}, values,
                arena))
        break;
  }
  ob_machine_destroy(machine);
}

static void add_track(ob_views *views, ob_comparison *comparison, ob_sample *sample, ob_role role,
                      const ob_array *const captured[OB_ROLES], size_t bytes) {
  const ob_side *side = &comparison->sides[role], *other = &comparison->sides[ob_other_role(role)];
  ob_tour tour = {
      comparison,
      side,
      sample,
      captured[role],
      .choices = ob_replay_plan(comparison, other).choices,
      ob_side_profile(side),
      OB_NEW(&sample->arena, bool, comparison->graph->node_count),
      {ob_role_names[role], comparison->graph, ob_sample_label(comparison, sample->index)}};
  tour.reference = run_reference(&tour, captured[other->role]);
  const ob_judge *judges[] = {side->judge, side->shared, ob_groups_judge_of(side), side->whole};
  for (size_t i = 0; i < OB_COUNT(judges); i++) visit_faults(&tour, judges[i]);
  for (size_t i = 0; i < side->window_count; i++) visit_faults(&tour, side->windows[i]);
  if (tour.captured) {
    visit_groups(&tour);
    visit_units(&tour);
  }
  tour.track.stations = (ob_station *)tour.stations.data;
  tour.track.count = tour.stations.size / sizeof(ob_station);
  ob_views_add_track(views, &tour.track, bytes);
  ob_buffer_clear(&tour.stations);
}

static bool has_track(const ob_comparison *comparison, ob_role role) {
  const ob_record *record = comparison->record;
  bool is_of_interest = role == OB_ROLE_TARGET;
  for (size_t i = 0; i < record->finding_count; i++)
    is_of_interest |= record->findings[i].error && record->findings[i].side == role;
  return is_of_interest && comparison->sides[role].judge;
}

// An untouched model with state has run past its judge if some samples were only screened.
static bool can_capture(const ob_comparison *comparison, const ob_side *side) {
  return side->judge && (!comparison->has_state || side->dump || side->is_exposed ||
                         comparison->record->samples_judged == comparison->sample_count);
}

static void add_tracks(ob_views *views, ob_comparison *comparison, ob_sample *sample) {
  const ob_array *captured[OB_ROLES] = {0};
  size_t tracks = views->twin != NULL;
  for (ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++) {
    if (can_capture(comparison, side))
      captured[side->role] = ob_capture_again(comparison, side, sample);
    // Its state is not the exposed run's.
    if (comparison->has_state && side->is_exposed)
      for (size_t i = 0; i < comparison->graph->output_count; i++)
        sample->outputs[side->role][i].data = NULL;
    tracks += has_track(comparison, side->role);
  }
  for (ob_role role = 0; role < OB_ROLES; role++)
    if (has_track(comparison, role))
      add_track(views, comparison, sample, role, captured, OB_PICTURE_BYTES / tracks);
}

ob_error *ob_views_add_flips(ob_views *views, ob_comparison *comparison) {
  const ob_record *record = comparison->record;
  json_object_clear(json_object_get(views->json, "samples"));
  bool has_room = views->has_tensors;
  for (size_t i = 0; has_room && i < record->flip_count; i++) {
    ob_sample sample;
    ob_error *error = ob_sample_read(comparison, record->flips[i].sample, &sample);
    if (!error)
      has_room = ob_views_add_sample(views, sample.index, comparison->graph, sample.inputs,
                                     comparison->options->samples.channels);
    ob_arena_clear(&sample.arena);
    OB_TRY(error);
  }
  return NULL;
}

ob_error *ob_views_add_diff(ob_views *views, ob_comparison *comparison) {
  comparison->options->progress("drawing", 0, 0);
  ob_views_add_graph(views, comparison->graph);
  ob_sample sample;
  ob_error *error = ob_sample_read(comparison, sample_to_show(comparison), &sample);
  if (!error) error = ob_sample_run(comparison, &sample);
  if (!error) add_tracks(views, comparison, &sample);
  ob_arena_clear(&sample.arena);
  OB_TRY(error);
  return ob_views_add_flips(views, comparison);
}
