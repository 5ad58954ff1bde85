// Runs a candidate as repro.py will: untouched, on its samples in order.
#include <math.h>
#include <string.h>

#include "analysis/cause.h"
#include "analysis/reduce/reduction.h"
#include "report/vendor.h"

enum { ROUNDS_FOR_CHANCE = 16 };

ob_session_options ob_reduction_session(const ob_reduction *reduction) {
  const ob_diff_options *given = &reduction->options->diff;
  return (ob_session_options){
      .threads = given->threads, .timeout = given->timeout, .verbose = given->verbose};
}

ob_recipe ob_reduction_recipe(const ob_reduction *reduction, ob_arena *arena) {
  const ob_side *side = &reduction->origin.sides[reduction->finding->side];
  return ob_backend_recipe(side->playback ? &side->spec : &reduction->backend, arena);
}

static ob_error *lay_out_runs(const ob_sketch *sketch, ob_evidence *evidence) {
  ob_arena *arena = &evidence->arena;
  evidence->run_count = sketch->sample_count;
  evidence->runs = OB_NEW(arena, ob_run, sketch->sample_count);
  for (size_t s = 0; s < sketch->sample_count; s++) {
    ob_run *run = &evidence->runs[s];
    *run = (ob_run){OB_NEW(arena, ob_array, sketch->input_count),
                    OB_NEW(arena, ob_array, sketch->output_count),
                    OB_NEW(arena, ob_array, sketch->output_count),
                    OB_NEW(arena, ob_array, sketch->output_count)};
    for (size_t i = 0; i < sketch->input_count; i++) {
      run->inputs[i] = sketch->samples[s][sketch->inputs[i]];
      if (!run->inputs[i].data || !ob_dtype_is_numeric(run->inputs[i].dtype))
        return ob_fail(OB_ERROR_UNSUPPORTED, "an input can't be fed");
    }
  }
  return NULL;
}

static double excess_at(const ob_run *run, size_t output, size_t index) {
  double expected = ob_array_real(&run->expected[output], index);
  double actual = ob_array_real(&run->actual[output], index);
  double allowed = run->allowed[output].data ? ob_array_real(&run->allowed[output], index) : 0;
  if (expected == actual || (isnan(expected) && isnan(actual)) || isinf(allowed)) return 0;
  double error = fabs(actual - expected);
  if (!isfinite(error)) return INFINITY;
  return allowed > 0 ? error / allowed : 2 + error;
}

void ob_evidence_weigh(ob_evidence *evidence) {
  double worst = 0;
  evidence->wrong = evidence->compared = 0;
  for (size_t s = 0; s < evidence->run_count; s++) {
    ob_run *run = &evidence->runs[s];
    run->excess = 0;
    for (size_t o = 0; o < evidence->model->graphs[0].output_count; o++) {
      if (!run->expected[o].data || !run->actual[o].data) continue;
      ob_adopt_shape(&run->actual[o], &run->expected[o].shape);
      bool has_shape = ob_shape_equal(&run->actual[o].shape, &run->expected[o].shape);
      for (size_t i = 0; i < (has_shape ? ob_array_count(&run->expected[o]) : 1); i++) {
        double excess = has_shape ? excess_at(run, o, i) : INFINITY;
        evidence->compared++;
        evidence->wrong += excess > 1;
        run->excess = fmax(run->excess, excess);
        if (excess <= worst) continue;
        worst = excess;
        evidence->worst_run = s, evidence->worst_output = o, evidence->worst_index = i;
      }
    }
  }
}

static ob_error *open_session(const ob_reduction *reduction, const ob_backend_spec *backend,
                              const ob_evidence *evidence, ob_arena *arena,
                              ob_session **out_session) {
  const ob_graph *graph = &evidence->model->graphs[0];
  ob_session_options options = ob_reduction_session(reduction);
  ob_shape *shapes = OB_NEW(arena, ob_shape, graph->input_count);
  for (size_t i = 0; i < graph->input_count; i++) shapes[i] = evidence->runs->inputs[i].shape;
  options.input_shapes = shapes;
  for (size_t o = 0; o < graph->output_count; o++)
    options.has_dynamic_outputs |= ob_tensor_is_dynamic(&graph->tensors[graph->outputs[o]]);
  return ob_session_open(backend, evidence->model, &options, out_session);
}

// Samples after a failing one are dropped.
static ob_error *run_samples(ob_session *session, bool is_reference, ob_evidence *evidence) {
  for (size_t s = 0; s < evidence->run_count; s++) {
    ob_run *run = &evidence->runs[s];
    ob_array *outputs = is_reference ? run->expected : run->actual;
    ob_error *error = ob_session_run(session, run->inputs, &evidence->arena, outputs);
    if (!error) continue;
    memset(outputs, 0, evidence->model->graphs[0].output_count * sizeof *outputs);
    evidence->run_count = s + 1;
    evidence->worst_run = s;
    return error;
  }
  return NULL;
}

static const char *device_text(const ob_device_info *device, ob_arena *arena) {
  ob_buffer text = {0};
  const char *parts[] = {device->name, device->architecture, device->system};
  for (size_t i = 0; i < OB_COUNT(parts); i++)
    if (parts[i] && *parts[i]) ob_buffer_printf(&text, "%s%s", text.size ? ", " : "", parts[i]);
  return ob_buffer_finish(&text, arena);
}

