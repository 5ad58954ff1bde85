#include "analysis/defects/causes/causes.h"

enum { BEFORE_CLAMP, AFTER_CLAMP, AFTER_ROUNDING };
enum { SCALE_ONLY, WITH_ZERO_POINT, KEEPING_BIAS };

static ob_interval apply_gain(const ob_site *site, size_t index, ob_interval interval) {
  (void)index;
  const ob_guess *guess = site->guess;
  if (guess->variant == AFTER_CLAMP) interval = ob_site_activated(site, interval);
  interval = ob_site_scaled(site, interval, guess->value);

  if (guess->variant == AFTER_ROUNDING) interval.radius += fabs(guess->value) / 2;
  return guess->variant == BEFORE_CLAMP ? ob_site_activated(site, interval) : interval;
}

static bool scale_result(ob_site *site, const ob_guess *guess) {
  site->is_unclamped = guess->variant != AFTER_ROUNDING;
  site->finish = apply_gain;
  return true;
}

static bool scale_operand(ob_site *site, const ob_guess *guess) {
  ob_quant *quant = &site->inputs[guess->operand].quant;
  if (quant->count) {
    if (!(guess->value > 1e-9)) return false;
    if (guess->variant == KEEPING_BIAS) ob_site_dequantize(site, OB_BIAS);
    float *scales = ob_site_own_scales(site, quant);
    for (size_t i = 0; i < quant->count; i++) scales[i] *= (float)guess->value;
    return true;
  }
  ob_array *array = ob_site_own_values(site, guess->operand);
  for (size_t i = 0, count = ob_array_count(array); i < count; i++)
    ob_array_set_real(array, i, ob_array_real(array, i) * guess->value);
  return true;
}

static void adopt(ob_site *site, int variant, ob_quant *quant, ob_quant other) {
  site->is_edited = true;
  quant->scales = other.scales;
  if (variant == WITH_ZERO_POINT) quant->zero_points = other.zero_points;
}

static bool is_per_tensor(const ob_site *site, size_t operand) {
  return operand < site->node.input_count && site->inputs[operand].quant.count == 1;
}

// `axis` is the operand whose parameters all take, or -1 for the output's.
static bool share_parameters(ob_site *site, const ob_guess *guess) {
  ob_quant shared = guess->axis < 0 ? site->output.quant : site->inputs[guess->axis].quant;
  for (size_t i = 0; i < site->node.input_count; i++)
    if (is_per_tensor(site, i)) adopt(site, guess->variant, &site->inputs[i].quant, shared);
  return true;
}

static bool operand_takes_outputs(ob_site *site, const ob_guess *guess) {
  adopt(site, guess->variant, &site->inputs[guess->operand].quant, site->output.quant);
  return true;
}

static bool output_takes_operands(ob_site *site, const ob_guess *guess) {
  adopt(site, guess->variant, &site->output.quant, site->inputs[guess->operand].quant);
  return true;
}

// `axis` tells whether operand 0 swaps with operand 1 or with the output.
static bool swap_parameters(ob_site *site, const ob_guess *guess) {
  ob_quant first = site->inputs[0].quant;
  ob_quant *other = guess->axis < 0 ? &site->output.quant : &site->inputs[1].quant;
  adopt(site, guess->variant, &site->inputs[0].quant, *other);
  adopt(site, guess->variant, other, first);
  return true;
}

static void propose_mixups(ob_inquiry *inquiry, const ob_site *site, int variant) {
  const char *what = variant == SCALE_ONLY ? "scale" : "scale and zero point";
  bool has_two = is_per_tensor(site, 0) && is_per_tensor(site, 1) && !ob_site_has_weights(site);
  if (has_two)
    ob_propose(inquiry, (ob_guess){swap_parameters, .variant = variant, .axis = 1},
               "gives each of its operands the %s of the other", what);
  for (size_t i = 0; i < site->node.input_count; i++) {
    if (!ob_site_is_data(site, i) || !is_per_tensor(site, i)) continue;
    const char *name = ob_site_operand_name(site, i);
    if (has_two)
      ob_propose(inquiry, (ob_guess){share_parameters, .variant = variant, .axis = (int)i},
                 "uses the %s of %s for all its operands", what, name);
    if (site->output.quant.count != 1) continue;
    ob_propose(inquiry, (ob_guess){output_takes_operands, i, variant},
               "skips a rescale: its result keeps the %s of %s", what, name);
    ob_propose(inquiry, (ob_guess){operand_takes_outputs, i, variant},
               "skips a rescale: it reads %s with the output's %s", name, what);
  }
  if (site->output.quant.count != 1 || !is_per_tensor(site, 0)) return;
  ob_propose(inquiry, (ob_guess){swap_parameters, .variant = variant, .axis = -1},
             "swaps the %s of its input and its output", what);
  if (has_two)
    ob_propose(inquiry, (ob_guess){share_parameters, .variant = variant, .axis = -1},
               "skips a rescale: it reads all operands with the output's %s", what);
}

static void propose_gain(ob_inquiry *inquiry, ob_guess guess, const char *whose) {
  guess.value = 1;
  if (ob_fit_real(inquiry, &guess) && fabs(guess.value) > 1e-6)
    ob_propose(inquiry, guess, "multiplies %s by %.6g", whose, guess.value);
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  propose_mixups(inquiry, site, WITH_ZERO_POINT);
  propose_mixups(inquiry, site, SCALE_ONLY);
  if (ob_site_is_integer(site) && site->stated->quant.count != 1) return;
  propose_gain(inquiry, (ob_guess){scale_result}, "its result");
  if (isfinite(site->high))
    propose_gain(inquiry, (ob_guess){scale_result, .variant = AFTER_CLAMP}, "its result");
  for (size_t i = 0; i < (ob_site_has_weights(site) ? 1 : site->node.input_count); i++) {
    const ob_operand *operand = &site->inputs[i];
    if (ob_site_is_data(site, i) &&
        (operand->quant.count || ob_dtype_is_float(operand->array.dtype)))
      propose_gain(inquiry,
                   (ob_guess){scale_operand, i, ob_site_has_weights(site) ? KEEPING_BIAS : 0},
                   ob_site_operand_name(site, i));
  }
  if (ob_site_is_integer(site))
    propose_gain(inquiry, (ob_guess){scale_result, .variant = AFTER_ROUNDING},
                 "its rounded result");
}

const ob_defect ob_defect_scale = {
    {"scale",
     "give the op's inputs and output the same scale and zero point, and rescale with a separate "
     "QUANTIZE" OB_OR_KEEP_OFF,
     "A scale is wrong, or the change from the inputs' scales to the output's is skipped.",
     "The op reproduces the output with its tensors' parameters swapped or shared, or with one "
     "fitted gain, which must predict the values that it was not fitted on."},
    propose,
    .yields = true};
