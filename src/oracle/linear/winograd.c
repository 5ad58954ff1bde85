#include "oracle/linear/winograd.h"

#include <math.h>
#include <string.h>

#include "oracle/bounds.h"

enum { WINDOW = 3, TILE_OUTPUTS = 4, TILE_INPUTS = 6, TRANSFORM_ROUNDINGS = 8 };

// Along one axis, output i has the variance sum over points p of A[i][p]^2 |G[p]|^2 |B[p]|^2 / 3,
// relative to a direct product's. The points 0, +-1, +-2 give 3, 3, 6, 31, and 0, +-1, +-1/2 the
// reverse. Better points, and tiles of two outputs, stay below both.
static const double gains[TILE_OUTPUTS] = {31, 6, 6, 31};

bool ob_winograd_suits(const ob_weighted *op) {
  const ob_window_axis *axes = op->contraction.window.axes;
  bool suits = op->form == OB_FORM_CONVOLUTION && op->output_shape.rank == 4 &&
               op->contraction.groups == 1 && ob_shape_count(&op->output_shape) > 0;
  for (int a = 1; a < OB_WINDOW_AXES; a++)
    suits &= axes[a].size == WINDOW && axes[a].stride == 1 && axes[a].dilation == 1;
  return suits;
}

static size_t tiles_along(const ob_window_axis *axis) {
  return ((size_t)axis->output + TILE_OUTPUTS - 1) / TILE_OUTPUTS;
}

// Per channel, the mean square of a tile's inputs. The transforms weigh one pixel up to twelve
// times the average, which counts where a few pixels stand out.
static void tile_energy(const ob_contraction *shape, const double *image, size_t tile,
                        double *out_energy) {
  const ob_window_axis *rows = &shape->window.axes[1], *columns = &shape->window.axes[2];
  int64_t top = (int64_t)(tile / tiles_along(columns)) * TILE_OUTPUTS - rows->pad;
  int64_t left = (int64_t)(tile % tiles_along(columns)) * TILE_OUTPUTS - columns->pad;
  for (size_t c = 0; c < shape->group_inputs; c++) {
    double sum = 0, largest = 0;
    for (int64_t y = top < 0 ? 0 : top; y < top + TILE_INPUTS && y < rows->input; y++)
      for (int64_t x = left < 0 ? 0 : left; x < left + TILE_INPUTS && x < columns->input; x++) {
        double value = image[(size_t)(y * columns->input + x) * shape->group_inputs + c];
        sum += value * value;
        largest = value * value > largest ? value * value : largest;
      }
    out_energy[c] = fmax(sum, 12 * largest) / (TILE_INPUTS * TILE_INPUTS);
  }
}

// Per tile and output channel, the sum over input channels of energy times squared weights.
static double *squared_products(ob_arena *arena, const ob_contraction *shape, size_t tiles,
                                const double *input, const double *weights) {
  size_t inputs = shape->group_inputs, outputs = shape->group_outputs;
  double *energies = OB_NEW(arena, double, shape->batches *tiles *inputs);
  size_t image_size = ob_window_input_count(&shape->window) * inputs;
  for (size_t t = 0; t < shape->batches * tiles; t++)
    tile_energy(shape, input + t / tiles * image_size, t % tiles, energies + t * inputs);
  double *squares = OB_NEW(arena, double, outputs *inputs);
  for (size_t o = 0; o < outputs; o++)
    for (size_t tap = 0; tap < (size_t)WINDOW * WINDOW; tap++) {
      const double *from =
          weights + o * shape->weight_strides.output + tap * shape->weight_strides.tap;
      for (size_t c = 0; c < inputs; c++) {
        double weight = from[c * shape->weight_strides.input];
        squares[o * inputs + c] += weight * weight;
      }
    }
  ob_contraction product = {ob_window_of_rows((int64_t)tiles),
                            shape->batches,
                            .groups = 1,
                            .group_inputs = inputs,
                            .group_outputs = outputs,
                            .input_strides = {inputs, 1},
                            .weight_strides = {inputs, 0, 1}};
  double *sums = OB_NEW(arena, double, shape->batches *tiles *outputs);
  ob_contract(&product, &ob_real_kernels, energies, squares, sums);
  return sums;
}

void ob_winograd_add_variances(const ob_weighted *op, const double *input, const double *weights,
                               double *variances) {
  const ob_contraction *shape = &op->contraction;
  const ob_window_axis *rows = &shape->window.axes[1], *columns = &shape->window.axes[2];
  size_t tiles = tiles_along(rows) * tiles_along(columns), outputs = shape->group_outputs;
  ob_arena scratch = {0};
  const double *products = squared_products(&scratch, shape, tiles, input, weights);
  // A running total over the channels holds half of them on average.
  double roundings = ((double)shape->group_inputs / 2 + TRANSFORM_ROUNDINGS) / 3;
  for (size_t batch = 0; batch < shape->batches; batch++)
    for (size_t y = 0; y < (size_t)rows->output; y++)
      for (size_t x = 0; x < (size_t)columns->output; x++, variances += outputs) {
        size_t tile = batch * tiles + y / TILE_OUTPUTS * tiles_along(columns) + x / TILE_OUTPUTS;
        double gain = gains[y % TILE_OUTPUTS] * gains[x % TILE_OUTPUTS] * roundings;
        for (size_t o = 0; o < outputs; o++) variances[o] += gain * products[tile * outputs + o];
      }
  ob_arena_clear(&scratch);
}

typedef struct winograd_memo {
  ob_weighted op;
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
  ob_winograd_add_variances(&memo->op, memo->operands.input, memo->operands.weights, slack);
  for (size_t i = 0; i < count; i++) slack[i] = isfinite(slack[i]) ? unit * sqrt(slack[i]) : 0;
  return NULL;
}

void ob_winograd_offer(ob_call *call, const ob_weighted *op, const ob_real_operands *operands) {
  static const ob_rule winograd = {"winograd", "convolves whole tiles by Winograd's transforms",
                                   OB_ACCUMULATION_ORDER, apply_winograd, .is_envelope = true};
  if (!ob_winograd_suits(op)) return;
  winograd_memo memo = {*op, *operands, call->outputs[0]};
  call->memo = ob_arena_copy(call->arena, &memo, sizeof memo);
  ob_call_offer(call, &winograd, 0);
}
