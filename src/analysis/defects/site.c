#include "analysis/defects/site.h"

#include <string.h>

#include "analysis/defects/sums.h"
#include "oracle/movement/pad.h"
#include "oracle/pointwise/binary.h"
#include "oracle/pointwise/kernels.h"
#include "oracle/pointwise/unary.h"

enum { MOST_DATA_OPERANDS = 8 };

bool ob_site_is(const ob_site *site, const char *kind) {
  return strcmp(site->node.kind, kind) == 0;
}

bool ob_site_is_one_of(const ob_site *site, const char *const *kinds) {
  while (*kinds && !ob_site_is(site, *kinds)) kinds++;
  return *kinds != NULL;
}

bool ob_site_is_pad(const ob_site *site) {
  return ob_site_is(site, "pad") || ob_site_is(site, "mirror_pad");
}

bool ob_site_is_clamp(const ob_site *site) {
  return strncmp(site->node.kind, "relu", 4) == 0 || ob_site_is(site, "clip");
}

bool ob_site_rows(const ob_site *site, ob_softmax *out_rows) {
  ob_error *error = ob_softmax_lay_out(&site->node, &site->shape, out_rows);
  bool has_rows = !error && ob_shape_equal(&site->inputs[0].array.shape, &site->shape);
  ob_error_destroy(error);
  return has_rows;
}

bool ob_site_is_binary(const ob_site *site) {
  const ob_op *op = ob_op_find(site->node.kind);
  return op && (op->compute == ob_compute_binary || op->compute == ob_compute_comparison);
}

bool ob_site_is_elementwise(const ob_site *site) {
  const ob_op *op = ob_op_find(site->node.kind);
  return ob_site_is_binary(site) ||
         (op && (op->compute == ob_compute_unary || op->compute == ob_compute_quantize ||
                 op->compute == ob_compute_dequantize));
}

bool ob_site_is_data(const ob_site *site, size_t operand) {
  if (operand >= site->node.input_count || operand >= MOST_DATA_OPERANDS) return false;
  const ob_operand *input = &site->inputs[operand];
  if (!input->array.data || !ob_dtype_is_numeric(input->array.dtype) ||
      !ob_array_count(&input->array))
    return false;
  if (ob_site_has_weights(site)) return operand < OB_BIAS;
  const ob_op *op = ob_op_find(site->node.kind);
  if (operand && (!op || op->shape_inputs >> operand & 1 || ob_site_is(site, "clip"))) return false;
  return operand == 0 || ob_dtype_is_float(input->array.dtype) || input->quant.count ||
         ob_site_is_binary(site) || ob_site_is(site, "concatenation");
}

const char *ob_site_operand_name(const ob_site *site, size_t operand) {
  if (ob_site_has_weights(site) && (operand == OB_BIAS || !ob_site_is(site, "batch_matmul") ||
                                    site->inputs[OB_WEIGHTS].tensor->data))
    return operand == 0 ? "the input" : operand == OB_WEIGHTS ? "the weights" : "the bias";
  if (operand == 0 && !ob_site_is_data(site, 1)) return "the input";
  return ob_arena_format(site->arena, "input %zu", operand);
}

ob_operand *ob_site_edit(ob_site *site, size_t operand) {
  site->is_edited = true;
  return &site->inputs[operand];
}

ob_array *ob_site_own_values(ob_site *site, size_t operand) {
  ob_array *array = &ob_site_edit(site, operand)->array;
  *array = ob_array_copy(site->arena, array);
  return array;
}

void ob_site_set_kind(ob_site *site, const char *kind) {
  site->node.kind = kind;
  site->is_edited = true;
}

void ob_site_become_copy(ob_site *site) {
  ob_site_set_kind(site, "densify");
  site->node.input_count = 1;
}

// The first attribute of a name is the one that counts.
static void set_attribute(ob_site *site, ob_attribute attribute) {
  ob_attribute *attributes = OB_NEW(site->arena, ob_attribute, site->node.attribute_count + 1);
  attributes[0] = attribute;
  for (size_t i = 0; i < site->node.attribute_count; i++)
    attributes[i + 1] = site->node.attributes[i];
  site->node.attributes = attributes;
  site->node.attribute_count++;
  site->is_edited = true;
}

