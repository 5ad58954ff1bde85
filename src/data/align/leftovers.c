// A faulty layer without a name fits no tensor, and neither do those after it. It is placed where
// the later layers then follow from it.
#include <math.h>
#include <stdlib.h>

#include "data/align/matcher.h"

enum { MAX_TRIALS = 96, REACH = 16, MAX_PLACES = 4, NEIGHBOURS = 64 };

int32_t ob_matcher_original(ob_matcher *matcher, int32_t layer) {
  int32_t count = (int32_t)matcher->request->layer_count;
  for (int32_t i = 1; i <= 2 * NEIGHBOURS; i++) {
    int32_t other = layer + (i % 2 ? -(i + 1) / 2 : i / 2);
    int32_t home = other < 0 || other >= count ? OB_ABSENT : matcher->standings[other].home;
    if (home == OB_ABSENT) continue;
    ob_likeness fit = ob_matcher_compare(matcher, layer, home, OB_GLANCE);
    if (fit.is_telling && fit.unlikeness < OB_CLOSE && fit.misfit < OB_CLOSE) return home;
  }
  return OB_ABSENT;
}

static int range_end(const ob_matcher *matcher, int first) {
  int count = (int)matcher->graph->node_count;
  return first + REACH < count ? first + REACH : count;
}

// How well the layers of a range fit, leaving one out: each halving of a misfit counts 1.
static double merit(const ob_matcher *matcher, int first, int32_t except, double *out_worst) {
  double sum = 0;
  size_t count, seated = 0;
  *out_worst = 0;
  for (int node = first; node < range_end(matcher, first); node++) {
    const int32_t *results = ob_matcher_results(matcher, node, &count);
    for (size_t i = 0; i < count; i++) {
      const ob_seat *seat = results[i] == OB_ABSENT ? NULL : &matcher->seats[results[i]];
      if (!seat || seat->layer == OB_ABSENT || seat->layer == except) continue;
      if (seat->fit.misfit < 1) sum -= log2(fmax(seat->fit.misfit, 1e-3));
      *out_worst = fmax(*out_worst, seat->fit.misfit);
      seated++;
    }
  }
  if (!seated) *out_worst = 1;
  return sum;
}

static bool is_open(const ob_matcher *matcher, int32_t tensor) {
  return tensor != OB_ABSENT && matcher->is_live[tensor] && matcher->values[0][tensor].data &&
         matcher->seats[tensor].layer == OB_ABSENT && matcher->first_claims[tensor] == OB_ABSENT;
}

// Tries each of two layers, which may be OB_ABSENT, on the tensor and the next few of its size. Of
// equally good places the last is taken, since a rectifier changes nothing the second time.
static void place_best(ob_matcher *matcher, const int32_t layers[2], int32_t tensor,
                       size_t *trials) {
  int first = matcher->producers[tensor], end = range_end(matcher, first);
  int32_t places[MAX_PLACES] = {tensor}, best = OB_ABSENT, chosen = OB_ABSENT;
  size_t count = 1, cursor = matcher->cursor;
  for (int node = first + 1; node < end && count < MAX_PLACES; node++) {
    const ob_node *op = &matcher->graph->nodes[node];
    if (op->output_count && op->outputs[0] != OB_ABSENT &&
        matcher->seats[op->outputs[0]].layer != OB_ABSENT)
      break;
    if (op->output_count && is_open(matcher, op->outputs[0]) &&
        ob_matcher_sizes_agree(matcher, layers[layers[0] == OB_ABSENT], op->outputs[0]))
      places[count++] = op->outputs[0];
  }
  double worst, needed = merit(matcher, first, OB_ABSENT, &worst) + 1;
  matcher->floor = first;
  for (size_t k = 0; k < 2; k++) {
    int32_t layer = layers[k];
    if (layer == OB_ABSENT) continue;
    matcher->standings[layer].is_ignored = true; // so that no search takes it
    for (size_t i = 0; i < count && *trials < MAX_TRIALS; i++, ++*trials) {
      matcher->placed[places[i]] = layer;
      matcher->cursor = cursor;
      ob_matcher_walk(matcher, first, end);
      double found = merit(matcher, first, layer, &worst);
      if (matcher->standings[layer].home == places[i] && found >= needed) {
        best = places[i];
        chosen = layer;
        needed = fmax(needed, found - 0.1);
      }
      matcher->placed[places[i]] = OB_ABSENT;
    }
    matcher->standings[layer].is_ignored = false;
  }
  if (best != OB_ABSENT) {
    matcher->standings[chosen].is_ignored = true;
    matcher->placed[best] = chosen;
  }
  ob_matcher_walk(matcher, first, best == OB_ABSENT ? end : (int)matcher->graph->node_count);
  matcher->floor = OB_INPUT_NODE;
}

