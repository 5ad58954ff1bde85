// From the first diff to the written model.
#include "analysis/fix/repair.h"
#include "backend/scratch.h"

static ob_error *begin(ob_repair *repair) {
  const ob_diff_options *given = &repair->options->diff;
  ob_stage *original = &repair->original;
  OB_TRY(ob_backend_parse(repair->arena, given->backends[OB_ROLE_TARGET], &repair->spec));
  if (repair->spec.dump_path)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "a dump can't run a new model"),
                         "name a backend that runs it; opblame backends lists them");
  OB_TRY(ob_model_open(given->model, &original->model));
  OB_TRY(ob_check_model_path(original->model, repair->options->output, repair->arena));
  OB_TRY(ob_model_pick_graph(original->model, given->signature, &repair->graph));
  OB_TRY(ob_diff(given, repair->arena, &original->diff));
  size_t count = original->model->graphs[repair->graph].node_count;
  int32_t *origins = OB_NEW(repair->arena, int32_t, count);
  for (size_t n = 0; n < count; n++) origins[n] = (int32_t)n;
  original->origins = origins;
  repair->current = *original;
  repair->record->before = original->diff;
  repair->record->builds = original->diff.sides[OB_ROLE_TARGET].builds;
  ob_sample_options samples = given->samples;
  samples.keeps_stored_shapes = repair->spec.has_fixed_shapes;
  OB_TRY(ob_samples_open(original->model, repair->graph, &samples, &repair->samples));
  return ob_trials_open(original->model, repair->graph, repair->samples, repair->arena,
                        &repair->trials);
}

// Why the latest model can't be written, or NULL.
static const char *final_objection(ob_repair *repair) {
  const char *objection = ob_repair_objection(repair, &repair->current);
  if (objection || repair->current.model == repair->original.model) return objection;
  ob_error *error = ob_trials_measure(&repair->trials, repair->original.model,
                                      repair->current.model, &repair->record->distance);
  if (error) objection = ob_arena_format(repair->arena, "%s", error->message);
  ob_error_destroy(error);
  return objection;
}

static void conclude(ob_repair *repair, const char *objection) {
  ob_fix_record *record = repair->record;
  const char *label = repair->spec.label;
  const ob_fix_setting *last =
      record->setting_count ? &record->settings[record->setting_count - 1] : NULL;
  if (record->written) {
    record->outcome = OB_FIX_FIXED;
    record->summary =
        ob_arena_format(repair->arena, "wrote %s, which %s gets right", record->written, label);
  } else if (!objection) {
    record->outcome = OB_FIX_NOT_NEEDED;
    record->summary =
        ob_arena_format(repair->arena, "diff finds no fault on %s%s, so nothing was written", label,
                        repair->attempts.size ? ", and no rewrite delegates more" : "");
  } else if (last && !last->objection) {
    record->outcome = OB_FIX_SETTING_ONLY;
    record->summary =
        ob_arena_format(repair->arena, "the model is right with %s. Nothing was written, since %s",
                        last->option, objection);
  } else {
    record->outcome = OB_FIX_NOT_FIXED;
    record->summary = ob_arena_format(
        repair->arena, "nothing was written, since %s%s", objection,
        repair->attempts.size || record->is_out_of_time ? "" : ". No rewrite is known for it");
  }
  record->attempt_count = repair->attempts.size / sizeof *record->attempts;
  record->attempts = ob_arena_copy(repair->arena, repair->attempts.data, repair->attempts.size);
}

static ob_error *repair_model(ob_repair *repair) {
  ob_fix_record *record = repair->record;
  OB_TRY(begin(repair));
  OB_TRY(ob_repair_faults(repair));
  OB_TRY(ob_repair_placement(repair));
  const char *objection = final_objection(repair);
  bool is_fixed = !objection && repair->current.model != repair->original.model;
  bool is_faulty = repair->original.diff.verdict == OB_VERDICT_FAULT, has_setting = false;
  if (is_faulty) OB_TRY(ob_repair_try_settings(repair, &has_setting));
  if (is_faulty && !has_setting && !is_fixed) OB_TRY(ob_repair_try_cpu(repair));
  if (is_fixed || record->setting_count)
    record->latency_before = ob_repair_latency(repair, &repair->spec, repair->original.model);
  if (is_fixed)
    record->latency_after = ob_repair_latency(repair, &repair->spec, repair->current.model);
  OB_TRY(ob_backend_interruption(&repair->spec));
  if (is_fixed) {
    OB_TRY(ob_write_model(repair->current.model, repair->options->output, repair->arena));
    record->written = repair->options->output;
    record->after = repair->current.diff;
  }
  conclude(repair, objection);
  return NULL;
}

ob_error *ob_fix(const ob_fix_options *options, ob_arena *arena, ob_fix_record *out_record) {
  *out_record = (ob_fix_record){.latency_before = -1, .latency_after = -1};
  ob_repair repair = {options, arena, out_record};
  ob_repair_start_clock(&repair);
  ob_error *error = repair_model(&repair);
  options->diff.progress(NULL, 0, 0);
  if (repair.scratch) ob_scratch_remove(repair.scratch);
  ob_buffer_clear(&repair.attempts);
  ob_arena_take(arena, &repair.current.arena);
  ob_samples_close(repair.samples);
  if (repair.current.model != repair.original.model) ob_model_close(repair.current.model);
  ob_model_close(repair.original.model);
  return error;
}
