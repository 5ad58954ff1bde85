// The constant tensors of audio front ends: windows and mel filters.
#include <math.h>

#include "oracle/kernel.h"
#include "oracle/movement/operands.h"

// Three roundings of an angle of up to 2 pi, at half weight, and those of the sum.
enum { WINDOW_ROUNDINGS = 20 };

enum { MOST_WEIGHTS = 1 << 24 };

// How far float32 can move an edge on its way to the mel scale and back, relative to 700 Hz more.
#define EDGE_DOUBT 0x1p-19

static ob_error *start_floats(ob_call *call, const ob_shape *shape) {
  if (!ob_dtype_is_float(call->outputs[0].tensor->dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "weights that are cut to integers");
  OB_TRY(ob_shape_check(shape));
  OB_REQUIRE(ob_shape_count(shape) <= MOST_WEIGHTS, "it has more than 2^24 weights");
  return ob_result_real(call, 0, shape);
}

// w[n] = sum over k of coefficients[k] * cos(2 pi k n / period)
static ob_error *compute_cosine_window(ob_call *call) {
  const int64_t *size = NULL;
  OB_TRY(ob_read_counted(call, 0, 1, &size));
  const ob_attribute *coefficients = ob_node_attribute(call->node, "coefficients");
  OB_REQUIRE(coefficients && coefficients->reals, "it has no coefficients");
  OB_TRY(start_floats(call, &(ob_shape){1, {*size}}));
  ob_result *result = &call->outputs[0];
  result->terms = WINDOW_ROUNDINGS;
  int64_t period = *size - !ob_node_integer(call->node, "periodic", 1);
  for (int64_t n = 0; n < *size; n++)
    for (size_t k = 0; k < coefficients->count; k++) {
      double angle = 2 * M_PI * (double)k * (double)n / (double)period;
      result->reals[n] += coefficients->reals[k] * cos(angle);
      result->error_scale[n] += fabs(coefficients->reals[k]);
    }
  if (*size == 1 && period == 0) ob_result_slack(call, 0)[0] = INFINITY;
  return NULL;
}

typedef struct edge {
  int64_t bin;
  bool is_doubtful; // rounding could put it in a neighbour
} edge;

static void draw_triangle(ob_call *call, size_t band, const edge *edges) {
  ob_result *result = &call->outputs[0];
  size_t bands = (size_t)result->array.shape.dims[1];
  int64_t low = edges[0].bin, peak = edges[1].bin, high = edges[2].bin;
  for (int64_t bin = low; bin <= peak || bin < high; bin++) {
    size_t at = (size_t)bin * bands + band;
    result->reals[at] = result->error_scale[at] =
        bin == peak  ? 1
        : bin < peak ? (double)(bin - low) / (double)(peak - low)
                     : (double)(high - bin) / (double)(high - peak);
  }
  if (!edges[0].is_doubtful && !edges[1].is_doubtful && !edges[2].is_doubtful) return;
  for (int64_t bin = low - (low > 0); bin <= high + 1 && bin < result->array.shape.dims[0]; bin++)
    ob_result_slack(call, 0)[(size_t)bin * bands + band] = INFINITY;
}

// Operands: bands, the transform's length, the sample rate, the lowest and the highest frequency.
// The edges are whole bins. They divide the mel range into bands + 2 steps, and leave the last out.
static ob_error *compute_mel_filters(ob_call *call) {
  const int64_t *numbers[3] = {0};
  for (size_t i = 0; i < OB_COUNT(numbers); i++) OB_TRY(ob_read_counted(call, i, 1, &numbers[i]));
  double mels[2];
  for (size_t i = 0; i < OB_COUNT(mels); i++) {
    const ob_array *hertz = &call->inputs[3 + i].array;
    OB_REQUIRE(ob_dtype_is_float(hertz->dtype) && ob_array_count(hertz) == 1,
               "a frequency is not one float");
    mels[i] = log1p(ob_array_real(hertz, 0) / 700);
  }
  int64_t bands = *numbers[0], length = *numbers[1], rate = *numbers[2], bins = length / 2 + 1;
  OB_REQUIRE(length > 0 && rate > 0 && mels[0] >= 0 && mels[0] <= mels[1],
             "its lengths or frequencies are out of order");
  OB_TRY(start_floats(call, &(ob_shape){2, {bins, bands}}));
  edge *edges = OB_NEW(call->arena, edge, (size_t)bands + 2);
  double bins_per_hertz = (double)(length + 1) / (double)rate;
  for (int64_t i = 0; i < bands + 2; i++) {
    double hertz = 700 * expm1(mels[0] + (mels[1] - mels[0]) * (double)i / (double)(bands + 2));
    double place = hertz * bins_per_hertz, doubt = (hertz + 700) * bins_per_hertz * EDGE_DOUBT;
    OB_REQUIRE(place < (double)bins, "a band lies above half the sample rate");
    edges[i] = (edge){(int64_t)place, place > 0.5 && fabs(place - rint(place)) < doubt};
  }
  for (size_t band = 0; band < (size_t)bands; band++) draw_triangle(call, band, &edges[band]);
  return NULL;
}

const ob_op ob_filter_banks_ops[] = {
    {"cosine_window", compute_cosine_window, 1, 1, OB_APPROXIMATION, .shape_inputs = 1 << 0},
    {"mel_filters", compute_mel_filters, 5, 1, OB_APPROXIMATION, .shape_inputs = 1 << 0 | 1 << 1},
    {0},
};
