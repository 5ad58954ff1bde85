// `resize` by linear or cubic interpolation, one axis after the other.
#include "base/parallel.h"
#include "oracle/fixed_point.h"
#include "oracle/movement/resample.h"

// Integer kernels keep 10 bits or more of a weight.
#define FIXED_WEIGHT_ERROR 0x1p-10

typedef struct tap {
  size_t pixel;
  double weight;
  double moved[2]; // its change if the position is as low, or as high, as it may be
  double envelope; // what its roundings are relative to
} tap;

// Values, the sums of |pixels| behind them, and what misplacing them can change.
typedef struct planes {
  double *values, *magnitudes, *slacks;
} planes;

typedef struct pass {
  const tap *taps;
  size_t width; // taps per output index
  size_t size, count, inner;
  planes from, to;
} pass;

typedef struct kernel {
  ob_filter filter;
  double slope;
  double stretch; // less than 1 widens it against aliasing
  bool excludes_outside;
  int64_t size;
} kernel;

static double raw_weight(const kernel *shape, int64_t pixel, double position) {
  if (shape->excludes_outside && (pixel < 0 || pixel >= shape->size)) return 0;
  return ob_filter_weight(shape->filter, ((double)pixel - position) * shape->stretch, shape->slope);
}

// Pixels past an edge repeat it. Taps beyond the filter's reach stay 0.
static void place_taps(const kernel *shape, double position, double error, size_t width,
                       tap *out_taps) {
  double reach = ob_filter_support(shape->filter) / shape->stretch + error;
  int64_t first = ob_whole(floor(position - reach)) + 1;
  size_t count = (size_t)ob_clamp(ob_whole(floor(position + reach)) - first + 1, 0, (int64_t)width);
  const double positions[] = {position, position - error, position + error};
  for (size_t way = 0; way < OB_COUNT(positions); way++) {
    double total = 0;
    for (size_t i = 0; i < count; i++)
      total += raw_weight(shape, first + (int64_t)i, positions[way]);
    if (total == 0 || (shape->stretch == 1 && !shape->excludes_outside)) total = 1;
    for (size_t i = 0; i < count; i++) {
      int64_t pixel = first + (int64_t)i;
      double weight = raw_weight(shape, pixel, positions[way]) / total;
      if (way)
        out_taps[i].moved[way - 1] = weight - out_taps[i].weight;
      else
        out_taps[i] =
            (tap){(size_t)ob_clamp(pixel, 0, shape->size - 1), weight, .envelope = 1 / fabs(total)};
    }
  }
}

static void filter_row(const pass *work, const tap *taps, size_t from, size_t to) {
  double *values = work->to.values + to;
  for (const tap *at = taps; at < taps + work->width; at++) {
    const double *pixels = work->from.values + from + at->pixel * work->inner;
    for (size_t i = 0; at->weight != 0 && i < work->inner; i++) values[i] += at->weight * pixels[i];
  }
}

static void bound_row(const pass *work, const tap *taps, size_t from, size_t to) {
  for (size_t i = 0; i < work->inner; i++) {
    double magnitude = 0, slack = 0, lower = 0, higher = 0;
    for (const tap *at = taps; at < taps + work->width && at->envelope > 0; at++) {
      size_t source = from + at->pixel * work->inner + i;
      magnitude += at->envelope * work->from.magnitudes[source];
      slack +=
          (fabs(at->weight) + fabs(at->moved[0]) + fabs(at->moved[1])) * work->from.slacks[source];
      lower += at->moved[0] * work->from.values[source];
      higher += at->moved[1] * work->from.values[source];
    }
    work->to.magnitudes[to + i] = magnitude;
    work->to.slacks[to + i] = slack + (fabs(lower) > fabs(higher) ? fabs(lower) : fabs(higher));
  }
}

static void run_rows(void *context, size_t first, size_t count) {
  const pass *work = context;
  for (size_t row = first; row < first + count; row++) {
    const tap *taps = work->taps + row % work->count * work->width;
    size_t from = row / work->count * work->size * work->inner;
    filter_row(work, taps, from, row * work->inner);
    if (work->to.slacks) bound_row(work, taps, from, row * work->inner);
  }
}

