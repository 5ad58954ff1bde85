// Finds each tensor's partner in the float model, in execution order. The float model is run on
// from the partners found so far, fed with the quantised model's values, so that a layer is
// recognised however much was lost before it.
#include <math.h>

#include "analysis/quant/likeness.h"
#include "analysis/quant/roles.h"
#include "analysis/quant/shortlist.h"
#include "analysis/quant/study.h"

enum {
  MOST_WEIGHTED = 4,
  MOST_OTHERS = 16,
  MOST_TAIL = 4,
  ENOUGH_VALUES = 32,
  LONGEST_REGION = 256
};

static const double ALIKE = 0.5, MUCH_ALIKE = 0.05, AS_GOOD_AS_EQUAL = 1e-4;

// How far a float tensor lies past the partners of a region's inputs.
typedef struct ob_reach {
  bool is_reached;
  size_t weighted, steps;
} ob_reach;

typedef struct ob_match {
  int32_t partner;
  ob_turn turn;
  double error, raw_error; // with and without the quantised tensor's rounding
  double cost;
  bool is_flat;
} ob_match;

static const ob_match no_match = {OB_ABSENT, .error = INFINITY, .cost = INFINITY};

typedef struct ob_aligner {
  ob_study *study;
  const ob_runs *runs;
  size_t run_count;
  ob_array **fed;  // per run: the float model's values, with partners replaced
  ob_reach *reach; // per float tensor; cleared after each search
  bool *is_aligned, *is_taken;
  size_t *depths; // per tensor of the quantised model: ops in a row since an aligned one
  const ob_shortlists *shortlists;
  int32_t latest; // the float node that gave the last partner
  size_t weighted_layers, weighted_alike;
  ob_arena arena;
} ob_aligner;

// The search for one tensor's partner.
typedef struct ob_search {
  int32_t tensor;
  ob_region region;
  size_t weighted;
  const ob_node *main_node;
  ob_array *reals;   // per run
  ob_stash *stashes; // per run: `fed` holds what follows from the region's inputs, for a while
  ob_buffer reached; // the float tensors whose reach is set
  int32_t first_reader, last_reader; // of those
  ob_arena arena;
} ob_search;

// A float on its way to being quantised, or straight from it, is a step inside a layer.
static bool ends_a_layer(const ob_subject *subject, int32_t tensor, const ob_array *values) {
  if (!ob_subject_varies(subject, tensor) || !ob_subject_is_real(subject, tensor) ||
      ob_subject_source(subject, tensor) == OB_ABSENT || !ob_array_count(&values[tensor]))
    return false;
  if (subject->is_output[tensor] || subject->quants[tensor].count) return true;
  const ob_node *nodes = subject->graph->nodes, *source = &nodes[subject->producers[tensor]];
  if (ob_kind_is(source, "dequantize") || ob_kind_is(source, "dynamic_quantize")) return false;
  for (int32_t reader; (reader = subject->sole_readers[tensor]) != OB_ABSENT;) {
    if (ob_kind_encodes(&nodes[reader])) return false;
    if (!ob_kind_clamps(&nodes[reader])) break;
    tensor = nodes[reader].outputs[0];
  }
  return true;
}

static void feed(ob_aligner *aligner, const ob_layer *layer, ob_arena *arena) {
  const ob_study *study = aligner->study;
  for (size_t r = 0; r < aligner->run_count; r++) {
    const ob_array *own = &aligner->runs[r].real[layer->partner];
    ob_array reals =
        ob_subject_reals(&study->quantised, aligner->runs[r].quantised, layer->tensor, arena);
    if (ob_array_count(own) != ob_array_count(&reals)) continue;
    reals = ob_reals_turn(&reals, ob_turn_back(layer->turn), &own->shape, arena);
    aligner->fed[r][layer->partner] = ob_reals_store(&reals, own->dtype, &(ob_quant){0}, arena);
  }
}

static void add_layer(ob_aligner *aligner, ob_layer layer) {
  ob_study *study = aligner->study;
  study->layer_of[layer.tensor] = (int32_t)study->layer_count;
  study->layers[study->layer_count++] = layer;
  aligner->is_aligned[layer.tensor] = aligner->is_taken[layer.partner] = true;
  aligner->depths[layer.tensor] = 0;
  aligner->latest = study->real.producers[layer.partner];
  feed(aligner, &layer, &aligner->arena);
}

