#include "analysis/defects/causes/causes.h"

enum { DOWN, TOWARD_REAL_ZERO, TOWARD_STORED_ZERO, WAY_COUNT };

static ob_interval cut_off(const ob_site *site, size_t index, ob_interval interval) {
  double origin = site->guess->variant == TOWARD_REAL_ZERO ? ob_site_zero(site) : 0;
  double value = interval.centre - origin, nearest = rint(value);
  // Scales are float32, so a whole number comes out a little beside itself.
  if (fabs(value - nearest) < 1e-9 * (1 + fabs(value))) value = nearest;
  double cut = site->guess->variant == DOWN ? floor(value) : trunc(value);
  // Near a whole number the backend's own product decides, which may have been rounded before.
  double doubt = fmax(interval.radius - 0.5, 0x1p-22 * fabs(value));
  double seen = site->actual ? ob_array_real(site->actual, index) - origin : NAN;
  bool rounds_up = site->guess->variant != DOWN && value < 0;
  if (fabs(value - nearest) <= 0x1p-22 * fabs(value) &&
      (seen == nearest || seen == nearest + (rounds_up ? 1 : -1)))
    cut = seen;
  interval = (ob_interval){origin + cut, fabs(value - nearest) <= doubt ? ceil(doubt) : 0};
  return ob_site_clamped(site, interval, round(site->low), round(site->high)).centre ==
                 interval.centre
             ? interval
             : (ob_interval){interval.centre < site->low ? site->low : site->high, 1};
}

static bool truncate_result(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->is_unclamped = true;
  site->finish = cut_off;
  return true;
}

static bool become(ob_site *site, const ob_guess *guess) {
  ob_site_set_kind(site, guess->data);
  return true;
}

static ob_interval whole_part(ob_site *site, size_t index) {
  return (ob_interval){trunc(ob_array_real(&site->inputs[0].array, index)), 0};
}

static bool drop_fraction(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->compute = whole_part;
  return true;
}

// Where the right value is whole, `cut_off` predicts nothing: any value one lower will do.
static bool has_fractions(const ob_inquiry *inquiry) {
  const ob_scene *scene = inquiry->scenes[0];
  size_t wrong = 0, fractions = 0;
  for (size_t s = 0; s < inquiry->spot_count; s++) {
    ob_interval correct = scene->correct[inquiry->spots[s]];
    if (ob_is_within(correct, scene->actual, inquiry->spots[s])) continue;
    wrong++;
    fractions +=
        fabs(correct.centre - rint(correct.centre)) > 0x1p-22 * (256 + fabs(correct.centre));
  }
  return 4 * fractions >= wrong;
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  static const char *const ways[] = {"down", "toward zero", "the stored value toward zero"};
  ob_guess guess = {truncate_result, .is_signature = site->actual && !has_fractions(inquiry),
                    .needs_bytes = true};
  for (; site->stated->quant.count == 1 && guess.variant < WAY_COUNT; guess.variant++)
    ob_propose(inquiry, guess, "rounds %s, not to nearest", ways[guess.variant]);
  if (site->stated->quant.count) return;
  if (ob_site_is(site, "floor_div") && ob_site_is_integer(site))
    ob_propose(inquiry, (ob_guess){become, .data = "div"}, "rounds toward zero, not down");
  if (ob_site_is(site, "div"))
    ob_propose(inquiry, (ob_guess){become, .data = "floor_div"}, "rounds its quotient down");
  if (ob_site_is(site, "round") || ob_site_is(site, "ceil"))
    ob_propose(inquiry, (ob_guess){become, .data = "floor"}, "rounds down");
  if (ob_site_is(site, "round") || ob_site_is(site, "ceil") || ob_site_is(site, "floor"))
    ob_propose(inquiry, (ob_guess){drop_fraction}, "rounds toward zero");
}

const ob_defect ob_defect_truncation = {
    {"truncation",
     "look for a rounding mode in the backend's settings, as the error is one-sided and adds "
     "up" OB_OR_KEEP_OFF,
     "The result is rounded down or toward zero, not to nearest.",
     "The exact result, cut off that way, gives the bytes, except perhaps where it is nearly "
     "whole."},
    propose};
