#include "analysis/summary.h"

#include <math.h>

#include "analysis/findings.h"
#include "base/text.h"

// How many times further off than any judged sample an unjudged one may be.
enum { OUTLIER_FACTOR = 16 };

// A replay proves nothing if it misses even samples that were judged sound, as it does where a
// result is partly unspecified or looking changes it.
static bool replay_is_telling(const ob_comparison *comparison) {
  for (size_t i = 0; i < comparison->record->samples; i++) {
    const ob_screened *screened = &comparison->screened[i];
    if (screened->is_unreproduced && screened->is_judged && !screened->came_out_anew) return false;
  }
  return true;
}

size_t ob_unexplained_samples(const ob_comparison *comparison) {
  const ob_record *record = comparison->record;
  bool is_telling = replay_is_telling(comparison), covers_both = is_telling;
  for (ob_role role = 0; role < OB_ROLES; role++)
    covers_both &= record->sides[role].replayed || !comparison->sides[role].judge;
  size_t count = 0;
  for (const ob_screened *sample = comparison->screened;
       sample < comparison->screened + record->samples; sample++) {
    bool is_outlier =
        !covers_both && sample->distance > OUTLIER_FACTOR * comparison->furthest_judged;
    count += (!sample->is_judged || sample->came_out_anew) &&
             (is_outlier || (is_telling && sample->is_unreproduced));
  }
  return count;
}

static size_t count_ops(const ob_record *record, ob_status status) {
  size_t count = 0;
  for (size_t n = 0; n < record->op_count; n++) count += record->ops[n].status == status;
  return count;
}

// ", by up to 3 steps". Steps and real values can't be compared, so both may be told.
static void say_size(ob_buffer *text, const ob_record *record) {
  double steps = 0, real = 0;
  bool non_finite = false;
  for (const ob_output_record *output = record->outputs;
       output < record->outputs + record->output_count; output++) {
    double *largest = output->is_quantised ? &steps : &real;
    *largest = fmax(*largest, output->max_abs_diff);
    non_finite |= output->samples_non_finite > 0;
  }
  if (steps > 0) ob_buffer_printf(text, ", by up to %.0f step%s", steps, steps == 1 ? "" : "s");
  if (real > 0) ob_buffer_printf(text, steps > 0 ? " and %.3g" : ", by up to %.3g", real);
  if (non_finite) ob_buffer_printf(text, ", with NaN or infinity");
  if (record->samples_flipped)
    ob_buffer_printf(text, "; %zu prediction%s flip%s", record->samples_flipped,
                     ob_plural(record->samples_flipped), record->samples_flipped == 1 ? "s" : "");
}

static void say_outputs(ob_buffer *text, const ob_record *record) {
  bool is_compared = false;
  for (size_t i = 0; i < record->output_count; i++) is_compared |= record->outputs[i].is_compared;
  ob_buffer_printf(text, "%s and %s ", record->sides[OB_ROLE_TARGET].label,
                   record->sides[OB_ROLE_REF].label);
  if (!is_compared) {
    ob_buffer_printf(text, "have no outputs to compare");
  } else if (record->samples_differing) {
    ob_buffer_printf(text, "differ on %zu of %zu sample%s", record->samples_differing,
                     record->samples, ob_plural(record->samples));
    say_size(text, record);
  } else {
    ob_buffer_printf(text, "give the same outputs on %s%zu sample%s",
                     record->samples > 1 ? "all " : "", record->samples,
                     ob_plural(record->samples));
  }
}

static const char *headline(ob_comparison *comparison) {
  const ob_record *record = comparison->record;
  const char *first_label =
      record->finding_count ? record->sides[record->findings[0].side].label : "";
  if (comparison->failure) {
    const ob_unit *culprit = &comparison->sides[comparison->failed_side].culprit;
    return OB_SAY(
        comparison, "%s fails to %s the model%s%s", record->sides[comparison->failed_side].label,
        comparison->failed_sample == SIZE_MAX ? "build" : "run", culprit->node_count ? ", at " : "",
        culprit->node_count ? ob_ops_text(comparison->arena, culprit->nodes, culprit->node_count)
                            : "");
  }
  if (record->verdict == OB_VERDICT_FALLBACK) {
    ob_role role = record->sides[OB_ROLE_TARGET].delegated == 0 ? OB_ROLE_TARGET : OB_ROLE_REF;
    return OB_SAY(comparison, "%s ran nothing; the CPU did the work", record->sides[role].label);
  }
  ob_buffer text = {0};
  size_t faults = ob_record_count(record, OB_SEVERITY_FAULT),
         unchecked = count_ops(record, OB_STATUS_UNCHECKED);
  if (faults && record->findings[0].is_about_input)
    ob_buffer_printf(&text, "%s was made from other input values; ", first_label);
  else if (faults && !record->findings[0].op_count)
    ob_buffer_printf(&text, "%s gives a wrong output; ", first_label);
  else if (faults == 1)
    ob_buffer_printf(
        &text, "%s is wrong in %s; ", first_label,
        ob_ops_text(comparison->arena, record->findings[0].ops, record->findings[0].op_count));
  else if (faults)
    ob_buffer_printf(&text, "%zu faults, the first in op %d on %s; ", faults,
                     record->findings[0].main_op, first_label);
  else if (unchecked)
    ob_buffer_printf(&text, "%zu of %zu op%s could not be checked; ", unchecked, record->op_count,
                     ob_plural(record->op_count));
  else if (record->sides[OB_ROLE_TARGET].alignment.gaps ||
           record->sides[OB_ROLE_REF].alignment.gaps)
    ob_buffer_printf(&text, "not every layer of the dump could be checked; ");
  say_outputs(&text, record);
  if (record->verdict == OB_VERDICT_ROUNDING)
    ob_buffer_printf(&text, record->samples_differing
                                ? "; no defect"
                                : ", though some ops round differently; no defect");
  if (record->verdict <= OB_VERDICT_ROUNDING &&
      (ob_alignment_has_fitted_steps(&record->sides[OB_ROLE_TARGET].alignment) ||
       ob_alignment_has_fitted_steps(&record->sides[OB_ROLE_REF].alignment)))
    ob_buffer_printf(&text, ", but gains and offsets were not checked: the dump states no scales");
  return ob_buffer_finish(&text, comparison->arena);
}

