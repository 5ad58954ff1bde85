// Fourier transforms of tensors whose last axis holds a real number, or the two parts of one.
#include <math.h>

#include "oracle/linear/fft.h"
#include "oracle/movement/operands.h"

enum { LONGEST = 1 << 24 };

typedef struct transform {
  size_t length, bins; // of the transform, and how many of its values are kept
  bool is_inverse;
  size_t parts; // of each value of the result
  ob_fft *fft;
  double complex *line;
} transform;

static ob_error *check_signal(const ob_call *call, size_t *out_parts) {
  const ob_array *signal = &call->inputs[0].array;
  int64_t parts = signal->shape.rank >= 2 ? signal->shape.dims[signal->shape.rank - 1] : 0;
  OB_REQUIRE(ob_dtype_is_float(signal->dtype) && (parts == 1 || parts == 2),
             "the signal is not of floats with a last axis of 1 or 2");
  *out_parts = (size_t)parts;
  return NULL;
}

static ob_error *read_number(const ob_call *call, size_t input, int64_t *number) {
  if (!ob_call_optional(call, input)) return NULL;
  const int64_t *given = NULL;
  OB_TRY(ob_read_counted(call, input, 1, &given));
  *number = *given;
  return NULL;
}

static ob_error *set_length(int64_t length, bool keeps_half, transform *plan) {
  OB_REQUIRE(length >= 1 && length <= LONGEST,
             "the transform's length is %" PRId64 ", but must be from 1 to 2^24", length);
  plan->length = (size_t)length;
  plan->bins = keeps_half ? plan->length / 2 + 1 : plan->length;
  return NULL;
}

// A plain sum rounds once per term, and a stage of butterflies eight times with its angle. Other
// lengths than powers of two take angles of up to 2 pi n, each rounded, and three transforms.
static ob_error *start(ob_call *call, const ob_shape *shape, transform *plan) {
  OB_TRY(ob_result_real(call, 0, shape));
  double n = (double)plan->length;
  call->outputs[0].terms =
      plan->length & (plan->length - 1) ? 8 * n + 24 * log2(4 * n) : n + 4 + 8 * log2(n);
  plan->fft = ob_fft_create(call->arena, plan->length);
  plan->line = OB_NEW(call->arena, double complex, plan->length);
  return NULL;
}

static double complex value_at(const double *signal, size_t parts, size_t index) {
  return parts == 1 ? signal[index] : __builtin_complex(signal[2 * index], signal[2 * index + 1]);
}

// Transforms the line into values `first`, `first + stride`... of the result. No partial sum
// exceeds the sum of the magnitudes.
static void transform_line(const transform *plan, ob_result *result, size_t first, size_t stride) {
  double total = 0, factor = plan->is_inverse ? 1 / (double)plan->length : 1;
  for (size_t n = 0; n < plan->length; n++) {
    total += fabs(creal(plan->line[n])) + fabs(cimag(plan->line[n]));
    if (plan->is_inverse) plan->line[n] = conj(plan->line[n]);
  }
  ob_fft_run(plan->fft, plan->line, 1);
  for (size_t k = 0; k < plan->bins; k++) {
    double complex value = plan->line[k];
    const double parts[] = {creal(value), plan->is_inverse ? -cimag(value) : cimag(value)};
    for (size_t part = 0; part < plan->parts && part < OB_COUNT(parts); part++) {
      size_t at = (first + k * stride) * plan->parts + part;
      result->reals[at] = parts[part] * factor;
      result->error_scale[at] = total * factor;
    }
  }
}

