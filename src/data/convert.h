// Values of one type into a tensor of another. Each takes two arrays of the same size.
#pragma once

#include "graph/graph.h"

// Whether it is int8 against uint8 or the like, where nobody can tell a shift from a cast.
bool ob_differs_in_sign_only(ob_dtype a, ob_dtype b);

// Fails, naming the value, unless every one is kept exactly.
OB_MUST_USE ob_error *ob_convert_exactly(const ob_array *from, ob_array *to);

// Rounds real values to a float type, or quantises them, ties away from zero. Fails on a NaN that
// an integer can't hold. Adds the values that were out of range to `clipped`.
OB_MUST_USE ob_error *ob_convert_reals(const ob_array *from, const ob_quant *quant, ob_array *to,
                                       size_t *clipped);

// Undoes dequantisation. Fails on a value that no stored integer gives.
OB_MUST_USE ob_error *ob_convert_from_grid(const ob_array *from, const ob_quant *quant,
                                           ob_array *to);
