// Ops that put the cells of windows back into an image with its channels first.
#include <math.h>
#include <string.h>

#include "oracle/linear/window.h"
#include "oracle/movement/operands.h"

static ob_error *check_spatial_rank(int rank) {
  OB_REQUIRE(rank > 0, "it has no spatial axis");
  if (rank <= OB_WINDOW_AXES) return NULL;
  return ob_fail(OB_ERROR_UNSUPPORTED, "more than %d spatial axes", OB_WINDOW_AXES);
}

static ob_error *unpooled_shape(const ob_call *call, ob_shape *out_shape) {
  if (ob_call_optional(call, 2)) return ob_read_dims(call, 2, out_shape);
  const ob_shape *input = &call->inputs[0].array.shape;
  OB_TRY(check_spatial_rank(input->rank - 2));
  int64_t sizes[OB_WINDOW_AXES];
  for (size_t i = 0; i < OB_WINDOW_AXES; i++)
    sizes[i] = ob_node_integer_at(call->node, "window", i, 0);
  ob_window window;
  OB_TRY(ob_window_decode_spread(call->node, input, sizes, NULL, &(ob_shape){0}, &window));
  *out_shape = ob_window_output_shape(&window, input, input->dims[1]);
  return NULL;
}

// Operands: values, their indices in the whole result, its shape. A place that is given two
// different values is unspecified.
static ob_error *compute_unpool_by_index(ob_call *call) {
  const ob_array *values = &call->inputs[0].array;
  ob_indices places;
  ob_shape shape;
  OB_TRY(ob_read_indices(call, 1, &places));
  OB_REQUIRE(places.count == ob_array_count(values), "its values and indices differ in shape");
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[0]));
  OB_TRY(unpooled_shape(call, &shape));
  OB_TRY(ob_result_exact(call, 0, &shape));
  ob_array *output = &call->outputs[0].array;
  for (size_t i = 0; i < places.count; i++) {
    OB_TRY(ob_check_index(places.at[i], (int64_t)ob_shape_count(&shape)));
    ob_copy_elements(output, (size_t)places.at[i], values, i, 1);
  }
  for (size_t i = 0; i < places.count; i++)
    if (ob_array_real(output, (size_t)places.at[i]) != ob_array_real(values, i))
      ob_result_slack(call, 0)[places.at[i]] = INFINITY;
  return NULL;
}

// Operands: columns [batch][channel][tap][window], the image's lengths, the window's sizes.
static ob_error *compute_columns_to_image(ob_call *call) {
  const ob_array *columns = &call->inputs[0].array;
  if (!ob_dtype_is_float(columns->dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "columns of %s", ob_dtypes[columns->dtype].name);
  ob_shape lengths, sizes;
  OB_TRY(ob_read_dims(call, 1, &lengths));
  OB_TRY(ob_read_dims(call, 2, &sizes));
  OB_TRY(ob_shape_check(&lengths));
  OB_TRY(ob_shape_check(&sizes));
  OB_TRY(check_spatial_rank(lengths.rank));
  size_t taps = ob_shape_count(&sizes);
  OB_REQUIRE(columns->shape.rank == 3 && sizes.rank == lengths.rank && taps &&
                 (size_t)columns->shape.dims[1] % taps == 0,
             "the columns don't fit the window");
  ob_shape shape = {2, {columns->shape.dims[0], columns->shape.dims[1] / (int64_t)taps}};
  ob_shape_extend(&shape, &lengths, 0, lengths.rank);
  ob_window window;
  OB_TRY(ob_window_decode(call->node, &shape, sizes.dims, &window));
  ob_shape grid = ob_window_output_shape(&window, &shape, shape.dims[1]);
  OB_TRY(ob_shape_check(&grid));
  size_t windows = ob_window_output_count(&window), pixels = ob_shape_count(&lengths);
  OB_REQUIRE((size_t)columns->shape.dims[2] == windows,
             "the image has %zu windows, but there are %" PRId64 " columns", windows,
             columns->shape.dims[2]);
  OB_TRY(ob_result_real(call, 0, &shape));
  ob_result *result = &call->outputs[0];
  result->terms = (double)taps;
  const double *values = ob_call_reals(call, &call->inputs[0]);
  size_t count = ob_array_count(columns);
  for (size_t cell = 0; count && cell < taps * windows; cell++) {
    int64_t at[OB_WINDOW_AXES];
    size_t pixel;
    ob_window_tap(&window, cell % windows, cell / windows, at);
    if (!ob_window_pixel(&window, at, &pixel)) continue;
    for (size_t i = cell; i < count; i += taps * windows, pixel += pixels) {
      result->reals[pixel] += values[i];
      result->error_scale[pixel] += fabs(values[i]);
    }
  }
  return NULL;
}

const ob_op ob_scatter_windows_ops[] = {
    {"unpool_by_index", compute_unpool_by_index, 2, 1, OB_REDUCED_PRECISION,
     .shape_inputs = 1 << 2},
    {"columns_to_image", compute_columns_to_image, 3, 1, OB_ACCUMULATION_ORDER,
     .shape_inputs = 1 << 1 | 1 << 2},
    {0},
};
