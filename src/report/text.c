#include "report/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "report/terminal.h"
#include "report/vendor.h"

enum {
  MOST_FAULTS = 3,
  MOST_GROUPS = 4,
  MOST_FLIPS = 2,
  MOST_PUSHES = 3,
  MOST_NOTES = 3,
  MOST_INPUTS = 3
};

typedef struct ob_page {
  FILE *stream;
  ob_style style;
  const ob_record *record;
  bool verbose;
  ob_arena arena;
} ob_page;

OB_PRINTF(3) static void line(ob_page *page, const char *label, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = ob_vformat(format, arguments);
  va_end(arguments);
  ob_print_field(page->stream, label, text);
  free(text);
}

// Counts one more item of a list, and tells whether there is room for it.
static bool has_room(const ob_page *page, size_t *seen, size_t most) {
  return ++*seen <= most || page->verbose;
}

static void print_overflow(ob_page *page, size_t seen, size_t most, const char *what) {
  if (seen > most && !page->verbose)
    line(page, "", "and %zu more %s%s (--verbose lists all)", seen - most, what,
         ob_plural(seen - most));
}

static void print_verdict(ob_page *page) {
  ob_verdict verdict = page->record->verdict;
  const char *colour = verdict <= OB_VERDICT_ROUNDING       ? page->style.good
                       : verdict == OB_VERDICT_INCONCLUSIVE ? page->style.doubtful
                                                            : page->style.bad;
  fprintf(page->stream, "%s%s%s  ", colour, ob_verdict_names[verdict], page->style.plain);
  ob_print_wrapped(page->stream, page->record->summary, strlen(ob_verdict_names[verdict]) + 2);
}

static void print_faults(ob_page *page) {
  const ob_record *record = page->record;
  const char *last_remedy = "";
  size_t seen = 0;
  for (size_t i = 0; i < record->finding_count; i++) {
    const ob_finding *fault = &record->findings[i];
    if (fault->severity != OB_SEVERITY_FAULT || !has_room(page, &seen, MOST_FAULTS)) continue;
    ob_buffer place = {0};
    if (fault->confidence != OB_UNKNOWN)
      ob_buffer_printf(&place, ", %s", ob_confidence_names[fault->confidence]);
    if (fault->op_count)
      ob_buffer_printf(&place, ", in %s (%s",
                       ob_ops_text(&page->arena, fault->ops, fault->op_count), fault->op);
    if (fault->op_count)
      ob_buffer_printf(&place, fault->op_count > 1 ? " at %d)" : ")", fault->main_op);
    line(page, "cause", "%s%s, %s %s", fault->cause, ob_buffer_finish(&place, &page->arena),
         fault->twin_layer ? "against" : "on",
         fault->twin_layer ? fault->twin_layer : record->sides[fault->side].label);
    line(page, "", "%s", fault->message);
    if (fault->log) ob_print_log(page->stream, fault->log);
    for (size_t j = 0; j < fault->also_fits_count; j++)
      line(page, "", "%s gives the same bytes", fault->also_fits[j]);
    const ob_effect *effect = &fault->effect;
    if (effect->samples_tried)
      line(page, "effect", "it changes the outputs on %zu of %zu sample%s tried%s",
           effect->samples_changed, effect->samples_tried, ob_plural(effect->samples_tried),
           effect->flips
               ? ob_arena_format(&page->arena, ", and the prediction on %zu", effect->flips)
               : "");
    if (strcmp(fault->remedy, last_remedy) != 0) line(page, "next", "%s", fault->remedy);
    last_remedy = fault->remedy;
  }
  print_overflow(page, seen, MOST_FAULTS, "fault");
}

static bool same_story(const ob_finding *a, const ob_finding *b) {
  return b->severity == OB_SEVERITY_ROUNDING && a->confidence == b->confidence &&
         strcmp(a->cause, b->cause) == 0 && strcmp(a->mechanism, b->mechanism) == 0;
}

