// Small pictures of samples: an image as it was fed, and any other input as shades of grey.
#include <math.h>
#include <stb_image_resize.h>
#include <stb_image_write.h>
#include <strings.h>

#include "analysis/views/track.h"

enum { MOST_SAMPLES = 48, LONGEST_SIDE = 128, MOST_LOSSLESS_BYTES = 6400, JPEG_QUALITY = 80 };

typedef struct ob_thumbnail {
  int height, width, colours;
  uint8_t *pixels;
} ob_thumbnail;

static bool is_picture(const ob_planes *planes) {
  return planes->has_channels && (planes->channels == 1 || planes->channels == 3);
}

static ob_thumbnail draw(const ob_array *input, ob_planes planes, bool is_bgr, ob_arena *arena) {
  size_t colours = is_picture(&planes) ? planes.channels : 1, area = planes.height * planes.width;
  double *values = OB_NEW(arena, double, area *colours);
  for (size_t at = 0; at < area; at++)
    for (size_t colour = 0; colour < colours; colour++)
      values[at * colours + (is_bgr ? colours - 1 - colour : colour)] =
          ob_array_real(input, ob_plane_element(&planes, colour, 0, at)) / 2;
  // A vector is wrapped into rows.
  size_t width = planes.height > 1 ? planes.width : (size_t)ceil(sqrt((double)area));
  size_t height = (area + width - 1) / width;
  uint8_t *pixels = OB_NEW(arena, uint8_t, height * width * colours);
  ob_extremes span = ob_extremes_of(values, area * colours);
  for (size_t i = 0; i < area * colours && span.high > span.low; i++)
    if (isfinite(values[i]))
      pixels[i] = (uint8_t)rint((values[i] - span.low) / (span.high - span.low) * 255);
  return (ob_thumbnail){(int)height, (int)width, (int)colours, pixels};
}

static ob_thumbnail shrink(ob_thumbnail large, ob_arena *arena) {
  double scale = LONGEST_SIDE / fmax(large.height, large.width);
  if (scale >= 1) return large;
  ob_thumbnail small = {(int)ceil(large.height * scale), (int)ceil(large.width * scale),
                        large.colours};
  small.pixels = OB_NEW(arena, uint8_t, (size_t)(small.height * small.width * small.colours));
  stbir_resize_uint8(large.pixels, large.width, large.height, 0, small.pixels, small.width,
                     small.height, 0, small.colours);
  return small;
}

static void append(void *buffer, void *bytes, int size) {
  ob_buffer_append(buffer, bytes, (size_t)size);
}

static json_t *address_of(ob_thumbnail image) {
  ob_buffer file = {0};
  bool is_lossless = image.height * image.width * image.colours <= MOST_LOSSLESS_BYTES;
  if (is_lossless)
    stbi_write_png_to_func(append, &file, image.width, image.height, image.colours, image.pixels,
                           0);
  else
    stbi_write_jpg_to_func(append, &file, image.width, image.height, image.colours, image.pixels,
                           JPEG_QUALITY);
  json_t *json = ob_base64_json(is_lossless ? "data:image/png;base64," : "data:image/jpeg;base64,",
                                file.data, file.size);
  ob_buffer_clear(&file);
  return json;
}

bool ob_views_add_sample(ob_views *views, size_t sample, const ob_graph *graph,
                         const ob_array *inputs, const char *channel_order) {
  json_t *samples = json_object_get(views->json, "samples");
  if (!views->has_tensors || json_object_size(samples) >= MOST_SAMPLES) return false;
  ob_arena arena = {0};
  const ob_channel_place *places = ob_channel_places(graph, &arena);
  const ob_array *best = NULL;
  ob_planes best_planes = {0};
  for (size_t i = 0; i < graph->input_count; i++) {
    const ob_array *input = &inputs[i];
    if (!input->data || !ob_dtype_is_numeric(input->dtype) || !ob_array_count(input)) continue;
    ob_planes planes = ob_planes_of(&input->shape, places[graph->inputs[i]]);
    if (!best || (is_picture(&planes) == is_picture(&best_planes)
                      ? ob_array_count(input) > ob_array_count(best)
                      : is_picture(&planes)))
      best = input, best_planes = planes;
  }
  if (best) {
    bool is_bgr = channel_order && strcasecmp(channel_order, "bgr") == 0;
    ob_thumbnail image = shrink(draw(best, best_planes, is_bgr, &arena), &arena);
    json_object_set_new(
        samples, ob_arena_format(&arena, "%zu", sample),
        json_pack("{so sb}", "address", address_of(image), "is_picture", is_picture(&best_planes)));
  }
  ob_arena_clear(&arena);
  return true;
}
