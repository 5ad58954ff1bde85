#include "analysis/preparation.h"

#include <math.h>

#include "data/align/layout.h"
#include "data/shapes.h"

enum { FITTED_ON = 4096, VALUES_PER_GAIN = 16, MAX_WRAPS = 7, GEOMETRY_BITS = 4 };

typedef struct extent {
  double low, high;
  bool is_whole;
  double roundoff; // of the narrowest float type that holds every value
} extent;

typedef struct pair {
  const ob_prepared *given, *found;
  size_t count;
  bool is_picture;
  ob_image_layout picture;
  extent from, to;
} pair;

static extent extent_of(const ob_array *array) {
  extent seen = {INFINITY, -INFINITY, true};
  bool is_fp16 = true, is_bf16 = true;
  for (size_t i = 0, count = ob_array_count(array); i < count; i++) {
    double value = ob_array_real(array, i);
    if (!isfinite(value)) continue;
    seen = (extent){fmin(seen.low, value), fmax(seen.high, value),
                    seen.is_whole && value == rint(value)};
    is_fp16 = is_fp16 && ob_float_round(&ob_fp16, value) == value;
    is_bf16 = is_bf16 && ob_float_round(&ob_bf16, value) == value;
  }
  seen.roundoff = ob_float_roundoff(is_bf16 ? &ob_bf16 : is_fp16 ? &ob_fp16 : &ob_fp32);
  return seen;
}

static pair pair_of(const ob_prepared *given, const ob_prepared *found) {
  pair both = {given, found, ob_array_count(&given->values), .from = extent_of(&given->values),
               .to = extent_of(&found->values)};
  both.is_picture = ob_image_layout_of(&given->values.shape, &both.picture);
  return both;
}

static double step_of(const ob_prepared *input) {
  double step = 0;
  for (size_t i = 0; input->grid && i < input->grid->count; i++)
    step = fmax(step, input->grid->steps[i]);
  return step;
}

// A whole step, since tools truncate as well as round.
static double error_of(const ob_prepared *input, const extent *seen, double step, double value) {
  if (!ob_dtype_is_float(input->values.dtype)) return step;
  const ob_value_grid *grid = input->grid;
  return step + fabs(value) * (4 * seen->roundoff + (grid ? grid->text_relative_error : 0)) +
         (grid ? grid->text_error : 0) + 1e-6 * (seen->high - seen->low);
}

static size_t channel_count(const pair *both) {
  int axis = both->is_picture ? both->picture.channels : -1;
  return axis < 0 ? 1 : (size_t)both->given->values.shape.dims[axis];
}

static ob_layout other_layout(const pair *both) {
  return both->picture.channels == both->given->values.shape.rank - 1 ? OB_LAYOUT_CHANNELS_FIRST
                                                                      : OB_LAYOUT_CHANNELS_LAST;
}

// The given value, after all but the gain, that becomes one found value.
static double source_of(const pair *both, const ob_preparation *how, size_t index,
                        size_t *out_channel) {
  const ob_shape *shape = &both->given->values.shape;
  *out_channel = 0;
  if (both->is_picture) {
    const ob_image_layout *picture = &both->picture;
    ob_transposition moves = {1, 1};
    if (how->relays) {
      size_t channels = channel_count(both);
      size_t pixels = (size_t)(shape->dims[picture->height] * shape->dims[picture->width]);
      bool is_last = other_layout(both) == OB_LAYOUT_CHANNELS_FIRST;
      moves = is_last ? (ob_transposition){pixels, channels} : (ob_transposition){channels, pixels};
    }
    if (how->relays > 0)
      index = ob_transposed_index((ob_transposition){moves.columns, moves.rows}, index);
    size_t at[OB_MAX_RANK] = {0};
    for (int axis = shape->rank - 1; axis >= 0; index /= (size_t)shape->dims[axis--])
      at[axis] = index % (size_t)shape->dims[axis];
    size_t row = at[how->transposes ? picture->width : picture->height],
           column = at[how->transposes ? picture->height : picture->width];
    at[picture->height] = how->turns_over ? (size_t)shape->dims[picture->height] - 1 - row : row;
    at[picture->width] = how->mirrors ? (size_t)shape->dims[picture->width] - 1 - column : column;
    if (picture->channels >= 0) *out_channel = at[picture->channels];
    if (how->swaps_red_and_blue && *out_channel < 3) at[picture->channels] = 2 - *out_channel;
    for (int axis = 0; axis < shape->rank; axis++)
      index = index * (size_t)shape->dims[axis] + at[axis];
    if (how->relays < 0) index = ob_transposed_index(moves, index);
  }
  if (how->gain_count <= 1) *out_channel = 0;
  double value = ob_array_real(&both->given->values, index);
  return value + (value >= how->threshold ? how->above : how->below);
}

