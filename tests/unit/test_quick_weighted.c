// The quick forms of ops with weights against the general contraction, on random geometries.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/parallel.h"
#include "oracle/bounds.h"
#include "oracle/cache.h"
#include "oracle/linear/quick.h"
#include "oracle/linear/weighted.h"
#include "oracle/op.h"

typedef struct scene {
  ob_random random;
  ob_arena arena;
  ob_node node;
  ob_tensor input, weights, bias, output;
  ob_operand operands[3];
  ob_geometry op;
} scene;

static int64_t pick(scene *at, int64_t low, int64_t high) {
  return low + (int64_t)(ob_random_bits(&at->random) % (uint64_t)(high - low + 1));
}

static void draw_window(scene *at, ob_window *window) {
  window->channels_first = pick(at, 0, 2) == 0;
  bool is_pointwise = pick(at, 0, 3) == 0;
  for (int a = 0; a < OB_WINDOW_AXES; a++) {
    int64_t longest = a ? 9 : 2;
    window->axes[a] =
        (ob_window_axis){pick(at, 1, longest), pick(at, 1, longest), pick(at, 1, a ? 3 : 2),
                         pick(at, 1, 2),       pick(at, 1, 2),       pick(at, 0, a ? 2 : 0)};
    int64_t length = window->axes[a].input;
    if (is_pointwise) window->axes[a] = (ob_window_axis){length, length, 1, 1, 1};
  }
}

static void draw_geometry(scene *at) {
  static const ob_activation clamps[] = {{-INFINITY, INFINITY}, {0, INFINITY}, {0, 6}, {-1, 1}};
  at->op = (ob_geometry){OB_FORM_CONVOLUTION,
                         &at->operands[0],
                         &at->operands[1],
                         pick(at, 0, 4) ? &at->operands[2] : NULL,
                         .alpha = 1,
                         .beta = 1,
                         .activation = clamps[pick(at, 0, 3)]};
  ob_contraction *shape = &at->op.contraction;
  draw_window(at, &shape->window);
  bool is_depthwise = pick(at, 0, 2) == 0, is_wide = pick(at, 0, 19) == 0;
  shape->batches = (size_t)pick(at, 1, 2);
  shape->groups = (size_t)(is_depthwise ? pick(at, 2, 40) : pick(at, 0, 2) ? 1 : pick(at, 2, 3));
  shape->group_inputs = is_depthwise ? 1 : (size_t)pick(at, 1, 7);
  shape->group_outputs = is_depthwise ? 1 : (size_t)pick(at, 1, 20) + (is_wide ? 128 : 0);
  size_t inputs = shape->groups * shape->group_inputs,
         pixels = ob_window_input_count(&shape->window);
  bool first = shape->window.channels_first;
  shape->input_strides.pixel = first ? 1 : inputs;
  shape->input_strides.channel = first ? pixels : 1;
  size_t depth = ob_contraction_depth(shape);
  shape->weight_strides.output = depth;
  shape->weight_strides.tap = first ? 1 : shape->group_inputs;
  shape->weight_strides.input = first ? depth / shape->group_inputs : 1;

  int64_t channels = (int64_t)ob_contraction_channels(shape);
  int64_t outputs = (int64_t)ob_window_output_count(&shape->window);
  at->input.shape = (ob_shape){1, {(int64_t)(shape->batches * pixels * inputs)}};
  at->weights.shape = (ob_shape){2, {channels, (int64_t)depth}};
  at->bias.shape = (ob_shape){1, {channels}};
  at->op.output_shape = (ob_shape){
      3, {(int64_t)shape->batches, first ? channels : outputs, first ? outputs : channels}};
}

static ob_operand fill(scene *at, ob_tensor *tensor, ob_dtype dtype) {
  ob_array array = ob_array_create(&at->arena, tensor->dtype = dtype, &tensor->shape);
  for (size_t i = 0; i < ob_array_count(&array); i++)
    if (dtype == OB_FLOAT32)
      ob_array_set_real(&array, i, ldexp(ob_random_unit(&at->random) - 0.5, (int)pick(at, -9, 3)));
    else
      ob_array_set_integer(&array, i, pick(at, -9000, 9000));
  tensor->data = array.data;
  return (ob_operand){array, tensor->quant, tensor};
}

