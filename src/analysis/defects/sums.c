#include "analysis/defects/sums.h"

#include <string.h>

#include "oracle/activation.h"

typedef enum form { CONVOLUTION, TRANSPOSED, ROWS, MATRICES, POOL, REDUCTION } form;

typedef struct summing_op {
  const char *kind;
  form form;
  ob_statistic statistic;
  int output_axis, first_spatial_axis, input_axis; // of the weights
} summing_op;

static const summing_op ops[] = {
    {"conv_2d", CONVOLUTION, OB_TOTAL, 0, 1, 3},
    {"depthwise_conv_2d", CONVOLUTION, OB_TOTAL, 3, 1, 0},
    {"conv_3d", CONVOLUTION, OB_TOTAL, 4, 0, 3},
    {"transpose_conv", TRANSPOSED, OB_TOTAL, 0, 1, 3},
    {"conv_3d_transpose", TRANSPOSED, OB_TOTAL, 3, 0, 4},
    {"fully_connected", ROWS},
    {"batch_matmul", MATRICES},
    {"average_pool_2d", POOL, OB_AVERAGE},
    {"l2_pool_2d", POOL, OB_ROOT_MEAN_SQUARE},
    {"max_pool_2d", POOL, OB_LARGEST},
    {"sum", REDUCTION, OB_TOTAL},
    {"mean", REDUCTION, OB_AVERAGE},
    {"reduce_max", REDUCTION, OB_LARGEST},
    {"reduce_min", REDUCTION, OB_SMALLEST},
};

static const summing_op *find(const ob_site *site) {
  for (size_t i = 0; i < OB_COUNT(ops); i++)
    if (ob_site_is(site, ops[i].kind)) return &ops[i];
  return NULL;
}

bool ob_site_has_weights(const ob_site *site) {
  const summing_op *op = find(site);
  return op && op->form < POOL;
}

int ob_site_channel_axis(const ob_site *site) {
  const summing_op *op = find(site);
  if (op->form != MATRICES) return op->output_axis;
  int rank = site->inputs[OB_WEIGHTS].array.shape.rank;
  return rank - 1 - (ob_node_integer(&site->node, "adj_y", 0) != 0);
}

static size_t stride_of(const ob_shape *shape, int axis) {
  return ob_shape_span(shape, axis + 1, shape->rank);
}

static bool succeeds(ob_error *error) {
  bool is_success = !error;
  ob_error_destroy(error);
  return is_success;
}

static bool decode_window(const ob_site *site, const summing_op *op, const int64_t *sizes,
                          ob_sums *sums) {
  const ob_shape *input = &sums->input->array.shape;
  ob_error *error;
  if (op->form == TRANSPOSED) {
    ob_result result = {&site->output};
    ob_call call = {&site->node, .inputs = site->inputs, .outputs = &result};
    error = ob_window_decode_transposed(&call, sizes, &site->output.shape.dims[1], &sums->window);
  } else {
    error = ob_window_decode(&site->node, input, sizes, &sums->window);
  }
  if (!succeeds(error)) return false;
  double taps = 1;
  for (int a = 0; a < OB_WINDOW_AXES; a++) taps *= (double)sums->window.axes[a].size;
  if (taps > 1 << 24) return false;
  sums->has_window = true;
  sums->taps = (size_t)taps;
  sums->row_stride = (size_t)input->dims[input->rank - 1];
  sums->shape = ob_window_output_shape(&sums->window, input, (int64_t)sums->outputs);
  return true;
}

static bool decode_convolution(const ob_site *site, const summing_op *op, ob_sums *sums) {
  const ob_shape *input = &sums->input->array.shape,
                 *weights = &site->inputs[OB_WEIGHTS].array.shape;
  if (input->rank < 4 || weights->rank != input->rank) return false;
  sums->channels = (size_t)weights->dims[op->input_axis];
  sums->outputs = (size_t)weights->dims[op->output_axis];
  sums->groups = (size_t)input->dims[input->rank - 1] / sums->channels;
  sums->weight_strides.output = stride_of(weights, op->output_axis);
  sums->weight_strides.tap = stride_of(weights, op->first_spatial_axis + input->rank - 3);
  sums->weight_strides.channel = stride_of(weights, op->input_axis);
  return sums->groups && sums->outputs % sums->groups == 0 &&
         decode_window(site, op, &weights->dims[op->first_spatial_axis], sums);
}

static bool decode_pool(const ob_site *site, const summing_op *op, ob_sums *sums) {
  const ob_shape *input = &sums->input->array.shape;
  if (input->rank != 4) return false;
  int64_t sizes[] = {ob_node_integer_at(&site->node, "window", 0, 0),
                     ob_node_integer_at(&site->node, "window", 1, 0)};
  sums->outputs = sums->groups = (size_t)input->dims[3];
  return decode_window(site, op, sizes, sums);
}

