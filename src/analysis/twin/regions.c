#include "analysis/twin/regions.h"

#include <math.h>

#include "analysis/distance.h"
#include "analysis/error_shape.h"
#include "analysis/twin/channels.h"

// Folding a batch norm rounds each weight a few times, and leaves a bias in which larger terms have
// cancelled. So each value is also allowed this many roundoffs of its own size and the typical one.
enum { FLOAT32_ROUNDOFFS = 64, SHORT_FORMAT_ROUNDOFFS = 8 };

enum {
  SIDES_THAT_ROUND = 2,
  LONGEST_LAYER = 3, // ops: a product, its bias and its activation
  BEYOND_SCATTER = 32,
  MUCH_FURTHER = 4,
  MOST_RETRIES = 8,
  MOST_LAYERS_TOLD = 4
};

typedef enum ob_ruling { AGREES, DIFFERS, UNDECIDED } ob_ruling;

// One sample.
typedef struct ob_sitting {
  ob_regions *regions;
  ob_walk *walk;
  size_t sample;
  bool *is_known;   // per tensor
  ob_array *values; // of the known ones: the twin's
  bool *included;   // per node, and false between uses
  size_t partings;
  ob_arena arena;
} ob_sitting;

// One region on that sample.
typedef struct ob_region {
  int32_t tensor;
  size_t slot; // among the head's outputs
  ob_unit unit;
  ob_array theirs;
  double rms;
  ob_trial trial;
  ob_tolerance tolerance;
  const char *doubt;
} ob_region;

void ob_regions_begin(ob_regions *regions, const ob_comparison *comparison) {
  const ob_graph *graph = comparison->graph;
  *regions = (ob_regions){OB_NEW(comparison->arena, ob_parting *, graph->tensor_count),
                          OB_NEW(comparison->arena, ob_twin_op_record, graph->node_count),
                          .is_doubted = OB_NEW(comparison->arena, bool, graph->node_count)};
}

void ob_regions_end(ob_regions *regions, const ob_comparison *comparison) {
  for (size_t t = 0; regions->partings && t < comparison->graph->tensor_count; t++)
    if (regions->partings[t]) ob_exhibits_clear(&regions->partings[t]->exhibits);
}

static double allowance_of(const ob_twin *twin) {
  return twin->precision ? SHORT_FORMAT_ROUNDOFFS * ob_float_roundoff(twin->precision)
                         : FLOAT32_ROUNDOFFS * ob_float_roundoff(&ob_fp32);
}

// With `result`, the ops' own bounds count too.
static bool is_within(const ob_sitting *sitting, const ob_region *region, const ob_array *ours,
                      const ob_result *result) {
  const ob_array *theirs = &region->theirs;
  if (!ours->data || !ob_shape_equal(&ours->shape, &theirs->shape)) return false;
  double share = ob_dtype_is_float(ours->dtype) ? allowance_of(sitting->walk->twin) : 0;
  for (size_t i = 0, count = ob_array_count(ours); i < count; i++) {
    double a = ob_array_real(ours, i), b = ob_array_real(theirs, i);
    if (a == b || (isnan(a) && isnan(b))) continue;
    double allowed = isfinite(a) ? share * (fabs(a) + region->rms) : 0;
    if (fabs(a - b) <= allowed) continue;
    if (!result) return false;
    ob_interval interval = ob_result_interval(result, &region->tolerance, i);
    if (ob_interval_error(interval, theirs, i) > allowed + SIDES_THAT_ROUND * interval.radius)
      return false;
  }
  return true;
}

// The bound of a long sum is wide enough to hide a slightly wrong gain. But rounding errors
// scatter, and don't follow the values.
static bool has_other_gains(ob_sitting *sitting, const ob_region *region, const ob_array *ours) {
  const ob_walk *walk = sitting->walk;
  const ob_unit *unit = &region->unit;
  if (walk->twin->precision || unit->node_count > LONGEST_LAYER ||
      !ob_node_is_heavy(&walk->graph->nodes[unit->nodes[0]]))
    return false;
  double share = allowance_of(walk->twin);
  return ob_distance_between(ours, &region->theirs).rms > BEYOND_SCATTER * share * region->rms &&
         ob_diagnose_channels(ours, &region->theirs, share, region->rms, &sitting->arena).cause ==
             ob_cause_named("scale");
}

