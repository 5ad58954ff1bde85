// Picks the finding and its samples, and takes the steps in order.
#include <string.h>

#include "analysis/cause.h"
#include "analysis/reduce/reduction.h"
#include "analysis/shapes.h"
#include "base/text.h"

enum {
  FEW_SAMPLES = 3,
  MOST_SAMPLES = 32,
  MOST_ELEMENTS = 1 << 25,
  ROUNDS = 3,
  MOST_TUNED_OPS = 256
};

// NULL, and why, if there is none to reduce.
static const ob_finding *pick_finding(const ob_reduction *reduction, const char **out_message,
                                      const char **out_hint) {
  const ob_record *record = reduction->record;
  size_t number = reduction->options->finding;
  const ob_finding *finding =
      record->finding_count ? &record->findings[number ? number - 1 : 0] : NULL;
  *out_hint = "opblame diff shows the findings";
  if (!finding || (!number && finding->severity != OB_SEVERITY_FAULT)) {
    *out_message =
        ob_arena_format(reduction->arena, "there is no fault to reduce: the verdict is %s",
                        ob_verdict_names[record->verdict]);
    *out_hint = ob_record_count(record, OB_SEVERITY_ROUNDING)
                    ? "--finding 1 reduces the first difference in rounding"
                    : "give the inputs that show the fault, with -i";
    return NULL;
  }
  *out_message = "that finding is not about how a backend computes the model's ops";
  bool is_about_ops = (finding->op_count || record->verdict == OB_VERDICT_FAULT) &&
                      finding->cause && strcmp(finding->cause, ob_cause_input_mismatch.code) != 0;
  return finding->severity == OB_SEVERITY_NOTE || finding->twin_layer || !is_about_ops ? NULL
                                                                                       : finding;
}

static ob_error *choose_backends(ob_reduction *reduction) {
  const char *const *backends = reduction->options->diff.backends;
  const ob_finding *finding = reduction->finding;
  const ob_cause *failures[] = {&ob_cause_crash, &ob_cause_hang, &ob_cause_backend_error};
  for (size_t i = 0; i < OB_COUNT(failures); i++)
    reduction->is_failure |= strcmp(finding->cause, failures[i]->code) == 0;
  OB_TRY(ob_backend_parse(reduction->arena, backends[finding->side], &reduction->backend));
  OB_TRY(ob_backend_parse(
      reduction->arena,
      finding->severity == OB_SEVERITY_ROUNDING ? backends[ob_other_role(finding->side)] : "oracle",
      &reduction->reference));
  if (!reduction->reference.dump_path) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_USAGE, "a dump as the reference can't run a smaller model"),
                       "give the dump with --on");
}

// Only dumps stay, since they bring inputs; the oracle stands in for each live backend.
static ob_error *open_origin(ob_reduction *reduction) {
  ob_diff_options *options =
      ob_arena_copy(reduction->arena, &reduction->options->diff, sizeof *options);
  for (ob_role role = 0; role < OB_ROLES; role++) {
    ob_backend_spec spec;
    OB_TRY(ob_backend_parse(reduction->arena, options->backends[role], &spec));
    options->samples.keeps_stored_shapes |= spec.has_fixed_shapes;
    if (!spec.dump_path) options->backends[role] = "oracle";
  }
  reduction->origin =
      (ob_comparison){options, reduction->arena, OB_NEW(reduction->arena, ob_record, 1)};
  return ob_comparison_open(&reduction->origin);
}

// The screen ends at a failure, so it was on the sample after those that it counted.
static size_t telling_sample(const ob_reduction *reduction) {
  const ob_record *record = reduction->record;
  if (reduction->finding->error) return reduction->finding->error->sample;
  if (reduction->is_failure)
    return record->samples < reduction->origin.sample_count ? record->samples : 0;
  return record->flip_count ? record->flips[0].sample : 0;
}

// A value per tensor: the oracle's, or a dump's.
static ob_error *read_sample(ob_reduction *reduction, ob_machine *machine, size_t index,
                             ob_array **out_values) {
  ob_comparison *origin = &reduction->origin;
  const ob_graph *graph = origin->graph;
  ob_sample sample;
  ob_error *error = ob_sample_read(origin, index, &sample);
  ob_array *values = *out_values = ob_machine_values(machine, origin->graph_index, origin->arena);
  for (size_t i = 0; !error && i < graph->input_count; i++)
    values[graph->inputs[i]] = ob_array_copy(origin->arena, &sample.inputs[i]);
  const ob_array *recorded =
      error || reduction->is_failure ? NULL : sample.recorded[reduction->finding->side];
  for (size_t n = 0; !error && n < graph->node_count; n++)
    if (!recorded || origin->constants[n])
      ob_step_or_zeros(machine, origin->graph_index, n, values, origin->arena);
  for (size_t t = 0; recorded && t < graph->tensor_count; t++) {
    if (!recorded[t].data) continue;
    values[t] = ob_array_copy(origin->arena, &recorded[t]);
    if (origin->shapes[t].rank >= 0) ob_adopt_shape(&values[t], &origin->shapes[t]);
  }
  if (!error) ob_machine_keep_state(machine, origin->graph_index, values);
  ob_arena_clear(&sample.arena);
  return error;
}

