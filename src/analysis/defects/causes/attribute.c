#include <inttypes.h>
#include <string.h>

#include "analysis/defects/causes/causes.h"

// Options that another cause covers, or that only decide a shape or a rounding.
static const char *const not_ours[] = {
    "activation",
    "padding",
    "strides",
    "dilations",
    "window",
    "axis",
    "align_corners",
    "new_shape",
    "half_pixel_centers",
    "intermediates",
    "keep_dims",
    "keep_num_dims",
    "depth_multiplier",
    "asymmetric_quantize_inputs",
    "pot_scale_int16",
};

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
  if (ob_site_is(site, "pad")) {
    ob_site_set_kind(site, "mirror_pad");
    site->node.input_count = 2;
  }
  ob_site_set_text(site, "mode", guess->data);
  return true;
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
  static const double usual[] = {1, 0, 0.5, 0.2, 0.01};
  ob_guess guess = {set_real, .data = name};
  for (size_t i = 0; i < OB_COUNT(usual); i++) {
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
  bool is_mirror = ob_site_is(site, "mirror_pad");
  const char *own = is_mirror ? ob_node_text(&site->node, "mode", "reflect") : "constant";
  static const char *const modes[] = {"reflect", "symmetric"};
  for (size_t i = 0; (is_mirror || ob_site_is(site, "pad")) && i < OB_COUNT(modes); i++)
    if (strcmp(own, modes[i]) != 0)
      ob_propose(inquiry, (ob_guess){set_mode, .data = modes[i]}, "pads in %s mode, not in %s mode",
                 modes[i], own);
  if (ob_site_is(site, "resize_bilinear"))
    ob_propose(inquiry, (ob_guess){set_kind, .data = "resize_nearest_neighbor"},
               "takes the nearest pixel, and does not interpolate");
  if (ob_site_is(site, "resize_nearest_neighbor"))
    ob_propose(inquiry, (ob_guess){set_kind, .data = "resize_bilinear"},
               "interpolates, and does not take the nearest pixel");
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
    if (attribute->type == OB_ATTRIBUTE_REAL)
      propose_real(inquiry, attribute->name, attribute->real);
    if (attribute->type == OB_ATTRIBUTE_INTEGERS && attribute->count == 1)
      propose_integer(inquiry, attribute->name, attribute->integers[0]);
  }
  propose_modes(inquiry, site);
  for (size_t i = 0; ob_site_is_binary(site) && i < 2; i++)
    if (ob_site_is_data(site, i) && ob_array_count(&site->inputs[i].array) == 1)
      propose_constant(inquiry, site, i);
  if (ob_site_is(site, "slice"))
    ob_propose(inquiry, (ob_guess){set_constant, 1}, "ignores where its slice begins");
}

const ob_defect ob_defect_attribute = {
    {"attribute", "express the option with other ops, and leave it at its default" OB_OR_KEEP_OFF,
     "An option of the op, or a constant that acts as one, is ignored or misread.",
     "The op reproduces the output with that option at its default, at another of its values or "
     "at a fitted one."},
    propose,
    .yields = true};
