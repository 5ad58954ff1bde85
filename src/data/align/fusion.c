// A fused layer holds the values of its last op, whichever op it is named after or resembles.
#include <math.h>
#include <string.h>

#include "data/align/matcher.h"

enum { HORIZON = 24, MAX_FUSED = 6 };

static bool is_costly(const ob_node *node) {
  static const char *const words[] = {"conv", "connected", "matmul", "einsum", "attention"};
  for (size_t i = 0; i < OB_COUNT(words); i++)
    if (strstr(node->kind, words[i])) return true;
  return node->callee_count > 0;
}

static bool is_reserved(const ob_matcher *matcher, int32_t tensor) {
  return matcher->first_claims[tensor] != OB_ABSENT || matcher->placed[tensor] != OB_ABSENT ||
         matcher->seats[tensor].layer != OB_ABSENT;
}

// Tensors up to date are marked `fresh`; those that follow from the start, one more.
static bool is_ready(const ob_matcher *matcher, const ob_node *node, int start, size_t fresh,
                     bool *out_follows) {
  bool ready = node->output_count > 0 && node->outputs[0] != OB_ABSENT;
  *out_follows = false;
  for (size_t i = 0; i < node->input_count; i++) {
    int32_t input = node->inputs[i];
    if (input == OB_ABSENT) continue;
    ready &= matcher->producers[input] <= start || matcher->marks[input] >= fresh;
    *out_follows |= matcher->marks[input] > fresh;
  }
  return ready;
}

// Whether the ops that read the tensor could all have been fused with its own.
static bool may_be_inner(const ob_matcher *matcher, int32_t tensor, int start, int end) {
  bool is_read = false;
  for (const ob_node *node = matcher->graph->nodes + start + 1; node < matcher->graph->nodes + end;
       node++)
    for (size_t i = 0; i < node->input_count; i++) {
      if (node->inputs[i] != tensor || !node->output_count || node->outputs[0] == OB_ABSENT)
        continue;
      if (matcher->first_claims[node->outputs[0]] != OB_ABSENT) return false;
      is_read = true;
    }
  return is_read;
}

// How unlike its tensor the next named layer is, if this one is put in a place. NAN if there is
// none.
static double sequel_of(ob_matcher *matcher, int32_t layer, int32_t place, int end) {
  ob_seat *seat = &matcher->seats[place], before = *seat;
  int start = matcher->producers[place];
  seat->fit = ob_matcher_compare(matcher, layer, place, OB_STUDY);
  seat->shape = matcher->values[0][place].shape;
  seat->layer = layer;
  ob_error *error = ob_matcher_adopt(matcher, place);
  matcher->marks[place] = ++matcher->mark;
  double unlikeness = NAN;
  for (int n = start + 1; !error && n < end && isnan(unlikeness); n++) {
    const ob_node *node = &matcher->graph->nodes[n];
    ob_matcher_compute(matcher, n);
    bool follows = false;
    for (size_t i = 0; i < node->input_count; i++)
      follows |= node->inputs[i] != OB_ABSENT && matcher->marks[node->inputs[i]] == matcher->mark;
    if (!follows || !node->output_count || node->outputs[0] == OB_ABSENT) continue;
    matcher->marks[node->outputs[0]] = matcher->mark;
    int32_t next = matcher->first_claims[node->outputs[0]];
    if (next != OB_ABSENT && !matcher->request->layers[next].problem)
      unlikeness = ob_matcher_compare(matcher, next, node->outputs[0], OB_STUDY).unlikeness;
  }
  ob_error_destroy(error);
  *seat = before;
  ob_matcher_compute(matcher, start);
  return unlikeness;
}

static double lowest_of(const ob_array *array) {
  double lowest = INFINITY;
  for (size_t i = 0, count = ob_array_count(array); i < count; i++)
    lowest = fmin(lowest, ob_array_real(array, i));
  return lowest;
}

// For a tensor without negative values: 1 if the layer has none either, -1 if it has. Otherwise 0.
static int heeds_rectifier(ob_matcher *matcher, int32_t layer, int32_t tensor,
                           const ob_reading *reading) {
  const ob_array *loaded = ob_matcher_load(matcher, layer, 0);
  if (!loaded || reading->is_fitted || lowest_of(&matcher->values[0][tensor]) < 0) return 0;
  ob_array view = ob_layer_view(&matcher->request->layers[layer], loaded, reading->dtype);
  return lowest_of(&view) < reading->zero ? -1 : 1;
}