static bool has_same_shapes(const ob_graph *graph, const ob_array *a, const ob_array *b) {
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (!ob_shape_equal(&a[t].shape, &b[t].shape)) return false;
  return true;
}

// The telling sample with its neighbours, since a fault can depend on the run before. Where no one
// sample is known to tell, as many as there is room for. State needs all from the start.
static ob_error *choose_samples(ob_reduction *reduction, ob_sketch **out_whole) {
  ob_comparison *origin = &reduction->origin;
  size_t telling = telling_sample(reduction), wanted = FEW_SAMPLES;
  if (!reduction->finding->error && !reduction->is_failure)
    while (wanted < MOST_SAMPLES && wanted * origin->cost < MOST_ELEMENTS) wanted++;
  size_t first = origin->has_state || !telling ? 0 : telling - 1;
  size_t end = reduction->is_failure ? telling + 1 : (telling ? telling - 1 : 0) + wanted;
  if (end > origin->sample_count)
    end = origin->sample_count > telling ? origin->sample_count : telling + 1;
  if (end == 1 && origin->samples && !origin->has_state && !reduction->is_failure) end = 2;
  ob_array **samples = OB_NEW(reduction->arena, ob_array *, end - first);
  ob_machine *machine = ob_machine_create(origin->model, NULL);
  ob_error *error = NULL;
  for (size_t s = first; !error && s < end; s++)
    error = read_sample(reduction, machine, s, &samples[s - first]);
  ob_machine_destroy(machine);
  OB_TRY(error);
  const ob_array *model = samples[telling - first];
  size_t count = 0;
  for (size_t s = 0; s < end - first; s++)
    if (origin->has_state || has_same_shapes(origin->graph, samples[s], model))
      samples[count++] = samples[s];
  *out_whole = ob_sketch_create(origin, samples, count);
  (*out_whole)->keeps_unread = reduction->is_failure;
  return NULL;
}

// Smaller tensors make later tries quick, and other values can let them shrink further. Matching
// sizes or scales to each other takes the cube of their number, so a long case keeps its own.
static void shrink(ob_reduction *reduction) {
  bool is_private = !reduction->options->keeps_values;
  bool is_short = reduction->best->member_count <= MOST_TUNED_OPS;
  for (int round = 0; round < ROUNDS; round++) {
    if (!(is_short && ob_reduce_sizes(reduction)) && round) break;
    if (!is_private || !ob_reduce_values(reduction)) break;
  }
  if (is_private && is_short) ob_reduce_scales(reduction);
  ob_reduce_samples(reduction);
}

// The last candidate was the whole model.
static ob_error *publish_why_none(const ob_reduction *reduction) {
  if (reduction->backend.dump_path)
    return ob_case_publish_nothing(reduction,
                                   "the dump has no tensors around these ops that show the fault",
                                   "run reduce on the backend itself");
  if (reduction->failure)
    return ob_case_publish_nothing(
        reduction,
        ob_arena_format(reduction->arena, "the backend now fails otherwise on the whole model: %s",
                        ob_text_printable(reduction->arena, reduction->failure)),
        "see that opblame diff still gives the same finding, and run this again");
  return ob_case_publish_nothing(
      reduction, "no part of the model, nor the whole, shows that fault in its outputs again",
      "opblame record keeps the tensors of a run, which can be sent as they are");
}

static ob_error *search(ob_reduction *reduction) {
  OB_TRY(choose_backends(reduction));
  OB_TRY(open_origin(reduction));
  ob_sketch *whole;
  OB_TRY(choose_samples(reduction, &whole));
  ob_reduce_ops(reduction, whole);
  if (reduction->best && !reduction->backend.dump_path) shrink(reduction);
  ob_error *error = reduction->error;
  if (!error)
    error = reduction->best ? ob_case_publish(reduction, true) : publish_why_none(reduction);
  ob_evidence_clear(&reduction->evidence);
  for (ob_sketch *next = reduction->best ? reduction->best : whole; next;) {
    ob_sketch *sketch = next;
    next = sketch->parent;
    sketch->absorbed = 0;
    ob_sketch_destroy(sketch);
  }
  return error;
}

ob_error *ob_reduce_model(const ob_reduce_options *options) {
  ob_arena arena = {0};
  ob_record record;
  ob_reduction reduction = {options, &arena, .record = &record};
  ob_error *error = ob_diff(&options->diff, &arena, &record);
  if (!error && options->finding > record.finding_count)
    error = ob_error_hint(ob_fail(OB_ERROR_USAGE, "there is no finding %zu: diff has %zu finding%s",
                                  options->finding, record.finding_count,
                                  ob_plural(record.finding_count)),
                          "they count from 1, in the order of opblame diff --json");
  if (!error) {
    const char *message, *hint;
    reduction.finding = pick_finding(&reduction, &message, &hint);
    if (reduction.finding) reduction.builds = record.sides[reduction.finding->side].builds;
    error =
        reduction.finding ? search(&reduction) : ob_case_publish_nothing(&reduction, message, hint);
  }
  options->diff.progress(NULL, 0, 0);
  if (reduction.origin.options) ob_comparison_close(&reduction.origin);
  ob_arena_clear(&arena);
  return error;
}
