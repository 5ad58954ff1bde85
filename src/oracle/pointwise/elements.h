// What the pointwise kernels share: reading operands, broadcasting them, and writing results.
#pragma once

#include "oracle/activation.h"
#include "oracle/fixed_point.h"
#include "oracle/kernel.h"

#define OB_FLOAT32_ROUNDOFF 0x1p-24

// One element of a definition, with its share of the bound (see ob_result).
typedef struct ob_estimate {
  double value, error_scale, slack;
} ob_estimate;

// An integer tensor's one scale and zero point, and the stored values that it may take.
typedef struct ob_grid {
  float scale;
  int64_t zero, low, high;
} ob_grid;

ob_grid ob_input_grid(const ob_call *call, size_t input);
ob_grid ob_output_grid(const ob_call *call);

// Whether it has this zero point and, to a thousandth, this scale. Fixed-point kernels of bounded
// functions take their output's parameters for granted, so with others they are wrong.
bool ob_grid_is(ob_grid grid, double scale, int64_t zero);

// Converters leave a scale of 0 on some plain integer tensors.
bool ob_has_scale(const ob_quant *quant);

// Whether arithmetic reads it as real numbers. Runtimes ignore the scale of 32- and 64-bit values.
bool ob_is_quantised(ob_dtype dtype, const ob_quant *quant);

bool ob_holds_reals(const ob_operand *operand); // it is a float, or quantised

// Whether the first `input_count` inputs and the output all have one scale, as rules need.
bool ob_all_per_tensor(const ob_call *call, size_t input_count);

// The first `input_count` inputs are present, they and the output are numbers, and their zero
// points and the output's scales are usable.
OB_MUST_USE ob_error *ob_check_elements(const ob_call *call, size_t input_count);

// The same for the one input of an op that minds an output with fewer bits than its type.
OB_MUST_USE ob_error *ob_check_conversion(const ob_call *call);

// The attribute "axis", counted from the front.
OB_MUST_USE ob_error *ob_axis_of(const ob_node *node, const ob_shape *shape, int64_t fallback,
                                 int *out_axis);

// The shape that the first `input_count` inputs broadcast to, by NumPy's rule.
OB_MUST_USE ob_error *ob_broadcast_inputs(const ob_call *call, size_t input_count,
                                          ob_shape *out_shape);

// `array` repeated to fill a shape that it broadcasts to. It may share the array's data.
ob_array ob_spread(ob_arena *arena, const ob_array *array, const ob_shape *shape);

// An input's elements, spread over `shape`: stored values less `zero`, or real values.
int64_t *ob_read_integers(const ob_call *call, size_t input, const ob_shape *shape, int64_t zero);
double *ob_read_reals(const ob_call *call, size_t input, const ob_shape *shape);

// Set output 0 exactly: to plain integers, which wrap, or to steps from the grid's zero, clamped.
OB_MUST_USE ob_error *ob_write_integers(ob_call *call, const ob_shape *shape,
                                        const int64_t *values);
OB_MUST_USE ob_error *ob_write_steps(ob_call *call, const ob_shape *shape, const int64_t *steps,
                                     ob_grid grid);

// Sets output 0 to a definition; `estimate` is called once for each element, from any thread.
// A float result that overflows may be infinite or the largest float, to which runtimes clamp it.
// A slack that is not finite leaves the element unspecified.
typedef ob_estimate ob_estimator(const void *context, size_t index);
OB_MUST_USE ob_error *ob_write_estimates(ob_call *call, const ob_shape *shape, double terms,
                                         ob_estimator *estimate, const void *context);

// As it is stored: an error scale that is not finite counts for nothing, and such a slack for all.
static inline ob_estimate ob_estimate_settled(ob_estimate estimate) {
  return (ob_estimate){estimate.value, isfinite(estimate.error_scale) ? estimate.error_scale : 0,
                       isfinite(estimate.slack) ? estimate.slack : INFINITY};
}

// For a context that is an array of estimates.
ob_estimate ob_estimate_at(const void *estimates, size_t index);

// The steps that a float32 value is from a grid's zero, by division and with ties to even.
static inline int64_t ob_divide_to_even(float value, float scale) {
  return ob_whole(nearbyintf(value / scale));
}

// Backends may read a subnormal float32 as 0.
static inline double ob_flushed(double value) {
  return fabs(value) < 0x1p-126 ? copysign(0, value) : value;
}

// The error scale of a result that jumps by `jump` when an inner value of size `size` moves by
// `distance`: the allowance reaches the jump in just the formats whose rounding covers the
// distance. It stops growing once fp16's does, so float32's own crossings need slack.
static inline double ob_jump_scale(double jump, double size, double distance) {
  return size == 0 ? 0 : jump * fmin(size / distance, 0x1p11);
}

// a * b / c, with each operation in float32 as older runtimes have it, or in float64.
static inline ob_multiplier ob_multiplier_for(float a, float b, float c, bool in_float32) {
  return ob_multiplier_from(in_float32 ? a * b / c : (double)a * b / c);
}

// Whether low <= ratio < high, which is how XNNPACK chooses the quantised ops that it takes.
static inline bool ob_ratio_within(float ratio, float low, float high) {
  return ratio >= low && ratio < high;
}
