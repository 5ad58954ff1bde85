// Bilinear resizing. Output j lies at j * step, or (j + 1/2) * step - 1/2 with half-pixel centres.
// Quantised kernels interpolate stored values: TFLite asks for equal parameters on both sides.
#include <math.h>
#include <stdlib.h>

#include "base/parallel.h"
#include "base/vector.h"
#include "oracle/blocks.h"
#include "oracle/fixed_point.h"
#include "oracle/movement/on_reals.h"
#include "oracle/movement/resize.h"

// Where one output row or column reads.
typedef struct tap {
  size_t low, high;   // neighbours, as offsets in elements
  double weight;      // of the high one
  double error;       // how far a legitimate kernel's position can be from this one, in pixels
  size_t first, last; // the offsets that it can then reach
} tap;

// Ways to place an output pixel.
typedef enum placement {
  EXACT,
  FLOAT32,  // f32((j + 1/2) * step - 1/2)
  FIXED_10, // j * k + k / 2 - 512, in 1024ths, where k is the step in 1024ths
  FIXED_11, // f32(j * step + (step / 2 - 1/2)), with the fraction rounded to 2048ths
} placement;

static double place(const ob_resize_axis *axis, int64_t index, placement how) {
  bool is_centred = axis->has_half_pixel_centers;
  float step = ob_resize_float_step(axis);
  switch (how) {
    case FLOAT32: return is_centred ? ((float)index + 0.5F) * step - 0.5F : (float)index * step;
    case FIXED_10: {
      int64_t fixed_step = (1024 * axis->span + axis->intervals / 2) / axis->intervals;
      int64_t position = index * fixed_step + (is_centred ? fixed_step / 2 - 512 : 0);
      return (double)position / 1024;
    }
    case FIXED_11: {
      float position = (float)index * step + (is_centred ? 0.5F * step - 0.5F : 0);
      return nearbyint((double)position * 2048) / 2048;
    }
    default:
      return (double)((2 * index + is_centred) * axis->span - is_centred * axis->intervals) /
             (double)(2 * axis->intervals);
  }
}

// Integer kernels keep 10 bits or more of a weight. They may also keep only 10 of the step, whose
// error grows along the axis; past a whole pixel it is not rounding any more.
static double position_error(const ob_resize_axis *axis, int64_t index, bool is_integer) {
  double error = ob_resize_float_error(axis, index), exact = place(axis, index, EXACT);
  if (!is_integer) return error;
  error = 2 * error + fabs(round(exact * 1024) / 1024 - exact);
  return fmin(fmax(error, fabs(place(axis, index, FIXED_10) - exact)), 1);
}

static size_t offset_of(const ob_resize_axis *axis, double pixel, size_t stride) {
  return (size_t)ob_clamp(ob_whole(pixel), 0, axis->size - 1) * stride;
}

static tap *make_taps(const ob_call *call, const ob_resize_axis *axis, size_t stride,
                      placement how) {
  bool is_integer = !ob_dtype_is_float(call->inputs[0].array.dtype);
  tap *taps = OB_NEW(call->arena, tap, (size_t)axis->count);
  for (int64_t i = 0; i < axis->count; i++) {
    double position = place(axis, i, how), error = position_error(axis, i, is_integer);
    // A float kernel may read the next pixel with a weight of 0, which matters if it is not finite.
    double reach = is_integer ? ceil(position + error) : floor(fmax(position + error, 0)) + 1;
    taps[i] = (tap){.low = offset_of(axis, floor(position), stride),
                    .high = offset_of(axis, ceil(position), stride),
                    .weight = position - fmin(fmax(floor(position), 0), (double)axis->size - 1),
                    .error = error,
                    .first = offset_of(axis, floor(position - error), stride),
                    .last = offset_of(axis, reach, stride)};
    // Past an edge both neighbours are one pixel. Float kernels still weigh it twice.
    if (taps[i].low == taps[i].high && how != FLOAT32) taps[i].weight = 0;
  }
  return taps;
}

// Ways to blend four pixels into a stored integer.
typedef enum blend {
  TIES_AWAY,     // exactly
  TIES_UP,       // exactly
  PIXELS_FIRST,  // trunc(f32(sum of pixel * wy * wx + 1/2)), down each column
  WEIGHTS_FIRST, // trunc(f32(sum of pixel * (wy * wx) + 1/2)), along each row
} blend;

typedef struct job {
  const double *pixels; // stored values
  const tap *rows, *columns;
  size_t row_count, column_count, channels;
  size_t row_stride, image_stride; // of the input
  blend how;
  ob_result *result;
} job;

