// Fitting one parameter of a hypothesis to the backend's values, by Gauss and Newton's method.
#include "analysis/defects/inquiry.h"

enum { MOST_STEPS = 16, MOST_HALVINGS = 3, MOST_ROUND_DIGITS = 3 };

typedef struct fitting {
  ob_inquiry *inquiry;
  ob_guess *guess;
  bool is_whole;
  const size_t *spots; // of the first scene; NULL for all its elements
  size_t count;
  size_t stride; // 2 while every other spot is held back
  ob_arena arena;
} fitting;

typedef struct attempt {
  double value;
  const ob_interval *intervals; // NULL if the hypothesis does not apply
} attempt;

static attempt try_value(fitting *fit, double value) {
  if (!(fabs(value) < 1e9) || ob_inquiry_is_spent(fit->inquiry)) return (attempt){value};
  fit->guess->value = fit->is_whole ? round(value) : value;
  ob_inquiry *inquiry = fit->inquiry;
  return (attempt){fit->guess->value,
                   ob_lab_predict(&inquiry->lab, inquiry->scenes[0], inquiry->member, fit->guess,
                                  fit->spots, fit->count, &fit->arena)};
}

static double residual(const fitting *fit, const attempt *at, size_t spot) {
  if (!at->intervals) return 0;
  size_t index = fit->spots ? fit->spots[spot] : spot;
  double difference =
      ob_array_real(fit->inquiry->scenes[0]->actual, index) - at->intervals[spot].centre;
  return isfinite(difference) && isfinite(at->intervals[spot].radius) ? difference : 0;
}

static double squares(const fitting *fit, const attempt *at, size_t first) {
  if (!at->intervals) return INFINITY;
  double sum = 0;
  for (size_t s = first; s < fit->count; s += fit->stride)
    sum += residual(fit, at, s) * residual(fit, at, s);
  return sum;
}

// Integer results move in steps, so their slope needs a longer base.
static double newton_step(fitting *fit, const attempt *at) {
  bool is_coarse = !ob_dtype_is_float(fit->inquiry->scenes[0]->actual->dtype);
  double base = fit->is_whole ? 1 : fmax(fabs(at->value), 1e-6) * (is_coarse ? 2e-2 : 2e-3);
  attempt near = try_value(fit, at->value + base);
  double along = 0, length = 0;
  for (size_t s = 0; near.intervals && s < fit->count; s += fit->stride) {
    double slope = (residual(fit, at, s) - residual(fit, &near, s)) / base;
    along += slope * residual(fit, at, s);
    length += slope * slope;
  }
  return length > 0 ? along / length : 0;
}

static attempt descend(fitting *fit, attempt at) {
  for (int steps = 0; at.intervals && steps < MOST_STEPS; steps++) {
    double before = squares(fit, &at, 0), step = newton_step(fit, &at);
    if (fabs(step) <= (fit->is_whole ? 0.5 : 1e-9 * fabs(at.value))) break;
    attempt next = try_value(fit, at.value + step);
    for (int i = 0; i < MOST_HALVINGS && !(squares(fit, &next, 0) < before); i++)
      next = try_value(fit, at.value + (step /= 3));
    if (!(squares(fit, &next, 0) < before)) break;
    at = next;
    if (squares(fit, &at, 0) > 0.95 * before) break;
  }
  return at;
}

// Results that saturate give no slope to follow, and a softmax's can lead the wrong way, so the
// value may need a start further off.
static attempt leap(fitting *fit, double origin) {
  static const double distances[] = {-96, -64, -32, 32, 64, 96}, factors[] = {0.5, 2};
  attempt best = try_value(fit, origin);
  for (size_t i = 0; i < (fit->is_whole ? OB_COUNT(distances) : OB_COUNT(factors)); i++) {
    attempt other = try_value(fit, fit->is_whole ? origin + distances[i] : origin * factors[i]);
    if (squares(fit, &other, 0) < squares(fit, &best, 0)) best = other;
  }
  return best.value == origin ? best : descend(fit, best);
}

static bool predicts_the_rest(const fitting *fit, const attempt *at) {
  const ob_inquiry *inquiry = fit->inquiry;
  const ob_scene *scene = inquiry->scenes[0];
  double before = 0;
  bool is_within = true;
  for (size_t s = 1; at->intervals && s < inquiry->spot_count; s += 2) {
    double miss = ob_miss(scene->correct[inquiry->spots[s]], scene->actual, inquiry->spots[s]);
    before += miss * miss;
    is_within &= fabs(residual(fit, at, s)) <= 2 * at->intervals[s].radius;
  }
  return isfinite(before) && squares(fit, at, 1) < before * (is_within ? 1 : 0.25);
}

