// After the files part, no later tensor is near its layer. This finds the layer of a tensor just
// past the parting, so that the walk can go on from the twin's values.
#include <math.h>
#include <stdlib.h>

#include "analysis/twin/rehearsal.h"

enum {
  MOST_CONSIDERED = 12, // layers for one tensor,
  MOST_REHEARSED = 6,   // and views of them
  CLOSE_BY = 4,         // layers from a paired one
  LONG_REACH = 6,       // heavy ops: a twin may show nothing of a whole attention block
  RUNS_OF_WORK = 200,   // what all rehearsals may cost, in runs of the model
};

static const double related = 0.8, similar = 0.3; // distances

typedef struct ob_candidate {
  ob_view view;
  double distance; // infinite unless it is related
  int remoteness;
} ob_candidate;

// A tensor or a layer is lost if it has no pair, and nothing that follows from it has one.
typedef struct ob_search {
  ob_walk *walk;
  ob_arena arena;
  int32_t *lost; // tensors, in execution order
  size_t lost_count;
  int *depths;          // per tensor: heavy ops since the last that is not lost
  bool *is_lost;        // per tensor
  bool *is_relied_upon; // per tensor: a paired tensor follows from it
  int *remoteness;      // per layer: lost layers in a row, itself included
  int32_t *nearest;     // the lost layers, by remoteness
  size_t nearest_count;
  size_t work, budget;
  int32_t weak_tensor; // the first pair that had weak support
  ob_candidate weak;
} ob_search;

static void find_lost_tensors(ob_search *search) {
  const ob_walk *walk = search->walk;
  const ob_graph *graph = walk->graph;
  bool *is_lost = search->is_lost = OB_NEW(&search->arena, bool, graph->tensor_count);
  bool *relied = search->is_relied_upon = OB_NEW(&search->arena, bool, graph->tensor_count);
  for (size_t i = 0; i < graph->output_count; i++) is_lost[graph->outputs[i]] = true;
  for (size_t n = graph->node_count; n--;) {
    const ob_node *node = &graph->nodes[n];
    bool is_found = false, is_needed = false;
    for (size_t i = 0; i < node->output_count; i++) {
      int32_t output = node->outputs[i];
      if (output == OB_ABSENT) continue;
      bool varies = walk->origins[output] == OB_FROM_INPUTS;
      bool is_settled = varies && (ob_walk_is_paired(walk, output) || relied[output]);
      is_lost[output] &= varies && !is_settled;
      is_found |= is_settled;
      is_needed |= is_lost[output];
    }
    for (size_t i = 0; i < node->input_count; i++) {
      if (node->inputs[i] == OB_ABSENT) continue;
      relied[node->inputs[i]] |= is_found;
      is_lost[node->inputs[i]] |= is_needed && walk->comparison->producers[node->inputs[i]] >= 0;
    }
  }
  search->lost = OB_NEW(&search->arena, int32_t, graph->tensor_count);
  search->depths = OB_NEW(&search->arena, int, graph->tensor_count);
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    int depth = 0;
    for (size_t i = 0; i < node->input_count; i++)
      if (node->inputs[i] != OB_ABSENT && search->depths[node->inputs[i]] > depth)
        depth = search->depths[node->inputs[i]];
    for (size_t i = 0; i < node->output_count; i++) {
      int32_t output = node->outputs[i];
      if (output == OB_ABSENT || !is_lost[output] || search->lost_count == graph->tensor_count)
        continue;
      search->depths[output] = depth + ob_node_is_heavy(node);
      const ob_tensor *tensor = &graph->tensors[output];
      if (ob_dtype_is_float(tensor->dtype)) search->lost[search->lost_count++] = output;
    }
  }
}

static int compare_remoteness(const void *left, const void *right, void *remoteness) {
  int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
  int difference = ((const int *)remoteness)[a] - ((const int *)remoteness)[b];
  return difference ? difference : a - b;
}

