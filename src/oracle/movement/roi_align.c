// Pooling regions of images into bins, from points that are interpolated.
// Operands: the images, with channels first; x1, y1, x2, y2 of each region; and its image.
#include <math.h>

#include "oracle/limits.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/operands.h"
#include "oracle/movement/points.h"

enum { MAX_POINTS = 1024 }; // per bin and axis

typedef enum pooling { AVERAGE, LARGEST_TERM, LARGEST_POINT } pooling;

// One region along one axis.
typedef struct extent {
  double start, bin; // in pixels
  double error;      // of a position
  int64_t size;
  size_t stride;
  int points;      // per bin
  bool is_certain; // whether rounding leaves that number alone
} extent;

static ob_error *measure(const ob_call *call, double from, double to, int64_t bins, extent *side) {
  double scale = ob_node_real(call->node, "spatial_scale", 1), length = (to - from) * scale;
  bool is_shifted = !ob_call_says(call, "coordinate_transformation_mode", "output_half_pixel");
  double shift = is_shifted ? 0.5 : 0, end = to * scale - shift;
  side->start = from * scale - shift;
  bool is_exact = side->start == (float)side->start && end == (float)end && length == (float)length;
  // Both ends, their difference, a bin, a point's place in it, and two sums.
  side->error = 8 * ob_float_roundoff(&ob_fp32) * (fabs(side->start) + fabs(end) + 1);
  double doubt = is_exact || (!is_shifted && length < 1 - side->error) ? 0 : side->error;
  if (!is_shifted) length = fmax(length, 1);
  side->bin = length / (double)bins;
  int64_t stated = ob_node_integer(call->node, "sampling_ratio", 0);
  double points = stated > 0 ? (double)stated : ceil(side->bin);
  if (!(points <= MAX_POINTS) || !isfinite(side->error))
    return ob_fail(OB_ERROR_UNSUPPORTED, "a bin of more than %d points along an axis", MAX_POINTS);
  side->points = (int)fmax(points, 0);
  side->is_certain =
      stated > 0 || ceil((length - doubt) / (double)bins) == ceil((length + doubt) / (double)bins);
  return NULL;
}

// A point more than a pixel outside the image is 0.
static ob_point_axis place(const extent *side, int64_t bin, int point, bool wants_bounds) {
  ob_point_axis axis = {.way_count = wants_bounds ? 3 : 1};
  double exact = side->start + ((double)bin + (point + 0.5) / side->points) * side->bin;
  const double positions[] = {exact, exact - side->error, exact + side->error};
  for (int way = 0; way < axis.way_count; way++) {
    if (positions[way] < -1 || positions[way] > (double)side->size) continue;
    double last = (double)side->size - 1, at = fmin(fmax(positions[way], 0), last), low = floor(at);
    axis.ways[way] =
        (ob_taps){2,
                  {(size_t)low * side->stride, (size_t)fmin(low + 1, last) * side->stride},
                  {1 - (at - low), at - low}};
  }
  return axis;
}

// `at` is the bin in the first channel, and `image` that channel.
static void pool_bin(ob_call *call, pooling how, const double *image, const extent *sides,
                     const int64_t *bin, size_t at) {
  ob_result *result = &call->outputs[0];
  const ob_shape *from = &call->inputs[0].array.shape;
  size_t area = ob_shape_span(from, 2, 4), bins = ob_shape_span(&result->array.shape, 2, 4);
  int count = sides[0].points * sides[1].points;
  result->terms = fmax(result->terms, 10 + (how == AVERAGE ? count + 2 : 0));
  for (int point = 0; point < count; point++) {
    ob_point_axis axes[] = {place(&sides[0], bin[0], point / sides[1].points, call->wants_bounds),
                            place(&sides[1], bin[1], point % sides[1].points, call->wants_bounds)};
    for (size_t channel = 0, i = at; channel < (size_t)from->dims[1]; channel++, i += bins) {
      ob_point_value read = ob_point_read(image + channel * area, axes, 2, how == LARGEST_TERM);
      if (how == AVERAGE) {
        result->reals[i] += read.value / count;
        result->error_scale[i] += read.magnitude / count;
        result->slack[i] += read.slack / count;
      } else {
        result->reals[i] = point ? fmax(result->reals[i], read.value) : read.value;
        result->error_scale[i] = fmax(result->error_scale[i], read.magnitude);
        result->slack[i] = fmax(result->slack[i], read.slack);
      }
    }
  }
  for (size_t channel = 0;
       !(sides[0].is_certain && sides[1].is_certain) && channel < (size_t)from->dims[1]; channel++)
    result->slack[at + channel * bins] = INFINITY;
}

