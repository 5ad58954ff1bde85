// SVDF: each filter remembers its last few responses to the input, and a unit sums `rank` filters'
// memories, weighted by age.
#include "oracle/fixed_point.h"
#include "oracle/sequence/recurrent.h"

enum { INPUT, FEATURE_WEIGHTS, TIME_WEIGHTS, BIAS, STATE };
enum { OUTPUT, NEW_STATE };

typedef struct svdf {
  ob_walk walk;
  size_t filters, units;
  size_t memory; // per filter, oldest first
  size_t span;   // of the state, per unit
  ob_activation activation;
} svdf;

static ob_error *run(ob_call *call, const void *decoded, ob_hybrid hybrid) {
  const svdf *op = decoded;
  const ob_operand *state = &call->inputs[STATE];
  ob_estimator estimator = ob_estimator_for(call, op->walk.input_width + op->span, hybrid);
  OB_TRY(ob_walk_start(&op->walk, &estimator));
  OB_TRY(ob_estimator_start(&estimator, NEW_STATE, &state->array.shape));
  ob_matrix features = ob_matrix_from(call, &call->inputs[FEATURE_WEIGHTS]);
  const double *by_age = ob_matrix_from(call, &call->inputs[TIME_WEIGHTS]).values;
  ob_matrix bias = ob_matrix_from(call, ob_call_optional(call, BIAS));
  const double *old = ob_call_reals(call, state);
  double state_rounding = state->quant.count ? OB_REQUANT_STEPS * ob_scale(&state->quant) : 0;
  ob_feed feed = ob_feed_for(call, &op->walk);
  ob_estimate *responses = OB_NEW(call->arena, ob_estimate, op->filters);
  ob_estimate *sums = OB_NEW(call->arena, ob_estimate, op->units);

  for (size_t batch = 0; batch < op->walk.batches; batch++) {
    ob_feed_load(&feed, batch);
    ob_matrix_seed(&(ob_matrix){0}, responses, op->filters);
    ob_matrix_accumulate(&estimator, &features, feed.input, responses);
    ob_matrix_seed(&bias, sums, op->units);
    for (size_t i = 0, size = op->filters * op->memory; i < size; i++) {
      bool is_newest = (i + 1) % op->memory == 0;
      ob_estimate kept = is_newest ? ob_estimate_clamp_to(responses[i / op->memory], state->tensor)
                                   : (ob_estimate){old[batch * size + i + 1]};
      ob_estimate_store(&call->outputs[NEW_STATE], batch * size + i, kept);
      if (is_newest) kept.slack += state_rounding;
      sums[i / op->span] = ob_estimate_add(
          sums[i / op->span], ob_estimate_multiply(&estimator, (ob_estimate){by_age[i]}, kept));
    }
    for (size_t i = 0; i < op->units; i++)
      ob_estimate_store(&call->outputs[OUTPUT], batch * op->units + i,
                        ob_estimate_activate(&estimator, &op->activation, sums[i], 0));
  }
  return NULL;
}

// Both products are requantised, by multipliers formed in float32.
static ob_error *apply_fixed_point(ob_call *call, const ob_rule *rule) {
  const svdf *op = ob_recurrent_op(call);
  const ob_operand *inputs = call->inputs;
  OB_TRY(ob_result_exact(call, OUTPUT, &op->walk.output_shape));
  OB_TRY(ob_result_exact(call, NEW_STATE, &inputs[STATE].array.shape));
  ob_result *output = &call->outputs[OUTPUT];
  float state_scale = ob_scale(&inputs[STATE].quant);
  ob_multiplier to_state = ob_multiplier_from(
      ob_scale(&inputs[INPUT].quant) * ob_scale(&inputs[FEATURE_WEIGHTS].quant) / state_scale);
  ob_multiplier to_output = ob_multiplier_from(state_scale * ob_scale(&inputs[TIME_WEIGHTS].quant) /
                                               ob_scale(&output->tensor->quant));
  const int64_t *input = ob_centred(call, &inputs[INPUT]),
                *features = ob_centred(call, &inputs[FEATURE_WEIGHTS]);
  const int64_t *by_age = ob_centred(call, &inputs[TIME_WEIGHTS]),
                *bias = ob_centred(call, ob_call_optional(call, BIAS));
  int64_t *state = ob_centred(call, &inputs[STATE]),
          state_zero = ob_zero_point(&inputs[STATE].quant);
  const ob_dtype_info *state_type = &ob_dtypes[inputs[STATE].array.dtype];
  size_t width = op->walk.input_width;

  for (size_t i = 0, count = ob_array_count(&inputs[STATE].array); i < count; i++) {
    if ((i + 1) % op->memory) {
      state[i] = state[i + 1];
    } else {
      size_t batch = i / op->memory / op->filters, filter = i / op->memory % op->filters;
      int64_t sum = ob_saturate32(ob_dot(&features[filter * width], &input[batch * width], width));
      state[i] = ob_clamp(ob_rescale_by(rule->variant, sum, to_state), state_type->min - state_zero,
                          state_type->max - state_zero);
    }
    ob_array_set_integer(&call->outputs[NEW_STATE].array, i, state[i] + state_zero);
  }
  int64_t low, high, zero = ob_zero_point(&output->tensor->quant);
  ob_activation_range(&op->activation, output->tensor, false, &low, &high);
  for (size_t i = 0; i < op->walk.batches * op->units; i++) {
    size_t unit = i % op->units;
    int64_t sum =
        ob_dot(&by_age[unit * op->span], &state[i * op->span], op->span) + (bias ? bias[unit] : 0);
    ob_array_set_integer(
        &output->array, i,
        ob_clamp(ob_rescale_by(rule->variant, ob_saturate32(sum), to_output) + zero, low, high));
  }
  return NULL;
}