static bool gives(const pair *both, const ob_preparation *how) {
  double steps[] = {step_of(both->given), step_of(both->found)};
  bool is_integer = !ob_dtype_is_float(both->found->values.dtype);
  bool may_clip = steps[1] > 0;
  size_t clipped = 0;
  for (size_t i = 0; i < both->count; i++) {
    size_t channel;
    double source = source_of(both, how, i, &channel),
           found = ob_array_real(&both->found->values, i);
    double gain = how->gain_count ? how->gains[channel] : 1;
    double expected = source * gain + (how->gain_count ? how->offsets[channel] : 0);
    if (expected == found || (isnan(expected) && isnan(found))) continue;
    double slack = error_of(both->found, &both->to, steps[1], found);
    if (!is_integer || how->gain_count)
      slack += fabs(gain) * error_of(both->given, &both->from, steps[0], source);
    if (isfinite(found) && isfinite(expected) && fabs(expected - found) <= slack) continue;
    if (!may_clip || fmin(fmax(expected, both->to.low), both->to.high) != found) return false;
    clipped++;
  }
  // Calibration cuts off tails. A fitted gain may saturate more, as long as it rests on the rest.
  double most = how->gain_count ? 0.9 : clipped <= 2 ? 0.5 : 0.25;
  return (double)clipped <= most * (double)both->count;
}

bool ob_preparation_gives(const ob_preparation *how, const ob_prepared *given,
                          const ob_prepared *found) {
  if (!ob_shape_equal(&given->values.shape, &found->values.shape)) return false;
  pair both = pair_of(given, found);
  return gives(&both, how);
}

// On at most half of the values, so that the others test it.
static bool fit_gains(const pair *both, ob_preparation *how) {
  double sums[OB_MAX_PREPARED_CHANNELS][5] = {0};
  for (size_t i = 0; i < FITTED_ON && i < both->count / 2; i++) {
    size_t index = (size_t)(i * UINT64_C(2654435761) % both->count), channel;
    double x = source_of(both, how, index, &channel) - both->from.low;
    double y = ob_array_real(&both->found->values, index);
    if (!isfinite(x) || !(y > both->to.low && y < both->to.high)) continue;
    const double terms[] = {1, x, y, x * x, x * y};
    for (size_t k = 0; k < OB_COUNT(terms); k++) sums[channel][k] += terms[k];
  }
  for (size_t c = 0; c < how->gain_count; c++) {
    const double *sum = sums[c];
    double spread = sum[0] * sum[3] - sum[1] * sum[1];
    if (2 * sum[0] < VALUES_PER_GAIN || !(spread > 0)) return false;
    double gain = how->gains[c] = (sum[0] * sum[4] - sum[1] * sum[2]) / spread;
    how->offsets[c] = (sum[2] - gain * sum[1]) / sum[0] - gain * both->from.low;
    if (!(fabs(gain) * (both->from.high - both->from.low) > 4 * step_of(both->found))) return false;
  }
  return true;
}

// The first changes nothing. For floats, a step of the integers may be 1, the grid's, or a pixel's.
static size_t list_wraps(const pair *both, ob_preparation *wraps) {
  const ob_dtype_info *type = &ob_dtypes[both->given->values.dtype];
  size_t count = 1;
  if (!type->format) {
    double half = ldexp(1, 8 * (int)type->size - 1);
    wraps[1] =
        (ob_preparation){.threshold = (double)type->min + half, .below = half, .above = -half};
    return type->size <= 2 ? 2 : 1;
  }
  const double units[] = {both->from.is_whole, step_of(both->found)};
  for (size_t i = 0; i < OB_COUNT(units); i++) {
    if (units[i] == 0) continue;
    double span = units[i] * ((both->to.high - both->to.low) / units[i] > 256 ? 65536 : 256);
    wraps[count++] = (ob_preparation){.threshold = -units[i] / 2, .below = span};
    wraps[count++] = (ob_preparation){.threshold = (span - units[i]) / 2, .above = -span};
  }
  double range = both->from.high - both->from.low;
  wraps[count++] =
      (ob_preparation){.threshold = both->from.low + range / 2, .above = -range / 255 * 256};
  return count;
}

static bool set_geometry(const pair *both, unsigned bits, int relays, ob_preparation *how) {
  how->swaps_red_and_blue = bits & 1;
  how->mirrors = bits & 2;
  how->turns_over = bits & 4;
  how->transposes = bits & 8;
  how->relays = relays;
  if (!both->is_picture) return !bits && !relays;
  const int64_t *dims = both->given->values.shape.dims;
  return (!how->swaps_red_and_blue || channel_count(both) >= 3) &&
         (!relays || channel_count(both) > 1) &&
         (!how->transposes || dims[both->picture.height] == dims[both->picture.width]);
}

