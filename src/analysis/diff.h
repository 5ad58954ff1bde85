// The main job: screen, capture, judge, explain and attribute.
#pragma once

#include "data/samples.h"
#include "report/record.h"

typedef void ob_progress_report(const char *stage, size_t done, size_t total);

typedef struct ob_diff_options {
  const char *model;
  const char *backends[OB_ROLES];
  const char *signature; // or NULL
  ob_sample_options samples;
  size_t max_judged;
  size_t memory; // megabytes of tensors that are captured at a time; 0 for the usual
  int threads;
  double timeout;
  bool verbose;
  ob_progress_report *progress;
  bool skips_switches;            // leaves the backend's levels and cures untried
  struct ob_recording *recording; // NULL, but for `record`: see record/playback.h
  const char *const *labels;      // each --labels
  size_t label_count;
  struct ob_views *views; // NULL, or where to gather what a page shows: see views/views.h
} ob_diff_options;

// A backend's crash or hang is a finding, not an error. The record lives in `arena`.
OB_MUST_USE ob_error *ob_diff(const ob_diff_options *options, ob_arena *arena,
                              ob_record *out_record);
