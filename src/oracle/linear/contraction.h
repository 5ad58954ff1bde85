// Sums of products of an input and weights: every convolution and matrix product is one of these.
#pragma once

#include "oracle/linear/inner.h"
#include "oracle/linear/window.h"

typedef struct ob_batch_source {
  size_t input, weights; // the first element of each
} ob_batch_source;

// The sums are laid out as [batch][window's output][group][output of the group] or, if the
// window has `channels_first`, with the window's outputs innermost; the input is then dense too.
// Strides count elements, and taps and pixels are numbered in row-major order.
typedef struct ob_contraction {
  ob_window window;
  size_t batches;
  const ob_batch_source *sources; // NULL if batches follow each other and share the weights
  size_t groups, group_inputs, group_outputs;
  struct {
    size_t pixel, channel;
  } input_strides;
  struct {
    size_t output, tap, input;
    size_t group; // 0 if each group's outputs follow those of the last
  } weight_strides;
} ob_contraction;

static inline size_t ob_contraction_channels(const ob_contraction *contraction) {
  return contraction->groups * contraction->group_outputs;
}

// Rows of `depth` values, times weights that have one such row per column of the result.
ob_contraction ob_contraction_of_rows(size_t rows, size_t depth, size_t columns);

ob_batch_source ob_contraction_source(const ob_contraction *contraction, size_t batch);

// The first weight of an output channel, counted from its batch's.
size_t ob_contraction_filter(const ob_contraction *contraction, size_t channel);

// How many neighbouring sums belong to one channel.
size_t ob_contraction_channel_run(const ob_contraction *contraction);

// The same sums for an input, and in a result, that have their channels last.
ob_contraction ob_contraction_channels_last(const ob_contraction *contraction);

// The most products in any one sum.
size_t ob_contraction_depth(const ob_contraction *contraction);

// Operands are of the type that `kernels` takes, and padding counts as 0. `sums` starts as zeros.
void ob_contract(const ob_contraction *contraction, const ob_inner_kernels *kernels,
                 const void *input, const void *weights, void *sums);
