// The other file's layers beside the model's, on one aligned sample.
#include <string.h>

#include "analysis/shapes.h"
#include "analysis/twin/regions.h"
#include "analysis/views/shelf.h"
#include "analysis/views/track.h"

// The model's own run from the walk's inputs.
static const ob_array *run_unaided(const ob_walk *walk, ob_machine *machine, ob_shelf *shelf) {
  const ob_graph *graph = walk->graph;
  size_t graph_index = walk->comparison->graph_index;
  ob_array *values = ob_machine_values(machine, graph_index, shelf->arena);
  for (size_t i = 0; i < graph->input_count; i++)
    values[graph->inputs[i]] = walk->computed[graph->inputs[i]];
  ob_arena scratch = {0};
  for (size_t n = 0; n < graph->node_count; n++) {
    ob_step_or_zeros(machine, graph_index, n, values, &scratch);
    ob_shelf_keep_results(shelf, graph, &graph->nodes[n], values, &scratch);
  }
  return values;
}

// The walk takes up the twin's values where the two part, so its own results differ only locally.
void ob_views_keep_twin(ob_views *views, const ob_walk *walk, size_t sample) {
  const ob_comparison *comparison = walk->comparison;
  const ob_graph *graph = walk->graph;
  ob_arena *arena = &views->arena;
  ob_arena_clear(arena);
  ob_shelf shelf = {arena, views->budget};
  ob_machine *machine = ob_machine_create(comparison->model, NULL);
  const ob_array *unaided = run_unaided(walk, machine, &shelf);

  ob_track *track = views->twin = OB_NEW(arena, ob_track, 1);
  *track = (ob_track){"twin", graph, ob_sample_label(comparison, sample),
                      OB_NEW(arena, ob_station, graph->node_count)};
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    int32_t tensor = node->output_count ? node->outputs[0] : OB_ABSENT;
    if (tensor == OB_ABSENT || !ob_walk_is_paired(walk, tensor)) continue;
    ob_arena scratch = {0};
    ob_array theirs = ob_walk_view(walk, tensor, &walk->pairs[tensor].view, &scratch);
    theirs = ob_shelf_keep(&shelf, &theirs);
    ob_arena_clear(&scratch);
    track->stations[track->count++] = (ob_station){
        (int32_t)n,
        {&comparison->node_indices[n], 1},
        tensor,
        OB_STATUS_ROUNDING,
        .local = {track->sample, theirs, ob_shelf_keep(&shelf, &walk->computed[tensor])},
        .accumulated = {track->sample, theirs, ob_shelf_keep(&shelf, &unaided[tensor])}};
  }
  ob_machine_destroy(machine);
}

static void take_parting(const ob_comparison *comparison, const ob_parting *parting,
                         ob_station *station) {
  const ob_record *record = comparison->record;
  station->status = OB_STATUS_FAULT;
  station->unit = parting->unit;
  if (strcmp(ob_sample_label(comparison, parting->error.sample), station->local.sample) != 0)
    return;
  station->allowance = parting->error.allowance;
  for (const ob_finding *finding = record->findings;
       finding < record->findings + record->finding_count; finding++)
    if (finding->error == &parting->error && ob_station_has_residue(station, &finding->residue)) {
      station->local.residue = finding->residue.values;
      station->hypothesis = finding->cause;
    }
}

ob_error *ob_views_add_twin(ob_views *views, ob_comparison *comparison, const ob_regions *regions) {
  ob_track *track = views->twin;
  for (size_t i = 0; track && i < track->count; i++) {
    const ob_parting *parting = regions->partings[track->stations[i].tensor];
    if (parting && parting->samples) take_parting(comparison, parting, &track->stations[i]);
  }
  if (track) ob_views_add_track(views, track, OB_PICTURE_BYTES / 2);
  return ob_views_add_flips(views, comparison);
}
