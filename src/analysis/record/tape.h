// The cut models that an analysis builds on a side, and what they gave. `record` tapes them, so
// that the same analysis finds its experiments answered later, with no backend.
#pragma once

#include "analysis/comparison.h"
#include "data/trace.h"
#include "data/trace_writer.h"

typedef struct ob_tape {
  json_t *cuts; // the manifest's; borrowed
  ob_trace *trace;

  // To play.
  bool *is_played; // per cut
  size_t misses;   // experiments that it does not have

  // To record.
  ob_npz_writer *writer;
  ob_error *error; // a lost link or a full disk, which the analysis would take for a refusal
} ob_tape;

// In place of ob_session_open for `model`, which `rewrite` made. Only a tape with a writer reaches
// the backend.
OB_MUST_USE ob_error *ob_tape_open_session(ob_tape *tape, const ob_comparison *comparison,
                                           const ob_side *side, const ob_rewrite *rewrite,
                                           const ob_model *model, const ob_session_options *options,
                                           ob_session **out_session);