static void describe(const ob_session_info *info, ob_evidence *evidence) {
  evidence->runtime = ob_arena_format(&evidence->arena, "%s", info->runtime);
  evidence->version = ob_arena_format(&evidence->arena, "%s", info->version);
  evidence->binding = ob_arena_format(&evidence->arena, "%s", info->binding);
  evidence->is_accelerated = info->nodes > 0 && info->delegated == info->nodes;
  evidence->precision = info->precision;
  evidence->architecture = ob_arena_format(&evidence->arena, "%s", info->device.architecture);
  evidence->device = device_text(&info->device, &evidence->arena);
}

static ob_error *run_backend(ob_reduction *reduction, ob_evidence *evidence) {
  ob_session *session = NULL;
  ob_error *error =
      open_session(reduction, &reduction->backend, evidence, &evidence->arena, &session);
  if (error) evidence->run_count = 1;
  if (!error) error = run_samples(session, false, evidence);
  if (!error && !reduction->is_failure) {
    if (reduction->finding->severity == OB_SEVERITY_FAULT)
      ob_evidence_allow(evidence, ob_session_describe(session)->precision);
    ob_evidence_weigh(evidence);
  }
  bool is_by_chance = strcmp(reduction->finding->cause, ob_cause_nondeterministic.code) == 0;
  for (int round = 1; is_by_chance && !error && !evidence->wrong && round < ROUNDS_FOR_CHANCE;
       round++) {
    error = run_samples(session, false, evidence);
    ob_evidence_weigh(evidence);
  }
  reduction->builds += session ? ob_session_describe(session)->builds : 1;
  if (session) describe(ob_session_describe(session), evidence);
  ob_session_close(session);
  if (!error || !ob_is_backend_failure(error)) return error;
  evidence->failure = error;
  return NULL;
}

static ob_error *run_reference(const ob_reduction *reduction, ob_evidence *evidence) {
  ob_session *session = NULL;
  size_t count = evidence->run_count;
  ob_error *error =
      open_session(reduction, &reduction->reference, evidence, &evidence->arena, &session);
  if (!error) error = run_samples(session, true, evidence);
  ob_session_close(session);
  if (!error || error->code != OB_ERROR_UNSUPPORTED || !reduction->is_failure) return error;
  ob_error_destroy(error); // a crash needs no expected values
  evidence->run_count = count;
  return NULL;
}

static ob_error *allow_for_vendor(const ob_reduction *reduction, const ob_sketch *sketch,
                                  ob_evidence *evidence) {
  const ob_vendor_record *vendor = reduction->record->vendors[reduction->finding->side];
  ob_dump *dump = reduction->origin.sides[reduction->finding->side].dump;
  for (size_t o = 0; vendor && dump && o < sketch->output_count; o++) {
    int32_t tensor = sketch->outputs[o];
    const ob_run *run = evidence->runs;
    if (!run->actual[o].data ||
        ob_array_count(&run->actual[o]) != ob_array_count(&run->expected[o]))
      continue;
    for (const ob_layer_record *at = vendor->layers; at < vendor->layers + vendor->layer_count;
         at++) {
      if (strcmp(at->tensor, ob_tensor_label(&reduction->origin, tensor)) != 0) continue;
      const ob_value_grid *grid;
      OB_TRY(ob_dump_grid(dump, tensor, &grid));
      ob_evidence_allow_quantised(evidence, o, grid, at->threshold);
      evidence->is_quantised_by_vendor = true;
    }
  }
  return NULL;
}

static ob_error *take_recorded(const ob_reduction *reduction, const ob_sketch *sketch,
                               ob_evidence *evidence) {
  for (size_t s = 0; s < evidence->run_count; s++)
    for (size_t o = 0; o < sketch->output_count; o++)
      evidence->runs[s].actual[o] = sketch->samples[s][sketch->outputs[o]];
  if (reduction->finding->severity == OB_SEVERITY_FAULT) {
    ob_evidence_allow(evidence, evidence->precision);
    OB_TRY(allow_for_vendor(reduction, sketch, evidence));
  }
  ob_evidence_weigh(evidence);
  return NULL;
}

// What a dump says of itself lists the user's names.
static const char *runtime_of(const ob_reduction *reduction) {
  const ob_dump *dump = reduction->origin.sides[reduction->finding->side].dump;
  const char *runtime = reduction->record->sides[reduction->finding->side].runtime;
  if (dump) runtime = ob_dump_alignment(dump) ? ob_dump_alignment(dump)->title : NULL;
  return runtime ? runtime : "";
}

ob_error *ob_evidence_gather(ob_reduction *reduction, const ob_sketch *sketch,
                             ob_evidence *out_evidence) {
  const ob_side_record *side = &reduction->record->sides[reduction->finding->side];
  *out_evidence =
      (ob_evidence){.runtime = runtime_of(reduction),
                    .precision = reduction->origin.sides[reduction->finding->side].declared,
                    .version = side->version ? side->version : "",
                    .binding = side->binding ? side->binding : "",
                    .device = side->device ? side->device : "",
                    .architecture = side->architecture ? side->architecture : ""};
  if (!sketch->output_count) return ob_fail(OB_ERROR_UNSUPPORTED, "it gives nothing");
  OB_TRY(lay_out_runs(sketch, out_evidence));
  OB_TRY(ob_sketch_build(sketch, &out_evidence->model));
  OB_TRY(run_reference(reduction, out_evidence));
  if (!reduction->backend.dump_path) return run_backend(reduction, out_evidence);
  if (!reduction->is_failure) return take_recorded(reduction, sketch, out_evidence);
  out_evidence->failure = ob_fail(OB_ERROR_BACKEND, "the recorded run failed in these ops");
  return NULL;
}

void ob_evidence_clear(ob_evidence *evidence) {
  ob_model_close(evidence->model);
  ob_error_destroy(evidence->failure);
  ob_arena_clear(&evidence->arena);
  *evidence = (ob_evidence){0};
}
