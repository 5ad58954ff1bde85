// Nearest-neighbour resizing. Output j reads pixel floor((j + h) * step + r), where h is 1/2 with
// half-pixel centres and r is 1/2 with aligned corners.
#include <math.h>
#include <string.h>

#include "oracle/fixed_point.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/remap.h"
#include "oracle/movement/resize.h"

typedef enum locator { EXACT, FLOAT32, FIXED_16, LOWEST, HIGHEST } locator;

static int64_t locate(const ob_resize_axis *axis, int64_t index, locator how) {
  int64_t twice_scaled = (2 * index + axis->has_half_pixel_centers) * axis->span +
                         axis->aligns_corners * axis->intervals;
  double position = (double)twice_scaled / (double)(2 * axis->intervals);
  switch (how) {
    case FLOAT32: {
      float centre = (float)index + (axis->has_half_pixel_centers ? 0.5F : 0);
      float scaled = centre * ob_resize_float_step(axis);
      return ob_whole(axis->aligns_corners ? roundf(scaled) : floorf(scaled));
    }
    case FIXED_16: return index * ((axis->size << 16) / axis->count + 1) >> 16;
    case LOWEST: return ob_whole(floor(position - ob_resize_float_error(axis, index)));
    case HIGHEST: return ob_whole(floor(position + ob_resize_float_error(axis, index)));
    default: return twice_scaled / (2 * axis->intervals);
  }
}

static void resample(const ob_call *call, locator rows, locator columns, ob_array *output) {
  const ob_resize *resize = call->memo;
  ob_remap map = ob_remap_identity(&call->inputs[0].array.shape);
  for (int i = 0; i < 2; i++) {
    const ob_resize_axis *axis = &resize->axes[i];
    int64_t *positions = OB_NEW(call->arena, int64_t, (size_t)axis->count);
    for (int64_t index = 0; index < axis->count; index++)
      positions[index] = ob_clamp(locate(axis, index, i ? columns : rows), 0, axis->size - 1);
    map.axes[1 + i].count = axis->count;
    map.axes[1 + i].positions = positions;
  }
  ob_remap_apply(&map, &call->inputs[0].array, output);
}

static ob_error *apply_locator(ob_call *call, const ob_rule *rule) {
  const ob_resize *resize = call->memo;
  OB_TRY(ob_result_exact(call, 0, &resize->shape));
  resample(call, rule->variant, rule->variant, &call->outputs[0].array);
  return NULL;
}

static const ob_rule float_positions = {"float32-positions", "finds the nearest pixel in float32",
                                        OB_SELECTION_TIE, apply_locator, FLOAT32};
static const ob_rule fixed_positions = {"16-bit-positions",
                                        "finds the nearest pixel with a 16-bit fraction",
                                        OB_SELECTION_TIE, apply_locator, FIXED_16};

static ob_error *compute_resize_nearest(ob_call *call) {
  const ob_resize *resize;
  OB_TRY(ob_resize_decode(call, &resize));
  bool has_fixed_kernel = ob_dtypes[call->inputs[0].array.dtype].size == 1 &&
                          !resize->axes[0].aligns_corners &&
                          !resize->axes[0].has_half_pixel_centers;
  ob_call_offer(call, &float_positions, OB_REF | OB_TFLM | (has_fixed_kernel ? 0 : OB_CPU));
  if (has_fixed_kernel) ob_call_offer(call, &fixed_positions, OB_CPU);
  OB_TRY(ob_result_moved(call, 0, &call->inputs[0], &resize->shape));
  resample(call, EXACT, EXACT, &call->outputs[0].array);
  return NULL;
}

// Each output pixel must be a whole input pixel that is within float32's error of its position.
static bool resize_nearest_accepts(const ob_call *call, const ob_array *actual) {
  const ob_array *defined = &call->outputs[0].array;
  if (actual->dtype != defined->dtype || !ob_shape_equal(&actual->shape, &defined->shape))
    return false;
  size_t pixels = ob_shape_span(&actual->shape, 0, 3), size = ob_array_size(actual) / pixels;
  size_t unexplained = pixels;
  bool *is_explained = OB_NEW(call->arena, bool, pixels);
  ob_array candidate = ob_array_create(call->arena, actual->dtype, &actual->shape);
  for (int corner = 0; corner < 4; corner++) {
    resample(call, corner & 2 ? HIGHEST : LOWEST, corner & 1 ? HIGHEST : LOWEST, &candidate);
    for (size_t i = 0; i < pixels; i++) {
      if (is_explained[i]) continue;
      is_explained[i] =
          memcmp((char *)actual->data + i * size, (char *)candidate.data + i * size, size) == 0;
      unexplained -= is_explained[i];
    }
  }
  return unexplained == 0;
}

const ob_op ob_resize_nearest_ops[] = {
    {"resize_nearest_neighbor", compute_resize_nearest, 2, 1, OB_SELECTION_TIE, 0, OB_OPERAND(1),
     resize_nearest_accepts},
    {0},
};
