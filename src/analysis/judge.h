// Judges every unit of one side, sample by sample, each on that side's own inputs.
#pragma once

#include "analysis/folding.h"
#include "analysis/ledger.h"

typedef struct ob_judge_options {
  const ob_model *model;
  size_t graph;
  const bool *captured;            // per tensor: every sample has its value. Inputs always do
  const bool *included;            // per node; NULL means all
  const ob_fold *folds;            // per node, or NULL
  const ob_float_format *declared; // the backend's own word on its precision, or NULL
  struct ob_dump *dump;            // that the values are from, or NULL
  const ob_profile *profile;       // for state that is not captured
  size_t sample_count;       // the user's; a later one is ours, and only follows up suspicions
  bool state_is_assumed;     // the samples may not be one sequence from the start
  const ob_machine *machine; // an unused one to fork, or NULL
} ob_judge_options;

typedef struct ob_judge {
  ob_judge_options options;
  ob_ledger *ledgers; // one per unit, in execution order
  size_t ledger_count;
  size_t exhibited;         // ledgers that have exhibits
  ob_machine *machine;      // follows the side's variables and state
  ob_printing printing;     // of its dump's floats
  struct ob_vendor *vendor; // NULL unless its dump shows that a tool has quantised the model
  ob_arena arena;
} ob_judge;

// The arrays in `options` must outlive the judge.
ob_judge *ob_judge_create(const ob_judge_options *options);
void ob_judge_destroy(ob_judge *judge); // accepts NULL

// `captured` has a value per tensor; a state tensor's is the one after the run.
void ob_judge_sample(ob_judge *judge, size_t sample, const ob_array *captured);

// The same where the units did not feed each other: each read `inputs`, and gave `results`.
void ob_judge_apart(ob_judge *judge, size_t sample, const ob_array *inputs,
                    const ob_array *results);

// Starts a ledger anew, on this sample, for a larger unit with the same head.
void ob_judge_regroup(ob_judge *judge, ob_ledger *ledger, const ob_unit *unit, size_t sample,
                      const ob_array *captured);

ob_status ob_judge_status(const ob_judge *judge); // the worst of its units

// The profile that gives the bytes of the most units; `expected` wins ties, and may be NULL.
const ob_profile *ob_judge_best_profile(const ob_judge *judge, const ob_profile *expected);

// The profiles that give every byte of every unit.
unsigned ob_judge_profiles(const ob_judge *judge);

// Per node, the way of rounding that fits. False if some unit has none that gives its bytes.
bool ob_judge_choices(const ob_judge *judge, const ob_profile *preferred, ob_choice *out_choices);