static bool may_place(ob_matcher *matcher, int32_t layer, int32_t tensor) {
  return ob_matcher_is_free(matcher, layer) && ob_matcher_sizes_agree(matcher, layer, tensor) &&
         !isinf(ob_matcher_compare(matcher, layer, tensor, OB_GLANCE).misfit) &&
         ob_matcher_original(matcher, layer) == OB_ABSENT;
}

// The first leftover that could be the tensor, from a little before the layer of its operands.
static int32_t next_in_order(ob_matcher *matcher, int32_t tensor) {
  int32_t count = (int32_t)matcher->request->layer_count;
  int32_t first = matcher->request->is_ordered ? (int32_t)matcher->cursor - 2 : 0;
  for (int32_t layer = first < 0 ? 0 : first; layer < count && layer < first + NEIGHBOURS; layer++)
    if (may_place(matcher, layer, tensor)) return layer;
  return OB_ABSENT;
}

static bool loses_track(const ob_matcher *matcher, int node) {
  double worst;
  merit(matcher, node + 1, OB_ABSENT, &worst);
  return worst > OB_CLOSE;
}

static void place_at(ob_matcher *matcher, int32_t tensor, int *tried_at, size_t *trials) {
  int node = matcher->producers[tensor];
  size_t cursor = matcher->cursor;
  ob_likeness fit;
  int32_t layers[2] = {ob_matcher_search(matcher, tensor, true, &fit), OB_ABSENT};
  if (!(fit.unlikeness < OB_RELATED) || !may_place(matcher, layers[0], tensor))
    layers[0] = OB_ABSENT;
  if (node == OB_INPUT_NODE || loses_track(matcher, node))
    layers[1] = next_in_order(matcher, tensor);
  for (size_t i = 0; i < OB_COUNT(layers); i++) {
    if (layers[i] == OB_ABSENT) continue;
    if (tried_at[layers[i]] > node + 1)
      layers[i] = OB_ABSENT;
    else
      tried_at[layers[i]] = node + 1 + MAX_PLACES;
  }
  if (layers[0] != OB_ABSENT || layers[1] != OB_ABSENT) place_best(matcher, layers, tensor, trials);
  matcher->cursor = cursor;
}

// Nothing follows an output, so it takes a leftover only if that is the one that it could be: the
// one that is named after it, or the only one of its size, which comes last or resembles it.
static void place_output(ob_matcher *matcher, int32_t tensor) {
  int32_t chosen = OB_ABSENT, last_matched = OB_ABSENT;
  size_t candidates = 0;
  for (int32_t layer = 0; layer < (int32_t)matcher->request->layer_count; layer++) {
    const ob_candidate *standing = &matcher->standings[layer];
    if (standing->home != OB_ABSENT && !matcher->is_output[standing->home]) last_matched = layer;
    if (candidates > 1 && standing->hint != tensor) continue;
    if (standing->refusal || !may_place(matcher, layer, tensor)) continue;
    chosen = layer;
    candidates = standing->hint == tensor ? 1 : candidates + 1;
    if (standing->hint == tensor) break;
  }
  if (candidates != 1) return;
  ob_likeness fit = ob_matcher_compare(matcher, chosen, tensor, OB_STUDY);
  bool is_alike = fit.is_telling && fit.unlikeness < 2 * OB_GOOD;
  if (matcher->standings[chosen].hint != tensor && !is_alike) {
    // A dump that stops early may end with another tensor of this size.
    int32_t home = last_matched == OB_ABSENT ? OB_ABSENT : matcher->standings[last_matched].home;
    if (!matcher->request->is_ordered || chosen < last_matched || home == OB_ABSENT) return;
    for (int node = matcher->producers[home] + 1; node < matcher->producers[tensor]; node++) {
      const ob_node *op = &matcher->graph->nodes[node];
      if (op->output_count && is_open(matcher, op->outputs[0]) &&
          ob_matcher_sizes_agree(matcher, chosen, op->outputs[0]) &&
          ob_matcher_compare(matcher, chosen, op->outputs[0], OB_STUDY).unlikeness <
              0.8 * fit.unlikeness)
        return;
    }
  }
  matcher->placed[tensor] = chosen;
  matcher->standings[chosen].is_ignored = true;
  ob_matcher_walk(matcher, matcher->producers[tensor], matcher->producers[tensor] + 1);
}

