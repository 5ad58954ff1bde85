// Plain recurrent layers: state = activation(weights * input + recurrent * state + bias).
#include "oracle/sequence/recurrent.h"

// A direction's operands follow the input; the auxiliary ones follow both directions'.
enum { WEIGHTS = 1, RECURRENT, BIAS, STATE, PER_DIRECTION = 4, AUX_INPUT = 9, AUX_WEIGHTS };

typedef struct rnn {
  size_t directions;
  size_t units[2];
  ob_walk walks[2];
  ob_activation activation;
} rnn;

static const ob_operand *operand(const ob_call *call, size_t way, size_t which) {
  return &call->inputs[way * PER_DIRECTION + which];
}

static ob_error *run_direction(ob_call *call, const rnn *op, size_t way, ob_hybrid hybrid) {
  const ob_walk *walk = &op->walks[way];
  size_t units = op->units[way];
  ob_estimator estimator =
      ob_estimator_for(call, walk->input_width + walk->aux_width + units, hybrid);
  OB_TRY(ob_walk_start(walk, &estimator));
  OB_TRY(
      ob_estimator_start(&estimator, walk->first_state, &operand(call, way, STATE)->array.shape));
  ob_matrix weights = ob_matrix_from(call, operand(call, way, WEIGHTS));
  ob_matrix aux_weights =
      ob_matrix_from(call, walk->aux ? ob_call_optional(call, AUX_WEIGHTS + way) : NULL);
  ob_matrix recurrent = ob_matrix_from(call, operand(call, way, RECURRENT));
  ob_matrix bias = ob_matrix_from(call, operand(call, way, BIAS));
  const double *initial = ob_call_reals(call, operand(call, way, STATE));
  ob_feed feed = ob_feed_for(call, walk);
  ob_estimate *state = OB_NEW(call->arena, ob_estimate, units);
  ob_estimate *sums = OB_NEW(call->arena, ob_estimate, units);

  for (size_t batch = 0; batch < walk->batches; batch++) {
    ob_estimates_set(state, &initial[batch * units], units);
    for (size_t step = 0; step < walk->steps; step++) {
      size_t row = ob_walk_row(walk, batch, step);
      ob_feed_load(&feed, row);
      for (size_t i = 0; i < units; i++) state[i] = (ob_estimate){state[i].value};
      ob_matrix_seed(&bias, sums, units);
      ob_matrix_accumulate(&estimator, &weights, feed.input, sums);
      ob_matrix_accumulate(&estimator, &aux_weights, feed.aux, sums);
      ob_matrix_accumulate(&estimator, &recurrent, state, sums);
      for (size_t i = 0; i < units; i++) {
        state[i] = ob_estimate_activate(&estimator, &op->activation, sums[i], 0);
        ob_estimate_store(&call->outputs[walk->output], ob_walk_output_index(walk, row) + i,
                          state[i]);
      }
    }
    for (size_t i = 0; i < units; i++)
      ob_estimate_store(&call->outputs[walk->first_state], batch * units + i, state[i]);
  }
  return NULL;
}

static ob_error *run(ob_call *call, const void *decoded, ob_hybrid hybrid) {
  const rnn *op = decoded;
  for (size_t way = 0; way < op->directions; way++) OB_TRY(run_direction(call, op, way, hybrid));
  return NULL;
}

static ob_error *define(ob_call *call, ob_timing timing) {
  if (!ob_dtype_is_float(call->inputs[0].array.dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "an RNN whose input is not float");
  rnn *op = OB_NEW(call->arena, rnn, 1);
  op->directions = timing == OB_BOTH_WAYS ? 2 : 1;
  OB_TRY(ob_activation_of(call->node, &op->activation));
  for (size_t way = 0; way < op->directions; way++)
    op->units[way] = ob_operand_dim(operand(call, way, WEIGHTS), 0);
  const ob_operand *aux = timing == OB_BOTH_WAYS ? ob_call_optional(call, AUX_INPUT) : NULL;
  OB_TRY(ob_walks_plan(call, timing, aux, aux && ob_call_optional(call, AUX_WEIGHTS), op->units, 1,
                       op->walks));
  for (size_t way = 0; way < op->directions; way++) {
    const ob_walk *walk = &op->walks[way];
    size_t units = op->units[way];
    OB_TRY(ob_check_weights(operand(call, way, WEIGHTS), "weights", units, walk->input_width));
    OB_TRY(ob_check_weights(operand(call, way, RECURRENT), "recurrent weights", units, units));
    OB_TRY(ob_check_weights(operand(call, way, BIAS), "biases", units, 0));
    OB_TRY(ob_check_state(operand(call, way, STATE), walk->batches, units));
    OB_TRY(ob_walk_limit(walk, units, units));
    if (walk->aux)
      OB_TRY(ob_check_weights(ob_call_optional(call, AUX_WEIGHTS + way), "auxiliary weights", units,
                              walk->aux_width));
  }
  return ob_recurrent_define(call, run, op, operand(call, 0, WEIGHTS));
}

static ob_error *compute_rnn_step(ob_call *call) {
  return define(call, OB_ONE_STEP);
}

static ob_error *compute_rnn_sequence(ob_call *call) {
  return define(call, OB_SEQUENCE);
}

static ob_error *compute_rnn_bidirectional(ob_call *call) {
  return define(call, OB_BOTH_WAYS);
}

const ob_op ob_rnn_ops[] = {
    {"rnn", compute_rnn_step, 5, 2, OB_ACCUMULATION_ORDER},
    {"unidirectional_sequence_rnn", compute_rnn_sequence, 5, 2, OB_ACCUMULATION_ORDER,
     OB_OP_COMPOSITE},
    {"bidirectional_sequence_rnn", compute_rnn_bidirectional, 9, 3, OB_ACCUMULATION_ORDER,
     OB_OP_COMPOSITE},
    {0},
};
