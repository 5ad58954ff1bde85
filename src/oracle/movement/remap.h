// Rearranging an array where each axis of the result reads along one axis of the source:
// slicing, transposing, padding, tiling, reversing and nearest-neighbour resizing.
#pragma once

#include "oracle/movement/operands.h"

typedef struct ob_axis_map {
  int64_t size, stride;     // of the source's axis; the stride is in elements
  int64_t count;            // of positions that are read
  int64_t start, step;      // position i is start + i * step,
  const int64_t *positions; // unless these are given
  bool wraps;               // past the end it starts again; otherwise the result keeps what it held
} ob_axis_map;

typedef struct ob_remap {
  int rank;
  ob_axis_map axes[OB_MAX_RANK];
} ob_remap;

ob_remap ob_remap_identity(const ob_shape *shape);
// Axis i of the result is axis order[i] of the source.
ob_remap ob_remap_transpose(const ob_shape *shape, const int *order);
// `from` must broadcast to `to`.
ob_remap ob_remap_broadcast(const ob_shape *from, const ob_shape *to);
ob_shape ob_remap_shape(const ob_remap *map);

// `to` has the source's type and as many elements as ob_remap_shape, in any shape.
void ob_remap_apply(const ob_remap *map, const ob_array *from, ob_array *to);

// A copy in which axis `from` has become axis `to`.
ob_array ob_move_axis(ob_arena *arena, const ob_array *array, int from, int to);

// Sets an output to input 0, rearranged. With a NULL `shape` it is ob_remap_shape.
OB_MUST_USE ob_error *ob_result_remapped(ob_call *call, size_t output, const ob_remap *map,
                                         const ob_shape *shape);

// Rearranges input 0 into `padded`. Places outside it get `value`, or with NULL the first output's
// real 0.
OB_MUST_USE ob_error *ob_remap_padded(const ob_call *call, const ob_remap *map, const void *value,
                                      ob_array *padded);
