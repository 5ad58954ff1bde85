#include "analysis/quant/likeness.h"

#include <math.h>
#include <string.h>

enum { MOST_VALUES = 4096, PRIME_STRIDE = 1000003 };

void ob_likeness_add(ob_likeness *likeness, const ob_array *a, ob_turn turn, const ob_grid *grid,
                     const ob_array *b) {
  size_t count = ob_array_count(b), run = turn.rows * turn.columns;
  if (count != ob_array_count(a) || (run && count % run)) return;
  for (size_t i = 0; i < count && i < MOST_VALUES; i++) {
    size_t at = count > MOST_VALUES ? i * PRIME_STRIDE % count : i, from = at;
    if (run) from = at - at % run + at % turn.rows * turn.columns + at % run / turn.rows;
    double pair[2] = {ob_array_real(a, from), ob_array_real(b, at)};
    if (!isfinite(pair[0]) || !isfinite(pair[1])) continue;
    if (grid) pair[0] = fmax(grid->low, fmin(grid->high, rint(pair[0] / grid->step) * grid->step));
    for (size_t side = 0; side < 2; side++) {
      likeness->sums[side] += pair[side];
      likeness->squares[side] += pair[side] * pair[side];
    }
    likeness->gaps += (pair[0] - pair[1]) * (pair[0] - pair[1]);
    likeness->count++;
  }
}

static double spread(const ob_likeness *likeness, size_t side) {
  double sum = likeness->sums[side], found = likeness->squares[side] - sum * sum / likeness->count;
  return found > likeness->squares[side] * 1e-10 ? found : 0;
}

bool ob_likeness_is_flat(const ob_likeness *likeness) {
  return !likeness->count || spread(likeness, 0) == 0 || spread(likeness, 1) == 0;
}

double ob_likeness_error(const ob_likeness *likeness) {
  if (!likeness->count) return 1;
  if (likeness->gaps == 0) return 0;
  double size = spread(likeness, 0) + spread(likeness, 1);
  return likeness->gaps / (size > 0 ? size : likeness->squares[0] + likeness->squares[1]);
}

bool ob_names_are_akin(const char *quantised, const char *original) {
  size_t length = strlen(original);
  if (!length || strncmp(quantised, original, length) != 0) return false;
  const char *rest = quantised + length;
  return !*rest || (strchr("_;", *rest) && (rest[1] < '0' || rest[1] > '9'));
}
