#include "analysis/fix/rewrites/table.h"

extern const ob_rewrite_rule ob_rewrite_dead_ops, ob_rewrite_output_copy, ob_rewrite_zero_point,
    ob_rewrite_unsigned_weights, ob_rewrite_split_weights, ob_rewrite_flatten, ob_rewrite_stride,
    ob_rewrite_padding, ob_rewrite_crop, ob_rewrite_unfuse, ob_rewrite_broadcast, ob_rewrite_rank,
    ob_rewrite_rescale, ob_rewrite_requantize, ob_rewrite_power, ob_rewrite_slopes,
    ob_rewrite_arithmetic, ob_rewrite_reshapes, ob_rewrite_pieces, ob_rewrite_borders,
    ob_rewrite_scan, ob_rewrite_layer_norm, ob_rewrite_response_norm, ob_rewrite_log_softmax,
    ob_rewrite_float_product, ob_rewrite_barrier;

const ob_rewrite_rule *const ob_rewrite_rules[] = {
    &ob_rewrite_dead_ops,         &ob_rewrite_output_copy,   &ob_rewrite_zero_point,
    &ob_rewrite_unsigned_weights, &ob_rewrite_split_weights, &ob_rewrite_flatten,
    &ob_rewrite_stride,           &ob_rewrite_padding,       &ob_rewrite_crop,
    &ob_rewrite_unfuse,           &ob_rewrite_broadcast,     &ob_rewrite_rank,
    &ob_rewrite_rescale,          &ob_rewrite_requantize,    &ob_rewrite_power,
    &ob_rewrite_slopes,           &ob_rewrite_arithmetic,    &ob_rewrite_reshapes,
    &ob_rewrite_pieces,           &ob_rewrite_borders,       &ob_rewrite_scan,
    &ob_rewrite_layer_norm,       &ob_rewrite_response_norm, &ob_rewrite_log_softmax,
    &ob_rewrite_float_product,    &ob_rewrite_barrier,       NULL,
};
