// A max pool that remembers where each maximum was, and the op that puts values back there.
// Windows tile the image, as every runtime that has these ops demands.
#include <math.h>

#include "oracle/linear/window.h"

enum { MOST_CELLS = 64 }; // the bits of an OB_WINNERS value

typedef struct tiling {
  int64_t height, width; // of a window
  int64_t top, left;     // padding
  ob_shape coarse, fine;
} tiling;

static ob_error *decode_window(const ob_call *call, tiling *out_tiles) {
  const ob_array *input = &call->inputs[0].array;
  OB_REQUIRE(input->shape.rank == 4 && ob_dtype_is_float(input->dtype) &&
                 call->outputs[0].tensor->dtype == input->dtype,
             "its input and output are not images of one float type");
  int64_t height = ob_node_integer_at(call->node, "window", 0, 0);
  int64_t width = ob_node_integer_at(call->node, "window", 1, 0);
  OB_REQUIRE(height > 0 && width > 0, "its window is empty");
  if (height > MOST_CELLS / width || height != ob_node_integer_at(call->node, "strides", 0, 0) ||
      width != ob_node_integer_at(call->node, "strides", 1, 0))
    return ob_fail(OB_ERROR_UNSUPPORTED, "windows that are not tiles of up to %d cells",
                   MOST_CELLS);
  *out_tiles = (tiling){height, width, .coarse = input->shape, .fine = input->shape};
  return NULL;
}

// Where a cell of the window of a coarse element is in the fine image; false in the padding.
static bool locate(const tiling *tiles, size_t element, int64_t cell, size_t *out_index) {
  const int64_t *coarse = tiles->coarse.dims, *fine = tiles->fine.dims;
  int64_t channel = (int64_t)element % coarse[3], pixel = (int64_t)element / coarse[3];
  int64_t row = pixel / coarse[2];
  int64_t y = row % coarse[1] * tiles->height + cell / tiles->width - tiles->top;
  int64_t x = pixel % coarse[2] * tiles->width + cell % tiles->width - tiles->left;
  *out_index = (size_t)(((row / coarse[1] * fine[1] + y) * fine[2] + x) * fine[3] + channel);
  return y >= 0 && y < fine[1] && x >= 0 && x < fine[2];
}

static ob_error *compute_max_pool_with_winners(ob_call *call) {
  tiling tiles = {0};
  ob_window window;
  OB_TRY(decode_window(call, &tiles));
  if (call->outputs[1].tensor->dtype != OB_WINNERS)
    return ob_fail(OB_ERROR_UNSUPPORTED, "positions that leave the model in a runtime's own code");
  OB_TRY(
      ob_window_decode(call->node, &tiles.fine, (int64_t[]){tiles.height, tiles.width}, &window));
  tiles.top = window.axes[1].pad, tiles.left = window.axes[2].pad;
  tiles.coarse = ob_window_output_shape(&window, &tiles.fine, tiles.fine.dims[3]);
  OB_TRY(ob_result_exact(call, 0, &tiles.coarse));
  OB_TRY(ob_result_exact(call, 1, &tiles.coarse));
  uint64_t *winners = call->outputs[1].array.data;
  for (size_t i = 0, count = ob_shape_count(&tiles.coarse), at = 0; i < count; i++) {
    double best = -INFINITY;
    for (int64_t cell = 0; cell < tiles.height * tiles.width; cell++) {
      if (!locate(&tiles, i, cell, &at)) continue;
      double value = ob_array_real(&call->inputs[0].array, at);
      if (value > best) best = value, winners[i] = 0;
      if (!(value < best)) winners[i] |= UINT64_C(1) << cell;
    }
    ob_array_set_real(&call->outputs[0].array, i, best);
  }
  return NULL;
}

// Each value goes to the first winner of its window, and the other cells are 0.
static ob_error *compute_max_unpool(ob_call *call) {
  tiling *tiles = call->memo = OB_NEW(call->arena, tiling, 1);
  OB_TRY(decode_window(call, tiles));
  const ob_array *places = &call->inputs[1].array;
  if (places->dtype != OB_WINNERS)
    return ob_fail(OB_ERROR_UNSUPPORTED, "positions that no pool of this graph found");
  OB_REQUIRE(ob_shape_equal(&places->shape, &tiles->coarse), "its inputs differ in shape");
  tiles->fine.dims[1] *= tiles->height;
  tiles->fine.dims[2] *= tiles->width;
  OB_TRY(ob_result_exact(call, 0, &tiles->fine));
  const uint64_t *winners = places->data;
  for (size_t i = 0, count = ob_array_count(places), at = 0; i < count; i++)
    if (winners[i] && locate(tiles, i, __builtin_ctzll(winners[i]), &at))
      ob_array_set_real(&call->outputs[0].array, at, ob_array_real(&call->inputs[0].array, i));
  return NULL;
}

// Any one of a window's winners may get the value.
static bool max_unpool_accepts(const ob_call *call, const ob_array *actual) {
  const tiling *tiles = call->memo;
  const uint64_t *winners = call->inputs[1].array.data;
  for (size_t i = 0, count = ob_shape_count(&tiles->coarse), at = 0; i < count; i++) {
    double value = ob_array_real(&call->inputs[0].array, i);
    bool is_placed = value == 0;
    for (int64_t cell = 0; cell < tiles->height * tiles->width; cell++) {
      if (!locate(tiles, i, cell, &at) || ob_array_real(actual, at) == 0) continue;
      if (is_placed || !(winners[i] >> cell & 1) || ob_array_real(actual, at) != value)
        return false;
      is_placed = true;
    }
    if (!is_placed) return false;
  }
  return true;
}

const ob_op ob_unpool_ops[] = {
    {"max_pool_with_winners", compute_max_pool_with_winners, 1, 2, OB_REDUCED_PRECISION},
    {"max_unpool", compute_max_unpool, 2, 1, OB_SELECTION_TIE, .accepts = max_unpool_accepts},
    {0},
};
