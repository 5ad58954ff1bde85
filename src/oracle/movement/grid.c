// Sampling images at a grid of points, and making such a grid. Channels come before the spatial
// axes, and a point's coordinates, from -1 to 1, start with the innermost axis.
#include "base/parallel.h"
#include "oracle/fixed_point.h"
#include "oracle/limits.h"
#include "oracle/movement/filter.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/operands.h"
#include "oracle/movement/points.h"

enum { ZEROS, BORDER, REFLECTION };

typedef struct sampler {
  int filter, padding;
  bool aligns_corners, wants_bounds;
  const ob_shape *shape; // the images'
  const double *images, *grid;
  size_t points; // per image
  ob_result *result;
} sampler;

static int64_t reflected(int64_t pixel, int64_t size, bool aligns_corners) {
  int64_t period = 2 * (size - aligns_corners);
  if (period == 0) return 0;
  int64_t phase = (pixel % period + period) % period;
  return phase < size ? phase : period - phase - !aligns_corners;
}

static ob_taps taps_at(const sampler *how, int axis, double position, bool clamps_position) {
  int64_t size = how->shape->dims[axis];
  size_t stride = ob_shape_span(how->shape, axis + 1, how->shape->rank);
  double margin = how->aligns_corners ? 0 : 0.5, last = (double)size - 1;
  if (clamps_position && (position < -margin || position > last + margin))
    position = position < 0 ? 0 : last;
  bool is_nearest = how->filter == OB_FILTER_NEAREST;
  int support = ob_filter_support(how->filter);
  int64_t first = ob_whole(is_nearest ? nearbyint(position) : floor(position) + 1 - support);
  ob_taps taps = {0};
  for (int64_t pixel = first; pixel < first + (is_nearest ? 1 : 2 * support); pixel++) {
    if (how->padding == ZEROS && (pixel < 0 || pixel >= size)) continue;
    int64_t read = how->padding == REFLECTION ? reflected(pixel, size, how->aligns_corners)
                                              : ob_clamp(pixel, 0, size - 1);
    taps.offsets[taps.count] = (size_t)read * stride;
    taps.weights[taps.count++] =
        is_nearest ? 1
                   : ob_filter_weight(how->filter, (double)pixel - position, OB_USUAL_CUBIC_SLOPE);
  }
  return taps;
}

// False if the position is so far out that float32 does not tell which pixel it is.
static bool place(const sampler *how, int axis, double coordinate, bool clamps_position,
                  ob_point_axis *out_axis) {
  double size = (double)how->shape->dims[axis], half = (size - how->aligns_corners) / 2;
  double position = coordinate * half + (size - 1) / 2;
  bool is_exact = coordinate + 1 == (float)(coordinate + 1) && position == (float)position &&
                  coordinate * half == (float)(coordinate * half) && fabs(coordinate) <= 1;
  // A sum, a product and a shift; reflecting adds a division and a remainder.
  double error = is_exact ? 0
                          : (how->padding == REFLECTION ? 6 : 3) * ob_float_roundoff(&ob_fp32) *
                                ((fabs(coordinate) + 1) * half + 1);
  out_axis->way_count = error > 0 && how->wants_bounds ? 3 : 1;
  const double positions[] = {position, position - error, position + error};
  for (int way = 0; way < out_axis->way_count; way++)
    out_axis->ways[way] = taps_at(how, axis, positions[way], clamps_position);
  return error < 0.5;
}

static void sample_points(void *context, size_t first, size_t count) {
  const sampler *how = context;
  int rank = how->shape->rank - 2;
  size_t channels = (size_t)how->shape->dims[1], area = ob_shape_span(how->shape, 2, rank + 2);
  // Just past the border, some cubic kernels move the point onto it and others repeat its pixels.
  int readings = how->padding == BORDER && how->filter == OB_FILTER_CUBIC ? 2 : 1;
  for (size_t point = first; point < first + count; point++)
    for (int reading = 0; reading < readings; reading++) {
      ob_point_axis axes[OB_MAX_POINT_RANK];
      bool is_placed = true;
      for (int i = 0; i < rank; i++)
        is_placed &= place(how, 2 + i, how->grid[(point + 1) * (size_t)rank - 1 - (size_t)i],
                           how->padding == BORDER && !reading, &axes[i]);
      for (size_t plane = point / how->points * channels, end = plane + channels; plane < end;
           plane++) {
        ob_point_value read = ob_point_read(how->images + plane * area, axes, rank, false);
        size_t at = plane * how->points + point % how->points;
        if (!reading) how->result->reals[at] = read.value;
        double slack =
            is_placed ? read.slack + fabs(read.value - how->result->reals[at]) : INFINITY;
        how->result->slack[at] = isnan(slack) ? INFINITY : fmax(how->result->slack[at], slack);
        how->result->error_scale[at] = fmax(how->result->error_scale[at], read.magnitude);
      }
    }
}

