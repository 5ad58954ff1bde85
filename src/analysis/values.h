// Arrays as backends hand them over, which can't be trusted about shapes.
#pragma once

#include "graph/array.h"

// The same values in the same order.
bool ob_same_bytes(const ob_array *a, const ob_array *b);

bool ob_has_non_finite(const ob_array *array);

// Continues `hash` over an array's bytes.
uint64_t ob_hash_array(uint64_t hash, const ob_array *array);

// Takes the expected shape if the array's own is flat or as empty, or differs only in axes of
// size 1.
void ob_adopt_shape(ob_array *actual, const ob_shape *expected);
