// A small whole power as products.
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
