#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "simd_cases.h"

static void every_set_gives_the_scalar_bits(void **state) {
  (void)state;
  if (ob_simd_chosen() == &ob_simd_scalar) skip();
  for (const ob_simd *const *set = ob_simd_sets; *set != &ob_simd_scalar; set++)
    if ((*set)->is_available()) assert_int_equal(count_differing_cases(*set), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_set_gives_the_scalar_bits)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
