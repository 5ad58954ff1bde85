#include "analysis/twin/pairing.h"

#include <math.h>
#include <string.h>

#include "analysis/findings.h"

static void note_output(ob_pairing *pairing, const ob_walk *walk, size_t output, ob_arena *arena) {
  ob_comparison *comparison = &pairing->comparison;
  int32_t tensor = walk->graph->outputs[output];
  ob_outlet *outlet = &pairing->outlets[output];
  const ob_view *view = ob_pair_passed_on(&walk->pairs[tensor]);
  outlet->result = view->layer == OB_ABSENT ? SIZE_MAX : ob_walk_result_of(walk, view->layer);
  if (outlet->result == SIZE_MAX) return;

  const ob_layer_result *result = &walk->layers.results[outlet->result];
  const ob_digest *theirs = &walk->layer_digests[result->layer];
  ob_array held = ob_walk_view(walk, tensor, view, arena);
  ob_digest wanted = ob_walk_digest(walk, tensor, &held, arena),
            ours = ob_walk_digest(walk, tensor, &walk->unaided[output], arena);
  outlet->view = (ob_view){result->layer, view->reorder, view->shape};
  if (result->layer != view->layer && wanted.values)
    ob_digest_reorder(theirs, &wanted, INFINITY, &outlet->view.reorder);
  if (ours.values)
    outlet->distance =
        ours.count != theirs->count
            ? INFINITY
            : fmax(outlet->distance, ob_digest_distance(theirs, &outlet->view.reorder, &ours));

  ob_twin_port_record *port = &pairing->record->outputs[output];
  if (port->other) return;
  *port = (ob_twin_port_record){port->name, OB_SAY(comparison, "%s", result->name), theirs->shape,
                                ob_reorder_moves(&outlet->view.reorder)};
  const char *name = ob_port_name(comparison->model, comparison->graph_index, tensor);
  for (size_t i = 0; i < walk->layers.result_count; i++)
    if (ob_port_names_agree(name, walk->layers.results[i].name) &&
        ob_walk_result_of(walk, walk->layers.results[i].layer) != outlet->result)
      pairing->crossed_name = OB_SAY(comparison, "%s is its %s", name, result->name);
}

void ob_pairing_note_outputs(ob_pairing *pairing, const ob_walk *walk) {
  ob_arena arena = {0};
  for (size_t i = 0; i < walk->graph->output_count; i++) note_output(pairing, walk, i, &arena);
  ob_arena_clear(&arena);
  ob_buffer spare = {0};
  for (size_t i = 0; i < walk->layers.result_count; i++) {
    size_t first = ob_walk_result_of(walk, walk->layers.results[i].layer), output = 0;
    while (output < walk->graph->output_count && pairing->outlets[output].result != first) output++;
    if (output == walk->graph->output_count)
      ob_buffer_printf(&spare, "%s%s", spare.size ? ", " : "", walk->layers.results[i].name);
  }
  if (spare.size) pairing->spare_results = ob_buffer_finish(&spare, pairing->comparison.arena);
}

void ob_pairing_note_layers(ob_pairing *pairing, const ob_walk *walk) {
  ob_comparison *comparison = &pairing->comparison;
  const ob_layers *layers = &walk->layers;
  ob_twin_layer_record *records = OB_NEW(comparison->arena, ob_twin_layer_record, layers->count);
  const bool *explained = ob_walk_explained_layers(walk, comparison->arena);
  for (size_t i = 0; i < layers->count; i++)
    records[i] = (ob_twin_layer_record){
        OB_SAY(comparison, "%s", layers->items[i].name),
        OB_SAY(comparison, "%s", layers->items[i].kind), layers->items[i].array.shape,
        explained[i] ? OB_STANDING_INSIDE : OB_STANDING_UNALIGNED, OB_ABSENT};
  for (int32_t t = 0; (size_t)t < walk->graph->tensor_count; t++) {
    int32_t node = comparison->producers[t];
    if (!ob_walk_is_paired(walk, t)) continue;
    ob_twin_layer_record *record = &records[walk->originals[walk->pairs[t].view.layer]];
    const ob_parting *parting = pairing->regions.partings[t];
    bool differs = parting && parting->samples && !parting->has_no_layer;
    if (record->standing >= OB_STANDING_ALIGNED && record->op < node) continue;
    record->op = node;
    record->standing = differs ? OB_STANDING_DIFFERS : OB_STANDING_ALIGNED;
  }
  for (size_t i = 0; i < layers->count; i++) {
    const ob_twin_layer_record *original = &records[walk->originals[i]];
    if (original == &records[i] || original->standing < OB_STANDING_ALIGNED) continue;
    records[i].standing = OB_STANDING_ALIGNED;
    records[i].op = original->op;
  }
  pairing->record->layers = records + layers->input_count;
  pairing->record->layer_count = layers->count - layers->input_count;
}
