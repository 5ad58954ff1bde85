// Which tensor each layer of a dump was taken for.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/memory.h"

typedef struct ob_aligned_layer {
  const char *label;
  const char *outcome; // how it was matched, or why not (docs/dumps.md)
  bool is_matched;
  const char *tensor; // or NULL
  int32_t op;         // or -1
  const char *remark; // or NULL
  const char *layout; // NULL unless it is matched

  const char *grid, *grid_source; // NULL if it has none
  int bits;
  bool is_signed;
  double step, zero_point; // the step is 0 if each channel has its own
} ob_aligned_layer;

typedef struct ob_alignment_record {
  const char *format; // NULL if nothing had to be aligned
  ob_aligned_layer *layers;
  size_t layer_count, gaps;
} ob_alignment_record;

// Whether a step was fitted to bare integers, which hides a result's gain and offset.
bool ob_alignment_has_fitted_steps(const ob_alignment_record *alignment);

json_t *ob_alignment_json(const ob_alignment_record *alignment);

// Counts and the layers that were not matched; if verbose, a row for every layer.
void ob_alignment_print(FILE *stream, const ob_alignment_record *alignment, bool verbose);
