#include "data/image.h"

#include <inttypes.h>
#include <math.h>
#include <stb_image.h>
#include <stb_image_resize.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "data/convert.h"

enum { MAX_MEGAPIXELS = 128, MAX_SIDE = 65535 };

static ob_error *undecodable(const ob_entry *entry, const char *reason) {
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "can't decode the image %s: %s", entry->path,
                               reason && *reason ? reason : "it is damaged"),
                       "save it again as PNG, JPEG or BMP, or leave it out");
}

ob_error *ob_image_measure(const ob_entry *entry, int64_t *out_height, int64_t *out_width) {
  int width, height, channels;
  if (!stbi_info(entry->path, &width, &height, &channels))
    return undecodable(entry, stbi_failure_reason());
  *out_height = llabs(height); // negative in a BMP that starts with its top row
  *out_width = width;
  if (width > 0 && height != 0 && width <= MAX_SIDE && *out_height <= MAX_SIDE &&
      *out_height * width <= MAX_MEGAPIXELS * INT64_C(1000000))
    return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_DATA,
                               "the image %s is %d by %" PRId64
                               " pixels; the limits are 1 to %d a side, and %d megapixels",
                               entry->path, width, *out_height, MAX_SIDE, MAX_MEGAPIXELS),
                       "scale it down first");
}

// A number or a fraction. Returns where it ends, or NULL.
static const char *parse_number(const char *text, double *out_value) {
  char *end;
  *out_value = strtod(text, &end);
  if (end == text) return NULL;
  end += strspn(end, " ");
  if (*end == '/') *out_value /= strtod(end + 1, &end);
  return isfinite(*out_value) ? end + strspn(end, " ") : NULL;
}

static ob_error *parse_per_channel(const char *option, const char *text, size_t channels,
                                   double *values) {
  if (!text) return NULL;
  size_t count = 0;
  const char *at = text + strspn(text, " ([");
  while (at && at[strspn(at, " )]")] && count < OB_MAX_CHANNELS) {
    at = parse_number(at, &values[count++]);
    if (at && *at == ',') at++;
  }
  if (!at || at[strspn(at, " )]")] || (count != 1 && count != channels))
    return ob_error_hint(
        ob_fail(OB_ERROR_USAGE, "%s %s is not one number%s", option, text,
                channels > 1 ? " or one for each of the input's channels" : " for a grey image"),
        "write, for example, --mean 127.5 --scale 1/127.5 or --mean 123.7,116.3,103.5");
  for (size_t channel = count; channel < channels; channel++) values[channel] = values[0];
  return NULL;
}

static void spread_pixels(ob_image_plan *plan, double low, double high) {
  for (size_t channel = 0; channel < plan->channels; channel++) {
    plan->scale[channel] = (high - low) / 255;
    plan->mean[channel] = 0 - low / plan->scale[channel];
  }
}

// A model is calibrated on its own kind of pixels, so black to white should span its range.
static void choose_defaults(const ob_tensor *input, const ob_domain *domain, ob_image_plan *plan) {
  const ob_dtype_info *type = &ob_dtypes[input->dtype];
  plan->is_stored = !type->format;
  if (type->size == 1)
    spread_pixels(plan, (double)type->min, (double)type->max);
  else if (input->quant.count && input->quant.scales[0] > 0 && domain->high > domain->zero) {
    // A 16-bit range is symmetric even where pixels are not, and 255 says that they are raw.
    double highest = (domain->high - domain->zero) * input->quant.scales[0];
    bool is_signed = plan->channels > 1 && highest < 200;
    spread_pixels(plan, is_signed ? domain->low : domain->zero, domain->high);
  } else if (!type->format)
    spread_pixels(plan, 0, 255);
  else if (domain->is_expected && domain->low < domain->high)
    spread_pixels(plan, domain->low, domain->high);
  else
    spread_pixels(plan, plan->channels > 1 ? -1 : 0, 1);
}

