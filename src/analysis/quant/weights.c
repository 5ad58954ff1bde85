#include "analysis/quant/weights.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/quant/roles.h"
#include "oracle/binding.h"

// Rounding leaves 0.29 steps, and rounding that adapts to the data up to twice that.
static const double MOST_RESIDUAL = 0.75;

typedef struct ob_weights {
  int32_t tensor;
  ob_operand operand;
  int axis; // of the output channels, or -1
  size_t channels, length;
} ob_weights;

static ob_operand bound_operand(const ob_subject *subject, const ob_node *node, size_t index,
                                ob_arena *arena) {
  ob_bound_node bound;
  ob_error_destroy(ob_bind(subject->graph, node, subject->start, arena, &bound));
  return bound.operands[index];
}

// The largest constant operand of a region's main node.
static bool find_weights(const ob_subject *subject, const ob_region *region, ob_arena *arena,
                         ob_weights *out) {
  int32_t main_node = ob_region_main_node(subject, region);
  if (main_node == OB_ABSENT) return false;
  const ob_node *node = &subject->graph->nodes[main_node];
  size_t most = 0;
  for (size_t i = 0; i < ob_operand_count(node); i++) {
    int32_t tensor = ob_operand_tensor(node, i);
    if (tensor == OB_ABSENT || !subject->is_constant[tensor] ||
        ob_array_count(&subject->start[tensor]) <= most)
      continue;
    const ob_shape *shape = &subject->start[tensor].shape;
    most = ob_shape_count(shape);
    *out = (ob_weights){tensor, bound_operand(subject, node, i, arena),
                        i == 1 ? ob_weights_axis(node, shape->rank) : -1};
    out->channels = out->axis < 0 ? 1 : (size_t)shape->dims[out->axis];
    out->length = most / out->channels;
  }
  return most > 0;
}

static bool find_integers(const ob_subject *subject, ob_weights *weights, ob_arena *arena) {
  int32_t source = subject->producers[weights->tensor];
  if (source != OB_ABSENT && ob_kind_is(&subject->graph->nodes[source], "dequantize"))
    weights->operand = bound_operand(subject, &subject->graph->nodes[source], 0, arena);
  return weights->operand.quant.count && ob_dtype_is_integer(weights->operand.array.dtype);
}

static size_t index_of(const ob_weights *weights, size_t channel, size_t position) {
  if (weights->axis < 0) return position;
  const ob_shape *shape = &weights->operand.array.shape;
  size_t inner = ob_shape_span(shape, weights->axis + 1, shape->rank);
  return (position / inner * weights->channels + channel) * inner + position % inner;
}

static int ascending(const void *a, const void *b) {
  double left = *(const double *)a, right = *(const double *)b;
  return (left > right) - (left < right);
}

static double *by_channel(const ob_weights *weights, const ob_quant *quant, bool is_sorted,
                          ob_arena *arena) {
  const double *reals = ob_dequantize(arena, &weights->operand.array, quant);
  double *rows = OB_NEW(arena, double, weights->channels * weights->length);
  for (size_t channel = 0; channel < weights->channels; channel++) {
    double *row = rows + channel * weights->length;
    for (size_t i = 0; i < weights->length; i++) row[i] = reals[index_of(weights, channel, i)];
    if (is_sorted) qsort(row, weights->length, sizeof *row, ascending);
  }
  return rows;
}

static void count_levels(const ob_weights *own, const double *steps, ob_arena *arena,
                         ob_weights_view *view) {
  const ob_array *array = &own->operand.array;
  int bits = own->operand.tensor->bits;
  double *peaks = OB_NEW(arena, double, own->channels), ends = 0;
  for (size_t i = 0; i < own->channels * own->length; i++) {
    peaks[i / own->length] = fmax(peaks[i / own->length], fabs(steps[i]));
    int64_t stored = ob_array_integer(array, i);
    ends += stored >= ob_dtype_max(array->dtype, bits) ||
            stored <= ob_dtype_min(array->dtype, bits) + 1;
  }
  for (size_t channel = 0; channel < own->channels; channel++)
    view->vanished += peaks[channel] <= 1;
  qsort(peaks, own->channels, sizeof *peaks, ascending);
  view->quartile_peak = peaks[own->channels / 4];
  // Each scale puts one weight at an end by design.
  view->saturated = fmax(0, ends - 2 * (double)view->scales) / (double)ob_array_count(array);
}

