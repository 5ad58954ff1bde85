// Float inputs with quantised weights. The definition dequantises the weights; runtimes quantise
// the input instead, afresh on each run, and those schemes are the rules.
#include <math.h>

#include "oracle/linear/noise.h"
#include "oracle/requant.h"

typedef enum scheme {
  SYMMETRIC,  // step = max |x| / 127
  ASYMMETRIC, // step = (max(x, 0) - min(x, 0)) / 255
  ASYMMETRIC_BF16_SCALES,
  ASYMMETRIC_PER_PIXEL,
  ANY_SCHEME,
  ASYMMETRIC_WHOLE,
} scheme;

// In steps. A value of up to 255 steps meets four float32 roundings before it is quantised.
#define TIE_WIDTH (255 * 4 * 0x1p-24)

// Sums are exact integers. Only the scales, the zero point and the bias are applied in float.
enum { FLOAT_ROUNDINGS = 10 };

typedef struct dynamic_op {
  ob_geometry op;
  const double *input, *weights, *weight_magnitudes;
} dynamic_op;

typedef struct quantised_input {
  double *values, *magnitudes, *doubts;
  bool has_ties;
} quantised_input;

// A value becomes step * nearest(x / step) whatever the zero point is, since the range includes
// the extremes and 0. Near a tie either neighbour is right.
static void quantise_run(scheme how, const double *input, size_t first, size_t count, size_t stride,
                         quantised_input *made) {
  size_t end = first + count * stride;
  double low = 0, high = 0;
  for (size_t i = first; i < end; i += stride) {
    low = input[i] < low ? input[i] : low;
    high = input[i] > high ? input[i] : high;
  }
  double step = how == SYMMETRIC ? fmax(-low, high) / 127 : (high - low) / 255;
  for (size_t i = first; i < end; i += stride) {
    double steps = step > 0 ? input[i] / step : input[i], nearest = rint(steps);
    made->values[i] = nearest * step;
    // The zero point's share may be taken off only after the sum has become a float.
    made->magnitudes[i] = fabs(made->values[i]) + (how == SYMMETRIC ? 0 : 256 * step);
    if (fabs(steps - nearest) < 0.5 - TIE_WIDTH) continue;
    made->doubts[i] = step;
    made->has_ties = true;
  }
}

// Matrices get a step for each row, and images one for each batch.
static quantised_input quantise(ob_arena *arena, const dynamic_op *dynamic, scheme how) {
  const ob_contraction *shape = &dynamic->op.contraction;
  size_t count = ob_array_count(&dynamic->op.input->array);
  quantised_input made = {OB_NEW(arena, double, count), OB_NEW(arena, double, count),
                          OB_NEW(arena, double, count)};
  if (how == ASYMMETRIC_WHOLE) {
    quantise_run(how, dynamic->input, 0, count, 1, &made);
    return made;
  }
  size_t pixels = ob_window_input_count(&shape->window);
  size_t channels = shape->groups * shape->group_inputs;
  for (size_t batch = 0; batch < count; batch += pixels * channels) {
    if (dynamic->op.form < OB_FORM_FULLY_CONNECTED && how != ASYMMETRIC_PER_PIXEL) {
      quantise_run(how, dynamic->input, batch, pixels * channels, 1, &made);
      continue;
    }
    for (size_t row = 0; row < pixels; row++)
      quantise_run(how, dynamic->input, batch + row * shape->input_strides.pixel, channels,
                   shape->input_strides.channel, &made);
  }
  return made;
}

// No scheme with 8 bits has a wider step than one for the whole tensor that is symmetric about 0,
// and none moves a value further than to 0.
static quantised_input envelop(ob_arena *arena, const dynamic_op *dynamic) {
  size_t count = ob_array_count(&dynamic->op.input->array);
  quantised_input made = {(double *)dynamic->input, OB_NEW(arena, double, count),
                          OB_NEW(arena, double, count), true};
  double largest = 0;
  for (size_t i = 0; i < count; i++) largest = fmax(largest, fabs(dynamic->input[i]));
  for (size_t i = 0; i < count; i++) {
    made.magnitudes[i] = fabs(dynamic->input[i]) + 2 * largest;
    made.doubts[i] = fmin(fabs(dynamic->input[i]), largest / 127 * (0.5 + TIE_WIDTH));
  }
  return made;
}

static const double *weights_with_bf16_scales(ob_arena *arena, const ob_operand *weights) {
  ob_quant quant = weights->quant;
  float *scales = OB_NEW(arena, float, quant.count);
  for (size_t i = 0; i < quant.count; i++)
    scales[i] = (float)ob_float_round(&ob_bf16, quant.scales[i]);
  quant.scales = scales;
  return ob_dequantize(arena, &weights->array, &quant);
}

