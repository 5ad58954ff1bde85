#include "oracle/linear/window.h"

#include <inttypes.h>
#include <string.h>

ob_window ob_window_of_rows(int64_t length) {
  return (ob_window){{{1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}, {length, length, 1, 1, 1}}};
}

static int64_t reach(const ob_window_axis *axis) {
  return (axis->size - 1) * axis->dilation + 1;
}

typedef enum padding { VALID, EXPLICIT, SAME, SAME_LOWER } padding;

static const char *const padding_names[] = {"valid", "explicit", "same", "same_lower"};

// How many windows fit along `length`.
static int64_t positions(const ob_window_axis *axis, padding mode, int64_t length) {
  int64_t starts = mode >= SAME ? length : axis->pad + length + axis->pad_after - reach(axis) + 1;
  return starts > 0 ? (starts + axis->stride - 1) / axis->stride : 0;
}

static int64_t positions_rounded_up(const ob_window_axis *axis) {
  int64_t room = axis->pad + axis->input + axis->pad_after - reach(axis) + axis->stride - 1;
  int64_t last = room < 0 ? -1 : room / axis->stride;
  return last + (last * axis->stride < axis->pad + axis->input);
}

// Pads so that `windows` of them cover `length`.
static void share_padding(ob_window_axis *axis, padding mode, int64_t windows, int64_t length) {
  int64_t total = (windows - 1) * axis->stride + reach(axis) - length;
  if (mode < SAME || total <= 0) return;
  axis->pad = mode == SAME ? total / 2 : total - total / 2;
  axis->pad_after = total - axis->pad;
}

static ob_window_axis *spatial_axis(ob_window *window, const ob_shape *input, int index) {
  return &window->axes[OB_WINDOW_AXES - (input->rank - 2) + index];
}

static ob_error *check_range(const char *name, int64_t value, int least) {
  OB_REQUIRE(value >= least && value <= INT32_MAX,
             "a %s is %" PRId64 ", but must be from %d to 2^31 - 1", name, value, least);
  return NULL;
}

static ob_error *decode_pads(const ob_node *node, size_t axis_count, size_t index,
                             ob_window_axis *axis) {
  const ob_attribute *pads = ob_node_attribute(node, "pads");
  OB_REQUIRE(!pads || pads->count == 2 * axis_count, "it has %zu pads for %zu axes", pads->count,
             axis_count);
  axis->pad = ob_node_integer_at(node, "pads", index, 0);
  axis->pad_after = ob_node_integer_at(node, "pads", axis_count + index, 0);
  OB_TRY(check_range("pad", axis->pad, 0));
  return check_range("pad", axis->pad_after, 0);
}

static ob_error *decode_steps(const ob_node *node, const ob_shape *input, const int64_t *sizes,
                              ob_window *out_window, padding *out_mode) {
  const char *name = ob_node_text(node, "padding", "same");
  for (*out_mode = VALID; strcmp(name, padding_names[*out_mode]) != 0; ++*out_mode)
    OB_REQUIRE(*out_mode < SAME_LOWER, "the padding is neither same nor valid");
  *out_window = ob_window_of_rows(1);
  out_window->channels_first = ob_node_integer(node, "channels_first", 0);
  for (int i = 0; i < input->rank - 2; i++) {
    ob_window_axis *axis = spatial_axis(out_window, input, i);
    axis->input = input->dims[1 + out_window->channels_first + i];
    axis->size = sizes[i];
    axis->stride = ob_node_integer_at(node, "strides", (size_t)i, 1);
    axis->dilation = ob_node_integer_at(node, "dilations", (size_t)i, 1);
    OB_TRY(check_range("window size", axis->size, 1));
    OB_TRY(check_range("stride", axis->stride, 1));
    OB_TRY(check_range("dilation", axis->dilation, 1));
    if (*out_mode == EXPLICIT) OB_TRY(decode_pads(node, (size_t)input->rank - 2, (size_t)i, axis));
  }
  return NULL;
}