void ob_site_set_text(ob_site *site, const char *name, const char *text) {
  set_attribute(site, (ob_attribute){name, OB_ATTRIBUTE_TEXT, .text = text});
}

void ob_site_set_real(ob_site *site, const char *name, double real) {
  set_attribute(site, (ob_attribute){name, OB_ATTRIBUTE_REAL, .real = real});
}

void ob_site_set_integers(ob_site *site, const char *name, const int64_t *integers, size_t count) {
  const int64_t *kept = ob_arena_copy(site->arena, integers, count * sizeof *integers);
  set_attribute(site, (ob_attribute){name, OB_ATTRIBUTE_INTEGERS, kept, count});
}

void ob_site_set_integer(ob_site *site, const char *name, int64_t integer) {
  ob_site_set_integers(site, name, &integer, 1);
}

float *ob_site_own_scales(ob_site *site, ob_quant *quant) {
  float *scales = ob_arena_copy(site->arena, quant->scales, quant->count * sizeof *scales);
  quant->scales = scales;
  site->is_edited = true;
  return scales;
}

int64_t *ob_site_own_zero_points(ob_site *site, ob_quant *quant) {
  int64_t *zeros = ob_arena_copy(site->arena, quant->zero_points, quant->count * sizeof *zeros);
  quant->zero_points = zeros;
  site->is_edited = true;
  return zeros;
}

// An integer bias counts in these, unless the op says that it has a scale of its own.
static ob_quant accumulator_units(ob_site *site, const ob_array *bias) {
  const ob_quant *weights = &site->inputs[OB_WEIGHTS].quant;
  size_t count = ob_array_count(bias);
  float *scales = OB_NEW(site->arena, float, count);
  float gain = (float)ob_node_real(&site->node, "alpha", 1) * ob_scale(&site->inputs[0].quant);
  for (size_t c = 0; c < count; c++) scales[c] = gain * weights->scales[c % weights->count];
  return (ob_quant){count, scales, OB_NEW(site->arena, int64_t, count), bias->shape.rank - 1,
                    bias->shape.rank > 1};
}

static bool has_integer_bias(const ob_site *site) {
  return ob_site_has_weights(site) && site->node.input_count > OB_BIAS &&
         site->inputs[OB_BIAS].array.data && site->inputs[OB_WEIGHTS].quant.count &&
         ob_dtype_is_integer(site->inputs[OB_BIAS].array.dtype);
}

static bool bias_has_own_scale(const ob_site *site) {
  return ob_node_integer(&site->node, "bias_has_own_scale", 0) && site->inputs[OB_BIAS].quant.count;
}

// A wrong scale of the input or the weights then reaches the bias too, as in an integer kernel.
static void count_bias_in_units(ob_site *site) {
  if (!has_integer_bias(site) || !bias_has_own_scale(site) ||
      ob_node_real(&site->node, "beta", 1) != 1)
    return;
  const ob_quant *own = &site->inputs[OB_BIAS].quant;
  ob_quant units = accumulator_units(site, &site->inputs[OB_BIAS].array);
  for (size_t c = 0; c < units.count; c++)
    if (own->zero_points[c % own->count] ||
        !(fabsf(own->scales[c % own->count] - units.scales[c]) <= 0x1p-22F * units.scales[c]))
      return;
  ob_site_set_integer(site, "bias_has_own_scale", 0);
}

static void pad_by_pairs(ob_site *site) {
  if (!ob_site_is_pad(site) || !site->inputs[0].array.data || !site->inputs[1].array.data) return;
  int64_t *pairs = OB_NEW(site->arena, int64_t, 2 * (size_t)OB_MAX_RANK);
  ob_call call = {&site->node, .inputs = site->inputs, site->node.input_count,
                  .arena = site->arena};
  ob_error *error = ob_read_pad_pairs(&call, pairs);
  if (error) site->node.kind = "";
  ob_error_destroy(error);
  site->inputs[1].array = (ob_array){OB_INT64, {2, {site->inputs[0].array.shape.rank, 2}}, pairs};
  site->inputs[3] = (ob_operand){0};
  ob_site_set_text(site, "amounts", "pairs");
}

