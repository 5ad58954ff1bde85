#include <math.h>
#include <string.h>

#include "base/text.h"
#include "report/quant.h"
#include "report/terminal.h"

enum { MOST_FINDINGS = 3, MOST_RANKS = 3, MOST_INPUTS = 3, OP_WIDTH = 20 };

// Less than this is no more than a different draw of the later layers' rounding.
static const double WORTH_KEEPING_DB = 0.5;

typedef struct ob_quant_page {
  FILE *stream;
  const ob_quant_record *record;
  bool verbose;
  ob_arena arena;
} ob_quant_page;

#define LINE(page, label, ...)                                                                     \
  ob_print_field((page)->stream, label, ob_arena_format(&(page)->arena, __VA_ARGS__))

static void print_findings(ob_quant_page *page, ob_severity severity) {
  size_t seen = 0;
  const char *last_remedy = "";
  for (size_t i = 0; i < page->record->finding_count; i++) {
    const ob_finding *finding = &page->record->findings[i].finding;
    if (finding->severity != severity) continue;
    if (!finding->cause) {
      LINE(page, "note", "%s", finding->message);
      continue;
    }
    if (++seen > MOST_FINDINGS && !page->verbose) continue;
    const char *place =
        finding->op_count
            ? ob_arena_format(&page->arena, "op %d (%s)", finding->main_op, finding->op)
            : ob_arena_format(&page->arena, "input %s", finding->tensor);
    LINE(page, ob_severity_names[severity], "%s, %s, at %s: %s", finding->cause,
         ob_confidence_names[finding->confidence], place, finding->message);
    if (strcmp(finding->remedy, last_remedy) != 0) LINE(page, "next", "%s", finding->remedy);
    last_remedy = finding->remedy;
  }
  if (seen > MOST_FINDINGS && !page->verbose)
    LINE(page, "", "and %zu more (--verbose lists all)", seen - MOST_FINDINGS);
}

static const char *class_text(ob_quant_page *page, const ob_quant_flip *flip, ob_role role) {
  return flip->names[role] ? flip->names[role]
                           : ob_arena_format(&page->arena, "class %zu", flip->classes[role]);
}

static void print_predictions(ob_quant_page *page) {
  const ob_quant_record *record = page->record;
  if (record->labelled)
    LINE(page, "accuracy", "%zu right in float and %zu quantised, of %zu labelled",
         record->correct[OB_ROLE_REF], record->correct[OB_ROLE_TARGET], record->labelled);
  if (!record->predictions) return;
  const ob_quant_flip *flip = record->flips;
  LINE(page, "top-1", "the same in %zu of %zu%s", record->predictions - record->predictions_flipped,
       record->predictions,
       record->flip_count ? ob_arena_format(&page->arena, "; %s goes from %s to %s", flip->label,
                                            class_text(page, flip, OB_ROLE_REF),
                                            class_text(page, flip, OB_ROLE_TARGET))
                          : "");
}

static void print_ranking(ob_quant_page *page) {
  const ob_quant_record *record = page->record;
  for (size_t i = 0; i < record->rank_count && (i < MOST_RANKS || page->verbose); i++) {
    const ob_rank_record *rank = &record->ranking[i];
    const ob_layer_record *layer = &record->layers[rank->layer];
    if (rank->float_gain < WORTH_KEEPING_DB) {
      if (!i) LINE(page, "keep", "no layer that was tried gains much in float");
      break;
    }
    ob_buffer text = {0};
    ob_buffer_printf(&text, "op %d (%s): %+.1f dB in float", layer->op_index, layer->op,
                     rank->float_gain);
    if (!isnan(rank->wide_gain)) ob_buffer_printf(&text, ", %+.1f in 16 bits", rank->wide_gain);
    if (i && !isnan(rank->joint_gain))
      ob_buffer_printf(&text, "; %+.1f in float with those above", rank->joint_gain);
    ob_print_field(page->stream, i ? "" : "keep", ob_buffer_finish(&text, &page->arena));
  }
}

static const char *figure(ob_quant_page *page, double sqnr) {
  return isnan(sqnr) ? "?" : sqnr > 120 ? "exact" : ob_arena_format(&page->arena, "%.1f", sqnr);
}

static void print_layers(ob_quant_page *page) {
  fprintf(page->stream, "\n%6s %-*s %7s %7s %7s %7s  tensor\n", "op", OP_WIDTH, "SQNR in dB",
          "so far", "local", "weights", "activ.");
  for (size_t i = 0; i < page->record->layer_count; i++) {
    const ob_layer_record *layer = &page->record->layers[i];
    fprintf(
        page->stream, "%6d %-*s %7s %7s %7s %7s  %s\n", layer->op_index, OP_WIDTH,
        ob_text_printable(&page->arena, ob_arena_format(&page->arena, "%.*s", OP_WIDTH, layer->op)),
        figure(page, layer->sqnr), figure(page, layer->local_sqnr),
        figure(page, layer->weights_sqnr), figure(page, layer->activations_sqnr),
        ob_text_printable(&page->arena,
                          ob_arena_format(&page->arena, "%.*s", (int)strcspn(layer->tensor, ";"),
                                          layer->tensor)));
  }
}

void ob_quant_print(FILE *stream, const ob_quant_record *record, bool verbose) {
  ob_quant_page page = {stream, record, verbose};
  ob_style style = ob_style_for(stream);
  const char *verdict = ob_verdict_names[record->verdict];
  fprintf(stream, "%s%s%s  ",
          record->verdict == OB_VERDICT_FAULT          ? style.bad
          : record->verdict == OB_VERDICT_INCONCLUSIVE ? style.doubtful
                                                       : style.good,
          verdict, style.plain);
  ob_print_wrapped(stream, record->summary, strlen(verdict) + 2);
  print_findings(&page, OB_SEVERITY_FAULT);
  print_predictions(&page);
  print_ranking(&page);
  print_findings(&page, OB_SEVERITY_NOTE);
  const char *tried =
      ob_arena_format(&page.arena, "; %zu of the %zu that lose anything tried in float, on %zu%s",
                      record->rank_count, record->rankable, record->samples_tried,
                      record->rank_count < record->rankable ? " (--effort 4 tries more)" : "");
  LINE(&page, "checked", "%zu layer%s on %zu sample%s%s", record->layer_count,
       ob_plural(record->layer_count), record->samples, ob_plural(record->samples),
       record->rankable ? tried : "");
  for (size_t i = 0; i < record->input_count && (i < MOST_INPUTS || verbose); i++)
    LINE(&page, "input", "%s: %s", record->inputs[i].name, record->inputs[i].source);
  if (verbose) print_layers(&page);
  ob_arena_clear(&page.arena);
}