static ob_ruling try_region(ob_sitting *sitting, ob_region *region) {
  const ob_walk *walk = sitting->walk;
  ob_trial *trial = &region->trial;
  *trial = (ob_trial){walk->machine, walk->comparison->graph_index, &region->unit, sitting->values};
  ob_error *error = ob_trial_begin(trial);
  if (error) {
    region->doubt = ob_arena_format(&sitting->arena, "%s", error->message);
    ob_error_destroy(error);
    return UNDECIDED;
  }
  const ob_result *expected = &trial->expected[region->slot];
  ob_array *actual = OB_NEW(&trial->arena, ob_array, trial->call.output_count);
  ob_adopt_shape(&region->theirs, &expected->array.shape);
  actual[region->slot] = region->theirs;
  trial->actual = actual;
  if (is_within(sitting, region, &expected->array, NULL)) return AGREES;
  if (!ob_shape_equal(&expected->array.shape, &region->theirs.shape)) return DIFFERS;
  if (walk->twin->is_quantised || has_other_gains(sitting, region, &expected->array))
    return DIFFERS;

  const ob_float_format *precision = walk->twin->precision;
  ob_outcome outcome = trial->is_local && !precision ? ob_trial_definition(trial)
                                                     : ob_trial_spread(trial, precision);
  region->tolerance = outcome.worst_tolerance;
  if (outcome.fit == OB_FIT_VACUOUS) {
    region->doubt = "rounding alone could move the result so far that a match proves nothing";
    return UNDECIDED;
  }
  if (outcome.fit != OB_FIT_NONE || is_within(sitting, region, &expected->array, expected))
    return AGREES;
  region->doubt = "its inputs hold NaN or infinity";
  return trial->has_wild_samples && !trial->is_local ? UNDECIDED : DIFFERS;
}

// If the twin's inputs take the region further from the twin's result than the model's own did,
// then those inputs only resemble the model's.
static bool drop_lookalikes(ob_sitting *sitting, const ob_region *region) {
  ob_walk *walk = sitting->walk;
  const ob_pair *pair = &walk->pairs[region->tensor];
  ob_digest ours = ob_walk_digest(walk, region->tensor, &region->trial.expected[region->slot].array,
                                  &sitting->arena);
  const ob_digest *theirs = &walk->layer_digests[pair->view.layer];
  if (pair->is_adopted || ours.count != theirs->count || !ours.values ||
      ob_digest_distance(theirs, &pair->view.reorder, &ours) <= MUCH_FURTHER * pair->distance)
    return false;
  bool has_dropped = false;
  for (size_t member = 0; member < region->unit.node_count; member++) {
    const ob_node *node = &walk->graph->nodes[region->unit.nodes[member]];
    for (size_t i = 0; i < node->input_count; i++) {
      int32_t input = node->inputs[i];
      if (input == OB_ABSENT || !ob_walk_is_paired(walk, input) || walk->comparison->ends[input] ||
          walk->pairs[input].is_adopted || walk->pairs[input].onward.layer != OB_ABSENT)
        continue;
      walk->pairs[input].view.layer = OB_ABSENT;
      sitting->is_known[input] = false;
      sitting->values[input] = (ob_array){0};
      has_dropped = true;
    }
  }
  return has_dropped;
}

// "conv1 (Conv2d(...)), bn1 (BatchNorm2d(...))": the layer, and those that only lead to it.
static const char *describe_layers(const ob_walk *walk, int32_t last, ob_arena *scratch) {
  bool *is_member = OB_NEW(scratch, bool, walk->layers.count);
  size_t count = 0, told = 0;
  is_member[last] = true;
  for (int32_t index = last; index >= 0; index--) {
    const ob_layer *layer = &walk->layers.items[index];
    count += is_member[index];
    for (size_t i = 0; is_member[index] && i < layer->source_count; i++)
      is_member[layer->sources[i]] |= !ob_walk_is_claimed(walk, layer->sources[i]) ||
                                      walk->originals[layer->sources[i]] == walk->originals[last];
  }
  ob_buffer text = {0};
  for (int32_t index = 0; index <= last; index++) {
    if (!is_member[index] || (++told >= MOST_LAYERS_TOLD && index < last)) continue;
    if (index == last && count > MOST_LAYERS_TOLD)
      ob_buffer_printf(&text, ", %zu more", count - MOST_LAYERS_TOLD);
    ob_buffer_printf(&text, "%s%s [%s]", told > 1 ? ", then " : "", walk->layers.items[index].name,
                     walk->layers.items[index].kind);
  }
  return ob_buffer_finish(&text, walk->comparison->arena);
}