// Operands: signal, length, axis.
static ob_error *compute_dft(ob_call *call) {
  size_t parts = 0;
  OB_TRY(check_signal(call, &parts));
  ob_shape shape = call->inputs[0].array.shape;
  int64_t stated_axis = ob_node_integer(call->node, "axis", -2);
  int axis = 0;
  OB_TRY(read_number(call, 2, &stated_axis));
  OB_TRY(ob_resolve_axis(stated_axis, shape.rank, &axis));
  OB_REQUIRE(axis < shape.rank - 1, "the last axis holds the parts of numbers, not a signal");
  bool is_inverse = ob_node_integer(call->node, "inverse", 0);
  bool is_onesided = ob_node_integer(call->node, "onesided", 0),
       mirrors = is_inverse && is_onesided;
  size_t given = (size_t)shape.dims[axis], inner = ob_shape_span(&shape, axis + 1, shape.rank - 1);
  int64_t length = mirrors ? 2 * (shape.dims[axis] - 1) : shape.dims[axis];
  OB_TRY(read_number(call, 1, &length));
  transform plan = {.is_inverse = is_inverse, .parts = mirrors ? 1 : 2};
  OB_TRY(set_length(length, is_onesided && !is_inverse, &plan));
  shape.dims[axis] = (int64_t)plan.bins;
  shape.dims[shape.rank - 1] = (int64_t)plan.parts;
  OB_TRY(start(call, &shape, &plan));

  const double *signal = ob_call_reals(call, &call->inputs[0]);
  size_t lines = ob_shape_span(&shape, 0, axis) * inner;
  for (size_t line = 0; line < lines; line++) {
    size_t outer = line / inner, offset = line % inner;
    for (size_t n = 0; n < plan.length; n++) {
      size_t from = mirrors && n > plan.length / 2 ? plan.length - n : n;
      double complex value =
          from < given ? value_at(signal, parts, (outer * given + from) * inner + offset) : 0;
      plan.line[n] = from == n ? value : conj(value);
    }
    transform_line(&plan, &call->outputs[0], outer * plan.bins * inner + offset, inner);
  }
  return NULL;
}

// Operands: signal, step, window, length of a frame.
static ob_error *compute_stft(ob_call *call) {
  const ob_shape *input = &call->inputs[0].array.shape;
  size_t parts = 1;
  if (input->rank != 2) OB_TRY(check_signal(call, &parts));
  OB_REQUIRE(input->rank <= 3, "the signal has rank %d, but needs 3", input->rank);
  const ob_operand *window = ob_call_optional(call, 2);
  int64_t samples = input->dims[1], step = 0;
  int64_t length = window ? (int64_t)ob_array_count(&window->array) : samples;
  OB_TRY(read_number(call, 1, &step));
  OB_TRY(read_number(call, 3, &length));
  OB_REQUIRE(step > 0 && length <= samples, "its frames don't fit a signal of %" PRId64, samples);
  OB_REQUIRE(!window || (ob_dtype_is_float(window->array.dtype) &&
                         (int64_t)ob_array_count(&window->array) == length),
             "the window is not a float for each sample of a frame");
  transform plan = {.parts = 2};
  OB_TRY(set_length(length, ob_node_integer(call->node, "onesided", 1), &plan));
  size_t frames = (size_t)((samples - length) / step + 1);
  OB_TRY(
      start(call, &(ob_shape){4, {input->dims[0], (int64_t)frames, (int64_t)plan.bins, 2}}, &plan));

  const double *signal = ob_call_reals(call, &call->inputs[0]);
  const double *weights = window ? ob_call_reals(call, window) : NULL;
  for (size_t line = 0; line < (size_t)input->dims[0] * frames; line++) {
    size_t first = line / frames * (size_t)samples + line % frames * (size_t)step;
    for (size_t n = 0; n < plan.length; n++)
      plan.line[n] = value_at(signal, parts, first + n) * (weights ? weights[n] : 1);
    transform_line(&plan, &call->outputs[0], line * plan.bins, 1);
  }
  return NULL;
}

const ob_op ob_spectra_ops[] = {
    {"dft", compute_dft, 1, 1, OB_ACCUMULATION_ORDER, .shape_inputs = 1 << 1 | 1 << 2},
    {"stft", compute_stft, 2, 1, OB_ACCUMULATION_ORDER, .shape_inputs = 1 << 1 | 1 << 3},
    {0},
};
