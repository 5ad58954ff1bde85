// The quantised model with its own weights, but with activations that are not rounded.
#pragma once

#include "analysis/quant/subject.h"

typedef struct ob_relaxed {
  const ob_subject *subject;
  ob_subject loose; // the same indices, with float32 for every narrow tensor
} ob_relaxed;

// `values` are those of one run. The caller closes `loose`.
void ob_relaxed_prepare(ob_relaxed *relaxed, const ob_subject *subject, const ob_array *values,
                        ob_arena *arena);

// Runs a node on inputs that are stored values or float32 reals, and leaves its results unrounded,
// in float32. False, with nothing changed, if the node has no such form.
bool ob_relaxed_step(const ob_relaxed *relaxed, int32_t node, ob_array *values, ob_arena *arena);

// Whether a tensor holds reals in place of its stored values; and the way back.
bool ob_relaxed_is_loose(const ob_relaxed *relaxed, const ob_array *values, int32_t tensor);
void ob_relaxed_store(const ob_relaxed *relaxed, ob_array *values, int32_t tensor, ob_arena *arena);