static const char *layer_name(const ob_walk *walk, int32_t layer) {
  return ob_arena_format(walk->comparison->arena, "%s", walk->layers.items[layer].name);
}

static ob_parting *parting_at(ob_sitting *sitting, int32_t tensor) {
  ob_parting **parting = &sitting->regions->partings[tensor];
  if (!*parting) *parting = OB_NEW(sitting->walk->comparison->arena, ob_parting, 1);
  sitting->partings++;
  return *parting;
}

static bool reads_own_layer(const ob_walk *walk, const ob_region *region) {
  int32_t original = walk->originals[walk->pairs[region->tensor].view.layer];
  for (size_t member = 0; member < region->unit.node_count; member++) {
    const ob_node *node = &walk->graph->nodes[region->unit.nodes[member]];
    for (size_t i = 0; i < node->input_count; i++)
      if (node->inputs[i] != OB_ABSENT && ob_walk_is_paired(walk, node->inputs[i]) &&
          walk->originals[ob_pair_passed_on(&walk->pairs[node->inputs[i]])->layer] == original)
        return true;
  }
  return false;
}

static void keep_evidence(ob_sitting *sitting, const ob_region *region) {
  const ob_walk *walk = sitting->walk;
  ob_arena *arena = walk->comparison->arena;
  const ob_result *expected = &region->trial.expected[region->slot];
  bool has_its_shape = ob_shape_equal(&expected->array.shape, &region->theirs.shape);
  ob_parting *parting = parting_at(sitting, region->tensor);
  if (!parting->samples++) {
    int32_t layer = walk->pairs[region->tensor].view.layer;
    parting->unit = region->unit;
    parting->unit.nodes =
        ob_arena_copy(arena, region->unit.nodes, region->unit.node_count * sizeof(int32_t));
    parting->layer = layer_name(walk, layer);
    parting->layers = describe_layers(walk, layer, &sitting->arena);
    parting->has_no_layer = reads_own_layer(walk, region);
    parting->has_wrong_shape = !has_its_shape;
    if (has_its_shape && !walk->twin->is_quantised) {
      if (ob_result_match(expected, &region->tolerance, &region->theirs).outside)
        parting->error = ob_error_shape_of(expected, &region->tolerance, &region->theirs, arena);
      else
        parting->error.description =
            ob_arena_format(arena, "the results are up to %.3g apart",
                            ob_distance_between(&expected->array, &region->theirs).max);
      parting->by_channel = ob_diagnose_channels(&expected->array, &region->theirs,
                                                 allowance_of(walk->twin), region->rms, arena);
    } else if (!has_its_shape) {
      parting->error.description =
          ob_arena_format(arena, "the result is %s in the model and %s in the twin",
                          ob_shape_text(arena, &expected->array.shape),
                          ob_shape_text(arena, &region->theirs.shape));
    }
    parting->error.sample = sitting->sample;
    parting->error.tensor = region->tensor;
  }
  bool is_same_region = parting->unit.node_count == region->unit.node_count &&
                        parting->unit.nodes[0] == region->unit.nodes[0];
  if (has_its_shape && is_same_region && !walk->twin->is_quantised)
    ob_exhibits_add(&parting->exhibits, &region->trial, false);
}

static void record_ruling(ob_sitting *sitting, const ob_region *region, ob_ruling ruling) {
  const ob_walk *walk = sitting->walk;
  ob_regions *regions = sitting->regions;
  if (ruling == DIFFERS) keep_evidence(sitting, region);
  if (ruling == UNDECIDED)
    regions->doubt = ob_arena_format(walk->comparison->arena, "%s", region->doubt);
  for (size_t member = 0; member < region->unit.node_count; member++) {
    int32_t node = region->unit.nodes[member];
    ob_twin_op_record *op = &regions->ops[node];
    bool is_head = node == ob_unit_head(&region->unit);
    ob_standing standing = !is_head            ? OB_STANDING_INSIDE
                           : ruling == DIFFERS ? OB_STANDING_DIFFERS
                                               : OB_STANDING_ALIGNED;
    regions->is_doubted[node] |= ruling == UNDECIDED;
    regions->has_agreement |= ruling == AGREES && ob_node_is_heavy(&walk->graph->nodes[node]);
    if (standing <= op->standing) continue;
    op->standing = standing;
    if (is_head) op->layer = layer_name(walk, walk->pairs[region->tensor].view.layer);
  }
}

