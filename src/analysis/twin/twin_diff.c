// Three questions, kept apart: is the target right about the model, is the reference right about
// the twin, and are the two files one network? Only the oracle takes part in the last.
#include "analysis/twin/twin_diff.h"

#include <math.h>
#include <string.h>

#include "analysis/findings.h"
#include "analysis/screen.h"
#include "analysis/twin/pairing.h"
#include "analysis/views/classes.h"
#include "analysis/views/views.h"
#include "backend/scratch.h"

// Files that have parted twice will go on doing so, and finding the way back costs many runs.
enum { ALWAYS_JUDGED = 32, ENOUGH_PARTED_SAMPLES = 2 };

enum { STRICTNESS = 32 };

static size_t count_pairs(const ob_walk *walk, bool *out_has_outputs) {
  size_t count = 0;
  for (int32_t t = 0; (size_t)t < walk->graph->tensor_count; t++)
    count += ob_walk_is_paired(walk, t);
  *out_has_outputs = true;
  for (size_t i = 0; i < walk->graph->output_count; i++)
    *out_has_outputs &= ob_walk_is_paired(walk, walk->graph->outputs[i]);
  return count;
}

// Takes the way of feeding the twin under which most tensors agree.
static ob_error *choose_feed(ob_pairing *pairing, ob_sample *sample, ob_walk *walk) {
  const ob_inlet **feeds, *best = NULL;
  size_t count, most = 0;
  OB_TRY(ob_twin_feeds(&pairing->comparison, &pairing->twin, &feeds, &count));
  ob_error *refusal = NULL;
  bool is_settled = count == 1;
  for (size_t i = 0; i < count && !is_settled; i++) {
    ob_arena arena = {0};
    ob_layers layers;
    const char *gap = pairing->twin.gap;
    pairing->twin.feed = feeds[i];
    ob_error *error = ob_twin_run(&pairing->comparison, &pairing->twin, sample, &arena, &layers);
    pairing->twin.gap = gap;
    if (!error) {
      ob_walk_match(walk, &layers);
      size_t pairs = count_pairs(walk, &is_settled);
      if (!best || pairs > most || is_settled) best = feeds[i], most = pairs;
    }
    ob_arena_clear(&arena);
    if (error && error->code != OB_ERROR_BACKEND) {
      ob_error_destroy(refusal);
      return error;
    }
    if (refusal)
      ob_error_destroy(error);
    else
      refusal = error;
  }
  if (!best && refusal) return refusal;
  ob_error_destroy(refusal);
  pairing->twin.feed = best ? best : feeds[0];
  return NULL;
}

static void note_ports(ob_pairing *pairing) {
  ob_comparison *comparison = &pairing->comparison;
  const ob_graph *graph = comparison->graph;
  const ob_twin *twin = &pairing->twin;
  for (size_t i = 0; i < graph->input_count; i++) {
    const ob_inlet *inlet = &twin->feed[i];
    const char *other = twin->model
                            ? OB_SAY(comparison, "%s",
                                     ob_port_name(twin->model, twin->graph,
                                                  twin->model->graphs[twin->graph].inputs[i]))
                            : OB_SAY(comparison, "input %zu", i);
    pairing->record->inputs[inlet->input] =
        (ob_twin_port_record){ob_tensor_label(comparison, graph->inputs[inlet->input]), other,
                              inlet->shape, ob_reorder_moves(&inlet->reorder)};
  }
  for (size_t i = 0; i < graph->output_count; i++)
    pairing->record->outputs[i].name = ob_tensor_label(comparison, graph->outputs[i]);
}

// A failure is left for the twin's own diff to find and explain.
static void open_ref_session(ob_pairing *pairing) {
  const ob_diff_options *given = pairing->comparison.options;
  size_t count = pairing->comparison.graph->input_count;
  ob_shape *shapes = OB_NEW(pairing->comparison.arena, ob_shape, count);
  for (size_t i = 0; i < count; i++) shapes[i] = pairing->twin.feed[i].shape;
  ob_session_options options = {pairing->twin.graph, shapes, .threads = given->threads,
                                given->timeout, given->verbose};
  ob_error_destroy(
      ob_session_open(&pairing->ref, pairing->twin.model, &options, &pairing->session));
}