ob_error *ob_window_decode(const ob_node *node, const ob_shape *input, const int64_t *sizes,
                           ob_window *out_window) {
  padding mode;
  OB_TRY(decode_steps(node, input, sizes, out_window, &mode));
  bool rounds_up = mode < SAME && ob_node_integer(node, "ceil_mode", 0);
  for (int i = 0; i < OB_WINDOW_AXES; i++) {
    ob_window_axis *axis = &out_window->axes[i];
    axis->output = rounds_up ? positions_rounded_up(axis) : positions(axis, mode, axis->input);
    share_padding(axis, mode, axis->output, axis->input);
  }
  return NULL;
}

ob_error *ob_window_decode_spread(const ob_node *node, const ob_shape *input, const int64_t *sizes,
                                  const int64_t *lengths, const ob_shape *stored,
                                  ob_window *out_window) {
  padding mode;
  OB_TRY(decode_steps(node, input, sizes, out_window, &mode));
  out_window->is_transposed = true;
  bool states_extra = ob_node_attribute(node, "output_padding") != NULL;
  for (int i = 0, at = 1 + out_window->channels_first; i < input->rank - 2; i++, at++) {
    ob_window_axis *axis = spatial_axis(out_window, input, i);
    int64_t extra = ob_node_integer_at(node, "output_padding", (size_t)i, 0);
    OB_TRY(check_range("further output", extra, 0));
    if (lengths)
      axis->output = lengths[i];
    else if (!states_extra && stored->rank == input->rank &&
             positions(axis, mode, stored->dims[at]) == axis->input)
      axis->output = stored->dims[at];
    else if (mode >= SAME && (!states_extra || extra + reach(axis) >= axis->stride))
      axis->output = axis->input * axis->stride;
    else
      axis->output =
          (axis->input - 1) * axis->stride - axis->pad - axis->pad_after + extra + reach(axis);
    OB_REQUIRE(axis->output >= 0 && axis->output <= OB_MAX_ELEMENTS,
               "the output would be %" PRId64 " long", axis->output);
    int64_t windows = states_extra ? axis->input : positions(axis, mode, axis->output);
    share_padding(axis, mode, windows, axis->output - extra);
  }
  return NULL;
}

ob_shape ob_window_output_shape(const ob_window *window, const ob_shape *input, int64_t channels) {
  ob_shape shape = *input;
  int spatial = input->rank - 2;
  for (int i = 0; i < spatial; i++)
    shape.dims[1 + window->channels_first + i] = window->axes[OB_WINDOW_AXES - spatial + i].output;
  shape.dims[window->channels_first ? 1 : shape.rank - 1] = channels;
  return shape;
}

size_t ob_window_input_count(const ob_window *window) {
  return (size_t)(window->axes[0].input * window->axes[1].input * window->axes[2].input);
}

size_t ob_window_output_count(const ob_window *window) {
  return (size_t)(window->axes[0].output * window->axes[1].output * window->axes[2].output);
}

int64_t ob_window_excess(const ob_window_axis *axis) {
  return (axis->output - 1) * axis->stride + reach(axis) - axis->pad - axis->input -
         axis->pad_after;
}

void ob_window_tap(const ob_window *window, size_t output, size_t tap, int64_t *out_places) {
  for (int a = OB_WINDOW_AXES - 1; a >= 0; a--) {
    const ob_window_axis *axis = &window->axes[a];
    out_places[a] = (int64_t)output % axis->output * axis->stride +
                    (int64_t)tap % axis->size * axis->dilation - axis->pad;
    output /= (size_t)axis->output;
    tap /= (size_t)axis->size;
  }
}

bool ob_window_pixel(const ob_window *window, const int64_t *places, size_t *out_pixel) {
  *out_pixel = 0;
  for (int a = 0; a < OB_WINDOW_AXES; a++) {
    if (places[a] < 0 || places[a] >= window->axes[a].input) return false;
    *out_pixel = *out_pixel * (size_t)window->axes[a].input + (size_t)places[a];
  }
  return true;
}
