// A survey as a table for each device and model.
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "report/survey.h"
#include "report/terminal.h"

enum { BACKEND, VERDICT, DELEGATED, STARTUP, FIRST, WARMUP, LATENCY, SPREAD, COLUMNS };
enum { MOST_SKIPPED_SHOWN = 8 };

typedef struct table_line {
  const char *cells[COLUMNS];
} table_line;

// Three digits, and never an exponent for a slow run.
static const char *time_text(ob_arena *arena, double time) {
  if (time < 0) return "-";
  return ob_arena_format(arena, time >= 100 && time < 1e9 ? "%.0f" : "%.3g", time);
}

static const char *share_text(ob_arena *arena, const ob_survey_row *row) {
  if (row->delegated < 0) return "-";
  if (row->nodes < 0) return ob_arena_format(arena, "%" PRId64, row->delegated);
  return ob_arena_format(arena, "%" PRId64 "/%" PRId64, row->delegated, row->nodes);
}

static table_line line_of(ob_arena *arena, const ob_survey_row *row) {
  return (table_line){{
      ob_text_printable(arena, row->backend),
      ob_survey_verdict_names[row->verdict],
      share_text(arena, row),
      time_text(arena, row->times.init),
      time_text(arena, row->times.first),
      time_text(arena, row->times.warmup),
      time_text(arena, row->latency),
      row->low < 0 ? "-"
                   : ob_arena_format(arena, "%s to %s", time_text(arena, row->low),
                                     time_text(arena, row->high)),
  }};
}

static void print_line(FILE *stream, const table_line *line, const int *widths, char mark,
                       const char *colour, const char *plain) {
  fprintf(stream, "%s  %c", colour, mark);
  for (int column = 0; column < COLUMNS; column++)
    fprintf(stream,
            column <= VERDICT ? " %-*s "
            : column < SPREAD ? " %*s "
                              : " %*s",
            widths[column], line->cells[column]);
  fprintf(stream, "%s\n", plain);
}

static void print_table(FILE *stream, const ob_survey_table *survey, const ob_survey_group *group,
                        ob_arena *arena) {
  table_line *lines = OB_NEW(arena, table_line, group->row_count + 1);
  lines[0] = (table_line){{"backend", "verdict", "delegated", "start-up", "first", "warm-up",
                           survey->is_from_logs ? "mean" : "median", "spread"}};
  for (size_t i = 0; i < group->row_count; i++) lines[i + 1] = line_of(arena, &group->rows[i]);
  int widths[COLUMNS] = {0};
  for (size_t i = 0; i <= group->row_count; i++)
    for (int column = 0; column < COLUMNS; column++)
      if ((int)strlen(lines[i].cells[column]) > widths[column])
        widths[column] = (int)strlen(lines[i].cells[column]);
  ob_style style = ob_style_for(stream);
  print_line(stream, lines, widths, ' ', style.dim, style.plain);
  for (size_t i = 0; i < group->row_count; i++) {
    const ob_survey_row *row = &group->rows[i];
    bool is_pick = row == group->pick;
    print_line(stream, &lines[i + 1], widths,
               (char)(is_pick         ? '*'
                      : row->is_close ? '~'
                                      : ' '),
               is_pick ? style.good : "", style.plain);
  }
}

static const char *device_text(const ob_survey_device *device, ob_arena *arena) {
  const char *details[] = {device->architecture, device->system, device->place};
  ob_buffer text = {0};
  for (size_t i = 0; i < OB_COUNT(details); i++)
    if (*details[i] && strcmp(details[i], device->name) != 0)
      ob_buffer_printf(&text, "%s%s", text.size ? ", " : " (", details[i]);
  if (text.size) ob_buffer_printf(&text, ")");
  return ob_arena_format(arena, "%s%s", device->name, ob_buffer_finish(&text, arena));
}

static const char *pick_text(const ob_survey_table *survey, const ob_survey_group *group,
                             ob_arena *arena) {
  if (!group->pick) return "none";
  ob_buffer text = {0};
  ob_buffer_printf(&text, "%s, %s ms%s", group->pick->backend,
                   time_text(arena, group->pick->latency),
                   survey->is_from_logs ? ", correctness not checked" : "");
  for (size_t i = 0; i < group->row_count; i++)
    if (group->rows[i].is_close)
      ob_buffer_printf(&text, "; %s is within its spread", group->rows[i].backend);
  return ob_buffer_finish(&text, arena);
}

static void print_group(FILE *stream, const ob_survey_table *survey, const ob_survey_group *group) {
  ob_arena arena = {0};
  fprintf(stream, "%s on %s\n", ob_text_printable(&arena, group->rows->model),
          ob_text_printable(&arena, device_text(&group->rows->device, &arena)));
  print_table(stream, survey, group, &arena);
  ob_print_field(stream, "pick", pick_text(survey, group, &arena));
  for (const ob_survey_row *row = group->rows; row < group->rows + group->row_count; row++) {
    const char *note = row->objection ? row->objection : row->remark;
    if (!note) continue;
    if (strncmp(note, row->backend, strlen(row->backend)) != 0)
      note = ob_arena_format(&arena, "%s: %s", row->backend, note);
    if (survey->is_from_logs) note = ob_arena_format(&arena, "%s (%s)", note, row->source);
    ob_print_field(stream, row->objection ? "left out" : "note", note);
  }
  fputc('\n', stream);
  ob_arena_clear(&arena);
}

void ob_survey_print(FILE *stream, const ob_survey_table *survey) {
  for (size_t g = 0; g < survey->group_count; g++) print_group(stream, survey, &survey->groups[g]);
  for (size_t i = 0; i < survey->skipped_count && i < MOST_SKIPPED_SHOWN; i++)
    ob_print_field(stream, "skipped", survey->skipped[i]);
  if (survey->skipped_count > MOST_SKIPPED_SHOWN)
    fprintf(stream, "  and %zu more files\n", survey->skipped_count - MOST_SKIPPED_SHOWN);
  fputs(survey->is_from_logs
            ? "Times are in ms; the spread is one standard deviation either way.\n"
              "Correctness was not checked: logs have no outputs. Run opblame diff on each pick.\n"
            : "Times are in ms; the spread is the middle half of the runs.\n",
        stream);
}
