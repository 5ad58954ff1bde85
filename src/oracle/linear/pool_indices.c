#include <math.h>

#include "oracle/linear/pool.h"

static size_t column_major(const ob_window *window, size_t pixel) {
  size_t turned = 0;
  for (int a = OB_WINDOW_AXES - 1; a >= 0; a--) {
    size_t length = (size_t)window->axes[a].input;
    turned = turned * length + pixel % length;
    pixel /= length;
  }
  return turned;
}

// The index of a result's maximum: `preferred` if that is one, otherwise the first. -1 if the
// window is empty.
static int64_t winner(const ob_geometry *op, bool is_turned, size_t result, int64_t preferred) {
  ob_place place = ob_geometry_locate(op, result);
  ob_cells cells = ob_pool_cells(op, place.pixel);
  int64_t found = -1;
  double best = NAN;
  for (size_t k = 0; k < cells.count; k++) {
    place.pixel = ob_pool_pixel(op, &cells, k);
    double value = ob_array_real(&op->input->array, ob_geometry_input_index(op, place));
    if (is_turned) place.pixel = column_major(&op->contraction.window, place.pixel);
    int64_t index = (int64_t)ob_geometry_input_index(op, place);
    if (isnan(best) || value > best || (value == best && index == preferred))
      best = value, found = index;
  }
  return found;
}

ob_error *ob_pool_indices(ob_call *call, const ob_pool *pool) {
  OB_REQUIRE(call->outputs[1].tensor->dtype == OB_INT64, "its indices are not of type int64");
  OB_TRY(ob_result_exact(call, 1, &pool->geometry.output_shape));
  bool is_turned = ob_node_integer(call->node, "storage_order", 0);
  int64_t *indices = call->outputs[1].array.data;
  for (size_t i = 0, count = ob_array_count(&call->outputs[1].array); i < count; i++) {
    indices[i] = winner(&pool->geometry, is_turned, i, -1);
    if (indices[i] < 0 || isnan(pool->centred[i])) ob_result_slack(call, 1)[i] = INFINITY;
  }
  return NULL;
}

// Among equal maxima any one may be named.
bool ob_max_pool_accepts(const ob_call *call, const ob_array *actual) {
  if (call->output_count < 2) return false;
  const ob_pool *pool = call->memo;
  const ob_result *values = &call->outputs[0], *indices = &call->outputs[1];
  bool is_turned = ob_node_integer(call->node, "storage_order", 0);
  for (size_t i = 0, count = ob_array_count(&indices->array); i < count; i++) {
    if (indices->slack && isinf(indices->slack[i])) continue;
    int64_t named = ob_array_integer(&actual[1], i);
    if (ob_array_real(&actual[0], i) != ob_array_real(&values->array, i) ||
        winner(&pool->geometry, is_turned, i, named) != named)
      return false;
  }
  return true;
}