// The twin's outputs on the reference's runtime; NULL if it has none, or that fails.
static ob_error *run_ref(ob_pairing *pairing, ob_sample *sample, ob_array **out_results) {
  *out_results = NULL;
  if (!pairing->inputs) return NULL;
  const ob_graph *graph = &pairing->twin.model->graphs[pairing->twin.graph];
  const ob_array *inputs = ob_twin_inputs(&pairing->comparison, &pairing->twin, sample);
  for (size_t i = 0; i < graph->input_count; i++)
    OB_TRY(ob_npz_append(pairing->inputs, pairing->stacks[i], &inputs[i]));
  if (!sample->index) open_ref_session(pairing);
  if (!pairing->session) return NULL;
  ob_array *results = OB_NEW(&sample->arena, ob_array, graph->output_count);
  ob_error *error = ob_session_run(pairing->session, inputs, &sample->arena, results);
  for (size_t i = 0; !error && i < graph->output_count; i++)
    results[i] =
        ob_array_as_reals(&results[i], &graph->tensors[graph->outputs[i]].quant, &sample->arena);
  if (!error) *out_results = results;
  ob_error_destroy(error);
  return NULL;
}

static ob_error *screen(ob_pairing *pairing, ob_sample *sample, const ob_layers *layers) {
  const ob_graph *graph = pairing->comparison.graph;
  ob_array *results;
  OB_TRY(run_ref(pairing, sample, &results));
  for (size_t i = 0; i < graph->output_count; i++) {
    const ob_outlet *outlet = &pairing->outlets[i];
    const ob_tensor *tensor = &graph->tensors[graph->outputs[i]];
    if (outlet->result >= layers->result_count) continue;
    const ob_array *theirs = results ? &results[outlet->result]
                                     : &layers->items[layers->results[outlet->result].layer].array;
    if (!theirs->data) continue;
    bool fits = ob_array_count(theirs) == ob_shape_count(&outlet->view.shape);
    sample->outputs[OB_ROLE_REF][i] = ob_reorder_into(
        fits ? &outlet->view.reorder : &(ob_reorder){0}, theirs, tensor->dtype, &tensor->quant,
        fits ? &outlet->view.shape : &theirs->shape, &sample->arena);
  }
  ob_screen_sample(&pairing->comparison, sample);
  return NULL;
}

static void align(ob_pairing *pairing, ob_walk *walk, const ob_layers *layers, size_t index) {
  if (pairing->is_strict) walk->tolerance /= STRICTNESS;
  ob_walk_match(walk, layers);
  ob_walk_resume(walk);
  ob_regions_judge(&pairing->regions, walk, index);
}

// A small difference can fade until a later tensor is within the tolerance again, and then all the
// ops up to that one look like one region. A closer look tells them apart.
static void align_strictly(ob_pairing *pairing, ob_walk *walk, const ob_layers *layers,
                           ob_sample *sample) {
  const ob_comparison *comparison = &pairing->comparison;
  pairing->is_strict = true;
  ob_regions_end(&pairing->regions, comparison);
  ob_regions_begin(&pairing->regions, comparison);
  pairing->record->ops = pairing->regions.ops;
  ob_walk_end(walk);
  ob_walk_begin(walk, comparison, &pairing->twin, sample);
  align(pairing, walk, layers, sample->index);
}

