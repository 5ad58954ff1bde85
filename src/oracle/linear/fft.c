#include "oracle/linear/fft.h"

#include <math.h>
#include <string.h>

struct ob_fft {
  size_t length;
  size_t size;             // a power of two: `length`, or that of Bluestein's convolution
  double complex *factors; // exp(-2 pi i k / size) for k below size / 2
  double complex *chirp, *response, *work; // NULL if `length` is a power of two
};

static void radix_2(const ob_fft *fft, double complex *values, size_t stride) {
  for (size_t i = 1, reversed = 0; i < fft->size; i++) {
    size_t bit = fft->size / 2;
    for (; reversed & bit; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (i >= reversed) continue;
    double complex held = values[i * stride];
    values[i * stride] = values[reversed * stride];
    values[reversed * stride] = held;
  }
  for (size_t half = 1; half < fft->size; half *= 2)
    for (size_t start = 0, step = fft->size / half / 2; start < fft->size; start += 2 * half)
      for (size_t k = 0; k < half; k++) {
        double complex *even = &values[(start + k) * stride], *odd = even + half * stride;
        double complex turned = *odd * fft->factors[k * step];
        *odd = *even - turned;
        *even += turned;
      }
}

ob_fft *ob_fft_create(ob_arena *arena, size_t length) {
  ob_fft *fft = OB_NEW(arena, ob_fft, 1);
  *fft = (ob_fft){length, 1};
  size_t least = length & (length - 1) ? 2 * length - 1 : length;
  while (fft->size < least) fft->size *= 2;
  fft->factors = OB_NEW(arena, double complex, fft->size / 2);
  for (size_t k = 0; k < fft->size / 2; k++)
    fft->factors[k] = cexp(-2 * M_PI * I * (double)k / (double)fft->size);
  if (fft->size == length) return fft;

  fft->chirp = OB_NEW(arena, double complex, length);
  fft->response = OB_NEW(arena, double complex, fft->size);
  fft->work = OB_NEW(arena, double complex, fft->size);
  for (size_t n = 0; n < length; n++) {
    fft->chirp[n] = cexp(-M_PI * I * (double)((uint64_t)n * n % (2 * length)) / (double)length);
    fft->response[n] = fft->response[(fft->size - n) % fft->size] = conj(fft->chirp[n]);
  }
  radix_2(fft, fft->response, 1);
  return fft;
}

// With k n = (k^2 + n^2 - (k - n)^2) / 2, the transform is a convolution with a chirp.
void ob_fft_run(ob_fft *fft, double complex *values, size_t stride) {
  if (!fft->chirp) {
    radix_2(fft, values, stride);
    return;
  }
  double complex *work = memset(fft->work, 0, fft->size * sizeof *work);
  for (size_t n = 0; n < fft->length; n++) work[n] = values[n * stride] * fft->chirp[n];
  radix_2(fft, work, 1);
  for (size_t k = 0; k < fft->size; k++) work[k] = conj(work[k] * fft->response[k]);
  radix_2(fft, work, 1);
  for (size_t k = 0; k < fft->length; k++)
    values[k * stride] = conj(work[k]) / (double)fft->size * fft->chirp[k];
}
