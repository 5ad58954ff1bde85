// A diff in progress: the model, its inputs, and the two sides. Each step of the method reads
// this and adds to it.
#pragma once

#include "analysis/cause.h"
#include "analysis/diff.h"
#include "analysis/judge.h"
#include "backend/backend.h"
#include "data/dump.h"
#include "formats/model.h"

typedef struct ob_side {
  ob_role role;
  ob_backend_spec spec;
  ob_dump *dump;       // a recorded side has this,
  ob_session *session; // and a live one this, the untouched model, until it fails
  ob_session *failed_session;
  struct ob_playback *playback; // a trace has this and a session, which only describes the backend
  const char *variation;        // the options that set it apart from the user's side, or NULL
  const char *binding;
  const ob_float_format *declared;
  size_t builds;
  ob_error *gap; // why the oracle, as the reference, has no outputs for some sample

  bool is_prepared; // for capture
  struct ob_pieces *pieces;
  bool is_exposed; // the pieces run
  ob_judge *judge; // NULL before the first capture, and for the oracle as the reference

  // Untouched runs that the exposed run does not vouch for (untouched.h).
  size_t changed_by_looking, flipped_by_looking; // samples
  bool repeats_differ;
  ob_judge *shared;   // of the ops whose results are outputs and are also read
  ob_judge *whole;    // of the model as one region
  ob_judge **windows; // of the smallest groups of ops whose results change
  size_t window_count;
  struct ob_groups *groups; // NULL unless the side folds quantised groups
  bool is_localised;        // the windows hold every change

  // The first output that only repeats an input, a constant or another output, and got that wrong.
  const char *miscopied;

  ob_error *failure; // its crash, hang or reported error
  ob_unit culprit;   // the ops that make the untouched model fail, if they were found
  const char *const *failure_level; // the lowest of the spec's levels at which they do, or NULL
  bool culprit_is_unread;           // nothing reads its result
  bool *blamed;                     // per node: a fault finding names it
  struct ob_solo *solos;            // per node: ops that the oracle lacks, run alone here
} ob_side;

// What the screen keeps of one sample.
typedef struct ob_screened {
  uint64_t hashes[OB_ROLES]; // of the compared outputs
  float distance;            // the largest difference, relative to the output's size
  bool is_compared, differs, flips, is_judged;
  bool came_out_anew;   // a second run gave other outputs
  bool is_unreproduced; // the rules found so far give other outputs
} ob_screened;

// What a side has done on a sample ahead of its turn (round.h).
typedef struct ob_early_run {
  bool has_run, is_captured;
  ob_error *error;
  ob_array *captured;
} ob_early_run;

// One sample's inputs, and the outputs of the untouched model; NULL data where a side has none.
typedef struct ob_sample {
  size_t index;
  ob_array *inputs;
  ob_array *outputs[OB_ROLES];
  ob_array *recorded[OB_ROLES]; // per tensor, for a dump
  ob_early_run early[OB_ROLES];
  ob_arena arena;
} ob_sample;

typedef struct ob_comparison {
  const ob_diff_options *options;
  ob_arena *arena; // the record's
  ob_record *record;
  ob_model *model;
  size_t graph_index;
  const ob_graph *graph;
  ob_machine *machine; // it never runs: its forks share what they derive from the weights
  bool has_state;
  const int32_t *node_indices;      // 0, 1, 2 and so on
  const bool *decoders, *constants; // per node: see unit.h
  const int32_t *producers;         // per tensor: see unit.h
  const size_t *readers;
  const bool *ends;     // per tensor: it is an input or an output of the graph
  const ob_fold *folds; // per node, or NULL

  ob_samples *samples; // NULL if a dump brings the inputs
  ob_dump *input_dump;
  struct ob_playback *input_trace; // a trace always has its inputs
  size_t sample_count;
  ob_shape *input_shapes;
  bool *foldable;   // per tensor: it follows from constants and shapes alone
  ob_shape *shapes; // per tensor; rank -1 where it is not known beforehand
  size_t cost;      // of one run in the oracle: the elements that its ops read and write

  ob_side sides[OB_ROLES];
  struct ob_worker *worker; // during a round, or NULL
  ob_screened *screened;
  float furthest_judged; // the largest distance among the judged samples
  struct ob_output_watch *watches;
  bool *outputs_agree; // per node: both sides' results had the same bits on every judged sample

  // A side crashed, hung or reported an error, which ends the screen.
  const ob_error *failure; // the first side's to do so
  ob_role failed_side;
  size_t failed_sample; // SIZE_MAX: while it built the model
} ob_comparison;