static void judge(ob_pairing *pairing, ob_walk *walk, const ob_layers *layers, ob_sample *sample) {
  size_t parted = pairing->regions.parted_samples;
  align(pairing, walk, layers, sample->index);
  if (!parted && !pairing->is_strict && !pairing->twin.precision && !pairing->twin.is_quantised &&
      ob_regions_widest_parting(&pairing->regions, walk->graph) > 1)
    align_strictly(pairing, walk, layers, sample);
  ob_pairing_note_outputs(pairing, walk);
  if (pairing->record->samples_judged++ && (parted || !pairing->regions.parted_samples)) return;
  ob_pairing_note_layers(pairing, walk);
  ob_views *views = pairing->comparison.options->views;
  if (views) ob_views_keep_twin(views, walk, sample->index);
}

static bool may_judge(const ob_pairing *pairing) {
  return pairing->regions.parted_samples < ENOUGH_PARTED_SAMPLES &&
         pairing->record->samples_judged < pairing->comparison.options->max_judged;
}

// Each judged sample is aligned anew: a module's path through its code can depend on its input.
static ob_error *compare_sample(ob_pairing *pairing, ob_sample *sample) {
  ob_comparison *comparison = &pairing->comparison;
  bool is_judged = !sample->index || (sample->index < ALWAYS_JUDGED && may_judge(pairing));
  ob_walk walk;
  ob_layers layers;
  ob_error *error = NULL;
  if (is_judged) ob_walk_begin(&walk, comparison, &pairing->twin, sample);
  if (!sample->index) error = choose_feed(pairing, sample, &walk);
  if (!error) error = ob_twin_run(comparison, &pairing->twin, sample, &sample->arena, &layers);
  if (!error && is_judged) judge(pairing, &walk, &layers, sample);
  if (is_judged) ob_walk_end(&walk);
  OB_TRY(error);
  OB_TRY(ob_sample_run(comparison, sample));
  OB_TRY(screen(pairing, sample, &layers));

  float distance = comparison->screened[sample->index].distance;
  if (!is_judged && distance > 2 * comparison->furthest_judged && may_judge(pairing)) {
    ob_walk_begin(&walk, comparison, &pairing->twin, sample);
    judge(pairing, &walk, &layers, sample);
    ob_walk_end(&walk);
    is_judged = true;
  }
  comparison->screened[sample->index].is_judged = is_judged;
  if (is_judged) comparison->furthest_judged = fmaxf(comparison->furthest_judged, distance);
  return NULL;
}

static ob_error *compare_files(ob_pairing *pairing) {
  ob_comparison *comparison = &pairing->comparison;
  ob_screen_begin(comparison);
  for (size_t i = 0; i < comparison->sample_count; i++) {
    comparison->options->progress("aligning", i, comparison->sample_count);
    ob_sample sample;
    ob_error *error = ob_sample_read(comparison, i, &sample);
    if (!error) error = compare_sample(pairing, &sample);
    ob_arena_clear(&sample.arena);
    OB_TRY(error);
  }
  note_ports(pairing);
  return NULL;
}

static ob_error *prepare_ref(ob_pairing *pairing, const char *ref) {
  const ob_twin *twin = &pairing->twin;
  ob_arena *arena = pairing->comparison.arena;
  OB_TRY(ob_backend_parse(arena, ref, &pairing->ref));
  if (pairing->ref.dump_path)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "--ref-model needs a --ref that can run it"),
                         "leave --ref out, and the oracle runs it");
  OB_TRY(ob_error_context(ob_backend_check_format(&pairing->ref, twin->model), "%s", twin->label));
  if (pairing->ref.is_oracle && !pairing->ref.profile) return NULL;
  const ob_graph *graph = &twin->model->graphs[twin->graph];
  pairing->scratch = ob_scratch_create(arena);
  if (!pairing->scratch)
    return ob_error_hint(ob_fail(OB_ERROR_IO, "can't create a temporary folder"), "check TMPDIR");
  OB_TRY(ob_npz_begin(ob_arena_format(arena, "%s/inputs.npz", pairing->scratch), &pairing->inputs));
  pairing->stacks = OB_NEW(arena, ob_npz_member *, graph->input_count);
  const char *prefix = twin->model->index_prefix;
  for (size_t i = 0; i < graph->input_count; i++)
    pairing->stacks[i] = ob_npz_stack(
        pairing->inputs, prefix ? ob_arena_format(arena, "%s%d", prefix, graph->inputs[i])
                                : graph->tensors[graph->inputs[i]].name);
  return NULL;
}

