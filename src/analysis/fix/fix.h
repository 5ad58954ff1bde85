// Rewrites a model until a backend gets it right, and tries the backend's own settings.
#pragma once

#include "analysis/diff.h"
#include "report/fix.h"

typedef struct ob_fix_options {
  ob_diff_options diff; // the reference is the oracle
  const char *output;
  double budget; // seconds, after which nothing new is started
} ob_fix_options;

// Writes the output only if it is verified. Finding no cure is an outcome, not an error.
OB_MUST_USE ob_error *ob_fix(const ob_fix_options *options, ob_arena *arena,
                             ob_fix_record *out_record);
