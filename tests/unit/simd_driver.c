// Compares the chosen instruction set with the scalar code, for tests that emulate a processor.
#include "simd_cases.h"

int main(void) {
  const ob_simd *chosen = ob_simd_chosen();
  printf("%s: %zu differ\n", chosen->name, count_differing_cases(chosen));
  return 0;
}
