// Joins the three answers of twin_diff.c into one record.
#include <math.h>
#include <string.h>

#include "analysis/findings.h"
#include "analysis/twin/partings.h"
#include "base/text.h"

// How many tolerances apart the outputs may be if no layer is named, and how many times further off
// than any judged sample an unjudged one may be.
enum { OUTPUT_MARGIN = 10, OUTLIER_FACTOR = 16 };

// The first reason why the files can't be called one network, or NULL.
typedef const char *ob_doubt;

static void doubt(ob_pairing *pairing, ob_doubt *first, const char *headline, const char *message,
                  const char *remedy) {
  ob_add_note(&pairing->comparison, OB_ROLE_REF, message, remedy);
  if (!*first) *first = headline;
}

// Marks the ops that an output depends on, and that no aligned tensor vouches for.
static void mark_unaligned(ob_pairing *pairing) {
  const ob_graph *graph = pairing->comparison.graph;
  ob_arena arena = {0};
  const ob_origin *origins = ob_tensor_origins(graph, &arena);
  bool *is_needed = OB_NEW(&arena, bool, graph->tensor_count);
  for (size_t i = 0; i < graph->output_count; i++) is_needed[graph->outputs[i]] = true;
  for (size_t n = graph->node_count; n--;) {
    const ob_node *node = &graph->nodes[n];
    bool matters = false;
    for (size_t i = 0; i < node->output_count; i++)
      matters |= node->outputs[i] != OB_ABSENT && is_needed[node->outputs[i]];
    if (!matters || !ob_node_varies(node, origins)) continue;
    for (size_t i = 0; i < node->input_count; i++)
      if (node->inputs[i] != OB_ABSENT) is_needed[node->inputs[i]] = true;
    ob_twin_op_record *op = &pairing->regions.ops[n];
    if (op->standing == OB_STANDING_CONSTANT) op->standing = OB_STANDING_UNALIGNED;
  }
  ob_arena_clear(&arena);
}

static void doubt_ops(ob_pairing *pairing, bool are_aligned, ob_doubt *first) {
  ob_comparison *comparison = &pairing->comparison;
  const ob_regions *regions = &pairing->regions;
  int32_t *nodes = OB_NEW(comparison->arena, int32_t, comparison->graph->node_count);
  ob_unit unit = {nodes};
  for (size_t n = 0; n < comparison->graph->node_count; n++)
    if (are_aligned ? regions->is_doubted[n] : regions->ops[n].standing == OB_STANDING_UNALIGNED)
      nodes[unit.node_count++] = (int32_t)n;
  if (!unit.node_count) return;
  ob_finding *note =
      ob_finding_for_unit(comparison, OB_SEVERITY_NOTE, OB_ROLE_REF, &unit, OB_STATUS_UNCHECKED);
  const char *reason =
      are_aligned ? regions->doubt
      : pairing->twin.gap
          ? OB_SAY(comparison, "the oracle can't run all of it: %s", pairing->twin.gap)
          : "none of its layers has these ops' results, or follows from them";
  note->message = OB_SAY(comparison, "not compared with %s: %s: %s", pairing->twin.label,
                         ob_ops_text(comparison->arena, note->ops, note->op_count), reason);
  note->remedy = are_aligned ? "try real inputs, with -i" : "check that both files end alike";
  if (!*first)
    *first = OB_SAY(comparison, "could not be compared in %zu op%s", note->op_count,
                    ob_plural(note->op_count));
}

static double output_distance(const ob_pairing *pairing) {
  double distance = 0;
  for (size_t i = 0; i < pairing->comparison.graph->output_count; i++)
    distance = fmax(distance, pairing->outlets[i].distance);
  return distance;
}

static const ob_parting *first_parting(const ob_pairing *pairing) {
  const ob_parting *first = NULL;
  for (size_t t = 0; t < pairing->comparison.graph->tensor_count; t++) {
    const ob_parting *parting = pairing->regions.partings[t];
    if (parting && parting->samples &&
        (!first || ob_unit_head(&parting->unit) < ob_unit_head(&first->unit)))
      first = parting;
  }
  return first;
}

static void doubt_quantised(ob_pairing *pairing, ob_doubt *first) {
  ob_comparison *comparison = &pairing->comparison;
  const ob_parting *parting = first_parting(pairing);
  ob_buffer text = {0};
  ob_buffer_printf(&text, "one file or both are quantised, so a difference need not be an error");
  if (parting)
    ob_buffer_printf(&text, "; the first is in %s, against %s",
                     ob_ops_text(comparison->arena, parting->unit.nodes, parting->unit.node_count),
                     parting->layer);
  const char *remedy =
      pairing->twin.model
          ? "opblame quant FLOAT_MODEL QUANT_MODEL tells where quantisation loses accuracy"
          : "compare the float export with the module; opblame quant FLOAT_MODEL QUANT_MODEL then "
            "tells where quantisation loses accuracy";
  doubt(pairing, first, "differ, as quantised files do", ob_buffer_finish(&text, comparison->arena),
        remedy);
}

