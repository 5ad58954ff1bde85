// Which nodes a backend takes, and why not the others: from the backend, from rules, or from a log.
// A placement lives in `arena`, and holds no pointer into the model or the session.
#pragma once

#include "analysis/place/log/log.h"
#include "analysis/place/rules/rules.h"
#include "backend/backend.h"
#include "data/samples.h"

typedef struct ob_place_subject {
  const ob_model *model;
  size_t graph;
  const char *path; // or NULL
} ob_place_subject;

enum { OB_DEFAULT_PROBES = 64 };

typedef struct ob_live_options {
  const ob_backend_spec *spec;
  ob_sample_options samples; // the first one is run
  int threads;
  double timeout;
  bool verbose;
  size_t max_probes;
  void (*progress)(const char *stage, size_t done, size_t total); // or NULL
} ob_live_options;

// Builds the model, and then cut models as far as the backend leaves open which nodes it refuses.
// Those have the cause unsupported-op or driver-refused in `ops`. An accelerator that fails to
// build the model is a finding, not an error.
OB_MUST_USE ob_error *ob_place_live(const ob_place_subject *subject, const ob_live_options *options,
                                    ob_arena *arena, ob_placement *out_placement);

// From a session of this very model that is open already. It builds nothing.
ob_placement ob_place_session(const ob_place_subject *subject, const ob_backend_spec *spec,
                              const ob_session_info *info, ob_arena *arena);

OB_MUST_USE ob_error *ob_place_by_rules(const ob_place_subject *subject, const ob_rules *rules,
                                        ob_arena *arena, ob_placement *out_placement);

// A placement per run. The subject's model may be NULL. `rules`, if they have a delegate, replace
// that delegate's defaults.
OB_MUST_USE ob_error *ob_place_log(const ob_log *log, const ob_place_subject *subject,
                                   const ob_rules *rules, ob_arena *arena, ob_placement **out_runs);
