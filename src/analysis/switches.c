#include "analysis/switches.h"

#include <string.h>

#include "analysis/experiment.h"
#include "analysis/findings.h"

enum { MOST_FINDINGS_TRIED = 32 };

bool ob_side_vary(const ob_comparison *comparison, const ob_side *side, const char *key,
                  const char *value, ob_side *out_variant) {
  *out_variant = *side;
  out_variant->builds = 0;
  out_variant->variation = side->variation
                               ? OB_SAY(comparison, "%s,%s=%s", side->variation, key, value)
                               : OB_SAY(comparison, "%s=%s", key, value);
  ob_error *error =
      ob_backend_with_option(comparison->arena, &side->spec, key, value, &out_variant->spec);
  bool is_taken = !error;
  ob_error_destroy(error);
  return is_taken;
}

void ob_side_variant_close(const ob_side *variant, ob_side *side) {
  side->builds += variant->builds;
}

// The worst status of the unit, run alone with that option on the samples that showed the fault.
static ob_status status_with(const ob_comparison *comparison, ob_side *side,
                             const ob_ledger *ledger, const char *key, const char *value) {
  ob_side variant;
  if (!ob_side_vary(comparison, side, key, value, &variant)) return OB_STATUS_UNCHECKED;
  ob_arena arena = {0};
  ob_experiment experiment = ob_experiment_begin(comparison, &variant, &ledger->unit);
  const ob_exhibit *exhibits = ob_exhibits_spread(&ledger->exhibits, &arena);
  ob_status worst = OB_STATUS_EXACT;
  for (size_t i = 0; i < ledger->exhibits.count && worst <= OB_STATUS_ROUNDING; i++) {
    ob_status status = ob_experiment_try(&experiment, &arena, exhibits[i]);
    if (status > worst) worst = status;
  }
  ob_experiment_end(&experiment);
  ob_arena_clear(&arena);
  ob_side_variant_close(&variant, side);
  return worst;
}

// The lowest level at which the unit is wrong, if it is seen to be right at those below.
static const char *const *try_levels(ob_comparison *comparison, ob_side *side,
                                     const ob_ledger *ledger) {
  const ob_backend_levels *levels = &side->spec.levels;
  if (levels->key && !levels->current) return levels->values;
  for (size_t level = 0; levels->key && level <= levels->current; level++) {
    ob_status status = status_with(comparison, side, ledger, levels->key, levels->values[level]);
    if (status > OB_STATUS_ROUNDING)
      return status == OB_STATUS_FAULT ? &levels->values[level] : NULL;
  }
  return NULL;
}

void ob_switches_say_level(const ob_comparison *comparison, const ob_side *side,
                           const char *const *level, ob_finding *finding) {
  const ob_backend_levels *levels = &side->spec.levels;
  bool is_first = level == levels->values;
  finding->lowest_level = *level;
  finding->message =
      OB_SAY(comparison, "%s. The lowest level that shows it is %s=%s%s", finding->message,
             levels->key, *level, is_first ? ", so the optimiser is not to blame" : "");
  if (is_first || finding->cure) return;
  finding->cure = OB_SAY(comparison, "%s=%s", levels->key, level[-1]);
  finding->remedy = OB_SAY(comparison, "run it with %s, at which these ops are right; or %s",
                           finding->cure, finding->remedy);
}

// One test stands for all of a side's findings with that cause.
static const ob_finding *cured_before(const ob_record *record, const ob_finding *finding) {
  for (const ob_finding *other = record->findings; other < finding; other++)
    if (other->is_cured_by_option && other->side == finding->side &&
        strcmp(other->cause, finding->cause) == 0)
      return other;
  return NULL;
}

static bool try_cure(ob_comparison *comparison, ob_side *side, const ob_ledger *ledger,
                     const ob_backend_cure *cure, const char *level, ob_finding *finding) {
  const char *key = side->spec.levels.key;
  ob_side raised;
  if (level && !ob_side_vary(comparison, side, key, level, &raised)) return false;
  ob_status status =
      status_with(comparison, level ? &raised : side, ledger, cure->key, cure->value);
  if (level) ob_side_variant_close(&raised, side);
  if (status > OB_STATUS_ROUNDING) return false;
  finding->is_cured_by_option = true;
  finding->cure = level ? OB_SAY(comparison, "%s=%s,%s=%s", key, level, cure->key, cure->value)
                        : OB_SAY(comparison, "%s=%s", cure->key, cure->value);
  finding->remedy =
      OB_SAY(comparison, "run it with %s, which was seen to cure op %d. In code that is %s",
             finding->cure, finding->main_op, cure->in_code);
  return true;
}

// Some options only steer the optimiser, so they need it switched on.
static void try_cures(ob_comparison *comparison, ob_side *side, const ob_ledger *ledger,
                      ob_finding *finding) {
  const ob_backend_levels *levels = &side->spec.levels;
  const char *top = levels->current + 1 < levels->count ? levels->values[levels->count - 1] : NULL;
  for (const ob_backend_cure *cure = side->spec.cures;
       cure < side->spec.cures + side->spec.cure_count; cure++)
    if (strcmp(cure->cause, finding->cause) == 0 &&
        (try_cure(comparison, side, ledger, cure, NULL, finding) ||
         (top && try_cure(comparison, side, ledger, cure, top, finding))))
      return;
}

void ob_switches_try(ob_comparison *comparison, ob_side *side, const ob_ledger *ledger,
                     ob_finding *finding) {
  const ob_finding *like = cured_before(comparison->record, finding);
  if (like) {
    finding->cure = like->cure;
    finding->remedy = like->remedy;
  }
  if (comparison->options->skips_switches || !side->session || !ledger->exhibits.count ||
      comparison->record->finding_count > MOST_FINDINGS_TRIED)
    return;
  if (!like) try_cures(comparison, side, ledger, finding);
  const char *const *level = try_levels(comparison, side, ledger);
  if (level) ob_switches_say_level(comparison, side, level, finding);
}
