#include "oracle/linear/window.h"

#include <inttypes.h>
#include <string.h>

ob_window ob_window_of_rows(int64_t length) {
  return (ob_window){{{1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}, {length, length, 1, 1, 1}}};
}

static int64_t reach(const ob_window_axis *axis) {
  return (axis->size - 1) * axis->dilation + 1;
}

// How many windows fit along `length`.
static int64_t positions(const ob_window_axis *axis, bool is_same, int64_t length) {
  int64_t starts = is_same ? length : length - reach(axis) + 1;
  return starts > 0 ? (starts + axis->stride - 1) / axis->stride : 0;
}

// An odd total leaves the extra element after the end.
static int64_t pad_before(const ob_window_axis *axis, bool is_same, int64_t length) {
  int64_t total = (positions(axis, is_same, length) - 1) * axis->stride + reach(axis) - length;
  return is_same && total > 0 ? total / 2 : 0;
}

static ob_window_axis *spatial_axis(ob_window *window, const ob_shape *input, int index) {
  return &window->axes[OB_WINDOW_AXES - (input->rank - 2) + index];
}

static ob_error *decode_steps(const ob_node *node, const ob_shape *input, const int64_t *sizes,
                              ob_window *out_window, bool *out_is_same) {
  const char *padding = ob_node_text(node, "padding", "same");
  *out_is_same = strcmp(padding, "same") == 0;
  OB_REQUIRE(*out_is_same || strcmp(padding, "valid") == 0,
             "the padding is neither same nor valid");
  *out_window = ob_window_of_rows(1);
  for (int i = 0; i < input->rank - 2; i++) {
    ob_window_axis *axis = spatial_axis(out_window, input, i);
    axis->input = input->dims[1 + i];
    axis->size = sizes[i];
    axis->stride = ob_node_integer_at(node, "strides", (size_t)i, 1);
    axis->dilation = ob_node_integer_at(node, "dilations", (size_t)i, 1);
    const struct {
      const char *name;
      int64_t value;
    } parts[] = {
        {"window size", axis->size}, {"stride", axis->stride}, {"dilation", axis->dilation}};
    for (size_t p = 0; p < OB_COUNT(parts); p++)
      OB_REQUIRE(parts[p].value >= 1 && parts[p].value <= INT32_MAX,
                 "a %s is %" PRId64 ", but must be from 1 to 2^31 - 1", parts[p].name,
                 parts[p].value);
  }
  return NULL;
}

ob_error *ob_window_decode(const ob_node *node, const ob_shape *input, const int64_t *sizes,
                           ob_window *out_window) {
  bool is_same;
  OB_TRY(decode_steps(node, input, sizes, out_window, &is_same));
  for (int i = 0; i < OB_WINDOW_AXES; i++) {
    ob_window_axis *axis = &out_window->axes[i];
    axis->output = positions(axis, is_same, axis->input);
    axis->pad = pad_before(axis, is_same, axis->input);
  }
  return NULL;
}

ob_error *ob_window_decode_transposed(const ob_call *call, const int64_t *sizes,
                                      const int64_t *lengths, ob_window *out_window) {
  const ob_shape *input = &call->inputs[0].array.shape, *stored = &call->outputs[0].tensor->shape;
  bool is_same;
  OB_TRY(decode_steps(call->node, input, sizes, out_window, &is_same));
  out_window->is_transposed = true;
  for (int i = 0; i < input->rank - 2; i++) {
    ob_window_axis *axis = spatial_axis(out_window, input, i);
    if (lengths)
      axis->output = lengths[i];
    else if (stored->rank == input->rank &&
             positions(axis, is_same, stored->dims[1 + i]) == axis->input)
      axis->output = stored->dims[1 + i];
    else
      axis->output = (axis->input - 1) * axis->stride + (is_same ? axis->stride : reach(axis));
    OB_REQUIRE(axis->output >= 0 && axis->output <= OB_MAX_ELEMENTS,
               "the output would be %" PRId64 " long", axis->output);
    axis->pad = pad_before(axis, is_same, axis->output);
  }
  return NULL;
}

ob_shape ob_window_output_shape(const ob_window *window, const ob_shape *input, int64_t channels) {
  ob_shape shape = *input;
  int spatial = input->rank - 2;
  for (int i = 0; i < spatial; i++)
    shape.dims[1 + i] = window->axes[OB_WINDOW_AXES - spatial + i].output;
  shape.dims[shape.rank - 1] = channels;
  return shape;
}

size_t ob_window_input_count(const ob_window *window) {
  return (size_t)(window->axes[0].input * window->axes[1].input * window->axes[2].input);
}

size_t ob_window_output_count(const ob_window *window) {
  return (size_t)(window->axes[0].output * window->axes[1].output * window->axes[2].output);
}

ob_error *ob_check_term_count(double terms) {
  OB_REQUIRE(terms <= 0x1p38, "the op has %.3g terms, past the limit of 2^38", terms);
  return NULL;
}
