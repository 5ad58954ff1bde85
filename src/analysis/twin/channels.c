#include "analysis/twin/channels.h"

#include <math.h>
#include <string.h>

// Two values of a channel are spent on the fit. Both sides have rounded, and so has the fit.
enum { LEAST_VALUES_PER_CHANNEL = 4, MARGIN = 8 };

typedef struct ob_line {
  double count, x, y, xx, xy; // sums
  double gain, offset;
} ob_line;

typedef struct ob_fitting {
  const ob_array *ours, *theirs;
  double lows[2], highs[2];
  size_t channels, stride;
} ob_fitting;

// False where a fused activation may have clamped either value.
static bool read_point(const ob_fitting *fitting, size_t index, double *point) {
  point[0] = ob_array_real(fitting->ours, index);
  point[1] = ob_array_real(fitting->theirs, index);
  return point[0] > fitting->lows[0] && point[0] < fitting->highs[0] &&
         point[1] > fitting->lows[1] && point[1] < fitting->highs[1];
}

static bool fit_lines(const ob_fitting *fitting, double share, double rms, ob_line *lines) {
  size_t count = ob_array_count(fitting->ours), used = 0;
  double point[2];
  for (size_t i = 0; i < count; i++) {
    if (!read_point(fitting, i, point)) continue;
    ob_line *line = &lines[i / fitting->stride % fitting->channels];
    line->count++;
    line->x += point[0];
    line->y += point[1];
    line->xx += point[0] * point[0];
    line->xy += point[0] * point[1];
    used++;
  }
  for (ob_line *line = lines; line < lines + fitting->channels; line++) {
    double variance = line->count * line->xx - line->x * line->x, noise = MARGIN * share * rms;
    bool has_slope = variance > noise * noise * line->count * line->count;
    line->gain = has_slope ? (line->count * line->xy - line->x * line->y) / variance : 1;
    line->offset = (line->y - line->gain * line->x) / fmax(line->count, 1);
  }
  for (size_t i = 0; i < count; i++) {
    const ob_line *line = &lines[i / fitting->stride % fitting->channels];
    if (read_point(fitting, i, point) && !(fabs(line->gain * point[0] + line->offset - point[1]) <=
                                           MARGIN * share * (fabs(point[1]) + rms)))
      return false;
  }
  return used >= LEAST_VALUES_PER_CHANNEL * fitting->channels;
}

static ob_diagnosis describe(const ob_line *lines, size_t channels, double share, double rms,
                             ob_arena *arena) {
  double least = INFINITY, most = -INFINITY, offset = 0;
  for (const ob_line *line = lines; line < lines + channels; line++) {
    least = fmin(least, line->gain);
    most = fmax(most, line->gain);
    offset = fmax(offset, fabs(line->offset));
  }
  if (fmax(most - 1, 1 - least) > MARGIN * MARGIN * share)
    return (ob_diagnosis){ob_cause_named("scale"), OB_LIKELY,
                          .mechanism = ob_arena_format(
                              arena,
                              "gives each channel a gain (%.4g to %.4g) and an offset of its "
                              "own, as a batch norm with another epsilon or statistics does",
                              least, most)};
  if (offset <= MARGIN * share * rms) return (ob_diagnosis){0};
  return (ob_diagnosis){ob_cause_named("bias"), OB_LIKELY,
                        .mechanism =
                            ob_arena_format(arena, "adds another bias, up to %.4g away", offset)};
}

ob_diagnosis ob_diagnose_channels(const ob_array *ours, const ob_array *theirs, double share,
                                  double rms, ob_arena *arena) {
  const ob_shape *shape = &ours->shape;
  ob_diagnosis diagnosis = {0};
  if (!ob_dtype_is_float(ours->dtype) || shape->rank < 2 || !ob_array_count(ours)) return diagnosis;
  ob_fitting fitting = {ours, theirs, {INFINITY, INFINITY}, {-INFINITY, -INFINITY}};
  for (size_t i = 0, count = ob_array_count(ours); i < count; i++)
    for (int side = 0; side < 2; side++) {
      double value = ob_array_real(side ? theirs : ours, i);
      fitting.lows[side] = fmin(fitting.lows[side], value);
      fitting.highs[side] = fmax(fitting.highs[side], value);
    }
  const int axes[] = {1, shape->rank - 1};
  ob_arena scratch = {0};
  for (size_t i = 0; i < OB_COUNT(axes) && !diagnosis.cause; i++) {
    fitting.channels = (size_t)shape->dims[axes[i]];
    fitting.stride = ob_shape_span(shape, axes[i] + 1, shape->rank);
    ob_line *lines = OB_NEW(&scratch, ob_line, fitting.channels);
    if (fitting.channels && fitting.stride && fit_lines(&fitting, share, rms, lines))
      diagnosis = describe(lines, fitting.channels, share, rms, arena);
  }
  ob_arena_clear(&scratch);
  return diagnosis;
}
