// Follows (i / run) % period as i counts up, without dividing: the channel of each element.
#pragma once

#include <stddef.h>

typedef struct ob_cycle {
  size_t index;
  size_t left, run, period;
} ob_cycle;

static inline ob_cycle ob_cycle_at(size_t i, size_t run, size_t period) {
  return (ob_cycle){i / run % period, run - i % run, run, period};
}

static inline void ob_cycle_next(ob_cycle *cycle) {
  if (--cycle->left) return;
  cycle->left = cycle->run;
  if (++cycle->index == cycle->period) cycle->index = 0;
}
