// The integer LSTM as runtimes compute it: 8-bit weights, 16-bit gates and cell. Every value here
// is a stored one less its zero point.
#include "oracle/pointwise/fixed_math.h"
#include "oracle/pointwise/int16_tables.h"
#include "oracle/sequence/lstm.h"

enum { GATE_INTEGER_BITS = 3, MAX_CELL_INTEGER_BITS = 6, VECTOR_CELLS = 16 };

// LiteRT's scheme forms multipliers in float32, saturates a gate's running sum, squashes with
// gemmlowp's series and updates the cell with shifts. TFLM's chains its own FULLY_CONNECTED,
// LOGISTIC, TANH and MUL kernels.
typedef struct fixed_scheme {
  bool is_tflm;
  ob_rescale rescale;
  ob_rescale peephole_rescale; // in whole groups of VECTOR_CELLS
} fixed_scheme;

typedef struct product {
  const int64_t *weights; // NULL if absent
  ob_multiplier multiplier;
} product;

typedef struct fixed_gate {
  product input, recurrent, peephole, norm;
  const int64_t *bias;
  int32_t fallback_variance;
  int64_t *values;
} fixed_gate;

typedef struct pass {
  const ob_lstm *lstm;
  const fixed_scheme *scheme;
  ob_rescale sum_rescale;
  int cell_integer_bits;
  fixed_gate gates[OB_GATES];
  product projection;
  const int64_t *projection_bias;
  ob_multiplier to_cell, to_hidden;
  int64_t cell_clip, hidden_low, hidden_high, output_low, output_high;
  int64_t *hidden;
} pass;

// -1 unless the cell's scale is a power of two that the kernels take.
static int cell_integer_bits(const ob_lstm *lstm) {
  double bits = 15 + log2((double)ob_scale(&lstm->cell_state->quant)), whole = round(bits);
  return fabs(bits - whole) < 1e-3 && whole >= 0 && whole <= MAX_CELL_INTEGER_BITS ? (int)whole
                                                                                   : -1;
}

static int64_t rescale(const pass *run, int64_t value, ob_multiplier multiplier) {
  return ob_rescale_by(run->scheme->rescale, ob_saturate32(value), multiplier);
}

static int64_t row_product(const pass *run, const product *matrix, size_t row,
                           const int64_t *vector, size_t width, int64_t bias) {
  int64_t sum = bias + ob_dot(&matrix->weights[row * width], vector, width);
  if (run->sum_rescale == OB_SHORT_MULTIPLIER)
    return ob_rescale_by(OB_SHORT_MULTIPLIER, sum, matrix->multiplier);
  return rescale(run, sum, matrix->multiplier);
}

static int64_t squash(const pass *run, int64_t value, int integer_bits, bool is_tanh) {
  if (!run->scheme->is_tflm)
    return (is_tanh ? ob_fixed_tanh : ob_fixed_logistic)((int32_t)value, integer_bits, 16);
  int shift = integer_bits - GATE_INTEGER_BITS;
  ob_sigmoid_input input =
      shift >= 0 ? (ob_sigmoid_input){3 << shift, 0} : (ob_sigmoid_input){3, -shift};
  return (is_tanh ? ob_tanh16 : ob_logistic16)((int32_t)value, input);
}

// The mean and the normalised values have 10 fraction bits; the variance has none.
static void normalise(const pass *run, const fixed_gate *gate) {
  int64_t count = (int64_t)run->lstm->cells, sum = 0;
  if (count == 0) return;
  for (int64_t i = 0; i < count; i++) sum += gate->values[i];
  int64_t mean = sum * 1024 / count, squares = ob_dot(gate->values, gate->values, (size_t)count);
  int64_t variance = (squares * ((1 << 20) / count) - mean * mean) / (1 << 20);
  ob_multiplier inverse =
      ob_fixed_inverse_sqrt(variance < 1 ? gate->fallback_variance : (int32_t)variance);
  for (int64_t i = 0; i < count; i++) {
    int64_t normal = rescale(run, 1024 * gate->values[i] - mean, inverse);
    int64_t weighted =
        ob_saturate32(normal) * gate->norm.weights[i] + (gate->bias ? gate->bias[i] : 0);
    gate->values[i] =
        ob_saturate16(rescale(run, ob_shift_away(weighted, 10), gate->norm.multiplier));
  }
}

