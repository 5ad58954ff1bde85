// `nondeterministic` and `state-leak`: one input, more than one result.
#include "analysis/behaviours/behaviours.h"
#include "analysis/defects/lab.h"

enum { RUNS = 8 };

typedef struct run {
  ob_exhibit exhibit;
  bool is_wrong;
} run;

static bool same_result(const ob_ledger *ledger, const run *a, const run *b) {
  int32_t tensor = ledger->worst.tensor;
  return ob_same_bytes(&a->exhibit.actual[tensor], &b->exhibit.actual[tensor]);
}

// One input, RUNS times in one fresh session, with another input run in between.
static bool run_series(const ob_experiment *model, const ob_ledger *ledger, ob_arena *arena,
                       run *out_series) {
  ob_experiment fresh = ob_experiment_begin(model->comparison, model->side, model->unit);
  bool ran = true;
  for (size_t i = 0; i < RUNS; i++) {
    run *now = &out_series[i];
    ob_exhibit between = model->exhibits[i % ledger->exhibits.count];
    now->exhibit = model->exhibits[0];
    ran = (!i || ob_experiment_run(&fresh, arena, &between)) &&
          ob_experiment_run(&fresh, arena, &now->exhibit) &&
          now->exhibit.actual[ledger->worst.tensor].data;
    if (!ran) break;
    now->is_wrong = i && same_result(ledger, now, now - 1)
                        ? now[-1].is_wrong
                        : ob_experiment_judge(&fresh, &now->exhibit) == OB_STATUS_FAULT;
  }
  ob_experiment_end(&fresh);
  return ran;
}

// Threads can change the last bits of a float from run to run, and so those of a wrong one too.
static bool differ_by_rounding(const ob_experiment *experiment, const ob_ledger *ledger,
                               const ob_exhibit *a, const ob_exhibit *b) {
  int32_t tensor = ledger->worst.tensor;
  if (!ob_dtype_is_float(a->actual[tensor].dtype)) return false;
  ob_case faulty = {ledger->model,
                    experiment->comparison->graph_index,
                    ledger->core,
                    a,
                    1,
                    experiment->side->declared};
  ob_lab lab;
  const ob_scene *scene = ob_lab_open(&lab, &faulty) ? ob_lab_scene(&lab, a) : NULL;
  bool is_like =
      scene && scene->actual == &a->actual[tensor] && ob_scene_is_like(scene, &b->actual[tensor]);
  ob_lab_close(&lab);
  return is_like;
}

static bool are_alike(const ob_experiment *experiment, const ob_ledger *ledger, const run *a,
                      const run *b) {
  return same_result(ledger, a, b) ||
         (a->is_wrong == b->is_wrong &&
          differ_by_rounding(experiment, ledger, &a->exhibit, &b->exhibit));
}

static bool is_ever(const run *series, bool is_wrong) {
  for (size_t i = 0; i < RUNS; i++)
    if (series[i].is_wrong == is_wrong) return true;
  return false;
}

static ob_diagnosis tell_apart(const ob_experiment *experiment, const ob_ledger *ledger,
                               const run *first, ob_arena *arena) {
  ob_diagnosis diagnosis = {&ob_cause_nondeterministic, OB_PROVEN, ob_unit_head(&ledger->unit),
                            "run alone on one input again and again, it gives different results"};
  // What earlier runs leave behind is the same in a second session; chance is not.
  run second[RUNS] = {0};
  bool repeats = run_series(experiment, ledger, arena, second);
  if (!repeats) diagnosis.confidence = OB_LIKELY;
  for (size_t i = 0; repeats && i < RUNS; i++)
    repeats = are_alike(experiment, ledger, &first[i], &second[i]);
  if (!repeats) return diagnosis;
  diagnosis.cause = &ob_cause_state_leak;
  const char *course =
      !first->is_wrong        ? "right on the first run of a fresh session and wrong later"
      : is_ever(first, false) ? "wrong on the first run of a fresh session and right later"
                              : "wrong on every run of a fresh session, and changes";
  diagnosis.mechanism =
      ob_arena_format(experiment->comparison->arena, "it is %s, in the same way each time", course);
  return diagnosis;
}

ob_diagnosis ob_test_repeats(const ob_experiment *experiment, const ob_ledger *ledger,
                             bool *out_is_right_alone) {
  ob_arena arena = {0};
  run series[RUNS] = {0};
  ob_diagnosis diagnosis = {0};
  if (run_series(experiment, ledger, &arena, series)) {
    bool is_wrong = is_ever(series, true), varies = false;
    for (size_t i = 1; is_wrong && !varies && i < RUNS; i++)
      varies = !are_alike(experiment, ledger, &series[0], &series[i]);
    *out_is_right_alone = !is_wrong;
    if (varies) diagnosis = tell_apart(experiment, ledger, series, &arena);
  }
  ob_arena_clear(&arena);
  return diagnosis;
}
