#include "analysis/defects/causes/causes.h"

enum {
  PAIRS_RUN_ON,     // over the whole list of terms
  PAIRS_PER_TAP,    // an odd last channel has no partner
  PAIRS_OF_TAPS,    // channels outermost
  UNSIGNED_WEIGHTS, // the weights are the unsigned side
  CENTRED_PAIRS,    // values less their zero points
  SIGNED_PAIRS,     // the stored values as they are
  RUNNING_SUM,      // from here on, the accumulator itself clips
  FINAL_SUM,
  FINAL_SUM_AND_BIAS,
  WAY_COUNT,
};

static double clip16(double value) {
  return value < INT16_MIN ? INT16_MIN : value > INT16_MAX ? INT16_MAX : value;
}

// What must be added to a centred value to give the one that the instruction multiplies.
static double offset_of(const ob_operand *operand, double zero, int way, bool is_unsigned) {
  if (way == CENTRED_PAIRS) return 0;
  if (way == SIGNED_PAIRS) return zero;
  bool is_stored_unsigned = operand->array.dtype == OB_UINT8;
  return zero + 128 * ((int)is_unsigned - (int)is_stored_unsigned);
}

// The offsets are taken out again exactly, so only what the pairs lose stays.
static double lost_in_pairs(const ob_sums *sums, int way) {
  double input_offset = offset_of(sums->input, (double)ob_zero_point(&sums->input->quant), way,
                                  way != UNSIGNED_WEIGHTS);
  double weight_offset = offset_of(sums->weights, sums->weight_zero, way, way == UNSIGNED_WEIGHTS);
  size_t run = way == PAIRS_PER_TAP ? sums->channels : sums->depth;
  double lost = 0;
  for (size_t first = 0; first < sums->depth; first += run)
    for (size_t at = first; at + 1 < first + run; at += 2) {
      double pair = 0;
      for (size_t i = at; i < at + 2; i++) {
        size_t term = way == PAIRS_OF_TAPS ? i % sums->taps * sums->channels + i / sums->taps : i;
        pair += (sums->values[term] + input_offset) * (sums->factors[term] + weight_offset);
      }
      lost += pair - clip16(pair);
    }
  return lost;
}

static ob_interval clipped_sum(ob_site *site, size_t index) {
  ob_sums *sums = site->context;
  int way = site->guess->variant;
  ob_sums_gather(sums, index);
  ob_subtotal subtotal = ob_subtotal_all(sums);
  if (way < RUNNING_SUM) {
    subtotal.total -= lost_in_pairs(sums, way);
  } else if (way == RUNNING_SUM) {
    subtotal.total = 0;
    for (size_t term = 0; term < sums->depth; term++)
      subtotal.total = clip16(subtotal.total + sums->values[term] * sums->factors[term]);
  } else {
    double addend = way == FINAL_SUM_AND_BIAS ? sums->addend : 0;
    subtotal.total = clip16(subtotal.total + addend) - addend;
  }
  subtotal.magnitude = fabs(subtotal.total); // integers add up exactly
  return ob_sums_interval(site, sums, subtotal);
}

// Some ops turn a float input into bytes themselves, over a range that holds all of it and 0.
static void quantize_input(ob_site *site) {
  if (!ob_node_integer(&site->node, "quantizes_input", 0) || !ob_site_has_weights(site)) return;
  ob_operand *input = ob_site_edit(site, 0);
  size_t count = ob_array_count(&input->array);
  float low = 0, high = 0, *scale = OB_NEW(site->arena, float, 1);
  for (size_t i = 0; i < count; i++) {
    low = fminf(low, (float)ob_array_real(&input->array, i));
    high = fmaxf(high, (float)ob_array_real(&input->array, i));
  }
  *scale = (high - low) / UINT8_MAX;
  if (!isnormal(*scale)) return;
  int64_t zero = (int64_t)rintf(-low / *scale);
  ob_array bytes = ob_array_create(site->arena, OB_UINT8, &input->array.shape);
  for (size_t i = 0; i < count; i++)
    ob_array_set_real(&bytes, i,
                      rintf((float)ob_array_real(&input->array, i) / *scale) + (double)zero);
  input->array = bytes;
  input->quant = (ob_quant){1, scale, ob_arena_copy(site->arena, &zero, sizeof zero)};
}

static bool clip_sums(ob_site *site, const ob_guess *guess) {
  (void)guess;
  quantize_input(site);
  return ob_site_sum_with(site, clipped_sum);
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  ob_site quantized = *site;
  quantized.inputs =
      ob_arena_copy(site->arena, site->inputs, site->node.input_count * sizeof *site->inputs);
  if (ob_site_is_data(site, 0)) quantize_input(&quantized);
  const ob_sums *sums = ob_sums_decode(&quantized);
  if (!sums || sums->statistic > OB_AVERAGE || !ob_dtype_is_integer(sums->input->array.dtype))
    return;
  bool multiplies_bytes = sums->weights && ob_dtypes[sums->input->array.dtype].size == 1 &&
                          ob_dtypes[sums->weights->array.dtype].size == 1;
  for (int way = multiplies_bytes ? 0 : RUNNING_SUM; way < WAY_COUNT; way++)
    ob_propose(inquiry, (ob_guess){clip_sums, .variant = way}, "%s",
               way < CENTRED_PAIRS ? "adds pairs of u8 by s8 products in int16, where they clip"
               : way < RUNNING_SUM ? "adds pairs of products in int16, where they clip"
                                   : "clips its sums to int16");
}

const ob_defect ob_defect_saturation = {
    {"saturation",
     "quantise the weights to 7 bits (reduce_range), or run on a CPU with VNNI" OB_OR_KEEP_OFF,
     "Intermediate sums clip. On x86 without VNNI, two products of an unsigned and a signed byte "
     "are added in 16 bits.",
     "The op reproduces the output when adjacent products, or the whole sum, clip to int16."},
    propose};
