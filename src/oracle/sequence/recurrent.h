// What recurrent ops share: operand checks, the order of time steps, and the rules of hybrid forms.
#pragma once

#include "oracle/sequence/estimate.h"

// The size of a dimension; 0 if the operand is absent or lacks it.
size_t ob_operand_dim(const ob_operand *operand, int axis);

// It is numeric and has this shape; a vector has 0 columns. An absent operand passes.
OB_MUST_USE ob_error *ob_check_weights(const ob_operand *operand, const char *name, size_t rows,
                                       size_t columns);
OB_MUST_USE ob_error *ob_check_state(const ob_operand *operand, size_t batches, size_t width);

// Present, of this type, with one scale above 0 and a zero point within the type.
bool ob_is_quantised_as(const ob_tensor *tensor, ob_dtype dtype);

// Stored integers less the zero point, saturated to 48 bits; NULL if the operand is.
int64_t *ob_centred(const ob_call *call, const ob_operand *operand);
int64_t ob_dot(const int64_t *a, const int64_t *b, size_t count);

typedef enum ob_timing { OB_ONE_STEP, OB_SEQUENCE, OB_BOTH_WAYS } ob_timing;

// One direction's pass over a sequence. A row is one batch entry at one time.
typedef struct ob_walk {
  const ob_operand *input, *aux; // `aux` is a second input with weights of its own, or NULL
  size_t batches, steps;
  size_t input_width, aux_width;
  bool is_time_major, is_backward;
  size_t output;         // which one it writes
  ob_shape output_shape; // of that
  size_t first_column;   // its place in each row of that
  size_t first_state;    // the output that holds its first state
} ob_walk;

// Sets one walk, or two, for results of `widths`. Without weights of its own, `aux` is the
// backward direction's input.
OB_MUST_USE ob_error *ob_walks_plan(const ob_call *call, ob_timing timing, const ob_operand *aux,
                                    bool aux_has_weights, const size_t *widths, size_t states_each,
                                    ob_walk *out_walks);
// The limit on work, for `sums` sums in each row, over its inputs and `fed_back` more values.
OB_MUST_USE ob_error *ob_walk_limit(const ob_walk *walk, size_t sums, size_t fed_back);
size_t ob_walk_row(const ob_walk *walk, size_t batch, size_t step);
size_t ob_walk_output_index(const ob_walk *walk, size_t row); // of the row's first result

// Starts the walk's output, unless the other direction has.
OB_MUST_USE ob_error *ob_walk_start(const ob_walk *walk, const ob_estimator *estimator);

// A walk's inputs, a row at a time.
typedef struct ob_feed {
  const ob_walk *walk;
  const double *all_input, *all_aux;
  ob_estimate *input, *aux;
} ob_feed;

ob_feed ob_feed_for(const ob_call *call, const ob_walk *walk);
void ob_feed_load(ob_feed *feed, size_t row);

// Computes a decoded op in real numbers.
typedef ob_error *ob_real_kernel(ob_call *call, const void *op, ob_hybrid hybrid);

// Computes the definition, and offers the hybrid rules if `weights` are quantised and input 0 is
// not. Rules then get `op` from ob_recurrent_op.
OB_MUST_USE ob_error *ob_recurrent_define(ob_call *call, ob_real_kernel *kernel, const void *op,
                                          const ob_operand *weights);
const void *ob_recurrent_op(const ob_call *call);
