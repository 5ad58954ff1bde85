#include <inttypes.h>

#include "analysis/defects/causes/causes.h"
#include "analysis/defects/windows.h"

// A convolution that folds the input's zero point into its bias pads with the true one first.
enum { PLAIN, PADS_FIRST };

// Whether the activation's clamp moves with the output's zero point, stays, or comes first.
enum { CLAMP_MOVES, CLAMP_STAYS, AFTERWARDS };

static void set_zero_points(ob_site *site, ob_quant *quant, double value) {
  int64_t *zeros = ob_site_own_zero_points(site, quant);
  for (size_t i = 0; i < quant->count; i++) zeros[i] = (int64_t)value;
}

static bool change_operand(ob_site *site, const ob_guess *guess) {
  ob_quant *quant = &site->inputs[guess->operand].quant;
  if (guess->variant == PADS_FIRST &&
      !ob_site_pad_explicitly(site, (ob_border){OB_BORDER_VALUE, (double)ob_zero_point(quant)}))
    return false;
  set_zero_points(site, quant, guess->value);
  return true;
}

static ob_interval shift_result(const ob_site *site, size_t index, ob_interval interval) {
  (void)index;
  interval.centre += site->guess->value - ob_site_zero(site);
  return site->guess->variant == CLAMP_STAYS ? ob_site_activated(site, interval) : interval;
}

static ob_interval shift_activated(const ob_site *site, size_t index, ob_interval interval) {
  return shift_result(site, index, ob_site_activated(site, interval));
}

static bool change_output(ob_site *site, const ob_guess *guess) {
  site->is_unclamped = guess->variant != AFTERWARDS;
  site->finish = guess->variant == CLAMP_MOVES ? shift_activated : shift_result;
  return true;
}

static bool change_all(ob_site *site, const ob_guess *guess) {
  for (size_t i = 0; i < site->node.input_count; i++)
    if (ob_site_is_data(site, i) && site->inputs[i].quant.count)
      set_zero_points(site, &site->inputs[i].quant, 0);
  if (guess->variant && site->output.quant.count) set_zero_points(site, &site->output.quant, 0);
  return true;
}

static bool swap(ob_site *site, const ob_guess *guess) {
  (void)guess;
  double first = (double)ob_zero_point(&site->inputs[0].quant);
  set_zero_points(site, &site->inputs[0].quant, (double)ob_zero_point(&site->inputs[1].quant));
  set_zero_points(site, &site->inputs[1].quant, first);
  return true;
}

static void propose_values(ob_inquiry *inquiry, ob_guess guess, const char *whose, int64_t zero) {
  if (zero && ob_propose(inquiry, guess, "ignores the zero point of %s, %" PRId64, whose, zero))
    return;
  guess.value = -(double)zero;
  if (zero && ob_propose(inquiry, guess, "negates the zero point of %s, %" PRId64, whose, zero))
    return;
  guess.value = (double)zero;
  if (ob_fit_integer(inquiry, &guess))
    ob_propose(inquiry, guess, "takes %.0f for the zero point of %s, which is %" PRId64,
               guess.value, whose, zero);
}

// What becomes of zero points that differ from channel to channel; with `axis`, of the output's.
enum { IGNORED, NEGATED, FIRST_FOR_ALL, MISHAP_COUNT };

static bool change_channels(ob_site *site, const ob_guess *guess) {
  ob_quant *quant = guess->axis ? &site->output.quant : &site->inputs[guess->operand].quant;
  int64_t *zeros = ob_site_own_zero_points(site, quant);
  for (size_t i = 0; i < quant->count; i++)
    zeros[i] = guess->variant == IGNORED ? 0 : guess->variant == NEGATED ? -zeros[i] : zeros[0];
  return true;
}

static void propose_channels(ob_inquiry *inquiry, ob_guess guess, const ob_quant *quant,
                             const char *whose) {
  static const char *const phrases[] = {"ignores", "negates", "uses only the first of"};
  bool matters = false;
  for (size_t i = 0; quant->count > 1 && i < quant->count; i++)
    matters |= quant->zero_points[i] != 0;
  for (; matters && guess.variant < MISHAP_COUNT; guess.variant++)
    ob_propose(inquiry, guess, "%s the %zu zero points of %s", phrases[guess.variant], quant->count,
               whose);
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  propose_channels(inquiry, (ob_guess){change_channels, .axis = true}, &site->stated->quant,
                   "the output");
  for (size_t i = 0; i < site->node.input_count; i++) {
    const ob_quant *quant = &site->inputs[i].quant;
    if (!ob_site_is_data(site, i) || !quant->count) continue;
    const char *name = ob_site_operand_name(site, i);
    propose_channels(inquiry, (ob_guess){change_channels, i}, quant, name);
    propose_values(inquiry, (ob_guess){change_operand, i}, name, ob_zero_point(quant));
    if (i == 0 && ob_site_has_weights(site) && ob_site_has_padding(site))
      propose_values(inquiry, (ob_guess){change_operand, i, PADS_FIRST}, name,
                     ob_zero_point(quant));
  }
  for (int variant = 0; site->stated->quant.count == 1 && variant <= AFTERWARDS; variant++)
    if (variant != CLAMP_STAYS || isfinite(site->low))
      propose_values(inquiry, (ob_guess){change_output, .variant = variant}, "the output",
                     ob_zero_point(&site->stated->quant));
  if (!ob_site_is_data(site, 0) || !site->inputs[0].quant.count) return;
  ob_propose(inquiry, (ob_guess){change_all, .variant = true}, "ignores all zero points");
  if (!ob_site_is_data(site, 1) || !site->inputs[1].quant.count) return;
  ob_propose(inquiry, (ob_guess){change_all}, "ignores the zero points of its operands");
  ob_propose(inquiry, (ob_guess){swap}, "swaps the zero points of its operands");
}

const ob_defect ob_defect_zero_point = {
    {"zero-point", "quantise this tensor symmetrically, with a zero point of 0" OB_OR_KEEP_OFF,
     "The zero point of an input, of the weights or of the output is ignored or wrong.",
     "The op reproduces the output with that zero point dropped, negated or fitted. A fitted one "
     "must predict the values that it was not fitted on."},
    propose};
