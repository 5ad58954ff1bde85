// Holds a backend's values to a result's intervals. `weigh_element` states how; blocks of ordinary
// values get the same from loops that vectorise.
#include <math.h>
#include <string.h>

#include "base/parallel.h"
#include "base/vector.h"
#include "oracle/gauge.h"

// Values that are right to one part in this many speak for themselves, however wide their bound.
enum { CLOSE_MATCH = 16 };

// Fixed, so that sums don't depend on threads or instruction set.
enum { BLOCK = 128, SEGMENT = 256 * BLOCK };

typedef struct ob_weighing {
  ob_match match;
  double signal, allowance, errors; // sums over the checked elements
} ob_weighing;

typedef struct ob_matching {
  ob_gauge gauge;
  const ob_array *actual;
  double zero;
  bool has_blocks;
  ob_weighing *segments;
} ob_matching;

typedef struct ob_block {
  double centre[BLOCK], radius[BLOCK], value[BLOCK];
  int64_t differs[BLOCK];
  double signal[BLOCK], allowance[BLOCK], errors[BLOCK]; // sums over the blocks so far
} ob_block;

static const double no_values[BLOCK];

static void weigh_element(const ob_matching *matching, size_t index, ob_weighing *sum) {
  const ob_gauge *gauge = &matching->gauge;
  const ob_array *actual = matching->actual;
  ob_interval interval = ob_gauge_interval(gauge, index);
  if (isinf(interval.radius)) return;
  sum->match.checked++;
  if (isfinite(interval.centre)) {
    bool saturated =
        !gauge->is_float && (interval.centre == gauge->min || interval.centre == gauge->max);
    sum->match.informative += interval.centre != matching->zero && !saturated;
    sum->signal += fabs(interval.centre - matching->zero);
    sum->allowance += interval.radius;
  }
  size_t size = ob_dtypes[actual->dtype].size;
  if (memcmp((const char *)gauge->result->array.data + size * index,
             (const char *)actual->data + size * index, size) == 0)
    return;
  sum->match.differing++;
  double error = ob_interval_error(interval, actual, index);
  // Two 64-bit integers can differ although they are the same double.
  if (!gauge->is_float && interval.radius == 0 && error == 0) error = 1;
  if (error == 0) return;
  sum->match.outside += error > interval.radius;
  sum->errors += error;
  sum->match.max_error = fmax(sum->match.max_error, error);
  sum->match.used = fmax(sum->match.used, error / interval.radius);
}

#define LOAD(type, bits)                                                                           \
  for (size_t i = 0; i < BLOCK; i++) {                                                             \
    block->centre[i] = ((const type *)expected->data)[first + i];                                  \
    block->value[i] = ((const type *)actual->data)[first + i];                                     \
    bits ours, theirs;                                                                             \
    memcpy(&ours, (const type *)expected->data + first + i, sizeof ours);                          \
    memcpy(&theirs, (const type *)actual->data + first + i, sizeof theirs);                        \
    block->differs[i] = ours != theirs;                                                            \
  }                                                                                                \
  return true

// False for a type that has no loop here.
OB_VECTORISED static bool load_stored(const ob_array *expected, const ob_array *actual,
                                      size_t first, ob_block *restrict block) {
  switch (actual->dtype) {
    case OB_FLOAT32: LOAD(float, uint32_t);
    case OB_INT8: LOAD(int8_t, uint8_t);
    case OB_UINT8: LOAD(uint8_t, uint8_t);
    case OB_INT16: LOAD(int16_t, uint16_t);
    case OB_INT32: LOAD(int32_t, uint32_t);
    default: return false;
  }
}

static const double *block_of(const double *values, size_t first) {
  return values ? values + first : no_values;
}

// In real units. False if some element's terms can pass float32's range.
OB_VECTORISED static bool load_reals(const ob_gauge *gauge, size_t first,
                                     ob_block *restrict block) {
  const ob_result *result = gauge->result;
  const double *reals = result->reals + first, *slack = block_of(result->slack, first),
               *scales = result->error_scale + first,
               *inner = gauge->noise ? gauge->noise + first : scales;
  double per_inner = gauge->noise ? 1 : gauge->per_error_scale;
  int64_t too_large = 0;
  for (size_t i = 0; i < BLOCK; i++) {
    block->centre[i] = reals[i];
    block->radius[i] =
        gauge->per_value * fabs(reals[i]) + gauge->floor + slack[i] + per_inner * inner[i];
    too_large += result->terms * scales[i] > ob_fp32.max;
  }
  return !too_large;
}

OB_VECTORISED static void convert_to_steps(const ob_matching *matching, ob_block *restrict block) {
  const ob_gauge *gauge = &matching->gauge;
  double scale = ob_scale(&gauge->result->tensor->quant),
         rounding = gauge->result->steps + gauge->requantising;
  for (size_t i = 0; i < BLOCK; i++) {
    double steps = block->centre[i] / scale + matching->zero;
    double radius = rounding + block->radius[i] / fabs(scale);
    double centre = steps < gauge->min ? gauge->min : steps;
    centre = centre > gauge->max ? gauge->max : centre;
    double left = radius - fabs(steps - centre);
    double kept = ((left > 0.5) | (steps == centre)) ? left : 0.5;
    block->centre[i] = centre;
    block->radius[i] = fabs(left) < INFINITY ? kept : INFINITY;
  }
}