static void open_gate(const pass *run, size_t g, const int64_t *input, const int64_t *output,
                      const int64_t *cell) {
  const ob_lstm *lstm = run->lstm;
  const fixed_gate *gate = &run->gates[g];
  for (size_t i = 0; i < lstm->cells; i++) {
    int64_t bias = gate->bias && !gate->norm.weights ? gate->bias[i] : 0;
    int64_t sum =
        ob_saturate16(row_product(run, &gate->input, i, input, lstm->walk.input_width, bias));
    int64_t fed_back = row_product(run, &gate->recurrent, i, output, lstm->outputs, 0);
    sum = ob_saturate16(sum + (run->scheme->is_tflm ? ob_saturate16(fed_back) : fed_back));
    if (gate->peephole.weights) {
      bool is_vector = i < lstm->cells - lstm->cells % VECTOR_CELLS;
      sum = ob_saturate16(
          sum + ob_rescale_by(is_vector ? run->scheme->peephole_rescale : run->scheme->rescale,
                              gate->peephole.weights[i] * cell[i], gate->peephole.multiplier));
    }
    gate->values[i] = sum;
  }
  if (gate->norm.weights) normalise(run, gate);
  for (size_t i = 0; i < lstm->cells; i++)
    gate->values[i] = squash(run, gate->values[i], GATE_INTEGER_BITS, g == OB_CELL_GATE);
}

static int64_t next_cell(const pass *run, size_t i, int64_t cell) {
  const fixed_gate *gates = run->gates;
  int64_t forget = gates[OB_FORGET_GATE].values[i];
  int64_t admit = gates[OB_INPUT_GATE].values ? gates[OB_INPUT_GATE].values[i] : INT16_MAX - forget;
  int64_t kept = forget * cell, added = admit * gates[OB_CELL_GATE].values[i];
  int64_t sum =
      run->scheme->is_tflm
          ? rescale(run, kept, ob_multiplier_from(0x1p-15)) + rescale(run, added, run->to_cell)
          : ob_shift_away(kept, 15) + ob_shift_away(added, 15 + run->cell_integer_bits);
  return run->cell_clip > 0 ? ob_clamp(sum, -run->cell_clip, run->cell_clip) : ob_saturate16(sum);
}

static void advance(const pass *run, const int64_t *input, int64_t *output, int64_t *cell) {
  const ob_lstm *lstm = run->lstm;
  bool is_coupled = !run->gates[OB_INPUT_GATE].values;
  for (size_t g = is_coupled ? OB_FORGET_GATE : OB_INPUT_GATE; g <= OB_CELL_GATE; g++)
    open_gate(run, g, input, output, cell);
  for (size_t i = 0; i < lstm->cells; i++) cell[i] = next_cell(run, i, cell[i]);
  open_gate(run, OB_OUTPUT_GATE, input, output, cell);
  int64_t *hidden = lstm->projection ? run->hidden : output;
  for (size_t i = 0; i < lstm->cells; i++) {
    int64_t gated =
        run->gates[OB_OUTPUT_GATE].values[i] * squash(run, cell[i], run->cell_integer_bits, true);
    hidden[i] = ob_clamp(rescale(run, gated, run->to_hidden), run->hidden_low, run->hidden_high);
  }
  for (size_t i = 0; lstm->projection && i < lstm->outputs; i++) {
    int64_t bias = run->projection_bias ? run->projection_bias[i] : 0;
    output[i] = ob_clamp(row_product(run, &run->projection, i, hidden, lstm->cells, bias),
                         run->output_low, run->output_high);
  }
}

static product product_for(const ob_call *call, const fixed_scheme *scheme,
                           const ob_operand *weights, float input_scale, float output_scale) {
  if (!weights) return (product){0};
  float scale = ob_scale(&weights->quant) * input_scale;
  return (product){ob_centred(call, weights),
                   ob_multiplier_from(scheme->is_tflm ? (double)ob_scale(&weights->quant) *
                                                            input_scale / output_scale
                                                      : scale / output_scale)};
}

