// Reading the operands that say where data goes, and starting results that hold moved data.
#pragma once

#include <inttypes.h>

#include "oracle/kernel.h"

// Which of `names` a text attribute is; the first if the node lacks it. NULL ends the list.
OB_MUST_USE ob_error *ob_read_choice(const ob_call *call, const char *attribute,
                                     const char *const *names, int *out_choice);

// Stored values of an integer or bool array, widened.
int64_t *ob_widen(ob_arena *arena, const ob_array *array);

// Integers that order as the elements do, with -0 equal to 0, and NaN as INT64_MAX.
int64_t *ob_order_keys(ob_arena *arena, const ob_array *array);

// Indices, axes or sizes. A value too large to be any of these is cut to just past
// OB_MAX_ELEMENTS, so that the product of two cannot overflow.
typedef struct ob_indices {
  int64_t *at;
  size_t count;
} ob_indices;

OB_MUST_USE ob_error *ob_read_indices(const ob_call *call, size_t input, ob_indices *out_indices);
// The same, of exactly `count` values.
OB_MUST_USE ob_error *ob_read_counted(const ob_call *call, size_t input, size_t count,
                                      const int64_t **out_values);
// A list of dimensions, which is not yet a checked shape.
OB_MUST_USE ob_error *ob_read_dims(const ob_call *call, size_t input, ob_shape *out_dims);
OB_MUST_USE ob_error *ob_read_axis(const ob_call *call, size_t input, int rank, int *out_axis);
// Input 0's shape and the attribute `axis`. Without that, the input counts as one long axis.
OB_MUST_USE ob_error *ob_read_axis_or_flatten(const ob_call *call, ob_shape *out_shape,
                                              int *out_axis);
// The one value of an operand that must have the first output's type.
OB_MUST_USE ob_error *ob_read_element(const ob_call *call, size_t input, const void **out_value);

// A negative axis counts from the end.
OB_MUST_USE ob_error *ob_resolve_axis(int64_t axis, int rank, int *out_axis);
// `count` distinct axes, at most OB_MAX_RANK. Without the operand they are the first ones.
OB_MUST_USE ob_error *ob_read_axes(const ob_call *call, size_t input, size_t count, int rank,
                                   int *out_axes);
OB_MUST_USE ob_error *ob_check_index(int64_t index, int64_t size);
// The same after a negative index has been counted from the end, if `wraps`.
OB_MUST_USE ob_error *ob_resolve_index(bool wraps, int64_t size, int64_t *index);
// Indices into one axis. They wrap if the node has `negative_indices` = `from_end`.
OB_MUST_USE ob_error *ob_read_positions(const ob_call *call, size_t input, int64_t size,
                                        ob_indices *out_positions);

// These let the rank pass OB_MAX_RANK, without the dimensions, for ob_shape_check to refuse.
void ob_shape_append(ob_shape *shape, int64_t dim);
void ob_shape_extend(ob_shape *shape, const ob_shape *from, int first, int end);
ob_shape ob_shape_with_axis(const ob_shape *shape, int axis, int64_t dim);
ob_shape ob_shape_without_axis(const ob_shape *shape, int axis);

// Copies `count` elements between arrays of one type.
void ob_copy_elements(ob_array *to, size_t to_index, const ob_array *from, size_t from_index,
                      size_t count);
void ob_fill_elements(ob_array *array, const void *value);

OB_MUST_USE ob_error *ob_check_same_type(const ob_call *call, size_t output,
                                         const ob_operand *source);

// Whether values of 8 or 16 bits have one positive scale, and a zero point that they can hold.
bool ob_has_one_scale(ob_dtype dtype, const ob_quant *quant);

// Starts an exact output for stored values of `source`. TFLite asks for equal quantisation on both
// sides, so its kernels never rescale, and that is the definition. For a model that breaks the
// constraint this offers ob_rule_on_reals too.
OB_MUST_USE ob_error *ob_result_moved(ob_call *call, size_t output, const ob_operand *source,
                                      const ob_shape *shape);

OB_MUST_USE ob_error *ob_result_copied(ob_call *call); // output 0, from input 0

// Offers ob_rule_on_reals if an output's parameters differ from those of `source`.
void ob_offer_rescale(ob_call *call, size_t output, const ob_operand *source);

// For an op whose empty places hold stored 0: offers ob_rule_on_reals if that is not real 0.
void ob_offer_real_zero(ob_call *call);

// Whether XNNPACK takes a quantised op whose operand 1 sets its geometry.
bool ob_xnnpack_takes_geometry(const ob_call *call);

// Stores zero point + `steps`, saturating.
void ob_store_steps(ob_result *result, size_t index, int64_t steps);
