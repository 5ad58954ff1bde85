// The values: seeded noise in place of weights and inputs, wherever the fault survives that. All
// that noise takes from the original is a mean and a spread, or a range, to one digit; and whether
// it has zeros, NaNs, infinities or only whole numbers.
#include <math.h>
#include <string.h>

#include "analysis/reduce/reduction.h"

enum { MOST_SETTING_ENTRIES = 2 * OB_MAX_RANK, NOISE_SAMPLES = 3 };

// Faults of overflow need large values, and those of cancellation a large mean. Where every
// result overflows nothing can be proven, so one recipe makes each channel larger than the last.
// Other faults need a zero, a NaN or a whole number, which noise has only if it is put there.
typedef enum recipe { ALIKE, WIDE, GRADED, HIGH, EXTREME, PECULIAR, RECIPES } recipe;

static const double special_values[] = {0, NAN, INFINITY, -INFINITY};

static bool computes_with_integers(const ob_node *node) {
  static const char *const kinds[] = {"add",     "sub",          "mul",        "div",
                                      "conv_2d", "batch_matmul", "dequantize", "fully_connected"};
  for (size_t i = 0; i < OB_COUNT(kinds); i++)
    if (strcmp(node->kind, kinds[i]) == 0) return true;
  return false;
}

static ob_part part_in_links(const ob_node *node, const ob_link *links, size_t count,
                             int32_t tensor) {
  for (size_t i = 0; links && i < count; i++) {
    if (ob_node_input(node, links[i].scale) == tensor) return OB_PART_SCALE;
    if (ob_node_input(node, links[i].zero_point) == tensor) return OB_PART_ZERO_POINT;
  }
  return OB_PART_DATA;
}

static ob_part part_in(const ob_node *node, const ob_tensor *tensor, int32_t index) {
  ob_part part = part_in_links(node, node->operands, node->operand_count, index);
  if (part == OB_PART_DATA) part = part_in_links(node, node->results, node->output_count, index);
  if (part != OB_PART_DATA) return part;
  bool is_read = false, is_operand = false;
  for (size_t i = 0; i < node->input_count; i++) is_read |= node->inputs[i] == index;
  for (size_t i = 0; i < ob_operand_count(node); i++)
    is_operand |= ob_operand_tensor(node, i) == index;
  if (!is_read) return OB_PART_DATA;
  bool is_short_list = tensor->data && (tensor->dtype == OB_INT32 || tensor->dtype == OB_INT64) &&
                       !tensor->quant.count &&
                       ob_shape_count(&tensor->shape) <= MOST_SETTING_ENTRIES;
  return !is_operand || ob_node_is_shaped_by(node, index) ||
                 (is_short_list && !computes_with_integers(node))
             ? OB_PART_SETTING
             : OB_PART_DATA;
}

ob_part ob_sketch_part(const ob_sketch *sketch, size_t tensor) {
  ob_part part = OB_PART_DATA;
  for (size_t n = 0; n < sketch->origin->graph->node_count && part == OB_PART_DATA; n++)
    if (sketch->members[n])
      part = part_in(&sketch->nodes[n], &sketch->tensors[tensor], (int32_t)tensor);
  return part;
}

double ob_one_digit(double value) {
  if (value == 0 || !isfinite(value)) return value;
  double unit = pow(10, floor(log10(fabs(value))));
  return round(value / unit) * unit;
}

// Never more than the value, which is not negative.
static double first_digit(double value) {
  double unit = pow(10, floor(log10(fmax(value, 1))));
  return floor(value / unit) * unit;
}

typedef struct summary {
  double low, high, mean, deviation;
  bool has_fractions, has_special[OB_COUNT(special_values)];
} summary;

static summary summarise(const ob_sketch *sketch, size_t tensor) {
  summary found = {INFINITY, -INFINITY};
  double count = 0;
  for (size_t s = 0; s < ob_sketch_array_count(sketch, tensor); s++) {
    ob_array array = ob_sketch_array(sketch, tensor, s);
    for (size_t i = 0; i < ob_array_count(&array); i++) {
      double value = ob_array_real(&array, i), step = value - found.mean;
      for (size_t k = 0; k < OB_COUNT(special_values); k++)
        found.has_special[k] |=
            value == special_values[k] || (isnan(value) && isnan(special_values[k]));
      if (!isfinite(value)) continue;
      found.has_fractions |= value != floor(value);
      found.mean += step / ++count;
      found.deviation += step * (value - found.mean);
      found.low = fmin(found.low, value);
      found.high = fmax(found.high, value);
    }
  }
  found.deviation = count ? sqrt(found.deviation / count) : 1;
  if (!count) found.low = -1, found.high = 1;
  return found;
}

// What noise is drawn from, in stored units.
typedef struct range {
  double low, high;
} range;

