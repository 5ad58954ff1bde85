#include "oracle/linear/winograd.h"

#include <math.h>
#include <string.h>

#include "oracle/bounds.h"
#include "oracle/fixed_point.h"
#include "oracle/linear/curves.h"
#include "oracle/linear/layout.h"

enum { WINDOW = 3, TILE_OUTPUTS = 4, TILE_INPUTS = 6, TRANSFORM_ROUNDINGS = 8 };

// Outputs are bounded four by four, whatever the backend's own tiles are.
typedef struct tiling {
  int64_t margin; // how far past the 6x6 inputs of those outputs its tiles can reach
  // Along one axis, output i has the variance sum over points p of A[i][p]^2 |G[p]|^2 |B[p]|^2 / 3,
  // relative to a direct product's.
  double gains[TILE_OUTPUTS];
} tiling;

// The points 0, +-1, +-2 give 3, 3, 6, 31, and 0, +-1, +-1/2 the reverse. Better points, and tiles
// of two outputs, stay below both.
static const tiling up_to_four = {0, {31, 6, 6, 31}};

// Tiles of six outputs, which are of no use below float32, start anywhere.
static const tiling up_to_six = {5, {64, 64, 64, 64}};

bool ob_winograd_suits(const ob_geometry *op) {
  const ob_window_axis *axes = op->contraction.window.axes;
  bool suits = op->form <= OB_FORM_DEPTHWISE && op->output_shape.rank == 4 &&
               ob_shape_count(&op->output_shape) > 0;
  for (int a = 1; a < OB_WINDOW_AXES; a++)
    suits &= axes[a].size == WINDOW && axes[a].stride == 1 && axes[a].dilation == 1;
  return suits;
}

static size_t tiles_along(const ob_window_axis *axis) {
  return ((size_t)axis->output + TILE_OUTPUTS - 1) / TILE_OUTPUTS;
}

typedef struct span {
  size_t first, end;
} span;

static span inputs_of(const ob_window_axis *axis, size_t tile, int64_t margin) {
  int64_t start = (int64_t)tile * TILE_OUTPUTS - axis->pad;
  return (span){(size_t)ob_clamp(start - margin, 0, axis->input),
                (size_t)ob_clamp(start + TILE_INPUTS + margin, 0, axis->input)};
}

// Per channel, the mean square of a tile's inputs. The transforms weigh one pixel up to twelve
// times the average, which counts where a few pixels stand out.
static void tile_energy(const ob_contraction *shape, const double *image, size_t tile,
                        int64_t margin, double *out_energy) {
  const ob_window_axis *across = &shape->window.axes[2];
  span rows = inputs_of(&shape->window.axes[1], tile / tiles_along(across), margin);
  span columns = inputs_of(across, tile % tiles_along(across), margin);
  size_t channels = shape->groups * shape->group_inputs;
  for (size_t c = 0; c < channels; c++) {
    double sum = 0, largest = 0;
    for (size_t y = rows.first; y < rows.end; y++)
      for (size_t x = columns.first; x < columns.end; x++) {
        double value = image[(y * (size_t)across->input + x) * channels + c];
        sum += value * value;
        largest = value * value > largest ? value * value : largest;
      }
    double mean = sum / (TILE_INPUTS * TILE_INPUTS);
    out_energy[c] = mean < largest / 3 ? largest / 3 : mean > largest ? largest : mean;
  }
}

// Per output and input of its group, the sum of the squared weights.
static double *filter_energies(ob_arena *arena, const ob_contraction *shape,
                               const double *weights) {
  size_t inputs = shape->group_inputs, count = ob_contraction_channels(shape) * inputs;
  double *energies = OB_NEW(arena, double, count);
  for (size_t i = 0; i < count; i++)
    for (size_t tap = 0; tap < (size_t)WINDOW * WINDOW; tap++) {
      double weight =
          weights[i / inputs * shape->weight_strides.output + tap * shape->weight_strides.tap +
                  i % inputs * shape->weight_strides.input];
      energies[i] += weight * weight;
    }
  return energies;
}

