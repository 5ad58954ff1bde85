// The record of a fix, and its renderings (docs/fix.md). It lives in its maker's arena.
#pragma once

#include <stdio.h>

#include "report/json_value.h"
#include "report/record.h"

typedef enum ob_fix_outcome {
  OB_FIX_FIXED,
  OB_FIX_NOT_NEEDED,
  OB_FIX_SETTING_ONLY,
  OB_FIX_NOT_FIXED,
} ob_fix_outcome;

// One rewrite, tried on all like findings at once. Ops are those of the user's file.
typedef struct ob_fix_attempt {
  const char *rewrite, *description, *cause;
  const char *op; // or NULL
  const int32_t *ops;
  size_t op_count;
  const char *objection; // NULL if it was kept
} ob_fix_attempt;

// An option of the backend, tried on the user's own model.
typedef struct ob_fix_setting {
  const char *option;
  const char *in_code;   // or NULL
  const char *objection; // NULL if it cures the model
  double latency;
} ob_fix_setting;

// How far the new model's outputs are from the original's, in the oracle.
typedef struct ob_fix_distance {
  size_t samples, fresh; // the second are among the first
  size_t values, differing;
  double max_steps; // of integer outputs
  double max_abs;   // of the others
} ob_fix_distance;

// Latencies are medians in milliseconds, and negative where the model does not run.
typedef struct ob_fix_record {
  ob_fix_outcome outcome;
  const char *summary;
  const char *written;     // or NULL
  ob_record before, after; // `after`, `distance` and `latency_after` are for a written model
  ob_fix_distance distance;
  double latency_before, latency_after;
  ob_fix_attempt *attempts;
  size_t attempt_count;
  ob_fix_setting *settings;
  size_t setting_count;
  size_t builds;
  bool is_out_of_time;
} ob_fix_record;

json_t *ob_fix_json(const ob_fix_record *record); // the caller releases it
void ob_fix_print(FILE *stream, const ob_fix_record *record);
