// The record of a survey, and its renderings (docs/survey.md). It lives in its maker's arena.
#pragma once

#include "report/place.h"

// The first five are diff's verdicts.
typedef enum ob_survey_verdict {
  OB_SURVEY_IDENTICAL = OB_VERDICT_IDENTICAL,
  OB_SURVEY_ROUNDING = OB_VERDICT_ROUNDING,
  OB_SURVEY_FAULT = OB_VERDICT_FAULT,
  OB_SURVEY_FALLBACK = OB_VERDICT_FALLBACK,
  OB_SURVEY_INCONCLUSIVE = OB_VERDICT_INCONCLUSIVE,
  OB_SURVEY_UNCHECKED,   // from a log
  OB_SURVEY_UNSUPPORTED, // the backend does not take the model
  OB_SURVEY_UNAVAILABLE, // it is not installed there
  OB_SURVEY_ERROR,       // nothing was learnt: a lost link, an unreadable file, a wrong spec
} ob_survey_verdict;

extern const char *const ob_survey_verdict_names[];

// None is NULL.
typedef struct ob_survey_device {
  const char *name, *architecture, *system, *place;
} ob_survey_device;

// One model on one backend of one device.
typedef struct ob_survey_row {
  ob_survey_device device;
  const char *model, *backend;
  const char *model_hash, *version; // or NULL
  const char *source;               // the backend as typed, or FILE:LINE
  ob_survey_verdict verdict;
  const char *objection;                // why it can't be picked; NULL if it can
  const char *remark;                   // something to know if it is picked, or NULL
  int64_t nodes, delegated, partitions; // these, and all times, are negative if not known
  int64_t samples, flips;
  ob_run_times times;
  double latency, low, high; // what it is ranked by, and the spread around that
  const char *timed_by;      // "runner", "host", "log", or NULL
  bool is_close;             // its spread meets that of its group's pick
} ob_survey_row;

// The rows of one device and model: the pick first, and the others that could be by speed.
typedef struct ob_survey_group {
  ob_survey_row *rows;
  size_t row_count;
  const ob_survey_row *pick; // or NULL
} ob_survey_group;

typedef struct ob_survey_table {
  bool is_from_logs;
  ob_survey_group *groups;
  size_t group_count;
  const char **skipped; // files without a run
  size_t skipped_count;
} ob_survey_table;

json_t *ob_survey_json(const ob_survey_table *survey); // the caller releases it
void ob_survey_csv(const ob_survey_table *survey, ob_buffer *text);
void ob_survey_print(FILE *stream, const ob_survey_table *survey);
