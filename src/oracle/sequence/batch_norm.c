// Operands: input, gain, shift, mean, variance, each of the last four per channel or per element of
// a batch entry. Kernels fold them into one scale and shift, so each part rounds at its own size.
#include <math.h>

#include "base/vector.h"
#include "oracle/blocks.h"
#include "oracle/sequence/norm.h"

enum { MEAN = OB_NORM_SHIFT + 1, VARIANCE, OPERANDS };

typedef struct batch_norm {
  ob_array input; // of float32 or float64
  const double *factors, *means, *shifts;
  size_t channels, run; // how many neighbours share a channel
} batch_norm;

static OB_VECTORISED void define(const void *context, const ob_block *block) {
  const batch_norm *norm = context;
  double values[OB_BLOCK];
  ob_read_block(&norm->input, &(ob_quant){0}, block->first, block->count, values);
  double *restrict reals = block->reals, *restrict error_scale = block->error_scale;
  size_t c = block->first / norm->run % norm->channels, left = norm->run - block->first % norm->run;
  for (size_t at = 0, end; at < block->count; at = end, left = norm->run) {
    end = at + left < block->count ? at + left : block->count;
    double factor = norm->factors[c], mean = norm->means[c], shift = norm->shifts[c];
    for (size_t i = at; i < end; i++) reals[i] = (values[i] - mean) * factor + shift;
    for (size_t i = at; error_scale && i < end; i++)
      error_scale[i] = (fabs(values[i]) + fabs(mean)) * fabs(factor) + fabs(shift);
    for (size_t i = at; block->slack && i < end; i++)
      block->slack[i] = isinf(factor) ? INFINITY : 0;
    if (++c == norm->channels) c = 0;
  }
}

static ob_error *compute_batch_norm(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  const ob_shape *shape = &input->shape;
  OB_REQUIRE(shape->rank > 0, "its input is a scalar");
  size_t each = ob_shape_span(shape, 1, shape->rank);
  size_t channels = ob_array_count(&call->inputs[OB_NORM_GAIN].array);
  OB_REQUIRE(channels == each || (shape->rank > 1 && channels == (size_t)shape->dims[1]),
             "its gains don't fit its input");
  double *given[OPERANDS] = {0};
  for (size_t i = 0; i < OPERANDS; i++) {
    const ob_array *array = &call->inputs[i].array;
    OB_REQUIRE(ob_dtype_is_numeric(array->dtype) && (i == 0 || ob_array_count(array) == channels),
               "operand %zu does not fit its input", i);
    if (i > 0 || array->dtype != OB_FLOAT32) given[i] = ob_call_reals(call, &call->inputs[i]);
  }
  const ob_tensor *output = call->outputs[0].tensor;
  OB_REQUIRE(ob_dtype_is_float(output->dtype) || output->quant.count,
             "output 0 is neither float nor quantised");
  double epsilon = ob_node_real(call->node, "epsilon", 0), *factors = given[OB_NORM_GAIN];
  batch_norm norm = {given[0] ? (ob_array){OB_FLOAT64, *shape, given[0]} : *input,
                     factors,
                     given[MEAN],
                     given[OB_NORM_SHIFT],
                     channels,
                     channels ? each / channels : 0};
  bool is_ordinary = ob_holds_ordinary_floats(input);
  for (size_t c = 0; c < channels; c++) {
    factors[c] /= sqrt(given[VARIANCE][c] + epsilon);
    is_ordinary &=
        fabs(factors[c]) + fabs(norm.means[c]) + fabs(norm.shifts[c]) < OB_ORDINARY_LIMIT;
  }
  return ob_write_blocks(call, shape,
                         &(ob_block_job){define, &norm, OB_NORM_ROUNDINGS, !is_ordinary});
}

const ob_op ob_batch_norm_ops[] = {
    {"batch_norm", compute_batch_norm, 5, 1, OB_ACCUMULATION_ORDER},
    {0},
};
