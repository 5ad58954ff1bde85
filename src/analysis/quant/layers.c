// From aligned tensors to layers: the nodes of each on both sides, and those that belong to none.
#include <math.h>

#include "analysis/quant/roles.h"
#include "analysis/quant/study.h"

static int weight_of(const ob_subject *subject, const ob_node *node) {
  if (ob_kind_is_weighted(node)) return 5;
  if (ob_kind_converts(node)) return ob_kind_encodes(node);
  if (!ob_subject_is_real(subject, node->outputs[0])) return 0;
  return ob_kind_moves(node) ? 2 : ob_kind_clamps(node) ? 3 : 4;
}

int32_t ob_region_main_node(const ob_subject *subject, const ob_region *region) {
  const ob_node *nodes = subject->graph->nodes;
  int32_t best = OB_ABSENT;
  for (size_t i = 0; i < region->node_count; i++)
    if (best == OB_ABSENT ||
        weight_of(subject, &nodes[region->nodes[i]]) >= weight_of(subject, &nodes[best]))
      best = region->nodes[i];
  return best;
}

// `stand_ins` has, for each float tensor, the last layer so far that it is the partner of.
static void plan_layer(ob_study *study, ob_layer *layer, size_t *stand_ins, bool *has_stand_in) {
  layer->main_node = ob_region_main_node(&study->quantised, &layer->region);
  bool is_repeat = false;
  for (size_t i = 0; i < layer->region.input_count; i++) {
    size_t source = (size_t)study->layer_of[layer->region.inputs[i]];
    stand_ins[study->layers[source].partner] = source;
    is_repeat |= study->layers[source].partner == layer->partner;
  }
  layer->float_region =
      is_repeat ? (ob_region){.inputs = &layer->partner, .input_count = 1}
                : ob_region_behind(&study->real, layer->partner, has_stand_in, &study->arena);
  size_t *sources = OB_NEW(&study->arena, size_t, layer->float_region.input_count);
  for (size_t i = 0; i < layer->float_region.input_count; i++)
    sources[i] = stand_ins[layer->float_region.inputs[i]];
  layer->sources = sources;
  stand_ins[layer->partner] = (size_t)(layer - study->layers);
  has_stand_in[layer->partner] = true;
}

// The ops that compute real values of which no layer shows the result.
static void list_unaligned(ob_study *study, ob_role role) {
  const ob_subject *subject = role == OB_ROLE_REF ? &study->real : &study->quantised;
  const ob_graph *graph = subject->graph;
  bool *is_shown = OB_NEW(&study->arena, bool, graph->node_count);
  for (size_t l = 0; l < study->layer_count; l++) {
    const ob_layer *layer = &study->layers[l];
    const ob_region *region = role == OB_ROLE_REF ? &layer->float_region : &layer->region;
    int32_t main_node = ob_region_main_node(subject, region);
    for (size_t i = 0; i < region->node_count; i++)
      is_shown[region->nodes[i]] |=
          region->nodes[i] == main_node || !ob_kind_is_weighted(&graph->nodes[region->nodes[i]]);
  }
  ob_unaligned *found = OB_NEW(study->report, ob_unaligned, graph->node_count);
  size_t count = 0;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    if (is_shown[n] || !node->output_count || ob_kind_converts(node) || ob_kind_moves(node) ||
        ob_subject_source(subject, node->outputs[0]) == OB_ABSENT ||
        !(ob_subject_is_real(subject, node->outputs[0]) || ob_kind_is_weighted(node)))
      continue;
    found[count++] = (ob_unaligned){(int32_t)n, ob_arena_format(study->report, "%s", node->op),
                                    ob_subject_name(subject, node->outputs[0], study->report)};
  }
  study->record->unaligned[role] = found;
  study->record->unaligned_count[role] = count;
}