static const char *evidence(ob_comparison *comparison) {
  const ob_record *record = comparison->record;
  const ob_side_record *target = &record->sides[OB_ROLE_TARGET], *ref = &record->sides[OB_ROLE_REF];
  if (record->verdict != OB_VERDICT_ROUNDING) return NULL;
  if (target->replayed && target->reproduced == target->replayed &&
      ref->reproduced == target->replayed)
    return OB_SAY(comparison, "these rules reproduce all %zu outputs of both sides, byte for byte",
                  target->replayed);
  ob_buffer text = {0};
  for (ob_role role = 0; role < OB_ROLES; role++) {
    const ob_side_record *side = &record->sides[role];
    if (!comparison->sides[role].judge) continue;
    if (text.size) ob_buffer_printf(&text, "; ");
    if (side->replayed) {
      ob_buffer_printf(&text, "these rules reproduce %zu of %zu outputs of %s byte for byte",
                       side->reproduced, side->replayed, side->label);
      continue;
    }
    double used = 0;
    for (size_t n = 0; n < record->op_count; n++)
      if (!record->ops[n].sides[role].fit_count)
        used = fmax(used, record->ops[n].sides[role].allowance_used);
    ob_buffer_printf(&text, "on its own inputs, every op of %s is within its bound", side->label);
    if (used > 0 && used <= 1)
      ob_buffer_printf(&text, " (the closest takes %.0f%% of it)", ceil(100 * used));
  }
  return ob_buffer_finish(&text, comparison->arena);
}

static const char *coverage(ob_comparison *comparison) {
  const ob_record *record = comparison->record;
  ob_buffer text = {0};
  ob_buffer_printf(&text, "%zu of %zu op%s, on ",
                   record->op_count - count_ops(record, OB_STATUS_UNCHECKED), record->op_count,
                   ob_plural(record->op_count));
  if (record->samples_judged >= record->samples || !record->samples_judged)
    ob_buffer_printf(&text, "%zu sample%s", record->samples_judged,
                     ob_plural(record->samples_judged));
  else
    ob_buffer_printf(&text,
                     comparison->has_state ? "the first %zu of %zu samples"
                                           : "%zu of %zu samples, the worst among them",
                     record->samples_judged, record->samples);
  if (comparison->has_state && record->samples > 1)
    ob_buffer_printf(&text, ", run as one sequence because the model has state");
  return ob_buffer_finish(&text, comparison->arena);
}

void ob_summarise(ob_comparison *comparison) {
  ob_record *record = comparison->record;
  const ob_error *gap = comparison->sides[OB_ROLE_REF].gap;
  if (gap && !count_ops(record, OB_STATUS_UNCHECKED))
    ob_add_note(comparison, OB_ROLE_REF,
                OB_SAY(comparison, "the oracle could not run the whole model: %s", gap->message),
                "compare with a runtime instead, such as --ref litert:ref");
  size_t unexplained = ob_unexplained_samples(comparison);
  if (unexplained && record->verdict == OB_VERDICT_INCONCLUSIVE)
    ob_add_note(
        comparison, OB_ROLE_TARGET,
        OB_SAY(comparison, "the outputs of %zu sample%s are unlike the others, and were not judged",
               unexplained, ob_plural(unexplained)),
        comparison->sides[OB_ROLE_TARGET].repeats_differ ||
                comparison->sides[OB_ROLE_REF].repeats_differ
            ? "a second run gave other outputs; try one thread, or at most 32 samples at a time"
            : "raise --max-judged");
  record->summary = headline(comparison);
  record->evidence = evidence(comparison);
  record->coverage = coverage(comparison);
}
