// One unit on one sample: recomputed from the backend's own inputs, as defined and as supposed.
#pragma once

#include "analysis/precision.h"
#include "analysis/unit.h"
#include "oracle/bounds.h"
#include "oracle/machine.h"

typedef enum ob_fit {
  OB_FIT_NONE,
  OB_FIT_VACUOUS, // within a bound so wide that it proves nothing
  OB_FIT_BOUND,
  OB_FIT_BITS,
} ob_fit;

enum { OB_MAX_TRIAL_RULES = 96, OB_MAX_PROFILES = 16 };

// How one profile computes a unit. Those that choose the same rules share one computation.
typedef struct ob_way {
  uint64_t rules;  // a hash of them
  bool is_special; // some rule is not the definition
  bool is_tried;
  ob_fit fit;
  double used;
} ob_way;

// Floats that were printed as text are off by up to error + share * |value|.
typedef struct ob_printing {
  double error, share;
} ob_printing;

static inline bool ob_is_printed(const ob_printing *printing) {
  return printing->error > 0 || printing->share > 0;
}

typedef struct ob_trial {
  // Set by the caller.
  const ob_machine *machine; // has the variables as they are before the unit; it is not changed
  size_t graph;
  const ob_unit *unit;
  ob_array *values; // per tensor; the unit's inputs are known. Restored after each use
  const ob_float_format *declared;
  ob_printing printing; // of the unit's inputs and results
  bool may_be_lean;     // `expected` may lack its real values, until ob_trial_definition finds it
                        // wanting

  // Set by ob_trial_begin.
  ob_arena arena;
  ob_call call;          // the head's definition
  ob_result *expected;   // per output of the head
  bool is_local;         // only the head rounds, and only once, so its own bound is the unit's
  bool has_wild_inputs;  // some operand is not finite,
  bool has_wild_samples; // and it is no constant, such as a mask
  const ob_rule *rules[OB_MAX_TRIAL_RULES]; // that the unit's nodes offer
  size_t rule_count;
  ob_way ways[OB_MAX_PROFILES]; // by profile
  ob_arithmetic cause;          // of differences within the bound

  // Set by the caller after that: per output of the head, with NULL data if not captured.
  const ob_array *actual;

  bool fits_lean; // ob_trial_definition has matched `actual` with a lean result
  double used;    // the share of its allowance that the latest test took
} ob_trial;

// Computes the definition. End the trial whether or not this fails.
OB_MUST_USE ob_error *ob_trial_begin(ob_trial *trial);
void ob_trial_end(ob_trial *trial);

typedef struct ob_outcome {
  ob_fit fit;
  ob_match match; // over all outputs
  bool is_tie;    // it fits as another of several right answers
  // The output that fits worst, and the tolerance that it was held to.
  size_t worst_output;
  ob_tolerance worst_tolerance;
} ob_outcome;

// The definition, within the head's own bound.
ob_outcome ob_trial_definition(ob_trial *trial);

// The definition, within the spread of runs in which every inner result moves within its bound.
ob_outcome ob_trial_spread(ob_trial *trial, const ob_float_format *precision);

ob_fit ob_trial_choice(ob_trial *trial, ob_choice choice);
ob_fit ob_trial_precision(ob_trial *trial, const ob_precision *precision);
