// Queries, keys or values as real numbers, in the order batch, head, position, feature.
#pragma once

#include "oracle/kernel.h"

typedef struct ob_heads {
  size_t batches, count, length, width;
  double *values;
  // If the op has computed them itself, value i is off by `roundings` roundings of sizes[i].
  double *sizes; // or NULL
  double roundings;
} ob_heads;

static inline size_t ob_heads_row(const ob_heads *heads, size_t batch, size_t head,
                                  size_t position) {
  return ((batch * heads->count + head) * heads->length + position) * heads->width;
}

ob_shape ob_heads_shape(const ob_heads *heads);

// An operand of rank 4 has its heads already. One of rank 3 has `count` of them in each token.
OB_MUST_USE ob_error *ob_heads_read(const ob_call *call, const ob_operand *operand, int64_t count,
                                    ob_heads *out_heads);

// `count` heads from the features [first, first + features) of the single head of `tokens`.
OB_MUST_USE ob_error *ob_heads_split(const ob_call *call, const ob_heads *tokens, size_t first,
                                     size_t features, int64_t count, ob_heads *out_heads);

// Zeros like `like`, of another length.
OB_MUST_USE ob_error *ob_heads_like(const ob_call *call, const ob_heads *like, size_t length,
                                    ob_heads *out_heads);
// Copies the first `count` positions of one batch entry to `first` and on.
void ob_heads_place(ob_heads *into, size_t batch, size_t first, const ob_heads *from, size_t count);
OB_MUST_USE ob_error *ob_heads_check_cache(const ob_heads *past, const ob_heads *heads);
OB_MUST_USE ob_error *ob_heads_prepend(const ob_call *call, const ob_heads *past, ob_heads *heads);

void ob_heads_add_bias(const ob_call *call, ob_heads *heads, const double *bias); // per feature

// Turns pairs of the first 2 * `pairs` features by the angles in a row of two tables.
typedef struct ob_rotation {
  const ob_operand *cosines, *sines;
  size_t pairs;        // 0 for as many as a row of the tables has
  bool is_interleaved; // a pair is two neighbours, not one from each half
  const int64_t *rows; // per batch entry and position
} ob_rotation;

OB_MUST_USE ob_error *ob_heads_rotate(const ob_call *call, const ob_rotation *rotation,
                                      ob_heads *heads);

// Sets an output, if the call has it. With `merges`, the heads of a token lie side by side.
OB_MUST_USE ob_error *ob_heads_deliver(ob_call *call, size_t output, const ob_heads *heads,
                                       bool merges);

// Starts a real output with slack, which must be float or quantised.
OB_MUST_USE ob_error *ob_result_bounded(ob_call *call, size_t output, const ob_shape *shape,
                                        double terms);

// A per-batch operand's integers, `count` of them, each within [low, high].
OB_MUST_USE ob_error *ob_read_lengths(const ob_call *call, const ob_operand *operand, size_t count,
                                      int64_t low, int64_t high, int64_t **out_lengths);
