// The terms behind single elements of an op's result: convolutions, matrix products, pools and
// reductions. They let a hypothesis change the arithmetic, and be tested on a few elements.
#pragma once

#include "analysis/defects/site.h"
#include "oracle/linear/window.h"

enum { OB_WEIGHTS = 1, OB_BIAS = 2 }; // operands of an op with weights

typedef enum ob_statistic {
  OB_TOTAL,
  OB_AVERAGE,
  OB_ROOT_MEAN_SQUARE,
  OB_LARGEST,
  OB_SMALLEST,
} ob_statistic;

typedef struct ob_sums {
  ob_statistic statistic;
  const ob_operand *input, *weights, *bias; // the last two may be NULL
  ob_shape shape;                           // of the result
  bool has_window, is_batched;              // the second: matrices that broadcast
  ob_window window;
  size_t taps, channels, depth; // term tap * channels + channel, of `depth`
  size_t outputs, groups;
  struct {
    size_t output, tap, channel;
  } weight_strides;
  size_t row_stride, channel_stride; // of the input
  unsigned reduced_axes;
  size_t *offsets; // of a reduction's terms

  // The element that was gathered last. Values are less their zero points.
  double *values;  // 0 in the padding
  double *factors; // the weights, or 1
  bool *is_inside;
  size_t inside_count;
  double weight_zero;
  double unit;   // the real value of 1 in the sum
  double addend; // the bias, in such units
} ob_sums;

bool ob_site_has_weights(const ob_site *site);
int ob_site_channel_axis(const ob_site *site); // the weights' axis of output channels

// NULL if the op is none of these, or is malformed. It reads the site as it is now.
ob_sums *ob_sums_decode(const ob_site *site);
void ob_sums_gather(ob_sums *sums, size_t index);

// Terms taken together so far.
typedef struct ob_subtotal {
  double total, magnitude;
  size_t count;
} ob_subtotal;

void ob_subtotal_add(const ob_sums *sums, size_t term, ob_subtotal *subtotal);
ob_subtotal ob_subtotal_all(const ob_sums *sums);

// The result that a subtotal gives, with the divisor, the bias and the activation.
ob_interval ob_sums_interval(const ob_site *site, const ob_sums *sums, ob_subtotal subtotal);

// Makes `compute` the site's, with the sums as its context. False if the op has none.
bool ob_site_sum_with(ob_site *site, ob_interval (*compute)(ob_site *site, size_t index));
