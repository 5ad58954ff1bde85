// Placement from a backend's own counts and messages.
#include <string.h>

#include "analysis/place/probe.h"

static void take_places(ob_inquest *inquest, const ob_session_info *info) {
  inquest->tells_each_node = info->placed_count > 0;
  for (size_t i = 0; i < info->placed_count; i++) {
    const ob_placed_node *placed = &info->placed[i];
    if (placed->node == OB_ABSENT || placed->graph >= inquest->model->graph_count ||
        inquest->starts[placed->graph] == SIZE_MAX)
      continue;
    inquest->beliefs[inquest->starts[placed->graph] + (size_t)placed->node].seen =
        placed->partition < 0 ? OB_WHERE_CPU : OB_WHERE_DELEGATE;
  }
}

static ob_inquest open_inquest(const ob_place_subject *subject, const ob_backend_spec *spec,
                               ob_arena *arena, ob_placement *out_placement) {
  ob_inquest inquest =
      ob_inquest_open(subject, true, spec->label, OB_FROM_BACKEND, arena, out_placement);
  ob_rules rules = ob_rules_for_backend(spec->label);
  inquest.is_accelerator = spec->is_accelerator;
  ob_inquest_apply_rules(&inquest, &rules);
  return inquest;
}

static void hear_session(ob_inquest *inquest, const ob_session_info *info) {
  ob_placement *placement = inquest->placement;
  placement->nodes = info->nodes;
  placement->delegated = info->delegated;
  placement->partitions = info->partitions;
  placement->builds = info->builds;
  take_places(inquest, info);
  if (!inquest->is_accelerator && !inquest->rules.delegate && info->delegated <= 0) {
    placement->summary = OB_TELL(inquest, "%s has no delegate; its own CPU kernels run every node",
                                 placement->backend);
    placement->delegated = 0;
    inquest->is_settled = true;
    return;
  }
  if (info->fallback_reason && info->delegated <= 0) {
    // A runner that has only a suspicion gives it as its note too.
    bool is_sure = !info->note || strcmp(info->note, info->fallback_reason) != 0;
    ob_finding *finding =
        ob_inquest_settle(inquest, &ob_cause_no_accelerator, is_sure ? OB_PROVEN : OB_LIKELY,
                          OB_FROM_BACKEND, OB_TELL(inquest, "%s", info->fallback_reason));
    if (!is_sure) ob_finding_also_fits(finding, &ob_cause_unsupported_op);
    return;
  }
  ob_log_run said = ob_log_parse_session(info->log, inquest->arena);
  // One label can stand for either GPU delegate.
  const ob_log_delegate *created = ob_log_main_delegate(&said);
  if (inquest->rules.delegate == &ob_delegate_litert_gpu && created && created->is_created) {
    ob_rules rules = ob_rules_for_log(created->name);
    if (rules.delegate == &ob_delegate_gpu) ob_inquest_apply_rules(inquest, &rules);
  }
  ob_inquest_fit_level(inquest, 0);
  ob_inquest_hear(inquest, &said);

  const ob_delegate *delegate = inquest->rules.delegate;
  if (!inquest->is_settled && !info->delegated && !said.refusal_count && delegate &&
      !delegate->takes_dynamic_tensors)
    ob_inquest_blame_dynamic(inquest, NULL);
}

ob_placement ob_place_session(const ob_place_subject *subject, const ob_backend_spec *spec,
                              const ob_session_info *info, ob_arena *arena) {
  ob_placement placement;
  ob_inquest inquest = open_inquest(subject, spec, arena, &placement);
  hear_session(&inquest, info);
  ob_inquest_conclude(&inquest);
  return placement;
}

// Takes over the error, or gives it back if it is not the accelerator's doing.
static ob_error *hear_failure(ob_inquest *inquest, ob_error *error) {
  const ob_cause *cause = ob_cause_of_failure(error);
  ob_log_run said = ob_log_parse_session(error->log ? error->log : "", inquest->arena);
  if (!inquest->is_accelerator || !(cause || said.dynamic)) return error;
  inquest->placement->builds = 1;
  inquest->placement->summary = OB_TELL(inquest, "%s failed to build the model, so it ran nothing",
                                        inquest->placement->backend);
  if (said.dynamic) {
    ob_inquest_blame_dynamic(inquest, said.dynamic);
  } else {
    ob_finding *finding = ob_inquest_settle(inquest, cause, OB_PROVEN, OB_FROM_BACKEND,
                                            OB_TELL(inquest, "%s", error->message));
    finding->log = error->log ? OB_TELL(inquest, "%s", error->log) : NULL;
    finding->remedy = "opblame diff on this backend finds the op that it fails on";
  }
  ob_error_destroy(error);
  return NULL;
}

