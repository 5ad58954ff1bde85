// From a finding to the smallest model and inputs that still have it (docs/reduce.md).
#pragma once

#include <jansson.h>

#include "analysis/diff.h"

typedef struct ob_reduce_options {
  ob_diff_options diff;
  size_t finding;        // its place among the diff's findings, from 1; 0 takes the first fault
  bool keeps_values;     // the weights and inputs are not replaced
  const char *workspace; // an empty folder, which the caller removes
} ob_reduce_options;

// Each better case is written at once, as a whole folder inside the workspace. So the search can be
// killed at any time, and the best case so far is there.
OB_MUST_USE ob_error *ob_reduce_model(const ob_reduce_options *options);

// The summary of the best case so far, or NULL. Its "folder" is the case, by name; without one
// there is nothing to reduce, and "message" says why. The caller releases it.
json_t *ob_reduce_latest(const char *workspace);
