// Recurrent layers with all gates and directions packed into each operand: plain, GRU and LSTM.
#include <math.h>
#include <string.h>

#include "oracle/sequence/gate_functions.h"
#include "oracle/sequence/recurrent.h"

enum { INPUT, WEIGHTS, RECURRENT, BIAS, LENGTHS, FIRST_HIDDEN, FIRST_CELL, PEEPHOLES };
// Then come zero points, and both again for the recurrent weights.
enum { WEIGHT_SCALES = PEEPHOLES + 1 };
enum { ALL_HIDDEN, LAST_HIDDEN, LAST_CELL };
enum { MOST_FUNCTIONS = 3 };

typedef struct layer layer;

typedef struct cell_type {
  size_t gates, states, function_count;
  const char *functions[MOST_FUNCTIONS];
  void (*step)(const layer *run);
} cell_type;

struct layer {
  const cell_type *type;
  ob_estimator estimator;
  size_t directions, steps, batches, width, units;
  bool is_batch_major, is_reversed;
  bool is_coupled, resets_after_product;
  double clip;
  bool is_hybrid;        // its weights are 8-bit and transposed; activations are quantised to match
  double least_steps[2]; // of the input and of the state
  const double *operands[PEEPHOLES + 1]; // NULL if absent
  ob_gate_function all_functions[2 * MOST_FUNCTIONS];

  size_t direction;
  const ob_gate_function *functions;
  double *scratch;
  ob_estimate *input, *hidden, *cell;
  ob_estimate *fed_back; // `hidden` without its bound: see estimate.h
  ob_estimate *sums[2];  // of every gate, from the input and from the state
};

// Sets one gate's sum from the weights (side 0) or the recurrent weights (side 1), with its bias.
static ob_estimate *gate_product(const layer *run, size_t side, size_t gate,
                                 const ob_estimate *vector) {
  size_t gates = run->type->gates, units = run->units, columns = side ? units : run->width;
  const double *bias = run->operands[BIAS];
  if (bias) bias += ((2 * run->direction + side) * gates + gate) * units;
  ob_estimate *sums = &run->sums[side][gate * units];
  ob_matrix_seed(&(ob_matrix){bias}, sums, units);
  ob_matrix matrix = {
      &run->operands[WEIGHTS + side][(run->direction * gates + gate) * units * columns],
      units,
      columns,
      .is_hybrid = run->is_hybrid,
      .scratch = run->scratch,
      .least_step = run->least_steps[side]};
  ob_matrix_accumulate(&run->estimator, &matrix, vector, sums);
  return sums;
}

static ob_estimate *gate_sum(const layer *run, size_t gate, const ob_estimate *state) {
  ob_estimate *sums = gate_product(run, 0, gate, run->input);
  const ob_estimate *more = gate_product(run, 1, gate, state);
  for (size_t i = 0; i < run->units; i++) sums[i] = ob_estimate_add(sums[i], more[i]);
  return sums;
}

static ob_estimate open_gate(const layer *run, size_t function, ob_estimate sum) {
  return ob_gate_function_apply(&run->estimator, &run->functions[function],
                                ob_estimate_clamp(sum, -run->clip, run->clip));
}

static ob_estimate times(const layer *run, ob_estimate a, ob_estimate b) {
  return ob_estimate_multiply(&run->estimator, a, b);
}

static ob_estimate complement(ob_estimate gate) {
  return (ob_estimate){1 - gate.value, gate.scale, gate.slack};
}

static void step_plain(const layer *run) {
  const ob_estimate *sums = gate_sum(run, 0, run->fed_back);
  for (size_t i = 0; i < run->units; i++) run->hidden[i] = open_gate(run, 0, sums[i]);
}

static void step_gru(const layer *run) {
  enum { UPDATE, RESET, CANDIDATE };
  const ob_estimate *update = gate_sum(run, UPDATE, run->fed_back);
  ob_estimate *reset = gate_sum(run, RESET, run->fed_back);
  for (size_t i = 0; i < run->units; i++) {
    reset[i] = open_gate(run, 0, reset[i]);
    if (!run->resets_after_product) reset[i] = times(run, reset[i], run->fed_back[i]);
  }
  const ob_estimate *fresh = gate_product(run, 0, CANDIDATE, run->input);
  const ob_estimate *old =
      gate_product(run, 1, CANDIDATE, run->resets_after_product ? run->fed_back : reset);
  for (size_t i = 0; i < run->units; i++) {
    ob_estimate recalled = run->resets_after_product ? times(run, reset[i], old[i]) : old[i];
    ob_estimate candidate = open_gate(run, 1, ob_estimate_add(fresh[i], recalled));
    ob_estimate keep = open_gate(run, 0, update[i]);
    run->hidden[i] =
        ob_estimate_add(times(run, complement(keep), candidate), times(run, keep, run->hidden[i]));
  }
}