static ob_error *compute_grid_sample(ob_call *call) {
  const ob_shape *from = &call->inputs[0].array.shape, *grid = &call->inputs[1].array.shape;
  int rank = from->rank - 2;
  sampler how = {.aligns_corners = ob_node_integer(call->node, "align_corners", 0),
                 .wants_bounds = call->wants_bounds,
                 .shape = from,
                 .result = &call->outputs[0]};
  OB_TRY(ob_read_choice(call, "mode", (const char *const[]){OB_FILTER_NAMES, NULL}, &how.filter));
  OB_TRY(ob_read_choice(call, "padding_mode",
                        (const char *const[]){"zeros", "border", "reflection", NULL},
                        &how.padding));
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[0]));
  OB_REQUIRE(rank >= 1 && grid->rank == from->rank && grid->dims[0] == from->dims[0] &&
                 grid->dims[rank + 1] == rank,
             "the grid does not fit the images");
  OB_REQUIRE(ob_shape_span(from, 2, from->rank) > 0, "an image is empty");
  if (rank > OB_MAX_POINT_RANK || !ob_dtype_is_float(call->inputs[0].array.dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "sampling integers, or more than %d axes",
                   OB_MAX_POINT_RANK);
  ob_shape shape = {2, {from->dims[0], from->dims[1]}};
  ob_shape_extend(&shape, grid, 1, rank + 1);
  OB_TRY(ob_limit_result(call, &shape));
  int taps = how.filter == OB_FILTER_NEAREST ? 1 : 2 * ob_filter_support(how.filter);
  OB_TRY(ob_limit_work((double)ob_shape_count(&shape) * ob_point_terms(rank, taps)));
  OB_TRY(ob_result_real(call, 0, &shape));
  ob_result_slack(call, 0);
  if (how.filter != OB_FILTER_NEAREST)
    how.result->terms = rank * ob_filter_roundings(how.filter, OB_USUAL_CUBIC_SLOPE);
  how.images = ob_call_reals(call, &call->inputs[0]);
  how.grid = ob_call_reals(call, &call->inputs[1]);
  how.points = ob_shape_span(grid, 1, rank + 1);
  ob_parallel_for(ob_shape_span(grid, 0, rank + 1), 64 * (size_t)(from->dims[1] + 1), sample_points,
                  &how);
  return NULL;
}

// Operands: a matrix per image, and the images' shape.
static ob_error *compute_affine_grid(ob_call *call) {
  ob_shape images;
  OB_TRY(ob_read_dims(call, 1, &images));
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[0]));
  int rank = images.rank - 2;
  OB_REQUIRE(rank >= 1 && ob_dtype_is_float(call->inputs[0].array.dtype) &&
                 ob_shape_equal(&call->inputs[0].array.shape,
                                &(ob_shape){3, {images.dims[0], rank, rank + 1}}),
             "the matrices do not fit the images");
  ob_shape shape = ob_shape_without_axis(&images, 1);
  ob_shape_append(&shape, rank);
  OB_TRY(ob_result_real(call, 0, &shape));
  ob_result *result = &call->outputs[0];
  const double *matrices = ob_call_reals(call, &call->inputs[0]);
  bool aligns_corners = ob_node_integer(call->node, "align_corners", 0);
  result->terms = rank + 6; // the sum, and the roundings of each coordinate, which is at most 1
  size_t per_image = ob_shape_span(&shape, 1, shape.rank), width = (size_t)rank;
  for (size_t i = 0, count = ob_shape_count(&shape); i < count; i++) {
    const double *row = matrices + (i / per_image * width + i % width) * (width + 1);
    result->reals[i] = row[rank];
    result->error_scale[i] = fabs(row[rank]);
    int64_t rest = (int64_t)(i / width);
    for (int k = 0; k < rank; rest /= shape.dims[rank - k++]) {
      int64_t size = shape.dims[rank - k], steps = 2 * (rest % size) + !aligns_corners;
      result->reals[i] +=
          row[k] * (steps ? (double)steps / (double)(size - aligns_corners) - 1 : -1);
      result->error_scale[i] += fabs(row[k]);
    }
  }
  return NULL;
}

const ob_op ob_grid_ops[] = {
    OB_FOLD("grid_sample", compute_grid_sample, 2, 0, .skill = OB_NEEDS_REALS),
    OB_FOLD("affine_grid", compute_affine_grid, 2, OB_OPERAND(1), .skill = OB_NEEDS_REALS),
    {0},
};
