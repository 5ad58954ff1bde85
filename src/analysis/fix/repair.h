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
  ob_arena arena; // of a rewritten one's origins and diff, which go when it is given up
  bool may_delegate_less;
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
  const char *scratch;      // a folder with the model's sidecars, once a candidate has been checked
  ob_sample_options pinned; // the samples as a file there, if some are generated
  double deadline;
  ob_buffer attempts; // of ob_fix_attempt
} ob_repair;

// checks.c
void ob_repair_start_clock(ob_repair *repair);
bool ob_repair_has_time(ob_repair *repair); // the record notes a refusal

bool ob_finding_is_fault(const ob_finding *finding);
const ob_finding *ob_first_fault(const ob_record *diff); // or NULL
bool ob_diff_has_failed(const ob_record *diff); // the backend crashed, hung or gave an error

OB_MUST_USE ob_error *ob_repair_scratch_path(ob_repair *repair, const char *name,
                                             const char **out_path);

// Runs diff on a model, or with NULL on the user's file; NULL `samples` are the original's. If the
// backend won't take it, that is an objection; only a failure of this machine or of the link is an
// error. The record lives in `arena`, and the objection in the repair's.
OB_MUST_USE ob_error *ob_repair_diff(ob_repair *repair, const ob_model *model, const char *backend,
                                     const ob_sample_options *samples, ob_arena *arena,
                                     ob_record *out_diff, const char **out_objection);

// What is worse than it was, faults apart: ops unchecked, or less delegated. NULL if nothing is.
const char *ob_repair_loss(const ob_repair *repair, const ob_stage *stage);
// Why a stage can't be handed to the user, or NULL.
const char *ob_repair_objection(const ob_repair *repair, const ob_stage *stage);

// Negative if it does not run. The first takes the original's first sample.
double ob_repair_latency(ob_repair *repair, const ob_backend_spec *spec, const ob_model *model);
double ob_repair_latency_on(ob_repair *repair, const ob_backend_spec *spec, const ob_model *model,
                            const ob_array *inputs);

// inputs.c
typedef struct ob_input_source {
  ob_error *(*read)(void *context, size_t sample, ob_arena *arena, ob_array *out_inputs);
  void *context;
  size_t count;
} ob_input_source;

// Writes a model's inputs into the scratch folder, and gives the options that read them.
OB_MUST_USE ob_error *ob_repair_write_inputs(ob_repair *repair, const char *name,
                                             const ob_model *model, const ob_input_source *source,
                                             ob_sample_options *out_samples);
// The options that give a rewritten model the very samples of the original.
OB_MUST_USE ob_error *ob_repair_same_samples(ob_repair *repair, ob_sample_options *out_samples);

// search.c. These advance `current`.
OB_MUST_USE ob_error *ob_repair_faults(ob_repair *repair);
OB_MUST_USE ob_error *ob_repair_placement(ob_repair *repair);

// settings.c
OB_MUST_USE ob_error *ob_repair_try_settings(ob_repair *repair, bool *out_cures);

// NULL if it has been tried, or there is no room or time for it.
ob_fix_setting *ob_repair_add_setting(ob_repair *repair, const char *option);

typedef struct ob_setting_trial {
  const char *option, *in_code;
  const ob_backend_spec *spec;
  bool may_delegate_less;
} ob_setting_trial;

// Runs the user's own model so. Sets `out_cures` if that cures it, and else leaves it.
OB_MUST_USE ob_error *ob_repair_try_backend(ob_repair *repair, const ob_setting_trial *trial,
                                            bool *out_cures);

// on_cpu.c
OB_MUST_USE ob_error *ob_repair_try_cpu(ob_repair *repair);

// files.c. Writes a model with its sidecars beside it, and replaces no file but `path`.
OB_MUST_USE ob_error *ob_write_model(const ob_model *model, const char *path, ob_arena *arena);
// Fails if that would have to replace another file.
OB_MUST_USE ob_error *ob_check_model_path(const ob_model *model, const char *path, ob_arena *arena);
