#include <string.h>

#include "base/text.h"
#include "graph/graph.h"
#include "report/place.h"
#include "report/terminal.h"

enum { MOST_FINDINGS = 6 };

static void print_verdict(FILE *stream, const ob_placement *placement) {
  ob_style style = ob_style_for(stream);
  const char *name = ob_place_verdict_names[placement->verdict];
  const char *colour = placement->verdict == OB_PLACED_ALL        ? style.good
                       : placement->verdict == OB_PLACED_FALLBACK ? style.bad
                                                                  : style.doubtful;
  fprintf(stream, "%s%s%s  ", colour, name, style.plain);
  ob_print_wrapped(stream, placement->summary, strlen(name) + 2);
}

static void print_findings(FILE *stream, const ob_placement *placement, bool verbose,
                           ob_arena *arena) {
  size_t shown = 0, hidden = 0;
  const char *last_remedy = "";
  for (size_t i = 0; i < placement->finding_count; i++) {
    const ob_finding *finding = &placement->findings[i].finding;
    if (finding->op_count && ++shown > MOST_FINDINGS && !verbose) {
      hidden++;
      continue;
    }
    if (finding->cause)
      ob_print_field(stream, "cause",
                     ob_arena_format(arena, "%s (%s): %s", finding->cause,
                                     ob_confidence_names[finding->confidence], finding->message));
    else
      ob_print_field(stream, "note", finding->message);
    if (finding->log) ob_print_log(stream, finding->log);
    if (finding->remedy && strcmp(finding->remedy, last_remedy) != 0)
      ob_print_field(stream, "next", finding->remedy);
    last_remedy = finding->remedy ? finding->remedy : "";
  }
  if (hidden)
    ob_print_field(stream, "",
                   ob_arena_format(arena, "and %zu more reason%s (--verbose lists all)", hidden,
                                   ob_plural(hidden)));
}

static void print_times(FILE *stream, const ob_run_times *times) {
  ob_buffer text = {0};
  if (times->average >= 0) ob_buffer_printf(&text, ", %.4g ms a run", times->average);
  if (times->average >= 0 && times->min >= 0 && times->max >= 0)
    ob_buffer_printf(&text, " (%.4g to %.4g)", times->min, times->max);
  if (times->first >= 0) ob_buffer_printf(&text, ", %.4g ms for the first", times->first);
  if (times->init >= 0) ob_buffer_printf(&text, ", %.5g ms to start", times->init);
  if (text.size) ob_print_field(stream, "time", ob_buffer_text(&text) + 2);
  ob_buffer_clear(&text);
}

static void print_sources(FILE *stream, const ob_placement *placement) {
  ob_buffer text = {0};
  if (placement->sources & OB_FROM_BACKEND) ob_buffer_printf(&text, "; the live backend");
  if (placement->sources & OB_FROM_LOG) {
    ob_buffer_printf(&text, "; the log, from line %zu", placement->line);
    if (placement->model) ob_buffer_printf(&text, ", of %s", placement->model);
    if (placement->device) ob_buffer_printf(&text, ", on %s", placement->device);
  }
  if (placement->sources & OB_FROM_RULES)
    ob_buffer_printf(&text, "; the static rules of %s", placement->rules);
  if (placement->sources == OB_FROM_RULES) ob_buffer_printf(&text, "; nothing was run");
  if (placement->sources & OB_FROM_PROBES)
    ob_buffer_printf(&text, "; cut models (%zu builds in all)", placement->builds);
  ob_print_field(stream, "source", ob_buffer_text(&text) + 2);
  ob_buffer_clear(&text);
}

static void print_ops(FILE *stream, const ob_placement *placement, ob_arena *arena) {
  for (size_t i = 0; i < placement->op_count; i++) {
    const ob_node_place *node = &placement->ops[i];
    if (node->graph != (i ? node[-1].graph : placement->graph))
      fprintf(stream, "  graph %zu\n", node->graph);
    const char *where = node->partition == OB_ABSENT
                            ? ob_where_names[node->where]
                            : ob_arena_format(arena, "partition %d", node->partition);
    fprintf(stream, "  %5d  %-26s %s%s%s\n", node->index, ob_text_printable(arena, node->op), where,
            node->reason ? ": " : "", ob_text_printable(arena, node->reason ? node->reason : ""));
  }
}

void ob_placement_print(FILE *stream, const ob_placement *placement, bool verbose) {
  ob_arena arena = {0};
  print_verdict(stream, placement);
  print_findings(stream, placement, verbose, &arena);
  if (placement->times) print_times(stream, placement->times);
  print_sources(stream, placement);
  if (verbose) print_ops(stream, placement, &arena);
  ob_arena_clear(&arena);
}
