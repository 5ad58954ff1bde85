// Goes through the graph in order, and gives each tensor the layer that names or fits it.
#include <math.h>

#include "data/align/matcher.h"

// A search starts a little before the last match, and compares at most so many layers of one size.
enum { LOOK_BACK = 32, MAX_RIVALS = 1024, RIVALS_AFTER_CLOSE = 8, PEEK = 128 };

bool ob_matcher_is_free(const ob_matcher *matcher, int32_t layer) {
  const ob_candidate *standing = &matcher->standings[layer];
  const ob_dumped *described = &matcher->request->layers[layer];
  return standing->home == OB_ABSENT && !standing->is_ignored && !described->problem &&
         !described->directive.is_given && !described->has_tensor &&
         (standing->claim == OB_ABSENT || standing->refusal ||
          matcher->seats[standing->claim].layer != OB_ABSENT);
}

int32_t ob_matcher_search(ob_matcher *matcher, int32_t tensor, bool by_unlikeness,
                          ob_likeness *out_fit) {
  size_t count = matcher->request->layer_count, left = MAX_RIVALS;
  size_t start = matcher->cursor > LOOK_BACK ? matcher->cursor - LOOK_BACK : 0;
  int32_t best = OB_ABSENT;
  double lowest = INFINITY;
  *out_fit = (ob_likeness){.misfit = INFINITY, .unlikeness = 1};
  for (size_t i = 0; i < count && left && matcher->values[0][tensor].data; i++) {
    int32_t layer = (int32_t)((start + i) % count);
    if (!ob_matcher_is_free(matcher, layer) || !ob_matcher_sizes_agree(matcher, layer, tensor))
      continue;
    left--;
    ob_likeness fit = ob_matcher_compare(matcher, layer, tensor, PEEK);
    if (fit.is_telling && fit.unlikeness > 0.97) continue;
    fit = ob_matcher_compare(matcher, layer, tensor, OB_GLANCE);
    if (!fit.is_telling) fit = ob_matcher_compare(matcher, layer, tensor, OB_STUDY);
    bool is_hinted = matcher->standings[layer].hint == tensor;
    double score = ((by_unlikeness ? fit.unlikeness : fit.misfit) + 1e-9) * (is_hinted ? 0.9 : 1);
    if (!(fit.is_telling || is_hinted) || !(score < 0.99 * lowest)) continue;
    best = layer;
    lowest = score;
    *out_fit = fit;
    if (score < OB_CLOSE && left > RIVALS_AFTER_CLOSE) left = RIVALS_AFTER_CLOSE;
  }
  return best;
}

static const char *size_refusal(ob_matcher *matcher, int32_t layer, int32_t tensor) {
  const ob_dumped *described = &matcher->request->layers[layer];
  ob_arena *arena = &matcher->arena;
  ob_shape shape;
  if (!ob_matcher_shape(matcher, tensor, described, &shape))
    return "neither it nor the model states a shape";
  size_t count = ob_shape_count(&described->shape);
  bool is_bytes = described->content == OB_CONTENT_BYTES;
  if (!is_bytes && count == ob_shape_count(&shape) && ob_matcher_layouts(matcher, layer, &shape))
    return ob_dtype_is_float(matcher->graph->tensors[tensor].dtype) && !matcher->request->is_literal
               ? "it holds bare integers, and nothing tells their scale"
               : "its values are not of the tensor's type";
  const char *own =
      described->is_flat
          ? ob_arena_format(arena, "%zu %s", count, is_bytes ? "bytes" : "values")
          : ob_arena_format(arena, "the shape %s", ob_shape_text(arena, &described->shape));
  return ob_arena_format(arena, "it has %s, and the tensor is %s (%zu values)", own,
                         ob_shape_text(arena, &shape), ob_shape_count(&shape));
}

// Of the layers that name the tensor, the one that fits best.
static void choose_claimant(ob_matcher *matcher, int32_t tensor, ob_seat *seat) {
  for (int32_t layer = matcher->first_claims[tensor]; layer != OB_ABSENT;
       layer = matcher->standings[layer].next_claim) {
    const ob_dumped *described = &matcher->request->layers[layer];
    if (described->problem || matcher->standings[layer].home != OB_ABSENT) continue;
    ob_likeness fit = ob_matcher_compare(matcher, layer, tensor, OB_STUDY);
    matcher->standings[layer].refusal =
        isinf(fit.misfit) ? size_refusal(matcher, layer, tensor) : NULL;
    if (isinf(fit.misfit) || (seat->layer != OB_ABSENT && !(fit.misfit < seat->fit.misfit)))
      continue;
    seat->layer = layer;
    seat->fit = fit;
    seat->outcome = described->directive.is_given ? OB_MATCHED_BY_MAP : OB_MATCHED_BY_NAME;
  }
}

static void propose(ob_matcher *matcher, int32_t tensor, int32_t layer, ob_fate outcome,
                    ob_seat *seat) {
  if (seat->layer != OB_ABSENT || layer == OB_ABSENT) return;
  seat->fit = ob_matcher_compare(matcher, layer, tensor, OB_STUDY);
  seat->outcome = outcome;
  if (!isinf(seat->fit.misfit)) seat->layer = layer;
}

