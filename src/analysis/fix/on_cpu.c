// Leaving the faulty ops on the CPU: by the runtime's switch, or else by running the model in
// parts.
#include "analysis/cut.h"
#include "analysis/fix/repair.h"
#include "analysis/shapes.h"
#include "backend/cpu.h"

enum { MOST_PARTS = 9 }; // each costs a diff

typedef struct parting {
  ob_repair *repair;
  ob_backend_spec cpu;
  ob_comparison whole; // on the oracle alone
  bool *is_held;       // per node
  ob_array **values;   // per sample and tensor, the oracle's
  size_t sample_count;
  const ob_cut *cut; // the part at hand
} parting;

// False if some fault is at no op.
static bool hold_faulty_ops(const ob_record *diff, bool *is_held) {
  for (const ob_finding *at = diff->findings; at < diff->findings + diff->finding_count; at++) {
    if (!ob_finding_is_fault(at)) continue;
    if (!at->op_count) return false;
    for (size_t i = 0; i < at->op_count; i++) is_held[at->ops[i]] = true;
  }
  return true;
}

static const char *held_text(const parting *job) {
  ob_unit held = ob_unit_of(&job->whole, job->is_held, job->repair->arena);
  return ob_ops_text(job->repair->arena, held.nodes, held.node_count);
}

// Constant ops go with those that read them. Returns where the next part starts.
static size_t end_of_part(const parting *job, size_t first, bool *out_members, bool *out_is_held) {
  size_t n = first, taken = 0;
  for (; n < job->whole.graph->node_count; n++) {
    if (job->whole.constants[n]) continue;
    if (taken++ && job->is_held[n] != *out_is_held) break;
    *out_is_held = job->is_held[n];
    if (out_members) out_members[n] = true;
  }
  return n;
}

static size_t count_parts(const parting *job) {
  size_t count = 0;
  bool is_held = false;
  for (size_t n = 0; n < job->whole.graph->node_count; n = end_of_part(job, n, NULL, &is_held))
    count++;
  return count;
}

static void run_oracle(parting *job) {
  const ob_trials *trials = &job->repair->trials;
  ob_arena *arena = job->whole.arena;
  ob_machine *machine = ob_machine_create(job->whole.model, NULL);
  job->sample_count = trials->count - trials->fresh;
  job->values = OB_NEW(arena, ob_array *, job->sample_count);
  for (size_t s = 0; s < job->sample_count; s++)
    job->values[s] = ob_run_or_zeros(machine, trials->graph, trials->inputs[s], arena);
  ob_machine_destroy(machine);
}

static ob_error *read_part_inputs(void *context, size_t sample, ob_arena *arena, ob_array *out) {
  const parting *job = context;
  return ob_cut_feed(&job->whole, job->cut, job->values[sample], arena, out);
}

// Adds its latency to the setting's, or sets the objection.
static ob_error *check_part(parting *job, const ob_model *model, const ob_backend_spec *spec,
                            ob_fix_setting *setting) {
  ob_repair *repair = job->repair;
  ob_sample_options samples;
  ob_input_source source = {read_part_inputs, job, job->sample_count};
  OB_TRY(ob_repair_write_inputs(repair, "part.npz", model, &source, &samples));
  ob_record diff;
  OB_TRY(ob_repair_diff(repair, model, spec->text, &samples, job->whole.arena, &diff,
                        &setting->objection));
  if (setting->objection) return NULL;
  // A part that the accelerator refuses runs on the CPU, as it did in the whole model.
  if (diff.verdict == OB_VERDICT_FAULT || diff.verdict == OB_VERDICT_INCONCLUSIVE) {
    const ob_finding *fault = ob_first_fault(&diff);
    setting->objection = ob_arena_format(
        repair->arena, "a part on %s is %s", spec->label,
        fault ? ob_arena_format(repair->arena, "wrong (%s)", fault->cause) : "inconclusive");
    return NULL;
  }
  ob_array *inputs = OB_NEW(repair->arena, ob_array, job->cut->rewrite.input_count);
  OB_TRY(read_part_inputs(job, 0, repair->arena, inputs));
  double latency = ob_repair_latency_on(repair, spec, model, inputs);
  setting->latency = latency < 0 || setting->latency < 0 ? -1 : setting->latency + latency;
  return NULL;
}

