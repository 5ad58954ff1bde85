#include "analysis/alignment.h"

#include "base/text.h"

static const char *kept(ob_comparison *comparison, const char *text) {
  return text ? OB_SAY(comparison, "%s", text) : NULL;
}

static void record_reading(ob_comparison *comparison, const ob_side *side,
                           const ob_placing *placing, ob_aligned_layer *layer) {
  const ob_value_grid *grid;
  ob_error *error = ob_dump_grid(side->dump, placing->tensor, &grid);
  ob_error_destroy(error); // of a sample that was not asked for
  layer->layout = ob_layout_names[placing->reading.layout];
  if (error || !grid->bits) return;
  layer->grid = ob_grid_text(grid, comparison->arena);
  layer->bits = grid->bits;
  layer->is_signed = grid->is_signed;
  layer->step = grid->count == 1 ? *grid->steps : 0;
  layer->zero_point = grid->count == 1 ? *grid->zero_points : 0;
  layer->grid_source = grid->is_stated ? "stated" : grid->is_fitted ? "fitted" : "inferred";
}

static void note_gap(ob_comparison *comparison, const ob_side *side, const ob_placing *placing,
                     const ob_aligned_layer *layer) {
  const char *remedies[] = {
      "say which tensor it is, or that it is none, in a file: dump:PATH,map=FILE",
      "check that the dump is whole and of this model; map=FILE can ignore a layer",
      "dump again into an empty folder; if the tool never writes it, say so in a file (map=FILE) "
      "with 'LAYER -' or '- TENSOR'"};
  ob_finding *note = layer->op == OB_ABSENT
                         ? ob_add_note(comparison, side->role, NULL, NULL)
                         : ob_finding_for_unit(comparison, OB_SEVERITY_NOTE, side->role,
                                               &(ob_unit){&layer->op, 1}, OB_STATUS_UNCHECKED);
  const char *tensor = layer->tensor ? OB_SAY(comparison, " (tensor %s)", layer->tensor) : "";
  note->message =
      OB_SAY(comparison, "not checked: layer %s%s: %s", layer->label, tensor, layer->remark);
  note->remedy = remedies[placing->outcome - OB_GAP_AMBIGUOUS];
}

void ob_report_alignment(ob_comparison *comparison, const ob_side *side) {
  const ob_alignment *alignment = side->dump ? ob_dump_alignment(side->dump) : NULL;
  if (!alignment) return;
  ob_alignment_record *record = &comparison->record->sides[side->role].alignment;
  *record = (ob_alignment_record){alignment->format,
                                  OB_NEW(comparison->arena, ob_aligned_layer, alignment->count),
                                  alignment->count};
  size_t fitted = 0;
  for (size_t i = 0; i < alignment->count; i++) {
    const ob_placing *placing = &alignment->placings[i];
    ob_aligned_layer *layer = &record->layers[i];
    *layer = (ob_aligned_layer){
        kept(comparison, alignment->layers[i].label),
        ob_fate_names[placing->outcome],
        ob_fate_is_match(placing->outcome),
        ob_tensor_label(comparison, placing->tensor),
        placing->tensor == OB_ABSENT ? OB_ABSENT : comparison->producers[placing->tensor],
        kept(comparison, placing->remark)};
    if (layer->is_matched) record_reading(comparison, side, placing, layer);
    fitted +=
        layer->is_matched && placing->reading.is_fitted && alignment->layers[i].directive.step == 0;
    record->gaps += ob_fate_is_gap(placing->outcome);
    if (ob_fate_is_gap(placing->outcome))
      note_gap(comparison, side, placing, layer);
    else if (layer->remark)
      ob_add_note(comparison, side->role,
                  OB_SAY(comparison, "layer %s (tensor %s): %s", layer->label, layer->tensor,
                         layer->remark),
                  NULL);
  }
  if (fitted)
    ob_add_note(
        comparison, side->role,
        OB_SAY(comparison,
               "the dump states no scale for %zu layer%s, so one was fitted: a result that is only "
               "too large or too small shows at the next op, or not at all",
               fitted, ob_plural(fitted)),
        "dump real values too (TIDL: debug_level 4), or give scale= in a mapping file");
}
