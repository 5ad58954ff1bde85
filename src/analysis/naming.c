#include "analysis/naming.h"

#include "analysis/behaviours/behaviours.h"
#include "analysis/excuses.h"
#include "analysis/vendor/vendor.h"

static ob_diagnosis diagnose_kernel(ob_experiment *experiment, const ob_ledger *ledger,
                                    const ob_profile *profile) {
  const ob_comparison *comparison = experiment->comparison;
  if (ledger->layer)
    return ob_vendor_diagnose(ledger->vendor, ledger->layer, experiment->exhibits,
                              ledger->exhibits.count, comparison->arena);
  ob_case faulty = {
      .model = ledger->model,
      .graph = comparison->graph_index,
      .unit = ledger->core,
      .exhibits = experiment->exhibits,
      .exhibit_count = ledger->exhibits.count,
      .declared = experiment->side->declared,
      .profile = profile,
      .probe = experiment->has_failed ? NULL : ob_experiment_run,
      .probe_context = experiment,
  };
  // Half floats have about as few digits as printed ones, near zero too.
  const ob_judge *judge = experiment->side->judge;
  if (!faulty.declared && judge && ob_is_printed(&judge->printing)) faulty.declared = &ob_fp16;
  return ob_diagnose(&faulty, comparison->arena);
}

static void keep_surer(ob_diagnosis *best, ob_diagnosis other) {
  if (other.cause && (!best->cause || other.confidence > best->confidence)) *best = other;
}

static bool is_open(const ob_diagnosis *diagnosis) {
  return !diagnosis->cause || diagnosis->confidence != OB_PROVEN;
}

// A kernel that reads only what never changes, such as padding, repeats itself as well.
static ob_diagnosis test_staleness(ob_experiment *experiment, const ob_judge *judge,
                                   const ob_ledger *ledger, const ob_profile *profile) {
  ob_diagnosis stale = ob_test_stale_output(experiment, judge, ledger);
  if (is_open(&stale) || judge == experiment->side->shared || ledger->has_wrong_shape) return stale;
  ob_diagnosis kernel = diagnose_kernel(experiment, ledger, profile);
  return is_open(&kernel) || kernel.holds_old_values ? stale : kernel;
}

ob_naming ob_name_fault(const ob_comparison *comparison, ob_side *side, const ob_judge *judge,
                        const ob_ledger *ledger, const ob_profile *profile) {
  if (!ledger->exhibits.count) return (ob_naming){0};
  ob_experiment experiment = ob_experiment_begin(comparison, side, &ledger->unit);
  ob_arena scratch = {0};
  experiment.exhibits = ob_exhibits_spread(&ledger->exhibits, &scratch);
  ob_naming naming = {0};
  ob_diagnosis *best = &naming.diagnosis;
  if (ledger->faulty_samples) *best = ob_test_output_order(&experiment, judge, ledger);
  if (is_open(best)) keep_surer(best, test_staleness(&experiment, judge, ledger, profile));
  if (!ledger->has_wrong_shape) {
    // What earlier runs leave behind can look like a kernel's defect, so where runs are known to
    // differ, repeats come first.
    bool can_repeat = ledger->faulty_samples > 0,
         may_be_our_doing = judge == side->judge &&
                            (side->whole || ob_may_be_border_rounding(comparison, side, ledger));
    if (can_repeat && side->repeats_differ && is_open(best)) {
      keep_surer(best, ob_test_repeats(&experiment, ledger, &naming.is_right_alone));
      can_repeat = false;
    }
    if (is_open(best)) keep_surer(best, diagnose_kernel(&experiment, ledger, profile));
    if (can_repeat && (is_open(best) || may_be_our_doing))
      keep_surer(best, ob_test_repeats(&experiment, ledger, &naming.is_right_alone));
  }
  ob_experiment_end(&experiment);
  ob_arena_clear(&scratch);
  return naming;
}