enum { ADMIT, EMIT, FORGET, CONTENT, PEEPHOLE_COUNT = CONTENT };

static ob_estimate open_with_peephole(const layer *run, size_t gate, size_t unit,
                                      ob_estimate cell) {
  ob_estimate sum = run->sums[0][gate * run->units + unit];
  const double *peepholes = run->operands[PEEPHOLES];
  if (peepholes) {
    double weight = peepholes[(run->direction * PEEPHOLE_COUNT + gate) * run->units + unit];
    sum = ob_estimate_add(sum, times(run, (ob_estimate){weight}, cell));
  }
  return open_gate(run, 0, sum);
}

static void step_lstm(const layer *run) {
  for (size_t gate = 0; gate < run->type->gates; gate++) gate_sum(run, gate, run->fed_back);
  for (size_t i = 0; i < run->units; i++) {
    ob_estimate seen = {run->cell[i].value}; // a peephole closes a loop too
    ob_estimate admit = open_with_peephole(run, ADMIT, i, seen);
    ob_estimate forget =
        run->is_coupled ? complement(admit) : open_with_peephole(run, FORGET, i, seen);
    ob_estimate content = open_gate(run, 1, run->sums[0][CONTENT * run->units + i]);
    run->cell[i] = ob_estimate_add(times(run, forget, run->cell[i]), times(run, admit, content));
    run->hidden[i] =
        times(run, open_with_peephole(run, EMIT, i, run->cell[i]),
              ob_gate_function_apply(&run->estimator, &run->functions[2], run->cell[i]));
  }
}

static void store_units(const layer *run, size_t output, size_t row, const ob_estimate *values,
                        bool is_unspecified) {
  ob_call *call = run->estimator.call;
  for (size_t i = 0; output < call->output_count && i < run->units; i++) {
    ob_estimate value = values[i];
    if (is_unspecified) value.slack = INFINITY;
    ob_estimate_store(&call->outputs[output], row * run->units + i, value);
  }
}

// Results past a sequence's length stay 0. Runtimes differ on the last state of an empty one.
static void run_sequence(const layer *run, size_t batch) {
  size_t way = run->direction, ways = run->directions;
  size_t length = run->operands[LENGTHS] ? (size_t)run->operands[LENGTHS][batch] : run->steps;
  size_t state_row = run->is_batch_major ? batch * ways + way : way * run->batches + batch;
  ob_estimate *states[] = {run->hidden, run->cell};
  for (size_t s = 0; s < OB_COUNT(states); s++) {
    const double *first = s < run->type->states ? run->operands[FIRST_HIDDEN + s] : NULL;
    for (size_t i = 0; i < run->units; i++)
      states[s][i] = (ob_estimate){first ? first[state_row * run->units + i] : 0};
  }
  for (size_t step = 0; step < length; step++) {
    size_t time = way == 1 || run->is_reversed ? length - 1 - step : step;
    size_t row = run->is_batch_major ? batch * run->steps + time : time * run->batches + batch;
    ob_estimates_set(run->input, &run->operands[INPUT][row * run->width], run->width);
    for (size_t i = 0; i < run->units; i++) run->fed_back[i] = (ob_estimate){run->hidden[i].value};
    run->type->step(run);
    store_units(run, ALL_HIDDEN,
                run->is_batch_major ? row * ways + way : (time * ways + way) * run->batches + batch,
                run->hidden, false);
  }
  for (size_t s = 0; s < OB_COUNT(states); s++)
    store_units(run, LAST_HIDDEN + s, state_row, states[s], length == 0);
}

static ob_shape state_shape(const layer *run) {
  int64_t ways = (int64_t)run->directions, batches = (int64_t)run->batches;
  return (ob_shape){3,
                    {run->is_batch_major ? batches : ways, run->is_batch_major ? ways : batches,
                     (int64_t)run->units}};
}

