// Works on values that are smaller by a power of two, which changes no digit, and undoes that where
// the following ops have made them small again.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/fix/rewrites/table.h"
#include "analysis/place/rules/demand.h"

#define PRODUCTS "conv_2d depthwise_conv_2d transpose_conv fully_connected batch_matmul"
#define LINEAR                                                                                     \
  "sum mean cumsum average_pool_2d max_pool_2d reduce_max reshape transpose squeeze expand_dims "  \
  "relu abs neg"
#define SUMS "add sub maximum minimum squared_difference"
#define POWERS "square sqrt rsqrt pow"

enum { LARGEST_EXPONENT = 14 }; // so that the factor and its inverse are normal in fp16

// A tensor that holds another's values times 2^-exponent.
typedef struct scaled {
  int32_t tensor;
  int exponent;
} scaled;

static bool is_kind(const ob_patch *patch, const char *kinds) {
  return ob_names_include(kinds, patch->node->kind);
}

static int32_t times_power(ob_patch *patch, int32_t tensor, int exponent, int32_t result) {
  ob_tensor own = ob_patch_tensor(patch, tensor);
  if (!exponent) return tensor;
  patch->has_failed |=
      !ob_patch_is_float(patch, tensor) || (!own.data && abs(exponent) > LARGEST_EXPONENT);
  if (patch->has_failed) return 0;
  if (!own.data)
    return OB_EMIT(patch, "mul", result, tensor,
                   ob_patch_scalar(patch, tensor, ldexp(1, exponent)));
  ob_array from = ob_tensor_array(&own), to = ob_array_create(patch->arena, own.dtype, &own.shape);
  for (size_t i = 0, count = ob_array_count(&to); i < count; i++)
    ob_array_set_real(&to, i, ldexp(ob_array_real(&from, i), exponent));
  return ob_patch_constant(patch, tensor, &to);
}

// The power to which the node raises its input; NaN if it is no constant.
static double power_of(const ob_patch *patch) {
  if (ob_patch_is(patch, "square") || ob_patch_is(patch, "squared_difference")) return 2;
  if (ob_patch_is(patch, "sqrt")) return 0.5;
  if (ob_patch_is(patch, "rsqrt")) return -0.5;
  if (!ob_patch_is(patch, "pow")) return 1;
  ob_array power = ob_patch_values(patch, 1);
  return power.data && ob_array_count(&power) == 1 ? ob_array_real(&power, 0) : NAN;
}

static bool carries_scale(const ob_patch *patch, int32_t input, int exponent) {
  const ob_node *node = patch->node;
  double gained = power_of(patch) * exponent;
  bool is_relu = strcmp(ob_node_text(node, "activation", ""), "relu") == 0;
  return is_kind(patch, PRODUCTS " " LINEAR " " SUMS " " POWERS " mul div") &&
         node->output_count == 1 && ob_patch_is_plain(patch) && ob_patch_is_float(patch, input) &&
         ob_patch_is_float(patch, node->outputs[0]) && !patch->is_touched[patch->index] &&
         (is_relu || !ob_patch_has_activation(patch)) && gained == floor(gained) &&
         fabs(gained) <= 4 * LARGEST_EXPONENT &&
         (node->inputs[0] == input || is_kind(patch, SUMS " mul div"));
}

// Copies the node, with `new` in place of its input `old`. A constant factor takes the scale up,
// unless it is where the scaling starts.
static scaled carry(ob_patch *patch, int32_t old, scaled new, bool is_first) {
  const ob_node *node = patch->node;
  int32_t *inputs = ob_patch_inputs(patch);
  int exponent = is_kind(patch, PRODUCTS " mul div") ? 0 : (int)(power_of(patch) * new.exponent);
  for (size_t i = 0; i < node->input_count; i++) {
    bool is_bias = is_kind(patch, PRODUCTS) && i == 2 && inputs[i] != OB_ABSENT;
    if (inputs[i] == old) {
      inputs[i] = new.tensor;
      if (is_kind(patch, PRODUCTS " mul div"))
        exponent += ob_patch_is(patch, "div") && i ? -new.exponent : new.exponent;
    } else if (is_bias || is_kind(patch, SUMS)) {
      inputs[i] = times_power(patch, inputs[i], is_bias ? -exponent : -new.exponent, OB_FRESH);
    }
  }
  for (size_t i = 0; !is_first && is_kind(patch, "mul div") && i < node->input_count; i++) {
    if (!ob_patch_tensor(patch, inputs[i]).data) continue;
    inputs[i] = times_power(patch, inputs[i], ob_patch_is(patch, "div") && i ? -exponent : exponent,
                            OB_FRESH);
    exponent = 0;
  }
  return (scaled){ob_patch_again(patch, inputs, exponent ? OB_FRESH : node->outputs[0], NULL, 0),
                  exponent};
}

static bool rescale(ob_patch *patch) {
  static const int exponents[] = {4, 7, 12};
  const ob_node *node = patch->node;
  int32_t old = node->inputs[0];
  if (ob_patch_is(patch, "mul") && ob_patch_tensor(patch, old).data) old = ob_node_input(node, 1);
  scaled value = {.exponent = exponents[patch->variant]};
  if (!carries_scale(patch, old, value.exponent)) return false;
  value.tensor = times_power(patch, old, -value.exponent, OB_FRESH);
  for (bool is_first = true;; is_first = false) {
    value = carry(patch, old, value, is_first);
    if (!value.exponent) return true;
    int32_t last = patch->index;
    bool is_small_again = power_of(patch) < 1;
    old = patch->node->outputs[0];
    int32_t reader = ob_patch_only_reader(patch, old);
    if (reader != OB_ABSENT) ob_patch_visit(patch, reader);
    if (reader != OB_ABSENT && !is_small_again && carries_scale(patch, old, value.exponent))
      continue;
    ob_patch_visit(patch, last);
    times_power(patch, value.tensor, value.exponent, old);
    return true;
  }
}

const ob_rewrite_rule ob_rewrite_rescale = {
    "rescale",
    "fp16-overflow non-finite",
    PRODUCTS " " LINEAR " " SUMS " " POWERS " mul",
    rescale,
    {"divided the input by 16, and undid that further on",
     "divided the input by 128, and undid that further on",
     "divided the input by 4096, and undid that further on"},
    .needs_its_cause = true};
