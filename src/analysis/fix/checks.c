// What a model is held to on the backend.
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "analysis/cause.h"
#include "analysis/fix/repair.h"
#include "analysis/fix/rewrites/table.h"
#include "analysis/place/rules/demand.h"
#include "analysis/survey/timing.h"
#include "backend/scratch.h"
#include "base/clock.h"

enum { WARMUP_RUNS = 2, FEWEST_RUNS = 3, MOST_RUNS = 50, TIMED_MS = 500 };

void ob_repair_start_clock(ob_repair *repair) {
  repair->deadline = ob_clock_seconds() + repair->options->budget;
}

bool ob_repair_has_time(ob_repair *repair) {
  repair->record->is_out_of_time |= ob_clock_seconds() > repair->deadline;
  return !repair->record->is_out_of_time;
}

bool ob_finding_is_fault(const ob_finding *finding) {
  return finding->severity == OB_SEVERITY_FAULT && finding->cause;
}

const ob_finding *ob_first_fault(const ob_record *diff) {
  for (size_t i = 0; i < diff->finding_count; i++)
    if (ob_finding_is_fault(&diff->findings[i])) return &diff->findings[i];
  return NULL;
}

ob_error *ob_repair_scratch_path(ob_repair *repair, const char *name, const char **out_path) {
  if (!repair->scratch) repair->scratch = ob_scratch_create(repair->arena);
  if (!repair->scratch)
    return ob_error_hint(ob_fail(OB_ERROR_IO, "can't make a temporary folder: %s", strerror(errno)),
                         "set TMPDIR to a folder that can be written");
  *out_path = ob_arena_format(repair->arena, "%s/%s", repair->scratch, name);
  return NULL;
}

// A candidate is checked as the very file that the user would get.
static ob_error *write_candidate(ob_repair *repair, const ob_model *model, const char **out_path) {
  OB_TRY(ob_repair_scratch_path(
      repair, ob_arena_format(repair->arena, "candidate.%s", model->format), out_path));
  return ob_write_model(model, *out_path, repair->arena);
}

ob_error *ob_repair_diff(ob_repair *repair, const ob_model *model, const char *backend,
                         const ob_sample_options *samples, ob_arena *arena, ob_record *out_diff,
                         const char **out_objection) {
  ob_diff_options options = repair->options->diff;
  options.backends[OB_ROLE_TARGET] = backend;
  if (samples)
    options.samples = *samples;
  else if (model)
    OB_TRY(ob_repair_same_samples(repair, &options.samples));
  if (model) OB_TRY(write_candidate(repair, model, &options.model));
  ob_error *error = ob_diff(&options, arena, out_diff);
  repair->record->builds += error ? 1 : out_diff->sides[OB_ROLE_TARGET].builds;
  if (error && error->code == OB_ERROR_IO) return error;
  *out_objection = error ? ob_arena_format(repair->arena, "%s", error->message) : NULL;
  ob_error_destroy(error);
  return NULL;
}

bool ob_diff_has_failed(const ob_record *diff) {
  for (size_t i = 0; i < diff->finding_count; i++)
    if (diff->findings[i].cause && ob_names_include(OB_FAILURES, diff->findings[i].cause))
      return true;
  return false;
}

static bool was_unchecked(const ob_record *diff, int32_t op) {
  return op >= 0 && (size_t)op < diff->op_count && diff->ops[op].status == OB_STATUS_UNCHECKED;
}

// Dropping a dead op lowers the share, though nothing more is left to the CPU.
static bool delegates_less(const ob_side_record *old, const ob_side_record *new) {
  if (old->delegated <= 0 || old->nodes <= 0) return false;
  if (new->delegated <= 0) return true;
  bool has_lower_share = (new->delegated * old->nodes) < (old->delegated * new->nodes);
  return has_lower_share && new->nodes - new->delegated > old->nodes - old->delegated;
}

const char *ob_repair_loss(const ob_repair *repair, const ob_stage *stage) {
  const ob_record *before = &repair->original.diff, *diff = &stage->diff;
  if (ob_diff_has_failed(diff)) return NULL; // nothing can be told until that is cured too
  for (size_t n = 0; n < diff->op_count; n++)
    if (diff->ops[n].status == OB_STATUS_UNCHECKED &&
        (ob_diff_has_failed(before) || !was_unchecked(before, stage->origins[n])))
      return ob_arena_format(repair->arena, "the %s at op %d can't be checked", diff->ops[n].op,
                             stage->origins[n]);
  const ob_side_record *old = &before->sides[OB_ROLE_TARGET], *new = &diff->sides[OB_ROLE_TARGET];
  if (stage->may_delegate_less || !delegates_less(old, new)) return NULL;
  if (new->delegated <= 0) return "nothing is then seen to be delegated";
  return ob_arena_format(repair->arena,
                         "only %" PRId64 " of %" PRId64 " nodes are then delegated, not %" PRId64
                         " of %" PRId64,
                         new->delegated, new->nodes, old->delegated, old->nodes);
}

const char *ob_repair_objection(const ob_repair *repair, const ob_stage *stage) {
  const ob_finding *fault = ob_first_fault(&stage->diff);
  if (fault && fault->op_count && fault->op)
    return ob_arena_format(repair->arena, "a fault is left at op %d (%s, %s)",
                           stage->origins[fault->main_op], fault->op, fault->cause);
  if (fault) return ob_arena_format(repair->arena, "a fault is left (%s)", fault->cause);
  if (stage->diff.verdict > OB_VERDICT_ROUNDING)
    return ob_arena_format(repair->arena, "diff's verdict is %s: %s",
                           ob_verdict_names[stage->diff.verdict], stage->diff.summary);
  return ob_repair_loss(repair, stage);
}

static ob_error *time_runs(ob_session *session, const ob_array *inputs, size_t output_count,
                           ob_survey_row *row) {
  OB_TRY(ob_time_session(session, inputs, output_count, WARMUP_RUNS, FEWEST_RUNS, row));
  if (row->latency * FEWEST_RUNS > TIMED_MS) return NULL;
  size_t runs = row->latency * MOST_RUNS < TIMED_MS ? MOST_RUNS : (size_t)(TIMED_MS / row->latency);
  return ob_time_session(session, inputs, output_count, 0, runs + 1, row);
}

double ob_repair_latency(ob_repair *repair, const ob_backend_spec *spec, const ob_model *model) {
  return ob_repair_latency_on(repair, spec, model, repair->trials.inputs[0]);
}

double ob_repair_latency_on(ob_repair *repair, const ob_backend_spec *spec, const ob_model *model,
                            const ob_array *inputs) {
  const ob_diff_options *given = &repair->options->diff;
  const ob_graph *graph = &model->graphs[repair->graph];
  ob_shape *shapes = OB_NEW(repair->arena, ob_shape, graph->input_count);
  for (size_t i = 0; i < graph->input_count; i++) shapes[i] = inputs[i].shape;
  bool is_dynamic = false;
  for (size_t i = 0; i < graph->input_count; i++)
    is_dynamic |= !ob_shape_equal(&graph->tensors[graph->inputs[i]].shape, &shapes[i]);
  ob_session_options options = {repair->graph,  shapes,         is_dynamic,
                                given->threads, given->timeout, given->verbose};
  ob_session *session = NULL;
  ob_survey_row row = {0};
  given->progress("timing", 0, 0);
  repair->record->builds++;
  ob_error *error = ob_session_open(spec, model, &options, &session);
  if (!error) error = time_runs(session, inputs, graph->output_count, &row);
  double latency = error ? -1 : row.latency;
  ob_error_destroy(error);
  ob_session_close(session);
  return latency;
}
