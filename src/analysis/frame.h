// Runtimes choose a quantised group's kernel by its neighbours: ONNX Runtime turns a signed tensor
// unsigned only between a quantize node and the one dequantize node that reads it. So a cut keeps
// such a pair whole at its borders, and passes the integers through it as real values.
#pragma once

#include "analysis/comparison.h"

// The pair around an integer tensor.
typedef struct ob_pair {
  int32_t encoder, decoder;
  bool is_entry; // the cut reads the tensor; otherwise it makes it
} ob_pair;

typedef struct ob_frame {
  ob_pair *pairs;
  size_t count;
} ob_frame;

// Marks the further nodes in `members`, which has an entry per node.
ob_frame ob_frame_around(const ob_comparison *comparison, bool *members, ob_arena *arena);

// These work on a value per tensor. Before a run: the entries' real values, from their integers.
OB_MUST_USE ob_error *ob_frame_enter(const ob_comparison *comparison, const ob_frame *frame,
                                     ob_array *values, ob_arena *arena);
// After it: the exits' integers, from their real values.
OB_MUST_USE ob_error *ob_frame_leave(const ob_comparison *comparison, const ob_frame *frame,
                                     ob_array *values, ob_arena *arena);