static job start_job(ob_call *call, placement how) {
  const ob_resize *resize = call->memo;
  const ob_array *input = &call->inputs[0].array;
  job work = {.pixels = ob_real_values(call->arena, input, &(ob_quant){0}),
              .row_count = (size_t)resize->axes[0].count,
              .column_count = (size_t)resize->axes[1].count,
              .channels = (size_t)input->shape.dims[3],
              .row_stride = ob_shape_span(&input->shape, 2, 4),
              .image_stride = ob_shape_span(&input->shape, 1, 4),
              .result = &call->outputs[0]};
  work.rows = make_taps(call, &resize->axes[0], work.row_stride, how);
  work.columns = make_taps(call, &resize->axes[1], work.channels, how);
  return work;
}

// Sets output element `at` from one channel of one image.
typedef void element_task(const job *work, const double *image, const tap *row, const tap *column,
                          size_t at);

static inline void for_each_element(const job *work, size_t first_row, size_t row_count,
                                    element_task *task) {
  size_t at = first_row * work->column_count * work->channels;
  for (size_t row = first_row; row < first_row + row_count; row++) {
    const double *image = work->pixels + row / work->row_count * work->image_stride;
    const tap *row_tap = &work->rows[row % work->row_count];
    for (size_t column = 0; column < work->column_count; column++)
      for (size_t channel = 0; channel < work->channels; channel++)
        task(work, image + channel, row_tap, &work->columns[column], at++);
  }
}

static void run_job(job *work, ob_range_task *task) {
  ob_parallel_for(ob_shape_span(&work->result->array.shape, 0, 2),
                  16 * work->column_count * work->channels, task, work);
}

static inline double interpolate(const double *image, const tap *row, const tap *column) {
  const double *top = image + row->low, *bottom = image + row->high;
  double right = column->weight, left = 1 - right;
  return (top[column->low] * left + top[column->high] * right) * (1 - row->weight) +
         (bottom[column->low] * left + bottom[column->high] * right) * row->weight;
}

static inline void define_element(const job *work, const double *image, const tap *row,
                                  const tap *column, size_t at) {
  const ob_quant *quant = &work->result->tensor->quant;
  work->result->reals[at] =
      (interpolate(image, row, column) - (double)ob_zero_point(quant)) * ob_scale(quant);
}

static inline double larger(double a, double b) {
  return a > b ? a : b;
}

// Per channel, of the pixels within reach of one output pixel.
typedef struct relief {
  double *total, *largest;
  double *down, *across; // the steepest slopes
} relief;

static void survey(const job *work, const double *image, const tap *row, const tap *column,
                   relief out) {
  double zero = (double)ob_zero_point(&work->result->tensor->quant);
  for (size_t c = 0; c < work->channels; c++, image++) {
    double largest = 0, down = 0, across = 0, total = 0;
    for (size_t y = row->first; y <= row->last; y += work->row_stride) {
      for (size_t x = column->first; x <= column->last; x += work->channels) {
        double pixel = image[y + x];
        total += pixel;
        largest = larger(largest, fabs(pixel - zero));
        if (y > row->first) down = larger(down, fabs(pixel - image[y + x - work->row_stride]));
        if (x > column->first) across = larger(across, fabs(pixel - image[y + x - work->channels]));
      }
    }
    out.total[c] = total;
    out.largest[c] = largest;
    out.down[c] = down;
    out.across[c] = across;
  }
}

static inline void blend_element(const job *work, const double *image, const tap *row,
                                 const tap *column, size_t at) {
  double value;
  if (work->how == TIES_AWAY || work->how == TIES_UP) {
    value = interpolate(image, row, column); // exact: the weights have 11 bits at most
    if (work->how == TIES_UP) value = floor(value + 0.5);
  } else {
    const double *top = image + row->low, *bottom = image + row->high;
    float down = (float)row->weight, up = 1 - down, right = (float)column->weight, left = 1 - right;
    float top_left = (float)top[column->low], top_right = (float)top[column->high];
    float bottom_left = (float)bottom[column->low], bottom_right = (float)bottom[column->high];
    float sum = work->how == PIXELS_FIRST
                    ? top_left * up * left + bottom_left * down * left + top_right * up * right +
                          bottom_right * down * right
                    : top_left * (up * left) + top_right * (up * right) +
                          bottom_left * (down * left) + bottom_right * (down * right);
    value = truncf(sum + 0.5F);
  }
  ob_array_set_real(&work->result->array, at, value);
}

static OB_VECTORISED void define_rows(void *work, size_t first, size_t count) {
  for_each_element(work, first, count, define_element);
}