static ob_seat empty_seat(int32_t carried) {
  return (ob_seat){OB_ABSENT, .fit.misfit = INFINITY, .twin = OB_ABSENT, .carried = carried};
}

static ob_seat choose(ob_matcher *matcher, int32_t tensor) {
  ob_seat seat = empty_seat(matcher->seats[tensor].carried);
  choose_claimant(matcher, tensor, &seat);
  propose(matcher, tensor, seat.carried, OB_MATCHED_AS_FUSED, &seat);
  propose(matcher, tensor, matcher->placed[tensor], OB_MATCHED_BY_ORDER, &seat);
  if (seat.layer != OB_ABSENT) return seat;
  ob_likeness fit;
  int32_t layer = ob_matcher_search(matcher, tensor, false, &fit);
  if (fit.misfit < 2 * OB_GOOD) propose(matcher, tensor, layer, OB_MATCHED_BY_VALUES, &seat);
  return seat.fit.misfit < OB_GOOD ? seat : empty_seat(seat.carried);
}

// Whether the layer belongs to a later op, with which this one was fused.
static bool passes_on(ob_matcher *matcher, int32_t tensor, ob_seat *seat) {
  if (seat->layer == OB_ABSENT || matcher->request->layers[seat->layer].has_tensor ||
      (seat->outcome != OB_MATCHED_BY_NAME && seat->outcome != OB_MATCHED_BY_VALUES) ||
      (seat->outcome == OB_MATCHED_BY_NAME && matcher->producers[tensor] == OB_INPUT_NODE) ||
      matcher->is_output[tensor])
    return false;
  int32_t later = ob_matcher_look_ahead(matcher, tensor, seat);
  if (later != OB_ABSENT && seat->outcome == OB_MATCHED_BY_NAME)
    matcher->seats[later].carried = seat->layer;
  return later != OB_ABSENT;
}

static void take(ob_matcher *matcher, int32_t tensor, ob_seat seat) {
  ob_candidate *standing = &matcher->standings[seat.layer];
  ob_matcher_shape(matcher, tensor, &matcher->request->layers[seat.layer], &seat.shape);
  seat.first_reading = seat.fit.reading;
  if (standing->refusal && seat.outcome == OB_MATCHED_BY_VALUES) seat.outcome = OB_MATCHED_AS_FUSED;
  matcher->seats[tensor] = seat;
  ob_error *error = ob_matcher_adopt(matcher, tensor);
  if (error) {
    if (seat.outcome < OB_MATCHED_BY_VALUES)
      standing->refusal = ob_arena_format(&matcher->arena, "%s", error->message);
    matcher->seats[tensor] = empty_seat(seat.carried);
    ob_error_destroy(error);
    return;
  }
  standing->home = tensor;
  matcher->cursor = (size_t)seat.layer;
  if (!matcher->knows_habits && matcher->producers[tensor] != OB_INPUT_NODE)
    ob_habits_add(&matcher->habits, &matcher->graph->tensors[tensor], &seat);
}

static void match(ob_matcher *matcher, int32_t tensor) {
  ob_seat seat = choose(matcher, tensor);
  if (passes_on(matcher, tensor, &seat)) return;
  if (ob_matcher_revise(matcher, tensor, seat.layer, seat.fit.misfit)) {
    seat = choose(matcher, tensor);
    if (passes_on(matcher, tensor, &seat)) return;
  }
  if (seat.layer == OB_ABSENT) return;
  take(matcher, tensor, seat);
  if (matcher->producers[tensor] == OB_INPUT_NODE) ob_matcher_follow_conversion(matcher, tensor);
}

static void vacate(ob_matcher *matcher, int32_t tensor, int first) {
  ob_seat *seat = &matcher->seats[tensor];
  if (seat->layer != OB_ABSENT) matcher->standings[seat->layer].home = OB_ABSENT;
  int32_t origin = seat->carried == OB_ABSENT ? OB_ABSENT : matcher->standings[seat->carried].claim;
  bool stays = origin != OB_ABSENT && matcher->producers[origin] < first;
  *seat = empty_seat(stays ? seat->carried : OB_ABSENT);
}

void ob_matcher_walk(ob_matcher *matcher, int first, int end) {
  size_t count;
  for (int node = first; node < end; node++) {
    const int32_t *results = ob_matcher_results(matcher, node, &count);
    for (size_t i = 0; i < count; i++)
      if (results[i] != OB_ABSENT) vacate(matcher, results[i], first);
  }
  for (int node = first; node < end && !matcher->error; node++) {
    ob_matcher_compute(matcher, node);
    const int32_t *results = ob_matcher_results(matcher, node, &count);
    for (size_t i = 0; i < count; i++)
      if (results[i] != OB_ABSENT && matcher->is_live[results[i]] &&
          matcher->seats[results[i]].layer == OB_ABSENT)
        match(matcher, results[i]);
  }
}