void ob_site_simplify(ob_site *site) {
  count_bias_in_units(site);
  pad_by_pairs(site);
  site->is_edited = false;
}

void ob_site_dequantize(ob_site *site, size_t operand) {
  if (operand >= site->node.input_count || !site->inputs[operand].array.data) return;
  ob_operand *input = ob_site_edit(site, operand);
  if (operand == OB_BIAS && has_integer_bias(site) && !bias_has_own_scale(site))
    input->quant = accumulator_units(site, &input->array);
  if (!input->quant.count && !ob_dtype_is_float(input->array.dtype)) return;
  input->array.data = ob_dequantize(site->arena, &input->array, &input->quant);
  input->array.dtype = OB_FLOAT64;
  input->quant = (ob_quant){0};
}

static ob_array moved(ob_arena *arena, const ob_array *from, const ob_remap *map, double fill) {
  ob_shape shape = ob_remap_shape(map);
  ob_array to = ob_array_create(arena, from->dtype, &shape);
  if (fill != 0) {
    ob_array value = ob_array_create(arena, from->dtype, &(ob_shape){0});
    ob_array_set_real(&value, 0, fill);
    ob_fill_elements(&to, value.data);
  }
  ob_remap_apply(map, from, &to);
  return to;
}

void ob_site_move_operand(ob_site *site, size_t operand, const ob_remap *map, double fill) {
  ob_array *array = &ob_site_edit(site, operand)->array;
  *array = moved(site->arena, array, map, fill);
}

bool ob_site_move_result(ob_site *site, const ob_shape *from, const ob_remap *map, double fill) {
  ob_shape to = ob_remap_shape(map);
  if (ob_shape_count(&to) != ob_shape_count(&site->shape)) return false;
  ob_array indices = ob_array_create(site->arena, OB_INT32, from);
  for (size_t i = 0, count = ob_shape_count(from); i < count; i++)
    ((int32_t *)indices.data)[i] = (int32_t)i;
  site->sources = moved(site->arena, &indices, map, -1).data;
  site->hole = fill;
  return true;
}

static ob_interval apply_factor(const ob_site *site, size_t index, ob_interval interval) {
  const double *factors = site->context;
  return ob_site_activated(site, ob_site_scaled(site, interval, factors[index]));
}

void ob_site_scale_result(ob_site *site, double *factors) {
  site->context = factors;
  site->is_unclamped = true;
  site->finish = apply_factor;
}

ob_interval ob_site_scaled(const ob_site *site, ob_interval interval, double gain) {
  double zero = ob_site_zero(site), value = (interval.centre - zero) * gain;
  double rounding = ob_site_is_integer(site) ? OB_REQUANT_STEPS : 0;
  double inherited = isinf(interval.radius) ? INFINITY : fmax(interval.radius - rounding, 0);
  double own = ob_site_interval(site, value * ob_scale(&site->output.quant), 0, 1).radius;
  return (ob_interval){zero + value, isinf(inherited) ? INFINITY : own + inherited * fabs(gain)};
}

ob_interval ob_site_clamped(const ob_site *site, ob_interval interval, double low, double high) {
  if (!(interval.centre < low || interval.centre > high)) return interval;
  double centre = interval.centre < low ? low : high;
  // Past the clamp an integer has only the clamp's own rounding left.
  if (ob_site_is_integer(site) && interval.radius > 0.5 && isfinite(interval.radius))
    interval.radius = fmax(interval.radius - fabs(interval.centre - centre), 0.501);
  return (ob_interval){centre, interval.radius};
}

ob_interval ob_site_activated(const ob_site *site, ob_interval interval) {
  return ob_site_clamped(site, interval, site->low, site->high);
}

ob_interval ob_interval_wrapped(ob_interval interval, int bits, bool is_signed) {
  double span = ldexp(1, bits), lowest = is_signed ? -span / 2 : 0;
  double reach = fmax(interval.radius - 0.5, 0), place = interval.centre + 0.5 - lowest;
  double turns = floor((place - reach) / span);
  if (turns != floor((place + reach) / span)) return (ob_interval){0, INFINITY};
  return (ob_interval){interval.centre - turns * span, interval.radius};
}
