// A convolution whose taps are moved by offsets, and read between pixels. Channels are first.
#include <math.h>

#include "oracle/linear/weighted.h"

enum { OFFSETS = 3, MASK = 4, CORNERS = 1 << OB_WINDOW_AXES, SAMPLING_ROUNDINGS = 16 };

// The pixels around one place that lie in the image.
typedef struct sample {
  size_t count, pixels[CORNERS];
  double shares[CORNERS];
  double reach; // the place moves by one rounding of this
} sample;

// `offsets` has one value per spatial axis, `stride` apart.
static sample sample_at(const ob_geometry *op, size_t pixel, size_t tap, const double *offsets,
                        size_t stride) {
  const ob_window *window = &op->contraction.window;
  int first_axis = OB_WINDOW_AXES - op->spatial_rank;
  int64_t low[OB_WINDOW_AXES];
  double fractions[OB_WINDOW_AXES] = {0};
  sample made = {0};
  ob_window_tap(window, pixel, tap, low);
  for (int a = first_axis; a < OB_WINDOW_AXES; a++, offsets += stride) {
    double place = (double)low[a] + *offsets;
    if (!(fabs(place) < 0x1p32)) return made;
    low[a] = (int64_t)floor(place);
    fractions[a] = place - floor(place);
    made.reach += fabs(place) + fabs(*offsets) + 1;
  }
  for (unsigned corner = 0; corner < CORNERS; corner++) {
    int64_t at[OB_WINDOW_AXES];
    double share = 1;
    for (int a = 0; a < OB_WINDOW_AXES; a++) {
      at[a] = low[a] + (corner >> a & 1);
      share *= corner >> a & 1 ? fractions[a] : 1 - fractions[a];
    }
    if (ob_window_pixel(window, at, &made.pixels[made.count])) made.shares[made.count++] = share;
  }
  return made;
}

// Fills columns of [batch][channel][tap][output pixel].
static void gather(ob_call *call, const ob_geometry *op, size_t taps, size_t offset_groups,
                   double *columns, double *magnitudes) {
  const ob_contraction *shape = &op->contraction;
  const ob_operand *masked = ob_call_optional(call, MASK);
  const double *input = ob_call_reals(call, op->input),
               *offsets = ob_call_reals(call, &call->inputs[OFFSETS]);
  const double *mask = masked ? ob_call_reals(call, masked) : NULL;
  size_t pixels = ob_window_output_count(&shape->window),
         image = ob_window_input_count(&shape->window);
  size_t channels = shape->groups * shape->group_inputs / offset_groups;
  double per_term = 1 / (double)(ob_contraction_depth(shape) + 2);
  for (size_t i = 0; i < shape->batches * offset_groups * taps * pixels; i++) {
    size_t pixel = i % pixels, tap = i / pixels % taps, first = i / pixels / taps * channels;
    sample around =
        sample_at(op, pixel, tap, offsets + (i - pixel) * (size_t)op->spatial_rank + pixel, pixels);
    double factor = mask ? mask[i] : 1, own = (around.reach + SAMPLING_ROUNDINGS) * per_term;
    for (size_t c = first; c < first + channels; c++)
      for (size_t k = 0, at = (c * taps + tap) * pixels + pixel; k < around.count; k++) {
        double value = input[c * image + around.pixels[k]] * factor;
        columns[at] += around.shares[k] * value;
        magnitudes[at] += (around.shares[k] + own) * fabs(value);
      }
  }
}

static bool fits(const ob_operand *operand, const ob_geometry *op, double channels) {
  const ob_shape *given = &operand->array.shape;
  ob_shape wanted = op->output_shape;
  wanted.dims[1] = given->dims[1];
  return ob_dtype_is_float(operand->array.dtype) && ob_shape_equal(given, &wanted) &&
         (double)given->dims[1] == channels;
}

// Operands: input, weights, bias, offsets, mask.
static ob_error *compute_deformable_conv(ob_call *call) {
  OB_REQUIRE(call->input_count > OFFSETS, "it has no offsets");
  ob_geometry op;
  OB_TRY(ob_geometry_as("conv_2d", call, call->inputs, OFFSETS, &op));
  OB_TRY(ob_weighted_check(&op));
  ob_contraction *shape = &op.contraction;
  size_t taps = ob_contraction_depth(shape) / shape->group_inputs,
         channels = shape->groups * shape->group_inputs;
  int64_t offset_groups = ob_node_integer(call->node, "offset_group", 1);
  const ob_operand *offsets = ob_call_optional(call, OFFSETS), *mask = ob_call_optional(call, MASK);
  double moved_taps = (double)offset_groups * (double)taps;
  OB_REQUIRE(shape->window.channels_first && offset_groups > 0 &&
                 channels % (size_t)offset_groups == 0 && offsets &&
                 fits(offsets, &op, moved_taps * op.spatial_rank) &&
                 (!mask || fits(mask, &op, moved_taps)),
             "the offsets or the mask don't fit the window");
  size_t pixels = ob_window_output_count(&shape->window);
  ob_shape sampled = {4,
                      {(int64_t)shape->batches, (int64_t)channels, (int64_t)taps, (int64_t)pixels}};
  OB_TRY(ob_shape_check(&sampled));
  double *columns = OB_NEW(call->arena, double, ob_shape_count(&sampled));
  double *magnitudes = OB_NEW(call->arena, double, ob_shape_count(&sampled));
  gather(call, &op, taps, (size_t)offset_groups, columns, magnitudes);

  shape->window = ob_window_of_rows((int64_t)pixels);
  shape->window.channels_first = true;
  shape->group_inputs *= taps;
  shape->input_strides.channel = pixels;
  shape->weight_strides.input = 1;
  return ob_weighted_real(
      call, &op, &(ob_real_operands){columns, ob_weighted_weights(call->arena, &op), magnitudes});
}

const ob_op ob_deformable_ops[] = {
    {"deformable_conv", compute_deformable_conv, 2, 1, OB_ACCUMULATION_ORDER},
    {0},
};