ob_error *ob_image_plan_for(const ob_tensor *input, const ob_image_layout *layout,
                            const ob_domain *domain, const ob_shape *shape,
                            const ob_sample_options *options, ob_image_plan *out_plan) {
  *out_plan = (ob_image_plan){
      .layout = *layout,
      .channels = layout->channels < 0 ? 1 : (size_t)shape->dims[layout->channels],
      .is_bgr = options->channels && strcasecmp(options->channels, "bgr") == 0,
      .is_given = options->mean || options->scale,
      .scale = {1, 1, 1, 1},
  };
  if (options->channels && !out_plan->is_bgr && strcasecmp(options->channels, "rgb") != 0)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "--channels %s is not known", options->channels),
                         "use rgb or bgr");
  if (!out_plan->is_given) choose_defaults(input, domain, out_plan);
  OB_TRY(parse_per_channel("--mean", options->mean, out_plan->channels, out_plan->mean));
  return parse_per_channel("--scale", options->scale, out_plan->channels, out_plan->scale);
}

// stb makes up the pixels that a truncated BMP or PPM lacks, so watch how it reads.
typedef struct watched_file {
  ob_bytes rest;
  const char *lookahead; // stb's own buffer, which it fills first, and need not fill whole
  bool ran_out;
} watched_file;

static void skip_bytes(void *context, int count) {
  ob_bytes *rest = &((watched_file *)context)->rest;
  size_t passed = (size_t)count < rest->size ? (size_t)count : rest->size;
  *rest = (ob_bytes){rest->data + passed, rest->size - passed};
}

static int read_bytes(void *context, char *data, int count) {
  watched_file *file = context;
  if (!file->lookahead) file->lookahead = data;
  int got = (size_t)count < file->rest.size ? count : (int)file->rest.size;
  file->ran_out |= data == file->lookahead ? got == 0 : got < count;
  if (got == 0 || count < 0) return 0;
  memcpy(data, file->rest.data, (size_t)got);
  skip_bytes(file, got);
  return got;
}

static int is_at_end(void *context) {
  return ((watched_file *)context)->rest.size == 0;
}

// Interleaved pixels of the size asked for, in the arena.
static ob_error *load(const ob_entry *entry, int height, int width, int channels, ob_arena *arena,
                      uint8_t **out_pixels) {
  size_t size = (size_t)height * (size_t)width * (size_t)channels;
  *out_pixels = OB_NEW(arena, uint8_t, size);
  ob_bytes bytes;
  OB_TRY(ob_file_map(entry->path, &bytes));
  watched_file file = {bytes};
  int own_width, own_height, own_channels;
  uint8_t *decoded =
      stbi_load_from_callbacks(&(stbi_io_callbacks){read_bytes, skip_bytes, is_at_end}, &file,
                               &own_width, &own_height, &own_channels, channels);
  ob_file_unmap(&bytes);
  if (!decoded || file.ran_out) {
    stbi_image_free(decoded);
    return undecodable(entry, file.ran_out ? "it is truncated" : stbi_failure_reason());
  }
  bool resized = true;
  if (own_width == width && own_height == height)
    memcpy(*out_pixels, decoded, size);
  else
    resized = stbir_resize_uint8(decoded, own_width, own_height, 0, *out_pixels, width, height, 0,
                                 channels);
  stbi_image_free(decoded);
  return resized ? NULL : ob_fail(OB_ERROR_DATA, "can't resize the image %s", entry->path);
}

enum { LEVELS = UINT8_MAX + 1 };

// What each level of each channel becomes, so that no pixel needs arithmetic.
typedef struct palette {
  uint64_t values[OB_MAX_CHANNELS][LEVELS]; // of the array's type, in their first bytes
  size_t clipped[OB_MAX_CHANNELS][LEVELS];
} palette;

static ob_error *mix_palette(const ob_image_plan *plan, const ob_quant *quant, ob_dtype dtype,
                             palette *out_palette) {
  for (size_t channel = 0; channel < plan->channels; channel++)
    for (size_t level = 0; level < LEVELS; level++) {
      double real = ((double)level - plan->mean[channel]) * plan->scale[channel];
      ob_array value = {dtype, .data = &out_palette->values[channel][level]};
      OB_TRY(ob_convert_reals(&(ob_array){OB_FLOAT64, .data = &real}, quant, &value,
                              &out_palette->clipped[channel][level]));
    }
  return NULL;
}

static void copy_value(uint8_t *to, const uint64_t *value, size_t size) {
  switch (size) { // a constant size needs no call
    case 1: memcpy(to, value, 1); break;
    case 4: memcpy(to, value, 4); break;
    default: memcpy(to, value, size);
  }
}

