#include "analysis/defects/causes/causes.h"

enum { REST_IS_RIGHT, REST_IS_WRONG_TOO };

static ob_interval accept_non_finite(const ob_site *site, size_t index, ob_interval interval) {
  double seen = ob_array_real(site->actual, index);
  if (!isfinite(seen)) return (ob_interval){seen, 0};
  return site->guess->variant == REST_IS_RIGHT ? interval : (ob_interval){0, INFINITY};
}

static bool observe(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->finish = accept_non_finite;
  for (size_t i = 0; i < site->node.input_count; i++) {
    const ob_array *input = &site->inputs[i].array;
    if (!input->data || !ob_dtype_is_float(input->dtype)) continue;
    for (size_t at = 0, count = ob_array_count(input); at < count; at++)
      if (!isfinite(ob_array_real(input, at))) return false;
  }
  return true;
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  if (!site->actual || ob_site_is_integer(site)) return;
  const ob_scene *scene = inquiry->scenes[0];
  size_t wrong = 0, born = 0;
  bool passes_fp16 = false;
  for (size_t i = 0; i < scene->count; i++) {
    if (ob_is_within(scene->correct[i], scene->actual, i)) continue;
    wrong++;
    born += !isfinite(ob_array_real(scene->actual, i));
    passes_fp16 |=
        isinf(ob_array_real(scene->actual, i)) && fabs(scene->correct[i].centre) > ob_fp16.max;
  }
  // One in 256 of random bit patterns is NaN, so a few among other errors say nothing.
  if (born * 8 < wrong) return;
  // Infinity just where fp16 has no room may have that reason, so it proves no other.
  ob_guess guess = {observe, .is_observation = !passes_fp16, .is_signature = passes_fp16};
  if (ob_propose(inquiry, guess, "gives NaN or infinity from finite inputs")) return;
  guess.variant = REST_IS_WRONG_TOO;
  guess.is_signature = true;
  ob_propose(inquiry, guess, "gives NaN or infinity from finite inputs, among other wrong values");
}

const ob_defect ob_defect_non_finite = {
    {"non-finite", "have the backend compute in float32" OB_OR_KEEP_OFF,
     "NaN or infinity comes out of finite inputs, and no more specific cause explains it.",
     "The op's inputs and its exact result are finite, and every wrong element is NaN or infinite. "
     "If other elements are wrong too, the cause is `likely`."},
    propose,
    .yields = true};