// "2 CONV_2D and 1 ADD ops", for the findings that tell the same story as the one at `first`.
static const char *count_op_types(ob_page *page, size_t first, bool *told) {
  const ob_record *record = page->record;
  const char **types = OB_NEW(&page->arena, const char *, record->op_count);
  size_t *counts = OB_NEW(&page->arena, size_t, record->op_count), type_count = 0, total = 0;
  bool *counted = OB_NEW(&page->arena, bool, record->op_count);
  for (size_t i = first; i < record->finding_count; i++) {
    const ob_finding *finding = &record->findings[i];
    if (!same_story(&record->findings[first], finding)) continue;
    told[i] = true;
    for (size_t j = 0; j < finding->op_count; j++) {
      int32_t op = finding->ops[j];
      if (counted[op] || (finding->is_folded && op != finding->main_op)) continue;
      counted[op] = true;
      size_t type = 0;
      while (type < type_count && strcmp(types[type], record->ops[op].op) != 0) type++;
      if (type == type_count) types[type_count++] = record->ops[op].op;
      counts[type]++;
      total++;
    }
  }
  if (total == 1)
    return ob_arena_format(&page->arena, "op %d (%s)", record->findings[first].main_op, types[0]);
  ob_buffer text = {0};
  for (size_t type = 0; type < type_count; type++)
    ob_buffer_printf(&text, "%s%zu %s",
                     !type                   ? ""
                     : type + 1 < type_count ? ", "
                                             : " and ",
                     counts[type], types[type]);
  ob_buffer_printf(&text, " ops");
  return ob_buffer_finish(&text, &page->arena);
}

static void print_rounding(ob_page *page) {
  const ob_record *record = page->record;
  size_t seen = 0;
  if (record->verdict != OB_VERDICT_ROUNDING && !page->verbose) {
    size_t count = 0;
    for (size_t i = 0; i < record->op_count; i++)
      count += record->ops[i].status == OB_STATUS_ROUNDING;
    if (count)
      line(page, "also", "%zu op%s only round%s differently (--verbose lists all)", count,
           ob_plural(count), count == 1 ? "s" : "");
    return;
  }
  bool *told = OB_NEW(&page->arena, bool, record->finding_count);
  for (size_t i = 0; i < record->finding_count; i++) {
    const ob_finding *finding = &record->findings[i];
    if (finding->severity != OB_SEVERITY_ROUNDING || told[i]) continue;
    const char *ops = count_op_types(page, i, told);
    if (!has_room(page, &seen, MOST_GROUPS)) continue;
    line(page, "cause", "%s, %s, in %s", finding->cause, ob_confidence_names[finding->confidence],
         ops);
    line(page, "", "%s", finding->mechanism);
  }
  print_overflow(page, seen, MOST_GROUPS, "kind");
}

static void print_largest_pushes(ob_page *page) {
  const ob_record *record = page->record;
  bool *listed = OB_NEW(&page->arena, bool, record->finding_count);
  ob_buffer text = {0};
  for (int rank = 0; rank < MOST_PUSHES; rank++) {
    size_t most = record->finding_count;
    double push = 0;
    for (size_t i = 0; i < record->finding_count; i++)
      if (!listed[i] && record->findings[i].effect.push > push)
        push = record->findings[most = i].effect.push;
    if (most == record->finding_count) break;
    listed[most] = true;
    const ob_finding *finding = &record->findings[most];
    ob_buffer_printf(&text, "%s%s (%s)", rank ? ", " : "",
                     ob_ops_text(&page->arena, finding->ops, finding->op_count), finding->op);
  }
  if (text.size) line(page, "", "pushed most by the rounding of %s", ob_buffer_text(&text));
  ob_buffer_clear(&text);
}

static const char *class_text(ob_page *page, const ob_flip *flip, ob_role role) {
  if (!flip->names[role]) return ob_arena_format(&page->arena, "class %zu", flip->classes[role]);
  return ob_arena_format(&page->arena, "class %zu (%s)", flip->classes[role], flip->names[role]);
}

