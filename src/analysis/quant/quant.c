// The order of the steps.
#include <math.h>

#include "analysis/quant/weights.h"
#include "formats/model.h"

enum { FEWEST_PROBES = 2, MOST_PROBES = 16 };

static const double PROBE_BUDGET = 2e8;

static ob_error *check_order(const ob_study *study) {
  const ob_subject *real = &study->real, *quantised = &study->quantised;
  if (real->scheme > quantised->scheme)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s is the quantised one of the two", real->path),
                         "swap them: opblame quant FLOAT_MODEL QUANT_MODEL");
  if (real->scheme == OB_SCHEME_INTEGER)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s is quantised too", real->path),
                         "give the float model first");
  if (quantised->scheme == OB_SCHEME_FLOAT)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s is not quantised", quantised->path),
                         "to compare two float models, use opblame diff with --ref-model");
  return NULL;
}

// Aligns on a few samples: more where the model is small, since its tensors then say little.
static ob_error *probe(ob_study *study, ob_arena *scratch) {
  ob_runs runs[MOST_PROBES];
  OB_TRY(ob_study_run(study, 0, scratch, &runs[0]));
  ob_subject_measure(&study->quantised, runs[0].quantised, &study->arena);
  double cost = 1;
  for (size_t n = 0; n < study->quantised.graph->node_count; n++) cost += study->quantised.costs[n];
  size_t samples = study->record->samples;
  size_t count =
      (size_t)fmin((double)samples, fmin(MOST_PROBES, fmax(FEWEST_PROBES, PROBE_BUDGET / cost)));
  for (size_t i = 1; i < count; i++)
    OB_TRY(ob_study_run(study, i * samples / count, scratch, &runs[i]));
  OB_TRY(ob_study_align(study, runs, count));
  ob_study_plan_layers(study);
  study->is_stranger = study->is_stranger && !ob_weights_are_kin(study);
  ob_study_plan_outputs(study, &runs[0]);
  ob_relaxed_prepare(&study->relaxed, &study->quantised, runs[0].quantised, &study->arena);
  return ob_study_open_labels(study, &runs[0]);
}

static ob_error *run_steps(ob_study *study, ob_model **models) {
  const ob_quant_options *options = study->options;
  ob_subject *subjects[OB_ROLES] = {&study->quantised, &study->real};
  for (size_t role = OB_ROLES; role-- > 0;) {
    size_t graph;
    OB_TRY(ob_model_open(options->models[role], &models[role]));
    OB_TRY(ob_model_pick_graph(models[role], options->signature, &graph));
    OB_TRY(ob_subject_prepare(subjects[role], options->models[role], models[role], graph,
                              &study->arena));
  }
  OB_TRY(check_order(study));
  OB_TRY(ob_study_open_inputs(study));
  ob_arena scratch = {0};
  ob_error *error = probe(study, &scratch);
  ob_arena_clear(&scratch);
  OB_TRY(error);
  OB_TRY(ob_study_measure(study));
  if (!study->is_stranger) {
    OB_TRY(ob_study_diagnose(study));
    OB_TRY(ob_study_rank(study));
  }
  ob_study_find_islands(study);
  ob_study_conclude(study);
  return options->inspect ? options->inspect(study, options->context) : NULL;
}

ob_error *ob_quant_study(const ob_quant_options *options, ob_arena *arena,
                         ob_quant_record *out_record) {
  *out_record = (ob_quant_record){{options->models[0], options->models[1]}};
  ob_study study = {options, .report = arena, .record = out_record};
  ob_model *models[OB_ROLES] = {0};
  ob_error *error = run_steps(&study, models);
  options->progress(NULL, 0, 0);
  ob_subject_close(&study.relaxed.loose);
  ob_subject_close(&study.quantised);
  ob_subject_close(&study.real);
  for (ob_role role = 0; role < OB_ROLES; role++) {
    ob_samples_close(study.samples[role]);
    ob_model_close(models[role]);
  }
  ob_buffer_clear(&study.findings);
  ob_arena_clear(&study.arena);
  return error;
}