// In steps. Each channel may have a gain, which a folded batch norm gives it.
static double residual(const ob_weights *own, const double *steps, const double *reals) {
  double total = 0;
  for (size_t at = 0; at < own->channels * own->length; at += own->length) {
    double stored = 0, both = 0, real = 0;
    for (size_t i = at; i < at + own->length; i++)
      stored += steps[i] * steps[i], both += steps[i] * reals[i], real += reals[i] * reals[i];
    total += stored - (real > 0 ? both * both / real : 0);
  }
  return sqrt(fmax(total, 0) / (double)(own->channels * own->length));
}

static const ob_array *round_per_channel(const ob_weights *real, const double *rows,
                                         ob_arena *arena) {
  const ob_array *given = &real->operand.array;
  ob_array rounded = ob_array_create(arena, given->dtype, &given->shape);
  for (size_t channel = 0; channel < real->channels; channel++) {
    const double *row = rows + channel * real->length;
    double step = 0;
    for (size_t i = 0; i < real->length; i++) step = fmax(step, fabs(row[i]) / INT8_MAX);
    for (size_t i = 0; step > 0 && i < real->length; i++)
      ob_array_set_real(&rounded, index_of(real, channel, i), round(row[i] / step) * step);
  }
  return ob_arena_copy(arena, &rounded, sizeof rounded);
}

static void hold_against_float(ob_study *study, const ob_layer *layer, const ob_weights *own,
                               const ob_quant *in_steps, ob_arena *scratch, ob_weights_view *view) {
  ob_weights real;
  if (!find_weights(&study->real, &layer->float_region, scratch, &real) ||
      real.channels != own->channels || real.length != own->length)
    return;
  bool is_reordered = real.operand.array.shape.rank > 2 &&
                      !ob_shape_equal(&real.operand.array.shape, &own->operand.array.shape);
  const double *rows = by_channel(&real, &real.operand.quant, false, scratch);
  view->is_rounded = residual(own, by_channel(own, in_steps, is_reordered, scratch),
                              is_reordered ? by_channel(&real, &real.operand.quant, true, scratch)
                                           : rows) <= MOST_RESIDUAL;
  view->is_retrained =
      !view->is_rounded && !own->operand.quant.block_size && view->saturated < OB_SATURATED;
  if (real.axis < 0 || !ob_dtype_is_float(real.operand.array.dtype)) return;
  view->cure.weights = round_per_channel(&real, rows, &study->arena);
  view->cure.replaced = real.tensor;
}

bool ob_weights_examine(ob_study *study, size_t index, ob_weights_view *out_view) {
  const ob_layer *layer = &study->layers[index];
  ob_arena scratch = {0};
  ob_weights own;
  bool is_found = find_weights(&study->quantised, &layer->region, &scratch, &own) &&
                  find_integers(&study->quantised, &own, &scratch);
  if (is_found) {
    ob_quant in_steps = own.operand.quant;
    float *ones = OB_NEW(&scratch, float, in_steps.count);
    for (size_t i = 0; i < in_steps.count; i++) ones[i] = 1;
    in_steps.scales = ones;
    *out_view = (ob_weights_view){own.channels, in_steps.count, .cure = {index, true}};
    count_levels(&own, by_channel(&own, &in_steps, false, &scratch), &scratch, out_view);
    hold_against_float(study, layer, &own, &in_steps, &scratch, out_view);
  }
  ob_arena_clear(&scratch);
  return is_found;
}

bool ob_weights_are_kin(ob_study *study) {
  size_t layers = 0, rounded = 0;
  for (size_t l = 0; l < study->layer_count; l++) {
    ob_weights_view view;
    if (!ob_weights_examine(study, l, &view)) continue;
    layers++;
    rounded += view.is_rounded;
  }
  return 2 * rounded > layers;
}
