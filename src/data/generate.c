#include "data/generate.h"

#include <math.h>

#include "base/random.h"
#include "data/shapes.h"

enum { SMALLEST_FIELD = 16 };

// The array as planes of rows and columns, and the random choices that hold for the whole sample.
typedef struct canvas {
  size_t height, width, channels;
  size_t row_stride, column_stride, channel_stride;
  ob_random random;
  uint64_t lattice; // seeds the fields
  double rest;      // where real zero lies in the range, from 0 to 1
  double cells;     // of the coarsest field, along the longer side
  double level, contrast, slope;
} canvas;

typedef struct point {
  double y, x; // from 0 to at most 1
  uint64_t channel;
} point;

// Gives a place in the range: 0 is its low end, and 1 its high end.
typedef double painter(canvas *sheet, const point *at);

static double unit(canvas *sheet) {
  return ob_random_unit(&sheet->random);
}

// Nearly normal, with mean 0 and standard deviation 1/2.
static double bell(canvas *sheet) {
  double sum = -1.5;
  for (int i = 0; i < 3; i++) sum += unit(sheet);
  return sum;
}

static double lattice_value(const canvas *sheet, uint64_t layer, uint64_t row, uint64_t column) {
  ob_random hash = {sheet->lattice ^ (layer << 44) ^ (row << 22) ^ column};
  return 2 * ob_random_unit(&hash) - 1;
}

// Random values from -1 to 1 on a square lattice, interpolated in between.
static double field(const canvas *sheet, uint64_t layer, double cells, const point *at) {
  double y = at->y * cells, x = at->x * cells;
  uint64_t row = (uint64_t)y, column = (uint64_t)x;
  double down = y - (double)row, across = x - (double)column, sum = 0;
  for (unsigned below = 0; below < 2; below++)
    for (unsigned right = 0; right < 2; right++)
      sum += (below ? down : 1 - down) * (right ? across : 1 - across) *
             lattice_value(sheet, layer, row + below, column + right);
  return sum;
}

static double uniform(canvas *sheet, const point *at) {
  (void)at;
  return unit(sheet);
}

static double around_zero(canvas *sheet, const point *at) {
  (void)at;
  double deviation = bell(sheet) * sheet->contrast * 0.7;
  if (sheet->rest < 0.1) deviation = fabs(deviation); // rather than half of them at the end
  if (sheet->rest > 0.9) deviation = -fabs(deviation);
  return sheet->rest + deviation * (deviation > 0 ? 1 - sheet->rest : sheet->rest);
}

static double around_level(canvas *sheet, const point *at) {
  (void)at;
  return sheet->level + bell(sheet) * sheet->contrast * 0.25;
}

static double spikes(canvas *sheet, const point *at) {
  double draw = unit(sheet);
  return draw < 0.04 ? 0 : draw < 0.08 ? 1 : around_zero(sheet, at);
}

// As in a photograph: brightness with detail at several scales, and colour that changes slowly.
static double clouds(canvas *sheet, const point *at) {
  double brightness = field(sheet, 0, sheet->cells, at) +
                      field(sheet, 1, sheet->cells * 3, at) / 2 +
                      field(sheet, 2, sheet->cells * 9, at) / 4;
  double colour = field(sheet, 3 + at->channel, 2, at);
  return sheet->level + sheet->contrast * (0.4 * brightness + 0.25 * colour) + 0.02 * bell(sheet);
}

// Flat areas with sharp outlines.
static double patches(canvas *sheet, const point *at) {
  uint64_t patch = (uint64_t)(2.5 * (field(sheet, 0, sheet->cells, at) + 1));
  double brightness = lattice_value(sheet, 1, patch, 0);
  double colour = lattice_value(sheet, 2, patch, at->channel);
  return 0.5 + 0.3 * brightness + 0.2 * colour + 0.02 * bell(sheet);
}

// Thin bright curves on a dark ground, like handwriting or a spectrogram.
static double strokes(canvas *sheet, const point *at) {
  double ink = fmax(0, 1 - 7 * fabs(field(sheet, 0, sheet->cells / 2 + 1, at)));
  return 0.02 * unit(sheet) + ink * (1 + 0.3 * lattice_value(sheet, 1, 0, at->channel));
}

