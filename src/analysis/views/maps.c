// A plate's feature maps, at a byte a pixel. Where they don't all fit, the planes with the worst
// errors are kept, and a pixel is the worst value of a block, so that no error is averaged away.
#include <math.h>
#include <stdlib.h>

#include "analysis/views/plate.h"

enum { MOST_PLANES = 64, FEWEST_PLANES = 4, LONGEST_SIDE = 256, LONGEST_ROW = 1024 };
enum { MAP_OVERHEAD = 64, MOST_BARS = 512 };

// In a map that has them, the last codes stand for what is not finite.
enum { CODES = 256, CODE_BELOW = 253, CODE_ABOVE = 254, CODE_NAN = 255, CODE_ZERO = 126 };

typedef struct ob_sampling {
  size_t planes, block_height, block_width, height, width;
} ob_sampling;

static size_t divide_up(size_t count, size_t by) {
  return (count + by - 1) / by;
}

static size_t smaller(size_t a, size_t b) {
  return a < b ? a : b;
}

static ob_sampling plan_sampling(const ob_planes *planes, size_t maps, size_t bytes) {
  size_t count = ob_plane_count(planes), side = planes->height > 1 ? LONGEST_SIDE : LONGEST_ROW;
  for (;; side -= side / 8) {
    ob_sampling plan = {0, divide_up(planes->height, side), divide_up(planes->width, side)};
    plan.height = divide_up(planes->height, plan.block_height);
    plan.width = divide_up(planes->width, plan.block_width);
    size_t affordable = bytes / (maps * (plan.height * plan.width * 4 / 3 + MAP_OVERHEAD));
    plan.planes = smaller(smaller(count, MOST_PLANES), affordable ? affordable : 1);
    // One plane that can be read is worth more than several that can't.
    size_t wanted = side > 32 ? FEWEST_PLANES : 1;
    if (affordable >= smaller(count, wanted) || side <= 8) return plan;
  }
}

// Per pixel, the element of its block with the worst error. `errors` may be NULL.
static size_t *pick_elements(const ob_planes *planes, size_t plane, const ob_sampling *plan,
                             const double *errors, ob_arena *arena) {
  size_t *picks = OB_NEW(arena, size_t, plan->height * plan->width);
  for (size_t row = 0; row < planes->height; row++)
    for (size_t column = 0; column < planes->width; column++) {
      size_t element = ob_plane_element(planes, plane, row, column);
      size_t *pick = &picks[row / plan->block_height * plan->width + column / plan->block_width];
      bool is_first = row % plan->block_height == 0 && column % plan->block_width == 0;
      if (is_first || (errors && ob_badness(errors[element]) > ob_badness(errors[*pick])))
        *pick = element;
    }
  return picks;
}

// value = low + step * code. An error's zero has a code of its own, which no other value gets.
static json_t *encode(const double *values, size_t count, bool is_error, ob_arena *arena) {
  ob_extremes span = ob_extremes_of(values, count);
  if (span.low == span.high && !span.has_non_finite) return json_pack("{sf}", "low", span.low);
  double last = span.has_non_finite ? CODE_BELOW - 1 : CODES - 1;
  double step = is_error ? ob_extremes_reach(span) / CODE_ZERO : (span.high - span.low) / last;
  if ((span.is_whole && step < 1) || step == 0) step = 1;
  double low = is_error ? 0 : span.low, origin = is_error ? CODE_ZERO : 0;
  uint8_t *codes = OB_NEW(arena, uint8_t, count);
  for (size_t i = 0; i < count; i++) {
    double value = values[i], steps = rint((value - low) / step);
    if (is_error && steps == 0 && value != 0) steps = copysign(1, value);
    codes[i] = isfinite(value) ? (uint8_t)fmax(0, fmin(last, origin + steps))
               : isnan(value)  ? CODE_NAN
               : value > 0     ? CODE_ABOVE
                               : CODE_BELOW;
  }
  json_t *json =
      json_pack("{sf sf so}", "low", low, "step", step, "codes", ob_base64_json("", codes, count));
  if (is_error) json_object_set_new(json, "origin", json_integer(CODE_ZERO));
  if (span.is_whole && step == 1) json_object_set_new(json, "is_exact", json_true());
  if (span.has_non_finite) json_object_set_new(json, "has_non_finite", json_true());
  return json;
}

