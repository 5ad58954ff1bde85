// Which layers are the graph's inputs. Nothing can be recomputed for them.
#include <math.h>

#include "data/align/matcher.h"

// The layer whose stem names it, or else the first that is marked as an input or comes first.
static int32_t likely_input(const ob_matcher *matcher, int32_t input) {
  const ob_align_request *request = matcher->request;
  int32_t found = OB_ABSENT;
  for (int32_t layer = 0; layer < (int32_t)request->layer_count; layer++) {
    if (!ob_matcher_is_free(matcher, layer) || !ob_matcher_sizes_agree(matcher, layer, input))
      continue;
    if (matcher->standings[layer].hint == input) return layer;
    if (found == OB_ABSENT ||
        (request->layers[layer].may_be_input && !request->layers[found].may_be_input))
      found = layer;
  }
  return found;
}

void ob_matcher_guess_inputs(ob_matcher *matcher) {
  for (size_t i = 0; i < matcher->graph->input_count; i++) {
    int32_t input = matcher->graph->inputs[i];
    if (matcher->given[0][input].data || matcher->first_claims[input] != OB_ABSENT) continue;
    int32_t layer = matcher->placed[input] = likely_input(matcher, input);
    if (layer != OB_ABSENT) matcher->standings[layer].is_ignored = true;
  }
}

// A guess stands if the first layer computed from it agrees, or if the dump marks it as an input.
static bool is_borne_out(ob_matcher *matcher, int32_t input) {
  int32_t layer = matcher->placed[input];
  if (matcher->request->layers[layer].may_be_input || matcher->standings[layer].hint == input)
    return true;
  matcher->marks[input] = ++matcher->mark;
  const ob_graph *graph = matcher->graph;
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    bool follows = false;
    for (size_t i = 0; i < node->input_count; i++)
      follows |= node->inputs[i] != OB_ABSENT && matcher->marks[node->inputs[i]] == matcher->mark;
    for (size_t i = 0; follows && i < node->output_count; i++) {
      if (node->outputs[i] == OB_ABSENT) continue;
      const ob_seat *seat = &matcher->seats[node->outputs[i]];
      if (seat->layer != OB_ABSENT) return seat->fit.is_telling && seat->fit.misfit < OB_GOOD;
      matcher->marks[node->outputs[i]] = matcher->mark;
    }
  }
  return false;
}

bool ob_matcher_drop_wrong_guesses(ob_matcher *matcher) {
  bool has_dropped = false;
  for (size_t i = 0; i < matcher->graph->input_count; i++) {
    int32_t input = matcher->graph->inputs[i], layer = matcher->placed[input];
    if (layer == OB_ABSENT || matcher->given[0][input].data || is_borne_out(matcher, input))
      continue;
    matcher->placed[input] = OB_ABSENT;
    matcher->standings[layer].is_ignored = false;
    has_dropped = true;
  }
  return has_dropped;
}

static bool first_op_explains(ob_matcher *matcher, int32_t layer, int32_t input, double misfit) {
  const ob_graph *graph = matcher->graph;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    if (!node->output_count || ob_operand_tensor(node, 0) != input) continue;
    ob_matcher_compute(matcher, (int)n);
    return matcher->first_claims[node->outputs[0]] == OB_ABSENT &&
           ob_matcher_compare(matcher, layer, node->outputs[0], OB_STUDY).misfit <= 1.1 * misfit;
  }
  return false;
}

// How near the layer that fits best comes to a result of the first ops.
static double first_misfit(ob_matcher *matcher) {
  enum { FIRST_OPS = 12 };
  double lowest = INFINITY;
  for (size_t n = 0, left = FIRST_OPS; n < matcher->graph->node_count && left; n++) {
    const ob_node *node = &matcher->graph->nodes[n];
    ob_matcher_compute(matcher, (int)n);
    int32_t tensor = node->output_count ? node->outputs[0] : OB_ABSENT;
    if (tensor == OB_ABSENT || !matcher->is_live[tensor]) continue;
    left--;
    int32_t named = matcher->first_claims[tensor];
    ob_likeness fit;
    if (named == OB_ABSENT || matcher->request->layers[named].problem)
      ob_matcher_search(matcher, tensor, false, &fit);
    else
      fit = ob_matcher_compare(matcher, named, tensor, OB_GLANCE);
    if (fit.is_telling) lowest = fmin(lowest, fit.misfit);
  }
  return lowest;
}

// Whether a layer is the input's picture with a mean and scale, and the ops read that one.
static bool is_normalised_input(ob_matcher *matcher, int32_t layer, int32_t input,
                                const ob_likeness *fit) {
  if (matcher->given[0][input].data || !fit->is_telling || !(fit->unlikeness < OB_RELATED) ||
      fit->reading.is_fitted)
    return false;
  double if_raw = first_misfit(matcher);
  if (if_raw < OB_CLOSE) return false;
  ob_seat *seat = &matcher->seats[input], before = *seat;
  seat->layer = layer;
  seat->fit = *fit;
  ob_error *error = ob_matcher_adopt(matcher, input);
  double if_normalised = error ? INFINITY : first_misfit(matcher);
  ob_error_destroy(error);
  *seat = before;
  ob_error_destroy(ob_matcher_adopt(matcher, input));
  return if_normalised < OB_GOOD && 2 * if_normalised < if_raw;
}

// Tools insert layers that quantise or normalise an input, and the ops read the last of them.
void ob_matcher_follow_conversion(ob_matcher *matcher, int32_t input) {
  ob_seat *seat = &matcher->seats[input];
  if (seat->layer == OB_ABSENT || seat->outcome == OB_MATCHED_BY_MAP) return;
  int32_t first = seat->layer, count = (int32_t)matcher->request->layer_count;
  for (int32_t layer = first + 1; layer < count && layer <= first + 3; layer++) {
    bool is_hinted = matcher->standings[layer].hint == input;
    if (!ob_matcher_is_free(matcher, layer) || !(is_hinted || matcher->request->is_ordered)) break;
    ob_seat before = *seat;
    ob_likeness fit = ob_matcher_compare(matcher, layer, input, OB_STUDY);
    if (!(fit.misfit < OB_CLOSE) && matcher->given[0][input].data &&
        !(seat->fit.misfit < OB_GOOD)) {
      seat->layer = OB_ABSENT; // perhaps it is the user's input, and the first is a raw picture
      ob_matcher_compute(matcher, OB_INPUT_NODE);
      fit = ob_matcher_compare(matcher, layer, input, OB_STUDY);
      *seat = before;
      ob_error_destroy(ob_matcher_adopt(matcher, input));
    }
    bool is_copy = fit.is_telling && fit.misfit < OB_CLOSE;
    if (is_copy ? !is_hinted && first_op_explains(matcher, layer, input, fit.misfit)
                : !is_normalised_input(matcher, layer, input, &fit))
      break;
    if (fit.misfit == 0) continue;
    seat->layer = layer;
    seat->fit = fit;
    seat->first_reading = fit.reading;
    seat->outcome = OB_MATCHED_BY_VALUES;
    if (!is_copy || (isnan(before.fit.misfit) && before.fit.had_layouts)) seat->fit.misfit = NAN;
    ob_error *error = ob_matcher_adopt(matcher, input);
    if (error) *seat = before;
    ob_error_destroy(error);
    matcher->standings[before.layer].home = OB_ABSENT;
    matcher->standings[before.layer].is_raw_input = !is_copy;
    matcher->standings[seat->layer].home = input;
  }
}
