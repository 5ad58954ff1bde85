// Running an op of this family on dequantised values.
#pragma once

#include "oracle/kernel.h"

// What a kernel can do with quantised values of one type, with one scale per tensor.
typedef enum ob_stored_skill {
  OB_COPIES,   // it is right if the parameters are equal on all sides
  OB_RESCALES, // it is right whatever they are
  OB_NEEDS_REALS,
} ob_stored_skill;

// The `data` of a row whose `compute` is ob_move.
typedef struct ob_mover {
  ob_error *(*compute)(ob_call *call);
  int variant; // free for `compute`
  ob_stored_skill skill;
} ob_mover;

static inline int ob_mover_variant(const ob_call *call) {
  return ((const ob_mover *)call->op->data)->variant;
}

// Runs the row's kernel. It sees stored values, unless the node has `moves` = `reals` and they mean
// something else in the result than in an operand: then the op is defined on real values.
ob_error *ob_move(ob_call *call);

// A table's row. `shaping` has OB_OPERAND of each operand whose values decide the outputs' shapes,
// and the last arguments are those of an ob_mover.
#define OB_MOVEMENT_OP(kind, inputs, cause, shaping, ...)                                          \
  {                                                                                                \
    kind, ob_move, inputs, 1, cause, .shape_inputs = (shaping),                                    \
                                     .data = &(const ob_mover){__VA_ARGS__},                       \
  }
#define OB_OPERAND(index) (1U << (index))

// An op that only moves values differs from its definition only if a backend stores them in a
// shorter format.
#define OB_MOVER(kind, compute, inputs, shaping)                                                   \
  OB_MOVEMENT_OP(kind, inputs, OB_REDUCED_PRECISION, shaping, compute)
#define OB_FOLD(kind, compute, inputs, shaping, ...)                                               \
  OB_MOVEMENT_OP(kind, inputs, OB_ACCUMULATION_ORDER, shaping, compute, __VA_ARGS__)

// The op on dequantised values, as a backend that works in float runs it.
extern const ob_rule ob_rule_on_reals;

// The same, then even(f32(y) / so) + zo. The first output must have one scale.
extern const ob_rule ob_rule_through_float32;