static double stripes(canvas *sheet, const point *at) {
  double phase = 2 * sheet->cells * (sheet->slope * at->y + (1 - fabs(sheet->slope)) * at->x) +
                 field(sheet, 0, 3, at);
  double wave = 2 * fabs(phase - floor(phase) - 0.5) - 0.5;
  return sheet->level + sheet->contrast * 0.7 * wave +
         0.15 * lattice_value(sheet, 1, 0, at->channel) + 0.02 * bell(sheet);
}

static const struct {
  painter *large, *small;
  double magnitude; // of floats whose range is only a guess
  double overshoot; // of floats whose range is known, so that clamping is tried too
} styles[] = {
    {uniform, uniform, 1, 1}, {clouds, uniform, 1, 1},    {around_zero, around_zero, 4, 1},
    {patches, uniform, 2, 1}, {strokes, spikes, 1, 1},    {around_level, around_level, 0.25, 1},
    {stripes, uniform, 3, 1}, {spikes, uniform, 2, 1.25},
};

static double magnitude_of(const ob_domain *domain, size_t style) {
  if (!domain->is_unbounded) return 1;
  return domain->is_expected ? styles[style].overshoot : styles[style].magnitude;
}

static canvas prepare(const ob_domain *domain, const ob_shape *shape, ob_random random) {
  canvas sheet = {1, 1, 1, 1, 1, 1, random};
  ob_image_layout layout = {-1, -1, -1, ""};
  if (!ob_image_layout_of(shape, &layout)) // the last two axes that are longer than 1
    for (int axis = 0; axis < shape->rank; axis++)
      if (shape->dims[axis] > 1) layout = (ob_image_layout){layout.width, axis, -1, ""};
  const int axes[] = {layout.height, layout.width, layout.channels};
  size_t *sizes[] = {&sheet.height, &sheet.width, &sheet.channels};
  size_t *strides[] = {&sheet.row_stride, &sheet.column_stride, &sheet.channel_stride};
  for (size_t i = 0; i < OB_COUNT(axes); i++) {
    if (axes[i] < 0) continue;
    *sizes[i] = (size_t)shape->dims[axes[i]];
    *strides[i] = ob_shape_span(shape, axes[i] + 1, shape->rank);
  }
  double span = domain->high - domain->low;
  sheet.rest = span > 0 ? fmin(fmax((domain->zero - domain->low) / span, 0), 1) : 0;
  sheet.lattice = ob_random_bits(&sheet.random);
  sheet.cells = 2 + 6 * unit(&sheet);
  sheet.level = 0.3 + 0.4 * unit(&sheet);
  sheet.contrast = 0.4 + 0.6 * unit(&sheet);
  sheet.slope = 2 * unit(&sheet) - 1;
  return sheet;
}

static double avoid_zero(const ob_domain *domain, double value) {
  if (fabs(value - domain->zero) >= domain->gap) return value;
  bool goes_up = value >= domain->zero ? domain->zero + domain->gap <= domain->high
                                       : domain->zero - domain->gap < domain->low;
  return goes_up ? domain->zero + domain->gap : domain->zero - domain->gap;
}

static void paint(const ob_domain *domain, ob_random random, size_t sample, ob_array *array) {
  size_t count = ob_array_count(array), style = sample % OB_COUNT(styles);
  canvas sheet = prepare(domain, &array->shape, random);
  painter *brush = count >= SMALLEST_FIELD ? styles[style].large : styles[style].small;
  bool is_whole = !ob_dtype_is_float(array->dtype) || domain->role == OB_ROLE_INDICES;
  if (domain->role == OB_ROLE_INDICES || array->dtype == OB_BOOL) brush = uniform;
  double magnitude = magnitude_of(domain, style);
  double span = domain->high - domain->low;
  for (size_t i = 0; i < count; i++) {
    point at = {(double)(i / sheet.row_stride % sheet.height) / (double)sheet.height,
                (double)(i / sheet.column_stride % sheet.width) / (double)sheet.width,
                i / sheet.channel_stride % sheet.channels};
    double place = fmin(fmax(brush(&sheet, &at), 0), 1);
    double value = domain->low + (is_whole ? fmin(floor(place * (span + 1)), span) : place * span);
    ob_array_set_real(array, i, avoid_zero(domain, value) * magnitude);
  }
}

