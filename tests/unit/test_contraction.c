#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/parallel.h"
#include "oracle/linear/contraction.h"

static size_t draw(ob_random *random, size_t low, size_t high) {
  return low + ob_random_bits(random) % (high - low + 1);
}

static size_t tap_count(const ob_window *window) {
  return (size_t)(window->axes[0].size * window->axes[1].size * window->axes[2].size);
}

// Pads and lengths are free here, as no TFLite op's are, and the input may be channels-first.
static ob_contraction random_contraction(ob_random *random) {
  ob_contraction made = {.window.is_transposed = draw(random, 0, 1), .batches = draw(random, 1, 2)};
  for (int a = 0; a < OB_WINDOW_AXES; a++) {
    ob_window_axis *axis = &made.window.axes[a];
    axis->input = (int64_t)draw(random, 1, 5);
    axis->output = (int64_t)draw(random, 1, 5);
    axis->size = (int64_t)draw(random, 1, 3);
    axis->stride = (int64_t)draw(random, 1, 3);
    axis->dilation = (int64_t)draw(random, 1, 2);
    axis->pad = (int64_t)draw(random, 0, 2);
  }
  bool is_depthwise = draw(random, 0, 3) == 0;
  made.groups = draw(random, 1, 3);
  made.group_inputs = is_depthwise ? 1 : draw(random, 1, 9);
  made.group_outputs = is_depthwise ? 1 : draw(random, 1, 9);
  bool channels_first = draw(random, 0, 3) == 0;
  made.input_strides.pixel = channels_first ? 1 : made.groups * made.group_inputs;
  made.input_strides.channel = channels_first ? ob_window_input_count(&made.window) : 1;
  made.weight_strides.output = 1;
  made.weight_strides.input = ob_contraction_channels(&made);
  made.weight_strides.tap = made.weight_strides.input * made.group_inputs;
  return made;
}

static bool connects(const ob_window *window, size_t input, size_t tap, size_t output) {
  for (int a = OB_WINDOW_AXES - 1; a >= 0; a--) {
    const ob_window_axis *axis = &window->axes[a];
    int64_t i = (int64_t)input % axis->input, o = (int64_t)output % axis->output;
    int64_t offset = (int64_t)tap % axis->size * axis->dilation - axis->pad;
    if (window->is_transposed ? i * axis->stride + offset != o : o * axis->stride + offset != i)
      return false;
    input /= (size_t)axis->input;
    output /= (size_t)axis->output;
    tap /= (size_t)axis->size;
  }
  return true;
}

static void add_plainly(const ob_contraction *shape, const double *pixel, const double *tap,
                        double *sums) {
  for (size_t c = 0; c < ob_contraction_channels(shape); c++)
    for (size_t i = 0; i < shape->group_inputs; i++) {
      size_t channel = c / shape->group_outputs * shape->group_inputs + i;
      sums[c] +=
          pixel[channel * shape->input_strides.channel] * tap[i * shape->weight_strides.input + c];
    }
}

typedef struct operand {
  double *reals;
  int16_t *integers;
} operand;

static operand random_operand(ob_arena *arena, ob_random *random, size_t count) {
  operand made = {OB_NEW(arena, double, count), OB_NEW(arena, int16_t, count)};
  for (size_t i = 0; i < count; i++)
    made.reals[i] = made.integers[i] = (int16_t)((int)draw(random, 0, 510) - 255);
  return made;
}

static void both_kernels_follow_the_definition(void **state) {
  (void)state;
  ob_parallel_start(3);
  for (uint64_t seed = 0; seed < 150; seed++) {
    ob_random random = {seed};
    ob_arena arena = {0};
    ob_contraction shape = random_contraction(&random);
    size_t inputs = ob_window_input_count(&shape.window), taps = tap_count(&shape.window);
    size_t outputs = ob_window_output_count(&shape.window);
    size_t batch_size = inputs * shape.groups * shape.group_inputs;
    size_t channels = ob_contraction_channels(&shape), count = shape.batches * outputs * channels;
    operand input = random_operand(&arena, &random, shape.batches * batch_size);
    operand weights = random_operand(&arena, &random, taps * shape.weight_strides.tap);

    double *expected = OB_NEW(&arena, double, count), *reals = OB_NEW(&arena, double, count);
    for (size_t row = 0; row < shape.batches * outputs; row++)
      for (size_t i = 0; i < inputs * taps; i++)
        if (connects(&shape.window, i / taps, i % taps, row % outputs))
          add_plainly(
              &shape,
              input.reals + row / outputs * batch_size + i / taps * shape.input_strides.pixel,
              weights.reals + i % taps * shape.weight_strides.tap, expected + row * channels);
    int64_t *integers = OB_NEW(&arena, int64_t, count);
    ob_contract(&shape, &ob_real_kernels, input.reals, weights.reals, reals);
    ob_contract(&shape, &ob_integer_kernels, input.integers, weights.integers, integers);
    for (size_t i = 0; i < count; i++)
      if (reals[i] != expected[i] || (double)integers[i] != expected[i])
        fail_msg("seed %d, element %zu", (int)seed, i);
    ob_arena_clear(&arena);
  }
  ob_parallel_stop();
}

static void integer_sums_pass_32_bits(void **state) {
  (void)state;
  enum { DEPTH = 100003 };
  static int16_t values[DEPTH];
  for (size_t i = 0; i < DEPTH; i++) values[i] = -255;
  ob_contraction shape = {ob_window_of_rows(1),     .batches = 1,       .groups = 1,
                          .group_inputs = DEPTH,    .group_outputs = 1, .input_strides = {DEPTH, 1},
                          .weight_strides.input = 1};
  int64_t sum = 0;
  ob_contract(&shape, &ob_integer_kernels, values, values, &sum);
  assert_int_equal(sum, INT64_C(255) * 255 * DEPTH);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(both_kernels_follow_the_definition),
      cmocka_unit_test(integer_sums_pass_32_bits),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
