#include <inttypes.h>
#include <string.h>

#include "analysis/defects/causes/causes.h"

// Options that another cause covers, or that only decide a shape or a rounding.
// clang-format off
static const char *const not_ours[] = {
    "activation", "activation_low", "activation_high", "padding", "pads", "strides", "dilations", "window",
    "ceil_mode", "count_include_pad", "output_padding", "global", "radius_after", "size",
    "axis", "stated_axis", "channels_first", "channels_last", "taps_last", "group", "transA", "transB",
    "align_corners", "half_pixel_centers", "new_shape", "keep_dims", "keep_num_dims", "depth_multiplier",
    "intermediates", "asymmetric_quantize_inputs", "pot_scale_int16", "any_quantization", "bias_has_own_scale",
    "quantizes_input", "carried", "num_scan_inputs", "hidden_size", "stash_type", "float32_statistics", "momentum",
    "smallest_norm", "to", "output_dtype", "opset", "fmod", "is_inner_broadcast", "precision", "ties", "overshift",
    "min", "max", "axes", "allowzero", "num_outputs", "noop_with_empty_axes",
    "num_heads", "q_num_heads", "kv_num_heads", "integer_sums", "modifies_weights", "chunk_size", "softmax_precision",
};

// The values of options that are words. NULL ends each list.
static const char *const choices[][6] = {
    {"reflect", "symmetric", "edge", "wrap"},
    {"DCR", "CRD"},
    {"forward", "reverse"},
    {"nearest", "linear", "cubic"},
    {"zeros", "border", "reflection"},
    {"none", "add", "mul", "max", "min"},
    {"avg", "max"},
};

// Kinds that are one op in some format, with an option between them.
static const struct {
  const char *kind, *other, *phrase;
} siblings[] = {
    {"resize_bilinear", "resize_nearest_neighbor", "takes the nearest pixel, and does not interpolate"},
    {"resize_nearest_neighbor", "resize_bilinear", "interpolates, and does not take the nearest pixel"},
    {"floor_mod", "trunc_mod", "gives the remainder the sign of the dividend"},
    {"trunc_mod", "floor_mod", "gives the remainder the sign of the divisor"},
    {"left_shift", "right_shift", "shifts right"},
    {"right_shift", "left_shift", "shifts left"},
};
// clang-format on

static bool is_ours(const ob_attribute *attribute) {
  for (size_t i = 0; i < OB_COUNT(not_ours); i++)
    if (strcmp(attribute->name, not_ours[i]) == 0) return false;
  return true;
}

static bool set_real(ob_site *site, const ob_guess *guess) {
  ob_site_set_real(site, guess->data, guess->value);
  return true;
}

static bool set_integer(ob_site *site, const ob_guess *guess) {
  ob_site_set_integer(site, guess->data, (int64_t)guess->value);
  return true;
}

static bool set_mode(ob_site *site, const ob_guess *guess) {
  ob_site_set_kind(site, "mirror_pad");
  site->inputs[2] = (ob_operand){0};
  ob_site_set_text(site, "mode", guess->data);
  return true;
}

static bool set_choice(ob_site *site, const ob_guess *guess) {
  ob_site_set_text(site, guess->data, choices[guess->variant][guess->axis]);
  return true;
}

static void propose_choices(ob_inquiry *inquiry, const char *name, const char *own) {
  for (int list = 0; (size_t)list < OB_COUNT(choices); list++) {
    bool has_own = false;
    for (int i = 0; choices[list][i]; i++) has_own |= strcmp(choices[list][i], own) == 0;
    for (int i = 0; has_own && choices[list][i]; i++)
      if (strcmp(choices[list][i], own) != 0)
        ob_propose(inquiry, (ob_guess){set_choice, .variant = list, i, .data = name},
                   "runs with %s = %s, not %s", name, choices[list][i], own);
  }
}

static ob_moments plain_moments(const ob_site *site, const ob_norm *norm, size_t group,
                                const double *values) {
  (void)group;
  ob_moments moments = ob_true_moments(norm, values, norm->group_size, (double)norm->group_size);
  if (site->guess->variant)
    moments.variance *= (double)norm->group_size / ((double)norm->group_size - 1);
  return moments;
}

// With `variant` the variance is the unbiased one; without, epsilon is added at the other place.
static bool normalize_otherwise(ob_site *site, const ob_guess *guess) {
  ob_norm *norm = ob_norm_of(site);
  if (norm && !guess->variant) norm->adds_epsilon_to_root = !norm->adds_epsilon_to_root;
  return ob_site_normalize_with(site, norm, plain_moments);
}

static bool set_kind(ob_site *site, const ob_guess *guess) {
  ob_site_set_kind(site, guess->data);
  return true;
}

static bool set_constant(ob_site *site, const ob_guess *guess) {
  const ob_quant *quant = &site->inputs[guess->operand].quant;
  ob_array *array = ob_site_own_values(site, guess->operand);
  for (size_t i = 0; i < ob_array_count(array); i++)
    ob_array_set_real(array, i, guess->value / ob_scale(quant) + (double)ob_zero_point(quant));
  return true;
}

