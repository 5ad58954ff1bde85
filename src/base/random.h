// A seeded generator (SplitMix64) that gives the same numbers on every machine.
#pragma once

#include <stdint.h>

typedef struct ob_random {
  uint64_t state;
} ob_random;

static inline uint64_t ob_random_bits(ob_random *random) {
  uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
  return bits ^ (bits >> 31);
}

// Uniform in [0, 1).
static inline double ob_random_unit(ob_random *random) {
  return (double)(ob_random_bits(random) >> 11) * 0x1p-53;
}