static ob_error *try_part(parting *job, const bool *members, bool is_held,
                          ob_fix_setting *setting) {
  const ob_comparison *whole = &job->whole;
  ob_unit nodes = ob_unit_of(whole, members, whole->arena);
  ob_cut cut;
  job->cut = &cut;
  ob_error *error =
      ob_cut_plan(whole, &whole->sides[OB_ROLE_REF], &nodes, OB_CUT_WINDOW, job->values[0], &cut);
  cut.rewrite.shapes = whole->shapes;
  if (!error && cut.result_count) error = ob_model_rewrite(whole->model, &cut.rewrite, &cut.model);
  if (!error && cut.model)
    error = check_part(job, cut.model, is_held ? &job->cpu : &job->repair->spec, setting);
  ob_cut_close(&cut);
  job->cut = NULL;
  if (!error || error->code == OB_ERROR_IO) return error;
  setting->objection = ob_arena_format(job->repair->arena, "%s", error->message);
  ob_error_destroy(error);
  return NULL;
}

static ob_error *try_parts(parting *job, size_t count, bool *out_cures) {
  ob_repair *repair = job->repair;
  ob_fix_setting *setting = ob_repair_add_setting(
      repair, ob_arena_format(repair->arena, "%s on %s", held_text(job), job->cpu.label));
  if (!setting) return NULL;
  setting->in_code = ob_arena_format(
      repair->arena,
      "the model cut into %zu parts that run in turn, unless a vendor's delegate has a list of ops "
      "to leave out",
      count);
  setting->latency = 0;
  run_oracle(job);
  for (size_t n = 0; n < job->whole.graph->node_count && !setting->objection;) {
    bool *members = OB_NEW(job->whole.arena, bool, job->whole.graph->node_count), is_held = false;
    n = end_of_part(job, n, members, &is_held);
    if (ob_repair_has_time(repair))
      OB_TRY(try_part(job, members, is_held, setting));
    else
      setting->objection = "the budget ran out";
  }
  *out_cures = !setting->objection;
  if (setting->objection) setting->latency = -1;
  return NULL;
}

static ob_error *try_holding(parting *job, bool *out_cures) {
  ob_repair *repair = job->repair;
  const ob_graph *graph = job->whole.graph;
  job->is_held = OB_NEW(job->whole.arena, bool, graph->node_count);
  if (!hold_faulty_ops(&repair->original.diff, job->is_held)) return NULL;
  ob_backend_cure option;
  if (ob_backend_cpu_switch(repair->arena, &repair->spec, graph, job->is_held, &option)) {
    ob_backend_spec spec;
    OB_TRY(ob_backend_with_option(repair->arena, &repair->spec, option.key, option.value, &spec));
    const char *name = ob_arena_format(repair->arena, "%s=%s", option.key, option.value);
    OB_TRY(ob_repair_try_backend(repair, &(ob_setting_trial){name, option.in_code, &spec, true},
                                 out_cures));
  }
  size_t parts = count_parts(job);
  if (*out_cures || parts < 2 || parts > MOST_PARTS || job->whole.has_state) return NULL;
  return try_parts(job, parts, out_cures);
}

ob_error *ob_repair_try_cpu(ob_repair *repair) {
  parting job = {repair};
  if (!ob_backend_cpu_counterpart(repair->arena, &repair->spec, &job.cpu)) return NULL;
  ob_diff_options options = repair->options->diff;
  options.backends[OB_ROLE_TARGET] = options.backends[OB_ROLE_REF] = "oracle";
  ob_arena arena = {0};
  job.whole = (ob_comparison){&options, &arena, OB_NEW(&arena, ob_record, 1)};
  bool is_cured = false;
  ob_error *error = ob_comparison_open(&job.whole);
  if (!error) error = try_holding(&job, &is_cured);
  ob_comparison_close(&job.whole);
  ob_arena_clear(&arena);
  if (error || is_cured) return error;
  const char *name = ob_arena_format(repair->arena, "all ops on %s", job.cpu.label);
  return ob_repair_try_backend(repair, &(ob_setting_trial){name, NULL, &job.cpu, true}, &is_cured);
}