static void find_lost_layers(ob_search *search) {
  const ob_walk *walk = search->walk;
  const bool *explained = ob_walk_explained_layers(walk, &search->arena);
  int *remoteness = search->remoteness = OB_NEW(&search->arena, int, walk->layers.count);
  search->nearest = OB_NEW(&search->arena, int32_t, walk->layers.count);
  for (int32_t index = 0; (size_t)index < walk->layers.count; index++) {
    const ob_layer *layer = &walk->layers.items[index];
    if (explained[index]) continue;
    for (size_t i = 0; i < layer->source_count; i++)
      if (remoteness[layer->sources[i]] > remoteness[index])
        remoteness[index] = remoteness[layer->sources[i]];
    remoteness[index] += walk->originals[index] == index;
    if (walk->layer_digests[index].deviation > 0) search->nearest[search->nearest_count++] = index;
  }
  qsort_r(search->nearest, search->nearest_count, sizeof *search->nearest, compare_remoteness,
          remoteness);
}

static bool same_axes(const ob_shape *a, const ob_shape *b) {
  ob_shape left = ob_shape_squeezed(a), right = ob_shape_squeezed(b);
  return ob_shape_equal(&left, &right);
}

// Another stride or padding keeps the channels, and another width keeps the positions.
static bool could_be_resized(const ob_shape *a, const ob_shape *b) {
  if (a->rank != b->rank || a->rank < 2 || a->dims[0] != b->dims[0]) return false;
  return a->rank == 2 || a->dims[1] == b->dims[1] || a->dims[a->rank - 1] == b->dims[a->rank - 1];
}

// The views in which a layer could be the tensor: the one that its values show, or else the usual.
static size_t list_views(const ob_search *search, int32_t tensor, int32_t layer, bool is_resized,
                         ob_candidate *out) {
  const ob_walk *walk = search->walk;
  const ob_digest *own = &walk->digests[tensor], *other = &walk->layer_digests[layer];
  ob_shape shape = own->values ? own->shape : walk->graph->tensors[tensor].shape;
  if (!other->values || (ob_shape_count(&shape) != other->count) != is_resized) return 0;
  ob_candidate candidate = {{layer, .shape = shape}, INFINITY, search->remoteness[layer]};
  if (own->values && !is_resized)
    candidate.distance = ob_digest_reorder(other, own, related, &candidate.view.reorder);
  out[0] = candidate;
  if (isfinite(candidate.distance)) return 1;
  size_t count = 0;
  for (ob_layout which = 0; which < (other->shape.rank > 2 ? OB_LAYOUTS : 1); which++) {
    candidate.view.reorder = ob_reorder_usual(&other->shape, which);
    ob_shape reordered = ob_reorder_shape(&candidate.view.reorder);
    if (is_resized) candidate.view.shape = reordered;
    if (is_resized ? could_be_resized(&reordered, &shape)
                   : same_axes(&reordered, &shape) &&
                         (!which || ob_reorder_moves(&candidate.view.reorder)))
      out[count++] = candidate;
  }
  return count ? count : !is_resized;
}

static int compare_candidates(const void *left, const void *right) {
  const ob_candidate *a = left, *b = right;
  if (a->distance != b->distance) return a->distance < b->distance ? -1 : 1;
  return a->remoteness != b->remoteness ? a->remoteness - b->remoteness
                                        : a->view.layer - b->view.layer;
}

static ob_candidate *list_candidates(ob_search *search, int32_t tensor, bool is_resized,
                                     size_t *out_count) {
  const ob_walk *walk = search->walk;
  int32_t producer = walk->comparison->producers[tensor];
  size_t inputs = search->is_lost[tensor] ? walk->graph->nodes[producer].input_count : 0, count = 0;
  ob_candidate *list =
      OB_NEW(&search->arena, ob_candidate, (MOST_CONSIDERED + inputs) * OB_LAYOUTS);
  for (size_t i = 0, considered = 0; i < search->nearest_count && considered < MOST_CONSIDERED;
       i++) {
    size_t added = list_views(search, tensor, search->nearest[i], is_resized, list + count);
    considered += added > 0;
    count += added;
  }
  // The twin may lack the op, and then the tensor's layer is that of its input.
  for (size_t i = 0; i < inputs; i++) {
    int32_t input = walk->graph->nodes[producer].inputs[i];
    if (input != OB_ABSENT && ob_walk_is_paired(walk, input))
      count += list_views(search, tensor, ob_pair_passed_on(&walk->pairs[input])->layer, is_resized,
                          list + count);
  }
  qsort(list, count, sizeof *list, compare_candidates);
  *out_count = count < MOST_REHEARSED ? count : MOST_REHEARSED;
  return list;
}

