// A station for each unit that a side's judges have. A sound one is computed once more on the
// sample that is shown, and a faulty one on the sample that its ledger has kept.
#include "analysis/groups.h"
#include "analysis/replay.h"
#include "analysis/vendor/equalising.h"
#include "analysis/vendor/vendor.h"
#include "analysis/views/tour.h"

// A vendor's layer is the float model's as the tool has fused and equalised it.
static void expect_of_layer(const ob_tour *tour, const ob_ledger *ledger, const ob_array *known,
                            ob_station *station) {
  const ob_layer *layer = ledger->layer;
  const ob_fused *head = &ledger->vendor->fusion.nodes[ob_unit_head(&layer->core)];
  ob_array *expected = &station->local.expected, *reference = &station->accumulated.expected;
  ob_arena scratch = {0};
  ob_machine *machine = ledger->vendor->machine;
  *expected = ob_tour_recompute(tour, machine, &layer->core, layer->tensor,
                                ob_tour_values(tour, machine, known, &scratch), &(ob_choice){0});
  ob_arena_clear(&scratch);
  for (size_t i = 0, count = expected->data ? ob_array_count(expected) : 0; i < count; i++) {
    double value = ob_array_real(expected, i);
    if (value < head->low || value > head->high)
      ob_array_set_real(expected, i, value < head->low ? head->low : head->high);
  }
  if (layer->gains && reference->data && !tour->comparison->sides[OB_ROLE_REF].dump) {
    *reference = ob_shelf_keep(tour->shelf, reference);
    ob_scale_channels(reference, head->filter, layer->gains);
  }
  if (!station->allowance) station->allowance = layer->closest.tally.threshold;
}

// A vendor's layer is diagnosed on its grid, and shown in real values.
static void take_residue(const ob_tour *tour, const ob_ledger *ledger, const ob_finding *finding,
                         ob_station *station) {
  const ob_residue *residue = &finding->residue;
  if (!ob_station_has_residue(station, residue)) return;
  ob_array found = {OB_FLOAT32, station->local.actual.shape, (void *)residue->values};
  float *values = ob_shelf_keep(tour->shelf, &found).data;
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
      ob_tour_recompute(tour, machine, &ledger->core, station->tensor, known, &rule->choice);
  size_t count = ob_array_count(&station->local.actual);
  if (!supposed.data || ob_array_count(&supposed) != count) return;
  ob_arena scratch = {0};
  ob_array residue = ob_array_create(&scratch, OB_FLOAT32, &supposed.shape);
  for (size_t i = 0; i < count; i++)
    ob_array_set_real(
        &residue, i,
        ob_difference(ob_array_real(&station->local.actual, i), ob_array_real(&supposed, i)));
  station->local.residue = ob_shelf_keep(tour->shelf, &residue).data;
  station->hypothesis = rule->name;
  ob_arena_clear(&scratch);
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
  if (tensor == OB_ABSENT || (tour->has_station[head] && !fault)) return;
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
  station.is_hidden = fault ? machine != tour->side->judge->machine : results != tour->captured;
  station.is_excused = ledger->faulty_samples && station.status <= OB_STATUS_ROUNDING;
  if (fault) {
    station.allowance = ledger->worst.allowance;
    station.used = ledger->total.used;
    if (station.is_hidden && !comparison->ends[tensor]) station.accumulated = (ob_plate){0};
    for (size_t i = 0; i < fault->op_count; i++) tour->has_station[fault->ops[i]] = true;
  }
  if (ledger->layer)
    expect_of_layer(tour, ledger, known, &station);
  else if (!ledger->is_refused)
    station.local.expected = ob_tour_recompute(tour, machine, &ledger->core, tensor, known, NULL);
  if (fault)
    take_residue(tour, ledger, fault, &station);
  else if (tour->has_pictures && station.status == OB_STATUS_ROUNDING && !ledger->layer)
    find_rule_residue(tour, ledger, machine, known, &station);
  ob_buffer_append(&tour->stations, &station, sizeof station);
}

