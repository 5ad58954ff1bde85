// The true class of each sample, and the classes' names, from the user's files (docs/quant.md).
#pragma once

#include "data/samples.h"

enum { OB_UNLABELLED = -1 };

typedef struct ob_labels {
  const ob_samples *samples;
  size_t classes;
  size_t rows;        // predictions per sample
  bool is_prefix;     // --samples may have left some out
  int64_t *truths;    // per prediction, or NULL
  const char **names; // per class, or NULL
  // What the samples are called, if `samples` is NULL. Set these first too.
  const char *const *sample_labels;
  size_t sample_count;
} ob_labels;

// Set the fields above `truths` first. Each file holds either; with names alone, a sample's class
// is the one that its folder or file is named after, if any.
OB_MUST_USE ob_error *ob_labels_read(ob_labels *labels, const char *const *paths, size_t count,
                                     ob_arena *arena);
