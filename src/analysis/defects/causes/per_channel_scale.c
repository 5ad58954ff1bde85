#include "analysis/defects/causes/causes.h"

// How the scales are mishandled. With KEEPS_BIAS, the bias still has its true value.
enum { ONE_FOR_ALL, REVERSED, SHIFTED, REPEATED, WAY = 7, KEEPS_BIAS = 8 };

static bool mix_scales(ob_site *site, const ob_guess *guess) {
  if (guess->variant & KEEPS_BIAS) ob_site_dequantize(site, OB_BIAS);
  ob_quant *quant = &site->inputs[guess->operand].quant;
  const float *right = quant->scales;
  float *scales = ob_site_own_scales(site, quant);
  int64_t count = (int64_t)quant->count;
  for (int64_t c = 0; c < count; c++) switch (guess->variant & WAY) {
      case ONE_FOR_ALL: scales[c] = (float)guess->value; break;
      case REVERSED: scales[c] = right[count - 1 - c]; break;
      case SHIFTED: scales[c] = right[(c + count + guess->axis) % count]; break;
      default: scales[c] = right[c % guess->axis];
    }
  return guess->value >= 0;
}

static bool along_operand_axis(ob_site *site, const ob_guess *guess) {
  if (ob_site_has_weights(site)) ob_site_dequantize(site, OB_BIAS);
  site->is_edited = true;
  ob_operand *operand = &site->inputs[guess->operand];
  size_t count = (size_t)operand->array.shape.dims[guess->axis];
  float *scales = OB_NEW(site->arena, float, count);
  int64_t *zeros = OB_NEW(site->arena, int64_t, count);
  for (size_t i = 0; i < count; i++) {
    scales[i] = operand->quant.scales[i % operand->quant.count];
    zeros[i] = operand->quant.zero_points[i % operand->quant.count];
  }
  operand->quant = (ob_quant){count, scales, zeros, guess->axis};
  // Integer kernels take a scale per output channel only.
  if (ob_site_has_weights(site) && guess->axis != guess->variant)
    ob_site_dequantize(site, guess->operand);
  return true;
}

static int channel_axis_of(const ob_site *site) {
  ob_geometry op = {.weight_channel_axis = OB_NO_AXIS};
  ob_error_destroy(ob_geometry_decode(&site->node, site->inputs, site->node.input_count,
                                      &site->output.shape, site->arena, &op));
  return op.weight_channel_axis;
}

// The same mistake in a quantize op, whose scales are its result's.
static bool mix_result_scales(ob_site *site, const ob_guess *guess) {
  ob_quant *quant = &site->output.quant;
  float *scales = ob_site_own_scales(site, quant);
  int64_t *zeros = ob_site_own_zero_points(site, quant);
  for (size_t c = 0; guess->axis < 0 && c < quant->count; c++) {
    scales[c] = scales[0];
    if (guess->variant) zeros[c] = zeros[0];
  }
  if (guess->axis >= 0) quant->axis = guess->axis;
  return guess->axis < 0 || (size_t)site->shape.dims[guess->axis] == quant->count;
}

static void propose_for_result(ob_inquiry *inquiry, const ob_site *site) {
  const ob_quant *quant = &site->stated->quant;
  if (quant->count < 2 || quant->block_size) return;
  for (int zero_too = 1; zero_too >= 0; zero_too--)
    ob_propose(inquiry, (ob_guess){mix_result_scales, .variant = zero_too, .axis = -1},
               "uses the first channel's scale for all %zu channels of its result", quant->count);
  for (int axis = 0; axis < site->shape.rank; axis++)
    if (axis != quant->axis)
      ob_propose(inquiry, (ob_guess){mix_result_scales, .axis = axis},
                 "applies the scales of its result along axis %d, not %d", axis, quant->axis);
}

static bool along_output_axis(ob_site *site, const ob_guess *guess) {
  const ob_quant *quant = &site->inputs[guess->operand].quant;
  size_t count = ob_shape_count(&site->shape);
  size_t run = ob_shape_span(&site->shape, guess->axis + 1, site->shape.rank);
  size_t channel_run =
      ob_shape_span(&site->shape, ob_site_channel_axis(site) + 1, site->shape.rank);
  double *factors = OB_NEW(site->arena, double, count);
  for (size_t i = 0; i < count; i++)
    factors[i] =
        (double)quant->scales[i / run % (size_t)site->shape.dims[guess->axis] % quant->count] /
        quant->scales[i / channel_run % quant->count];
  ob_site_scale_result(site, factors);
  return true;
}