static fixed_gate gate_for(const ob_call *call, const pass *run, const ob_lstm_gate *spec) {
  const ob_lstm *lstm = run->lstm;
  if (!spec->weights) return (fixed_gate){0};
  float norm_scale = spec->norm ? ob_scale(&spec->norm->quant) : 0;
  return (fixed_gate){
      .input = product_for(call, run->scheme, spec->weights, ob_scale(&lstm->walk.input->quant),
                           spec->step),
      .recurrent = product_for(call, run->scheme, spec->recurrent,
                               ob_scale(&lstm->output_state->quant), spec->step),
      .peephole = product_for(call, run->scheme, spec->peephole,
                              ldexpf(1, run->cell_integer_bits - 15), spec->step),
      .norm = product_for(call, run->scheme, spec->norm, 1, OB_GATE_STEP),
      .bias = ob_centred(call, spec->bias),
      .fallback_variance = (int32_t)ob_clamp(ob_whole(10000 * norm_scale), 1, INT32_MAX),
      .values = OB_NEW(call->arena, int64_t, lstm->cells),
  };
}

static void prepare_output(const ob_call *call, pass *run) {
  const ob_lstm *lstm = run->lstm;
  const ob_tensor *state = lstm->output_state->tensor;
  const ob_tensor *hidden = lstm->hidden && !run->scheme->is_tflm ? lstm->hidden : state;
  const ob_dtype_info *type = &ob_dtypes[state->dtype];
  int64_t zero = ob_zero_point(&state->quant);
  double to_hidden = 0x1p-30 / ob_scale(&hidden->quant);
  run->to_hidden = ob_multiplier_from(run->scheme->is_tflm ? to_hidden : (float)to_hidden);
  // Before a projection LiteRT stores the hidden value with its zero point negated.
  int64_t hidden_zero = lstm->projection ? -ob_saturate32(ob_zero_point(&hidden->quant)) : zero;
  run->hidden_low = type->min - hidden_zero;
  run->hidden_high = type->max - hidden_zero;
  run->projection = product_for(call, run->scheme, lstm->projection, ob_scale(&hidden->quant),
                                ob_scale(&state->quant));
  run->projection_bias = ob_centred(call, lstm->projection_bias);
  int64_t clip =
      lstm->projection_clip > 0 ? ob_whole(lstm->projection_clip / ob_scale(&state->quant)) : 0;
  run->output_low = clip > 0 ? -ob_clamp(clip, 0, type->max + zero) : type->min - zero;
  run->output_high = clip > 0 ? ob_clamp(clip, 0, type->max - zero) : type->max - zero;
}

static pass prepare(const ob_call *call, const fixed_scheme *scheme) {
  const ob_lstm *lstm = ob_recurrent_op(call);
  float cell_scale = ob_scale(&lstm->cell_state->quant);
  pass run = {
      .lstm = lstm,
      .scheme = scheme,
      .sum_rescale =
          lstm->walk.input->array.dtype == OB_INT16 ? OB_SHORT_MULTIPLIER : scheme->rescale,
      .cell_integer_bits = cell_integer_bits(lstm),
      .to_cell = ob_multiplier_from(0x1p-30 / cell_scale),
      .cell_clip = ob_saturate16(ob_whole((double)lstm->cell_clip / cell_scale)),
      .hidden = OB_NEW(call->arena, int64_t, lstm->cells),
  };
  for (size_t g = 0; g < OB_GATES; g++) run.gates[g] = gate_for(call, &run, &lstm->gates[g]);
  prepare_output(call, &run);
  return run;
}

static void store(ob_result *result, size_t first, const int64_t *values, size_t count,
                  int64_t zero) {
  for (size_t i = 0; i < count; i++)
    ob_array_set_integer(&result->array, first + i, values[i] + zero);
}

