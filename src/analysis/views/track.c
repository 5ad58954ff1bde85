#include "analysis/views/track.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/values.h"
#include "base/spill.h"

// The bytes that one station's pictures get at least and at most, and its weight in between.
static const struct {
  size_t least, most, weight;
} rations[] = {[OB_STATUS_EXACT] = {6000, 60000, 1},
               [OB_STATUS_ROUNDING] = {10000, 160000, 3},
               [OB_STATUS_UNCHECKED] = {10000, 160000, 3},
               [OB_STATUS_FAULT] = {16000, 500000, 60}};

typedef struct ob_entry {
  const ob_station *station;
  json_t *json;
  double local, accumulated;
} ob_entry;

static bool has_values(const ob_plate *plate) {
  return plate->actual.data && ob_dtype_is_numeric(plate->actual.dtype) &&
         ob_array_count(&plate->actual);
}

static void settle(ob_plate *plate) {
  if (!has_values(plate)) plate->actual.data = NULL;
  if (plate->actual.data && plate->expected.data && ob_dtype_is_numeric(plate->expected.dtype) &&
      ob_array_count(&plate->expected) == ob_array_count(&plate->actual))
    plate->actual.shape = plate->expected.shape;
  else
    plate->expected.data = NULL;
}

// The differences' root mean square, as a share of the expected values'. NaN if it is not known.
static double relative_error(const ob_plate *plate, double zero) {
  if (!plate->expected.data) return NAN;
  double signal = 0, noise = 0;
  for (size_t i = 0, count = ob_array_count(&plate->actual); i < count; i++) {
    double expected = ob_array_real(&plate->expected, i);
    double error = ob_badness(ob_difference(ob_array_real(&plate->actual, i), expected));
    noise += error * error;
    if (isfinite(expected)) signal += (expected - zero) * (expected - zero);
  }
  return noise == 0 ? 0 : signal > 0 && isfinite(noise) ? sqrt(noise / signal) : INFINITY;
}

static json_t *error_json(double error) {
  return isinf(error) ? json_string("Infinity") : ob_json_real(error);
}

static void note_zero(const ob_graph *graph, const ob_node *node, const ob_link *link,
                      int32_t tensor, double *zeros) {
  int32_t parameter = ob_node_input(node, link->zero_point);
  if (tensor == OB_ABSENT || parameter == OB_ABSENT) return;
  ob_array points = ob_tensor_array(&graph->tensors[parameter]);
  if (points.data && ob_dtype_is_integer(points.dtype) && ob_array_count(&points))
    zeros[tensor] = ob_array_real(&points, 0);
}

// Per tensor: the stored value of real 0, whether the tensor states it or the ops around it do.
static double *zeros_of(const ob_graph *graph, ob_arena *arena) {
  double *zeros = OB_NEW(arena, double, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (graph->tensors[t].quant.count) zeros[t] = (double)graph->tensors[t].quant.zero_points[0];
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    for (size_t i = 0; node->results && i < node->output_count; i++)
      note_zero(graph, node, &node->results[i], node->outputs[i], zeros);
    for (size_t i = 0; node->operands && i < node->operand_count; i++)
      note_zero(graph, node, &node->operands[i], ob_operand_tensor(node, i), zeros);
  }
  return zeros;
}

static ob_entry measure(const ob_graph *graph, const double *zeros, ob_station *station) {
  const ob_tensor *tensor = &graph->tensors[station->tensor];
  bool is_in_steps = ob_dtype_is_integer(tensor->dtype) && !station->is_real;
  double zero = is_in_steps ? zeros[station->tensor] : 0;
  bool is_empty = station->local.actual.data && !ob_array_count(&station->local.actual);
  settle(&station->local);
  settle(&station->accumulated);
  ob_entry entry = {station, NULL, relative_error(&station->local, zero),
                    relative_error(&station->accumulated, zero)};
  json_t *ops = json_array();
  for (size_t i = 0; i < station->unit.node_count; i++)
    json_array_append_new(ops, json_integer(station->unit.nodes[i]));
  entry.json = json_pack("{si so ss so so}", "op", station->op, "ops", ops, "dtype",
                         ob_dtypes[tensor->dtype].name, "local", error_json(entry.local),
                         "accumulated", error_json(entry.accumulated));
  const ob_node *main_node = &graph->nodes[station->op];
  if (!main_node->output_count || main_node->outputs[0] != station->tensor)
    json_object_set_new(entry.json, "tensor", ob_json_text(tensor->name));
  if (is_in_steps) json_object_set_new(entry.json, "is_in_steps", json_true());
  if (is_empty) json_object_set_new(entry.json, "is_empty", json_true());
  if (station->is_hidden) json_object_set_new(entry.json, "is_hidden", json_true());
  if (station->is_excused) json_object_set_new(entry.json, "is_excused", json_true());
  if (station->used > 0) json_object_set_new(entry.json, "used", error_json(station->used));
  return entry;
}

