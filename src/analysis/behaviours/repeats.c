// `nondeterministic` and `state-leak`: one input, more than one result.
#include "analysis/behaviours/behaviours.h"

enum { RUNS = 8 };

// The results of one input in one fresh session, with another input run in between.
typedef struct ob_series {
  ob_exhibit runs[RUNS];
  bool is_wrong[RUNS];
} ob_series;

static bool same_result(const ob_ledger *ledger, const ob_exhibit *a, const ob_exhibit *b) {
  return ob_same_bytes(&a->actual[ledger->worst.tensor], &b->actual[ledger->worst.tensor]);
}

static bool run_series(const ob_experiment *model, const ob_ledger *ledger, ob_arena *arena,
                       ob_series *out_series) {
  ob_experiment fresh = ob_experiment_begin(model->comparison, model->side, model->unit);
  bool ran = true;
  for (size_t i = 0; ran && i < RUNS; i++) {
    ob_exhibit *run = &out_series->runs[i],
               between = ledger->exhibits.items[i % ledger->exhibits.count];
    *run = ledger->exhibits.items[0];
    ran = (!i || ob_experiment_run(&fresh, arena, &between)) &&
          ob_experiment_run(&fresh, arena, run) && run->actual[ledger->worst.tensor].data;
    if (!ran) break;
    out_series->is_wrong[i] = i && same_result(ledger, run, run - 1)
                                  ? out_series->is_wrong[i - 1]
                                  : ob_experiment_judge(&fresh, run) == OB_STATUS_FAULT;
  }
  ob_experiment_end(&fresh);
  return ran;
}

static ob_diagnosis tell_apart(const ob_experiment *experiment, const ob_ledger *ledger,
                               const ob_series *first, ob_arena *arena) {
  ob_diagnosis diagnosis = {&ob_cause_nondeterministic, OB_PROVEN, ob_unit_head(&ledger->unit),
                            "run alone on one input again and again, it gives different results"};
  bool is_ever_right = false;
  for (size_t i = 0; i < RUNS; i++) is_ever_right |= !first->is_wrong[i];
  if (!is_ever_right) return diagnosis;
  // What earlier runs leave behind is the same in a second session; chance is not.
  ob_series second = {0};
  bool repeats = run_series(experiment, ledger, arena, &second);
  if (!repeats) diagnosis.confidence = OB_LIKELY;
  for (size_t i = 0; repeats && i < RUNS; i++)
    repeats = same_result(ledger, &first->runs[i], &second.runs[i]);
  if (!repeats) return diagnosis;
  diagnosis.cause = &ob_cause_state_leak;
  diagnosis.mechanism = first->is_wrong[0] ? "it is wrong on the first run of a fresh session and "
                                             "right later, in the same way each time"
                                           : "it is right on the first run of a fresh session and "
                                             "wrong later, in the same way each time";
  return diagnosis;
}

ob_diagnosis ob_test_repeats(const ob_experiment *experiment, const ob_ledger *ledger,
                             bool *out_is_right_alone) {
  ob_arena arena = {0};
  ob_series series = {0};
  ob_diagnosis diagnosis = {0};
  if (run_series(experiment, ledger, &arena, &series)) {
    bool varies = false, is_wrong = false;
    for (size_t i = 0; i < RUNS; i++) {
      varies |= !same_result(ledger, &series.runs[0], &series.runs[i]);
      is_wrong |= series.is_wrong[i];
    }
    *out_is_right_alone = !is_wrong;
    if (varies && is_wrong) diagnosis = tell_apart(experiment, ledger, &series, &arena);
  }
  ob_arena_clear(&arena);
  return diagnosis;
}
