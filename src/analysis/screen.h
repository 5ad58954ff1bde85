// Step 1, the screen: the untouched model's outputs, side against side.
#pragma once

#include "analysis/comparison.h"

void ob_screen_begin(ob_comparison *comparison);

// Adds a sample that has run to `screened`, and to the record's outputs and counts.
void ob_screen_sample(ob_comparison *comparison, ob_sample *sample);

// Notes which outputs changed since the run before, for ob_screen_is_frozen.
void ob_screen_watch(ob_comparison *comparison, const ob_sample *sample);

// Whether a side's output never changed, although the other side's did.
bool ob_screen_is_frozen(const ob_comparison *comparison, ob_role role, size_t output);

// Of the outputs that are compared.
uint64_t ob_screen_hash(const ob_comparison *comparison, const ob_array *outputs);

// Whether some output's prediction differs between two runs.
bool ob_screen_flips(const ob_comparison *comparison, const ob_array *a, const ob_array *b);

// The screened samples, worst first: flips, then by distance. In the record's arena.
size_t *ob_screen_ranking(const ob_comparison *comparison);
