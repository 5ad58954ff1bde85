// Element-wise ops in terms of the commonest ones.

#include "analysis/fix/rewrites/table.h"

static void clamp(ob_patch *patch, int32_t x, double low, double high, int32_t result) {
  int32_t above = OB_EMIT(patch, "maximum", OB_FRESH, x, ob_patch_scalar(patch, x, low));
  OB_EMIT(patch, "minimum", result, above, ob_patch_scalar(patch, x, high));
}

static void square(ob_patch *patch, int32_t x, int32_t result) {
  OB_EMIT(patch, "mul", result, x, x);
}

static void squared_difference(ob_patch *patch, int32_t x, int32_t result) {
  square(patch,
         OB_EMIT(patch, "sub", ob_patch_like(patch, result, NULL), x, ob_patch_operand(patch, 1)),
         result);
}

static void negate(ob_patch *patch, int32_t x, int32_t result) {
  OB_EMIT(patch, "mul", result, x, ob_patch_scalar(patch, x, -1));
}

static void magnitude(ob_patch *patch, int32_t x, int32_t result) {
  OB_EMIT(patch, "maximum", result, x,
          OB_EMIT(patch, "mul", OB_FRESH, x, ob_patch_scalar(patch, x, -1)));
}

static void inverse_root(ob_patch *patch, int32_t x, int32_t result) {
  int32_t root = OB_EMIT(patch, "sqrt", OB_FRESH, x);
  OB_EMIT(patch, "div", result, ob_patch_scalar(patch, x, 1), root);
}

static void add_all(ob_patch *patch, int32_t x, int32_t result) {
  size_t count = patch->node->input_count;
  patch->has_failed |= count < 2;
  for (size_t i = 1; i < count; i++)
    x = OB_EMIT(patch, "add", i + 1 < count ? ob_patch_like(patch, result, NULL) : result, x,
                patch->node->inputs[i]);
}

static void hard_swish(ob_patch *patch, int32_t x, int32_t result) {
  int32_t gate = ob_patch_like(patch, x, NULL);
  clamp(patch, OB_EMIT(patch, "add", OB_FRESH, x, ob_patch_scalar(patch, x, 3)), 0, 6, gate);
  OB_EMIT(patch, "mul", result, x,
          OB_EMIT(patch, "mul", OB_FRESH, gate, ob_patch_scalar(patch, x, 1.0 / 6)));
}

static const struct formula {
  const char *kind;
  void (*build)(ob_patch *patch, int32_t x, int32_t result); // NULL for a clamp
  double low, high;
} formulas[] = {
    {"square", square},
    {"squared_difference", squared_difference},
    {"neg", negate},
    {"abs", magnitude},
    {"rsqrt", inverse_root},
    {"add_n", add_all},
    {"hard_swish", hard_swish},
    {"relu6", NULL, 0, 6},
    {"relu_n1_to_1", NULL, -1, 1},
    {"relu_0_to_1", NULL, 0, 1},
};

static bool spell_out(ob_patch *patch) {
  int32_t x = patch->node->inputs[0], result = patch->node->outputs[0];
  if (!ob_patch_is_float(patch, x)) return false;
  for (const struct formula *row = formulas; row < formulas + OB_COUNT(formulas); row++) {
    if (!ob_patch_is(patch, row->kind)) continue;
    ob_patch_take(patch, patch->index);
    if (row->build)
      row->build(patch, x, result);
    else
      clamp(patch, x, row->low, row->high, result);
    return true;
  }
  return false;
}

const ob_rewrite_rule ob_rewrite_arithmetic = {
    "decompose-arithmetic",
    "unsupported-op op-skipped activation broadcast",
    "square squared_difference neg abs rsqrt add_n hard_swish relu6 relu_n1_to_1 relu_0_to_1",
    spell_out,
    {"wrote it with plainer element-wise ops"}};
