// The basic LSTM cell. One matrix takes the input joined to the last activation to all four gates.
#include "oracle/pointwise/fixed_math.h"
#include "oracle/sequence/lstm.h"

enum { INPUT, LAST_ACTIVATION, WEIGHTS, BIAS, LAST_CELL, INPUTS };
// Where the last activation and cell are variable tensors, their new values follow these.
enum { ACTIVATION, CELL, JOINED, SUMS, OUTPUTS };
enum { ADMIT, CANDIDATE, FORGET, EMIT }; // the order of the matrix's rows
enum { CELL_INTEGER_BITS = 4 };

typedef struct cell_size {
  size_t batches, inputs, cells;
} cell_size;

static ob_shape output_shape(const cell_size *size, size_t output) {
  size_t width = output == JOINED ? size->inputs + size->cells
                 : output == SUMS ? OB_GATES * size->cells
                                  : size->cells;
  return (ob_shape){2, {(int64_t)size->batches, (int64_t)width}};
}

// The joined input and the sums are scratch space, which a delegate need not fill.
static void finish(ob_call *call) {
  for (size_t output = JOINED; output <= SUMS; output++) {
    double *slack = ob_result_slack(call, output);
    for (size_t i = 0, count = ob_array_count(&call->outputs[output].array); i < count; i++)
      slack[i] = INFINITY;
  }
  size_t next = OUTPUTS;
  if (call->inputs[LAST_ACTIVATION].tensor->is_state)
    call->outputs[next++] = call->outputs[ACTIVATION];
  if (call->inputs[LAST_CELL].tensor->is_state) call->outputs[next] = call->outputs[CELL];
}

static ob_error *run(ob_call *call, const void *decoded, ob_hybrid hybrid) {
  const cell_size *size = decoded;
  size_t cells = size->cells, width = size->inputs + cells;
  ob_estimator estimator = ob_estimator_for(call, width, hybrid);
  for (size_t output = 0; output < OUTPUTS; output++) {
    ob_shape shape = output_shape(size, output);
    OB_TRY(ob_estimator_start(&estimator, output, &shape));
  }
  ob_matrix weights = ob_matrix_from(call, &call->inputs[WEIGHTS]),
            bias = ob_matrix_from(call, &call->inputs[BIAS]);
  const double *input = ob_call_reals(call, &call->inputs[INPUT]);
  const double *last_activation = ob_call_reals(call, &call->inputs[LAST_ACTIVATION]);
  const double *last_cell = ob_call_reals(call, &call->inputs[LAST_CELL]);
  ob_estimate *joined = OB_NEW(call->arena, ob_estimate, width);
  ob_estimate *gates = OB_NEW(call->arena, ob_estimate, OB_GATES * cells);
  // In fixed point the sums are rounded to 16 bits, and tanh takes the cell saturated to the same.
  bool is_integer = !ob_dtype_is_float(call->inputs[INPUT].array.dtype);
  double squash_error = is_integer ? OB_SQUASH_ERROR : 0, step = is_integer ? OB_GATE_STEP : 0;
  double cell_step = is_integer ? ob_scale(&call->outputs[CELL].tensor->quant) : 0;

  for (size_t batch = 0; batch < size->batches; batch++) {
    ob_estimates_set(joined, &input[batch * size->inputs], size->inputs);
    ob_estimates_set(joined + size->inputs, &last_activation[batch * cells], cells);
    ob_matrix_seed(&bias, gates, OB_GATES * cells);
    ob_matrix_accumulate(&estimator, &weights, joined, gates);
    for (size_t i = 0; i < width; i++)
      ob_estimate_store(&call->outputs[JOINED], batch * width + i, joined[i]);
    for (size_t i = 0; i < OB_GATES * cells; i++) {
      ob_estimate_store(&call->outputs[SUMS], batch * OB_GATES * cells + i, gates[i]);
      gates[i].slack += OB_REQUANT_STEPS * step;
      if (is_integer) gates[i].slack += fmax(fabs(gates[i].value) - INT16_MAX * step, 0);
      gates[i] = (i / cells == CANDIDATE ? ob_estimate_tanh : ob_estimate_logistic)(
          &estimator, gates[i], squash_error);
    }
    for (size_t i = 0; i < cells; i++) {
      ob_estimate cell = ob_estimate_add(
          ob_estimate_multiply(&estimator, gates[ADMIT * cells + i], gates[CANDIDATE * cells + i]),
          ob_estimate_multiply(&estimator, gates[FORGET * cells + i],
                               (ob_estimate){last_cell[batch * cells + i]}));
      cell.slack += 2 * OB_REQUANT_STEPS * cell_step;
      ob_estimate_store(&call->outputs[CELL], batch * cells + i, cell);
      ob_estimate_store(&call->outputs[ACTIVATION], batch * cells + i,
                        ob_estimate_multiply(&estimator, gates[EMIT * cells + i],
                                             ob_estimate_tanh(&estimator, cell, squash_error)));
    }
  }
  finish(call);
  return NULL;
}

