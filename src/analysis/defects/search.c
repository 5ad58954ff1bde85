// Gives every cause its turn on every op of a faulty unit, and names the best of what fits.
#include <float.h>
#include <stdlib.h>

#include "analysis/defects/causes/table.h"
#include "analysis/defects/probe.h"
#include "base/text.h"

enum { FEW_VALUES = 32, FEWEST_COMPARISONS = 2 };

// From the head backward, because an op costs more to try the more ops follow it.
static void search(ob_inquiry *inquiry) {
  const ob_unit *unit = &inquiry->lab.faulty->unit;
  for (size_t member = unit->node_count; member-- > 0 && !ob_inquiry_is_spent(inquiry);) {
    // Weights that are unpacked wrongly are the last thing to suspect.
    bool is_decoder = inquiry->lab.decoders[unit->nodes[member]] && member + 1 < unit->node_count;
    if (is_decoder && inquiry->candidate_count) continue;
    ob_arena scratch = {0};
    ob_site site = ob_lab_site(&inquiry->lab, inquiry->scenes[0], member, &scratch);
    inquiry->member = member;
    bool is_suspect = ob_shape_count(&site.shape) && (!is_decoder || site.inputs[0].quant.count);
    for (size_t i = 0; is_suspect && i < ob_defect_count(); i++) {
      inquiry->defect = ob_defects[i];
      if (!ob_inquiry_is_spent(inquiry)) ob_defects[i]->propose(inquiry, &site);
    }
    ob_arena_clear(&scratch);
  }
}

static ob_confidence confidence_of(const ob_candidate *candidate) {
  return candidate->is_refuted ? OB_UNKNOWN
                               : ob_evidence_confidence(&candidate->evidence, &candidate->guess);
}

static size_t place_of(const ob_defect *defect) {
  size_t place = 0;
  while (ob_defects[place] != defect) place++;
  return place;
}

// A hypothesis whose rules all miss a byte loses to one that has them all.
static bool is_outdone(const ob_candidate *candidate, const ob_candidate *by) {
  return candidate->evidence.misses_bytes && by->evidence.is_exact && !by->guess.is_signature;
}

static bool is_better(const ob_candidate *a, const ob_candidate *b) {
  if (is_outdone(a, b) || is_outdone(b, a)) return is_outdone(b, a);
  if (a->guess.is_signature != b->guess.is_signature) {
    // A signature of a specific cause says more than the bare sight of NaN.
    const ob_candidate *other = a->guess.is_signature ? b : a;
    return a->guess.is_signature == (other->guess.is_observation && other->defect->yields);
  }
  if (a->guess.is_far_fetched != b->guess.is_far_fetched) return b->guess.is_far_fetched;
  if (a->defect->yields != b->defect->yields) return b->defect->yields;
  if (a->guess.is_fitted != b->guess.is_fitted) return b->guess.is_fitted;
  if (a->defect != b->defect) return place_of(a->defect) < place_of(b->defect);
  return confidence_of(a) > confidence_of(b);
}

static const ob_candidate *best_of(const ob_inquiry *inquiry) {
  const ob_candidate *best = NULL;
  for (size_t i = 0; i < inquiry->candidate_count; i++) {
    const ob_candidate *candidate = &inquiry->candidates[i];
    if (confidence_of(candidate) != OB_UNKNOWN && (!best || is_better(candidate, best)))
      best = candidate;
  }
  return best;
}

static bool is_rival(const ob_candidate *candidate, const ob_candidate *best) {
  return candidate->defect != best->defect && confidence_of(candidate) != OB_UNKNOWN &&
         !is_outdone(candidate, best) && !candidate->guess.is_signature;
}

static ob_confidence own_confidence(const ob_inquiry *inquiry, const ob_candidate *best) {
  // The bare sight of NaN does not prove that it has no more specific cause.
  bool is_last_resort = best->guess.is_observation && best->defect->yields;
  for (size_t i = 0; i < inquiry->candidate_count; i++) {
    const ob_candidate *other = &inquiry->candidates[i];
    bool is_specific = !other->defect->yields && !other->guess.is_fitted;
    if (!other->is_refuted && (other->guess.voids_proof || (is_last_resort && is_specific)))
      return OB_LIKELY;
  }
  return confidence_of(best);
}