// Half of all scales are powers of two, which give exact ties.
static ob_quant draw_quant(scene *at, ob_dtype dtype, size_t count, int least, int most) {
  float *scales = OB_NEW(&at->arena, float, count);
  int64_t *zero_points = OB_NEW(&at->arena, int64_t, count);
  for (size_t i = 0; i < count; i++) {
    scales[i] = (float)ldexp(pick(at, 0, 1) ? 1 : 1 + ob_random_unit(&at->random),
                             (int)pick(at, least, most));
    zero_points[i] = pick(at, ob_dtypes[dtype].min, ob_dtypes[dtype].max);
  }
  return (ob_quant){count, scales, zero_points};
}

static void draw_bytes(scene *at) {
  draw_geometry(at);
  ob_dtype input = pick(at, 0, 1) ? OB_INT8 : OB_UINT8,
           weights = pick(at, 0, 1) ? OB_INT8 : OB_UINT8;
  size_t scales = pick(at, 0, 1) ? 1 : (size_t)at->bias.shape.dims[0];
  at->input.quant = draw_quant(at, input, 1, -6, -3);
  at->weights.quant =
      draw_quant(at, weights, scales, pick(at, 0, 9) ? -11 : -50, pick(at, 0, 9) ? -8 : 2);
  if (weights == OB_INT8 && pick(at, 0, 3))
    at->weights.quant.zero_points = OB_NEW(&at->arena, int64_t, scales);
  at->output = (ob_tensor){.dtype = input, .quant = draw_quant(at, input, 1, -5, -3)};
  at->operands[0] = fill(at, &at->input, input);
  at->operands[1] = fill(at, &at->weights, weights);
  at->operands[2] = fill(at, &at->bias, OB_INT32);
}

static ob_call call_for(scene *at, ob_call call) {
  call.node = &at->node;
  call.inputs = at->operands;
  call.input_count = OB_COUNT(at->operands);
  call.outputs = ob_arena_copy(&at->arena, &(ob_result){&at->output}, sizeof(ob_result));
  call.output_count = 1;
  call.arena = &at->arena;
  return call;
}

static ob_call computed(scene *at, ob_call call) {
  call = call_for(at, call);
  assert_null(ob_weighted_run(&call, &at->op));
  return call;
}

static const ob_result *result_of(ob_call *call, const ob_rule *rule) {
  ob_result *results = NULL;
  assert_null(ob_call_results(call, rule, call->arena, &results));
  return results;
}

// Returns how many differing elements the lean result has matched.
static size_t compare_matches(const ob_result *full, const ob_lean *lean, const ob_array *actual) {
  ob_match quick;
  if (!lean || !lean->match(lean, actual, &quick)) return 0;
  ob_match whole = ob_result_match(full, &(ob_tolerance){0}, actual);
  assert_int_equal(quick.checked, whole.checked);
  assert_int_equal(quick.differing, whole.differing);
  assert_int_equal(quick.outside, whole.outside);
  assert_true(quick.informative <= whole.informative);
  assert_true(quick.max_error == whole.max_error && quick.used == whole.used);
  return quick.differing;
}

// Returns how many rules the lean result has answered for.
static size_t compare_answers(ob_call *full, const ob_lean *lean, const ob_array *actual) {
  size_t answered = 0;
  if (!lean || !lean->match(lean, actual, &(ob_match){0})) return 0;
  for (const ob_offer *offer = full->offers; offer < full->offers + full->offer_count; offer++) {
    ob_answer answer = lean->is_given_by(lean, offer->rule, actual);
    if (answer == OB_ANSWER_UNKNOWN) continue;
    assert_int_equal(answer == OB_ANSWER_YES,
                     ob_array_equal(&result_of(full, offer->rule)->array, actual));
    answered++;
  }
  return answered;
}

