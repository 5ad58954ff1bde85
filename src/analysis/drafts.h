// Pieces of a long model that are built side by side, before those ahead of them have run. So they
// are built for the shapes that the oracle expects.
#pragma once

#include "analysis/cut.h"

enum { OB_MOST_DRAFTS = 4 }; // each build takes a runtime's peak of memory

typedef struct ob_draft {
  ob_unit nodes; // set by the caller
  bool is_made;  // the rest is the outcome of ob_cut_open
  ob_cut cut;
  ob_error *error;
} ob_draft;

// How many the side may build at once.
size_t ob_drafts_at_once(const ob_side *side);

// It leaves out those that read a tensor of unknown shape.
void ob_drafts_make(const ob_comparison *comparison, ob_side *side, ob_draft *drafts, size_t count);

// As ob_cut_open with OB_CUT_EXPOSED. It uses up the draft's build, if that suits `values`.
OB_MUST_USE ob_error *ob_draft_open(const ob_comparison *comparison, ob_side *side, ob_draft *draft,
                                    const ob_array *values, ob_cut *out_cut);

void ob_draft_clear(ob_draft *draft);