// Hypotheses that no input tells apart are two names for one defect.
static bool is_other_function(ob_inquiry *inquiry, const ob_candidate *a, const ob_candidate *b) {
  for (unsigned round = 0; round < OB_MAX_PROBES; round++) {
    if (round >= FEWEST_COMPARISONS && ob_inquiry_is_spent(inquiry)) break;
    if (ob_probe_separates(inquiry, round, a, b)) return true;
  }
  return false;
}

// Whether another cause fits as well, and would give other values on another input. A cause that
// yields is worth a probe, but it casts no doubt. Nor does a fitted hypothesis on a plain one,
// which it can be bent to imitate.
static bool is_tied(ob_inquiry *inquiry, const ob_candidate *best, bool counts_yielding) {
  for (size_t i = 0; i < inquiry->candidate_count; i++) {
    const ob_candidate *other = &inquiry->candidates[i];
    bool yields = (other->defect->yields && !best->defect->yields) ||
                  (other->guess.is_fitted && !best->guess.is_fitted);
    if (is_rival(other, best) && !(yields && other->guess.is_observation) &&
        (counts_yielding || (!yields && confidence_of(other) == OB_PROVEN)) &&
        is_other_function(inquiry, best, other))
      return true;
  }
  return false;
}

static bool needs_probe(ob_inquiry *inquiry) {
  if (!inquiry->lab.faulty->probe) return false;
  const ob_candidate *best = best_of(inquiry);
  if (!best || own_confidence(inquiry, best) != OB_PROVEN) return inquiry->candidate_count > 0;
  return is_tied(inquiry, best, true);
}

static const char *describe(const ob_inquiry *inquiry, const ob_candidate *best, ob_arena *arena) {
  const ob_lab *lab = &inquiry->lab;
  const ob_unit *unit = &lab->faulty->unit;
  size_t ops = 0;
  for (size_t i = 0; i < unit->node_count; i++) ops += !lab->decoders[unit->nodes[i]];
  ob_buffer text = {0};
  int32_t node = unit->nodes[best->member];
  if (ops > 1) ob_buffer_printf(&text, "op %d (%s) ", node, lab->graph->nodes[node].op);
  ob_buffer_printf(&text, "%s", best->mechanism);
  const ob_evidence *evidence = &best->evidence;
  if (!best->guess.is_signature && !best->guess.is_observation)
    ob_buffer_printf(&text, " (that gives %zu value%s %s%s%s)", evidence->values,
                     ob_plural(evidence->values),
                     evidence->is_exact ? "byte for byte" : "to within rounding",
                     evidence->is_exact && evidence->rule ? ", if it " : "",
                     evidence->is_exact && evidence->rule ? evidence->rule : "");
  return ob_buffer_finish(&text, arena);
}

static ob_residue residue_of(ob_inquiry *inquiry, const ob_candidate *best, ob_arena *arena) {
  if (best->guess.is_signature || best->guess.is_observation) return (ob_residue){0};
  ob_lab *lab = &inquiry->lab;
  ob_scene scene = *inquiry->scenes[0];
  scene.best_forecast = OB_NEW(&lab->arena, ob_interval, scene.count);
  double work = lab->work;
  bool fits = ob_evidence_for(lab, &scene, best->member, &best->guess).fits;
  lab->work = work;
  if (!fits) return (ob_residue){0};
  bool is_integer = !ob_dtype_is_float(scene.actual->dtype);
  float *values = OB_NEW(arena, float, scene.count);
  for (size_t i = 0; i < scene.count; i++) {
    ob_interval forecast = scene.best_forecast[i];
    double left = ob_array_real(scene.actual, i) - forecast.centre;
    if (ob_miss(forecast, scene.actual, i) <= (is_integer ? 0.5 : 0)) left = 0;
    values[i] = isinf(forecast.radius) || !(fabs(left) <= FLT_MAX)
                    ? NAN
                    : (float)(is_integer ? round(left) : left);
  }
  const ob_node *head = &lab->graph->nodes[ob_unit_head(&lab->faulty->unit)];
  return (ob_residue){values, scene.count, head->outputs[lab->target], is_integer};
}

