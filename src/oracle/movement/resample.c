#include "oracle/movement/resample.h"

#include "oracle/fixed_point.h"
#include "oracle/movement/on_reals.h"

enum { REGION = 1, SCALES, SIZES, AXES };
enum { MAX_SIDE = 1 << 24 };

const char *const ob_resample_coordinate_names[] = {
    "half_pixel",           "asymmetric",           "align_corners",      "pytorch_half_pixel",
    "half_pixel_symmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
const char *const ob_resample_rounding_names[] = {"round_prefer_floor",
                                                  "round_prefer_ceil",
                                                  "round_prefer_even",
                                                  "floor",
                                                  "ceil",
                                                  "ceil_when_shrinking",
                                                  NULL};

static bool is_float32(double value) {
  return value == (float)value;
}

static ob_position from_corners(const ob_resample_axis *axis, double index) {
  double last = (double)axis->size - 1, intervals = (double)axis->count - 1;
  if (axis->count == 1) return (ob_position){0};
  double exact = index * last / intervals;
  bool rounds = !is_float32(last / intervals) || !is_float32(index * last);
  return (ob_position){exact, (float)index * (float)last / (float)intervals,
                       rounds ? 3 * ob_float_roundoff(&ob_fp32) * exact : 0};
}

static ob_position from_region(const ob_resample_axis *axis, double index) {
  double last = (double)axis->size - 1;
  if (axis->start == 0 && axis->end == 1 && axis->count > 1) return from_corners(axis, index);
  double share = axis->count > 1 ? index / (double)(axis->count - 1) : 0.5;
  double exact = (axis->start + share * (axis->end - axis->start)) * last;
  float start = (float)axis->start, extent = (float)axis->end - start;
  float rounded = axis->count > 1 ? start * (float)last + (float)index * extent * (float)last /
                                                              (float)(axis->count - 1)
                                  : (float)exact;
  return (ob_position){exact, rounded,
                       5 * ob_float_roundoff(&ob_fp32) * last *
                           (fabs(axis->start) + share * fabs(axis->end - axis->start))};
}

ob_position ob_resample_position(const ob_resample *resample, int axis_index, int64_t index) {
  const ob_resample_axis *axis = &resample->axes[axis_index];
  ob_coordinates rule = resample->coordinates;
  if (rule == OB_CORNERS) return from_corners(axis, (double)index);
  if (rule == OB_REGION) return from_region(axis, (double)index);
  if (rule == OB_CENTRES_OR_FIRST && axis->count == 1) return (ob_position){0};
  double centre = (double)index + (rule == OB_STARTS ? 0 : 0.5);
  double shift = rule == OB_STARTS || rule == OB_CENTRES_UNSHIFTED ? 0 : 0.5;
  double size = (double)axis->size, count = (double)axis->count;
  bool is_ratio = axis->scale == count / size;
  double step = is_ratio ? size / count : 1 / axis->scale;
  double scaled = is_ratio ? centre * size / count : centre / axis->scale;
  float scale = (float)axis->scale, float_offset = 0;
  double offset = 0;
  if (rule == OB_CENTRES_SYMMETRIC) {
    offset = is_ratio ? 0 : (size - count / axis->scale) / 2;
    float_offset = (float)size / 2 * (1 - (float)count / (scale * (float)size));
  }
  ob_position position = {offset + scaled - shift,
                          float_offset + (float)centre / scale - (float)shift};
  if (is_float32(step) && position.in_float32 == position.exact && offset == 0) return position;
  // The scale, its reciprocal, the product and the shift; and the offset's own roundings.
  position.error = 4 * ob_float_roundoff(&ob_fp32) *
                   (scaled + shift + (rule == OB_CENTRES_SYMMETRIC ? size / 2 : 0));
  return position;
}

bool ob_resample_keeps_axis(const ob_resample *resample, int axis_index) {
  const ob_resample_axis *axis = &resample->axes[axis_index];
  return axis->count == axis->size && axis->scale == 1 && axis->start == 0 && axis->end == 1;
}

void ob_resample_extrapolate(ob_call *call) {
  const ob_resample *resample = call->memo;
  ob_result *result = &call->outputs[0];
  const ob_quant *quant = &result->tensor->quant;
  double value = ob_node_real(call->node, "extrapolation_value", 0);
  double stored =
      quant->count ? round(value / ob_scale(quant)) + (double)ob_zero_point(quant) : value;
  const ob_shape *shape = &resample->shape;
  for (int axis = 0; resample->coordinates == OB_REGION && axis < shape->rank; axis++) {
    if (ob_resample_keeps_axis(resample, axis)) continue;
    size_t inner = ob_shape_span(shape, axis + 1, shape->rank);
    double last = (double)resample->axes[axis].size - 1;
    for (size_t at = 0, count = ob_shape_count(shape); at < count; at += inner) {
      ob_position position =
          ob_resample_position(resample, axis, (int64_t)(at / inner) % shape->dims[axis]);
      double beyond = fmax(-position.exact, position.exact - last);
      for (size_t i = at; beyond > -position.error && i < at + inner; i++) {
        if (beyond <= position.error) ob_result_slack(call, 0)[i] = INFINITY;
        if (beyond <= 0) continue;
        if (result->reals) result->reals[i] = value;
        ob_array_set_real(&result->array, i, stored);
      }
    }
  }
}

// An empty operand stands for an absent one.
static size_t count_of(const ob_call *call, size_t input) {
  return ob_call_optional(call, input) ? ob_array_count(&call->inputs[input].array) : 0;
}

static ob_error *read_sizes(const ob_call *call, const int *axes, size_t count,
                            ob_resample *resample) {
  enum { STRETCH, NOT_LARGER };
  int policy;
  const int64_t *sizes;
  OB_TRY(ob_read_counted(call, SIZES, count, &sizes));
  OB_TRY(ob_read_choice(call, "keep_aspect_ratio_policy",
                        (const char *const[]){"stretch", "not_larger", "not_smaller", NULL},
                        &policy));
  double common = NAN;
  for (size_t i = 0; i < count; i++) {
    ob_resample_axis *axis = &resample->axes[axes[i]];
    axis->count = sizes[i];
    axis->scale = axis->size ? (double)sizes[i] / (double)axis->size : 1;
    common = policy == NOT_LARGER ? fmin(common, axis->scale) : fmax(common, axis->scale);
  }
  for (size_t i = 0; policy != STRETCH && i < count; i++) {
    ob_resample_axis *axis = &resample->axes[axes[i]];
    axis->scale = common;
    axis->count = ob_whole(roundf((float)common * (float)axis->size));
  }
  return NULL;
}

// The product is float32's, in which 0.7 * 10 is 7.
static ob_error *read_scales(const ob_call *call, const int *axes, size_t count,
                             ob_resample *resample) {
  const double *scales = ob_call_reals(call, &call->inputs[SCALES]);
  for (size_t i = 0; i < count; i++) {
    ob_resample_axis *axis = &resample->axes[axes[i]];
    OB_REQUIRE(scales[i] > 0 && scales[i] <= MAX_SIDE, "a scale is %g", scales[i]);
    axis->scale = scales[i];
    axis->count = ob_whole(floorf((float)scales[i] * (float)axis->size));
    if (ob_call_says(call, "scale_source", "sizes") && axis->count)
      axis->scale = (double)axis->count / (double)axis->size;
  }
  return NULL;
}

static ob_error *read_region(const ob_call *call, const int *axes, size_t count,
                             ob_resample *resample) {
  if (resample->coordinates != OB_REGION || !count_of(call, REGION)) return NULL;
  OB_REQUIRE(count_of(call, REGION) == 2 * count, "the region must have %zu values", 2 * count);
  const double *region = ob_call_reals(call, &call->inputs[REGION]);
  for (size_t i = 0; i < count; i++) {
    OB_REQUIRE(fabs(region[i]) + fabs(region[count + i]) <= MAX_SIDE, "the region is out of range");
    resample->axes[axes[i]].start = region[i];
    resample->axes[axes[i]].end = region[count + i];
  }
  return NULL;
}

static ob_error *decode(const ob_call *call, ob_resample *out) {
  const ob_shape *from = &call->inputs[0].array.shape;
  int filter, coordinates, rounding, axes[OB_MAX_RANK];
  OB_TRY(ob_read_choice(call, "mode", (const char *const[]){OB_FILTER_NAMES, NULL}, &filter));
  OB_TRY(ob_read_choice(call, "coordinate_transformation_mode", ob_resample_coordinate_names,
                        &coordinates));
  OB_TRY(ob_read_choice(call, "nearest_mode", ob_resample_rounding_names, &rounding));
  *out = (ob_resample){filter, coordinates, rounding};
  for (int axis = 0; axis < from->rank; axis++)
    out->axes[axis] = (ob_resample_axis){from->dims[axis], from->dims[axis], 1, 0, 1};
  bool has_sizes = count_of(call, SIZES);
  size_t count = count_of(call, has_sizes ? SIZES : SCALES);
  OB_REQUIRE(count && (ob_call_optional(call, AXES) || count == (size_t)from->rank),
             "each axis needs a scale or a size");
  OB_TRY(ob_read_axes(call, AXES, count, from->rank, axes));
  OB_TRY((has_sizes ? read_sizes : read_scales)(call, axes, count, out));
  OB_TRY(read_region(call, axes, count, out));
  for (int i = 0; i < from->rank; i++) {
    const ob_resample_axis *axis = &out->axes[i];
    OB_REQUIRE(axis->count <= MAX_SIDE && axis->size <= MAX_SIDE, "a side is past 2^24 pixels");
    OB_REQUIRE(axis->size || !axis->count, "an empty axis can't grow");
    ob_shape_append(&out->shape, axis->count);
  }
  return ob_shape_check(&out->shape);
}

static ob_error *compute_resize_axes(ob_call *call) {
  ob_resample *resample = call->memo = OB_NEW(call->arena, ob_resample, 1);
  OB_TRY(decode(call, resample));
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[0]));
  if (ob_shape_count(&resample->shape) == 0) return ob_result_exact(call, 0, &resample->shape);
  return resample->filter == OB_FILTER_NEAREST ? ob_resample_nearest(call)
                                               : ob_resample_filtered(call);
}

const ob_op ob_resample_ops[] = {
    {"resize", ob_move, 1, 1, OB_ACCUMULATION_ORDER, 0,
     OB_OPERAND(1) | OB_OPERAND(2) | OB_OPERAND(3) | OB_OPERAND(4), ob_resize_axes_accepts,
     &(const ob_mover){compute_resize_axes}},
    {0},
};
