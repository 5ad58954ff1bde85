#include "analysis/defects/sums.h"

#include <string.h>

#include "oracle/activation.h"
#include "oracle/simulated.h"

typedef struct reduction {
  const char *kind;
  ob_statistic statistic;
  double power;
} reduction;

static const reduction reductions[] = {
    {"sum", OB_TOTAL},
    {"mean", OB_AVERAGE},
    {"reduce_max", OB_LARGEST},
    {"reduce_min", OB_SMALLEST},
    {"reduce_l1", OB_POWER_NORM, 1},
    {"reduce_l2", OB_POWER_NORM, 2},
};

bool ob_site_has_weights(const ob_site *site) {
  return ob_kind_has_weights(site->node.kind);
}

int ob_site_channel_axis(const ob_site *site) {
  return ob_node_integer(&site->node, "channels_first", 0) ? 1 : site->shape.rank - 1;
}

static bool succeeds(ob_error *error) {
  bool is_success = !error;
  ob_error_destroy(error);
  return is_success;
}

static bool has_plain_weights(const ob_geometry *op) {
  const ob_quant *quant = &op->weights->quant;
  return ob_array_count(&op->weights->array) &&
         (quant->count <= 1 || (!quant->block_size && quant->axis == op->weight_channel_axis));
}

static bool decode_geometry(const ob_site *site, ob_sums *sums) {
  static const ob_statistic of_pool[] = {[OB_POOL_MEAN] = OB_AVERAGE,
                                         [OB_POOL_MAXIMUM] = OB_LARGEST,
                                         [OB_POOL_ROOT_MEAN_SQUARE] = OB_ROOT_MEAN_SQUARE,
                                         [OB_POOL_NORM] = OB_POWER_NORM};
  ob_geometry *op = &sums->geometry;
  if (!succeeds(ob_geometry_decode(&site->node, site->inputs, site->node.input_count,
                                   &site->output.shape, site->arena, op)) ||
      (op->weights && !has_plain_weights(op)) || !ob_shape_count(&op->output_shape))
    return false;
  double taps = 1;
  for (int a = 0; a < OB_WINDOW_AXES; a++) taps *= (double)op->contraction.window.axes[a].size;
  if (taps > 1 << 24) return false;
  sums->statistic = op->weights ? OB_TOTAL : of_pool[op->pooling];
  sums->power = op->power;
  sums->weights = op->weights;
  sums->shape = op->output_shape;
  sums->taps = (size_t)taps;
  sums->channels = op->contraction.group_inputs;
  sums->has_window = op->spatial_rank > 0;
  sums->window = op->contraction.window;
  if (op->bias) sums->bias = ob_bias_of(site->arena, op);
  return true;
}

// The offset of element `index` among those that differ only along `axes`.
static size_t offset_along(const ob_shape *shape, unsigned axes, size_t index) {
  size_t offset = 0, stride = 1;
  for (int axis = shape->rank - 1; axis >= 0 && axis < OB_MAX_RANK;
       stride *= (size_t)shape->dims[axis--]) {
    if (!(axes >> axis & 1)) continue;
    offset += index % (size_t)shape->dims[axis] * stride;
    index /= (size_t)shape->dims[axis];
  }
  return offset;
}

static bool decode_reduction(const ob_site *site, ob_sums *sums) {
  const reduction *op = reductions;
  while (op < reductions + OB_COUNT(reductions) && !ob_site_is(site, op->kind)) op++;
  if (op == reductions + OB_COUNT(reductions)) return false;
  sums->statistic = op->statistic;
  sums->power = op->power;
  const ob_shape *input = &sums->input->array.shape;
  const ob_array *axes = &site->inputs[1].array;
  for (size_t i = 0; axes->data && i < ob_array_count(axes); i++) {
    int axis;
    if (!succeeds(ob_resolve_axis(ob_array_integer(axes, i), input->rank, &axis))) return false;
    sums->reduced_axes |= 1U << axis;
  }
  if (!sums->reduced_axes && ob_shape_count(&site->shape) == 1) sums->reduced_axes = ~0U;
  for (int axis = 0; axis < input->rank; axis++)
    if (sums->reduced_axes >> axis & 1) sums->taps *= (size_t)input->dims[axis];
  sums->offsets = OB_NEW(site->arena, size_t, sums->taps);
  for (size_t t = 0; t < sums->taps; t++)
    sums->offsets[t] = offset_along(input, sums->reduced_axes, t);
  sums->shape = site->shape;
  return ob_shape_count(input) == sums->taps * ob_shape_count(&site->shape);
}