static bool adopt(ob_walk *walk, int32_t tensor, const ob_view *view) {
  walk->pairs[tensor] = (ob_pair){*view, INFINITY, true, .onward.layer = OB_ABSENT};
  ob_walk_adopt(walk, tensor);
  return true;
}

static ob_support rehearse(ob_search *search, int32_t tensor, const ob_view *view, int reach) {
  return search->work > search->budget
             ? OB_SUPPORT_NONE
             : ob_rehearse(search->walk, tensor, view, reach, &search->work);
}

// The twin may have layers that the model lacks, after a tensor that still agrees.
static bool skip_layers(ob_search *search) {
  ob_walk *walk = search->walk;
  for (int32_t t = 0; (size_t)t < walk->graph->tensor_count; t++) {
    if (!ob_walk_is_paired(walk, t) || search->is_relied_upon[t] ||
        walk->pairs[t].onward.layer != OB_ABSENT || !walk->comparison->readers[t])
      continue;
    size_t count;
    const ob_candidate *list = list_candidates(search, t, false, &count);
    for (size_t i = 0; i < count; i++) {
      if (list[i].remoteness > CLOSE_BY || rehearse(search, t, &list[i].view, 1) != OB_SUPPORT_FIRM)
        continue;
      walk->pairs[t].onward = list[i].view;
      ob_walk_adopt(walk, t);
      return true;
    }
  }
  return false;
}

// Where one layer after another is off, as with a wrong epsilon in every batch norm, nothing that
// follows can vouch for a pair.
static bool adopt_similar(ob_search *search, size_t end) {
  int32_t tensor = OB_ABSENT;
  ob_candidate best = {.distance = similar};
  for (size_t at = 0; at < end; at++) {
    if (search->depths[search->lost[at]] > 1) continue;
    size_t count;
    const ob_candidate *list = list_candidates(search, search->lost[at], false, &count);
    if (!count || !list->remoteness || list->remoteness > CLOSE_BY) continue;
    // Of a tensor and its successors that are about as near, the first is where they part.
    if (list->distance >= (tensor == OB_ABSENT ? best.distance : best.distance / 2)) continue;
    tensor = search->lost[at];
    best = *list;
  }
  return tensor != OB_ABSENT && adopt(search->walk, tensor, &best.view);
}

static bool adopt_likeliest(ob_search *search) {
  return search->weak_tensor != OB_ABSENT
             ? adopt(search->walk, search->weak_tensor, &search->weak.view)
             : adopt_similar(search, search->lost_count);
}

// Whether two branches meet here that have both parted.
static bool joins_lost_branches(const ob_search *search, int32_t tensor) {
  const ob_node *node = &search->walk->graph->nodes[search->walk->comparison->producers[tensor]];
  size_t branches = 0;
  for (size_t i = 0; i < node->input_count; i++)
    branches += node->inputs[i] != OB_ABSENT && search->depths[node->inputs[i]] > 0;
  return branches > 1;
}

static bool adopt_supported(ob_search *search, int most_depth, int reach, bool is_resized) {
  for (size_t at = 0; at < search->lost_count && search->work <= search->budget; at++) {
    int32_t tensor = search->lost[at];
    if (search->depths[tensor] > most_depth) continue;
    size_t count;
    const ob_candidate *list = list_candidates(search, tensor, is_resized, &count);
    for (size_t i = 0; i < count; i++) {
      ob_support support = rehearse(search, tensor, &list[i].view, reach);
      if (support == OB_SUPPORT_FIRM)
        return (joins_lost_branches(search, tensor) && adopt_similar(search, at)) ||
               adopt(search->walk, tensor, &list[i].view);
      if (support == OB_SUPPORT_NONE || search->weak_tensor != OB_ABSENT ||
          list[i].remoteness > CLOSE_BY)
        continue;
      search->weak_tensor = tensor;
      search->weak = list[i];
    }
  }
  return false;
}

