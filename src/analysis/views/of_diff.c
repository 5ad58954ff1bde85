// A diff's views: which sample is shown, of which sides, and the samples that flip.
#include "analysis/capture.h"
#include "analysis/views/tour.h"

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
  size_t tracks = 0, bytes = views->twin ? OB_PICTURE_BYTES / 2 : OB_PICTURE_BYTES;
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
      ob_tour_side(views, comparison, sample, role, captured, bytes / tracks);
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