static void add_inputs(ob_aligner *aligner) {
  const ob_study *study = aligner->study;
  for (size_t i = 0; i < study->quantised.graph->input_count; i++) {
    int32_t tensor = study->quantised.graph->inputs[i];
    int32_t partner = study->real.graph->inputs[study->inputs[i].partner];
    if (ob_subject_is_real(&study->quantised, tensor) && !aligner->is_aligned[tensor] &&
        ob_subject_is_real(&study->real, partner))
      add_layer(aligner, (ob_layer){tensor, partner, study->inputs[i].turn, "position"});
  }
}

static void set_reach(ob_aligner *aligner, ob_search *search, int32_t tensor, ob_reach reach) {
  const ob_subject *real = &aligner->study->real;
  aligner->reach[tensor] = reach;
  ob_buffer_append(&search->reached, &tensor, sizeof tensor);
  int32_t first = real->first_readers[tensor], last = real->last_readers[tensor];
  if (first != OB_ABSENT && first < search->first_reader) search->first_reader = first;
  if (last > search->last_reader) search->last_reader = last;
}

static void mark_starts(ob_aligner *aligner, ob_search *search) {
  const ob_study *study = aligner->study;
  for (size_t i = 0; i < search->region.input_count; i++) {
    const ob_layer *layer = &study->layers[study->layer_of[search->region.inputs[i]]];
    set_reach(aligner, search, layer->partner, (ob_reach){true});
    for (size_t r = 0; r < aligner->run_count; r++)
      ob_stash_keep(&search->stashes[r], layer->partner);
    feed(aligner, layer, &search->arena);
  }
  // Plain integers, such as token numbers, enter both models alike.
  for (size_t i = 0; !search->region.input_count && i < study->real.graph->input_count; i++)
    if (!ob_subject_is_real(&study->real, study->real.graph->inputs[i]))
      set_reach(aligner, search, study->real.graph->inputs[i], (ob_reach){true});
}

static ob_reach reach_of(const ob_aligner *aligner, const ob_node *node) {
  ob_reach reach = {0};
  for (size_t i = 0; i < node->input_count; i++) {
    const ob_reach *from = node->inputs[i] == OB_ABSENT ? NULL : &aligner->reach[node->inputs[i]];
    if (!from || !from->is_reached) continue;
    reach.is_reached = true;
    if (from->weighted > reach.weighted) reach.weighted = from->weighted;
    if (from->steps > reach.steps) reach.steps = from->steps;
  }
  reach.weighted += ob_kind_is_weighted(node);
  reach.steps++;
  return reach;
}

// Runs the float nodes that follow, through as many ops with weights as the region has.
static void explore(ob_aligner *aligner, ob_search *search) {
  const ob_subject *real = &aligner->study->real;
  mark_starts(aligner, search);
  ob_machine *machine = ob_machine_fork(real->machine);
  for (int32_t n = search->first_reader;
       search->weighted <= MOST_WEIGHTED && n <= search->last_reader; n++) {
    const ob_node *node = &real->graph->nodes[n];
    ob_reach reach = reach_of(aligner, node);
    if (!reach.is_reached || reach.weighted > search->weighted || !node->output_count ||
        reach.steps > MOST_OTHERS + search->weighted ||
        ob_subject_source(real, node->outputs[0]) == OB_ABSENT)
      continue;
    bool is_start = aligner->reach[node->outputs[0]].is_reached;
    for (size_t r = 0; !is_start && reach.is_reached && r < aligner->run_count; r++) {
      ob_stash_keep_results(&search->stashes[r], node);
      ob_error *error = ob_subject_step(real, machine, n, true, aligner->fed[r], &search->arena);
      reach.is_reached = !error;
      ob_error_destroy(error);
    }
    for (size_t i = 0; !is_start && i < node->output_count; i++)
      set_reach(aligner, search, node->outputs[i], reach);
  }
  ob_machine_destroy(machine);
}

static bool is_named_alike(const ob_study *study, int32_t tensor, int32_t partner) {
  return ob_names_are_akin(study->quantised.graph->tensors[tensor].name,
                           study->real.graph->tensors[partner].name);
}

