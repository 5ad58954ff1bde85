#include "analysis/survey/pick.h"

#include <stdlib.h>
#include <string.h>

#include "data/entries.h"

ob_survey_row ob_survey_blank_row(void) {
  return (ob_survey_row){.device = {"", "", "", ""},
                         .nodes = -1,
                         .delegated = -1,
                         .partitions = -1,
                         .samples = -1,
                         .flips = -1,
                         .times = {-1, -1, -1, -1, -1, -1, -1, -1, -1},
                         .latency = -1,
                         .low = -1,
                         .high = -1};
}

static int compare_subjects(const ob_survey_row *a, const ob_survey_row *b) {
  const char *pairs[][2] = {{a->device.name, b->device.name},
                            {a->device.architecture, b->device.architecture},
                            {a->device.system, b->device.system},
                            {a->device.place, b->device.place},
                            {a->model, b->model}};
  int order = 0;
  for (size_t i = 0; !order && i < OB_COUNT(pairs); i++)
    order = ob_natural_compare(pairs[i][0], pairs[i][1]);
  return order;
}

// Equals keep the user's order.
static int compare_rows(const void *left, const void *right, void *rows) {
  const ob_survey_row *a = (const ob_survey_row *)rows + *(const size_t *)left,
                      *b = (const ob_survey_row *)rows + *(const size_t *)right;
  int order = compare_subjects(a, b);
  if (order) return order;
  if (!a->objection != !b->objection) return a->objection ? 1 : -1;
  if (!a->objection && a->latency != b->latency) return a->latency < b->latency ? -1 : 1;
  return (a > b) - (a < b);
}

static bool is_named_before(const ob_survey_group *group, const ob_survey_row *row) {
  for (const ob_survey_row *earlier = group->rows; earlier < row; earlier++)
    if ((earlier == group->pick || earlier->is_close) &&
        strcmp(earlier->backend, row->backend) == 0)
      return true;
  return false;
}

static void pick(ob_survey_group *group) {
  const ob_survey_row *best = group->pick = group->rows->objection ? NULL : group->rows;
  for (size_t i = 1; i < group->row_count && !group->rows[i].objection; i++) {
    ob_survey_row *row = &group->rows[i];
    double low = row->low < 0 ? row->latency : row->low;
    row->is_close = best && low <= (best->high < 0 ? best->latency : best->high) &&
                    !is_named_before(group, row);
  }
}

ob_survey_table ob_survey_pick(const ob_survey_row *rows, size_t count, ob_arena *arena) {
  size_t *order = OB_NEW(arena, size_t, count);
  for (size_t i = 0; i < count; i++) order[i] = i;
  qsort_r(order, count, sizeof *order, compare_rows, (void *)rows);
  ob_survey_row *sorted = OB_NEW(arena, ob_survey_row, count);
  ob_survey_table survey = {.groups = OB_NEW(arena, ob_survey_group, count)};
  for (size_t i = 0; i < count; i++) {
    sorted[i] = rows[order[i]];
    if (!i || compare_subjects(&sorted[i], &sorted[i - 1]) != 0)
      survey.groups[survey.group_count++].rows = &sorted[i];
    survey.groups[survey.group_count - 1].row_count++;
  }
  for (size_t g = 0; g < survey.group_count; g++) pick(&survey.groups[g]);
  return survey;
}
