#include "oracle/linear/taps.h"

#include <string.h>

#include "oracle/linear/layout.h"

enum {
  MOST_DEPTH = 1 << 17,
  ROW_MULTIPLE = 12, // of every instruction set's rows
  FEWEST_ROWS = 48,  // so that weights are used often once they are fetched
  MOST_ROWS = 384,
  USUAL_TILE_BYTES = 24 << 10,
  MOST_TILE_BYTES = 4 << 20,
};

bool ob_taps_suit(const ob_contraction *contraction) {
  ob_contraction turned = ob_contraction_channels_last(contraction);
  if (turned.window.is_transposed || !turned.batches || !ob_window_output_count(&turned.window) ||
      !ob_window_input_count(&turned.window) || !ob_contraction_channels(&turned))
    return false;
  size_t depth = ob_contraction_depth(&turned);
  return depth && depth <= MOST_DEPTH && turned.input_strides.channel == 1;
}

bool ob_is_depthwise(const ob_contraction *contraction) {
  return contraction->groups > 1 && contraction->group_inputs == 1 &&
         contraction->group_outputs == 1;
}

static bool is_dense(const ob_contraction *shape) {
  for (const ob_window_axis *axis = shape->window.axes; axis < shape->window.axes + OB_WINDOW_AXES;
       axis++)
    if (axis->size != 1 || axis->stride != 1 || axis->pad || axis->output != axis->input)
      return false;
  return !shape->sources && shape->groups == 1 && shape->input_strides.pixel == shape->group_inputs;
}

ob_taps ob_taps_of(ob_arena *arena, const ob_contraction *contraction, const ob_array *input,
                   uint8_t padding_byte) {
  size_t size = ob_dtypes[input->dtype].size;
  size_t pixel_size = contraction->groups * contraction->group_inputs * size;
  ob_taps made = {ob_contraction_channels_last(contraction),
                  ob_input_channels_last(arena, contraction, input->data, size),
                  size,
                  memset(ob_arena_raw(arena, pixel_size, 1), padding_byte, pixel_size),
                  ob_contraction_depth(contraction) / contraction->group_inputs,
                  ob_window_output_count(&contraction->window)};
  size_t *offsets = OB_NEW(arena, size_t, made.count);
  for (size_t t = 0; t < made.count; t++) {
    size_t rest = t, stride = made.shape.input_strides.pixel * size;
    for (int a = OB_WINDOW_AXES - 1; a >= 0; a--) {
      const ob_window_axis *axis = &contraction->window.axes[a];
      offsets[t] += rest % (size_t)axis->size * (size_t)axis->dilation * stride;
      rest /= (size_t)axis->size;
      stride *= (size_t)axis->input;
    }
  }
  made.offsets = offsets;
  made.is_dense = is_dense(&made.shape);
  return made;
}

size_t ob_taps_tile_rows(const ob_taps *taps, size_t bytes_per_row) {
  size_t rows = USUAL_TILE_BYTES / bytes_per_row / ROW_MULTIPLE * ROW_MULTIPLE;
  size_t fewest = ob_is_depthwise(&taps->shape) ? ROW_MULTIPLE : FEWEST_ROWS;
  rows = rows < fewest ? fewest : rows > MOST_ROWS ? MOST_ROWS : rows;
  size_t most = MOST_TILE_BYTES / bytes_per_row + 1, all = taps->shape.batches * taps->pixels;
  rows = rows < most ? rows : most;
  return all < rows + ROW_MULTIPLE && all <= most ? all : rows;
}

static bool is_inside(const ob_window_axis *axis, int64_t start) {
  return start >= 0 && start + (axis->size - 1) * axis->dilation < axis->input;
}

// `origin` is in bytes, and wraps where the window starts in the padding.
static void locate_at_border(const ob_taps *taps, const int64_t *starts, size_t origin,
                             const void **out_pixels) {
  const ob_window_axis *axes = taps->shape.window.axes;
  const size_t *offset = taps->offsets;
  for (int64_t z = 0; z < axes[0].size; z++)
    for (int64_t y = 0; y < axes[1].size; y++) {
      bool is_row = (uint64_t)(starts[0] + z * axes[0].dilation) < (uint64_t)axes[0].input &&
                    (uint64_t)(starts[1] + y * axes[1].dilation) < (uint64_t)axes[1].input;
      for (int64_t x = 0; x < axes[2].size; x++, offset++) {
        bool is_pixel =
            is_row && (uint64_t)(starts[2] + x * axes[2].dilation) < (uint64_t)axes[2].input;
        *out_pixels++ = is_pixel ? taps->input + (origin + *offset) : taps->padding;
      }
    }
}

// Rows that differ only along the last axis. Returns how many it has taken.
static size_t locate_line(const ob_taps *taps, size_t row, size_t most, const void **out_pixels) {
  const ob_window_axis *axes = taps->shape.window.axes, across = axes[2];
  size_t pixel_size = taps->shape.input_strides.pixel * taps->size, stride = pixel_size, origin = 0;
  size_t left = (size_t)across.output - row % (size_t)across.output,
         count = left < most ? left : most;
  int64_t starts[OB_WINDOW_AXES];
  for (int a = OB_WINDOW_AXES - 1; a >= 0; a--) {
    starts[a] = (int64_t)(row % (size_t)axes[a].output) * axes[a].stride - axes[a].pad;
    row /= (size_t)axes[a].output;
    origin += (size_t)starts[a] * stride;
    stride *= (size_t)axes[a].input;
  }
  origin += ob_contraction_source(&taps->shape, row).input * taps->size;
  bool is_line_inside = is_inside(&axes[0], starts[0]) && is_inside(&axes[1], starts[1]);
  const size_t *offsets = taps->offsets, tap_count = taps->count;
  const char *input = taps->input;
  for (size_t i = 0; i < count; i++, out_pixels += tap_count) {
    if (is_line_inside && is_inside(&across, starts[2]))
      for (size_t t = 0; t < tap_count; t++) out_pixels[t] = input + (origin + offsets[t]);
    else
      locate_at_border(taps, starts, origin, out_pixels);
    starts[2] += across.stride;
    origin += (size_t)across.stride * pixel_size;
  }
  return count;
}

void ob_taps_locate(const ob_taps *taps, size_t first_row, size_t row_count,
                    const void **out_pixels) {
  if (taps->is_dense) row_count = 1;
  for (size_t done = 0; done < row_count;)
    done += locate_line(taps, first_row + done, row_count - done, out_pixels + done * taps->count);
}

const void *ob_taps_gather(const ob_taps *taps, const void *const *pixels, size_t row_count,
                           size_t group, void *buffer) {
  size_t size = taps->shape.group_inputs * taps->size, count = row_count * taps->count;
  if (taps->is_dense) return pixels[0];
  for (size_t first = 0, end; first < count; first = end) {
    const char *start = pixels[first], *next = start + size;
    for (end = first + 1; end < count && pixels[end] == next; end++) next += size;
    if (end - first == count) return start + group * size;
    memcpy((char *)buffer + first * size, start + group * size, (size_t)(next - start));
  }
  return buffer;
}