static ob_error *apply(ob_call *call, const ob_rule *rule) {
  pass run = prepare(call, rule->data);
  const ob_lstm *lstm = run.lstm;
  const ob_walk *walk = &lstm->walk;
  OB_TRY(ob_result_exact(call, 0, &walk->output_shape));
  OB_TRY(ob_result_exact(call, 1, &lstm->output_state->array.shape));
  OB_TRY(ob_result_exact(call, 2, &lstm->cell_state->array.shape));
  const int64_t *input = ob_centred(call, walk->input);
  int64_t *outputs = ob_centred(call, lstm->output_state),
          *cells = ob_centred(call, lstm->cell_state);
  int64_t zero = ob_zero_point(&lstm->output_state->quant);
  for (size_t batch = 0; batch < walk->batches; batch++) {
    int64_t *output = &outputs[batch * lstm->outputs];
    for (size_t step = 0; step < walk->steps; step++) {
      size_t row = ob_walk_row(walk, batch, step);
      advance(&run, &input[row * walk->input_width], output, &cells[batch * lstm->cells]);
      store(&call->outputs[0], ob_walk_output_index(walk, row), output, lstm->outputs, zero);
    }
  }
  store(&call->outputs[1], 0, outputs, walk->batches * lstm->outputs, zero);
  store(&call->outputs[2], 0, cells, walk->batches * lstm->cells, 0);
  return NULL;
}

#define SERIES "squashes its gates with fixed-point series"
#define TABLE "squashes its gates with a table"
#define RULE(name, phrase, ...)                                                                    \
  {                                                                                                \
    name, phrase, OB_APPROXIMATION, apply, .data = &(const fixed_scheme) {                         \
      __VA_ARGS__                                                                                  \
    }                                                                                              \
  }

static const ob_rule series =
    RULE("lstm-series", SERIES, false, OB_DOUBLE_ROUNDING, OB_DOUBLE_ROUNDING_UP);
static const ob_rule series_scalar = RULE("lstm-series-scalar", SERIES ", without vector code",
                                          false, OB_DOUBLE_ROUNDING, OB_DOUBLE_ROUNDING);
static const ob_rule series_single = RULE("lstm-series-single-rounding", SERIES " and rounds once",
                                          false, OB_SINGLE_ROUNDING, OB_SINGLE_ROUNDING);
static const ob_rule table =
    RULE("lstm-table", TABLE, true, OB_DOUBLE_ROUNDING, OB_DOUBLE_ROUNDING);
static const ob_rule table_single = RULE("lstm-table-single-rounding", TABLE " and rounds once",
                                         true, OB_SINGLE_ROUNDING, OB_SINGLE_ROUNDING);

static bool is_absent_or(const ob_operand *operand, ob_dtype dtype) {
  return !operand ||
         (ob_is_quantised_as(operand->tensor, dtype) && ob_zero_point(&operand->quant) == 0);
}

static bool has_integer_form(const ob_call *call, const ob_lstm *lstm) {
  ob_dtype type = lstm->walk.input->array.dtype == OB_INT16 ? OB_INT16 : OB_INT8;
  bool fits = ob_is_quantised_as(lstm->walk.input->tensor, type) &&
              ob_is_quantised_as(lstm->output_state->tensor, type) &&
              ob_is_quantised_as(call->outputs[0].tensor, type) &&
              is_absent_or(lstm->cell_state, OB_INT16) && cell_integer_bits(lstm) >= 0 &&
              is_absent_or(lstm->projection, OB_INT8) && lstm->activation.is_tanh &&
              (!lstm->projection || ob_is_quantised_as(lstm->hidden, type));
  for (const ob_lstm_gate *gate = lstm->gates; gate < lstm->gates + OB_GATES; gate++)
    if (gate->weights)
      fits = fits && is_absent_or(gate->weights, OB_INT8) &&
             is_absent_or(gate->recurrent, OB_INT8) && gate->recurrent->array.shape.rank == 2 &&
             is_absent_or(gate->peephole, OB_INT16) && is_absent_or(gate->norm, OB_INT16);
  return fits;
}

void ob_lstm_offer_integer_rules(ob_call *call, const ob_lstm *lstm) {
  call->cause = OB_APPROXIMATION;
  if (!has_integer_form(call, lstm)) return;
  const ob_lstm_gate *forget = &lstm->gates[OB_FORGET_GATE];
  bool is_plain =
      lstm->gates[OB_INPUT_GATE].weights && !forget->peephole && !forget->norm && !lstm->projection;
  if (lstm->walk.input->array.dtype == OB_INT8) {
    ob_call_offer(call, &series, OB_REF | OB_CPU);
    if (forget->peephole) ob_call_offer(call, &series_scalar, 0);
    ob_call_offer(call, &series_single, 0);
  }
  if (is_plain) {
    ob_call_offer(call, &table, OB_TFLM);
    ob_call_offer(call, &table_single, OB_TFLM_SINGLE);
  }
}
