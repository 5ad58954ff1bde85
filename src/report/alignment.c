#include "report/alignment.h"

#include <string.h>

#include "base/text.h"
#include "report/json_value.h"
#include "report/terminal.h"

enum { MOST_NAMED = 3, MOST_OUTCOMES = 16 };

bool ob_alignment_has_fitted_steps(const ob_alignment_record *alignment) {
  for (size_t i = 0; i < alignment->layer_count; i++)
    if (alignment->layers[i].grid && strcmp(alignment->layers[i].grid_source, "fitted") == 0)
      return true;
  return false;
}

static json_t *grid_json(const ob_aligned_layer *layer) {
  if (!layer->grid) return json_null();
  bool is_one = layer->step > 0;
  return json_pack("{sisbsososs}", "bits", layer->bits, "signed", layer->is_signed, "step",
                   is_one ? ob_json_real(layer->step) : json_null(), "zero_point",
                   is_one ? ob_json_real(layer->zero_point) : json_null(), "source",
                   layer->grid_source);
}

json_t *ob_alignment_json(const ob_alignment_record *alignment) {
  json_t *layers = json_array();
  for (const ob_aligned_layer *at = alignment->layers;
       at < alignment->layers + alignment->layer_count; at++)
    json_array_append_new(layers, json_pack("{sosbsssososososo}", "layer", ob_json_text(at->label),
                                            "matched", at->is_matched, "outcome", at->outcome,
                                            "tensor", ob_json_text(at->tensor), "op_index",
                                            at->op < 0 ? json_null() : json_integer(at->op),
                                            "layout", ob_json_text(at->layout), "grid",
                                            grid_json(at), "remark", ob_json_text(at->remark)));
  return json_pack("{sssIso}", "format", alignment->format, "gaps", (json_int_t)alignment->gaps,
                   "layers", layers);
}

static void print_counts(FILE *stream, const ob_alignment_record *alignment) {
  const char *outcomes[MOST_OUTCOMES];
  size_t counts[MOST_OUTCOMES] = {0}, kinds = 0, unmatched = 0;
  ob_buffer text = {0}, names = {0};
  for (const ob_aligned_layer *at = alignment->layers;
       at < alignment->layers + alignment->layer_count; at++) {
    if (!at->is_matched && ++unmatched <= MOST_NAMED)
      ob_buffer_printf(&names, "%s%s (%s)", names.size ? ", " : "", at->label, at->outcome);
    if (!at->is_matched) continue;
    size_t kind = 0;
    while (kind < kinds && strcmp(outcomes[kind], at->outcome) != 0) kind++;
    if (kind == kinds) outcomes[kinds++] = at->outcome;
    counts[kind]++;
  }
  for (size_t kind = 0; kind < kinds; kind++)
    ob_buffer_printf(&text, "%s%zu %s %s", kind ? ", " : "", counts[kind],
                     strcmp(outcomes[kind], "fused") == 0 ? "as" : "by", outcomes[kind]);
  if (unmatched)
    ob_buffer_printf(&text, "%snot matched: %s", kinds ? "; " : "", ob_buffer_text(&names));
  if (unmatched > MOST_NAMED)
    ob_buffer_printf(&text, " and %zu more (--verbose lists all)", unmatched - MOST_NAMED);
  ob_print_field(stream, "layers", ob_buffer_text(&text));
  ob_buffer_clear(&text);
  ob_buffer_clear(&names);
}

void ob_alignment_print(FILE *stream, const ob_alignment_record *alignment, bool verbose) {
  if (!alignment->format) return;
  print_counts(stream, alignment);
  if (!verbose) return;
  ob_arena arena = {0};
  int width = 0;
  for (size_t i = 0; i < alignment->layer_count; i++) {
    size_t length = strlen(alignment->layers[i].label);
    if (length > (size_t)width && length <= 64) width = (int)length;
  }
  for (const ob_aligned_layer *at = alignment->layers;
       at < alignment->layers + alignment->layer_count; at++) {
    bool is_moved = at->layout && strcmp(at->layout, "same") != 0;
    fprintf(stream, "    %-*s  %-9s  %s%s%s%s%s\n", width, ob_text_printable(&arena, at->label),
            at->outcome, at->tensor ? ob_text_printable(&arena, at->tensor) : "-",
            is_moved ? ", " : "", is_moved ? at->layout : "", at->grid ? ", " : "",
            at->grid ? at->grid : "");
  }
  ob_arena_clear(&arena);
}
