// The vectorised match against the intervals of single elements.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "oracle/bounds.h"

enum { COUNT = 33001 }; // past one segment, with a tail

static double draw(ob_random *random, double size, double wild_share) {
  static const double wild[] = {NAN, INFINITY, -INFINITY, 1e39, -0.0};
  double value = size * (2 * ob_random_unit(random) - 1);
  if (ob_random_unit(random) < wild_share) return wild[ob_random_bits(random) % OB_COUNT(wild)];
  return ob_random_unit(random) < 0.1 ? 0 : value;
}

static ob_match one_by_one(const ob_result *result, const ob_tolerance *tolerance,
                           const ob_array *actual) {
  ob_match match = {0};
  size_t size = ob_dtypes[actual->dtype].size;
  for (size_t i = 0; i < COUNT; i++) {
    ob_interval interval = ob_result_interval(result, tolerance, i);
    if (isinf(interval.radius)) continue;
    match.checked++;
    if (!memcmp((char *)actual->data + i * size, (char *)result->array.data + i * size, size))
      continue;
    double error = ob_interval_error(interval, actual, i);
    match.differing++;
    match.outside += error > interval.radius;
    match.max_error = fmax(match.max_error, error);
    if (error > 0) match.used = fmax(match.used, error / interval.radius);
  }
  return match;
}

static void check(ob_dtype dtype, bool has_reals, bool has_extras, double wild_share) {
  ob_arena arena = {0};
  ob_random random = {dtype};
  bool is_float = ob_dtype_is_float(dtype);
  ob_tensor tensor = {.dtype = dtype};
  ob_quant quant = {.count = 1, .scales = (float[]){0.37f}, .zero_points = (int64_t[]){3}};
  if (!is_float) tensor.quant = quant;
  ob_result result = {&tensor,
                      ob_array_create(&arena, dtype, &(ob_shape){1, {COUNT}}),
                      OB_NEW(&arena, double, COUNT),
                      OB_NEW(&arena, double, COUNT),
                      .terms = 9,
                      .steps = OB_REQUANT_STEPS};
  double *slack = OB_NEW(&arena, double, COUNT), *spread = OB_NEW(&arena, double, COUNT);
  for (size_t i = 0; i < COUNT; i++) {
    result.reals[i] = draw(&random, 60, wild_share);
    result.error_scale[i] = fabs(draw(&random, 100, wild_share));
    slack[i] = ob_random_unit(&random) < wild_share ? INFINITY : ob_random_unit(&random) * 1e-5;
    spread[i] = ob_random_unit(&random) * 1e-5;
  }
  ob_result_round(&result);
  ob_array actual = ob_array_copy(&arena, &result.array);
  for (size_t i = 0; i < COUNT; i += 1 + ob_random_bits(&random) % 3)
    ob_array_set_real(&actual, i,
                      ob_array_real(&actual, i) + draw(&random, is_float ? 1e-4 : 1.5, wild_share));
  if (!has_reals) result.reals = NULL;
  if (has_extras && has_reals) result.slack = slack;
  ob_tolerance tolerance = {.spread = has_extras ? spread : NULL};
  ob_match found = ob_result_match(&result, &tolerance, &actual),
           wanted = one_by_one(&result, &tolerance, &actual);
  assert_true(wanted.outside > 0 && wanted.differing < wanted.checked);
  assert_int_equal(found.checked, wanted.checked);
  assert_int_equal(found.differing, wanted.differing);
  assert_int_equal(found.outside, wanted.outside);
  assert_true(found.max_error == wanted.max_error && found.used == wanted.used);
  ob_arena_clear(&arena);
}

static void blocks_agree_with_single_elements(void **state) {
  (void)state;
  static const ob_dtype types[] = {OB_FLOAT32, OB_INT8, OB_UINT8, OB_INT16, OB_INT32};
  for (size_t i = 0; i < OB_COUNT(types); i++)
    for (unsigned form = 0; form < 8; form++)
      check(types[i], form & 1, form & 2, form & 4 ? 0.001 : 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(blocks_agree_with_single_elements)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