// Every product of two fractions rounds with ties up, and every shift with ties away from zero.
static void update_fixed_point(ob_call *call, const int64_t *sums, size_t cells, size_t index) {
  int64_t gates[OB_GATES];
  for (size_t g = 0; g < OB_GATES; g++)
    gates[g] =
        (g == CANDIDATE ? ob_fixed_tanh : ob_fixed_logistic)((int32_t)sums[g * cells], 3, 16);
  int64_t last = ob_array_integer(&call->inputs[LAST_CELL].array, index);
  int64_t added =
      ob_shift_away(ob_shift_up(gates[ADMIT] * gates[CANDIDATE], 15), CELL_INTEGER_BITS);
  int64_t cell = ob_saturate16(added + ob_shift_up(gates[FORGET] * last, 15));
  int64_t activation =
      ob_shift_up(gates[EMIT] * ob_fixed_tanh((int32_t)ob_saturate16(2 * cell), 3, 16), 15);
  ob_array_set_integer(&call->outputs[CELL].array, index, cell);
  ob_array_set_integer(&call->outputs[ACTIVATION].array, index,
                       128 + ob_clamp(ob_shift_away(activation, 8), -128, 127));
}

static ob_error *apply_fixed_point(ob_call *call, const ob_rule *rule) {
  const cell_size *size = ob_recurrent_op(call);
  size_t cells = size->cells, width = size->inputs + cells, rows = OB_GATES * cells;
  for (size_t output = 0; output < OUTPUTS; output++) {
    ob_shape shape = output_shape(size, output);
    OB_TRY(ob_result_exact(call, output, &shape));
  }
  const int64_t *input = ob_centred(call, &call->inputs[INPUT]),
                *last = ob_centred(call, &call->inputs[LAST_ACTIVATION]);
  const int64_t *weights = ob_centred(call, &call->inputs[WEIGHTS]),
                *bias = ob_centred(call, &call->inputs[BIAS]);
  ob_multiplier multiplier = ob_multiplier_from(ob_scale(&call->inputs[BIAS].quant) / OB_GATE_STEP);
  int64_t *joined = OB_NEW(call->arena, int64_t, width), *sums = OB_NEW(call->arena, int64_t, rows);
  for (size_t batch = 0; batch < size->batches; batch++) {
    for (size_t i = 0; i < width; i++) {
      joined[i] = i < size->inputs ? input[batch * size->inputs + i]
                                   : last[batch * cells + i - size->inputs];
      ob_array_set_integer(&call->outputs[JOINED].array, batch * width + i, joined[i] + 128);
    }
    for (size_t i = 0; i < rows; i++) {
      int64_t sum = ob_saturate32(bias[i] + ob_dot(&weights[i * width], joined, width));
      sums[i] = ob_saturate16(ob_rescale_by(rule->variant, sum, multiplier));
      ob_array_set_integer(&call->outputs[SUMS].array, batch * rows + i, sums[i]);
    }
    for (size_t i = 0; i < cells; i++) update_fixed_point(call, &sums[i], cells, batch * cells + i);
  }
  finish(call);
  return NULL;
}

#define RULE(name, phrase, rescale)                                                                \
  {                                                                                                \
    name, "squashes its gates with fixed-point series, and " phrase, OB_APPROXIMATION,             \
        apply_fixed_point, rescale                                                                 \
  }
