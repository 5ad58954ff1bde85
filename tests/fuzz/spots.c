#include "spots.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { MAX_PER_LIST = 8, TYPE_CODES = 30 };

typedef struct spot {
  void *at;
  ob_dtype dtype;
  fuzz_role role;
} spot;

void fuzz_spots_add(ob_buffer *spots, void *first, size_t count, ob_dtype dtype, fuzz_role role) {
  for (size_t i = 0; ob_dtype_is_numeric(dtype) && i < count && i < MAX_PER_LIST; i++)
    ob_buffer_append(spots, &(spot){(uint8_t *)first + i * ob_dtypes[dtype].size, dtype, role},
                     sizeof(spot));
}

static double new_real(double old, ob_random *random) {
  static const double edges[] = {0, -0.0, 1, -1, 0.5, 1e-45, FLT_MIN, FLT_MAX, 0x1p31, 0x1p63};
  switch (fuzz_below(random, 4)) {
    case 0: return edges[fuzz_below(random, OB_COUNT(edges))];
    case 1: return (double[]){NAN, INFINITY, -INFINITY, -old}[fuzz_below(random, 4)];
    default: return ldexp(old != 0 ? old : 1, (int)fuzz_below(random, 81) - 40);
  }
}

static int64_t new_integer(int64_t old, fuzz_role role, ob_random *random) {
  static const int powers[] = {7, 8, 15, 16, 24, 30, 31, 31, 32, 62, 63, 63};
  if (role == FUZZ_TYPE) return (int64_t)fuzz_below(random, TYPE_CODES);
  uint64_t nudge = fuzz_below(random, 3) - UINT64_C(1),
           edge = (UINT64_C(1) << powers[fuzz_below(random, OB_COUNT(powers))]) + nudge;
  switch (fuzz_below(random, role == FUZZ_DIMENSION ? 6 : 9)) {
    case 0: return (int64_t)((uint64_t)old + nudge);
    case 1: return (int64_t)fuzz_below(random, 2);
    case 2: return (int64_t)fuzz_below(random, 200);
    case 3:
    case 6: return (int64_t)edge;
    case 7: return (int64_t)-edge;
    case 8: return -(int64_t)fuzz_below(random, 10);
    default: return (int64_t)fuzz_below(random, 10);
  }
}

static void change(const spot *target, int64_t old, ob_random *random) {
  int64_t stored = old;
  ob_array value = {target->dtype, .data = &stored};
  if (target->dtype == OB_BOOL)
    stored = !old;
  else if (ob_dtype_is_float(target->dtype))
    ob_array_set_real(&value, 0, new_real(ob_array_real(&value, 0), random));
  else
    ob_array_set_integer(&value, 0, new_integer(ob_array_integer(&value, 0), target->role, random));
  memcpy(target->at, &stored, ob_dtypes[target->dtype].size);
}

void fuzz_spots_mutate(ob_buffer *spots, ob_random *random) {
  const spot *all = (const spot *)spots->data;
  size_t count = spots->size / sizeof *all;
  if (!count) return;
  const spot *target = &all[fuzz_below(random, count)];
  size_t size = ob_dtypes[target->dtype].size;
  int64_t old = 0;
  memcpy(&old, target->at, size);
  change(target, old, random);
  bool spreads = target->role != FUZZ_OTHER && fuzz_below(random, 3);
  for (const spot *other = all; spreads && other < all + count; other++)
    if (other->role == target->role && other->dtype == target->dtype &&
        memcmp(other->at, &old, size) == 0)
      memmove(other->at, target->at, size);
  ob_buffer_clear(spots);
}

void fuzz_repeat(ob_bytes from, uint8_t *to, size_t size) {
  for (size_t i = 0; i < size; i++) to[i] = from.size ? from.data[i % from.size] : i == 0;
}
