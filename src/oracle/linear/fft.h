// The discrete Fourier transform, of any length, in O(n log n).
#pragma once

#include <complex.h>

#include "base/memory.h"

typedef struct ob_fft ob_fft;

ob_fft *ob_fft_create(ob_arena *arena, size_t length); // at least 1

// y[k] = sum of x[n] * exp(-2 pi i k n / length), in place, on values that lie `stride` apart.
void ob_fft_run(ob_fft *fft, double complex *values, size_t stride);