typedef struct outlook {
  int32_t best, last; // the tensor that fits best; the last that a faulty fused layer could be
  double best_misfit, best_unlikeness;
} outlook;

static void consider(ob_matcher *matcher, int32_t later, bool is_cheap, ob_seat *seat,
                     outlook *seen) {
  ob_likeness fit = ob_matcher_compare(matcher, seat->layer, later, OB_STUDY);
  if (!isfinite(fit.misfit)) return;
  if (fit.misfit < 0.9 * seen->best_misfit && fit.misfit < OB_GOOD) {
    seen->best = later;
    seen->best_misfit = fit.misfit;
  } else if (is_cheap && fit.misfit <= 1.001 * seen->best_misfit + 1e-12 &&
             (fit.misfit < OB_GOOD || fit.misfit >= 0.999 * seen->best_misfit)) {
    if (seen->best == OB_ABSENT) {
      seat->twin = later;
      seat->twin_fit = fit;
    } else if (seat->outcome == OB_MATCHED_BY_NAME &&
               (matcher->is_output[later] ||
                ob_shape_equal(&matcher->values[0][later].shape,
                               &matcher->values[0][seen->best].shape))) {
      seen->best = later;
    }
  }
  int heeds = is_cheap ? heeds_rectifier(matcher, seat->layer, later, &fit.reading) : -1;
  // Equalising can undo a batch norm's gains, and so leave a layer more like its first op.
  if (heeds >= 0 && (heeds ? 0.4 : 0.8) * fit.unlikeness <= seen->best_unlikeness)
    seen->last = later;
  seen->best_unlikeness = fmin(seen->best_unlikeness, fit.unlikeness);
}

int32_t ob_matcher_look_ahead(ob_matcher *matcher, int32_t tensor, ob_seat *seat) {
  const ob_graph *graph = matcher->graph;
  int start = matcher->producers[tensor], end = start + 1 + HORIZON;
  if (end > (int)graph->node_count) end = (int)graph->node_count;
  if (isnan(seat->fit.misfit) || !may_be_inner(matcher, tensor, start, end)) return OB_ABSENT;
  bool looks_far = seat->fit.misfit > OB_CLOSE && ob_matcher_spend(matcher, HORIZON);
  size_t fresh = matcher->mark + 1, cheap = fresh + 2, followed = 0;
  matcher->mark = matcher->marks[tensor] = cheap;
  outlook seen = {OB_ABSENT, OB_ABSENT, seat->fit.misfit, seat->fit.unlikeness};
  for (int n = start + 1; n < end && (looks_far || followed < MAX_FUSED); n++) {
    const ob_node *node = &graph->nodes[n];
    bool follows;
    if (!is_ready(matcher, node, start, fresh, &follows)) continue;
    int32_t later = node->outputs[0];
    bool is_wanted = follows && !is_reserved(matcher, later);
    if (!looks_far && matcher->is_live[later] && (!is_wanted || is_costly(node))) continue;
    ob_matcher_compute(matcher, n);
    bool is_cheap = false;
    for (size_t i = 0; i < node->input_count && !is_costly(node) && followed < MAX_FUSED; i++)
      is_cheap |= node->inputs[i] != OB_ABSENT && matcher->marks[node->inputs[i]] == cheap;
    matcher->marks[later] = !is_wanted ? fresh : is_cheap ? cheap : fresh + 1;
    followed += is_wanted;
    if (is_wanted) consider(matcher, later, is_cheap, seat, &seen);
  }
  if (seen.best != OB_ABSENT || seat->fit.misfit < OB_GOOD || seen.last == OB_ABSENT)
    return seen.best;
  // A layer that fits nowhere is faulty. The ops after it that have no layers are part of it,
  // unless the next layer shows that they came later.
  // One that has lost its negative values is rectified, unless the next layer clearly denies that.
  bool is_rectified = heeds_rectifier(matcher, seat->layer, seen.last, &seat->fit.reading) > 0 &&
                      lowest_of(&matcher->values[0][tensor]) < 0;
  double if_fused = sequel_of(matcher, seat->layer, seen.last, end);
  double if_apart = sequel_of(matcher, seat->layer, tensor, end);
  return if_apart < 0.9 * if_fused && (!is_rectified || if_apart < 2 * OB_CLOSE) ? OB_ABSENT
                                                                                 : seen.last;
}
