#include "analysis/twin/walk.h"

#include <math.h>

// These only propose pairs. Whether a pair agrees is judged by bounds, in regions.c.
static const double float32_tolerance = 1e-3, quantised_tolerance = 0.4;
enum { SHORT_FORMAT_ROUNDOFFS = 32, CLEARLY_NEARER = 4 };

// Sums of the same numbers in another order differ by far less.
static const double same_values = 1e-11;

static const ob_pair no_pair = {{OB_ABSENT}, INFINITY, .onward = {OB_ABSENT}};

double ob_walk_tolerance(const ob_float_format *precision) {
  return precision ? SHORT_FORMAT_ROUNDOFFS * ob_float_roundoff(precision) : float32_tolerance;
}

ob_digest ob_walk_digest(const ob_walk *walk, int32_t tensor, const ob_array *value,
                         ob_arena *arena) {
  ob_array reals = ob_array_as_reals(value, &walk->graph->tensors[tensor].quant, arena);
  return ob_digest_of(&reals, arena);
}

ob_array ob_walk_view(const ob_walk *walk, int32_t tensor, const ob_view *view, ob_arena *arena) {
  const ob_tensor *own = &walk->graph->tensors[tensor];
  return ob_reorder_into(&view->reorder, &walk->layers.items[view->layer].array, own->dtype,
                         &own->quant, &view->shape, arena);
}

static bool is_output(const ob_walk *walk, int32_t tensor) {
  return walk->comparison->ends[tensor] &&
         (walk->comparison->producers[tensor] != OB_ABSENT || walk->graph->tensors[tensor].data);
}

static bool is_alignable(const ob_walk *walk, int32_t tensor) {
  const ob_tensor *own = &walk->graph->tensors[tensor];
  return walk->comparison->ends[tensor] ||
         (walk->origins[tensor] == OB_FROM_INPUTS && !own->is_unnamed_result &&
          (own->quant.count || ob_dtype_is_float(own->dtype)));
}

static void compute(ob_walk *walk, size_t index) {
  const ob_node *node = &walk->graph->nodes[index];
  ob_arena *arena = &walk->node_arenas[index];
  ob_arena_clear(arena);
  ob_error_destroy(
      ob_step_from_start(walk->machine, walk->comparison->graph_index, index, walk->values, arena));
  for (size_t i = 0; i < node->output_count; i++) {
    int32_t tensor = node->outputs[i];
    if (tensor == OB_ABSENT) continue;
    walk->computed[tensor] = walk->values[tensor];
    if (is_alignable(walk, tensor))
      walk->digests[tensor] = ob_walk_digest(walk, tensor, &walk->values[tensor], arena);
  }
}

void ob_walk_begin(ob_walk *walk, const ob_comparison *comparison, const ob_twin *twin,
                   ob_sample *sample) {
  const ob_graph *graph = comparison->graph;
  *walk = (ob_walk){comparison, twin, graph};
  ob_arena *arena = &walk->arena;
  walk->origins = ob_tensor_origins(graph, arena);
  walk->tolerance = twin->is_quantised ? quantised_tolerance : ob_walk_tolerance(twin->precision);
  walk->machine = ob_machine_create(comparison->model, NULL);
  walk->node_arenas = OB_NEW(arena, ob_arena, graph->node_count);
  walk->values = ob_machine_values(walk->machine, comparison->graph_index, arena);
  for (size_t i = 0; i < graph->input_count; i++)
    walk->values[graph->inputs[i]] = sample->inputs[i];
  walk->computed = ob_arena_copy(arena, walk->values, graph->tensor_count * sizeof(ob_array));
  walk->digests = OB_NEW(arena, ob_digest, graph->tensor_count);
  walk->pairs = OB_NEW(arena, ob_pair, graph->tensor_count);
  for (int32_t t = 0; (size_t)t < graph->tensor_count; t++)
    if (comparison->ends[t]) walk->digests[t] = ob_walk_digest(walk, t, &walk->values[t], arena);
  for (size_t n = 0; n < graph->node_count; n++) compute(walk, n);
  walk->unaided = OB_NEW(arena, ob_array, graph->output_count);
  for (size_t i = 0; i < graph->output_count; i++)
    if (walk->values[graph->outputs[i]].data)
      walk->unaided[i] = ob_array_copy(arena, &walk->values[graph->outputs[i]]);
}

void ob_walk_end(ob_walk *walk) {
  for (size_t n = 0; n < walk->graph->node_count; n++) ob_arena_clear(&walk->node_arenas[n]);
  ob_machine_destroy(walk->machine);
  ob_arena_clear(&walk->arena);
}

size_t ob_walk_result_of(const ob_walk *walk, int32_t layer) {
  for (size_t i = 0; i < walk->layers.result_count; i++)
    if (walk->originals[walk->layers.results[i].layer] == walk->originals[layer]) return i;
  return SIZE_MAX;
}

