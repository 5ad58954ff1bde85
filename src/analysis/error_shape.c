#include "analysis/error_shape.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { FEWEST_FOR_A_PATTERN = 4 };

// What the wrong values have in common.
typedef struct ob_wrong_values {
  size_t count, non_finite, too_high;
  double lowest, highest;                   // of the backend's
  double lowest_expected, highest_expected; // where it is wrong
} ob_wrong_values;

static void note_value(ob_wrong_values *wrong, double expected, double actual) {
  wrong->count++;
  wrong->non_finite += !isfinite(actual);
  wrong->too_high += actual > expected;
  wrong->lowest = fmin(wrong->lowest, actual);
  wrong->highest = fmax(wrong->highest, actual);
  wrong->lowest_expected = fmin(wrong->lowest_expected, expected);
  wrong->highest_expected = fmax(wrong->highest_expected, expected);
}

static ob_shape position_of(const ob_shape *shape, size_t index) {
  ob_shape position = {shape->rank};
  for (int axis = shape->rank; axis-- > 0; index /= (size_t)shape->dims[axis])
    position.dims[axis] = (int64_t)(index % (size_t)shape->dims[axis]);
  return position;
}

static void describe_places(ob_buffer *text, const ob_error_shape *error, size_t wrong) {
  for (int axis = 0; axis < error->shape.rank && wrong > 1; axis++) {
    const ob_axis_extent *extent = &error->axes[axis];
    size_t size = (size_t)error->shape.dims[axis];
    // A few scattered errors miss some indices by chance.
    if (extent->affected == size || (extent->affected > 1 && wrong < 3 * extent->affected))
      continue;
    if (extent->affected == 1)
      ob_buffer_printf(text, "; only at index %zu", extent->first);
    else if (extent->last - extent->first + 1 == extent->affected)
      ob_buffer_printf(text, "; only at indices %zu to %zu", extent->first, extent->last);
    else if (extent->affected == 2)
      ob_buffer_printf(text, "; only at indices %zu and %zu", extent->first, extent->last);
    else
      ob_buffer_printf(text, "; at %zu of the %zu indices", extent->affected, size);
    ob_buffer_printf(text, " of axis %d", axis);
  }
}

static void describe_values(ob_buffer *text, const ob_wrong_values *wrong) {
  if (wrong->non_finite)
    ob_buffer_printf(text, "; %zu NaN or infinite", wrong->non_finite);
  else if (wrong->count < FEWEST_FOR_A_PATTERN)
    return;
  else if (wrong->lowest == wrong->highest)
    ob_buffer_printf(text, "; all are %g", wrong->lowest);
  else if (wrong->too_high == 0 || wrong->too_high == wrong->count)
    ob_buffer_printf(text, "; all are too %s", wrong->too_high ? "high" : "low");
  if (wrong->count >= FEWEST_FOR_A_PATTERN && wrong->lowest_expected < wrong->highest_expected)
    ob_buffer_printf(text, "; they should be from %.4g to %.4g", wrong->lowest_expected,
                     wrong->highest_expected);
}

static const char *describe(const ob_error_shape *error, const ob_wrong_values *wrong,
                            ob_arena *arena) {
  ob_buffer text = {0};
  ob_buffer_printf(&text, "%zu of %zu values (%s) %s wrong", wrong->count,
                   ob_shape_count(&error->shape), ob_shape_text(arena, &error->shape),
                   wrong->count == 1 ? "is" : "are");
  describe_places(&text, error, wrong->count);
  describe_values(&text, wrong);
  ob_buffer_printf(&text, "; the worst, at [");
  for (int axis = 0; axis < error->position.rank; axis++)
    ob_buffer_printf(&text, "%s%" PRId64, axis ? "," : "", error->position.dims[axis]);
  ob_buffer_printf(&text, "], is %.7g for %.7g, with %.2g allowed", error->actual, error->expected,
                   error->allowance);
  return ob_buffer_finish(&text, arena);
}

ob_error_shape ob_error_shape_of(const ob_result *expected, const ob_tolerance *tolerance,
                                 const ob_array *actual, ob_arena *arena) {
  ob_error_shape error = {.shape = actual->shape};
  ob_wrong_values wrong = {0, 0, 0, INFINITY, -INFINITY, INFINITY, -INFINITY};
  ob_arena scratch = {0};
  bool *seen[OB_MAX_RANK] = {0};
  int rank = actual->shape.rank;
  for (int axis = 0; axis < rank; axis++)
    seen[axis] = OB_NEW(&scratch, bool, (size_t)actual->shape.dims[axis]);
  double worst = -1;
  for (size_t i = 0, count = ob_array_count(actual); i < count; i++) {
    ob_interval interval = ob_result_interval(expected, tolerance, i);
    double distance = ob_interval_error(interval, actual, i);
    if (distance <= interval.radius) continue;
    ob_shape position = position_of(&actual->shape, i);
    for (int axis = 0; axis < rank; axis++) {
      size_t at = (size_t)position.dims[axis];
      ob_axis_extent *extent = &error.axes[axis];
      if (seen[axis][at]) continue;
      seen[axis][at] = true;
      if (!extent->affected++ || at < extent->first) extent->first = at;
      if (at > extent->last) extent->last = at;
    }
    note_value(&wrong, interval.centre, ob_array_real(actual, i));
    if (distance <= worst) continue;
    worst = distance;
    error.position = position;
    error.expected = interval.centre;
    error.actual = ob_array_real(actual, i);
    error.allowance = interval.radius;
  }
  ob_arena_clear(&scratch);
  error.outside = wrong.count;
  error.description = describe(&error, &wrong, arena);
  return error;
}