static const ob_rule ties_up =
    RULE("lstm-series-up", "rounds sums twice, ties up", OB_DOUBLE_ROUNDING_UP);
static const ob_rule ties_away = RULE("lstm-series", "rounds sums twice", OB_DOUBLE_ROUNDING);
static const ob_rule single =
    RULE("lstm-series-single-rounding", "rounds sums once", OB_SINGLE_ROUNDING);

static bool is_stored_as(const ob_tensor *tensor, ob_dtype dtype, float scale, int64_t zero) {
  return ob_is_quantised_as(tensor, dtype) && ob_scale(&tensor->quant) == scale &&
         ob_zero_point(&tensor->quant) == zero;
}

static bool has_integer_form(const ob_call *call) {
  const float cell_step = ldexpf(1, CELL_INTEGER_BITS - 15);
  return is_stored_as(call->inputs[INPUT].tensor, OB_UINT8, 0x1p-7F, 128) &&
         is_stored_as(call->inputs[LAST_ACTIVATION].tensor, OB_UINT8, 0x1p-7F, 128) &&
         is_stored_as(call->outputs[ACTIVATION].tensor, OB_UINT8, 0x1p-7F, 128) &&
         is_stored_as(call->inputs[LAST_CELL].tensor, OB_INT16, cell_step, 0) &&
         is_stored_as(call->outputs[CELL].tensor, OB_INT16, cell_step, 0) &&
         ob_is_quantised_as(call->inputs[WEIGHTS].tensor, OB_UINT8) &&
         ob_is_quantised_as(call->inputs[BIAS].tensor, OB_INT32);
}

static ob_error *check_outputs(const ob_call *call) {
  size_t count = OUTPUTS;
  for (size_t output = ACTIVATION; output <= CELL; output++) {
    const ob_tensor *last = call->inputs[output == CELL ? LAST_CELL : LAST_ACTIVATION].tensor;
    OB_REQUIRE(last->dtype == call->outputs[output].tensor->dtype, "its state changes type");
    count += last->is_state;
  }
  OB_REQUIRE(call->output_count == count, "a basic LSTM needs four outputs");
  for (size_t i = 0; i < count; i++)
    OB_REQUIRE(ob_dtype_is_numeric(call->outputs[i].tensor->dtype), "output %zu is not numeric", i);
  return NULL;
}

ob_error *ob_lstm_basic(ob_call *call) {
  for (size_t i = 0; i < INPUTS; i++)
    OB_REQUIRE(ob_call_optional(call, i), "a basic LSTM needs five inputs");
  const ob_operand *inputs = call->inputs;
  cell_size *size = OB_NEW(call->arena, cell_size, 1);
  *size = (cell_size){ob_operand_dim(&inputs[INPUT], 0), ob_operand_dim(&inputs[INPUT], 1),
                      ob_operand_dim(&inputs[LAST_CELL], 1)};
  OB_TRY(ob_check_weights(&inputs[INPUT], "inputs", size->batches, size->inputs));
  OB_TRY(ob_check_weights(&inputs[LAST_ACTIVATION], "activations", size->batches, size->cells));
  OB_TRY(ob_check_weights(&inputs[LAST_CELL], "cells", size->batches, size->cells));
  OB_TRY(ob_check_weights(&inputs[WEIGHTS], "weights", OB_GATES * size->cells,
                          size->inputs + size->cells));
  OB_TRY(ob_check_weights(&inputs[BIAS], "biases", OB_GATES * size->cells, 0));
  OB_TRY(check_outputs(call));
  OB_TRY(ob_limit_estimates((double)(size->batches * OB_GATES * size->cells),
                            size->inputs + size->cells));
  if (has_integer_form(call)) {
    call->cause = OB_APPROXIMATION;
    ob_call_offer(call, &ties_up, OB_REF | OB_CPU);
    ob_call_offer(call, &ties_away, 0);
    ob_call_offer(call, &single, 0);
  }
  return ob_recurrent_define(call, run, size, &inputs[WEIGHTS]);
}