static ob_diagnosis conclude(ob_inquiry *inquiry, bool is_complete, ob_arena *arena) {
  const ob_candidate *best = best_of(inquiry);
  if (!best) return (ob_diagnosis){0};
  ob_diagnosis diagnosis = {&best->defect->cause, own_confidence(inquiry, best),
                            inquiry->lab.faulty->unit.nodes[best->member],
                            describe(inquiry, best, arena),
                            OB_NEW(arena, const char *, ob_defect_count())};
  diagnosis.holds_old_values = best->guess.holds_old_values;
  diagnosis.residue = residue_of(inquiry, best, arena);
  if (diagnosis.confidence == OB_PROVEN && is_tied(inquiry, best, false)) {
    diagnosis.confidence = OB_LIKELY;
    diagnosis.mechanism = ob_arena_format(
        arena, "%s; another cause fits these inputs as well, and more varied ones would tell",
        diagnosis.mechanism);
  }
  diagnosis.is_one_op =
      is_complete && diagnosis.confidence == OB_PROVEN && !best->guess.is_observation;
  for (size_t i = 0; i < inquiry->candidate_count; i++) {
    const ob_candidate *other = &inquiry->candidates[i];
    if (other->member != best->member && confidence_of(other) != OB_UNKNOWN &&
        !is_outdone(other, best) && !other->guess.is_observation && !other->guess.is_signature)
      diagnosis.is_one_op = false;
  }
  for (size_t d = 0; d < ob_defect_count(); d++) {
    bool fits = false;
    for (size_t i = 0; i < inquiry->candidate_count; i++)
      fits |=
          inquiry->candidates[i].defect == ob_defects[d] && is_rival(&inquiry->candidates[i], best);
    if (fits) diagnosis.also_fits[diagnosis.also_fits_count++] = ob_defects[d]->cause.code;
  }
  return diagnosis;
}

static ob_diagnosis investigate(ob_inquiry *inquiry, ob_arena *arena) {
  inquiry->candidate_count = 0;
  search(inquiry);
  bool is_complete = !ob_inquiry_is_spent(inquiry);
  bool can_probe = needs_probe(inquiry) && ob_probe_shows_fault(inquiry);
  for (unsigned round = 0; can_probe && round < OB_MAX_PROBES && needs_probe(inquiry); round++) {
    ob_probe_candidates(inquiry, round);
    can_probe = !ob_inquiry_is_spent(inquiry);
  }
  return conclude(inquiry, is_complete, arena);
}

// A few values don't settle a fitted parameter, but more inputs may.
static bool gets_more_values(ob_inquiry *inquiry) {
  return inquiry->scenes[0]->count < FEW_VALUES && !ob_inquiry_is_spent(inquiry) &&
         ob_probe_shows_fault(inquiry) && ob_probe_more_scenes(inquiry);
}

ob_diagnosis ob_diagnose(const ob_case *faulty, ob_arena *arena) {
  ob_inquiry *inquiry = ob_alloc(1, sizeof *inquiry);
  ob_diagnosis diagnosis = {0};
  if (ob_inquiry_open(inquiry, faulty)) {
    diagnosis = investigate(inquiry, arena);
    if (diagnosis.confidence != OB_PROVEN && gets_more_values(inquiry)) {
      ob_diagnosis second = investigate(inquiry, arena);
      if (second.confidence > diagnosis.confidence) diagnosis = second;
    }
  }
  ob_lab_close(&inquiry->lab);
  free(inquiry);
  return diagnosis;
}
