// What follows from a contraction's shape alone.
#include "oracle/linear/contraction.h"

ob_contraction ob_contraction_of_rows(size_t rows, size_t depth, size_t columns) {
  return (ob_contraction){ob_window_of_rows((int64_t)rows),
                          .batches = 1,
                          .groups = 1,
                          .group_inputs = depth,
                          .group_outputs = columns,
                          .input_strides = {depth, 1},
                          .weight_strides = {.output = depth, .input = 1}};
}

ob_batch_source ob_contraction_source(const ob_contraction *contraction, size_t batch) {
  if (contraction->sources) return contraction->sources[batch];
  return (ob_batch_source){batch * ob_window_input_count(&contraction->window) *
                           contraction->groups * contraction->group_inputs};
}

size_t ob_contraction_filter(const ob_contraction *contraction, size_t channel) {
  size_t group = contraction->weight_strides.group, output = contraction->weight_strides.output;
  if (!group) return channel * output;
  return channel / contraction->group_outputs * group +
         channel % contraction->group_outputs * output;
}

size_t ob_contraction_channel_run(const ob_contraction *contraction) {
  return contraction->window.channels_first ? ob_window_output_count(&contraction->window) : 1;
}

ob_contraction ob_contraction_channels_last(const ob_contraction *contraction) {
  ob_contraction turned = *contraction;
  if (!turned.window.channels_first) return turned;
  turned.window.channels_first = false;
  turned.input_strides.pixel = turned.groups * turned.group_inputs;
  turned.input_strides.channel = 1;
  return turned;
}

size_t ob_contraction_depth(const ob_contraction *contraction) {
  size_t depth = contraction->group_inputs;
  for (int a = 0; a < OB_WINDOW_AXES; a++) {
    const ob_window_axis *axis = &contraction->window.axes[a];
    int64_t step = contraction->window.is_transposed && axis->dilation == 1 ? axis->stride : 1;
    depth *= (size_t)((axis->size + step - 1) / step);
  }
  return depth;
}