// Opens the model, the inputs and both sides. Close it whether or not this fails.
OB_MUST_USE ob_error *ob_comparison_open(ob_comparison *comparison);
void ob_comparison_close(ob_comparison *comparison);

// An index past the last sample gives a generated one. The caller clears the sample's arena.
OB_MUST_USE ob_error *ob_sample_read(ob_comparison *comparison, size_t index,
                                     ob_sample *out_sample);
// Whether the sample past the last one is there, and the model allows it.
bool ob_sample_can_invent(ob_comparison *comparison);
const char *ob_sample_label(const ob_comparison *comparison, size_t index);

// A value per tensor: the constants and the sample's inputs; and then one side's outputs too.
ob_array *ob_sample_values(const ob_comparison *comparison, ob_sample *sample);
ob_array *ob_sample_ends(const ob_comparison *comparison, ob_sample *sample, ob_role role);

// Fails if the model does not allow these inputs, such as an index out of range.
OB_MUST_USE ob_error *ob_sample_check(const ob_comparison *comparison, ob_sample *sample);

// Runs the untouched model on both sides. A side's own failure goes into `failure`.
OB_MUST_USE ob_error *ob_sample_run(ob_comparison *comparison, ob_sample *sample);

// Builds a rewritten model on a live side, through the same binding as the untouched one.
// `input_shapes` are those of the new model. The caller closes the session, then the model.
OB_MUST_USE ob_error *ob_side_build(const ob_comparison *comparison, ob_side *side,
                                    const ob_rewrite *rewrite, const ob_shape *input_shapes,
                                    ob_model **out_model, ob_session **out_session);

// A session can change its binding on its first run. No other thread may be running it.
void ob_side_note_binding(const ob_comparison *comparison, ob_side *side);

// Takes the error. `sample` is SIZE_MAX for a failure to build.
void ob_note_failure(ob_comparison *comparison, ob_side *side, size_t sample, ob_error *error);

static inline bool ob_can_judge_more(const ob_comparison *comparison) {
  return comparison->record->samples_judged < comparison->options->max_judged;
}

static inline bool ob_is_backend_failure(const ob_error *error) {
  return ob_cause_of_failure(error) != NULL;
}

static inline ob_role ob_other_role(ob_role role) {
  return role == OB_ROLE_TARGET ? OB_ROLE_REF : OB_ROLE_TARGET;
}

// The oracle as the reference is the standard, and is not itself judged.
static inline bool ob_side_is_standard(const ob_side *side) {
  return side->role == OB_ROLE_REF && side->spec.is_oracle;
}

// The profile that imitates the side best, so far; NULL for the plain oracle.
const ob_profile *ob_side_profile(const ob_side *side);

// Whether a node of the ledger's core stands for a whole group.
static inline bool ob_ledger_is_folded(const ob_comparison *comparison, const ob_ledger *ledger,
                                       int32_t node) {
  return ledger->model->graphs[comparison->graph_index].nodes[node].inputs !=
         comparison->graph->nodes[node].inputs;
}

// A judge of some of the side's tensors; `included` may be NULL.
ob_judge *ob_side_judge(const ob_comparison *comparison, const ob_side *side, const bool *captured,
                        const bool *included);

const char *ob_tensor_label(const ob_comparison *comparison,
                            int32_t tensor); // in the record's arena
