// Some ops of the model, built alone on a side and fed with known tensors.
#pragma once

#include "analysis/comparison.h"

typedef struct ob_cut {
  ob_rewrite rewrite;
  bool *included; // per node
  bool *ends;     // per tensor: an input or an output of the cut
  ob_model *model;
  ob_session *session;
  ob_arena arena;
} ob_cut;

// Takes these nodes, with the decoders of their weights. Its outputs are the results
// that are read later, or by no one. `values` has a value per tensor, for the inputs' shapes.
// Close the cut whether or not this fails.
OB_MUST_USE ob_error *ob_cut_open(const ob_comparison *comparison, ob_side *side,
                                  const ob_unit *nodes, const ob_array *values, ob_cut *out_cut);
void ob_cut_close(ob_cut *cut);

// Reads its inputs from `values`, and gives a copy of `values` that has its own outputs.
OB_MUST_USE ob_error *ob_cut_run(const ob_comparison *comparison, ob_cut *cut,
                                 const ob_array *values, ob_arena *arena, ob_array **out_values);

// Whether two sets of values agree on every output of the cut.
bool ob_cut_agrees(const ob_cut *cut, const ob_array *a, const ob_array *b);