// Sets the two sides of each region.
static ob_error *measure_regions(const ob_call *call, const ob_shape *shape, extent *sides) {
  const ob_shape *from = &call->inputs[0].array.shape;
  const double *corners = ob_call_reals(call, &call->inputs[1]);
  double points = 0;
  for (int64_t region = 0; region < shape->dims[0]; region++, corners += 4, sides += 2) {
    sides[0] = (extent){.size = from->dims[2], .stride = (size_t)from->dims[3]};
    sides[1] = (extent){.size = from->dims[3], .stride = 1};
    OB_TRY(measure(call, corners[1], corners[3], shape->dims[2], &sides[0]));
    OB_TRY(measure(call, corners[0], corners[2], shape->dims[3], &sides[1]));
    points += sides[0].points * sides[1].points;
  }
  return ob_limit_work(points * (double)ob_shape_span(shape, 1, 4) * ob_point_terms(2, 2));
}

static ob_error *pool_regions(ob_call *call, pooling how) {
  const ob_shape *from = &call->inputs[0].array.shape;
  OB_REQUIRE(from->rank == 4 && ob_shape_count(from) > 0 &&
                 ob_dtype_is_float(call->inputs[0].array.dtype),
             "the input must hold images of floats");
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[0]));
  ob_indices owners;
  OB_TRY(ob_read_positions(call, 2, from->dims[0], &owners));
  OB_REQUIRE(ob_array_count(&call->inputs[1].array) == 4 * owners.count,
             "each region needs four coordinates and an image");
  ob_shape shape = {4,
                    {(int64_t)owners.count, from->dims[1],
                     ob_node_integer(call->node, "output_height", 1),
                     ob_node_integer(call->node, "output_width", 1)}};
  OB_REQUIRE(shape.dims[2] > 0 && shape.dims[3] > 0, "there are no bins");
  OB_TRY(ob_limit_result(call, &shape));
  extent *sides = OB_NEW(call->arena, extent, 2 * owners.count);
  OB_TRY(measure_regions(call, &shape, sides));
  OB_TRY(ob_result_real(call, 0, &shape));
  ob_result_slack(call, 0);
  const double *images = ob_call_reals(call, &call->inputs[0]);
  for (size_t region = 0; region < owners.count; region++, sides += 2) {
    const double *image = images + (size_t)owners.at[region] * ob_shape_span(from, 1, 4);
    for (int64_t bin = 0; bin < shape.dims[2] * shape.dims[3]; bin++)
      pool_bin(call, how, image, sides, (const int64_t[]){bin / shape.dims[3], bin % shape.dims[3]},
               region * ob_shape_span(&shape, 1, 4) + (size_t)bin);
  }
  return NULL;
}

static ob_error *apply_pooling(ob_call *call, const ob_rule *rule) {
  return pool_regions(call, rule->variant);
}

// The specification's words describe this, but its examples take the largest term.
static const ob_rule largest_point = {
    "interpolated-maximum", "takes the largest interpolated point, not the largest weighted pixel",
    OB_APPROXIMATION, apply_pooling, LARGEST_POINT};

static ob_error *compute_roi_align(ob_call *call) {
  int how;
  OB_TRY(ob_read_choice(call, "mode", (const char *const[]){"avg", "max", NULL}, &how));
  if (how == LARGEST_TERM) ob_call_offer(call, &largest_point, 0);
  return pool_regions(call, how);
}

const ob_op ob_roi_align_ops[] = {
    OB_FOLD("roi_align", compute_roi_align, 3, 0, .skill = OB_NEEDS_REALS),
    {0},
};
