// Whether a candidate has the same fault. Its outputs must be wrong, which takes one build to see,
// and then diff must find the same cause in the very files that would be written.
#include <ctype.h>
#include <string.h>

#include "analysis/cause.h"
#include "analysis/reduce/reduction.h"
#include "base/file.h"

// Sizes and indices change from candidate to candidate.
static bool has_same_words(const char *a, const char *b) {
  for (;; a++, b++) {
    while (*a && !isalpha((unsigned char)*a)) a++;
    while (*b && !isalpha((unsigned char)*b)) b++;
    if (*a != *b || !*a) return *a == *b;
  }
}

static bool fails_alike(const ob_reduction *reduction, const ob_sketch *sketch,
                        const ob_error *failure) {
  if (!failure || strcmp(ob_cause_of_failure(failure)->code, reduction->finding->cause) != 0)
    return false;
  // Runtimes quote names, so the same ops under other names fail in other words.
  if (!reduction->best || sketch->context.keeps_names != reduction->best->context.keeps_names)
    return true;
  return has_same_words(failure->message, reduction->evidence.failure->message);
}

static bool is_same_finding(const ob_finding *original, const ob_finding *finding) {
  if (finding->severity != original->severity || finding->side != OB_ROLE_TARGET ||
      !finding->cause || strcmp(finding->cause, original->cause) != 0 ||
      finding->confidence < original->confidence)
    return false;
  const char *rule = original->rules[original->side], *its_rule = finding->rules[OB_ROLE_TARGET];
  if (rule && (!its_rule || strcmp(rule, its_rule) != 0)) return false;
  return original->op_count != 1 || (finding->op && strcmp(finding->op, original->op) == 0);
}

static void no_progress(const char *stage, size_t done, size_t total) {
  (void)stage, (void)done, (void)total;
}

static ob_error *find_again(ob_reduction *reduction, ob_evidence *evidence) {
  const ob_diff_options *given = &reduction->options->diff;
  ob_arena *arena = &evidence->arena;
  const char *workspace = reduction->options->workspace;
  const char *model = ob_arena_format(arena, "%s/model.%s", workspace, evidence->model->format);
  const char *inputs = ob_arena_format(arena, "%s/inputs.npz", workspace);
  bool is_recorded = reduction->backend.dump_path != NULL;
  bool has_inputs = evidence->model->graphs[0].input_count > 0;
  ob_diff_options options = {
      model,
      {is_recorded ? ob_arena_format(arena, "dump:%s", inputs) : reduction->backend.text,
       reduction->reference.text},
      .samples = {&inputs, has_inputs && !is_recorded},
      .max_judged = given->max_judged,
      .threads = given->threads,
      .timeout = given->timeout,
      .verbose = given->verbose,
      .progress = no_progress,
      .skips_switches = true};
  ob_error *error = ob_file_write(model, evidence->model->bytes.data, evidence->model->bytes.size);
  if (!error)
    error =
        ob_case_write_arrays(evidence, OB_RUN_INPUTS | (is_recorded ? OB_RUN_ACTUAL : 0), inputs);
  OB_TRY(error);
  ob_record record;
  OB_TRY(ob_diff(&options, arena, &record));
  reduction->builds += record.sides[OB_ROLE_TARGET].builds;
  // Another fault ahead of it would be what a reader of the case sees.
  size_t count = reduction->best && reduction->finding->severity == OB_SEVERITY_FAULT &&
                         reduction->evidence.is_first_finding
                     ? record.finding_count > 0
                     : record.finding_count;
  for (size_t i = count; i--;) {
    if (!is_same_finding(reduction->finding, &record.findings[i])) continue;
    evidence->finding = &record.findings[i];
    evidence->is_first_finding = i == 0;
  }
  return NULL;
}

static bool depends_on_order(const ob_reduction *reduction) {
  const ob_cause *causes[] = {&ob_cause_stale_output, &ob_cause_state_leak,
                              &ob_cause_nondeterministic, &ob_cause_unknown};
  bool depends = reduction->origin.has_state;
  for (size_t i = 0; i < OB_COUNT(causes); i++)
    depends |= strcmp(reduction->finding->cause, causes[i]->code) == 0;
  return depends;
}

// Most often the worst sample alone will do.
static ob_error *find_in_fewest(ob_reduction *reduction, ob_sketch *sketch, ob_evidence *evidence) {
  ob_run *runs = evidence->runs;
  size_t count = evidence->run_count, worst = evidence->worst_run;
  if (count > 1 && !depends_on_order(reduction)) {
    evidence->runs += worst;
    evidence->run_count = 1;
    OB_TRY(find_again(reduction, evidence));
    if (evidence->finding) {
      sketch->samples += worst;
      sketch->sample_count = 1;
      ob_evidence_weigh(evidence);
      return NULL;
    }
    evidence->runs = runs;
    evidence->run_count = count;
  }
  return find_again(reduction, evidence);
}

// There is only one way to cut a dump, so it stands even where diff needs more of it for a cause.
static bool has_same_fault(const ob_reduction *reduction, const ob_sketch *sketch,
                           const ob_evidence *evidence) {
  if (reduction->backend.dump_path)
    return reduction->is_failure || evidence->wrong || evidence->is_quantised_by_vendor;
  return reduction->is_failure ? fails_alike(reduction, sketch, evidence->failure)
                               : evidence->finding != NULL;
}

bool ob_reduction_try(ob_reduction *reduction, ob_sketch *sketch) {
  if (reduction->error) {
    ob_sketch_destroy(sketch);
    return false;
  }
  reduction->options->diff.progress("reducing", reduction->tries++, 0);
  ob_evidence evidence;
  ob_error *error = ob_evidence_gather(reduction, sketch, &evidence);
  if (!error && !reduction->is_failure && !evidence.failure && evidence.wrong)
    error = find_in_fewest(reduction, sketch, &evidence);
  bool is_same = !error && has_same_fault(reduction, sketch, &evidence);
  if (!reduction->best)
    reduction->failure = evidence.failure
                             ? ob_arena_format(reduction->arena, "%s", evidence.failure->message)
                             : NULL;
  // A lost link, or a runner that was killed from outside, is never the fault.
  reduction->error = ob_backend_interruption(&reduction->backend);
  if (!reduction->error && error && (error->code == OB_ERROR_IO || error->code == OB_ERROR_MISSING))
    reduction->error = error;
  else
    ob_error_destroy(error);
  if (!is_same || reduction->error) {
    ob_evidence_clear(&evidence);
    ob_sketch_destroy(sketch);
    return false;
  }
  ob_evidence_clear(&reduction->evidence);
  reduction->evidence = evidence;
  reduction->best = sketch;
  reduction->error = ob_case_publish(reduction, false);
  return true;
}
