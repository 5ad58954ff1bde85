// The record of `opblame quant`, and its renderings (docs/quant.md). A figure that was not
// measured is NaN.
#pragma once

#include <stdio.h>

#include "report/json_value.h"
#include "report/record.h"

typedef struct ob_layer_record {
  int32_t op_index;
  const int32_t *ops;
  size_t op_count;
  const char *op, *tensor, *float_tensor, *aligned_by;
  double sqnr, local_sqnr, weights_sqnr, activations_sqnr;
  double clipped; // the share of the float model's values that lie outside its range
} ob_layer_record;

typedef struct ob_port_record {
  const char *name, *float_name;
  const char *source; // of an input
  double sqnr, max_abs_diff;
  size_t flips;
} ob_port_record;

// What the outputs gain when one layer is kept wider.
typedef struct ob_rank_record {
  size_t layer;
  double float_gain, wide_gain;
  double joint_gain; // in float, with all that rank above it
} ob_rank_record;

typedef struct ob_figure {
  const char *name;
  double value;
} ob_figure;

enum { OB_MAX_FIGURES = 12, OB_QUANT_FLIPS = 100 };

typedef struct ob_quant_finding {
  ob_finding finding;
  ob_figure figures[OB_MAX_FIGURES]; // up to the first without a name
} ob_quant_finding;

typedef struct ob_quant_flip {
  size_t sample;
  const char *label;
  size_t classes[OB_ROLES];
  const char *names[OB_ROLES]; // or NULL
} ob_quant_flip;

typedef struct ob_unaligned {
  int32_t op_index;
  const char *op, *tensor;
} ob_unaligned;

// The float model has the role of the reference.
typedef struct ob_quant_record {
  const char *models[OB_ROLES];
  ob_verdict verdict;
  const char *summary;
  size_t samples;
  double sqnr;        // of the outputs
  double scores_sqnr; // the same before a final softmax: what gains are measured on
  ob_port_record *inputs, *outputs;
  size_t input_count, output_count;
  size_t predictions, predictions_flipped, labelled, correct[OB_ROLES];
  ob_quant_flip flips[OB_QUANT_FLIPS];
  size_t flip_count;
  ob_layer_record *layers;
  size_t layer_count;
  ob_unaligned *unaligned[OB_ROLES];
  size_t unaligned_count[OB_ROLES];
  ob_rank_record *ranking;
  size_t rank_count, rankable, samples_tried;
  ob_quant_finding *findings;
  size_t finding_count;
} ob_quant_record;

json_t *ob_quant_json(const ob_quant_record *record); // the caller releases it
void ob_quant_print(FILE *stream, const ob_quant_record *record, bool verbose);