// A misplaced pixel is off by its displacement times the steepest slope within reach. Neighbours
// in an enlarged image reach the same pixels, so those are surveyed once.
static OB_VECTORISED void bound_rows(void *context, size_t first, size_t count) {
  const job *work = context;
  size_t channels = work->channels, at = first * work->column_count * channels;
  double scale = ob_scale(&work->result->tensor->quant);
  double *all = ob_alloc(4 * channels, sizeof *all);
  const relief near = {all, all + channels, all + 2 * channels, all + 3 * channels};
  for (size_t r = first; r < first + count; r++) {
    const double *image = work->pixels + r / work->row_count * work->image_stride;
    const tap row = work->rows[r % work->row_count];
    for (size_t x = 0; x < work->column_count; x++, at += channels) {
      const tap *column = &work->columns[x];
      if (!x || column->first != column[-1].first || column->last != column[-1].last)
        survey(work, image, &row, column, near);
      double *restrict error_scale = work->result->error_scale + at;
      double *restrict slack = work->result->slack + at;
      double column_error = column->error;
      for (size_t c = 0; c < channels; c++) {
        // Otherwise it depends on whether a weight of 0 is multiplied.
        bool is_finite = fabs(near.total[c]) < INFINITY;
        double size = near.largest[c] * scale;
        double shift = (row.error * near.down[c] + column_error * near.across[c]) * scale;
        error_scale[c] = is_finite ? size : 0;
        slack[c] = is_finite ? shift : INFINITY;
      }
    }
  }
  free(all);
}

static void blend_rows(void *work, size_t first, size_t count) {
  for_each_element(work, first, count, blend_element);
}

static ob_error *apply_blend(ob_call *call, const ob_rule *rule) {
  const ob_resize *resize = call->memo;
  OB_TRY(ob_result_exact(call, 0, &resize->shape));
  job work = start_job(call, *(const placement *)rule->data);
  work.how = rule->variant;
  run_job(&work, blend_rows);
  return NULL;
}

static const ob_rule ten_bits = {
    "10-bit-step",       "steps through the image in 1024ths of a pixel",
    OB_REQUANT_ROUNDING, apply_blend,
    TIES_AWAY,           &(const placement){FIXED_10}};
static const ob_rule ten_bits_up = {
    "10-bit-step-up",
    "steps through the image in 1024ths of a pixel, and rounds ties up",
    OB_REQUANT_ROUNDING,
    apply_blend,
    TIES_UP,
    &(const placement){FIXED_10}};
static const ob_rule eleven_bits = {
    "11-bit-weights", "rounds its weights to 2048ths", OB_REQUANT_ROUNDING, apply_blend,
    TIES_UP,          &(const placement){FIXED_11}};
static const ob_rule pixels_first = {
    "float32-pixels-first", "multiplies each pixel by one float32 weight after the other",
    OB_REQUANT_ROUNDING,    apply_blend,
    PIXELS_FIRST,           &(const placement){FLOAT32}};
static const ob_rule weights_first = {
    "float32-weights-first", "multiplies each pixel by the float32 product of its weights",
    OB_REQUANT_ROUNDING,     apply_blend,
    WEIGHTS_FIRST,           &(const placement){FLOAT32}};

static void offer_integer_rules(ob_call *call) {
  bool is_uint8 = call->inputs[0].array.dtype == OB_UINT8;
  if (is_uint8) {
    ob_call_offer(call, &pixels_first, OB_REF);
    ob_call_offer(call, &weights_first, OB_CPU);
  }
  ob_call_offer(call, &ten_bits, is_uint8 ? 0 : OB_REF | OB_CPU | OB_TFLM);
  ob_call_offer(call, &eleven_bits, ob_xnnpack_takes_geometry(call) ? OB_XNN : 0);
  ob_call_offer(call, &ten_bits_up, OB_TFLM_SINGLE);
}

static ob_error *compute_resize_bilinear(ob_call *call) {
  const ob_resize *resize;
  OB_TRY(ob_resize_decode(call, &resize));
  const ob_tensor *output = call->outputs[0].tensor;
  bool is_float = ob_dtype_is_float(output->dtype);
  OB_REQUIRE(!resize->axes[0].aligns_corners || !resize->axes[0].has_half_pixel_centers,
             "align_corners and half_pixel_centers exclude each other");
  if (!is_float && (ob_dtypes[output->dtype].size > 2 || output->quant.count > 1))
    return ob_fail(OB_ERROR_UNSUPPORTED, "interpolating values of this type or quantisation");
  if (!is_float) offer_integer_rules(call);
  ob_offer_rescale(call, 0, &call->inputs[0]);
  OB_TRY(ob_result_real_raw(call, 0, &resize->shape));
  job work = start_job(call, EXACT);
  run_job(&work, define_rows);
  if (!call->wants_bounds) return NULL;
  // Twice a + (b - a) * w: the difference, the weight and the product each err by up to twice the
  // largest pixel's rounding, and the sum by one.
  work.result->terms = 14;
  work.result->slack = OB_NEW_RAW(call->arena, double, ob_shape_count(&resize->shape));
  run_job(&work, bound_rows);
  return NULL;
}

const ob_op ob_resize_bilinear_ops[] = {
    {"resize_bilinear", compute_resize_bilinear, 2, 1, OB_ACCUMULATION_ORDER, 0, OB_OPERAND(1)},
    {0},
};
