#include <inttypes.h>

#include "base/text.h"
#include "report/fix.h"
#include "report/terminal.h"

static void print_attempt(FILE *stream, const ob_fix_attempt *attempt, bool is_written,
                          ob_arena *arena) {
  ob_buffer text = {0};
  if (attempt->op_count > 4)
    ob_buffer_printf(&text, "%zu ops from op %d on ", attempt->op_count, attempt->ops[0]);
  else if (attempt->op_count)
    ob_buffer_printf(&text, "%s ", ob_ops_text(arena, attempt->ops, attempt->op_count));
  ob_buffer_printf(&text, "(%s%s%s): %s", attempt->op ? attempt->op : "", attempt->op ? ", " : "",
                   attempt->cause, attempt->description);
  if (attempt->objection) ob_buffer_printf(&text, "; but %s", attempt->objection);
  const char *kept = is_written ? "changed" : "helped";
  ob_print_field(stream, attempt->objection ? "tried" : kept, ob_buffer_finish(&text, arena));
}

static const char *time_text(double time, ob_arena *arena) {
  return time < 100 ? ob_arena_format(arena, "%.3g ms", time)
                    : ob_arena_format(arena, "%.0f ms", time);
}

static const char *latency_text(double latency, double before, ob_arena *arena) {
  if (before <= 0) return ob_arena_format(arena, "%s a run", time_text(latency, arena));
  return ob_arena_format(arena, "%s a run, against %s before (%+.0f%%)", time_text(latency, arena),
                         time_text(before, arena), 100 * (latency / before - 1));
}

static void print_setting(FILE *stream, const ob_fix_record *record, const ob_fix_setting *setting,
                          ob_arena *arena) {
  ob_buffer text = {0};
  if (setting->objection) {
    ob_buffer_printf(&text, "%s; but %s", setting->option, setting->objection);
  } else {
    ob_buffer_printf(&text, "%s cures the original model", setting->option);
    if (setting->latency >= 0)
      ob_buffer_printf(&text, ": %s",
                       latency_text(setting->latency, record->latency_before, arena));
    if (setting->in_code) ob_buffer_printf(&text, ". In code that is %s", setting->in_code);
  }
  ob_print_field(stream, setting->objection ? "tried" : "setting", ob_buffer_finish(&text, arena));
}

static const char *distance_text(const ob_fix_distance *distance, ob_arena *arena) {
  ob_buffer text = {0};
  ob_buffer_printf(&text, "on %zu samples, %zu of them fresh, ", distance->samples,
                   distance->fresh);
  if (!distance->differing) {
    ob_buffer_printf(&text, "the oracle gives the same outputs for both models, bit for bit");
    return ob_buffer_finish(&text, arena);
  }
  ob_buffer_printf(&text, "%zu of %zu output values differ in the oracle, by at most ",
                   distance->differing, distance->values);
  if (distance->max_steps > 0)
    ob_buffer_printf(&text, "%.0f step%s%s", distance->max_steps,
                     ob_plural(distance->max_steps > 1 ? 2 : 1),
                     distance->max_abs > 0 ? " in integers and " : "");
  if (distance->max_abs > 0) ob_buffer_printf(&text, "%.3g", distance->max_abs);
  ob_buffer_printf(&text, ". That is rounding: given the same inputs, each replacement stays "
                          "within the rounding bound of the op that it replaces");
  return ob_buffer_finish(&text, arena);
}

static const char *check_text(const ob_fix_record *record, ob_arena *arena) {
  const ob_side_record *old = &record->before.sides[OB_ROLE_TARGET],
                       *now = &record->after.sides[OB_ROLE_TARGET];
  ob_buffer text = {0};
  ob_buffer_printf(&text, "diff finds no fault on %zu sample%s", record->after.samples,
                   ob_plural(record->after.samples));
  if (now->delegated > 0)
    ob_buffer_printf(&text, "; %" PRId64 " of %" PRId64 " nodes are delegated", now->delegated,
                     now->nodes);
  if (now->delegated > 0 && old->delegated >= 0)
    ob_buffer_printf(&text, " (before: %" PRId64 " of %" PRId64 ")", old->delegated, old->nodes);
  return ob_buffer_finish(&text, arena);
}

void ob_fix_print(FILE *stream, const ob_fix_record *record) {
  static const char *const heads[] = {"FIXED", "NOTHING TO FIX", "USE A SETTING", "NOT FIXED"};
  ob_arena arena = {0};
  ob_style style = ob_style_for(stream);
  const char *colours[] = {style.good, style.good, style.doubtful, style.bad};
  fputs(colours[record->outcome], stream);
  int column = fprintf(stream, "%s  ", heads[record->outcome]);
  fputs(style.plain, stream);
  ob_print_wrapped(stream, record->summary, column > 0 ? (size_t)column : 0);
  for (size_t i = 0; i < record->attempt_count; i++)
    if (!record->written || !record->attempts[i].objection)
      print_attempt(stream, &record->attempts[i], record->written, &arena);
  if (record->written) {
    ob_print_field(stream, "meaning", distance_text(&record->distance, &arena));
    ob_print_field(stream, "checked", check_text(record, &arena));
    if (record->latency_after >= 0)
      ob_print_field(stream, "latency",
                     latency_text(record->latency_after, record->latency_before, &arena));
  }
  for (size_t i = 0; i < record->setting_count; i++)
    if (!record->written || !record->settings[i].objection)
      print_setting(stream, record, &record->settings[i], &arena);
  if (record->is_out_of_time)
    ob_print_field(stream, "budget", "it ran out before everything was tried; raise --budget");
  ob_arena_clear(&arena);
}