static bool is_spoken_for(const ob_walk *walk, int32_t layer) {
  for (size_t i = 0; i < walk->graph->output_count; i++) {
    const ob_pair *pair = &walk->pairs[walk->graph->outputs[i]];
    if (pair->view.layer != OB_ABSENT &&
        walk->originals[ob_pair_passed_on(pair)->layer] == walk->originals[layer])
      return true;
  }
  return false;
}

// The twin's spare output that is most like one of the model's: by values, name, size and place.
static bool find_result(const ob_search *search, size_t output, ob_view *out_view) {
  const ob_walk *walk = search->walk;
  int32_t tensor = walk->graph->outputs[output];
  const char *name = ob_port_name(walk->comparison->model, walk->comparison->graph_index, tensor);
  double best = 0;
  for (size_t i = 0; i < walk->layers.result_count; i++) {
    const ob_layer_result *result = &walk->layers.results[i];
    ob_candidate views[OB_LAYOUTS];
    if (is_spoken_for(walk, result->layer)) continue;
    bool has_size = list_views(search, tensor, result->layer, false, views) > 0;
    if (!has_size && !list_views(search, tensor, result->layer, true, views)) continue;
    bool has_name = ob_port_names_agree(name, result->name),
         has_place = i == output && walk->layers.result_count == walk->graph->output_count;
    double score = 4 * has_size + 2 * has_name + has_place;
    if (isfinite(views->distance)) score += 8 * (2 - views->distance);
    if (score <= best) continue;
    best = score;
    *out_view = views->view;
  }
  return best > 0;
}

static bool follows_from(const ob_search *search, int32_t layer, int32_t source) {
  const ob_walk *walk = search->walk;
  while (walk->originals[layer] != walk->originals[source]) {
    if (ob_walk_is_claimed(walk, layer) || !walk->layers.items[layer].source_count) return false;
    layer = walk->layers.items[layer].sources[0];
  }
  return true;
}

static bool pair_output(ob_search *search) {
  ob_walk *walk = search->walk;
  for (size_t i = 0; i < walk->graph->output_count; i++) {
    int32_t tensor = walk->graph->outputs[i];
    ob_pair *pair = &walk->pairs[tensor];
    ob_view view = {OB_ABSENT};
    if (walk->comparison->producers[tensor] == OB_ABSENT ||
        !ob_dtype_is_numeric(walk->graph->tensors[tensor].dtype))
      continue;
    if (pair->view.layer == OB_ABSENT) {
      if (find_result(search, i, &view)) return adopt(walk, tensor, &view);
    } else if (pair->onward.layer == OB_ABSENT && !search->is_relied_upon[tensor] &&
               ob_walk_result_of(walk, pair->view.layer) == SIZE_MAX &&
               find_result(search, i, &view) &&
               follows_from(search, view.layer, pair->view.layer)) {
      pair->onward = view; // the model stops short
      ob_walk_adopt(walk, tensor);
      return true;
    }
  }
  return false;
}

// From the surest and cheapest way to the least.
static bool resume_once(ob_search *search) {
  const ob_twin *twin = search->walk->twin;
  find_lost_tensors(search);
  find_lost_layers(search);
  if (search->lost_count && !twin->is_quantised &&
      (skip_layers(search) || adopt_supported(search, 1, 1, false) ||
       adopt_supported(search, 1, 1, true) || (!twin->gap && adopt_likeliest(search)) ||
       adopt_supported(search, LONG_REACH, 1, false) ||
       adopt_supported(search, LONG_REACH, 1, true) ||
       adopt_supported(search, INT32_MAX, LONG_REACH, false)))
    return true;
  return pair_output(search);
}

void ob_walk_resume(ob_walk *walk) {
  size_t elements = 1 << 16;
  for (size_t t = 0; t < walk->graph->tensor_count; t++) elements += walk->digests[t].count;
  size_t work = 0;
  for (bool goes_on = true; goes_on;) {
    ob_search search = {walk, .work = work, RUNS_OF_WORK * elements, OB_ABSENT};
    goes_on = resume_once(&search);
    work = search.work;
    ob_arena_clear(&search.arena);
  }
}
