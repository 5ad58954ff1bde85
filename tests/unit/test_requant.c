#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "oracle/fixed_point.h"
#include "oracle/op.h"
#include "oracle/requant.h"

enum { MAX_VALUES = 32 };

typedef struct scales {
  float input, weight, output;
} scales;

// Requantises one row of accumulators to int16 with zero point 0.
static void requantise(ob_requantiser how, scales by, double ceiling, const int64_t *values,
                       size_t count, int64_t *out_stored) {
  ob_arena arena = {0};
  ob_tensor tensor = {.dtype = OB_INT16, .quant = {1, &by.output, &(int64_t){0}}};
  ob_result output = {&tensor};
  ob_call call = {.outputs = &output, .output_count = 1, .arena = &arena};
  ob_accumulators sums = {values, {1, {(int64_t)count}}, by.input, &by.weight,
                          1,      {-INFINITY, ceiling}};
  assert_null(ob_requant_define(&call, &sums));
  ob_result *results;
  assert_null(ob_call_results(&call, ob_requant_rule(how), &arena, &results));
  for (size_t i = 0; i < count; i++) out_stored[i] = ob_array_integer(&results->array, i);
  ob_arena_clear(&arena);
}

static int64_t requantise_one(ob_requantiser how, scales by, int64_t value) {
  int64_t stored;
  requantise(how, by, INFINITY, &value, 1, &stored);
  return stored;
}

static const scales quarter = {1, 1, 4};

static void rules_part_at_and_near_ties(void **state) {
  (void)state;
  const int64_t values[] = {5, -6, 10, -10}; // 1.25, -1.5, 2.5 and -2.5 steps
  const struct {
    ob_requantiser how;
    int64_t expected[4];
  } rows[] = {
      {OB_DR_PD, {2, -2, 3, -3}},    {OB_DU_PD, {2, -1, 3, -2}}, {OB_SR_PD, {1, -1, 3, -2}},
      {OB_TU_PD, {1, -1, 3, -2}},    {OB_W_PD, {1, -1, 3, -2}},  {OB_F64, {1, -2, 3, -3}},
      {OB_F64_EVEN, {1, -2, 2, -2}}, {OB_F32, {1, -2, 2, -2}},   {OB_F32_AWAY, {1, -2, 3, -3}},
      {OB_RNDNU16, {2, -1, 3, -2}},
  };
  for (size_t r = 0; r < OB_COUNT(rows); r++)
    for (size_t i = 0; i < OB_COUNT(values); i++)
      assert_int_equal(requantise_one(rows[r].how, quarter, values[i]), rows[r].expected[i]);
}

static void the_multipliers_last_bits_matter(void **state) {
  (void)state;
  const scales by = {0.026F, 0.0081F, 0.083F};
  assert_int_equal(requantise_one(OB_DR_PD, by, 20296), 52);
  assert_int_equal(requantise_one(OB_DR_PM, by, 20296), 51);
  const scales long_mantissa = {1630361784.0F, 0x1p-36F, 1}; // 23725.503 steps
  assert_int_equal(requantise_one(OB_SR_PD, long_mantissa, 1000026), 23726);
  assert_int_equal(requantise_one(OB_W_PD, long_mantissa, 1000026), 23725);
}

static void leftovers_round_as_scalar_code_does(void **state) {
  (void)state;
  enum { COUNT = 27 };
  int64_t values[COUNT], by_channel[COUNT], by_element[COUNT];
  for (size_t i = 0; i < COUNT; i++) values[i] = -6;
  requantise(OB_DU8_DR_PD, quarter, INFINITY, values, COUNT, by_channel);
  requantise(OB_DU16_DR_PM, quarter, INFINITY, values, COUNT, by_element);
  for (size_t i = 0; i < COUNT; i++) {
    assert_int_equal(by_channel[i], i < 24 ? -1 : -2);
    assert_int_equal(by_element[i], i < 16 ? -1 : -2);
  }
}