static ob_error *paint(const uint8_t *pixels, const ob_image_plan *plan, const ob_quant *quant,
                       ob_arena *scratch, ob_array *out_array, size_t *clipped) {
  palette *colours = OB_NEW(scratch, palette, 1);
  OB_TRY(mix_palette(plan, quant, out_array->dtype, colours));
  uint8_t *values = out_array->data;
  size_t channels = plan->channels, size = ob_dtypes[out_array->dtype].size, misfits = 0;
  size_t area = ob_shape_span(&out_array->shape, plan->layout.height, plan->layout.width + 1);
  bool is_planar = plan->layout.channels < plan->layout.height;
  for (size_t channel = 0; channel < channels; channel++) {
    size_t source = plan->is_bgr && channels >= 3 && channel < 3 ? 2 - channel : channel;
    for (size_t pixel = 0; pixel < area; pixel++) {
      uint8_t level = pixels[pixel * channels + source];
      size_t place = is_planar ? channel * area + pixel : pixel * channels + channel;
      copy_value(values + place * size, &colours->values[channel][level], size);
      misfits += colours->clipped[channel][level];
    }
  }
  *clipped += misfits;
  for (size_t picture = area * channels * size, at = picture; at < ob_array_size(out_array);
       at += picture) {
    memcpy(values + at, values, picture); // the rest of a batch
    *clipped += misfits;
  }
  return NULL;
}

static ob_error *convert_pixels(const uint8_t *pixels, const ob_image_plan *plan,
                                const ob_quant *quant, ob_arena *scratch, ob_array *out_array,
                                size_t *clipped) {
  static const ob_quant none = {0};
  if (plan->is_stored) quant = &none;
  if (quant->count <= 1) return paint(pixels, plan, quant, scratch, out_array, clipped);
  ob_array reals = ob_array_create(scratch, OB_FLOAT64, &out_array->shape);
  OB_TRY(paint(pixels, plan, &none, scratch, &reals, clipped));
  return ob_convert_reals(&reals, quant, out_array, clipped);
}

ob_error *ob_image_read(const ob_entry *entry, const ob_image_plan *plan, const ob_quant *quant,
                        ob_array *out_array, size_t *clipped) {
  const ob_shape *shape = &out_array->shape;
  if (ob_shape_count(shape) == 0) return NULL;
  ob_arena scratch = {0};
  uint8_t *pixels;
  ob_error *error =
      load(entry, (int)shape->dims[plan->layout.height], (int)shape->dims[plan->layout.width],
           (int)plan->channels, &scratch, &pixels);
  if (!error) error = convert_pixels(pixels, plan, quant, &scratch, out_array, clipped);
  ob_arena_clear(&scratch);
  return error;
}

static void print_per_channel(const double *values, size_t channels, ob_buffer *text) {
  size_t shown = 1;
  for (size_t channel = 1; channel < channels; channel++)
    if (values[channel] != values[0]) shown = channels;
  for (size_t i = 0; i < shown; i++) ob_buffer_printf(text, "%s%g", i ? "," : "", values[i]);
}

void ob_image_describe(const ob_image_plan *plan, const ob_shape *shape, ob_buffer *text) {
  ob_buffer_printf(text, "resized to %" PRId64 "x%" PRId64 " %s%s in %s, ",
                   shape->dims[plan->layout.height], shape->dims[plan->layout.width],
                   plan->channels == 1 ? "grey"
                   : plan->is_bgr      ? "BGR"
                                       : "RGB",
                   plan->channels == 4 ? "A" : "", plan->layout.name);
  if (plan->layout.name[0] == 'N' && shape->dims[0] > 1)
    ob_buffer_printf(text, "repeated across the batch, ");
  if (!plan->is_given) {
    ob_buffer_printf(text, "pixels mapped to %g..%g (no --mean or --scale)",
                     (0 - plan->mean[0]) * plan->scale[0], (255 - plan->mean[0]) * plan->scale[0]);
    return;
  }
  ob_buffer_printf(text, "mean ");
  print_per_channel(plan->mean, plan->channels, text);
  ob_buffer_printf(text, " and scale ");
  print_per_channel(plan->scale, plan->channels, text);
}
