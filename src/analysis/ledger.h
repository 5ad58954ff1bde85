// What the samples have shown about one unit on one side, and which hypotheses still stand.
#pragma once

#include "analysis/exhibits.h"
#include "analysis/values.h"
#include "report/record.h"

// Beside the profiles' bits: the oracle with no profile.
#define OB_PLAIN_ORACLE (1u << 31)

static inline unsigned ob_profile_bit(const ob_profile *profile) {
  return profile ? profile->bit : OB_PLAIN_ORACLE;
}

typedef struct ob_hypothesis {
  const char *name;
  const char *phrase;
  ob_arithmetic cause;
  ob_choice choice;
  const ob_precision *precision;
  bool is_envelope;
  unsigned profiles; // those that compute the unit this way
  bool was_tested;
  double used; // the largest share of its own allowance that a sample took
  ob_fit fit;  // the worst over the samples
} ob_hypothesis;

typedef struct ob_ledger {
  ob_unit unit;
  const ob_model *model;          // with its groups folded (folding.h),
  ob_unit core;                   // and the nodes that the unit then has
  bool is_regrouped;              // its head is right alone: see regroup.h
  const struct ob_vendor *vendor; // that has quantised the model, or NULL
  const struct ob_layer *layer;   // its worst result, unless it is judged as floats
  ob_hypothesis *hypotheses;      // the first is the definition; none until a sample is weighed
  size_t hypothesis_count;
  ob_arithmetic cause; // of differences within the bound
  size_t samples, faulty_samples, unchecked_samples;
  size_t suspect_samples; // faulty, or within nothing but an envelope, which can hide a defect
  size_t wild_samples;  // an input was NaN or infinite, so the result could not be held to anything
  size_t stale_samples; // faulty, with the bytes of the run before although others were due
  uint64_t last_actual, last_expected; // hashes
  size_t values;                       // that were captured
  ob_match total;                      // against the definition
  bool has_ties;
  bool has_wrong_shape;
  ob_error_shape worst; // if a sample is faulty
  ob_exhibits exhibits;
  bool keeps_no_exhibits;
  bool keeps_worst;             // the coming sample is not the user's, so it is not the one to show
  const char *unchecked_reason; // if one is unchecked
  bool is_refused;              // the reason is the oracle's error,
  bool lacks_op;                // and that says that it does not have the op
} ob_ledger;

// Begins the trial, weighs the sample and ends the trial. `actual` has an array per output of the
// head, with NULL data if it was not captured; their shapes may be mended. If `is_doubtful`, the
// unit's inputs are partly assumed, so it can't be blamed.
void ob_ledger_try(ob_ledger *ledger, ob_trial *trial, ob_array *actual, size_t sample,
                   bool is_doubtful, ob_arena *arena);

// Whether these are the bytes that the unit gave on the sample before.
bool ob_ledger_saw_last(const ob_ledger *ledger, const ob_array *actual, size_t count);

// Exact means as defined; whether the two sides agree is another question.
ob_status ob_ledger_status(const ob_ledger *ledger);

// The profiles that give every byte.
unsigned ob_ledger_profiles(const ob_ledger *ledger);

// The hypothesis to name: one that gives every byte, `preferred`'s if it does; else one that
// holds within its bound; else NULL.
const ob_hypothesis *ob_ledger_explain(const ob_ledger *ledger, const ob_profile *preferred);

// How a profile computes the unit, whether or not that fits. NULL before the first sample.
const ob_hypothesis *ob_ledger_way_of(const ob_ledger *ledger, const ob_profile *profile);