static size_t outliers(const fitting *fit, const attempt *at) {
  size_t count = 0;
  for (size_t s = 0; at->intervals && s < fit->count; s++)
    count += fabs(residual(fit, at, s)) > at->intervals[s].radius;
  return count;
}

// Defects have round parameters more often than not, and only the very value gives every byte.
static attempt prefer_round(fitting *fit, attempt best) {
  double allowed = squares(fit, &best, 0) * (1 + 6 / (double)fit->count);
  for (int digits = 1; digits <= MOST_ROUND_DIGITS && fabs(best.value) > 1e-12; digits++) {
    double unit = pow(10, floor(log10(fabs(best.value))) + 1 - digits);
    attempt rounded = try_value(fit, round(best.value / unit) * unit);
    if (squares(fit, &rounded, 0) <= allowed && outliers(fit, &rounded) <= outliers(fit, &best))
      return rounded;
  }
  return best;
}

// Narrows `range` to the moves of the value, in units of `base`, that keep a scene's elements
// within their bounds.
static void narrow_to_scene(fitting *fit, ob_scene *scene, double value, double base,
                            double *range) {
  ob_inquiry *inquiry = fit->inquiry;
  const ob_interval *at[2];
  for (int i = 0; i < 2; i++) {
    fit->guess->value = value + i * base;
    at[i] = ob_lab_predict(&inquiry->lab, scene, inquiry->member, fit->guess, NULL, scene->count,
                           &fit->arena);
    if (!at[i]) return;
  }
  for (size_t i = 0; i < scene->count; i++) {
    double slope = at[1][i].centre - at[0][i].centre;
    double centre = (ob_array_real(scene->actual, i) - at[0][i].centre) / slope;
    double reach = at[0][i].radius / fabs(slope);
    if (!isfinite(centre) || !isfinite(reach)) continue;
    range[0] = fmax(range[0], centre - reach);
    range[1] = fmin(range[1], centre + reach);
  }
}

// Rounding biases a fit to steps, and the few elements that feel the value most are rarely among
// the spots. All of them together leave it a range.
static double within_all_bounds(fitting *fit, double value) {
  double base = fabs(value) * 2e-2, range[] = {-4, 4};
  for (size_t s = 0; s < fit->inquiry->scene_count && range[0] <= range[1]; s++) {
    ob_scene *scene = ob_inquiry_scene(fit->inquiry, s);
    if (scene->correct) narrow_to_scene(fit, scene, value, base, range);
  }
  bool must_move = range[0] <= range[1] && (range[0] > 0 || range[1] < 0);
  return must_move ? value + base * (range[0] + range[1]) / 2 : value;
}

// Where most results saturate, the spots can miss all that tell a number from its neighbours.
static double best_on_all_elements(fitting *fit, double value) {
  fit->spots = NULL;
  fit->count = fit->inquiry->scenes[0]->count;
  attempt at = try_value(fit, value);
  return outliers(fit, &at) ? descend(fit, at).value : value;
}

static bool fit_value(ob_inquiry *inquiry, ob_guess *guess, bool is_whole) {
  if (ob_inquiry_is_done(inquiry)) return false;
  fitting fit = {inquiry, guess, is_whole, inquiry->spots, inquiry->spot_count, 2};
  guess->is_fitted = true;
  guess->is_approximate = !is_whole;
  double origin = guess->value;
  attempt best = descend(&fit, try_value(&fit, origin));
  if (best.intervals && !predicts_the_rest(&fit, &best)) best = leap(&fit, origin);
  bool is_found = predicts_the_rest(&fit, &best);
  fit.stride = 1;
  if (is_found) best = descend(&fit, best);
  if (is_found && !is_whole && best.intervals) best = prefer_round(&fit, best);
  bool is_coarse = !ob_dtype_is_float(inquiry->scenes[0]->actual->dtype);
  if (is_found && is_coarse && best.intervals && outliers(&fit, &best) * 16 <= inquiry->spot_count)
    best.value = (is_whole ? best_on_all_elements : within_all_bounds)(&fit, best.value);
  guess->value = best.value;
  ob_arena_clear(&fit.arena);
  return is_found;
}

bool ob_fit_integer(ob_inquiry *inquiry, ob_guess *guess) {
  return fit_value(inquiry, guess, true);
}

bool ob_fit_real(ob_inquiry *inquiry, ob_guess *guess) {
  return fit_value(inquiry, guess, false);
}