// False if something in it is not finite.
OB_VECTORISED static bool load_block(const ob_matching *matching, size_t first,
                                     ob_block *restrict block) {
  const ob_gauge *gauge = &matching->gauge;
  if (!load_stored(&gauge->result->array, matching->actual, first, block)) return false;
  if (gauge->result->reals) {
    if (!load_reals(gauge, first, block)) return false;
    if (!gauge->is_float) convert_to_steps(matching, block);
  } else {
    double per_value = gauge->is_float ? gauge->per_value : 0;
    for (size_t i = 0; i < BLOCK; i++)
      block->radius[i] = per_value * fabs(block->centre[i]) + gauge->floor;
  }
  const double *spread = block_of(gauge->tolerance->spread, first);
  int64_t finite = 0;
  for (size_t i = 0; i < BLOCK; i++) {
    block->radius[i] += spread[i];
    finite += fabs(block->centre[i]) + fabs(block->value[i]) + block->radius[i] < INFINITY;
  }
  return finite == BLOCK;
}

// Doubles that are not negative are in the order of their bits, and a maximum of those vectorises.
typedef union ob_magnitude {
  double value;
  int64_t bits;
} ob_magnitude;

OB_VECTORISED static void weigh_block(const ob_matching *matching, ob_block *restrict block,
                                      ob_match *restrict match) {
  const ob_gauge *gauge = &matching->gauge;
  double zero = matching->zero, low = gauge->is_float ? zero : gauge->min,
         high = gauge->is_float ? zero : gauge->max;
  int64_t informative = 0, differing = 0, outside = 0;
  ob_magnitude max_error = {match->max_error}, max_used = {match->used};
  for (size_t i = 0; i < BLOCK; i++) {
    double centre = block->centre[i], radius = block->radius[i];
    double gap = fabs(block->value[i] - centre);
    ob_magnitude error = {block->differs[i] ? gap : 0};
    double share = error.value / radius;
    ob_magnitude used = {error.value > 0 ? share : 0};
    informative += (centre != zero) & (centre != low) & (centre != high);
    differing += block->differs[i];
    outside += error.value > radius;
    max_error.bits = error.bits > max_error.bits ? error.bits : max_error.bits;
    max_used.bits = used.bits > max_used.bits ? used.bits : max_used.bits;
    block->signal[i] += fabs(centre - zero);
    block->allowance[i] += radius;
    block->errors[i] += error.value;
  }
  match->checked += BLOCK;
  match->informative += (size_t)informative;
  match->differing += (size_t)differing;
  match->outside += (size_t)outside;
  match->max_error = max_error.value;
  match->used = max_used.value;
}

static ob_weighing weigh_segment(const ob_matching *matching, size_t first, size_t end) {
  ob_weighing sum = {0};
  if (matching->has_blocks && end - first >= BLOCK) {
    ob_block block = {0};
    for (; end - first >= BLOCK; first += BLOCK)
      if (load_block(matching, first, &block))
        weigh_block(matching, &block, &sum.match);
      else
        for (size_t i = first; i < first + BLOCK; i++) weigh_element(matching, i, &sum);
    for (size_t i = 0; i < BLOCK; i++) {
      sum.signal += block.signal[i];
      sum.allowance += block.allowance[i];
      sum.errors += block.errors[i];
    }
  }
  for (; first < end; first++) weigh_element(matching, first, &sum);
  return sum;
}

static void weigh_segments(void *context, size_t first, size_t count) {
  const ob_matching *matching = context;
  size_t total = ob_array_count(matching->actual);
  for (size_t i = first; i < first + count; i++) {
    size_t end = (i + 1) * SEGMENT;
    matching->segments[i] = weigh_segment(matching, i * SEGMENT, end < total ? end : total);
  }
}

ob_match ob_result_match(const ob_result *result, const ob_tolerance *tolerance,
                         const ob_array *actual) {
  if (actual->dtype != result->array.dtype || !ob_shape_equal(&actual->shape, &result->array.shape))
    return (ob_match){.wrong_shape = true};
  ob_arena scratch = {0};
  size_t segments = (ob_array_count(actual) + SEGMENT - 1) / SEGMENT;
  ob_matching matching = {ob_gauge_for(result, tolerance), actual,
                          (double)ob_zero_point(&result->tensor->quant),
                          result->reals ? result->tensor->quant.count <= 1 : !result->slack,
                          OB_NEW(&scratch, ob_weighing, segments)};
  ob_parallel_for(segments, 2 * (size_t)SEGMENT, weigh_segments, &matching);
  ob_weighing sum = {0};
  for (const ob_weighing *part = matching.segments; part < matching.segments + segments; part++) {
    ob_match_add(&sum.match, &part->match);
    sum.signal += part->signal;
    sum.allowance += part->allowance;
    sum.errors += part->errors;
  }
  ob_arena_clear(&scratch);
  double checked = (double)sum.match.checked;
  if (!matching.gauge.is_float) sum.allowance -= checked; // one step is never too much
  sum.match.is_vacuous = sum.allowance > sum.signal / 2 &&
                         sum.allowance > 2 * matching.gauge.floor * checked &&
                         sum.errors > sum.signal / CLOSE_MATCH;
  return sum.match;
}

void ob_match_add(ob_match *total, const ob_match *match) {
  total->wrong_shape |= match->wrong_shape;
  total->checked += match->checked;
  total->differing += match->differing;
  total->outside += match->outside;
  total->informative += match->informative;
  total->max_error = fmax(total->max_error, match->max_error);
  total->used = fmax(total->used, match->used);
  total->is_vacuous |= match->is_vacuous && match->differing;
}