static json_t *map_json(const double *values, const size_t *picks, const ob_sampling *plan,
                        bool is_error, ob_arena *arena) {
  size_t count = plan->height * plan->width;
  double *picked = OB_NEW(arena, double, count);
  for (size_t i = 0; i < count; i++) picked[i] = values[picks[i]];
  return encode(picked, count, is_error, arena);
}

static json_t *plane_json(const ob_plate_values *values, const ob_planes *planes, size_t plane,
                          const ob_sampling *plan) {
  ob_arena arena = {0};
  const size_t *picks = pick_elements(planes, plane, plan, values->difference, &arena);
  json_t *json = json_pack("{sI so}", "plane", (json_int_t)plane, "actual",
                           map_json(values->actual, picks, plan, false, &arena));
  if (values->differs) {
    json_object_set_new(json, "expected", map_json(values->expected, picks, plan, false, &arena));
    json_object_set_new(json, "difference",
                        map_json(values->difference, picks, plan, true, &arena));
  }
  if (values->residue) {
    picks = pick_elements(planes, plane, plan, values->residue, &arena);
    json_object_set_new(json, "residue", map_json(values->residue, picks, plan, true, &arena));
  }
  ob_arena_clear(&arena);
  return json;
}

typedef struct ob_plane_score {
  size_t plane;
  double worst, sum; // of its errors; without any, `sum` is how much its values vary
} ob_plane_score;

static ob_plane_score score_plane(const ob_plate_values *values, const ob_planes *planes,
                                  size_t plane) {
  ob_plane_score score = {plane};
  double first = values->actual[ob_plane_element(planes, plane, 0, 0)];
  for (size_t at = 0; at < planes->height * planes->width; at++) {
    size_t element = ob_plane_element(planes, plane, 0, at);
    double error = values->differs ? ob_badness(values->difference[element]) : 0;
    if (error > score.worst) score.worst = error;
    score.sum += values->differs ? error : values->actual[element] != first;
  }
  return score;
}

static int compare_scores(const void *left, const void *right) {
  const ob_plane_score *a = left, *b = right;
  if (a->worst != b->worst) return a->worst > b->worst ? -1 : 1;
  if (a->sum != b->sum) return a->sum > b->sum ? -1 : 1;
  return (a->plane > b->plane) - (a->plane < b->plane);
}

static json_t *bars_json(const ob_plane_score *scores, size_t count, size_t most, ob_arena *arena) {
  size_t block = divide_up(count, most), bars = divide_up(count, block);
  double *worst = OB_NEW(arena, double, bars);
  for (size_t i = 0; i < count; i++) worst[i / block] = fmax(worst[i / block], scores[i].worst);
  return json_pack("{sI sI so}", "block", (json_int_t)block, "count", (json_int_t)bars, "worst",
                   encode(worst, bars, true, arena));
}

void ob_plate_add_maps(json_t *json, const ob_plate_values *values, const ob_planes *planes,
                       size_t bytes) {
  ob_arena arena = {0};
  size_t count = ob_plane_count(planes);
  ob_plane_score *scores = OB_NEW(&arena, ob_plane_score, count);
  for (size_t plane = 0; plane < count; plane++) scores[plane] = score_plane(values, planes, plane);
  if (values->differs && count > 1)
    json_object_set_new(json, "by_plane",
                        bars_json(scores, count, smaller(MOST_BARS, bytes / 16 + 1), &arena));
  qsort(scores, count, sizeof *scores, compare_scores);

  bool has_residue =
      values->residue && ob_extremes_reach(ob_extremes_of(values->residue, values->count));
  ob_sampling plan = plan_sampling(planes, values->differs ? 3 + has_residue : 1, bytes);
  json_t *maps = json_array();
  for (size_t i = 0; i < plan.planes; i++)
    json_array_append_new(maps, plane_json(values, planes, scores[i].plane, &plan));
  json_object_update_new(
      json, json_pack("{sI sI sb s[II] s[II] so}", "batches", (json_int_t)planes->batches,
                      "channels", (json_int_t)(planes->has_channels ? planes->channels : 0),
                      "is_interleaved", planes->is_interleaved, "size", (json_int_t)planes->height,
                      (json_int_t)planes->width, "block", (json_int_t)plan.block_height,
                      (json_int_t)plan.block_width, "maps", maps));
  ob_arena_clear(&arena);
}
