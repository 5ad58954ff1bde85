// The terms behind single elements of an op's result: convolutions, matrix products, pools and
// reductions. They let a hypothesis change the arithmetic, and be tested on a few elements.
#pragma once

#include "analysis/defects/site.h"
#include "oracle/linear/bias.h"

enum { OB_WEIGHTS = 1, OB_BIAS = 2 }; // operands of an op with weights

typedef enum ob_statistic {
  OB_TOTAL,
  OB_AVERAGE,
  OB_ROOT_MEAN_SQUARE,
  OB_POWER_NORM,
  OB_LARGEST,
  OB_SMALLEST,
} ob_statistic;

typedef struct ob_sums {
  ob_statistic statistic;
  double power;                      // of a norm
  const ob_operand *input, *weights; // the second may be NULL
  ob_shape shape;                    // of the result
  size_t taps, channels, depth;      // term tap * channels + channel, of `depth`
  bool has_window;
  ob_window window;
  ob_geometry geometry; // unless it is a reduction
  ob_bias bias;
  unsigned reduced_axes;
  size_t *offsets; // of a reduction's terms

  // The element that was gathered last. Values are less their zero points.
  double *values;  // 0 in the padding
  double *factors; // the weights, or 1
  bool *is_inside; // or in padding that counts
  size_t inside_count;
  double weight_zero;
  double unit;   // the real value of 1 in the sum
  double addend; // the bias, in such units
  size_t channel;
} ob_sums;

bool ob_site_has_weights(const ob_site *site);
int ob_site_channel_axis(const ob_site *site); // of the result

static inline bool ob_sums_divide(const ob_sums *sums) {
  return sums->statistic == OB_AVERAGE || sums->statistic == OB_ROOT_MEAN_SQUARE;
}

// NULL if the op is none of these, or is malformed. It reads the site as it is now.
ob_sums *ob_sums_decode(const ob_site *site);
void ob_sums_gather(ob_sums *sums, size_t index);

// The tap and the input channel that the weight at `index` belongs to.
size_t ob_sums_weight_tap(const ob_sums *sums, size_t index);
size_t ob_sums_weight_channel(const ob_sums *sums, size_t index);

// Takes the weight at `index` out of the sums. `weights` is from ob_site_own_values.
void ob_sums_drop_weight(const ob_sums *sums, ob_array *weights, size_t index);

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