static ob_error *compute_scheme(ob_call *call, scheme how) {
  const dynamic_op *dynamic = call->memo;
  const ob_geometry *op = &dynamic->op;
  ob_arena scratch = {0};
  quantised_input input =
      how == ANY_SCHEME ? envelop(&scratch, dynamic) : quantise(&scratch, dynamic, how);
  ob_real_operands operands = {input.values, dynamic->weights, input.magnitudes,
                               input.has_ties ? input.doubts : NULL, dynamic->weight_magnitudes};
  if (how == ASYMMETRIC_BF16_SCALES)
    operands.weights = weights_with_bf16_scales(&scratch, op->weights);
  ob_error *error = ob_weighted_real(call, op, &operands);
  ob_arena_clear(&scratch);

  // Sums over blocks of weights, or over a transposed window's taps, are added up in float.
  size_t depth = ob_contraction_depth(&op->contraction), exact_run = op->weights->quant.block_size;
  if (op->contraction.window.is_transposed) exact_run = op->contraction.group_inputs;
  size_t partial_sums = exact_run ? depth / exact_run : 0;
  call->outputs[0].terms = FLOAT_ROUNDINGS + (double)partial_sums;
  return error;
}

static ob_error *apply_scheme(ob_call *call, const ob_rule *rule) {
  return compute_scheme(call, (scheme)rule->variant);
}

#define ON_THE_FLY "quantises its float input to 8 bits on the fly"

static const ob_rule rules[] = {
    [SYMMETRIC] = {"dynamic-symmetric", ON_THE_FLY ", symmetrically", OB_REDUCED_PRECISION,
                   apply_scheme, SYMMETRIC},
    [ASYMMETRIC] = {"dynamic-asymmetric", ON_THE_FLY ", with a zero point", OB_REDUCED_PRECISION,
                    apply_scheme, ASYMMETRIC},
    [ASYMMETRIC_BF16_SCALES] = {"dynamic-asymmetric-bf16-scales",
                                ON_THE_FLY ", and rounds the weights' scales to bfloat16",
                                OB_REDUCED_PRECISION, apply_scheme, ASYMMETRIC_BF16_SCALES},
    [ASYMMETRIC_PER_PIXEL] = {"dynamic-asymmetric-per-pixel", ON_THE_FLY ", pixel by pixel",
                              OB_REDUCED_PRECISION, apply_scheme, ASYMMETRIC_PER_PIXEL},
    [ANY_SCHEME] = {"dynamic-8-bit", ON_THE_FLY, OB_REDUCED_PRECISION, apply_scheme, ANY_SCHEME,
                    .is_envelope = true},
};

// Each row gets a symmetric step for every `size` values.
static ob_error *compute_blocks(ob_call *call, const dynamic_op *dynamic, size_t size) {
  const ob_geometry *op = &dynamic->op;
  size_t count = ob_array_count(&op->input->array), depth = op->contraction.group_inputs;
  quantised_input made = {OB_NEW(call->arena, double, count), OB_NEW(call->arena, double, count),
                          OB_NEW(call->arena, double, count)};
  for (size_t row = 0; row < count; row += depth)
    for (size_t k = 0; k < depth; k += size)
      quantise_run(SYMMETRIC, dynamic->input, row + k, depth - k < size ? depth - k : size, 1,
                   &made);
  ob_real_operands operands = {made.values, dynamic->weights, made.magnitudes, made.doubts,
                               dynamic->weight_magnitudes};
  return ob_weighted_real(call, op, &operands);
}

static ob_error *apply_blocks(ob_call *call, const ob_rule *rule) {
  return compute_blocks(call, call->memo, (size_t)rule->variant);
}

#define BLOCKS_OF(size)                                                                            \
  {                                                                                                \
    "dynamic-blocks-of-" #size, ON_THE_FLY ", in blocks of " #size, OB_REDUCED_PRECISION,          \
        apply_blocks, size                                                                         \
  }

void ob_weighted_offer_blocks(ob_call *call, const ob_geometry *op,
                              const ob_real_operands *operands, size_t block_size) {
  static const ob_rule blocks[] = {BLOCKS_OF(32), BLOCKS_OF(16), BLOCKS_OF(64), BLOCKS_OF(128),
                                   BLOCKS_OF(256)};
  if (op->form != OB_FORM_MATMUL || op->contraction.input_strides.channel != 1) return;
  dynamic_op dynamic = {*op, operands->input, operands->weights, operands->weight_magnitudes};
  call->memo = ob_arena_copy(call->arena, &dynamic, sizeof dynamic);
  for (size_t i = 0; i < OB_COUNT(blocks); i++)
    if ((size_t)blocks[i].variant == block_size) ob_call_offer(call, &blocks[i], OB_ORT);
  for (size_t i = 0; !block_size && i < OB_COUNT(blocks); i++) ob_call_offer(call, &blocks[i], 0);
  ob_call_offer(call, &blocks[0], 0);
  ob_call_offer(call, &rules[ANY_SCHEME], 0);
}

