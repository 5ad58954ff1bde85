// One run of `fix`, as its parts share it.
#pragma once

#include "analysis/fix/fix.h"
#include "analysis/fix/trials.h"
#include "backend/backend.h"

// The user's model, or a rewritten one.
typedef struct ob_stage {
  ob_model *model;
  const int32_t *origins; // per node: the op of the user's file that it stands for
  ob_record diff;
} ob_stage;

typedef struct ob_repair {
  const ob_fix_options *options;
  ob_arena *arena;
  ob_fix_record *record;
  ob_backend_spec spec;
  size_t graph;
  ob_samples *samples;
  ob_trials trials;
  ob_stage original, current;
  const char *scratch; // a folder with the model's sidecars, once a candidate has been checked
  double deadline;
  ob_buffer attempts; // of ob_fix_attempt
} ob_repair;

// checks.c
void ob_repair_start_clock(ob_repair *repair);
bool ob_repair_has_time(ob_repair *repair); // the record notes a refusal

bool ob_finding_is_fault(const ob_finding *finding);
const ob_finding *ob_first_fault(const ob_record *diff); // or NULL

// Runs diff on a model, or with NULL on the user's file. If the backend won't take it, that is an
// objection; only a failure of this machine or of the link is an error.
OB_MUST_USE ob_error *ob_repair_diff(ob_repair *repair, const ob_model *model, const char *backend,
                                     ob_record *out_diff, const char **out_objection);

// What is worse than it was, faults apart: ops unchecked, or less delegated. NULL if nothing is.
const char *ob_repair_loss(const ob_repair *repair, const ob_stage *stage);
// Why a stage can't be handed to the user, or NULL.
const char *ob_repair_objection(const ob_repair *repair, const ob_stage *stage);

double ob_repair_latency(ob_repair *repair, const ob_backend_spec *spec, const ob_model *model);

// search.c. These advance `current`.
OB_MUST_USE ob_error *ob_repair_faults(ob_repair *repair);
OB_MUST_USE ob_error *ob_repair_placement(ob_repair *repair);

// settings.c
OB_MUST_USE ob_error *ob_repair_try_settings(ob_repair *repair);

// files.c. Writes a model with its sidecars beside it, and replaces no file but `path`.
OB_MUST_USE ob_error *ob_write_model(const ob_model *model, const char *path, ob_arena *arena);
// Fails if that would have to replace another file.
OB_MUST_USE ob_error *ob_check_model_path(const ob_model *model, const char *path, ob_arena *arena);
