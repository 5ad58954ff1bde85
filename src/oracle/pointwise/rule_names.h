// The names and phrases of rules that several ops have, as the first two fields of an ob_rule.
// They match those of the requantisers, so that a report calls one way of rounding by one name.
#pragma once

#define OB_WITH_F32_MULTIPLIER ", with the multiplier formed in float32"

#define OB_NAME_DOUBLE "double-rounding", "rounds twice in fixed point"
#define OB_NAME_SINGLE "single-rounding", "rounds once in fixed point"
#define OB_NAME_DOUBLE_F32                                                                         \
  "double-rounding-f32-multiplier", "rounds twice in fixed point" OB_WITH_F32_MULTIPLIER
#define OB_NAME_SINGLE_F32                                                                         \
  "single-rounding-f32-multiplier", "rounds once in fixed point" OB_WITH_F32_MULTIPLIER
#define OB_NAME_TRUNCATE_BY_16                                                                     \
  "truncate-then-round-by-16-values",                                                              \
      "truncates the product, then rounds the shift, in groups of 16 values"
#define OB_NAME_IN_FLOAT "in-float32", "dequantises, computes in float32 and rounds ties to even"
#define OB_NAME_IN_FLOAT_AWAY                                                                      \
  "in-float32-away", "dequantises, computes in float32 and rounds ties away from zero"
#define OB_NAME_FIXED_POINT "fixed-point", "evaluates the function in 32-bit fixed point"
#define OB_NAME_FIXED_POINT_F32                                                                    \
  "fixed-point-f32-multiplier",                                                                    \
      "evaluates the function in 32-bit fixed point" OB_WITH_F32_MULTIPLIER
#define OB_NAME_FIXED_POINT_SINGLE                                                                 \
  "fixed-point-single-rounding",                                                                   \
      "evaluates the function in 32-bit fixed point, rescaling with one rounding"
#define OB_NAME_DIVIDE_EVEN "divide-even", "divides by the scale and rounds ties to even"
#define OB_NAME_RECIPROCAL_EVEN                                                                    \
  "reciprocal-even", "multiplies by the scale's reciprocal and rounds ties to even"