// Scales and zero points are per direction, or per direction and row.
static ob_error *read_hybrid_weights(const ob_call *call, layer *run, size_t side) {
  size_t rows = run->type->gates * run->units, columns = side ? run->units : run->width;
  const double *parameters[2];
  size_t rows_each[2];
  for (size_t i = 0; i < 2; i++) {
    const ob_operand *operand = ob_call_optional(call, WEIGHT_SCALES + 2 * side + i);
    size_t count = operand ? ob_array_count(&operand->array) : 0;
    OB_REQUIRE(operand && ob_dtype_is_numeric(operand->array.dtype) &&
                   (count == run->directions || count == run->directions * rows),
               "its scales or zero points don't fit its weights");
    parameters[i] = ob_call_reals(call, operand);
    rows_each[i] = count == run->directions ? rows : 1;
  }
  const double *stored = run->operands[WEIGHTS + side];
  double *weights = OB_NEW(call->arena, double, run->directions *rows *columns);
  for (size_t row = 0; row < run->directions * rows; row++)
    for (size_t column = 0; column < columns; column++)
      weights[row * columns + column] =
          (stored[(row / rows * columns + column) * rows + row % rows] -
           parameters[1][row / rows_each[1]]) *
          parameters[0][row / rows_each[0]];
  run->operands[WEIGHTS + side] = weights;
  return NULL;
}

// Of 8 bits that cover `values` and the range from -`reach` to `reach`.
static double step_over(const double *values, size_t count, double reach) {
  double low = -reach, high = reach;
  for (size_t i = 0; values && i < count; i++) {
    low = fmin(low, values[i]);
    high = fmax(high, values[i]);
  }
  return (high - low) / UINT8_MAX;
}

// The whole input is quantised at once, and the states of all batch entries at each step.
static ob_error *prepare_hybrid(ob_call *call, layer *run) {
  for (size_t side = 0; side < 2; side++) OB_TRY(read_hybrid_weights(call, run, side));
  call->cause = OB_REDUCED_PRECISION;
  run->least_steps[0] = step_over(run->operands[INPUT], run->steps * run->batches * run->width, 0);
  if (run->batches == 1) return NULL;
  for (size_t i = 0; i < run->directions * run->type->function_count; i++)
    if (!ob_gate_function_squashes(&run->all_functions[i]))
      return ob_fail(OB_ERROR_UNSUPPORTED, "a quantised batch whose states have no known range");
  run->least_steps[1] =
      step_over(run->operands[FIRST_HIDDEN], run->directions * run->batches * run->units, 1);
  return NULL;
}

static ob_error *read_operands(const ob_call *call, layer *run) {
  int64_t ways = (int64_t)run->directions, units = (int64_t)run->units;
  int64_t rows = (int64_t)run->type->gates * units;
  int64_t width = (int64_t)run->width;
  bool turned = run->is_hybrid;
  const ob_shape shapes[] = {
      [INPUT] = call->inputs[INPUT].array.shape,
      [WEIGHTS] = {3, {ways, turned ? width : rows, turned ? rows : width}},
      [RECURRENT] = {3, {ways, turned ? units : rows, turned ? rows : units}},
      [BIAS] = {2, {ways, 2 * rows}},
      [LENGTHS] = {1, {(int64_t)run->batches}},
      [FIRST_HIDDEN] = state_shape(run),
      [FIRST_CELL] = state_shape(run),
      [PEEPHOLES] = {2, {ways, PEEPHOLE_COUNT * units}},
  };
  for (size_t i = 0; i < OB_COUNT(shapes); i++) {
    const ob_operand *operand = ob_call_optional(call, i);
    if (!operand) continue;
    OB_REQUIRE(ob_dtype_is_numeric(operand->array.dtype) &&
                   ob_shape_equal(&operand->array.shape, &shapes[i]),
               "operand %zu does not fit the others", i);
    run->operands[i] = ob_call_reals(call, operand);
  }
  for (size_t i = 0; run->operands[LENGTHS] && i < run->batches; i++)
    OB_REQUIRE(run->operands[LENGTHS][i] >= 0 && run->operands[LENGTHS][i] <= (double)run->steps,
               "a sequence's length is outside 0 to %zu", run->steps);
  return NULL;
}