// Two unrelated networks differ everywhere, and so do two files that want other inputs.
static bool has_nothing_aligned(const ob_pairing *pairing) {
  const ob_graph *graph = pairing->comparison.graph;
  if (pairing->regions.has_agreement) return false;
  size_t aligned = 0, heavy = 0;
  for (size_t n = 0; n < graph->node_count; n++) {
    ob_standing standing = pairing->regions.ops[n].standing;
    aligned += standing >= OB_STANDING_ALIGNED;
    heavy += standing != OB_STANDING_CONSTANT && ob_node_is_heavy(&graph->nodes[n]);
  }
  return !aligned || (heavy > 1 && ob_regions_widest_parting(&pairing->regions, graph) == heavy);
}

static void doubt_outputs(ob_pairing *pairing, size_t partings, ob_doubt *first) {
  ob_comparison *comparison = &pairing->comparison;
  const char *label = pairing->twin.label;
  for (size_t i = 0; i < comparison->graph->output_count; i++)
    if (!pairing->record->outputs[i].other && !*first)
      doubt(pairing, first, "have other outputs",
            OB_SAY(comparison, "%s has no output like %s", label, pairing->record->outputs[i].name),
            "check that both files end alike");
  if (partings || *first) return;
  double distance = output_distance(pairing);
  if (distance > OUTPUT_MARGIN * ob_walk_tolerance(pairing->twin.precision))
    doubt(pairing, first, "differ, but in no one layer",
          OB_SAY(comparison,
                 "the outputs are %.2g%% apart, although each aligned layer is within its bound",
                 100 * distance),
          "try real inputs, with -i: the network may magnify rounding on these");
  for (size_t i = 0; i < comparison->sample_count && !*first; i++)
    if (comparison->screened[i].distance > OUTLIER_FACTOR * comparison->furthest_judged)
      doubt(pairing, first, "differ most on samples that were not judged",
            OB_SAY(comparison, "the outputs of %s are unlike the others, and were not judged",
                   ob_sample_label(comparison, i)),
            "raise --max-judged");
}

static void note_circumstances(ob_pairing *pairing) {
  ob_comparison *comparison = &pairing->comparison;
  const ob_twin *twin = &pairing->twin;
  if (pairing->crossed_name)
    ob_add_note(comparison, OB_ROLE_REF,
                OB_SAY(comparison, "%s has the outputs under each other's names: the model's %s",
                       twin->label, pairing->crossed_name),
                "check which one your program reads");
  if (pairing->spare_results)
    ob_add_note(comparison, OB_ROLE_REF,
                OB_SAY(comparison, "%s has outputs that match none of the model's: %s", twin->label,
                       pairing->spare_results),
                NULL);
  if (twin->precision && !twin->is_quantised)
    ob_add_note(comparison, OB_ROLE_REF,
                OB_SAY(comparison,
                       "a file holds %s values, so layers were compared to that precision",
                       twin->precision->name),
                NULL);
  if (comparison->has_state || (twin->model && ob_model_has_state(twin->model)))
    ob_add_note(comparison, OB_ROLE_REF,
                "layers were compared from the initial state only, not over a sequence", NULL);
}

// Its op indices are the twin's, so they go into the words.
static void take_ref_findings(ob_pairing *pairing, const ob_record *ref) {
  ob_comparison *comparison = &pairing->comparison;
  for (const ob_finding *own = ref->findings; own < ref->findings + ref->finding_count; own++) {
    if (own->severity == OB_SEVERITY_ROUNDING) continue;
    const char *place =
        own->op_count ? OB_SAY(comparison, "%s (%s) of ",
                               ob_ops_text(comparison->arena, own->ops, own->op_count), own->op)
                      : "";
    *ob_record_add(comparison->record, comparison->arena, own->severity) = (ob_finding){
        own->severity,
        own->cause,
        own->confidence,
        OB_ROLE_REF,
        .tensor = own->tensor,
        .message = OB_SAY(comparison, "in %s%s: %s", place, pairing->twin.label, own->message),
        .remedy = own->remedy,
        .log = own->log,
        .also_fits = own->also_fits,
        .also_fits_count = own->also_fits_count};
  }
}

static void take_outputs(ob_record *record, const ob_record *screened) {
  record->outputs = screened->outputs;
  record->flips = screened->flips;
  record->flip_count = screened->flip_count;
  record->samples_differing = screened->samples_differing;
  record->samples_flipped = screened->samples_flipped;
  record->advice_count = record->alternative_count = 0; // they are about the oracle's outputs
}

static ob_side_record ref_side(const ob_pairing *pairing, const ob_record *ref,
                               ob_side_record side) {
  const ob_twin *twin = &pairing->twin;
  if (ref) return ref->sides[OB_ROLE_TARGET];
  if (!twin->torch) return side;
  return (ob_side_record){.backend = pairing->ref.text,
                          .label = twin->label,
                          .runtime = "PyTorch",
                          .version = twin->info.version,
                          .location = twin->info.location,
                          .builds = 1,
                          .nodes = -1,
                          .delegated = -1,
                          .partitions = -1};
}

