#include "report/record.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { MOST_OPS_LISTED = 6 };

const char *const ob_verdict_names[] = {"identical", "rounding", "fault", "fallback",
                                        "inconclusive"};
const char *const ob_status_names[] = {"exact", "rounding", "unchecked", "fault"};
const char *const ob_severity_names[] = {"fault", "rounding", "note"};
const char *const ob_confidence_names[] = {"unknown", "likely", "proven"};
const char *const ob_role_names[] = {"target", "ref"};

ob_finding *ob_record_add(ob_record *record, ob_arena *arena, ob_severity severity) {
  size_t count = record->finding_count++;
  if ((count & (count - 1)) == 0) { // full at each power of two
    ob_finding *grown = OB_NEW(arena, ob_finding, count ? 2 * count : 1);
    if (count) memcpy(grown, record->findings, count * sizeof *grown);
    record->findings = grown;
  }
  record->findings[count].severity = severity;
  return &record->findings[count];
}

size_t ob_record_count(const ob_record *record, ob_severity severity) {
  size_t count = 0;
  for (size_t i = 0; i < record->finding_count; i++)
    count += record->findings[i].severity == severity;
  return count;
}

static int compare_findings(const void *left, const void *right) {
  const ob_finding *a = *(const ob_finding *const *)left, *b = *(const ob_finding *const *)right;
  if (a->severity != b->severity) return a->severity < b->severity ? -1 : 1;
  if (a->is_about_input != b->is_about_input) return a->is_about_input ? -1 : 1;
  int32_t first_a = a->op_count ? a->main_op : INT32_MAX,
          first_b = b->op_count ? b->main_op : INT32_MAX;
  if (first_a != first_b) return first_a < first_b ? -1 : 1;
  return (a > b) - (a < b);
}

void ob_record_sort(ob_record *record, ob_arena *arena) {
  size_t count = record->finding_count;
  const ob_finding *unsorted = ob_arena_copy(arena, record->findings, count * sizeof *unsorted);
  const ob_finding **order = OB_NEW(arena, const ob_finding *, count);
  for (size_t i = 0; i < count; i++) order[i] = &unsorted[i];
  qsort(order, count, sizeof *order, compare_findings);
  for (size_t i = 0; i < count; i++) record->findings[i] = *order[i];
}

const char *ob_ops_text(ob_arena *arena, const int32_t *ops, size_t count) {
  if (count > MOST_OPS_LISTED && (size_t)(ops[count - 1] - ops[0]) + 1 == count)
    return ob_arena_format(arena, "ops %d to %d", ops[0], ops[count - 1]);
  if (count > MOST_OPS_LISTED + 2)
    return ob_arena_format(arena, "%zu ops from %d to %d", count, ops[0], ops[count - 1]);
  ob_buffer text = {0};
  ob_buffer_printf(&text, "op%s", ob_plural(count));
  for (size_t i = 0; i < count; i++) ob_buffer_printf(&text, "%s %d", i ? "," : "", ops[i]);
  return ob_buffer_finish(&text, arena);
}