static void visit_faults(ob_tour *tour, const ob_judge *judge) {
  for (size_t i = 0; judge && i < judge->ledger_count; i++) {
    const ob_ledger *ledger = &judge->ledgers[i];
    const ob_finding *fault = fault_of(tour, ledger);
    if (!fault) continue;
    ob_arena scratch = {0};
    const ob_exhibit *worst = ob_exhibits_spread(&ledger->exhibits, &scratch);
    add_station(tour, ledger, judge->machine, fault, worst->values, worst->actual);
    ob_arena_clear(&scratch);
  }
}

// What a runtime folds is shown as it really runs, and not as the ops that looking leaves.
static void visit_groups(ob_tour *tour) {
  const ob_comparison *comparison = tour->comparison;
  const ob_judge *judge = ob_groups_judge_of(tour->side);
  const ob_array *results =
      judge ? ob_groups_run(comparison, tour->side->groups, tour->captured, tour->shelf->arena)
            : NULL;
  if (!results) return;
  ob_array *known = ob_tour_values(tour, judge->machine, tour->captured, &tour->sample->arena);
  for (size_t i = 0; i < judge->ledger_count; i++) {
    const ob_ledger *ledger = &judge->ledgers[i];
    if (!ob_ledger_is_folded(comparison, ledger, ob_unit_head(&ledger->unit))) continue;
    add_station(tour, ledger, judge->machine, NULL, known, results);
    for (size_t member = 0; member < ledger->unit.node_count; member++)
      tour->has_station[ledger->unit.nodes[member]] = true;
  }
}

// Moves the machine's variables on, and gives `known` the handles that no side shows.
static void apply_effects(const ob_tour *tour, ob_machine *machine, const ob_unit *unit,
                          ob_array *known) {
  const ob_graph *graph = tour->comparison->graph;
  const ob_node *head = &graph->nodes[ob_unit_head(unit)];
  bool has_run = head->callee_count || ob_node_has_effects(graph, head);
  for (size_t i = 0; has_run && i < unit->node_count; i++)
    has_run = ob_tour_step(tour, machine, unit->nodes[i], (ob_choice){NULL, tour->profile}, known,
                           &tour->sample->arena);
  for (size_t i = 0; i < head->output_count; i++)
    if (head->outputs[i] != OB_ABSENT && tour->captured[head->outputs[i]].data)
      known[head->outputs[i]] = tour->captured[head->outputs[i]];
}

static void visit_units(ob_tour *tour) {
  const ob_judge *judge = tour->side->judge;
  ob_machine *machine = ob_tour_machine(tour, ob_machine_model(judge->machine));
  ob_array *known = ob_tour_values(tour, machine, tour->captured, &tour->sample->arena);
  for (size_t i = 0; i < judge->ledger_count; i++) {
    add_station(tour, &judge->ledgers[i], machine, NULL, known, tour->captured);
    if (tour->comparison->has_state) apply_effects(tour, machine, &judge->ledgers[i].core, known);
  }
  ob_machine_destroy(machine);
}

void ob_tour_side(ob_views *views, const ob_comparison *comparison, ob_sample *sample, ob_role role,
                  const ob_array *const captured[OB_ROLES], size_t bytes) {
  const ob_side *side = &comparison->sides[role], *other = &comparison->sides[ob_other_role(role)];
  ob_arena arena = {0};
  ob_shelf shelf = {&arena, views->budget};
  ob_tour tour = {
      comparison,
      side,
      sample,
      captured[role],
      .choices = ob_replay_plan(comparison, other).choices,
      ob_side_profile(side),
      OB_NEW(&sample->arena, bool, comparison->graph->node_count),
      &shelf,
      views->has_tensors,
      {ob_role_names[role], comparison->graph, ob_sample_label(comparison, sample->index)}};
  tour.reference = ob_tour_reference(&tour, captured[other->role]);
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
  ob_arena_clear(&arena);
}
