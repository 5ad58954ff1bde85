// How runtimes round a quantised pool.
#include "oracle/fixed_point.h"
#include "oracle/linear/pool.h"
#include "oracle/requant.h"

// An exact quotient is never rounded onto a tie, so these see the true ties.
typedef enum pool_rounding {
  STORED_AWAY,  // away(mean of q)
  CENTRED_AWAY, // away(mean of (q - z)) + z
  CENTRED_EVEN, // even(mean of (q - z)) + z
  TIES_UP,      // floor(mean of q + 1/2)
} pool_rounding;

static double round_mean(pool_rounding how, double centred, double zero_point) {
  switch (how) {
    case STORED_AWAY: return round(centred + zero_point);
    case CENTRED_AWAY: return round(centred) + zero_point;
    case CENTRED_EVEN: return rint(centred) + zero_point;
    default: return floor(centred + 0.5) + zero_point;
  }
}

static ob_error *store_rounded(ob_call *call, const ob_pool *pool, pool_rounding how) {
  const ob_geometry *op = &pool->geometry;
  OB_TRY(ob_result_exact(call, 0, &op->output_shape));
  ob_result *result = &call->outputs[0];
  int64_t low, high;
  ob_activation_range(&op->activation, result->tensor, how == CENTRED_EVEN, &low, &high);
  double zero_point = (double)ob_zero_point(&result->tensor->quant);
  for (size_t i = 0, count = ob_shape_count(&op->output_shape); i < count; i++) {
    double stored = op->pooling == OB_POOL_MAXIMUM ? pool->centred[i] + zero_point
                                                   : round_mean(how, pool->centred[i], zero_point);
    ob_array_set_integer(&result->array, i, ob_clamp(ob_whole(stored), low, high));
  }
  return NULL;
}

static ob_error *apply_rounding(ob_call *call, const ob_rule *rule) {
  return store_rounded(call, call->memo, (pool_rounding)rule->variant);
}

static const ob_rule mean_rules[] = {
    {"average-stored-away", "averages the stored values and rounds ties away from zero",
     OB_REQUANT_ROUNDING, apply_rounding, STORED_AWAY},
    {"average-away", "averages the real values and rounds ties away from zero", OB_REQUANT_ROUNDING,
     apply_rounding, CENTRED_AWAY},
    {"average-even", "averages the real values and rounds ties to even", OB_REQUANT_ROUNDING,
     apply_rounding, CENTRED_EVEN},
    {"average-up", "averages and rounds ties up", OB_REQUANT_ROUNDING, apply_rounding, TIES_UP},
};

static const ob_rule clamp_away = {"pool-clamp-away",
                                   "rounds the activation's clamp away from zero",
                                   OB_REQUANT_ROUNDING, apply_rounding, STORED_AWAY};
static const ob_rule clamp_even = {"pool-clamp-even", "rounds the activation's clamp to even",
                                   OB_REQUANT_ROUNDING, apply_rounding, CENTRED_EVEN};

// Converters' scales can differ in their last digits, which moves no value by a quarter step.
static bool keeps_quantisation(const ob_operand *input, const ob_tensor *output) {
  const ob_dtype_info *type = &ob_dtypes[output->dtype];
  double from = ob_scale(&input->quant), to = ob_scale(&output->quant);
  return ob_dtype_is_integer(output->dtype) && input->array.dtype == output->dtype &&
         ob_zero_point(&input->quant) == ob_zero_point(&output->quant) &&
         fabs(from - to) * (double)(type->max - type->min) < to / 4;
}

static bool xnnpack_takes(const ob_geometry *op, ob_dtype dtype) {
  const ob_window_axis *axes = op->contraction.window.axes;
  return ob_dtypes[dtype].size == 1 && axes[1].stride <= axes[1].size &&
         axes[2].stride <= axes[2].size;
}

typedef struct byte_mean {
  const ob_geometry *op;
  float input_scale, output_scale, output_zero;
  int64_t input_zero;
} byte_mean;

static int64_t centred_cell(const byte_mean *mean, ob_place place, const ob_cells *cells,
                            size_t k) {
  place.pixel = ob_pool_pixel(mean->op, cells, k);
  return ob_array_integer(&mean->op->input->array, ob_geometry_input_index(mean->op, place)) -
         mean->input_zero;
}

