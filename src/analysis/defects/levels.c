#include "analysis/defects/levels.h"

#include <math.h>

static size_t find_level(const ob_levels *levels, double right) {
  size_t level = 0;
  while (level < levels->count && levels->right[level] != right) level++;
  return level;
}

const bool *ob_levels_add(ob_levels *levels, const ob_interval *correct, const ob_array *actual,
                          ob_arena *arena) {
  ob_levels grown = *levels;
  size_t count = ob_array_count(actual), firsts[OB_MAX_LEVELS] = {0};
  for (size_t i = 0; i < count; i++) {
    if (isinf(correct[i].radius)) continue;
    size_t level = find_level(&grown, correct[i].centre);
    if (level == OB_MAX_LEVELS) return NULL;
    if (level == grown.count) {
      grown.right[level] = correct[i].centre;
      grown.actual[level] = ob_array_real(actual, i);
      firsts[grown.count++] = i;
    }
    ob_interval usual = {grown.actual[level], correct[i].radius};
    if (ob_interval_error(usual, actual, i) > usual.radius) return NULL;
  }
  bool *repeats = OB_NEW(arena, bool, count);
  for (size_t i = 0; i < count; i++) repeats[i] = true;
  for (size_t level = levels->count; level < grown.count; level++) repeats[firsts[level]] = false;
  *levels = grown;
  return repeats;
}