// The walk has computed the region already, from inputs that are as good as the twin's.
static bool has_agreed(const ob_sitting *sitting, const ob_region *region) {
  const ob_walk *walk = sitting->walk;
  for (size_t member = 0; member < region->unit.node_count; member++) {
    const ob_node *node = &walk->graph->nodes[region->unit.nodes[member]];
    for (size_t i = 0; i < node->input_count; i++) {
      const ob_pair *pair = node->inputs[i] == OB_ABSENT ? NULL : &walk->pairs[node->inputs[i]];
      if (pair && pair->view.layer != OB_ABSENT && !pair->is_adopted &&
          pair->distance > allowance_of(walk->twin) / MUCH_FURTHER)
        return false;
    }
  }
  return is_within(sitting, region, &walk->computed[region->tensor], NULL);
}

static ob_unit plan_unit(ob_sitting *sitting, size_t head, ob_arena *arena) {
  size_t count;
  sitting->included[head] = true;
  ob_unit unit =
      *ob_units_plan(sitting->walk->graph, sitting->is_known, sitting->included, arena, &count);
  sitting->included[head] = false;
  return unit;
}

static void judge_region(ob_sitting *sitting, size_t head, size_t slot) {
  ob_walk *walk = sitting->walk;
  int32_t tensor = walk->graph->nodes[head].outputs[slot];
  const ob_view *view = &walk->pairs[tensor].view;
  ob_arena arena = {0};
  ob_region region = {tensor, slot, .theirs = ob_walk_view(walk, tensor, view, &arena),
                      walk->layer_digests[view->layer].rms};
  ob_ruling ruling;
  for (int retries = 0;; retries++) {
    region.unit = plan_unit(sitting, head, &arena);
    ruling = has_agreed(sitting, &region) ? AGREES : try_region(sitting, &region);
    if (ruling != DIFFERS || retries == MOST_RETRIES || !drop_lookalikes(sitting, &region)) break;
    ob_trial_end(&region.trial);
  }
  record_ruling(sitting, &region, ruling);
  ob_trial_end(&region.trial);
  ob_arena_clear(&arena);
}

static void take_values(ob_sitting *sitting, int32_t tensor) {
  const ob_walk *walk = sitting->walk;
  const ob_pair *pair = &walk->pairs[tensor];
  bool is_given =
      walk->origins[tensor] != OB_FROM_INPUTS || (walk->comparison->producers[tensor] == OB_ABSENT);
  sitting->is_known[tensor] = is_given || ob_walk_is_paired(walk, tensor);
  if (is_given)
    sitting->values[tensor] = walk->values[tensor];
  else if (sitting->is_known[tensor])
    sitting->values[tensor] = ob_walk_view(walk, tensor, ob_pair_passed_on(pair), &sitting->arena);
  if (pair->onward.layer == OB_ABSENT) return;
  ob_parting *parting = parting_at(sitting, tensor);
  parting->extra_layer = layer_name(walk, pair->onward.layer);
  parting->extra_layers = describe_layers(walk, pair->onward.layer, &sitting->arena);
}

// Backward, so that a lookalike is dropped before it is blamed.
void ob_regions_judge(ob_regions *regions, ob_walk *walk, size_t sample) {
  const ob_graph *graph = walk->graph;
  ob_sitting sitting = {regions, walk, sample};
  sitting.is_known = OB_NEW(&sitting.arena, bool, graph->tensor_count);
  sitting.values = OB_NEW(&sitting.arena, ob_array, graph->tensor_count);
  sitting.included = OB_NEW(&sitting.arena, bool, graph->node_count);
  for (size_t t = 0; t < graph->tensor_count; t++) take_values(&sitting, (int32_t)t);
  for (size_t n = graph->node_count; n--;)
    for (size_t i = 0; i < graph->nodes[n].output_count; i++)
      if (graph->nodes[n].outputs[i] != OB_ABSENT &&
          ob_walk_is_paired(walk, graph->nodes[n].outputs[i]))
        judge_region(&sitting, n, i);
  ob_walk_count_claims(walk);
  regions->parted_samples += sitting.partings > 0;
  ob_arena_clear(&sitting.arena);
}

size_t ob_regions_widest_parting(const ob_regions *regions, const ob_graph *graph) {
  size_t widest = 0;
  for (size_t t = 0; t < graph->tensor_count; t++) {
    const ob_parting *parting = regions->partings[t];
    size_t heavy = 0;
    for (size_t i = 0; parting && i < parting->unit.node_count; i++)
      heavy += ob_node_is_heavy(&graph->nodes[parting->unit.nodes[i]]);
    if (heavy > widest) widest = heavy;
  }
  return widest;
}