static bool has_plain_parameters(const ob_site *site) {
  ob_activation activation;
  const ob_operand *input = &site->inputs[0];
  return site->target == 0 && input->array.data && ob_array_count(&input->array) &&
         input->quant.count <= 1 && site->output.quant.count <= 1 &&
         succeeds(ob_activation_of(&site->node, &activation)) && !activation.is_tanh &&
         !ob_node_attribute(&site->node, "curve");
}

ob_sums *ob_sums_decode(const ob_site *site) {
  if (!has_plain_parameters(site)) return NULL;
  ob_sums *sums = OB_NEW(site->arena, ob_sums, 1);
  *sums = (ob_sums){.input = &site->inputs[0], .taps = 1, .channels = 1};
  if (!(ob_kind_has_geometry(site->node.kind) ? decode_geometry : decode_reduction)(site, sums))
    return NULL;
  sums->depth = sums->taps * sums->channels;
  sums->values = OB_NEW(site->arena, double, sums->depth);
  sums->factors = OB_NEW(site->arena, double, sums->depth);
  sums->is_inside = OB_NEW(site->arena, bool, sums->depth);
  for (size_t i = 0; i < sums->depth; i++) sums->factors[i] = 1;
  return sums;
}

static void read_run(const ob_array *array, size_t first, size_t stride, size_t count, double zero,
                     double *out_values) {
  const int8_t *bytes = array->data;
  const float *floats = array->data;
  if (array->dtype == OB_INT8)
    for (size_t i = 0; i < count; i++) out_values[i] = bytes[first + i * stride] - zero;
  else if (array->dtype == OB_UINT8)
    for (size_t i = 0; i < count; i++) out_values[i] = (uint8_t)bytes[first + i * stride] - zero;
  else if (array->dtype == OB_FLOAT32)
    for (size_t i = 0; i < count; i++) out_values[i] = floats[first + i * stride];
  else
    for (size_t i = 0; i < count; i++)
      out_values[i] = ob_array_real(array, first + i * stride) - zero;
}

enum { IN_PADDING = -1, OUTSIDE = -2 };

// The input pixel that a tap of an output pixel reads.
static int64_t pixel_of(const ob_window *window, int64_t output, int64_t tap) {
  int64_t pixel = 0, span = 1;
  bool is_padding = false;
  for (int a = OB_WINDOW_AXES - 1; a >= 0; a--) {
    const ob_window_axis *axis = &window->axes[a];
    if (axis->input == 1 && axis->output == 1 && axis->size == 1 && axis->pad == 0) continue;
    int64_t place = output % axis->output, offset = tap % axis->size * axis->dilation - axis->pad;
    if (window->is_transposed && (place - offset) % axis->stride != 0) return OUTSIDE;
    int64_t at =
        window->is_transposed ? (place - offset) / axis->stride : place * axis->stride + offset;
    if (at >= axis->input + axis->pad_after) return OUTSIDE;
    is_padding |= at < 0 || at >= axis->input;
    if (!is_padding) pixel += at * span;
    span *= axis->input;
    output /= axis->output;
    tap /= axis->size;
  }
  return is_padding ? IN_PADDING : pixel;
}

static void gather_parameters(ob_sums *sums, size_t index, ob_place place) {
  const ob_geometry *op = &sums->geometry;
  const ob_quant *quant = &sums->weights->quant;
  sums->channel = place.channel;
  sums->unit = ob_accumulator_unit(op, place.channel);
  if (quant->count) sums->weight_zero = (double)quant->zero_points[place.channel % quant->count];
  size_t entry = place.pixel * ob_contraction_channels(&op->contraction) + place.channel;
  double addend = op->bias ? sums->bias.reals[entry % sums->bias.period] : 0;
  if (op->residual) addend += ob_array_real(&op->residual->array, index);
  sums->addend = sums->unit != 0 ? addend / sums->unit : 0;
}

static void gather_reduction(ob_sums *sums, size_t index, double zero) {
  const ob_array *input = &sums->input->array;
  size_t start = offset_along(&input->shape, ~sums->reduced_axes, index);
  for (size_t term = 0; term < sums->depth; term++)
    read_run(input, start + sums->offsets[term], 1, 1, zero, &sums->values[term]);
  memset(sums->is_inside, true, sums->depth);
  sums->inside_count = sums->depth;
}

