// The layers of a quantised model beside the float model's, on one sample.
#include "analysis/quant/study.h"
#include "analysis/views/shelf.h"
#include "analysis/views/track.h"

static ob_status status_of(const ob_quant_record *record, int32_t op) {
  for (size_t i = 0; i < record->finding_count; i++) {
    const ob_finding *finding = &record->findings[i].finding;
    if (finding->severity == OB_SEVERITY_FAULT && finding->op_count && finding->main_op == op)
      return OB_STATUS_FAULT;
  }
  return OB_STATUS_ROUNDING;
}

static ob_station station_of(const ob_study *study, const ob_layer *layer, const ob_runs *runs,
                             const char *sample, ob_shelf *shelf) {
  ob_arena scratch = {0};
  ob_array actual = ob_subject_reals(&study->quantised, runs->quantised, layer->tensor, &scratch);
  actual = ob_shelf_keep(shelf, &actual);
  ob_station station = {layer->main_node,
                        {layer->region.nodes, layer->region.node_count},
                        layer->tensor,
                        status_of(study->record, layer->main_node),
                        true,
                        {sample, actual},
                        {sample, actual}};
  ob_array reference = ob_subject_reals(&study->real, runs->real, layer->partner, &scratch);
  if (ob_array_count(&reference) == ob_array_count(&actual)) {
    reference = ob_reals_turn(&reference, layer->turn, &actual.shape, &scratch);
    station.accumulated.expected = ob_shelf_keep(shelf, &reference);
  }
  ob_array expected;
  ob_error *error =
      ob_layer_in_float(study, layer, runs->quantised, runs->real, &scratch, &expected);
  if (!error) station.local.expected = ob_shelf_keep(shelf, &expected);
  ob_error_destroy(error); // the layer is then shown against the float model's run alone
  ob_arena_clear(&scratch);
  return station;
}

static ob_error *add_layers(ob_views *views, ob_study *study, ob_arena *arena) {
  size_t sample = study->record->flip_count ? study->record->flips[0].sample : 0;
  ob_runs runs;
  OB_TRY(ob_study_run(study, sample, arena, &runs));
  ob_track track = {ob_role_names[OB_ROLE_TARGET], study->quantised.graph,
                    ob_samples_label(ob_study_samples(study), sample, arena),
                    OB_NEW(arena, ob_station, study->layer_count)};
  ob_shelf shelf = {arena, views->budget};
  for (const ob_layer *layer = study->layers; layer < study->layers + study->layer_count; layer++)
    if (layer->main_node != OB_ABSENT)
      track.stations[track.count++] = station_of(study, layer, &runs, track.sample, &shelf);
  ob_views_add_track(views, &track, OB_PICTURE_BYTES);
  return NULL;
}

static ob_error *add_flips(ob_views *views, const ob_study *study, ob_arena *arena) {
  const ob_quant_record *record = study->record;
  ob_samples *samples = ob_study_samples(study);
  const ob_graph *graph =
      samples == study->samples[OB_ROLE_REF] ? study->real.graph : study->quantised.graph;
  const ob_labels *labels = &study->labels;
  json_t *truths = json_object();
  json_object_set_new(views->json, "truths", truths);
  bool has_room = views->has_tensors;
  for (size_t i = 0; i < record->flip_count; i++) {
    size_t sample = record->flips[i].sample;
    int64_t truth = labels->truths && labels->rows == 1 ? labels->truths[sample] : OB_UNLABELLED;
    if (truth != OB_UNLABELLED)
      json_object_set_new(truths, ob_arena_format(arena, "%zu", sample),
                          json_pack("{sI so}", "class", (json_int_t)truth, "name",
                                    ob_json_text(labels->names ? labels->names[truth] : NULL)));
    if (has_room) {
      ob_array *inputs = OB_NEW(arena, ob_array, graph->input_count);
      OB_TRY(ob_samples_read(samples, sample, arena, inputs));
      has_room =
          ob_views_add_sample(views, sample, graph, inputs, study->options->samples.channels);
    }
    ob_arena_clear(arena);
  }
  return NULL;
}

ob_error *ob_views_add_quant(ob_study *study, void *views) {
  study->options->progress("drawing", 0, 0);
  ob_views_add_graph(views, study->quantised.graph);
  ob_arena arena = {0};
  ob_error *error = add_layers(views, study, &arena);
  if (!error) error = add_flips(views, study, &arena);
  ob_arena_clear(&arena);
  return error;
}