// A sound layer may have been placed while a fault before it still was not. Its values know better.
static void release_if_sound(ob_matcher *matcher, int32_t tensor) {
  int32_t layer = matcher->placed[tensor];
  int first = matcher->producers[tensor];
  if (layer == OB_ABSENT || first == OB_INPUT_NODE) return;
  matcher->placed[tensor] = OB_ABSENT;
  matcher->standings[layer].is_ignored = false;
  matcher->floor = first;
  matcher->cursor = (size_t)layer;
  ob_matcher_walk(matcher, first, range_end(matcher, first));
  if (matcher->standings[layer].home == OB_ABSENT) {
    matcher->placed[tensor] = layer;
    matcher->standings[layer].is_ignored = true;
    ob_matcher_walk(matcher, first, range_end(matcher, first));
  }
  matcher->floor = OB_INPUT_NODE;
}

static bool is_constant(ob_matcher *matcher, int32_t layer) {
  const ob_array *values = ob_matcher_load(matcher, layer, 0);
  size_t count = values ? ob_array_count(values) : 0, same = 1;
  while (same < count && ob_array_real(values, same) == ob_array_real(values, 0)) same++;
  return same == count;
}

// What follows from a layer that is stuck or far out of range saturates, and then fits badly even
// in its right place. So one leftover just before a layer that fits badly goes where that one's
// pattern is met best.
static void place_between(ob_matcher *matcher, int32_t layer, size_t *trials) {
  int32_t before = matcher->standings[layer - 1].home, after = matcher->standings[layer + 1].home;
  if (before == OB_ABSENT || after == OB_ABSENT || !ob_matcher_is_free(matcher, layer) ||
      !(matcher->seats[after].fit.misfit >= OB_GOOD))
    return;
  int first = matcher->producers[before] + 1, end = matcher->producers[after] + 1;
  if (first + 1 >= end || end - first > REACH) return;
  double needed = matcher->seats[after].fit.unlikeness * (is_constant(matcher, layer) ? 1 : 0.7);
  int32_t places[REACH], best = OB_ABSENT;
  size_t count = 0;
  for (const ob_node *op = &matcher->graph->nodes[first]; op < &matcher->graph->nodes[end - 1];
       op++)
    if (op->output_count && is_open(matcher, op->outputs[0]) &&
        may_place(matcher, layer, op->outputs[0]))
      places[count++] = op->outputs[0];
  if (!count) return;
  matcher->floor = first;
  matcher->standings[layer].is_ignored = true;
  for (size_t i = 0; i < count && *trials < MAX_TRIALS; i++, ++*trials) {
    matcher->placed[places[i]] = layer;
    ob_matcher_walk(matcher, first, end);
    const ob_seat *seat = &matcher->seats[after];
    if (seat->layer == layer + 1 && seat->fit.unlikeness <= needed + 1e-6)
      best = places[i], needed = seat->fit.unlikeness;
    matcher->placed[places[i]] = OB_ABSENT;
  }
  if (best != OB_ABSENT) matcher->placed[best] = layer;
  matcher->standings[layer].is_ignored = best != OB_ABSENT;
  ob_matcher_walk(matcher, first, end);
  matcher->floor = OB_INPUT_NODE;
}

void ob_matcher_place_leftovers(ob_matcher *matcher) {
  const ob_graph *graph = matcher->graph;
  bool has_leftovers = false;
  for (size_t layer = 0; layer < matcher->request->layer_count; layer++)
    has_leftovers |= ob_matcher_is_free(matcher, (int32_t)layer);
  if (!has_leftovers) return;
  int *tried_at = ob_alloc(matcher->request->layer_count, sizeof *tried_at);
  size_t trials = 0, count;
  matcher->cursor = 0;
  for (int node = OB_INPUT_NODE; node < (int)graph->node_count && trials < MAX_TRIALS; node++) {
    const int32_t *results = ob_matcher_results(matcher, node, &count);
    for (size_t i = 0; i < count; i++) {
      if (is_open(matcher, results[i]) && node + 1 < (int)graph->node_count)
        place_at(matcher, results[i], tried_at, &trials);
      if (results[i] != OB_ABSENT && matcher->seats[results[i]].layer != OB_ABSENT)
        matcher->cursor = (size_t)matcher->seats[results[i]].layer;
    }
  }
  free(tried_at);
  for (size_t t = 0; t < graph->tensor_count; t++) release_if_sound(matcher, (int32_t)t);
  for (size_t i = 0; i < graph->output_count; i++)
    if (is_open(matcher, graph->outputs[i]) &&
        matcher->producers[graph->outputs[i]] != OB_INPUT_NODE)
      place_output(matcher, graph->outputs[i]);
  trials = 0;
  for (size_t layer = 1; matcher->request->is_ordered && layer + 1 < matcher->request->layer_count;
       layer++)
    place_between(matcher, (int32_t)layer, &trials);
}
