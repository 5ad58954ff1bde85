// A reduction in progress, and its steps. Each step proposes sketches; one that has the same fault
// becomes the best.
#pragma once

#include "analysis/reduce/reduce.h"
#include "analysis/reduce/sketch.h"
#include "backend/recipe.h"

// One sample of a candidate. Each list has an array per input or output.
typedef struct ob_run {
  ob_array *inputs;
  ob_array *expected, *actual; // NULL data where there is none
  ob_array *allowed;           // float64: how far a sound backend may be from `expected`
  double excess;               // the largest error, in allowances; above 1 is wrong
} ob_run;

// A candidate as a file, and what its backend does with it: all that repro.py goes by.
typedef struct ob_evidence {
  ob_model *model;
  ob_run *runs;
  size_t run_count;
  ob_error *failure; // the backend's crash, hang or error, which ended the runs
  size_t wrong, compared;
  size_t worst_run, worst_output, worst_index;
  const char *runtime, *version, *binding, *device, *architecture; // "" if not told
  const ob_float_format *precision; // a lower one that the backend declares, or NULL
  const ob_finding *finding;        // diff's, on this file; NULL for a failure
  bool is_first_finding;
  bool is_quantised_by_vendor;
  bool is_accelerated; // a delegate took every op
  ob_arena arena;
} ob_evidence;

typedef struct ob_reduction {
  const ob_reduce_options *options;
  ob_arena *arena;
  ob_comparison origin; // the user's model and inputs; no live backend is open in it
  const ob_record *record;
  const ob_finding *finding;
  ob_backend_spec backend;   // that has the fault
  ob_backend_spec reference; // the oracle, unless the finding is of rounding
  bool is_failure;           // the cause is a crash, a hang or an error

  ob_sketch *best; // NULL at first; its parents are the earlier ones
  ob_evidence evidence;
  ob_error *error;     // that ends the search, such as a lost device
  const char *failure; // the backend's words on the last candidate, if it failed before any case
  size_t builds, tries, published;
} ob_reduction;

// The backend that repro.py runs: of a trace, the one that was recorded.
ob_recipe ob_reduction_recipe(const ob_reduction *reduction, ob_arena *arena);

// Takes the sketch. If it has the same fault, it becomes the best and is written.
bool ob_reduction_try(ob_reduction *reduction, ob_sketch *sketch);

// The steps. `whole` has no members. The others say whether they found a better case.
void ob_reduce_ops(ob_reduction *reduction, ob_sketch *whole);
bool ob_reduce_samples(ob_reduction *reduction);
bool ob_reduce_sizes(ob_reduction *reduction);
bool ob_reduce_values(ob_reduction *reduction);
bool ob_reduce_scales(ob_reduction *reduction);

// What the values of a constant or an input are to the ops that read it.
typedef enum ob_part { OB_PART_DATA, OB_PART_SETTING, OB_PART_SCALE, OB_PART_ZERO_POINT } ob_part;
ob_part ob_sketch_part(const ob_sketch *sketch, size_t tensor);

double ob_one_digit(double value); // rounded to one significant digit

// Builds and runs a candidate. Fails if it is no valid model, or the backend refuses it. Clear the
// evidence whether or not this fails.
OB_MUST_USE ob_error *ob_evidence_gather(ob_reduction *reduction, const ob_sketch *sketch,
                                         ob_evidence *out_evidence);
void ob_evidence_weigh(ob_evidence *evidence); // counts the wrong values, and finds the worst
void ob_evidence_clear(ob_evidence *evidence);
ob_session_options ob_reduction_session(const ob_reduction *reduction);

// Sets the runs' allowances to the judge's bounds.
// `precision` is a lower one that the backend computes in, or NULL.
void ob_evidence_allow(ob_evidence *evidence, const ob_float_format *precision);
// Then, for an output that a vendor's tool has quantised, and that has values of the same shape.
void ob_evidence_allow_quantised(ob_evidence *evidence, size_t output, const ob_value_grid *grid,
                                 double threshold);

// The files of a case.
typedef enum ob_side_of_run {
  OB_RUN_INPUTS = 1,
  OB_RUN_EXPECTED = 2,
  OB_RUN_ACTUAL = 4,
  OB_RUN_ALLOWED = 8
} ob_side_of_run;
OB_MUST_USE ob_error *ob_case_write_arrays(const ob_evidence *evidence, unsigned sides,
                                           const char *path);
const char *ob_case_port_name(const ob_model *model, int32_t tensor, ob_arena *arena);
OB_MUST_USE ob_error *ob_case_publish(ob_reduction *reduction, bool is_complete);
OB_MUST_USE ob_error *ob_case_publish_nothing(const ob_reduction *reduction, const char *message,
                                              const char *hint);
void ob_case_script(const ob_reduction *reduction, ob_buffer *text);
void ob_case_report(const ob_reduction *reduction, bool is_complete, ob_buffer *text);

// What of the user's model and inputs the best case has, and what was replaced: lists of phrases.
json_t *ob_case_remains(const ob_reduction *reduction);
json_t *ob_case_replaced(const ob_reduction *reduction);