void ob_study_plan_layers(ob_study *study) {
  size_t *stand_ins = OB_NEW(&study->arena, size_t, study->real.graph->tensor_count);
  bool *has_stand_in = OB_NEW(&study->arena, bool, study->real.graph->tensor_count);
  for (size_t l = 0; l < study->layer_count; l++)
    plan_layer(study, &study->layers[l], stand_ins, has_stand_in);
  for (ob_role role = 0; role < OB_ROLES; role++) list_unaligned(study, role);
}

static ob_error *run_in_float(const ob_study *study, const ob_layer *layer, const ob_array *values,
                              ob_array *work, ob_arena *arena, ob_array *out_reals) {
  const ob_region *region = &layer->float_region;
  for (size_t i = 0; i < region->input_count; i++) {
    const ob_layer *source = &study->layers[layer->sources[i]];
    ob_array *input = &work[region->inputs[i]];
    ob_array reals = ob_subject_reals(&study->quantised, values, source->tensor, arena);
    OB_REQUIRE(ob_array_count(&reals) == ob_array_count(input), "the two layers' sizes differ");
    reals = ob_reals_turn(&reals, ob_turn_back(source->turn), &input->shape, arena);
    *input = ob_reals_store(&reals, input->dtype, &(ob_quant){0}, arena);
  }
  ob_machine *machine = ob_machine_fork(study->real.machine);
  ob_error *error = NULL;
  for (size_t i = 0; !error && i < region->node_count; i++)
    error = ob_subject_step(&study->real, machine, region->nodes[i], true, work, arena);
  ob_machine_destroy(machine);
  OB_TRY(error);
  ob_array reals = ob_subject_reals(&study->real, work, layer->partner, arena);
  const ob_shape *shape = &values[layer->tensor].shape;
  OB_REQUIRE(ob_array_count(&reals) == ob_shape_count(shape), "the two layers' sizes differ");
  *out_reals = ob_reals_turn(&reals, layer->turn, shape, arena);
  return NULL;
}

ob_error *ob_layer_in_float(const ob_study *study, const ob_layer *layer, const ob_array *values,
                            ob_array *real, ob_arena *arena, ob_array *out_reals) {
  const ob_region *region = &layer->float_region;
  ob_stash stash = {real};
  for (size_t i = 0; i < region->input_count; i++) ob_stash_keep(&stash, region->inputs[i]);
  for (size_t i = 0; i < region->node_count; i++)
    ob_stash_keep_results(&stash, &study->real.graph->nodes[region->nodes[i]]);
  ob_error *error = run_in_float(study, layer, values, real, arena, out_reals);
  ob_stash_restore(&stash);
  return error;
}

static double measured(const ob_power *power, double noise) {
  return power->signal > 0 || power->noise > 0 ? ob_decibels(power->signal, noise) : OB_EXACT_DB;
}

void ob_study_record_layers(ob_study *study) {
  ob_quant_record *record = study->record;
  ob_arena *arena = study->report;
  record->layers = OB_NEW(arena, ob_layer_record, study->layer_count);
  for (size_t l = 0; l < study->layer_count; l++) {
    const ob_layer *layer = &study->layers[l];
    const ob_layer_sums *sums = &layer->sums;
    if (layer->main_node == OB_ABSENT) continue;
    const ob_region *region = &layer->region;
    record->layers[record->layer_count++] = (ob_layer_record){
        layer->main_node,
        ob_arena_copy(arena, region->nodes, region->node_count * sizeof *region->nodes),
        region->node_count,
        ob_arena_format(arena, "%s", study->quantised.graph->nodes[layer->main_node].op),
        ob_subject_name(&study->quantised, layer->tensor, arena),
        ob_subject_name(&study->real, layer->partner, arena),
        layer->aligned_by,
        sums->seen ? measured(&sums->whole, sums->whole.noise) : NAN,
        sums->has_local ? measured(&sums->local, sums->local.noise) : NAN,
        sums->has_local && !sums->is_unsplit ? measured(&sums->local, sums->weights) : NAN,
        sums->has_local && !sums->is_unsplit ? measured(&sums->local, sums->activations) : NAN,
        sums->seen ? sums->clipped / sums->seen : NAN};
  }
}
