// Values for an input that the user did not give. They are the same on every machine.
#pragma once

#include "data/domain.h"

// Noise or a picture-like field. `sample` picks the kind, and with `seed` the values.
void ob_generate(const ob_domain *domain, uint64_t seed, size_t sample, ob_array *out_array);

// How many different arrays there are, or infinity if they are not worth counting.
double ob_generate_space(const ob_domain *domain, const ob_shape *shape);

// The array with this number modulo the space. Returns the quotient, for the next input.
uint64_t ob_generate_numbered(const ob_domain *domain, uint64_t number, ob_array *out_array);

// "valid indices 0 to 99 for GATHER"
const char *ob_generate_describe(const ob_domain *domain, ob_arena *arena);
