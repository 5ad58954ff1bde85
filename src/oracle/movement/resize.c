#include "oracle/movement/resize.h"

ob_error *ob_resize_decode(ob_call *call, const ob_resize **out_resize) {
  const ob_shape *from = &call->inputs[0].array.shape;
  const int64_t *counts;
  OB_REQUIRE(from->rank == 4, "the input must have rank 4");
  OB_TRY(ob_read_counted(call, 1, 2, &counts));
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[0]));
  ob_resize *resize = call->memo = OB_NEW(call->arena, ob_resize, 1);
  resize->shape = *from;
  for (int i = 0; i < 2; i++) {
    ob_resize_axis *axis = &resize->axes[i];
    axis->size = from->dims[1 + i];
    axis->count = resize->shape.dims[1 + i] = counts[i];
    OB_REQUIRE(axis->count > 0 && ob_shape_count(from) > 0, "an image is empty");
    OB_REQUIRE(axis->count <= 1 << 24 && axis->size <= 1 << 24, "a side is past 2^24 pixels");
    axis->aligns_corners = ob_node_integer(call->node, "align_corners", 0);
    axis->has_half_pixel_centers = ob_node_integer(call->node, "half_pixel_centers", 0);
    bool ends_meet = axis->aligns_corners && axis->count > 1;
    axis->span = axis->size - ends_meet;
    axis->intervals = axis->count - ends_meet;
  }
  *out_resize = resize;
  return ob_shape_check(&resize->shape);
}

double ob_resize_float_error(const ob_resize_axis *axis, int64_t index) {
  double step = (double)axis->span / (double)axis->intervals;
  double centre = ((double)index + 0.5) * step;
  if (step == (float)step && centre == (float)centre &&
      centre - step / 2 == (float)(centre - step / 2))
    return 0;
  // The step, perhaps as the reciprocal of a ratio, its product with the index, and an offset.
  return 4 * ob_float_roundoff(&ob_fp32) * (centre + 0.5);
}