static bool decode_product(const ob_site *site, const summing_op *op, ob_sums *sums) {
  const ob_shape *input = &sums->input->array.shape,
                 *weights = &site->inputs[OB_WEIGHTS].array.shape;
  int axis = ob_site_channel_axis(site), other = 2 * weights->rank - 3 - axis;
  if (weights->rank < 2) return false;
  sums->outputs = (size_t)weights->dims[axis];
  sums->row_stride = sums->channels = (size_t)weights->dims[other];
  sums->weight_strides.output = stride_of(weights, axis);
  sums->weight_strides.channel = stride_of(weights, other);
  sums->shape = site->shape;
  if (op->form == ROWS)
    return ob_shape_count(input) / sums->channels * sums->outputs == ob_shape_count(&site->shape);
  bool is_adjoint = ob_node_integer(&site->node, "adj_x", 0) != 0;
  int rank = site->shape.rank;
  if (input->rank < 2 || input->rank > rank || weights->rank > rank) return false;
  sums->is_batched = true;
  if (is_adjoint) {
    sums->row_stride = 1;
    sums->channel_stride = (size_t)input->dims[input->rank - 1];
  }
  return (size_t)input->dims[input->rank - 1 - is_adjoint] == sums->channels &&
         input->dims[input->rank - 2 + is_adjoint] == site->shape.dims[rank - 2] &&
         (size_t)site->shape.dims[rank - 1] == sums->outputs;
}

// The offset of element `index` among those that differ only along `axes`.
static size_t offset_along(const ob_shape *shape, unsigned axes, size_t index) {
  size_t offset = 0, stride = 1;
  for (int axis = shape->rank - 1; axis >= 0; stride *= (size_t)shape->dims[axis--]) {
    if (!(axes >> axis & 1)) continue;
    offset += index % (size_t)shape->dims[axis] * stride;
    index /= (size_t)shape->dims[axis];
  }
  return offset;
}

static bool decode_reduction(const ob_site *site, ob_sums *sums) {
  const ob_shape *input = &sums->input->array.shape;
  const ob_array *axes = &site->inputs[1].array;
  for (size_t i = 0; i < ob_array_count(axes); i++) {
    int axis;
    if (!succeeds(ob_resolve_axis(ob_array_integer(axes, i), input->rank, &axis))) return false;
    if (!(sums->reduced_axes >> axis & 1)) sums->taps *= (size_t)input->dims[axis];
    sums->reduced_axes |= 1U << axis;
  }
  sums->offsets = OB_NEW(site->arena, size_t, sums->taps);
  for (size_t t = 0; t < sums->taps; t++)
    sums->offsets[t] = offset_along(input, sums->reduced_axes, t);
  sums->shape = site->shape;
  return ob_shape_count(input) == sums->taps * ob_shape_count(&site->shape);
}

static bool has_plain_parameters(const ob_site *site, const ob_sums *sums) {
  ob_activation activation;
  if (!succeeds(ob_activation_of(&site->node, &activation)) || activation.is_tanh) return false;
  if (sums->input->quant.count > 1 || site->output.quant.count > 1) return false;
  if (!ob_array_count(&sums->input->array)) return false;
  if (!sums->weights) return true;
  const ob_quant *quant = &sums->weights->quant;
  return ob_array_count(&sums->weights->array) &&
         (quant->count <= 1 || (!quant->block_size && quant->axis == ob_site_channel_axis(site)));
}

ob_sums *ob_sums_decode(const ob_site *site) {
  const summing_op *op = find(site);
  if (!op) return NULL;
  ob_sums *sums = OB_NEW(site->arena, ob_sums, 1);
  *sums = (ob_sums){op->statistic, &site->inputs[0], .taps = 1,          .channels = 1,
                    .outputs = 1,  .groups = 1,      .channel_stride = 1};
  if (op->form < POOL) sums->weights = &site->inputs[OB_WEIGHTS];
  if (op->form < MATRICES && site->node.input_count > OB_BIAS && site->inputs[OB_BIAS].array.data)
    sums->bias = &site->inputs[OB_BIAS];
  if (!has_plain_parameters(site, sums)) return NULL;
  bool is_decoded = op->form == REDUCTION ? decode_reduction(site, sums)
                    : op->form == POOL    ? decode_pool(site, op, sums)
                    : op->form >= ROWS    ? decode_product(site, op, sums)
                                          : decode_convolution(site, op, sums);
  if (!is_decoded || (sums->bias && ob_array_count(&sums->bias->array) != sums->outputs))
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
  else if (array->dtype == OB_FLOAT32)
    for (size_t i = 0; i < count; i++) out_values[i] = floats[first + i * stride];
  else
    for (size_t i = 0; i < count; i++)
      out_values[i] = ob_array_real(array, first + i * stride) - zero;
}