static ob_error *open_pairing(ob_pairing *pairing, const char *other, const char *ref) {
  ob_comparison *comparison = &pairing->comparison;
  OB_TRY(ob_comparison_open(comparison));
  ob_session_close(comparison->sides[OB_ROLE_REF].session); // the twin takes its place
  comparison->sides[OB_ROLE_REF].session = NULL;
  OB_TRY(ob_twin_open(comparison, other, ref, &pairing->twin));
  pairing->ref.text = ref;
  if (other) OB_TRY(prepare_ref(pairing, ref));
  const ob_graph *graph = comparison->graph;
  ob_regions_begin(&pairing->regions, comparison);
  pairing->outlets = OB_NEW(comparison->arena, ob_outlet, graph->output_count);
  *pairing->record = (ob_twin_record){
      pairing->twin.label, .ops = pairing->regions.ops,
      .inputs = OB_NEW(comparison->arena, ob_twin_port_record, graph->input_count),
      .outputs = OB_NEW(comparison->arena, ob_twin_port_record, graph->output_count)};
  return NULL;
}

typedef struct ob_ref_diff {
  const ob_pairing *pairing;
  ob_record record;
} ob_ref_diff;

static ob_error *diff_ref(const char *inputs, void *context) {
  ob_ref_diff *job = context;
  const ob_pairing *pairing = job->pairing;
  ob_diff_options options = *pairing->comparison.options;
  options.model = pairing->twin.label;
  options.label_count = 0;
  options.views = NULL;
  options.backends[OB_ROLE_TARGET] = pairing->ref.text;
  options.samples = (ob_sample_options){&inputs, 1, .seed = options.samples.seed};
  if (pairing->twin.model->signature_count <= 1) options.signature = NULL;
  return ob_error_context(ob_diff(&options, pairing->comparison.arena, &job->record), "%s",
                          options.model);
}

ob_error *ob_twin_diff(const ob_diff_options *options, const char *other, ob_arena *arena,
                       ob_record *out_record, ob_twin_record *out_twin) {
  ob_diff_options alone = *options;
  alone.backends[OB_ROLE_REF] = "oracle";
  ob_record outputs = {.model = options->model};
  ob_pairing pairing = {{&alone, arena, &outputs}, .record = out_twin};
  ob_ref_diff ref = {&pairing};
  ob_error *error = open_pairing(&pairing, other, options->backends[OB_ROLE_REF]);
  ob_classes *classes = NULL;
  if (!error) error = ob_classes_open(&pairing.comparison, &classes);
  if (!error) error = compare_files(&pairing);
  options->progress(NULL, 0, 0);
  ob_session_close(pairing.session);
  ob_comparison *comparison = &pairing.comparison;
  ob_session_close(comparison->sides[OB_ROLE_TARGET].session); // a device may allow only one
  comparison->sides[OB_ROLE_TARGET].session = NULL;

  if (!error && pairing.inputs) error = ob_npz_lend(pairing.inputs, diff_ref, &ref);
  if (!error) error = ob_diff(&alone, arena, out_record);
  if (!error) ob_pairing_conclude(&pairing, pairing.inputs ? &ref.record : NULL, out_record);
  if (!error) ob_classes_name_flips(classes, out_record);
  if (!error && options->views)
    error = ob_views_add_twin(options->views, comparison, &pairing.regions);
  ob_npz_end(pairing.inputs);
  if (pairing.scratch) ob_scratch_remove(pairing.scratch);
  ob_regions_end(&pairing.regions, comparison);
  ob_twin_close(&pairing.twin);
  ob_comparison_close(comparison);
  return error;
}