static bool find_geometry(const pair *both, ob_preparation *how) {
  for (int changes = 0; changes <= GEOMETRY_BITS + 1; changes++)
    for (unsigned bits = 0; bits < 1U << GEOMETRY_BITS; bits++)
      for (int relays = 1; relays >= -1; relays--)
        if (__builtin_popcount(bits) + (relays != 0) == changes &&
            set_geometry(both, bits, relays, how) && (!how->gain_count || fit_gains(both, how)) &&
            gives(both, how))
          return true;
  return false;
}

bool ob_preparation_find(const ob_prepared *given, const ob_prepared *found,
                         ob_preparation *out_how) {
  if (!ob_shape_equal(&given->values.shape, &found->values.shape)) return false;
  pair both = pair_of(given, found);
  ob_preparation wraps[MAX_WRAPS] = {0};
  size_t wrap_count = list_wraps(&both, wraps), channels = channel_count(&both);
  const size_t gain_counts[] = {0, 1, channels};
  for (size_t g = 0; g < (channels > 1 && channels <= OB_MAX_PREPARED_CHANNELS ? 3 : 2); g++)
    for (size_t w = 0; w < wrap_count; w++) {
      *out_how = wraps[w];
      out_how->gain_count = gain_counts[g];
      if (find_geometry(&both, out_how)) return true;
    }
  return false;
}

static pair picture_of(const ob_prepared *given) {
  pair one = {given, given, ob_array_count(&given->values)};
  one.is_picture = ob_image_layout_of(&given->values.shape, &one.picture);
  return one;
}

bool ob_preparation_set_geometry(const ob_array *given, unsigned index, ob_preparation *how) {
  static const int relays[] = {0, 1, -1};
  ob_prepared input = {*given};
  pair one = picture_of(&input);
  return set_geometry(&one, index % (1U << GEOMETRY_BITS), relays[index >> GEOMETRY_BITS], how);
}

size_t ob_preparation_channels(const ob_array *given) {
  ob_prepared input = {*given};
  pair one = picture_of(&input);
  return channel_count(&one);
}

ob_array ob_preparation_apply(const ob_preparation *how, const ob_array *given, ob_arena *arena) {
  ob_prepared input = {*given};
  pair one = picture_of(&input);
  ob_array result = ob_array_create(arena, given->dtype, &given->shape);
  for (size_t i = 0; i < one.count; i++) {
    size_t channel;
    double value = source_of(&one, how, i, &channel);
    ob_array_set_real(
        &result, i, how->gain_count ? value * how->gains[channel] + how->offsets[channel] : value);
  }
  return result;
}

// As --mean and --scale take them, in real values.
static void say_gains(ob_buffer *text, const ob_preparation *how, const ob_quant *quant) {
  double scale = quant->count ? quant->scales[0] : 1,
         zero = quant->count ? (double)quant->zero_points[0] : 0;
  ob_buffer_printf(text, "another mean and scale: (value - ");
  for (size_t c = 0; c < how->gain_count; c++) {
    double mean = scale * ((zero - how->offsets[c]) / how->gains[c] - zero);
    ob_buffer_printf(text, "%s%.4g", c ? "," : "", fabs(mean * how->gains[c]) < 1e-5 ? 0 : mean);
  }
  ob_buffer_printf(text, ") * ");
  for (size_t c = 0; c < how->gain_count; c++)
    ob_buffer_printf(text, "%s%.4g", c ? "," : "", how->gains[c]);
}

const char *ob_preparation_text(const ob_preparation *how, const ob_shape *shape,
                                const ob_quant *quant, ob_arena *arena) {
  ob_image_layout picture = {0};
  ob_image_layout_of(shape, &picture);
  bool writes_last = (picture.channels == shape->rank - 1) == (how->relays < 0);
  const char *const parts[] = {
      how->swaps_red_and_blue ? "another channel order (RGB against BGR)" : NULL,
      !how->relays  ? NULL
      : writes_last ? "another layout (NHWC for NCHW)"
                    : "another layout (NCHW for NHWC)",
      how->mirrors ? "a flip from left to right" : NULL,
      how->turns_over ? "a flip from top to bottom" : NULL,
      how->transposes ? "another layout (rows for columns)" : NULL,
      how->above != 0 || how->below != 0 ? "the other signedness" : NULL,
  };
  ob_buffer text = {0};
  for (size_t i = 0; i < OB_COUNT(parts); i++)
    if (parts[i]) ob_buffer_printf(&text, "%s%s", text.size ? " and " : "", parts[i]);
  if (how->gain_count && text.size) ob_buffer_printf(&text, " and ");
  if (how->gain_count) say_gains(&text, how, quant);
  return ob_buffer_finish(&text, arena);
}