static planes start_planes(const ob_call *call, double *values, size_t count) {
  if (!call->wants_bounds) return (planes){values};
  return (planes){values, OB_NEW(call->arena, double, count), OB_NEW(call->arena, double, count)};
}

// Replaces `image`, whose shape is `shape`, and adds to the result's terms.
static ob_error *filter_axis(ob_call *call, int axis, ob_shape *shape, planes *image) {
  const ob_resample *resample = call->memo;
  const ob_resample_axis *along = &resample->axes[axis];
  kernel filter = {resample->filter,
                   ob_node_real(call->node, "cubic_coeff_a", OB_USUAL_CUBIC_SLOPE),
                   ob_node_integer(call->node, "antialias", 0) ? fmin(along->scale, 1) : 1,
                   ob_node_integer(call->node, "exclude_outside", 0), along->size};
  OB_REQUIRE(isfinite(filter.slope), "the cubic's coefficient is %g", filter.slope);
  shape->dims[axis] = along->count;
  OB_TRY(ob_shape_check(shape));
  double span = ceil(2 * ob_filter_support(filter.filter) / filter.stretch);
  pass work = {.width = (size_t)span + 2,
               .size = (size_t)along->size,
               .count = (size_t)along->count,
               .inner = ob_shape_span(shape, axis + 1, shape->rank),
               .from = *image};
  tap *taps = OB_NEW(call->arena, tap, work.count * work.width);
  bool is_integer = !ob_dtype_is_float(call->inputs[0].tensor->dtype);
  for (size_t i = 0; i < work.count; i++) {
    ob_position at = ob_resample_position(resample, axis, (int64_t)i);
    if (is_integer && (at.error > 0 || at.exact * 1024 != floor(at.exact * 1024)))
      at.error += FIXED_WEIGHT_ERROR;
    place_taps(&filter, at.exact, fmin(at.error, 1), work.width, taps + i * work.width);
  }
  size_t count = ob_shape_count(shape);
  work.taps = taps;
  *image = work.to = start_planes(call, OB_NEW(call->arena, double, count), count);
  ob_parallel_for(count / work.inner, 4 * work.width * work.inner, run_rows, &work);
  // A widened filter also sums its weights, and divides by that.
  call->outputs[0].terms +=
      ob_filter_roundings(filter.filter, filter.slope) + (filter.stretch < 1 ? 2 * span : 0);
  return NULL;
}

ob_error *ob_resample_filtered(ob_call *call) {
  const ob_resample *resample = call->memo;
  const ob_operand *input = &call->inputs[0];
  if (input->array.dtype == OB_BOOL) return ob_fail(OB_ERROR_UNSUPPORTED, "interpolating bools");
  OB_TRY(ob_result_real(call, 0, &resample->shape));
  ob_result *result = &call->outputs[0];
  ob_shape shape = input->array.shape;
  size_t count = ob_shape_count(&shape);
  planes image = start_planes(call, ob_call_reals(call, input), count);
  for (size_t i = 0; image.magnitudes && i < count; i++)
    image.magnitudes[i] = fabs(image.values[i]);
  // Axes that shrink come first, so that no stage is larger than both ends.
  for (int grows = 0; grows < 2; grows++)
    for (int axis = shape.rank - 1; axis >= 0; axis--)
      if (!ob_resample_keeps_axis(resample, axis) &&
          grows == (resample->axes[axis].count > resample->axes[axis].size))
        OB_TRY(filter_axis(call, axis, &shape, &image));
  result->reals = image.values;
  if (image.slacks && image.magnitudes) {
    result->error_scale = image.magnitudes;
    result->slack = image.slacks;
    // Beside a value that is not finite, it depends on whether a weight of 0 is multiplied.
    for (size_t i = 0, outputs = ob_shape_count(&shape); i < outputs; i++)
      if (!isfinite(image.magnitudes[i])) image.slacks[i] = INFINITY;
  }
  // No specification says how plain integers are rounded: kernels cut the fraction off, or round
  // after each axis.
  if (!input->quant.count) result->steps = ob_node_integer(call->node, "antialias", 0) ? 1.5 : 1;
  if (!input->quant.count && ob_dtype_is_integer(input->array.dtype))
    ob_resample_offer_integer_rules(call);
  ob_resample_extrapolate(call);
  return NULL;
}