static void propose_one_for_all(ob_inquiry *inquiry, const ob_site *site, ob_guess guess) {
  const ob_quant *quant = &site->inputs[guess.operand].quant;
  double mean = 0, least = INFINITY, most = 0;
  for (size_t c = 0; c < quant->count; c++) {
    mean += quant->scales[c] / (double)quant->count;
    least = fmin(least, quant->scales[c]);
    most = fmax(most, quant->scales[c]);
  }
  const struct {
    const char *name;
    double scale;
  } usual[] = {{"first channel's", quant->scales[0]},
               {"last channel's", quant->scales[quant->count - 1]},
               {"largest", most},
               {"smallest", least},
               {"mean", mean}};
  for (size_t i = 0; i < OB_COUNT(usual); i++) {
    guess.value = usual[i].scale;
    ob_propose(inquiry, guess, "uses the %s scale for all %zu channels", usual[i].name,
               quant->count);
  }
  if (!ob_fit_real(inquiry, &guess)) return;
  size_t nearest = 0;
  for (size_t c = 1; c < quant->count; c++)
    if (fabs(quant->scales[c] - guess.value) < fabs(quant->scales[nearest] - guess.value))
      nearest = c;
  ob_guess snapped = guess;
  snapped.value = quant->scales[nearest];
  // Where the scales are all alike, any other common scale is just a gain.
  guess.is_far_fetched = true;
  if (!ob_propose(inquiry, snapped, "uses the scale of channel %zu for all %zu channels", nearest,
                  quant->count))
    ob_propose(inquiry, guess, "uses one scale, %.6g, for all %zu channels", guess.value,
               quant->count);
}

static void propose_mixups(ob_inquiry *inquiry, const ob_site *site, size_t operand, int bias) {
  propose_one_for_all(inquiry, site, (ob_guess){mix_scales, operand, ONE_FOR_ALL | bias});
  ob_propose(inquiry, (ob_guess){mix_scales, operand, REVERSED | bias},
             "applies the channels' scales in reverse order");
  for (int shift = -1; shift <= 1; shift += 2)
    ob_propose(inquiry, (ob_guess){mix_scales, operand, SHIFTED | bias, shift},
               "gives each channel the scale of the %s one", shift < 0 ? "previous" : "next");
  for (int tile = 2; tile <= 32 && (size_t)tile < site->inputs[operand].quant.count; tile *= 2)
    ob_propose(inquiry, (ob_guess){mix_scales, operand, REPEATED | bias, tile},
               "repeats the scales of the first %d channels", tile);
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  bool has_weights = ob_site_has_weights(site);
  propose_for_result(inquiry, site);
  for (size_t i = 0; i < site->node.input_count; i++) {
    const ob_operand *operand = &site->inputs[i];
    if (!ob_site_is_data(site, i) || operand->quant.count < 2) continue;
    propose_mixups(inquiry, site, i, 0);
    if (has_weights && site->inputs[0].quant.count) propose_mixups(inquiry, site, i, KEEPS_BIAS);
    if (operand->quant.block_size) continue;
    for (int axis = 0; axis < operand->array.shape.rank; axis++)
      if (axis != operand->quant.axis && operand->array.shape.dims[axis] > 1)
        ob_propose(inquiry, (ob_guess){along_operand_axis, i, channel_axis_of(site), axis},
                   "applies the scales of %s along axis %d, not %d", ob_site_operand_name(site, i),
                   axis, operand->quant.axis);
    for (int axis = 0; has_weights && axis < site->shape.rank; axis++)
      if (site->shape.dims[axis] > 1 && axis != ob_site_channel_axis(site))
        ob_propose(inquiry, (ob_guess){along_output_axis, i, .axis = axis},
                   "applies the channels' scales along axis %d of the output", axis);
  }
}

const ob_defect ob_defect_per_channel_scale = {
    {"per-channel-scale", "quantise these weights with one scale for the tensor" OB_OR_KEEP_OFF,
     "Weights have a scale per channel, and the backend applies them to the wrong values.",
     "The op reproduces the output with one scale for all channels, with the scales in another "
     "order, or with them along another axis."},
    propose};