static bool has_dynamic_outputs(const ob_graph *graph) {
  for (size_t i = 0; i < graph->output_count; i++)
    if (ob_tensor_is_dynamic(&graph->tensors[graph->outputs[i]])) return true;
  return false;
}

// Runtimes that list their nodes may do so in full only after a run. The others are spared one,
// in which a GPU would compile its shaders.
static void run_if_needed(ob_inquest *inquest, ob_session *session, const ob_array *inputs,
                          ob_arena *scratch) {
  const ob_session_info *info = ob_session_describe(session);
  if (!inquest->is_accelerator || info->fallback_reason ||
      (info->delegated >= 0 && !info->placed_count))
    return;
  size_t output_count = inquest->model->graphs[inquest->placement->graph].output_count;
  ob_error *error =
      ob_session_run(session, inputs, scratch, OB_NEW(scratch, ob_array, output_count));
  if (error)
    ob_inquest_find(inquest, NULL, OB_UNKNOWN, OB_FROM_BACKEND,
                    OB_TELL(inquest, "a run on generated inputs failed: %s", error->message))
        ->remedy = "opblame diff on this backend finds the op that it fails on";
  ob_error_destroy(error);
}

static ob_error *question(ob_inquest *inquest, const ob_live_options *options, ob_samples *samples,
                          ob_arena *scratch) {
  const ob_placement *placement = inquest->placement;
  const ob_graph *graph = &inquest->model->graphs[placement->graph];
  ob_array *inputs = OB_NEW(scratch, ob_array, graph->input_count);
  OB_TRY(ob_samples_read(samples, 0, scratch, inputs));
  ob_session_options settings = {placement->graph,           ob_samples_shapes(samples),
                                 has_dynamic_outputs(graph), options->threads,
                                 options->timeout,           options->verbose};
  if (options->progress) options->progress("building", 0, 0);
  ob_session *session = NULL;
  ob_error *error = ob_session_open(options->spec, inquest->model, &settings, &session);
  if (!error) run_if_needed(inquest, session, inputs, scratch);
  if (options->progress) options->progress(NULL, 0, 0);
  if (!error) {
    const ob_session_info *info = ob_session_describe(session);
    hear_session(inquest, info);
    if (info->note && inquest->is_accelerator && !inquest->is_settled)
      ob_inquest_find(inquest, NULL, OB_UNKNOWN, OB_FROM_BACKEND,
                      OB_TELL(inquest, "%s", info->note));
    settings.binding = ob_arena_format(scratch, "%s", info->binding);
  }
  ob_session_close(session);
  if (error) return hear_failure(inquest, error);
  if (!inquest->is_settled && placement->delegated >= 0 && placement->delegated != placement->nodes)
    ob_probe(inquest, options, &settings, inputs);
  return NULL;
}

ob_error *ob_place_live(const ob_place_subject *subject, const ob_live_options *options,
                        ob_arena *arena, ob_placement *out_placement) {
  if (options->spec->dump_path)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "a dump can't be asked what it runs"),
                         "name a backend that runs the model, or use --rules or --log");
  OB_TRY(ob_backend_check_format(options->spec, subject->model));
  ob_sample_options wanted = options->samples;
  wanted.keeps_stored_shapes = options->spec->has_fixed_shapes;
  ob_samples *samples;
  OB_TRY(ob_samples_open(subject->model, subject->graph, &wanted, &samples));
  ob_inquest inquest = open_inquest(subject, options->spec, arena, out_placement);
  ob_arena scratch = {0};
  ob_error *error = question(&inquest, options, samples, &scratch);
  if (!error) error = ob_backend_interruption(options->spec);
  if (!error) ob_inquest_conclude(&inquest);
  ob_arena_clear(&scratch);
  ob_samples_close(samples);
  return error;
}
