#include "analysis/quant/shortlist.h"

#include <math.h>
#include <stdlib.h>

enum { BY_PLACE, BY_SIZE, ORDERS };

typedef struct entry {
  size_t count;
  double key;
  int32_t tensor;
} entry;

struct ob_shortlists {
  entry *sorted[ORDERS];
  size_t count;
};

static int compare_entries(const void *a, const void *b) {
  const entry *left = a, *right = b;
  if (left->count != right->count) return left->count < right->count ? -1 : 1;
  if (left->key != right->key) return left->key < right->key ? -1 : 1;
  return (left->tensor > right->tensor) - (left->tensor < right->tensor);
}

// It is the same in every layout.
static double size_of(const ob_array *values) {
  double sum = 0;
  for (size_t i = 0, count = ob_array_count(values); i < count; i++) {
    double value = ob_array_real(values, i);
    if (isfinite(value)) sum += fabs(value);
  }
  return sum;
}

ob_shortlists *ob_shortlists_create(const ob_subject *subject, const ob_array *values,
                                    ob_arena *arena) {
  ob_shortlists *lists = OB_NEW(arena, ob_shortlists, 1);
  for (int order = 0; order < ORDERS; order++)
    lists->sorted[order] = OB_NEW(arena, entry, subject->graph->tensor_count);
  for (int32_t t = 0; t < (int32_t)subject->graph->tensor_count; t++) {
    if (!ob_subject_varies(subject, t) || !ob_subject_is_real(subject, t) || !values[t].data)
      continue;
    size_t count = ob_array_count(&values[t]);
    lists->sorted[BY_PLACE][lists->count] = (entry){count, subject->producers[t], t};
    lists->sorted[BY_SIZE][lists->count++] = (entry){count, size_of(&values[t]), t};
  }
  for (int order = 0; order < ORDERS; order++)
    qsort(lists->sorted[order], lists->count, sizeof(entry), compare_entries);
  return lists;
}

static size_t count_before(const ob_shortlists *lists, int order, size_t count, double key) {
  const entry wanted = {count, key, OB_ABSENT};
  size_t low = 0, high = lists->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (compare_entries(&lists->sorted[order][middle], &wanted) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

size_t ob_shortlist(const ob_shortlists *lists, const ob_array *reals, int32_t node,
                    int32_t out_tensors[OB_SHORTLIST]) {
  size_t count = ob_array_count(reals), listed = 0;
  size_t first = count_before(lists, BY_PLACE, count, -INFINITY),
         end = count_before(lists, BY_PLACE, count + 1, -INFINITY);
  bool takes_all = end - first <= OB_SHORTLIST;
  size_t width = takes_all ? end - first : OB_SHORTLIST / ORDERS;
  for (int order = 0; order < (takes_all ? 1 : ORDERS); order++) {
    size_t middle = count_before(lists, order, count, order == BY_PLACE ? node : size_of(reals));
    size_t start = middle < first + width / 2 ? first : middle - width / 2;
    if (start + width > end) start = end - width;
    for (size_t i = 0; i < width; i++)
      out_tensors[listed++] = lists->sorted[order][start + i].tensor;
  }
  return listed;
}