// The input pixel that a tap of an output pixel reads, batches included; -1 in the padding.
static int64_t pixel_of(const ob_window *window, int64_t output, int64_t tap) {
  int64_t pixel = 0, span = 1;
  for (int a = OB_WINDOW_AXES - 1; a >= 0; a--) {
    const ob_window_axis *axis = &window->axes[a];
    if (axis->input == 1 && axis->output == 1 && axis->size == 1 && axis->pad == 0) continue;
    int64_t place = output % axis->output, offset = tap % axis->size * axis->dilation - axis->pad;
    if (window->is_transposed && (place - offset) % axis->stride != 0) return -1;
    int64_t at =
        window->is_transposed ? (place - offset) / axis->stride : place * axis->stride + offset;
    if (at < 0 || at >= axis->input) return -1;
    pixel += at * span;
    span *= axis->input;
    output /= axis->output;
    tap /= axis->size;
  }
  return pixel + output * span;
}

// The first element of the matrix that an operand contributes to a batch of the result.
static size_t matrix_start(const ob_shape *operand, const ob_shape *result, size_t batch) {
  size_t start = 0;
  for (int axis = operand->rank - 3; axis >= 0; axis--) {
    size_t length = (size_t)result->dims[result->rank - operand->rank + axis];
    start += batch % length % (size_t)operand->dims[axis] * stride_of(operand, axis);
    batch /= length;
  }
  return start;
}

static void gather_parameters(ob_sums *sums, size_t channel) {
  sums->unit = ob_scale(&sums->input->quant);
  const ob_quant *quant = sums->weights ? &sums->weights->quant : NULL;
  if (quant && quant->count) {
    sums->unit *= quant->scales[channel % quant->count];
    sums->weight_zero = (double)quant->zero_points[channel % quant->count];
  }
  sums->addend = sums->bias ? ob_array_real(&sums->bias->array, channel) : 0;
  if (sums->bias && ob_dtype_is_float(sums->bias->array.dtype)) sums->addend /= sums->unit;
}

void ob_sums_gather(ob_sums *sums, size_t index) {
  const ob_array *input = &sums->input->array;
  size_t channel = index % sums->outputs, row = index / sums->outputs;
  gather_parameters(sums, channel);
  size_t start = channel / (sums->outputs / sums->groups) * sums->channels;
  size_t weight_start = channel * sums->weight_strides.output;
  if (sums->offsets) {
    start = offset_along(&input->shape, ~sums->reduced_axes, index);
  } else if (sums->is_batched) {
    size_t rows = (size_t)sums->shape.dims[sums->shape.rank - 2];
    start = matrix_start(&input->shape, &sums->shape, row / rows);
    weight_start += matrix_start(&sums->weights->array.shape, &sums->shape, row / rows);
    row %= rows;
  }
  sums->inside_count = 0;
  for (size_t tap = 0, term = 0; tap < sums->taps; tap++, term += sums->channels) {
    int64_t pixel =
        sums->has_window ? pixel_of(&sums->window, (int64_t)row, (int64_t)tap) : (int64_t)row;
    size_t first = start + (sums->offsets ? sums->offsets[tap] : (size_t)pixel * sums->row_stride);
    if (pixel >= 0)
      read_run(input, first, sums->channel_stride, sums->channels,
               (double)ob_zero_point(&sums->input->quant), &sums->values[term]);
    else
      memset(&sums->values[term], 0, sums->channels * sizeof(double));
    memset(&sums->is_inside[term], pixel >= 0, sums->channels);
    sums->inside_count += pixel >= 0 ? sums->channels : 0;
    if (sums->weights)
      read_run(&sums->weights->array, weight_start + tap * sums->weight_strides.tap,
               sums->weight_strides.channel, sums->channels, sums->weight_zero,
               &sums->factors[term]);
  }
}

void ob_subtotal_add(const ob_sums *sums, size_t term, ob_subtotal *subtotal) {
  if (!sums->is_inside[term]) return;
  double value = sums->values[term];
  if (sums->statistic == OB_LARGEST || sums->statistic == OB_SMALLEST) {
    if (!subtotal->count || (value > subtotal->total) == (sums->statistic == OB_LARGEST))
      subtotal->total = value;
  } else {
    value *= sums->statistic == OB_ROOT_MEAN_SQUARE ? value : sums->factors[term];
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

ob_interval ob_sums_interval(const ob_site *site, const ob_sums *sums, ob_subtotal subtotal) {
  if (sums->statistic == OB_AVERAGE || sums->statistic == OB_ROOT_MEAN_SQUARE) {
    double divisor = subtotal.count ? (double)subtotal.count : 1;
    subtotal.total /= divisor;
    subtotal.magnitude /= divisor;
  }
  if (sums->statistic == OB_ROOT_MEAN_SQUARE)
    subtotal.total = subtotal.magnitude = sqrt(subtotal.total);
  ob_interval interval = ob_site_interval(site, (subtotal.total + sums->addend) * sums->unit,
                                          (subtotal.magnitude + fabs(sums->addend)) * sums->unit,
                                          (double)sums->depth + 5);
  return site->is_unclamped ? interval : ob_site_activated(site, interval);
}

bool ob_site_sum_with(ob_site *site, ob_interval (*compute)(ob_site *site, size_t index)) {
  site->context = ob_sums_decode(site);
  site->compute = compute;
  return site->context != NULL;
}
