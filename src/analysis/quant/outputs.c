// The two models' outputs, and the one figure that tells how far apart they are.
#include <math.h>

#include "analysis/quant/likeness.h"
#include "analysis/quant/roles.h"
#include "analysis/quant/study.h"

enum { MOST_PARTS = 8 };

static int affinity(const ob_study *study, const ob_runs *runs, size_t own, size_t other) {
  int32_t tensor = study->quantised.graph->outputs[own];
  int32_t partner = study->real.graph->outputs[other], layer = study->layer_of[tensor];
  const ob_array *a = &runs->quantised[tensor], *b = &runs->real[partner];
  if (!ob_dtype_is_numeric(a->dtype) || ob_array_count(a) != ob_array_count(b) ||
      ob_subject_is_real(&study->quantised, tensor) != ob_subject_is_real(&study->real, partner))
    return 0;
  return 1 + 16 * (layer != OB_ABSENT && study->layers[layer].partner == partner) +
         8 * ob_names_are_akin(study->quantised.graph->tensors[tensor].name,
                               study->real.graph->tensors[partner].name) +
         2 * ob_shape_equal(&a->shape, &b->shape) + (own == other);
}

static void pair_outputs(ob_study *study, const ob_runs *runs) {
  const ob_graph *graph = study->quantised.graph, *real = study->real.graph;
  study->outputs = OB_NEW(&study->arena, ob_pairing, graph->output_count);
  for (size_t own = 0; own < graph->output_count; own++) {
    ob_pairing pair = {graph->outputs[own], OB_ABSENT};
    int best = 0;
    for (size_t other = 0; other < real->output_count; other++) {
      int found = affinity(study, runs, own, other);
      if (found > best) best = found, pair.partner = real->outputs[other];
    }
    int32_t layer = study->layer_of[pair.tensor];
    if (layer != OB_ABSENT && study->layers[layer].partner == pair.partner)
      pair.turn = study->layers[layer].turn;
    if (pair.partner != OB_ABSENT) {
      study->outputs[study->output_count++] = pair;
      continue;
    }
    study->has_uncompared_outputs = true;
    ob_study_note(study, "output %s has no partner among the float model's, and was not compared",
                  ob_subject_name(&study->quantised, pair.tensor, &study->arena));
  }
}

// A softmax hides all but the largest scores, so its few effective values make a noisy gauge.
static ob_pairing scores_of(const ob_study *study, ob_pairing output) {
  const ob_node *origin = ob_subject_origin(&study->real, output.partner);
  if (!origin || !ob_kind_is(origin, "softmax")) return output;
  const ob_node *scores = ob_subject_origin(&study->real, ob_node_input(origin, 0));
  for (size_t l = study->layer_count; scores && l-- > 0;) {
    const ob_layer *layer = &study->layers[l];
    if (ob_subject_origin(&study->real, layer->partner) == scores)
      return (ob_pairing){layer->tensor, layer->partner, layer->turn};
  }
  return output;
}

// Boxes and scores are often joined into one output, where the small would count for nothing.
static void add_gauges(ob_study *study, const ob_array *values, ob_pairing pair) {
  const ob_node *join = ob_subject_origin(&study->real, pair.partner);
  if (!join || !ob_kind_is(join, "concatenation") || join->input_count > MOST_PARTS) {
    study->gauges[study->gauge_count++] = (ob_gauge){pair};
    return;
  }
  const ob_shape *shape = &values[join->outputs[0]].shape;
  int axis = (int)ob_node_integer(join, "axis", 0);
  if (axis < 0) axis += shape->rank;
  size_t first = 0, period = ob_shape_span(shape, axis, shape->rank);
  for (size_t i = 0; i < join->input_count; i++) {
    if (join->inputs[i] == OB_ABSENT || values[join->inputs[i]].shape.rank != shape->rank) continue;
    size_t length = ob_shape_span(&values[join->inputs[i]].shape, axis, shape->rank);
    study->gauges[study->gauge_count++] = (ob_gauge){pair, first, length, period};
    first += length;
  }
}

void ob_study_plan_outputs(ob_study *study, const ob_runs *runs) {
  pair_outputs(study, runs);
  study->gauges = OB_NEW(&study->arena, ob_gauge, (study->output_count + 1) * 2 * MOST_PARTS);
  for (int is_final = 0; is_final < 2; is_final++) {
    size_t before = study->score_count = study->gauge_count;
    for (size_t i = 0; i < study->output_count; i++)
      if (ob_subject_is_real(&study->real, study->outputs[i].partner))
        add_gauges(study, runs->real,
                   is_final ? study->outputs[i] : scores_of(study, study->outputs[i]));
    const ob_layer *last = &study->layers[study->layer_count - 1];
    if (study->gauge_count == before)
      add_gauges(study, runs->real, (ob_pairing){last->tensor, last->partner, last->turn});
  }
}

void ob_study_gauge(const ob_study *study, const ob_array *real, const ob_array *quantised,
                    ob_power *powers) {
  for (size_t g = 0; g < study->gauge_count; g++) {
    const ob_gauge *gauge = &study->gauges[g];
    ob_arena scratch = {0};
    ob_array expected = ob_subject_reals(&study->real, real, gauge->pair.partner, &scratch);
    ob_array actual = ob_subject_reals(&study->quantised, quantised, gauge->pair.tensor, &scratch);
    size_t count = ob_array_count(&expected), period = gauge->period ? gauge->period : count;
    if (count == ob_array_count(&actual)) {
      actual = ob_reals_turn(&actual, ob_turn_back(gauge->pair.turn), &expected.shape, &scratch);
      size_t length = gauge->period ? gauge->length : count;
      for (size_t at = gauge->first; length && at + length <= count; at += period)
        ob_power_add(&powers[g], (float *)expected.data + at, (float *)actual.data + at, length);
    }
    ob_arena_clear(&scratch);
  }
}

double ob_gauges_noise(const ob_power *powers, size_t count) {
  double total = 0, parts = 0;
  bool has_noise = false;
  for (size_t i = 0; i < count; i++) {
    has_noise |= powers[i].noise > 0;
    if (powers[i].signal == 0) continue;
    total += powers[i].noise / powers[i].signal;
    parts++;
  }
  return parts ? total / parts : has_noise ? INFINITY : 0;
}