static void propose_real(ob_inquiry *inquiry, const char *name, double own) {
  static const double usual[] = {1, 0, 0.5, 0.2, 0.01, 1e-3, 1e-5, 1e-6, 1e-12};
  enum { USUAL_FACTORS = 5 }; // the rest are epsilons
  ob_guess guess = {set_real, .data = name};
  for (size_t i = 0; i < (strcmp(name, "epsilon") == 0 ? OB_COUNT(usual) : USUAL_FACTORS); i++) {
    guess.value = usual[i];
    if (own != usual[i])
      ob_propose(inquiry, guess, "runs with %s = %g, not %g", name, usual[i], own);
  }
  guess.value = own != 0 ? own : 1;
  if (ob_fit_real(inquiry, &guess))
    ob_propose(inquiry, guess, "runs with %s = %.6g, not %g", name, guess.value, own);
}

static void propose_integer(ob_inquiry *inquiry, const char *name, int64_t own) {
  const double values[] = {
      0, 1, (double)own - 1, (double)own + 1, (double)own * 2, floor((double)own / 2)};
  for (size_t i = 0; i < (own == 0 || own == 1 ? 2 : OB_COUNT(values)); i++) {
    // An option that is off and acts as if on is a stranger thing than one that is ignored.
    ob_guess guess = {set_integer, .value = values[i], .data = name,
                      .is_far_fetched = own == 0 && strncmp(name, "adj_", 4) == 0};
    if (values[i] != (double)own && fabs(values[i]) < 1 << 16)
      ob_propose(inquiry, guess, "runs with %s = %.0f, not %" PRId64, name, values[i], own);
  }
}

static void propose_modes(ob_inquiry *inquiry, const ob_site *site) {
  for (size_t i = 0; ob_site_is(site, "pad") && choices[0][i]; i++)
    ob_propose(inquiry, (ob_guess){set_mode, .data = choices[0][i]},
               "pads in %s mode, not in constant mode", choices[0][i]);
  for (size_t i = 0; i < OB_COUNT(siblings); i++)
    if (ob_site_is(site, siblings[i].kind))
      ob_propose(inquiry, (ob_guess){set_kind, .data = siblings[i].other}, "%s",
                 siblings[i].phrase);
  if (!ob_site_is_norm(site)) return;
  ob_propose(inquiry, (ob_guess){normalize_otherwise},
             "adds epsilon on the other side of the root");
  ob_propose(inquiry, (ob_guess){normalize_otherwise, .variant = true},
             "divides the variance by one less than the count");
}

// An exponent or an epsilon is an option that the format keeps as an operand.
static void propose_constant(ob_inquiry *inquiry, const ob_site *site, size_t operand) {
  const ob_operand *constant = &site->inputs[operand];
  double own = ob_dequantize(site->arena, &constant->array, &constant->quant)[0];
  static const double usual[] = {0, 1, 2, 0.5, 1e-3, 1e-5, 1e-6, 1e-12};
  // Another factor is a gain, and `scale` says that better.
  bool is_factor = ob_site_is(site, "mul") || ob_site_is(site, "div");
  ob_guess guess = {set_constant, operand, .is_far_fetched = is_factor};
  for (size_t i = 0; i < OB_COUNT(usual); i++) {
    guess.value = usual[i];
    ob_propose(inquiry, guess, "takes its constant, %g, for %g", own, usual[i]);
  }
  guess.value = own;
  guess.is_far_fetched = !ob_site_is(site, "pow");
  if (!is_factor && ob_fit_real(inquiry, &guess))
    ob_propose(inquiry, guess, "takes its constant, %g, for %.6g", own, guess.value);
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  for (size_t i = 0; i < site->node.attribute_count; i++) {
    const ob_attribute *attribute = &site->node.attributes[i];
    if (!is_ours(attribute)) continue;
    if (attribute->type == OB_ATTRIBUTE_TEXT)
      propose_choices(inquiry, attribute->name, attribute->text);
    if (attribute->type == OB_ATTRIBUTE_REAL)
      propose_real(inquiry, attribute->name, attribute->real);
    if (attribute->type == OB_ATTRIBUTE_INTEGERS && attribute->count == 1)
      propose_integer(inquiry, attribute->name, attribute->integers[0]);
  }
  propose_modes(inquiry, site);
  for (size_t i = 0; ob_site_is_binary(site) && i < 2; i++)
    if (ob_site_is_data(site, i) && ob_array_count(&site->inputs[i].array) == 1)
      propose_constant(inquiry, site, i);
  if (ob_site_is(site, "slice") || ob_site_is(site, "strided_slice"))
    ob_propose(inquiry, (ob_guess){set_constant, 1}, "ignores where its slice begins");
}

const ob_defect ob_defect_attribute = {
    {"attribute", "express the option with other ops, and leave it at its default" OB_OR_KEEP_OFF,
     "An option of the op, or a constant that acts as one, is ignored or misread.",
     "The op reproduces the output with that option at its default, at another of its values or "
     "at a fitted one."},
    propose,
    .yields = true};