static void lean_results_have_the_same_bytes_and_match(void **state) {
  (void)state;
  size_t lean_count = 0, matched = 0, answered = 0;
  for (unsigned seed = 0; seed < 400; seed++) {
    scene at = {{seed}};
    draw_bytes(&at);
    ob_call full = computed(&at, (ob_call){.wants_bounds = true});
    ob_call lean = computed(&at, (ob_call){.wants_bounds = true, .may_be_lean = true});
    const ob_result *definition = result_of(&full, &ob_rule_definition);
    lean_count += lean.outputs->lean != NULL;
    assert_int_equal(lean.offer_count, full.offer_count);
    for (size_t i = 0; i <= full.offer_count; i++) {
      const ob_rule *rule = i < full.offer_count ? full.offers[i].rule : &ob_rule_definition;
      const ob_array *wanted = &result_of(&full, rule)->array;
      if (!ob_array_equal(wanted, &result_of(&lean, rule)->array))
        fail_msg("seed %u: %s differs on a lean result", seed, rule->name);
      matched += compare_matches(definition, lean.outputs->lean, wanted);
      if ((i + seed) % 16 == 0) answered += compare_answers(&full, lean.outputs->lean, wanted);
      if ((i + seed) % 4) continue;
      ob_call only = computed(&at, (ob_call){.only = &(ob_choice){rule}});
      if (!ob_array_equal(wanted, &result_of(&only, rule)->array))
        fail_msg("seed %u: %s differs on its own", seed, rule->name);
    }
    ob_array wrong = ob_array_copy(&at.arena, &definition->array);
    ((uint8_t *)wrong.data)[pick(&at, 0, (int64_t)ob_array_count(&wrong) - 1)] ^= 8;
    compare_matches(definition, lean.outputs->lean, &wrong);
    ob_arena_clear(&at.arena);
  }
  assert_in_range(lean_count, 350, 400);
  assert_in_range(matched, 1000, SIZE_MAX);
  assert_in_range(answered, 1000, SIZE_MAX);
}

static void assert_same_as_full(scene *at, ob_cache_slot *slot, bool is_lean) {
  ob_call full = computed(at, (ob_call){0});
  ob_call lean = computed(at, (ob_call){.may_be_lean = true, .cache = slot});
  assert_int_equal(lean.outputs->lean != NULL, is_lean);
  assert_true(ob_array_equal(&result_of(&full, &ob_rule_definition)->array,
                             &result_of(&lean, &ob_rule_definition)->array));
}

static void kept_weights_follow_the_operands(void **state) {
  (void)state;
  ob_cache *cache =
      ob_cache_create(&(ob_model){.graphs = &(ob_graph){.node_count = 1}, .graph_count = 1});
  ob_cache_slot *slot = ob_cache_slot_of(cache, 0, 0);
  scene at = {{1}};
  draw_bytes(&at);
  at.op.bias = &at.operands[2];
  at.op.activation = (ob_activation){-INFINITY, INFINITY};
  assert_same_as_full(&at, slot, true);
  assert_non_null(ob_cache_find(slot));
  assert_same_as_full(&at, slot, true);
  ob_quant *quant = &at.operands[1].quant;
  quant->zero_points = draw_quant(&at, at.weights.dtype, quant->count, 0, 0).zero_points;
  assert_same_as_full(&at, slot, true);
  at.operands[1] = fill(&at, &at.weights, at.weights.dtype);
  assert_same_as_full(&at, slot, true);
  *(int32_t *)at.operands[2].array.data = INT32_MAX; // its sums can pass 32 bits
  assert_same_as_full(&at, slot, false);
  ob_cache_release(cache);
  ob_arena_clear(&at.arena);
}

static void floats_have_the_same_bits_and_bounds(void **state) {
  (void)state;
  for (unsigned seed = 0; seed < 200; seed++) {
    scene at = {{seed}, .output.dtype = OB_FLOAT32};
    draw_geometry(&at);
    at.operands[0] = fill(&at, &at.input, OB_FLOAT32);
    at.operands[1] = fill(&at, &at.weights, OB_FLOAT32);
    at.operands[2] = fill(&at, &at.bias, OB_FLOAT32);
    ob_call general = call_for(&at, (ob_call){.wants_bounds = true});
    assert_true(ob_quick_floats_suit(&general, &at.op));
    ob_real_operands reals = {ob_call_reals(&general, at.op.input),
                              ob_call_reals(&general, at.op.weights)};
    assert_null(ob_weighted_real(&general, &at.op, &reals));
    const ob_result *wanted = result_of(&general, &ob_rule_definition);
    const ob_result *quick = computed(&at, (ob_call){.wants_bounds = true}).outputs;
    size_t size = ob_array_count(&wanted->array) * sizeof(double);
    assert_memory_equal(quick->reals, wanted->reals, size);
    assert_memory_equal(quick->error_scale, wanted->error_scale, size);
    assert_true(quick->terms == wanted->terms);
    ob_call only = computed(&at, (ob_call){.only = &(ob_choice){0}});
    assert_true(ob_array_equal(&result_of(&only, &ob_rule_definition)->array, &wanted->array));
    ob_arena_clear(&at.arena);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(lean_results_have_the_same_bytes_and_match),
      cmocka_unit_test(kept_weights_follow_the_operands),
      cmocka_unit_test(floats_have_the_same_bits_and_bounds),
  };
  ob_parallel_start(3);
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  ob_parallel_stop();
  return failed;
}