void ob_sums_gather(ob_sums *sums, size_t index) {
  double zero = (double)ob_zero_point(&sums->input->quant);
  sums->unit = ob_scale(&sums->input->quant);
  if (sums->offsets) {
    gather_reduction(sums, index, zero);
    return;
  }
  const ob_geometry *op = &sums->geometry;
  const ob_contraction *shape = &op->contraction;
  ob_place place = ob_geometry_locate(op, index);
  if (sums->weights) gather_parameters(sums, index, place);
  size_t start = ob_geometry_input_index(
      op, (ob_place){place.batch, 0, place.channel / shape->group_outputs * sums->channels});
  size_t filter = sums->weights ? ob_geometry_weight_index(op, place, 0, 0) : 0;
  sums->inside_count = 0;
  for (size_t tap = 0, term = 0; tap < sums->taps; tap++, term += sums->channels) {
    int64_t pixel = pixel_of(&sums->window, (int64_t)place.pixel, (int64_t)tap);
    if (pixel >= 0)
      read_run(&sums->input->array, start + (size_t)pixel * shape->input_strides.pixel,
               shape->input_strides.channel, sums->channels, zero, &sums->values[term]);
    else
      memset(&sums->values[term], 0, sums->channels * sizeof(double));
    bool counts = pixel >= 0 || (pixel == IN_PADDING && op->counts_padding);
    memset(&sums->is_inside[term], counts, sums->channels);
    sums->inside_count += counts ? sums->channels : 0;
    if (sums->weights)
      read_run(&sums->weights->array, filter + tap * shape->weight_strides.tap,
               shape->weight_strides.input, sums->channels, sums->weight_zero,
               &sums->factors[term]);
  }
}

size_t ob_sums_weight_tap(const ob_sums *sums, size_t index) {
  return sums->taps > 1 ? index / sums->geometry.contraction.weight_strides.tap % sums->taps : 0;
}

size_t ob_sums_weight_channel(const ob_sums *sums, size_t index) {
  return index / sums->geometry.contraction.weight_strides.input % sums->channels;
}

void ob_sums_drop_weight(const ob_sums *sums, ob_array *weights, size_t index) {
  const ob_quant *quant = &sums->weights->quant;
  int64_t zero =
      quant->count ? quant->zero_points[ob_quant_channel(quant, &weights->shape, index)] : 0;
  ob_array_set_real(weights, index, (double)zero);
}

void ob_subtotal_add(const ob_sums *sums, size_t term, ob_subtotal *subtotal) {
  if (!sums->is_inside[term]) return;
  double value = sums->values[term];
  if (sums->statistic == OB_LARGEST || sums->statistic == OB_SMALLEST) {
    if (!subtotal->count || (value > subtotal->total) == (sums->statistic == OB_LARGEST))
      subtotal->total = value;
  } else {
    value = sums->statistic == OB_POWER_NORM
                ? pow(fabs(value), sums->power)
                : value * (sums->statistic == OB_ROOT_MEAN_SQUARE ? value : sums->factors[term]);
    subtotal->total += value;
    subtotal->magnitude += fabs(value);
  }
  subtotal->count++;
}

ob_subtotal ob_subtotal_all(const ob_sums *sums) {
  ob_subtotal subtotal = {0};
  for (size_t term = 0; term < sums->depth; term++) ob_subtotal_add(sums, term, &subtotal);
  return subtotal;
}

// What a vendor's unknown quantisation adds to the radius, in stored units.
static double doubt_of(const ob_site *site, const ob_sums *sums, ob_subtotal subtotal) {
  double squares = 0, value = (subtotal.total + sums->addend) * sums->unit;
  for (size_t term = 0; term < sums->depth; term++)
    squares += sums->values[term] * sums->values[term];
  double norm = sqrt(squares) * ob_scale(&sums->input->quant);
  return ob_simulated_doubt(&site->node, sums->channel, norm, value) /
         ob_scale(&site->output.quant);
}

ob_interval ob_sums_interval(const ob_site *site, const ob_sums *sums, ob_subtotal subtotal) {
  if (ob_sums_divide(sums)) {
    double divisor = subtotal.count ? (double)subtotal.count : 1;
    subtotal.total /= divisor;
    subtotal.magnitude /= divisor;
  }
  if (sums->statistic == OB_ROOT_MEAN_SQUARE)
    subtotal.total = subtotal.magnitude = sqrt(subtotal.total);
  if (sums->statistic == OB_POWER_NORM)
    subtotal.total = subtotal.magnitude = pow(subtotal.total, 1 / sums->power);
  ob_interval interval = ob_site_interval(
      site, (subtotal.total + sums->addend) * sums->unit,
      (subtotal.magnitude + fabs(sums->addend)) * fabs(sums->unit), (double)sums->depth + 5);
  if (ob_node_is_simulated(&site->node)) interval.radius += doubt_of(site, sums, subtotal);
  return site->is_unclamped ? interval : ob_site_activated(site, interval);
}

bool ob_site_sum_with(ob_site *site, ob_interval (*compute)(ob_site *site, size_t index)) {
  site->context = ob_sums_decode(site);
  site->compute = compute;
  return site->context != NULL;
}