static void print_flips(ob_page *page) {
  const ob_record *record = page->record;
  if (record->verdict != OB_VERDICT_ROUNDING) return;
  size_t seen = 0;
  for (const ob_flip *flip = record->flips; flip < record->flips + record->flip_count; flip++) {
    if (!has_room(page, &seen, MOST_FLIPS)) continue;
    double lead = flip->leads[OB_ROLE_REF];
    const char *unit = !record->outputs[flip->output].is_quantised ? ""
                       : lead == 1                                 ? " step"
                                                                   : " steps";
    line(page, seen == 1 ? "flips" : "", "%s: %s for %s, which %s on %s", flip->label,
         class_text(page, flip, OB_ROLE_TARGET), class_text(page, flip, OB_ROLE_REF),
         lead == 0 ? "it ties with" : ob_arena_format(&page->arena, "leads by %.3g%s", lead, unit),
         record->sides[OB_ROLE_REF].label);
  }
  print_overflow(page, record->samples_flipped, MOST_FLIPS, "sample");
  print_largest_pushes(page);
}

static void print_notes(ob_page *page) {
  size_t seen = 0;
  for (size_t i = 0; i < page->record->finding_count; i++) {
    const ob_finding *note = &page->record->findings[i];
    if (note->severity != OB_SEVERITY_NOTE || !has_room(page, &seen, MOST_NOTES)) continue;
    line(page, "note", "%s", note->message);
    if (note->log) ob_print_log(page->stream, note->log);
    if (note->remedy) line(page, "next", "%s", note->remedy);
  }
  print_overflow(page, seen, MOST_NOTES, "note");
}

static void print_side(ob_page *page, ob_role role) {
  const ob_side_record *side = &page->record->sides[role];
  ob_buffer text = {0};
  const char *const facts[] = {side->runtime, side->version, side->binding,
                               page->verbose ? side->location : NULL};
  const char *const separators[] = {": ", " ", ", ", ", "};
  for (size_t i = 0; i < OB_COUNT(facts); i++)
    if (facts[i] && *facts[i]) ob_buffer_printf(&text, "%s%s", separators[i], facts[i]);
  if (side->place && side->device)
    ob_buffer_printf(&text, "; at %s (%s, %s)", side->place, side->device, side->architecture);
  if (side->delegated > 0 && side->nodes > 0)
    ob_buffer_printf(&text, "; %" PRId64 " of %" PRId64 " nodes delegated", side->delegated,
                     side->nodes);
  line(page, ob_role_names[role], "%s%s", side->label, ob_buffer_finish(&text, &page->arena));
  ob_alignment_print(page->stream, &side->alignment, page->verbose);
}

static void print_context(ob_page *page) {
  const ob_record *record = page->record;
  line(page, "checked", "%s", record->coverage);
  size_t seen = 0;
  for (size_t i = 0; i < record->input_count; i++)
    if (has_room(page, &seen, MOST_INPUTS))
      line(page, "input", "%s%s%s", record->inputs[i].name, *record->inputs[i].name ? ": " : "",
           record->inputs[i].source);
  print_overflow(page, seen, MOST_INPUTS, "input");
  for (ob_role role = 0; role < OB_ROLES; role++) print_side(page, role);
}

static void print_ops(ob_page *page) {
  fprintf(page->stream, "\n  %5s  %-28s %-10s %-32s %s\n", "op", "type", "status", "target's rule",
          "ref's rule");
  for (size_t i = 0; i < page->record->op_count; i++) {
    const ob_op_record *op = &page->record->ops[i];
    const char *target = op->sides[OB_ROLE_TARGET].rule, *ref = op->sides[OB_ROLE_REF].rule;
    fprintf(page->stream, "  %5zu  %-28s %-10s %-32s %s\n", i,
            ob_text_printable(&page->arena, op->op), ob_status_names[op->status],
            target ? target : "-", ref ? ref : "-");
  }
}

void ob_record_print(FILE *stream, const ob_record *record, bool verbose) {
  ob_page page = {stream, ob_style_for(stream), record, verbose};
  print_verdict(&page);
  print_faults(&page);
  print_rounding(&page);
  if (record->evidence) line(&page, "evidence", "%s", record->evidence);
  ob_vendor_print(stream, record, verbose);
  print_flips(&page);
  for (size_t i = 0; i < record->advice_count; i++)
    line(&page, i ? "" : "next", "%s", record->advice[i]);
  print_notes(&page);
  fputc('\n', stream);
  print_context(&page);
  if (verbose) print_ops(&page);
  ob_arena_clear(&page.arena);
}
