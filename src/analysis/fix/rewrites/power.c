// Powers of negative bases: a small whole one as products, and any other from the magnitude.
#include <math.h>

#include "analysis/fix/rewrites/table.h"

enum { LARGEST_POWER = 16 };

static int32_t raise_to(ob_patch *patch, int32_t base, int power, int32_t result) {
  if (power == 1) return base;
  int32_t lower = raise_to(patch, base, power % 2 ? power - 1 : power / 2, OB_FRESH);
  return OB_EMIT(patch, "mul", result, lower, power % 2 ? base : lower);
}

static bool multiply_out(ob_patch *patch) {
  int32_t base = patch->node->inputs[0], result = patch->node->outputs[0];
  ob_array powers = ob_patch_values(patch, 1);
  ob_shape shape = ob_patch_shape(patch, base), final = ob_patch_shape(patch, result);
  if (!powers.data || !ob_array_count(&powers) || !ob_shape_equal(&shape, &final)) return false;
  double power = ob_array_real(&powers, 0);
  for (size_t i = 1; i < ob_array_count(&powers); i++)
    if (ob_array_real(&powers, i) != power) return false;
  if (power != floor(power) || fabs(power) > LARGEST_POWER || power == 0 || power == 1)
    return false;
  ob_patch_take(patch, patch->index);
  int32_t product = raise_to(patch, base, (int)fabs(power), power > 0 ? result : OB_FRESH);
  if (power < 0) OB_EMIT(patch, "div", result, ob_patch_scalar(patch, base, 1), product);
  return true;
}

const ob_rewrite_rule ob_rewrite_power = {"power-as-products",
                                          "non-finite attribute fusion unsupported-op",
                                          "pow",
                                          multiply_out,
                                          {"wrote the whole power as products"}};

// pow(x, y) = pow(|x|, y) * (1 - 2 * negative * odd + sqrt(negative * (floor(y) - y))), where
// `negative` and `odd` are 0 or 1. The root is 0, or NaN for a fractional power of a negative base.
static bool restore_sign(ob_patch *patch) {
  int32_t x = patch->node->inputs[0], y = ob_node_input(patch->node, 1),
          result = patch->node->outputs[0];
  if (!ob_patch_is_float(patch, x) ||
      ob_patch_tensor(patch, x).dtype != ob_patch_tensor(patch, y).dtype)
    return false;
  ob_patch_take(patch, patch->index);
  int32_t minus_one = ob_patch_scalar(patch, x, -1), minus_two = ob_patch_scalar(patch, x, -2);
  int32_t negated = OB_EMIT(patch, "mul", OB_FRESH, x, minus_one);
  int32_t negative = OB_EMIT(patch, "maximum", OB_FRESH, OB_EMIT(patch, "sign", OB_FRESH, negated),
                             ob_patch_scalar(patch, x, 0));
  int32_t pairs = OB_EMIT(patch, "floor", OB_FRESH,
                          OB_EMIT(patch, "mul", OB_FRESH, y, ob_patch_scalar(patch, x, 0.5)));
  int32_t odd =
      OB_EMIT(patch, "add", OB_FRESH, y, OB_EMIT(patch, "mul", OB_FRESH, pairs, minus_two));
  int32_t gap = OB_EMIT(patch, "sub", OB_FRESH, OB_EMIT(patch, "floor", OB_FRESH, y), y);
  int32_t flips = OB_EMIT(patch, "mul", ob_patch_like(patch, result, NULL), negative, odd);
  int32_t sign = OB_EMIT(patch, "add", OB_FRESH, OB_EMIT(patch, "mul", OB_FRESH, flips, minus_two),
                         ob_patch_scalar(patch, x, 1));
  int32_t root = OB_EMIT(patch, "sqrt", OB_FRESH,
                         OB_EMIT(patch, "mul", ob_patch_like(patch, result, NULL), negative, gap));
  int32_t size = OB_EMIT(patch, "pow", ob_patch_like(patch, result, NULL),
                         OB_EMIT(patch, "abs", OB_FRESH, x), y);
  OB_EMIT(patch, "mul", result, size, OB_EMIT(patch, "add", OB_FRESH, sign, root));
  return true;
}

const ob_rewrite_rule ob_rewrite_signed_power = {
    "power-of-magnitude",
    "non-finite",
    "pow",
    restore_sign,
    {"raised the base's magnitude, and restored the sign"}};