static void a_clamp_on_a_tie_has_two_roundings(void **state) {
  (void)state;
  const int64_t large = 1000;
  int64_t even, away;
  requantise(OB_F32, quarter, 10, &large, 1, &even);
  requantise(OB_F32_CLAMP_AWAY, quarter, 10, &large, 1, &away);
  assert_int_equal(even, 2);
  assert_int_equal(away, 3);
}

static void no_rule_wraps(void **state) {
  (void)state;
  for (int how = 0; how < OB_REQUANTISER_COUNT; how++) {
    assert_int_equal(requantise_one(how, (scales){1, 1, 0x1p24F}, INT64_C(1) << 33), 512);
    assert_int_equal(requantise_one(how, (scales){64, 1, 1}, 1 << 30), INT16_MAX);
    assert_int_equal(requantise_one(how, (scales){3e38F, 3e38F, 1e-38F}, -1), INT16_MIN);
    assert_int_equal(requantise_one(how, (scales){1e-38F, 1e-38F, 3e38F}, INT32_MAX), 0);
  }
}

static void every_rule_stays_within_a_step(void **state) {
  (void)state;
  ob_random random = {1};
  for (int trial = 0; trial < 200; trial++) {
    scales by = {(float)exp2(-10 * ob_random_unit(&random) - 1), 0.3F, 0.7F};
    double multiplier = (double)by.input * by.weight / by.output;
    int64_t values[MAX_VALUES], stored[MAX_VALUES];
    for (size_t i = 0; i < MAX_VALUES; i++)
      values[i] = (int64_t)((ob_random_unit(&random) - 0.5) * 256 / multiplier);
    for (int how = 0; how < OB_REQUANTISER_COUNT; how++) {
      requantise(how, by, INFINITY, values, MAX_VALUES, stored);
      double limit = (how == OB_RNDNU16 ? 1 : OB_REQUANT_STEPS) + 0x1p-7;
      for (size_t i = 0; i < MAX_VALUES; i++)
        assert_true(fabs((double)stored[i] - (double)values[i] * multiplier) <= limit);
    }
  }
}

// Rules skip the elements that are far from a tie.
static void skipping_changes_nothing(void **state) {
  (void)state;
  const struct {
    ob_requantiser how;
    ob_rescale formula;
  } rows[] = {{OB_DR_PD, OB_DOUBLE_ROUNDING},
              {OB_DU_PD, OB_DOUBLE_ROUNDING_UP},
              {OB_SR_PD, OB_SINGLE_ROUNDING},
              {OB_TU_PD, OB_TRUNCATE_THEN_ROUND},
              {OB_W_PD, OB_SHORT_MULTIPLIER}};
  ob_random random = {2};
  for (int trial = 0; trial < 3000; trial++) {
    scales by = {(float)exp2(2 - 14 * ob_random_unit(&random)), 1, 1};
    double reach = exp2(16.2 - 12 * ob_random_unit(&random)) / by.input;
    int64_t values[MAX_VALUES], stored[MAX_VALUES];
    for (size_t i = 0; i < MAX_VALUES; i++)
      values[i] = (int64_t)((ob_random_unit(&random) - 0.5) * reach);
    for (size_t r = 0; r < OB_COUNT(rows); r++) {
      requantise(rows[r].how, by, INFINITY, values, MAX_VALUES, stored);
      for (size_t i = 0; i < MAX_VALUES; i++)
        assert_int_equal(stored[i], ob_saturate16(ob_rescale_by(rows[r].formula, values[i],
                                                                ob_multiplier_from(by.input))));
    }
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(rules_part_at_and_near_ties),
      cmocka_unit_test(the_multipliers_last_bits_matter),
      cmocka_unit_test(leftovers_round_as_scalar_code_does),
      cmocka_unit_test(a_clamp_on_a_tie_has_two_roundings),
      cmocka_unit_test(no_rule_wraps),
      cmocka_unit_test(every_rule_stays_within_a_step),
      cmocka_unit_test(skipping_changes_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