// Per tile and output channel, the sum over input channels of the two energies' product.
static double *squared_products(ob_arena *arena, const ob_contraction *shape, size_t tiles,
                                int64_t margin, const ob_real_operands *operands) {
  size_t channels = shape->groups * shape->group_inputs, all_tiles = shape->batches * tiles;
  size_t energy_count = all_tiles * channels,
         sum_count = all_tiles * ob_contraction_channels(shape);
  double *energies = OB_NEW(arena, double, energy_count), *sums = OB_NEW(arena, double, sum_count);
  size_t image_size = ob_window_input_count(&shape->window) * channels;
  for (size_t t = 0; t < all_tiles; t++)
    tile_energy(shape, operands->input + t / tiles * image_size, t % tiles, margin,
                energies + t * channels);
  ob_contraction product = *shape;
  product.window = ob_window_of_rows((int64_t)tiles);
  product.weight_strides.output = shape->group_inputs;
  product.weight_strides.input = 1;
  ob_contract(&product, &ob_real_kernels, energies,
              filter_energies(arena, shape, operands->weights), sums);
  return sums;
}

static void add_variances(const ob_contraction *shape, const tiling *tiled,
                          const ob_real_operands *operands, double *variances) {
  const ob_window_axis *rows = &shape->window.axes[1], *columns = &shape->window.axes[2];
  size_t tiles = tiles_along(rows) * tiles_along(columns), outputs = ob_contraction_channels(shape);
  ob_arena scratch = {0};
  const double *products = squared_products(&scratch, shape, tiles, tiled->margin, operands);
  // A running total over the channels holds half of them on average.
  double roundings = ((double)shape->group_inputs / 2 + TRANSFORM_ROUNDINGS) / 3;
  for (size_t batch = 0; batch < shape->batches; batch++)
    for (size_t y = 0; y < (size_t)rows->output; y++)
      for (size_t x = 0; x < (size_t)columns->output; x++, variances += outputs) {
        size_t tile = batch * tiles + y / TILE_OUTPUTS * tiles_along(columns) + x / TILE_OUTPUTS;
        double gain = tiled->gains[y % TILE_OUTPUTS] * tiled->gains[x % TILE_OUTPUTS] * roundings;
        for (size_t o = 0; o < outputs; o++) variances[o] += gain * products[tile * outputs + o];
      }
  ob_arena_clear(&scratch);
}

void ob_winograd_add_variances(const ob_geometry *op, const double *input, const double *weights,
                               double *variances) {
  add_variances(&op->contraction, &up_to_four, &(ob_real_operands){input, weights}, variances);
}

typedef struct winograd_memo {
  ob_geometry op;
  ob_real_operands operands;
  ob_result definition;
} winograd_memo;

// With few channels one product can be far above the variance's average, hence twice the margin.
static ob_error *apply_winograd(ob_call *call, const ob_rule *rule) {
  (void)rule;
  const winograd_memo *memo = call->memo;
  OB_TRY(ob_result_real(call, 0, &memo->op.output_shape));
  ob_result *result = &call->outputs[0];
  size_t count = ob_array_count(&result->array);
  memcpy(result->reals, memo->definition.reals, count * sizeof(double));
  memcpy(result->error_scale, memo->definition.error_scale, count * sizeof(double));
  result->terms = memo->definition.terms;
  double *slack = ob_result_slack(call, 0), unit = 2 * OB_DEVIATIONS * ob_float_roundoff(&ob_fp32);
  const ob_contraction *layout = &memo->op.contraction;
  ob_contraction turned = ob_contraction_channels_last(layout);
  ob_real_operands operands = memo->operands;
  if (!operands.input)
    operands = (ob_real_operands){ob_call_reals(call, memo->op.input),
                                  ob_weighted_weights(call->arena, &memo->op)};
  operands.input = ob_input_channels_last(call->arena, layout, operands.input, sizeof(double));
  double *variances = OB_NEW(call->arena, double, count);
  add_variances(&turned, &up_to_six, &operands, variances);
  ob_sums_in_layout(layout, variances, slack);
  for (size_t i = 0; i < count; i++) slack[i] = isnan(slack[i]) ? INFINITY : unit * sqrt(slack[i]);
  return NULL;
}

void ob_winograd_offer(ob_call *call, const ob_geometry *op, const ob_real_operands *operands) {
  static const ob_rule winograd = {"winograd", "convolves whole tiles by Winograd's transforms",
                                   OB_ACCUMULATION_ORDER, apply_winograd, .is_envelope = true};
  if (!ob_winograd_suits(op) || ob_has_curve(call->node)) return;
  winograd_memo memo = {*op, *operands, call->outputs[0]};
  call->memo = ob_arena_copy(call->arena, &memo, sizeof memo);
  ob_call_offer(call, &winograd, 0);
}