static ob_match compare(const ob_aligner *aligner, const ob_search *search, int32_t partner,
                        ob_turn turn) {
  const ob_study *study = aligner->study;
  ob_grid grid;
  bool has_grid = ob_subject_grid(&study->quantised, search->tensor, &grid);
  ob_likeness raw = {0}, rounded = {0};
  for (size_t r = 0; r < aligner->run_count; r++) {
    ob_likeness_add(&raw, &aligner->fed[r][partner], turn, NULL, &search->reals[r]);
    if (has_grid)
      ob_likeness_add(&rounded, &aligner->fed[r][partner], turn, &grid, &search->reals[r]);
  }
  if (!has_grid) rounded = raw;
  ob_match match = {partner, turn, ob_likeness_error(&rounded), ob_likeness_error(&raw),
                    .is_flat = ob_likeness_is_flat(&rounded)};
  // In decibels: values decide, and the rest settles what they leave open.
  const ob_reach *reach = &aligner->reach[partner];
  match.cost =
      10 * log10(match.error + 1e-3 * fmin(match.raw_error, 1) + 1e-12) -
      1.0 * is_named_alike(study, search->tensor, partner) -
      0.5 * (study->quantised.is_output[search->tensor] && study->real.is_output[partner]) -
      0.2 * ob_shape_equal(&aligner->fed[0][partner].shape, &search->reals[0].shape) +
      0.3 * aligner->is_taken[partner] + 0.01 * (double)reach->steps +
      3.0 * (reach->is_reached && reach->weighted != search->weighted);
  return match;
}

static void consider(const ob_aligner *aligner, const ob_search *search, int32_t partner,
                     ob_match *best) {
  const ob_subject *real = &aligner->study->real;
  const ob_array *value = &aligner->fed[0][partner];
  if (!ob_subject_varies(real, partner) || !ob_subject_is_real(real, partner) || !value->data)
    return;
  ob_turn turn;
  for (int choice = 0; ob_turn_between(&value->shape, &search->reals[0].shape, choice, &turn);
       choice++) {
    ob_match match = compare(aligner, search, partner, turn);
    if (match.cost < best->cost || (match.cost == best->cost && partner < best->partner))
      *best = match;
  }
}

static ob_match best_nearby(const ob_aligner *aligner, const ob_search *search) {
  ob_match best = no_match;
  const int32_t *reached = (const int32_t *)search->reached.data;
  for (size_t i = 0; i < search->reached.size / sizeof *reached; i++)
    if (aligner->reach[reached[i]].is_reached) consider(aligner, search, reached[i], &best);
  return best;
}

static ob_match best_afar(const ob_aligner *aligner, const ob_search *search) {
  ob_match best = no_match;
  int32_t tensors[OB_SHORTLIST];
  int32_t place = search->first_reader == INT32_MAX ? aligner->latest : search->first_reader;
  size_t count = ob_shortlist(aligner->shortlists, &search->reals[0], place, tensors);
  for (const int32_t *t = tensors; t < tensors + count; t++)
    if (!aligner->reach[*t].is_reached && !aligner->is_taken[*t])
      consider(aligner, search, *t, &best);
  return best;
}

// A range can do an activation's work. The partner is then the tensor after the activation.
static ob_match past_activations(const ob_aligner *aligner, const ob_search *search,
                                 ob_match match) {
  const ob_subject *real = &aligner->study->real;
  if (!aligner->study->quantised.quants[search->tensor].count) return match;
  for (int32_t reader; (reader = real->sole_readers[match.partner]) != OB_ABSENT;) {
    const ob_node *node = &real->graph->nodes[reader];
    if (!ob_kind_clamps(node) || !aligner->reach[node->outputs[0]].is_reached) break;
    ob_match next = compare(aligner, search, node->outputs[0], match.turn);
    if (next.error > match.error * 1.001 || next.raw_error >= match.raw_error) break;
    match = next;
  }
  return match;
}

// Whether constants are yet to be added or multiplied that the partner already includes.
static bool is_unfinished(const ob_aligner *aligner, ob_search *search, const ob_match *match) {
  const ob_subject *subject = &aligner->study->quantised;
  int32_t tensor = search->tensor, reader;
  for (size_t i = 0; i < MOST_TAIL && (reader = subject->sole_readers[tensor]) != OB_ABSENT; i++) {
    const ob_node *node = &subject->graph->nodes[reader];
    if (!ob_kind_is_affine(node) && !ob_kind_converts(node)) break;
    tensor = node->outputs[0];
    if (!ob_kind_is_affine(node) || !ob_subject_is_real(subject, tensor)) continue;
    ob_likeness later = {0};
    for (size_t r = 0; r < aligner->run_count; r++) {
      ob_array reals =
          ob_subject_reals(subject, aligner->runs[r].quantised, tensor, &search->arena);
      ob_likeness_add(&later, &aligner->fed[r][match->partner], match->turn, NULL, &reals);
    }
    if (ob_likeness_error(&later) < 0.8 * fmin(match->error, ALIKE)) return true;
  }
  return false;
}