static void say_files(ob_buffer *text, const ob_pairing *pairing, size_t partings, ob_doubt first) {
  const ob_record *record = pairing->comparison.record;
  const ob_finding *finding = record->findings;
  ob_buffer_printf(text, "%s and %s ", record->model, pairing->twin.label);
  if (!partings) {
    ob_buffer_printf(text, "%s", first ? first : "agree in every aligned layer");
    return;
  }
  while (!finding->twin_layer) finding++;
  if (partings > 1) ob_buffer_printf(text, "differ in %zu places, and first ", partings);
  ob_buffer_printf(text, "part at op %d (%s), against %s", finding->main_op, finding->op,
                   finding->twin_layer);
}

static void say_outputs(ob_buffer *text, const ob_record *record) {
  double largest = 0, steps = 0;
  bool is_compared = false;
  for (size_t i = 0; i < record->output_count; i++) {
    is_compared |= record->outputs[i].is_compared;
    double *most = record->outputs[i].is_quantised ? &steps : &largest;
    *most = fmax(*most, record->outputs[i].max_abs_diff);
  }
  if (!is_compared) return;
  if (!record->samples_differing) {
    ob_buffer_printf(text, "; the outputs are the same");
    return;
  }
  ob_buffer_printf(text, "; the outputs differ");
  if (largest > 0)
    ob_buffer_printf(text, " by up to %.3g", largest);
  else if (steps > 0)
    ob_buffer_printf(text, " by up to %.0f step%s", steps, ob_plural((size_t)steps));
  if (record->samples_flipped)
    ob_buffer_printf(text, ", and %zu of %zu predictions flip", record->samples_flipped,
                     record->samples);
}

static void say_runtime(ob_buffer *text, const char *label, const char *file, ob_verdict verdict) {
  static const char *const phrases[] = {[OB_VERDICT_FAULT] = "has a defect of its own on",
                                        [OB_VERDICT_FALLBACK] = "ran nothing of",
                                        [OB_VERDICT_INCONCLUSIVE] =
                                            "could not be fully checked on"};
  if (phrases[verdict]) ob_buffer_printf(text, "%s %s %s; ", label, phrases[verdict], file);
}

static ob_verdict worse(ob_verdict a, ob_verdict b) {
  static const int ranks[] = {[OB_VERDICT_ROUNDING] = 1,
                              [OB_VERDICT_INCONCLUSIVE] = 2,
                              [OB_VERDICT_FAULT] = 3,
                              [OB_VERDICT_FALLBACK] = 4};
  return ranks[a] >= ranks[b] ? a : b;
}

void ob_pairing_conclude(ob_pairing *pairing, const ob_record *ref, ob_record *record) {
  ob_comparison *comparison = &pairing->comparison;
  take_outputs(record, comparison->record);
  comparison->record = record;
  record->sides[OB_ROLE_REF] = ref_side(pairing, ref, record->sides[OB_ROLE_REF]);
  record->sides[OB_ROLE_TARGET].builds += comparison->sides[OB_ROLE_TARGET].builds;

  mark_unaligned(pairing);
  ob_doubt first = NULL;
  size_t partings = 0;
  if (pairing->twin.is_quantised &&
      (pairing->regions.parted_samples || output_distance(pairing) > 0))
    doubt_quantised(pairing, &first);
  else if (has_nothing_aligned(pairing))
    doubt(
        pairing, &first, "have no layer in common",
        OB_SAY(comparison, "no layer of %s could be aligned with the model's", pairing->twin.label),
        "check that both come from the same weights, and take the same inputs");
  else
    partings = ob_find_partings(pairing);
  doubt_ops(pairing, false, &first);
  doubt_ops(pairing, true, &first);
  doubt_outputs(pairing, partings, &first);
  note_circumstances(pairing);
  if (ref) take_ref_findings(pairing, ref);
  ob_record_sort(record, comparison->arena);

  ob_buffer text = {0};
  say_runtime(&text, record->sides[OB_ROLE_TARGET].label, record->model, record->verdict);
  if (ref) say_runtime(&text, record->sides[OB_ROLE_REF].label, ref->model, ref->verdict);
  say_files(&text, pairing, partings, first);
  say_outputs(&text, record);
  record->summary = ob_buffer_finish(&text, comparison->arena);
  ob_verdict files = partings                    ? OB_VERDICT_FAULT
                     : first                     ? OB_VERDICT_INCONCLUSIVE
                     : record->samples_differing ? OB_VERDICT_ROUNDING
                                                 : OB_VERDICT_IDENTICAL;
  record->verdict = worse(worse(record->verdict, files), ref ? ref->verdict : files);
  if (record->verdict != OB_VERDICT_ROUNDING) record->evidence = NULL;
}
