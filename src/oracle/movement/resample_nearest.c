// `resize` by taking the nearest pixel.
#include "oracle/fixed_point.h"
#include "oracle/movement/remap.h"
#include "oracle/movement/resample.h"

typedef enum locator { EXACT, FLOAT32, LOWEST, HIGHEST } locator;

static double round_to_pixel(ob_pixel_rounding rounding, double position, double scale) {
  switch (rounding) {
    case OB_PIXEL_HALF_DOWN: return ceil(position - 0.5);
    case OB_PIXEL_HALF_UP: return floor(position + 0.5);
    case OB_PIXEL_HALF_EVEN: return nearbyint(position);
    case OB_PIXEL_DOWN: return floor(position);
    case OB_PIXEL_UP: return ceil(position);
    default: return scale < 1 ? ceil(position) : floor(position);
  }
}

// NULL for an axis that stays as it is.
static const int64_t *locate(const ob_call *call, int axis, locator how) {
  const ob_resample *resample = call->memo;
  const ob_resample_axis *along = &resample->axes[axis];
  if (ob_resample_keeps_axis(resample, axis)) return NULL;
  int64_t *pixels = OB_NEW(call->arena, int64_t, (size_t)along->count);
  for (int64_t i = 0; i < along->count; i++) {
    ob_position at = ob_resample_position(resample, axis, i);
    const double choices[] = {at.exact, at.in_float32, at.exact - at.error, at.exact + at.error};
    pixels[i] = ob_clamp(ob_whole(round_to_pixel(resample->rounding, choices[how], along->scale)),
                         0, along->size - 1);
  }
  return pixels;
}

static ob_error *pick(ob_call *call, locator how) {
  const ob_resample *resample = call->memo;
  ob_remap map = ob_remap_identity(&call->inputs[0].array.shape);
  for (int axis = 0; axis < map.rank; axis++) {
    map.axes[axis].count = resample->axes[axis].count;
    map.axes[axis].positions = locate(call, axis, how);
  }
  OB_TRY(ob_result_exact(call, 0, &resample->shape));
  ob_remap_apply(&map, &call->inputs[0].array, &call->outputs[0].array);
  ob_resample_extrapolate(call);
  return NULL;
}

static ob_error *apply_locator(ob_call *call, const ob_rule *rule) {
  return pick(call, rule->variant);
}

static const ob_rule float_positions = {"float32-positions", "finds the nearest pixel in float32",
                                        OB_SELECTION_TIE, apply_locator, FLOAT32};

ob_error *ob_resample_nearest(ob_call *call) {
  call->cause = OB_SELECTION_TIE;
  ob_call_offer(call, &float_positions, OB_ORT);
  return pick(call, EXACT);
}

// What one element may be taken from: the box of pixels between two corners.
typedef struct candidates {
  const ob_result *result;
  const double *pixels;
  ob_remap lowest, highest;
  double tolerance; // in steps, where the result is requantised
} candidates;

static bool is_stored_as(const candidates *from, double pixel, double stored) {
  const ob_quant *quant = &from->result->tensor->quant;
  const ob_dtype_info *type = &ob_dtypes[from->result->array.dtype];
  if (type->format)
    return ob_float_round(type->format, pixel) == stored || (isnan(pixel) && isnan(stored));
  double steps = pixel / ob_scale(quant) + (double)ob_zero_point(quant);
  return fabs(fmin(fmax(steps, (double)type->min), (double)type->max) - stored) <= from->tolerance;
}

static bool box_holds(const candidates *from, int axis, size_t index, int64_t offset,
                      double stored) {
  if (axis < 0) return is_stored_as(from, from->pixels[offset], stored);
  const ob_axis_map *low = &from->lowest.axes[axis], *high = &from->highest.axes[axis];
  size_t count = (size_t)from->result->array.shape.dims[axis], at = index % count;
  int64_t first = low->positions ? low->positions[at] : (int64_t)at;
  int64_t last = high->positions ? high->positions[at] : first;
  for (int64_t pixel = first; pixel <= last; pixel++)
    if (box_holds(from, axis - 1, index / count, offset + pixel * low->stride, stored)) return true;
  return false;
}

// Each element must be the defined one, or a pixel within float32's error of its position.
bool ob_resize_axes_accepts(const ob_call *call, const ob_array *actual) {
  const ob_resample *resample = call->memo;
  const ob_result *result = &call->outputs[0];
  if (resample->filter != OB_FILTER_NEAREST || result->tensor->quant.count > 1 ||
      actual->dtype != result->array.dtype || !ob_shape_equal(&actual->shape, &resample->shape))
    return false;
  ob_remap whole = ob_remap_identity(&call->inputs[0].array.shape);
  candidates from = {result, ob_call_reals(call, &call->inputs[0]), whole, whole,
                     result->reals ? result->steps : 0.25};
  for (int axis = 0; axis < whole.rank; axis++) {
    from.lowest.axes[axis].positions = locate(call, axis, LOWEST);
    from.highest.axes[axis].positions = locate(call, axis, HIGHEST);
  }
  for (size_t i = 0, count = ob_array_count(actual); i < count; i++) {
    double stored = ob_array_real(actual, i);
    if (stored == ob_array_real(&result->array, i) || (result->slack && isinf(result->slack[i])))
      continue;
    // Outside a region no pixel is right, and then the defined value is none of them.
    bool is_extrapolated =
        resample->coordinates == OB_REGION &&
        !box_holds(&from, whole.rank - 1, i, 0, ob_array_real(&result->array, i));
    if (is_extrapolated || !box_holds(&from, whole.rank - 1, i, 0, stored)) return false;
  }
  return true;
}
