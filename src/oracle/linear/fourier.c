// The Fourier transform of real signals, and the ops that turn its result into real numbers again.
#include <math.h>
#include <string.h>

#include "oracle/linear/fft.h"
#include "oracle/movement/operands.h"

// A stage of butterflies rounds a twiddle factor, two products, their sum and the final sum.
enum { STAGE_ROUNDINGS = 5, HYPOT_ROUNDINGS = 4 };

typedef struct fourier_axis {
  size_t given;  // values in the input, which is cropped or padded with zeros
  size_t length; // a power of two
  ob_fft *fft;
} fourier_axis;

static fourier_axis axis_of(ob_arena *arena, int64_t given, int64_t length) {
  return (fourier_axis){(size_t)given, (size_t)length, ob_fft_create(arena, (size_t)length)};
}

// Returns the sum of the magnitudes, which no partial sum of any stage exceeds.
static double load_plane(const ob_array *input, size_t index, const fourier_axis *rows,
                         const fourier_axis *columns, double complex *plane) {
  memset(plane, 0, rows->length * columns->length * sizeof *plane);
  double total = 0;
  for (size_t y = 0; y < rows->given && y < rows->length; y++)
    for (size_t x = 0; x < columns->given && x < columns->length; x++) {
      double value = ob_array_real(input, (index * rows->given + y) * columns->given + x);
      plane[y * columns->length + x] = value;
      total += fabs(value);
    }
  return total;
}

// Y[j, k] = sum of x[y, x] * exp(-2 pi i (j y / height + k x / width)), for k up to width / 2.
// A complex result is never captured, so its bound reaches the judge as jitter.
static ob_error *compute_rfft2d(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  const int64_t *lengths = NULL;
  OB_TRY(ob_read_counted(call, 1, 2, &lengths));
  OB_REQUIRE(input->shape.rank >= 2 && ob_dtype_is_float(input->dtype) &&
                 call->outputs[0].tensor->dtype == OB_COMPLEX64,
             "it does not turn planes of floats into complex numbers");
  for (size_t i = 0; i < 2; i++)
    OB_REQUIRE(lengths[i] > 0 && !(lengths[i] & (lengths[i] - 1)), "a length is no power of two");
  int first = input->shape.rank - 2;
  ob_shape shape = input->shape;
  shape.dims[first] = lengths[0];
  shape.dims[first + 1] = lengths[1] / 2 + 1;
  OB_TRY(ob_result_exact(call, 0, &shape));
  size_t planes = ob_shape_span(&shape, 0, first), bins = (size_t)shape.dims[first + 1];
  if (!planes) return NULL;

  fourier_axis rows = axis_of(call->arena, input->shape.dims[first], lengths[0]);
  fourier_axis columns = axis_of(call->arena, input->shape.dims[first + 1], lengths[1]);
  double complex *plane = OB_NEW(call->arena, double complex, rows.length *columns.length);
  double roundings = 1 + STAGE_ROUNDINGS * log2((double)(rows.length * columns.length));
  float *parts = call->outputs[0].array.data;
  for (size_t index = 0; index < planes; index++) {
    double error = roundings * 0x1p-24 * load_plane(input, index, &rows, &columns, plane);
    for (size_t y = 0; y < rows.length; y++) ob_fft_run(columns.fft, &plane[y * columns.length], 1);
    for (size_t x = 0; x < bins; x++) ob_fft_run(rows.fft, &plane[x], columns.length);
    for (size_t y = 0; y < rows.length; y++)
      for (size_t x = 0; x < bins; x++) {
        *parts++ = (float)ob_jitter(call, creal(plane[y * columns.length + x]), error);
        *parts++ = (float)ob_jitter(call, cimag(plane[y * columns.length + x]), error);
      }
  }
  return NULL;
}

static ob_error *from_complex(ob_call *call, double (*function)(double complex), double roundings) {
  const ob_array *input = &call->inputs[0].array;
  OB_REQUIRE(input->dtype == OB_COMPLEX64 && ob_dtype_is_float(call->outputs[0].tensor->dtype),
             "it does not turn complex numbers into floats");
  OB_TRY(ob_result_real(call, 0, &input->shape));
  ob_result *result = &call->outputs[0];
  result->terms = roundings;
  for (size_t i = 0, count = ob_array_count(input); i < count; i++) {
    result->reals[i] = function(((const float complex *)input->data)[i]);
    result->error_scale[i] = fabs(result->reals[i]);
  }
  return NULL;
}

static ob_error *compute_real_part(ob_call *call) {
  return from_complex(call, creal, 1);
}

static ob_error *compute_imaginary_part(ob_call *call) {
  return from_complex(call, cimag, 1);
}

static ob_error *compute_complex_abs(ob_call *call) {
  return from_complex(call, cabs, HYPOT_ROUNDINGS);
}

enum { FFT_LENGTHS = 1 << 1 };

const ob_op ob_fourier_ops[] = {
    {"rfft2d", compute_rfft2d, 2, 1, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE, FFT_LENGTHS},
    {"real", compute_real_part, 1, 1, OB_ACCUMULATION_ORDER},
    {"imag", compute_imaginary_part, 1, 1, OB_ACCUMULATION_ORDER},
    {"complex_abs", compute_complex_abs, 1, 1, OB_ACCUMULATION_ORDER},
    {0},
};