static range range_for(const ob_tensor *tensor, const summary *of, recipe how) {
  double reach = ob_one_digit(fmax(fabs(of->low), fabs(of->high)));
  range wide = {of->low < 0 ? -reach : of->low > 0 ? reach / 16 : 0, of->high > 0 ? reach : 0};
  bool is_integer = !ob_dtype_is_float(tensor->dtype);
  if (is_integer && ob_dtypes[tensor->dtype].size == 1)
    wide = (range){(double)ob_dtype_min(tensor->dtype, tensor->bits) +
                       (tensor->data && tensor->dtype == OB_INT8),
                   (double)ob_dtype_max(tensor->dtype, tensor->bits)};
  else if (is_integer && !tensor->quant.count && of->low >= 0) // they may be indices
    wide = (range){of->low > 0, first_digit(of->high)};
  if (how == HIGH) wide.low = wide.high - (wide.high - wide.low) / 4;
  if (how != ALIKE) return wide;
  double mean = ob_one_digit(of->mean);
  double half = ob_one_digit(of->deviation ? sqrt(3) * of->deviation : fabs(mean) / 2);
  range alike = {mean - half, mean + half};
  if (is_integer || of->low >= 0) alike.low = fmax(alike.low, fmin(wide.low, mean));
  if (is_integer) alike.high = fmin(alike.high, wide.high);
  return alike;
}

static double made_peculiar(double value, const summary *of, ob_random *random) {
  enum { ONE_IN = 8 }; // for each kind of special value
  size_t kind = ob_random_bits(random) % ONE_IN;
  if (kind < OB_COUNT(special_values) && of->has_special[kind]) return special_values[kind];
  return of->has_fractions ? value : round(value);
}

static bool is_peculiar(const ob_sketch *sketch, size_t tensor) {
  summary of = summarise(sketch, tensor);
  bool is = !of.has_fractions;
  for (size_t k = 0; k < OB_COUNT(special_values); k++) is |= of.has_special[k];
  return is && ob_dtype_is_float(sketch->tensors[tensor].dtype);
}

static void replace(ob_sketch *sketch, const ob_sketch *original, size_t tensor, recipe how) {
  summary of = summarise(original, tensor);
  range from = range_for(&sketch->tensors[tensor], &of, how);
  ob_random random = {tensor * RECIPES + how};
  for (size_t s = 0; s < ob_sketch_array_count(sketch, tensor); s++) {
    ob_array old = ob_sketch_array(sketch, tensor, s);
    ob_array noise = ob_array_create(&sketch->arena, old.dtype, &old.shape);
    for (size_t i = 0; i < ob_array_count(&noise); i++) {
      double unit = ob_random_unit(&random);
      if (how == EXTREME) unit = unit < 0.5 ? unit / 4 : 1 - (1 - unit) / 4;
      double value = from.low + unit * (from.high - from.low);
      size_t channels = old.shape.rank ? (size_t)old.shape.dims[old.shape.rank - 1] : 1;
      if (how == GRADED && ob_dtype_is_float(old.dtype))
        value *= 2 * (double)(i % channels + 1) / (double)channels;
      if (how == PECULIAR && ob_dtype_is_float(old.dtype))
        value = made_peculiar(value, &of, &random);
      ob_array_set_real(&noise, i, value);
    }
    ob_sketch_set_array(sketch, tensor, s, noise);
  }
  sketch->sources[tensor] = OB_FROM_NOISE;
}

// A single number, such as an exponent or an epsilon, is rounded with the scales.
static bool is_replaceable(const ob_sketch *sketch, size_t tensor) {
  const ob_tensor *own = &sketch->tensors[tensor];
  return ob_sketch_has_values(sketch, tensor) && sketch->sources[tensor] == OB_FROM_ORIGINAL &&
         ob_shape_count(&own->shape) && !ob_sketch_is_number(sketch, tensor) &&
         ob_sketch_part(sketch, tensor) == OB_PART_DATA;
}

// Once every input is noise, more samples cost no build, and one of them may show a rare fault.
static void add_samples(ob_sketch *sketch) {
  size_t size = sketch->origin->graph->tensor_count * sizeof(ob_array);
  if (sketch->sample_count >= NOISE_SAMPLES || !sketch->input_count) return;
  ob_array **samples = OB_NEW(&sketch->arena, ob_array *, NOISE_SAMPLES);
  for (size_t s = 0; s < NOISE_SAMPLES; s++)
    samples[s] = ob_arena_copy(&sketch->arena, sketch->samples[s % sketch->sample_count], size);
  sketch->samples = samples;
  sketch->sample_count = NOISE_SAMPLES;
}

// Replaces the tensors first..end that still have their own values.
static bool try_noise(ob_reduction *reduction, size_t first, size_t end) {
  recipe last = EXTREME;
  for (size_t t = first; t < end; t++)
    if (is_replaceable(reduction->best, t) && is_peculiar(reduction->best, t)) last = PECULIAR;
  for (recipe how = ALIKE; how <= last; how++) {
    ob_sketch *sketch = ob_sketch_fork(reduction->best);
    if (end - first > 1 && !reduction->is_failure) add_samples(sketch);
    for (size_t t = first; t < end; t++)
      if (is_replaceable(sketch, t)) replace(sketch, reduction->best, t, how);
    if (ob_reduction_try(reduction, sketch)) return true;
  }
  return false;
}

bool ob_reduce_values(ob_reduction *reduction) {
  size_t count = reduction->origin.graph->tensor_count, left = 0;
  for (size_t t = 0; t < count; t++) left += is_replaceable(reduction->best, t);
  if (!left) return false;
  if (try_noise(reduction, 0, count)) return true;
  bool has_replaced = false;
  for (size_t t = 0; left > 1 && t < count; t++)
    if (is_replaceable(reduction->best, t)) has_replaced |= try_noise(reduction, t, t + 1);
  return has_replaced;
}