static int compare_entries(const void *left, const void *right) {
  const ob_entry *a = left, *b = right;
  if (a->station->status != b->station->status)
    return a->station->status > b->station->status ? -1 : 1;
  double first = fmax(a->local, 0), second = fmax(b->local, 0);
  // The first faults matter most, since later ones may follow from them.
  if (first != second && a->station->status != OB_STATUS_FAULT) return first > second ? -1 : 1;
  return (a->station->op > b->station->op) - (a->station->op < b->station->op);
}

static bool adds_to(const ob_plate *plate, const ob_plate *local) {
  if (!plate->expected.data) return false;
  return !local->expected.data || !ob_same_bytes(&plate->expected, &local->expected) ||
         !ob_same_bytes(&plate->actual, &local->actual);
}

// Returns the bytes that it took.
static size_t add_plates(const ob_entry *entry, ob_channel_place place, size_t bytes) {
  const ob_station *station = entry->station;
  bool has_both = adds_to(&station->accumulated, &station->local);
  // Maps that are all alike need no more than one picture each.
  size_t local_bytes = !has_both ? bytes : entry->local > 0 ? bytes * 2 / 3 : bytes / 4;
  json_t *plates = json_pack("{so}", "local", ob_plate_json(&station->local, place, local_bytes));
  if (has_both)
    json_object_set_new(plates, "accumulated",
                        ob_plate_json(&station->accumulated, place, bytes - local_bytes));
  json_object_set_new(entry->json, "plates", plates);
  if (station->allowance > 0)
    json_object_set_new(entry->json, "allowance", ob_json_real(station->allowance));
  if (station->hypothesis)
    json_object_set_new(entry->json, "hypothesis", ob_json_text(station->hypothesis));
  return json_dumpb(plates, NULL, 0, JSON_COMPACT | JSON_REAL_PRECISION(9));
}

static void share_out(const ob_graph *graph, ob_entry *entries, size_t count, size_t bytes,
                      size_t budget, ob_arena *arena) {
  const ob_channel_place *places = ob_channel_places(graph, arena);
  qsort(entries, count, sizeof *entries, compare_entries);
  size_t weight_left = 0;
  for (size_t i = 0; i < count; i++) weight_left += rations[entries[i].station->status].weight;
  for (const ob_entry *entry = entries; entry < entries + count; entry++) {
    const ob_station *station = entry->station;
    size_t least = rations[station->status].least, most = rations[station->status].most;
    size_t share = bytes * rations[station->status].weight / weight_left;
    weight_left -= rations[station->status].weight;
    if (!station->local.actual.data) continue;
    if (ob_plate_memory(&station->local) > budget ||
        ob_plate_memory(&station->accumulated) > budget) {
      json_object_set_new(entry->json, "is_too_large", json_true());
      continue;
    }
    if (bytes < least) {
      json_object_set_new(entry->json, "is_left_out", json_true());
      continue;
    }
    size_t taken = add_plates(entry, places[station->tensor],
                              share < least  ? least
                              : share > most ? most
                                             : share);
    bytes -= taken < bytes ? taken : bytes;
    ob_spill_evict();
  }
}

void ob_views_add_track(ob_views *views, const ob_track *track, size_t bytes) {
  ob_arena arena = {0};
  ob_entry *entries = OB_NEW(&arena, ob_entry, track->count);
  json_t *stations = json_array();
  const double *zeros = zeros_of(track->graph, &arena);
  for (size_t i = 0; i < track->count; i++) {
    entries[i] = measure(track->graph, zeros, &track->stations[i]);
    json_array_append_new(stations, entries[i].json);
    ob_spill_evict();
  }
  if (views->has_tensors)
    share_out(track->graph, entries, track->count, bytes, views->budget, &arena);
  json_object_set_new(
      json_object_get(views->json, "tracks"), track->name,
      json_pack("{so so}", "sample", ob_json_text(track->sample), "stations", stations));
  ob_arena_clear(&arena);
}