static bool has_same_place(const ob_aligner *aligner, ob_search *search, int32_t partner) {
  const ob_study *study = aligner->study;
  int32_t head = ob_subject_source(&study->quantised, search->tensor);
  bool is_stored = study->quantised.quants[search->tensor].count;
  if (aligner->reach[partner].weighted != search->weighted ||
      (!is_stored && ob_kind_converts(&study->quantised.graph->nodes[head])))
    return false;
  ob_region region = ob_region_behind(&study->real, partner, aligner->is_taken, &search->arena);
  int32_t main_node = ob_region_main_node(&study->real, &region);
  return search->weighted ||
         (main_node != OB_ABSENT &&
          ob_kind_is(&study->real.graph->nodes[main_node], search->main_node->kind));
}

// The partner may lie off the explored paths, as when a converter has merged two equal branches.
static bool is_better_afar(const ob_aligner *aligner, const ob_search *search, const ob_match *near,
                           const ob_match *far) {
  if (far->partner == OB_ABSENT || far->is_flat) return false;
  bool is_named = is_named_alike(aligner->study, search->tensor, far->partner);
  bool is_telling = ob_array_count(&search->reals[0]) * aligner->run_count >= ENOUGH_VALUES;
  if (far->error < fmin(MUCH_ALIKE, near->error / 4)) return is_telling || is_named;
  return is_named && far->error < ALIKE && near->partner != OB_ABSENT &&
         aligner->is_taken[near->partner];
}

// Returns what the match rests on, or NULL if there is none.
static const char *find_partner(ob_aligner *aligner, ob_search *search, ob_match *match) {
  const ob_study *study = aligner->study;
  *match = best_nearby(aligner, search);
  bool is_near = match->partner != OB_ABSENT;
  if (is_near) *match = past_activations(aligner, search, *match);
  if (match->error > AS_GOOD_AS_EQUAL) {
    ob_match far = best_afar(aligner, search);
    if (is_better_afar(aligner, search, match, &far)) {
      *match = far;
      return "values";
    }
  }
  if (is_near && match->error < ALIKE &&
      aligner->reach[match->partner].weighted == search->weighted)
    return match->is_flat ? "structure" : "values";
  if (!is_near) return NULL;
  if (match->error < MUCH_ALIKE && !match->is_flat) return "values";
  if (is_named_alike(study, search->tensor, match->partner) &&
      aligner->reach[match->partner].weighted == search->weighted)
    return "name";
  return has_same_place(aligner, search, match->partner) ? "structure" : NULL;
}

static void end_search(ob_aligner *aligner, ob_search *search) {
  for (size_t r = 0; r < aligner->run_count; r++) ob_stash_restore(&search->stashes[r]);
  const int32_t *reached = (const int32_t *)search->reached.data;
  for (size_t i = 0; i < search->reached.size / sizeof *reached; i++)
    aligner->reach[reached[i]] = (ob_reach){0};
  ob_buffer_clear(&search->reached);
  ob_arena_clear(&search->arena);
}

static void align_tensor(ob_aligner *aligner, int32_t tensor) {
  ob_study *study = aligner->study;
  const ob_subject *own = &study->quantised;
  ob_search search = {tensor, .first_reader = INT32_MAX, .last_reader = OB_ABSENT};
  search.reals = OB_NEW(&search.arena, ob_array, aligner->run_count);
  search.stashes = OB_NEW(&search.arena, ob_stash, aligner->run_count);
  for (size_t r = 0; r < aligner->run_count; r++) {
    search.reals[r] = ob_subject_reals(own, aligner->runs[r].quantised, tensor, &search.arena);
    search.stashes[r].values = aligner->fed[r];
  }
  // No path of the float model is followed so far, so only the values can find a partner.
  if (aligner->depths[tensor] > LONGEST_REGION && best_afar(aligner, &search).error >= MUCH_ALIKE) {
    end_search(aligner, &search);
    return;
  }
  search.region = ob_region_behind(own, tensor, aligner->is_aligned, &search.arena);
  search.main_node = &own->graph->nodes[ob_region_main_node(own, &search.region)];
  for (size_t i = 0; i < search.region.node_count; i++)
    search.weighted += ob_kind_is_weighted(&own->graph->nodes[search.region.nodes[i]]);
  explore(aligner, &search);
  ob_match match;
  const char *evidence = find_partner(aligner, &search, &match);
  bool is_found = evidence && !is_unfinished(aligner, &search, &match);
  end_search(aligner, &search);
  if (!is_found) return;
  aligner->weighted_layers += search.weighted && !match.is_flat;
  aligner->weighted_alike += search.weighted && !match.is_flat && match.error < ALIKE;
  ob_region region = ob_region_behind(own, tensor, aligner->is_aligned, &study->arena);
  add_layer(aligner, (ob_layer){tensor, match.partner, match.turn, evidence, region});
}

