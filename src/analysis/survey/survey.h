// Models by devices by backends: what is correct, and of that, what is fastest.
#pragma once

#include "analysis/diff.h"
#include "report/survey.h"

typedef struct ob_survey_options {
  ob_diff_options diff; // but for its model and its target
  const char *const *models, *const *backends;
  size_t model_count, backend_count;
  size_t warmup, runs;
  size_t max_flips;
} ob_survey_options;

// One thing runs at a time. Whatever goes wrong is a row of the result.
ob_survey_table ob_survey_live(const ob_survey_options *options, ob_arena *arena);

// `paths` are logs, or folders of them. Fails if one is not there, or none has a run.
OB_MUST_USE ob_error *ob_survey_logs(const char *const *paths, size_t count, ob_arena *arena,
                                     ob_survey_table *out_survey);