// even(f32 sum of dequantised cells / divisor / output scale + zero point)
static float mean_of_floats(const byte_mean *mean, ob_place place, const ob_cells *cells) {
  float sum = 0;
  for (size_t k = 0; k < cells->count; k++)
    sum += (float)centred_cell(mean, place, cells, k) * mean->input_scale;
  return nearbyintf(sum / (float)cells->divisor / mean->output_scale + mean->output_zero);
}

// even(f32(exact sum) * (input scale / (output scale * divisor))) + zero point
static float mean_of_integers(const byte_mean *mean, ob_place place, const ob_cells *cells) {
  int64_t sum = 0;
  for (size_t k = 0; k < cells->count; k++) sum += centred_cell(mean, place, cells, k);
  float multiplier = mean->input_scale / (mean->output_scale * (float)cells->divisor);
  return nearbyintf((float)sum * multiplier) + mean->output_zero;
}

enum { SUMS_FLOATS, SUMS_INTEGERS };

static ob_error *apply_float32(ob_call *call, const ob_rule *rule) {
  const ob_geometry *op = &((const ob_pool *)call->memo)->geometry;
  OB_TRY(ob_result_exact(call, 0, &op->output_shape));
  ob_result *result = &call->outputs[0];
  const ob_quant *from = &op->input->quant, *to = &result->tensor->quant;
  byte_mean mean = {op, ob_scale(from), ob_scale(to), (float)ob_zero_point(to),
                    ob_zero_point(from)};
  int64_t low, high;
  ob_activation_range(&op->activation, result->tensor, true, &low, &high);
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++) {
    ob_place place = ob_geometry_locate(op, i);
    ob_cells cells = ob_pool_cells(op, place.pixel);
    float stored =
        (rule->variant == SUMS_FLOATS ? mean_of_floats : mean_of_integers)(&mean, place, &cells);
    ob_array_set_integer(&result->array, i, ob_clamp(ob_whole(stored), low, high));
  }
  return NULL;
}

static const ob_rule float32_rules[] = {
    {"average-of-float32", "dequantises, averages in float32 and quantises", OB_REQUANT_ROUNDING,
     apply_float32, SUMS_FLOATS},
    {"average-times-float32", "multiplies the exact sum in float32 and rounds once",
     OB_REQUANT_ROUNDING, apply_float32, SUMS_INTEGERS},
};

static bool is_whole_image(const ob_window *window) {
  for (int a = 0; a < OB_WINDOW_AXES; a++) {
    const ob_window_axis *axis = &window->axes[a];
    if (axis->size != axis->input || axis->pad || axis->pad_after) return false;
  }
  return true;
}

bool ob_pool_offer_rules(ob_call *call) {
  const ob_geometry *op = &((const ob_pool *)call->memo)->geometry;
  const ob_tensor *output = call->outputs[0].tensor;
  const unsigned everyone = OB_REF | OB_CPU | OB_TFLM;
  bool keeps = keeps_quantisation(op->input, output);
  if (keeps && op->pooling == OB_POOL_MAXIMUM) {
    if (!ob_clamp_roundings_differ(&op->activation, output)) return true;
    if (call->output_count > 1) return false;
    ob_call_offer(call, &clamp_away, everyone);
    ob_call_offer(call, &clamp_even, xnnpack_takes(op, output->dtype) ? OB_XNN : 0);
  }
  if (op->pooling != OB_POOL_MEAN) return false;
  for (size_t i = 0; keeps && i < OB_COUNT(mean_rules); i++)
    ob_call_offer(call, &mean_rules[i], i == STORED_AWAY ? everyone : 0);
  if (!op->takes_any_quantization || !op->input->quant.count || !output->quant.count) return false;
  int usual = is_whole_image(&op->contraction.window) ? SUMS_INTEGERS : SUMS_FLOATS;
  ob_call_offer(call, &float32_rules[usual], OB_ORT);
  ob_call_offer(call, &float32_rules[!usual], 0);
  return false;
}

ob_error *ob_pool_store_maximum(ob_call *call) {
  return store_rounded(call, call->memo, STORED_AWAY);
}