ob_pair ob_walk_find(const ob_walk *walk, int32_t tensor, const ob_digest *digest) {
  ob_pair best = no_pair;
  for (int32_t layer = 0; (size_t)layer < walk->layers.count; layer++) {
    const ob_digest *other = &walk->layer_digests[layer];
    if (!ob_digests_agree(other, digest, walk->tolerance)) continue;
    if (best.view.layer != OB_ABSENT && walk->originals[layer] == walk->originals[best.view.layer])
      continue;
    // One number, however often repeated, is too easily met by chance.
    if (digest->deviation == 0 &&
        (!is_output(walk, tensor) || ob_walk_result_of(walk, layer) == SIZE_MAX))
      continue;
    ob_reorder reorder;
    double limit = fmin(best.distance, walk->tolerance);
    if (isinf(ob_digest_reorder(other, digest, CLEARLY_NEARER * limit, &reorder))) continue;
    double distance = ob_digest_distance(other, &reorder, digest);
    if (!(distance < limit)) continue;
    best.view = (ob_view){layer, reorder, digest->shape};
    best.distance = distance;
  }
  return best;
}

// A tensor that is near a layer is not that layer if another is much nearer: it only lacks a small
// bias, say, that the next op adds.
void ob_walk_count_claims(ob_walk *walk) {
  ob_arena scratch = {0};
  double *nearest = OB_NEW(&scratch, double, walk->layers.count);
  for (size_t layer = 0; layer < walk->layers.count; layer++) {
    nearest[layer] = INFINITY;
    walk->is_claimed[layer] = layer < walk->layers.input_count;
  }
  for (const ob_pair *pair = walk->pairs; pair < walk->pairs + walk->graph->tensor_count; pair++) {
    if (pair->view.layer == OB_ABSENT) continue;
    int32_t original = walk->originals[pair->view.layer];
    walk->is_claimed[original] = true;
    walk->is_claimed[walk->originals[ob_pair_passed_on(pair)->layer]] = true;
    nearest[original] = fmin(nearest[original], pair->distance);
  }
  for (size_t t = 0; t < walk->graph->tensor_count; t++) {
    ob_pair *pair = &walk->pairs[t];
    if (pair->view.layer == OB_ABSENT || pair->is_adopted || pair->onward.layer != OB_ABSENT ||
        walk->comparison->ends[t])
      continue;
    double noise = ob_float_roundoff(walk->twin->precision ? walk->twin->precision : &ob_fp32);
    if (pair->distance > CLEARLY_NEARER * (nearest[walk->originals[pair->view.layer]] + noise))
      *pair = no_pair;
  }
  ob_arena_clear(&scratch);
}

void ob_walk_match(ob_walk *walk, const ob_layers *layers) {
  walk->layers = *layers;
  ob_digest *digests = walk->layer_digests = OB_NEW(&walk->arena, ob_digest, layers->count);
  walk->originals = OB_NEW(&walk->arena, int32_t, layers->count);
  walk->is_claimed = OB_NEW(&walk->arena, bool, layers->count);
  for (int32_t layer = 0; (size_t)layer < layers->count; layer++) {
    digests[layer] = ob_digest_of(&layers->items[layer].array, &walk->arena);
    int32_t first = 0;
    while (first < layer && !ob_digests_agree(&digests[first], &digests[layer], same_values))
      first++;
    walk->originals[layer] = first < layer ? walk->originals[first] : layer;
  }
  for (int32_t t = 0; (size_t)t < walk->graph->tensor_count; t++)
    walk->pairs[t] = walk->digests[t].values ? ob_walk_find(walk, t, &walk->digests[t]) : no_pair;
  ob_walk_count_claims(walk);
}

static void pair_again(ob_walk *walk, int32_t tensor, bool *changed) {
  ob_pair *pair = &walk->pairs[tensor];
  if (pair->is_adopted || pair->onward.layer != OB_ABSENT) {
    walk->values[tensor] = ob_walk_view(walk, tensor, ob_pair_passed_on(pair), &walk->arena);
    return;
  }
  *pair = ob_walk_find(walk, tensor, &walk->digests[tensor]);
  changed[tensor] = true;
}

void ob_walk_adopt(ob_walk *walk, int32_t tensor) {
  const ob_graph *graph = walk->graph;
  bool *changed = OB_NEW(&walk->arena, bool, graph->tensor_count);
  pair_again(walk, tensor, changed);
  changed[tensor] = true;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    bool is_due = false;
    for (size_t i = 0; i < node->input_count; i++)
      is_due |= node->inputs[i] != OB_ABSENT && changed[node->inputs[i]];
    if (!is_due) continue;
    compute(walk, n);
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) pair_again(walk, node->outputs[i], changed);
  }
  ob_walk_count_claims(walk);
}

bool *ob_walk_explained_layers(const ob_walk *walk, ob_arena *arena) {
  bool *explained = OB_NEW(arena, bool, walk->layers.count);
  for (int32_t index = (int32_t)walk->layers.count - 1; index >= 0; index--) {
    const ob_layer *layer = &walk->layers.items[index];
    explained[index] |= ob_walk_is_claimed(walk, index);
    for (size_t i = 0; explained[index] && i < layer->source_count; i++)
      explained[layer->sources[i]] = true;
  }
  return explained;
}
