#include <stdlib.h>
#include <string.h>

#include "oracle/simd/simd.h"

const ob_simd *const ob_simd_sets[] = {
#if defined(__x86_64__)
    &ob_simd_avx512,
    &ob_simd_avx2,
#elif defined(__aarch64__)
    &ob_simd_neon,
#endif
    &ob_simd_scalar,
    NULL,
};

static const ob_simd *choose(void) {
  const char *wanted = getenv("OPBLAME_SIMD");
  const ob_simd *best = NULL;
  for (const ob_simd *const *set = ob_simd_sets; *set; set++) {
    if (!(*set)->is_available()) continue;
    if (!best || (wanted && strcmp(wanted, (*set)->name) == 0)) best = *set;
  }
  return best;
}

const ob_simd *ob_simd_chosen(void) {
  static const ob_simd *_Atomic chosen;
  if (!chosen) chosen = choose();
  return chosen;
}