static ob_error *decode(ob_call *call, layer *run) {
  const ob_node *node = call->node;
  const ob_operand *input = &call->inputs[INPUT];
  const char *direction = ob_node_text(node, "direction", "forward");
  run->directions = strcmp(direction, "bidirectional") == 0 ? 2 : 1;
  run->is_reversed = strcmp(direction, "reverse") == 0;
  OB_REQUIRE(run->directions == 2 || run->is_reversed || strcmp(direction, "forward") == 0,
             "its direction is unknown");
  run->is_batch_major = ob_node_integer(node, "layout", 0) != 0;
  run->is_coupled = ob_node_integer(node, "input_forget", 0) != 0;
  run->resets_after_product = ob_node_integer(node, "linear_before_reset", 0) != 0;
  run->clip = ob_node_real(node, "clip", 0) > 0 ? ob_node_real(node, "clip", 0) : INFINITY;
  run->steps = ob_operand_dim(input, run->is_batch_major);
  run->batches = ob_operand_dim(input, !run->is_batch_major);
  run->width = ob_operand_dim(input, 2);
  run->is_hybrid = call->input_count > WEIGHT_SCALES;
  run->units = ob_operand_dim(&call->inputs[RECURRENT], run->is_hybrid ? 1 : 2);
  OB_REQUIRE(input->array.shape.rank == 3 && run->width && run->units,
             "it needs an input of rank 3 with features, and hidden units");
  OB_REQUIRE(call->output_count <= 1 + run->type->states, "it has too many outputs");
  double rows = (double)(run->directions * run->batches) * fmax((double)run->steps, 1);
  OB_TRY(
      ob_limit_estimates(rows * (double)(run->type->gates * run->units), run->width + run->units));
  run->estimator = ob_estimator_for(call, run->width + run->units, OB_HYBRID_ANY);
  OB_TRY(ob_gate_functions_read(node, run->type->functions, run->type->function_count,
                                run->directions, run->all_functions));
  OB_TRY(read_operands(call, run));
  return run->is_hybrid ? prepare_hybrid(call, run) : NULL;
}

static ob_error *run_layer(ob_call *call, const cell_type *type) {
  layer run = {type, {call}};
  OB_TRY(decode(call, &run));
  ob_shape last = state_shape(&run);
  ob_shape all = {4, {(int64_t)run.steps, last.dims[0], last.dims[1], last.dims[2]}};
  if (run.is_batch_major)
    all = (ob_shape){4, {last.dims[0], all.dims[0], last.dims[1], last.dims[2]}};
  for (size_t i = 0; i < call->output_count; i++) {
    OB_REQUIRE(ob_dtype_is_numeric(call->outputs[i].tensor->dtype), "output %zu is not numeric", i);
    OB_TRY(ob_estimator_start(&run.estimator, i, i == ALL_HIDDEN ? &all : &last));
  }
  run.scratch = OB_NEW(call->arena, double, run.width + run.units);
  run.input = OB_NEW(call->arena, ob_estimate, run.width);
  run.hidden = OB_NEW(call->arena, ob_estimate, run.units);
  run.cell = OB_NEW(call->arena, ob_estimate, run.units);
  run.fed_back = OB_NEW(call->arena, ob_estimate, run.units);
  for (size_t side = 0; side < 2; side++)
    run.sums[side] = OB_NEW(call->arena, ob_estimate, type->gates * run.units);
  for (; run.direction < run.directions; run.direction++) {
    run.functions = &run.all_functions[run.direction * type->function_count];
    for (size_t batch = 0; batch < run.batches; batch++) run_sequence(&run, batch);
  }
  return NULL;
}

static ob_error *compute_rnn_layer(ob_call *call) {
  return run_layer(call, &(cell_type){1, 1, 1, {"tanh"}, step_plain});
}

static ob_error *compute_gru_layer(ob_call *call) {
  return run_layer(call, &(cell_type){3, 1, 2, {"sigmoid", "tanh"}, step_gru});
}

static ob_error *compute_lstm_layer(ob_call *call) {
  return run_layer(call, &(cell_type){4, 2, 3, {"sigmoid", "tanh", "tanh"}, step_lstm});
}

const ob_op ob_layers_ops[] = {
    {"rnn_layer", compute_rnn_layer, 3, 0, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE},
    {"gru_layer", compute_gru_layer, 3, 0, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE},
    {"lstm_layer", compute_lstm_layer, 3, 0, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE},
    {0},
};