// Each row is ones and then zeros, as padding leaves it; in every fourth sample, all ones.
static void fill_mask(ob_random random, size_t sample, ob_array *array) {
  size_t count = ob_array_count(array), kept = 0;
  size_t row = array->shape.rank ? (size_t)array->shape.dims[array->shape.rank - 1] : 1;
  for (size_t i = 0; i < count; i++) {
    if (i % row == 0)
      kept = row > 1 ? 1 + ob_random_bits(&random) % row : ob_random_bits(&random) % 2;
    ob_array_set_integer(array, i, sample % 4 == 3 || i % row < kept);
  }
}

// The last id is the highest, since it sets the output's size.
static void fill_segments(const ob_domain *domain, ob_random random, ob_array *array) {
  size_t count = ob_array_count(array);
  double segment = 0;
  for (size_t i = 0; i < count; i++) {
    if (i && ob_random_unit(&random) * (double)(count - i) < domain->high - segment) segment++;
    ob_array_set_real(array, i, segment);
  }
}

static void fill_setting(const ob_domain *domain, ob_array *array) {
  for (size_t i = 0, count = ob_array_count(array); i < count; i++)
    ob_array_set_integer(array, i, domain->setting[i % OB_COUNT(domain->setting)]);
}

void ob_generate(const ob_domain *domain, uint64_t seed, size_t sample, ob_array *out_array) {
  ob_random random = {seed};
  random.state = ob_random_bits(&random) + sample;
  random.state = ob_random_bits(&random);
  switch (domain->role) {
    case OB_ROLE_MASK: fill_mask(random, sample, out_array); break;
    case OB_ROLE_SEGMENTS: fill_segments(domain, random, out_array); break;
    case OB_ROLE_SETTING: fill_setting(domain, out_array); break;
    default: paint(domain, random, sample, out_array); break;
  }
}

static bool skips_zero(const ob_domain *domain) {
  return domain->gap > 0 && domain->low <= domain->zero && domain->zero <= domain->high &&
         domain->low < domain->high;
}

static double value_count(const ob_domain *domain) {
  return domain->high - domain->low + 1 - skips_zero(domain);
}

double ob_generate_space(const ob_domain *domain, const ob_shape *shape) {
  if (domain->role == OB_ROLE_SETTING || ob_shape_count(shape) == 0) return 1;
  if (!domain->is_complete || domain->role == OB_ROLE_SEGMENTS) return INFINITY;
  return round(pow(value_count(domain), (double)ob_shape_count(shape)));
}

uint64_t ob_generate_numbered(const ob_domain *domain, uint64_t number, ob_array *out_array) {
  if (domain->role == OB_ROLE_SETTING) {
    fill_setting(domain, out_array);
    return number;
  }
  for (size_t i = 0, count = ob_array_count(out_array); i < count; i++) {
    uint64_t base = (uint64_t)value_count(domain);
    double value = domain->low + (double)(number % base);
    ob_array_set_real(out_array, i, value + (skips_zero(domain) && value >= domain->zero));
    number /= base;
  }
  return number;
}

const char *ob_generate_describe(const ob_domain *domain, ob_arena *arena) {
  double most = 1;
  for (size_t i = 0; i < OB_COUNT(styles); i++) most = fmax(most, magnitude_of(domain, i));
  const char *range =
      ob_arena_format(arena, "%.7g to %.7g", domain->low * most, domain->high * most);
  switch (domain->role) {
    case OB_ROLE_MASK: return "masks of ones and zeros";
    case OB_ROLE_SETTING:
      if (domain->meaning)
        return ob_arena_format(arena, "%lld, %s", (long long)domain->setting[0], domain->meaning);
      return ob_arena_format(arena, "the setting that gives %s its stored shape", domain->reader);
    case OB_ROLE_INDICES:
    case OB_ROLE_SEGMENTS:
      return ob_arena_format(arena, "indices %s for %s", range, domain->reader);
    default: break;
  }
  if (!domain->reader) return ob_arena_format(arena, "values %s", range);
  return ob_arena_format(arena, "values %s that suit %s", range, domain->reader);
}