// OpenVINO has no integer kernel for weights with a zero point, and treats them as compressed
// floats.
static ob_error *apply_groups(ob_call *call, const ob_rule *rule) {
  const ob_geometry *op = ob_requant_source(call);
  dynamic_op dynamic = {*op, ob_call_reals(call, op->input), ob_weighted_weights(call->arena, op)};
  OB_TRY(compute_blocks(call, &dynamic, (size_t)rule->variant));
  call->outputs[0].steps = 0.5;
  return NULL;
}

const ob_rule ob_rule_regrouped_input = {"dynamic-groups-of-32",
                                         "quantises its input afresh, in groups of 32 values",
                                         OB_REDUCED_PRECISION,
                                         apply_groups,
                                         32,
                                         .is_envelope = true};

static bool has_one_scale(const ob_quant *quant) {
  for (size_t i = 1; i < quant->count; i++)
    if (quant->scales[i] != quant->scales[0]) return false;
  return true;
}

static scheme builtin_scheme(const ob_call *call, const ob_geometry *op, unsigned profile) {
  const ob_contraction *shape = &op->contraction;
  const ob_operand *weights = op->weights;
  if (op->form == OB_FORM_CONVOLUTION)
    return shape->groups == 1 && has_one_scale(&weights->quant) ? SYMMETRIC : ASYMMETRIC;
  if (op->form < OB_FORM_FULLY_CONNECTED || weights->quant.block_size) return ASYMMETRIC;
  bool uses_4_bit_kernel = profile == OB_CPU && op->form == OB_FORM_FULLY_CONNECTED &&
                           weights->tensor && weights->tensor->bits == 4 && weights->tensor->data &&
                           shape->group_inputs % 2 == 0 && shape->group_inputs >= 32 &&
                           shape->group_outputs >= 4;
  bool asks_asymmetric = ob_node_integer(call->node, "asymmetric_quantize_inputs", 0);
  return asks_asymmetric && !uses_4_bit_kernel ? ASYMMETRIC : SYMMETRIC;
}

// XNNPACK turns a plain 1x1 convolution into a matrix product, whose rows are the pixels.
static scheme xnnpack_scheme(const ob_geometry *op) {
  if (op->weights->quant.block_size) return ASYMMETRIC_BF16_SCALES;
  bool is_pointwise = op->form == OB_FORM_CONVOLUTION && op->contraction.groups == 1 &&
                      op->contraction.group_inputs + op->contraction.group_outputs > 2;
  for (int i = 0; i < OB_WINDOW_AXES; i++) {
    const ob_window_axis *axis = &op->contraction.window.axes[i];
    is_pointwise &= axis->size == 1 && axis->stride == 1;
  }
  return is_pointwise ? ASYMMETRIC_PER_PIXEL : ASYMMETRIC;
}

ob_error *ob_weighted_dynamic_range(ob_call *call, const ob_geometry *op) {
  OB_REQUIRE(op->weights->quant.count, "the input is float, but the integer weights have no scale");
  // Early converters labelled signed weights uint8, and runtimes still read them as signed.
  ob_operand stored = *op->weights;
  if (stored.array.dtype == OB_UINT8 && ob_zero_point(&stored.quant) == 0 &&
      !op->takes_any_quantization)
    stored.array.dtype = OB_INT8;
  ob_geometry relabelled = *op;
  relabelled.weights = &stored;

  dynamic_op *dynamic = OB_NEW(call->arena, dynamic_op, 1);
  *dynamic = (dynamic_op){*op, ob_call_reals(call, op->input),
                          ob_weighted_weights(call->arena, &relabelled)};
  call->memo = dynamic;
  if (ob_node_integer(call->node, "quantizes_input", 0))
    return compute_scheme(call, ASYMMETRIC_WHOLE);
  ob_real_operands operands = {dynamic->input, dynamic->weights};
  OB_TRY(ob_weighted_real(call, op, &operands));
  ob_weighted_set_noise(call, op, dynamic->input, dynamic->weights);
  if (op->takes_any_quantization) {
    ob_weighted_offer_blocks(call, op, &operands, 0);
    return NULL;
  }

  ob_call_offer(call, &rules[ASYMMETRIC], 0);
  ob_call_offer(call, &rules[SYMMETRIC], 0);
  ob_call_offer(call, &rules[builtin_scheme(call, op, OB_REF)], OB_REF);
  ob_call_offer(call, &rules[builtin_scheme(call, op, OB_CPU)], OB_CPU);
  ob_call_offer(call, &rules[xnnpack_scheme(op)], ob_weighted_suits_xnnpack(call, op) ? OB_XNN : 0);
  ob_call_offer(call, &rules[ANY_SCHEME], 0);
  return NULL;
}