static void align_node(ob_aligner *aligner, const ob_node *node) {
  size_t depth = 0;
  for (size_t i = 0; i < node->input_count; i++)
    if (node->inputs[i] != OB_ABSENT && aligner->depths[node->inputs[i]] > depth)
      depth = aligner->depths[node->inputs[i]];
  const ob_subject *own = &aligner->study->quantised;
  for (const int32_t *tensor = node->outputs; tensor < node->outputs + node->output_count;
       tensor++) {
    if (!ob_subject_varies(own, *tensor) || aligner->is_aligned[*tensor]) continue;
    aligner->depths[*tensor] = depth + 1;
    if (ends_a_layer(own, *tensor, aligner->runs[0].quantised)) align_tensor(aligner, *tensor);
  }
}

static size_t count_weighted(const ob_subject *subject) {
  size_t count = 0;
  for (size_t n = 0; n < subject->graph->node_count; n++)
    count += !subject->is_constant_node[n] && ob_kind_is_weighted(&subject->graph->nodes[n]);
  return count;
}

// Two trainings of one architecture can be compared layer by layer, though not judged.
static ob_error *check_kinship(const ob_aligner *aligner, size_t input_layers) {
  ob_study *study = aligner->study;
  size_t weighted = count_weighted(&study->quantised), aligned = 0;
  for (size_t i = input_layers; i < study->layer_count; i++) {
    int32_t node = ob_region_main_node(&study->quantised, &study->layers[i].region);
    aligned += ob_kind_is_weighted(&study->quantised.graph->nodes[node]);
  }
  study->is_stranger = 2 * aligner->weighted_alike < aligner->weighted_layers;
  bool has_twin_shape = aligned == weighted && weighted == count_weighted(&study->real);
  if (study->layer_count == input_layers || (weighted && !aligned) ||
      (study->is_stranger && !has_twin_shape))
    return ob_fail(OB_ERROR_DATA, "%zu of its %zu ops with weights match one of the float model's",
                   aligner->weighted_alike, weighted);
  return NULL;
}

ob_error *ob_study_align(ob_study *study, const ob_runs *runs, size_t run_count) {
  const ob_graph *graph = study->quantised.graph;
  ob_aligner aligner = {study, runs, run_count};
  aligner.is_aligned = OB_NEW(&aligner.arena, bool, graph->tensor_count);
  aligner.is_taken = OB_NEW(&aligner.arena, bool, study->real.graph->tensor_count);
  aligner.depths = OB_NEW(&aligner.arena, size_t, graph->tensor_count);
  aligner.reach = OB_NEW(&aligner.arena, ob_reach, study->real.graph->tensor_count);
  aligner.shortlists = ob_shortlists_create(&study->real, runs[0].real, &aligner.arena);
  aligner.fed = OB_NEW(&aligner.arena, ob_array *, run_count);
  for (size_t r = 0; r < run_count; r++)
    aligner.fed[r] = ob_subject_copy_values(&study->real, runs[r].real, &aligner.arena);
  study->layers = OB_NEW(&study->arena, ob_layer, graph->tensor_count);
  study->layer_of = OB_NEW(&study->arena, int32_t, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) study->layer_of[t] = OB_ABSENT;
  add_inputs(&aligner);
  size_t input_layers = study->layer_count;
  for (size_t n = 0; n < graph->node_count; n++) {
    study->options->progress("align", n, graph->node_count);
    align_node(&aligner, &graph->nodes[n]);
  }
  ob_error *error = check_kinship(&aligner, input_layers);
  ob_arena_clear(&aligner.arena);
  return ob_study_unrelated(study, error);
}