static const ob_rule double_rounding = {"double-rounding", "rounds twice in fixed point",
                                        OB_REQUANT_ROUNDING, apply_fixed_point, OB_DOUBLE_ROUNDING};
static const ob_rule single_rounding = {"single-rounding", "rounds once in fixed point",
                                        OB_REQUANT_ROUNDING, apply_fixed_point, OB_SINGLE_ROUNDING};

static bool is_integer_form(const ob_call *call, const svdf *op) {
  const ob_operand *inputs = call->inputs, *bias = ob_call_optional(call, BIAS);
  ob_dtype state_type = inputs[STATE].array.dtype == OB_INT8 ? OB_INT8 : OB_INT16;
  return ob_is_quantised_as(inputs[INPUT].tensor, OB_INT8) &&
         ob_is_quantised_as(inputs[FEATURE_WEIGHTS].tensor, OB_INT8) &&
         ob_is_quantised_as(inputs[TIME_WEIGHTS].tensor, state_type) &&
         ob_is_quantised_as(inputs[STATE].tensor, state_type) &&
         ob_is_quantised_as(call->outputs[OUTPUT].tensor, OB_INT8) &&
         (!bias || bias->array.dtype == OB_INT32) && !op->activation.is_tanh;
}

static ob_error *compute_svdf(ob_call *call) {
  svdf *op = OB_NEW(call->arena, svdf, 1);
  const ob_operand *features = &call->inputs[FEATURE_WEIGHTS],
                   *by_age = &call->inputs[TIME_WEIGHTS];
  int64_t rank = ob_node_integer(call->node, "rank", 0);
  op->filters = ob_operand_dim(features, 0);
  op->memory = ob_operand_dim(by_age, 1);
  OB_REQUIRE(rank > 0 && op->filters % (size_t)rank == 0, "its rank does not divide its filters");
  OB_REQUIRE(op->memory > 0, "its time weights hold no memory");
  op->units = op->filters / (size_t)rank;
  op->span = op->memory * (size_t)rank;
  OB_TRY(ob_activation_of(call->node, &op->activation));
  OB_TRY(ob_walks_plan(call, OB_ONE_STEP, NULL, false, &op->units, 1, &op->walk));
  OB_TRY(ob_check_weights(features, "feature weights", op->filters, op->walk.input_width));
  OB_TRY(ob_check_weights(by_age, "time weights", op->filters, op->memory));
  OB_TRY(ob_check_weights(ob_call_optional(call, BIAS), "biases", op->units, 0));
  OB_TRY(ob_check_state(ob_call_optional(call, STATE), op->walk.batches, op->filters * op->memory));
  OB_TRY(ob_walk_limit(&op->walk, op->filters, op->memory));
  if (is_integer_form(call, op)) {
    ob_call_offer(call, &double_rounding, OB_REF | OB_CPU | OB_TFLM);
    ob_call_offer(call, &single_rounding, OB_TFLM_SINGLE);
  }
  return ob_recurrent_define(call, run, op, features);
}

const ob_op ob_svdf_ops[] = {
    {"svdf", compute_svdf, 3, 2, OB_ACCUMULATION_ORDER},
    {0},
};
