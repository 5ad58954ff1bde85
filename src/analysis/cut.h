// Some ops of the model, built alone on a side and fed with known tensors.
#pragma once

#include "analysis/frame.h"

typedef enum ob_cut_mode {
  OB_CUT_WINDOW,  // gives the results that other ops read, or that none does; fusions survive
  OB_CUT_AS_IS,   // the same, but a result that the model leaves unread stays unread
  OB_CUT_EXPOSED, // gives every result
} ob_cut_mode;

typedef struct ob_cut {
  ob_rewrite rewrite;
  bool *included;   // per node
  bool *ends;       // per tensor: it is fed or given
  int32_t *results; // the tensors that it gives
  size_t result_count;
  ob_frame frame; // its nodes are in the model, but not `included`
  const ob_shape *input_shapes;
  ob_model *model;
  ob_session *session; // NULL if it gives nothing
  ob_arena arena;
} ob_cut;

// Takes these nodes, with the decoders of their weights. `values` has a value per tensor, for the
// inputs' shapes. Close the cut whether or not this fails.
OB_MUST_USE ob_error *ob_cut_open(const ob_comparison *comparison, ob_side *side,
                                  const ob_unit *nodes, ob_cut_mode mode, const ob_array *values,
                                  ob_cut *out_cut);
void ob_cut_close(ob_cut *cut);

// Reads its inputs from `values`, and gives a copy of `values` that has its own results.
OB_MUST_USE ob_error *ob_cut_run(const ob_comparison *comparison, ob_cut *cut,
                                 const ob_array *values, ob_arena *arena, ob_array **out_values);
// The same without a copy. A failure of the backend leaves `values` as they were.
OB_MUST_USE ob_error *ob_cut_run_in_place(const ob_comparison *comparison, ob_cut *cut,
                                          ob_array *values, ob_arena *arena);

// The steps of those two, for cuts that are built together: all but the build; the build, which
// several threads may do at once; the model's inputs from a value per tensor; and its outputs into
// such values.
OB_MUST_USE ob_error *ob_cut_plan(const ob_comparison *comparison, const ob_side *side,
                                  const ob_unit *nodes, ob_cut_mode mode, const ob_array *values,
                                  ob_cut *out_cut);
OB_MUST_USE ob_error *ob_cut_build(const ob_comparison *comparison, ob_side *side, ob_cut *cut);
OB_MUST_USE ob_error *ob_cut_feed(const ob_comparison *comparison, const ob_cut *cut,
                                  const ob_array *values, ob_arena *arena, ob_array *out_inputs);
OB_MUST_USE ob_error *ob_cut_take(const ob_comparison *comparison, const ob_cut *cut,
                                  const ob_array *outputs, ob_arena *arena, ob_array *values);

// Whether a runtime can hand the tensor over at all.
bool ob_cut_can_give(const ob_tensor *tensor);

// Whether two sets of values agree on every result of the cut.
bool ob_cut_agrees(const ob_cut *cut, const ob_array *a, const ob_array *b);

// The marked nodes.
ob_unit ob_unit_of(const ob_comparison *comparison, const bool *members, ob_arena *arena);

// The nodes first..last.
ob_unit ob_span(const ob_comparison *comparison, size_t first, size_t last);

// Bisection. `shows` tells whether the nodes first..last have some property, which those from
// `start` to the end do. Gives the span that ends first, and then starts last.
typedef bool ob_span_test(void *context, size_t first, size_t last);
ob_unit ob_span_narrow(const ob_comparison *comparison, size_t start, ob_span_test *shows,
                       void *context);
