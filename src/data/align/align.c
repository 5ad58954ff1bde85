// The order of an alignment's steps, and what becomes of each layer.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "data/align/matcher.h"
#include "data/names.h"

enum { ENOUGH_VALUES = 1 << 21, MAX_SUSPECTS = 64 };

const char *const ob_fate_names[] = {"map",       "name",     "fused",  "values",
                                     "order",     "ignored",  "copy",   "inserted",
                                     "ambiguous", "mismatch", "missing"};

static int32_t *absent_indices(ob_arena *arena, size_t count) {
  int32_t *indices = OB_NEW(arena, int32_t, count);
  for (size_t i = 0; i < count; i++) indices[i] = OB_ABSENT;
  return indices;
}

static void index_graph(ob_matcher *matcher) {
  const ob_graph *graph = matcher->graph;
  ob_arena *arena = &matcher->arena;
  matcher->producers = absent_indices(arena, graph->tensor_count);
  matcher->is_live = OB_NEW(arena, bool, graph->tensor_count);
  matcher->is_output = OB_NEW(arena, bool, graph->tensor_count);
  matcher->marks = OB_NEW(arena, size_t, graph->tensor_count);
  bool *varies = OB_NEW(arena, bool, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) varies[t] = graph->tensors[t].is_state;
  for (size_t i = 0; i < graph->input_count; i++) varies[graph->inputs[i]] = true;
  for (size_t i = 0; i < graph->output_count; i++) matcher->is_output[graph->outputs[i]] = true;
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    const ob_op *op = ob_op_find(node->kind);
    bool follows = !op || op->flags & OB_OP_EFFECTS;
    for (size_t i = 0; i < node->input_count; i++)
      follows |= node->inputs[i] != OB_ABSENT && varies[node->inputs[i]];
    for (size_t i = 0; i < node->output_count; i++) {
      if (node->outputs[i] == OB_ABSENT || graph->tensors[node->outputs[i]].is_state) continue;
      matcher->producers[node->outputs[i]] = (int32_t)n;
      varies[node->outputs[i]] = follows || matcher->is_output[node->outputs[i]];
    }
  }
  for (size_t t = 0; t < graph->tensor_count; t++) {
    const ob_tensor *tensor = &graph->tensors[t];
    matcher->is_live[t] =
        varies[t] && !tensor->is_state && !tensor->data && ob_dtype_is_numeric(tensor->dtype);
  }
}

static ob_error *prepare_values(ob_matcher *matcher) {
  const ob_align_request *request = matcher->request;
  const ob_graph *graph = matcher->graph;
  size_t total = 0;
  for (size_t i = 0; i < request->layer_count; i++)
    total += ob_shape_count(&request->layers[i].shape);
  do {
    size_t s = matcher->samples++;
    matcher->values[s] = ob_machine_values(matcher->machine, request->graph, &matcher->arena);
    matcher->given[s] = OB_NEW(&matcher->arena, ob_array, graph->tensor_count);
    ob_array *inputs = OB_NEW(&matcher->arena, ob_array, graph->input_count);
    if (request->inputs) OB_TRY(request->inputs(request->context, s, &matcher->arena, inputs));
    for (size_t i = 0; i < graph->input_count; i++) matcher->given[s][graph->inputs[i]] = inputs[i];
  } while (matcher->samples < OB_ALIGN_SAMPLES && matcher->samples < request->sample_count &&
           matcher->samples * total < ENOUGH_VALUES);
  return NULL;
}

// Tools lose a leading '/', put '_' before a digit, and add ":0".
static int32_t named_tensor(const ob_names *names, const char *name) {
  if (!name || !*name) return OB_ABSENT;
  size_t length = strlen(name);
  bool has_slot = length > 2 && strcmp(name + length - 2, ":0") == 0;
  char *forms[] = {ob_format("%s", name), ob_format("/%s", name),
                   ob_format("%s", name + (*name == '_')),
                   ob_format("%.*s", (int)(length - (has_slot ? 2 : 0)), name)};
  int32_t tensor = OB_ABSENT;
  bool is_ambiguous = false; // values then tell the tensors apart
  for (size_t i = 0; i < OB_COUNT(forms); i++) {
    if (tensor == OB_ABSENT) {
      ob_match match = ob_names_find(names, forms[i], true);
      tensor = match.named != OB_ABSENT ? match.named : match.numbered;
      is_ambiguous = match.rival != OB_ABSENT;
    }
    free(forms[i]);
  }
  return is_ambiguous ? OB_ABSENT : tensor;
}

// Forgets all matches, and notes which tensor each layer names.
static void start(ob_matcher *matcher, const ob_names *names, bool trusts_names) {
  const ob_align_request *request = matcher->request;
  size_t tensors = matcher->graph->tensor_count;
  matcher->first_claims = absent_indices(&matcher->arena, tensors);
  matcher->placed = absent_indices(&matcher->arena, tensors);
  matcher->seats = OB_NEW(&matcher->arena, ob_seat, tensors);
  bool *is_mapped = OB_NEW(&matcher->arena, bool, tensors);
  for (size_t t = 0; t < tensors; t++)
    matcher->seats[t].layer = matcher->seats[t].twin = matcher->seats[t].carried = OB_ABSENT;
  for (const ob_dumped *at = request->layers; at < request->layers + request->layer_count; at++)
    if (at->directive.is_given && at->directive.tensor != OB_ABSENT)
      is_mapped[at->directive.tensor] = true;
  for (size_t i = request->layer_count; i-- > 0;) {
    const ob_dumped *layer = &request->layers[i];
    ob_candidate *standing = &matcher->standings[i];
    int32_t claim = layer->has_tensor ? layer->tensor : named_tensor(names, layer->name);
    if (claim < 0 || (size_t)claim >= tensors || is_mapped[claim]) claim = OB_ABSENT;
    standing->is_ignored = claim != OB_ABSENT && !matcher->is_live[claim];
    if (!trusts_names && claim != OB_ABSENT && matcher->producers[claim] != OB_INPUT_NODE &&
        !layer->has_tensor && !layer->problem)
      claim = OB_ABSENT;
    if (layer->directive.is_given) {
      claim = layer->directive.tensor;
      standing->is_ignored = claim == OB_ABSENT;
    }
    standing->claim = standing->is_ignored ? OB_ABSENT : claim;
    standing->hint = named_tensor(names, layer->stem);
    standing->home = standing->next_claim = OB_ABSENT;
    standing->refusal = NULL;
    if (standing->claim == OB_ABSENT) continue;
    standing->next_claim = matcher->first_claims[claim];
    matcher->first_claims[claim] = (int32_t)i;
  }
}

static void walk_all(ob_matcher *matcher) {
  matcher->cursor = 0;
  matcher->floor = OB_INPUT_NODE;
  matcher->spare_steps = 8 * matcher->graph->node_count + 4096;
  ob_matcher_walk(matcher, OB_INPUT_NODE, (int)matcher->graph->node_count);
}

typedef struct census {
  size_t good, poor, refused;
} census;

static census count_matches(const ob_matcher *matcher) {
  census counted = {0};
  for (size_t i = 0; i < matcher->request->layer_count; i++) {
    int32_t home = matcher->standings[i].home;
    counted.refused += home == OB_ABSENT && matcher->standings[i].refusal;
    if (home == OB_ABSENT || matcher->producers[home] == OB_INPUT_NODE) continue;
    counted.good += matcher->seats[home].fit.misfit < OB_GOOD;
    counted.poor += matcher->seats[home].fit.misfit >= OB_GOOD;
  }
  return counted;
}

static bool is_mixed(size_t some, size_t all) {
  return some > 0 && some < all;
}

// Early layers were read before the habits were known.
static bool needs_second_walk(const ob_matcher *matcher) {
  const ob_habits *habits = &matcher->habits;
  size_t layouts = 0;
  for (ob_layout layout = 0; layout < OB_LAYOUTS; layout++) layouts += habits->layouts[layout] > 0;
  census counted = count_matches(matcher);
  return layouts > 1 || counted.poor || counted.refused ||
         is_mixed(habits->offset, habits->fitted) || is_mixed(habits->shifted, habits->stored);
}

static census match_all(ob_matcher *matcher, const ob_names *names, bool trusts_names) {
  start(matcher, names, trusts_names);
  matcher->habits = (ob_habits){0};
  matcher->knows_habits = false;
  ob_matcher_compute(matcher, OB_INPUT_NODE);
  ob_matcher_guess_inputs(matcher);
  walk_all(matcher);
  ob_matcher_place_leftovers(matcher);
  matcher->habits = (ob_habits){0};
  for (size_t t = 0; t < matcher->graph->tensor_count; t++)
    if (matcher->seats[t].layer != OB_ABSENT && matcher->producers[t] != OB_INPUT_NODE)
      ob_habits_add(&matcher->habits, &matcher->graph->tensors[t], &matcher->seats[t]);
  matcher->knows_habits = true;
  if (ob_matcher_drop_wrong_guesses(matcher) || needs_second_walk(matcher)) {
    walk_all(matcher);
    ob_matcher_place_leftovers(matcher);
  }
  return count_matches(matcher);
}

// An op that changed nothing on these samples, and has no layer, was fused with the one before.
static void move_to_twins(ob_matcher *matcher) {
  const ob_graph *graph = matcher->graph;
  for (size_t i = 0; i < matcher->request->layer_count; i++) {
    int32_t home = matcher->standings[i].home;
    int32_t twin = home == OB_ABSENT ? OB_ABSENT : matcher->seats[home].twin;
    if (twin == OB_ABSENT || matcher->producers[home] == OB_INPUT_NODE) continue;
    ob_seat *seat = &matcher->seats[home];
    const ob_array *value = &matcher->values[0][twin];
    bool is_clear = value->data && seat->fit.reading.dtype == seat->first_reading.dtype &&
                    seat->fit.reading.layout == seat->first_reading.layout &&
                    (matcher->is_output[twin] || ob_shape_equal(&value->shape, &seat->shape));
    for (int node = matcher->producers[home] + 1; node <= matcher->producers[twin]; node++)
      for (size_t k = 0; k < graph->nodes[node].output_count; k++)
        is_clear &= graph->nodes[node].outputs[k] == OB_ABSENT ||
                    matcher->seats[graph->nodes[node].outputs[k]].layer == OB_ABSENT;
    if (!is_clear) continue;
    matcher->seats[twin] =
        (ob_seat){(int32_t)i,
                  seat->outcome == OB_MATCHED_BY_NAME ? OB_MATCHED_AS_FUSED : seat->outcome,
                  seat->twin_fit,
                  value->shape,
                  seat->twin_fit.reading,
                  .twin = OB_ABSENT};
    seat->layer = OB_ABSENT;
    matcher->standings[i].home = twin;
  }
}

// Where the samples that were compared never set the top bit, the others tell the sign: they set
// it for values just below zero, or just above the middle.
static ob_error *settle_sign(const ob_matcher *matcher, size_t layer, ob_reading *reading) {
  const ob_align_request *request = matcher->request;
  const ob_dumped *described = &request->layers[layer];
  if (!reading->is_fitted || described->content == OB_CONTENT_TYPED ||
      described->directive.has_sign)
    return NULL;
  ob_dtype is_signed =
      ob_dtypes[reading->dtype].min < 0 ? reading->dtype : ob_other_sign(reading->dtype);
  size_t negative = 0, small = 0;
  ob_error *error = NULL;
  for (size_t s = 0; !error && s < request->sample_count; s++) {
    ob_arena scratch = {0};
    ob_array loaded;
    error = request->load(request->context, layer, s, &scratch, &loaded);
    ob_array view = error ? (ob_array){0} : ob_layer_view(described, &loaded, is_signed);
    for (size_t i = 0, count = error ? 0 : ob_array_count(&view); i < count; i++) {
      int64_t value = ob_array_integer(&view, i);
      negative += value < 0;
      small += value < 0 && value > ob_dtypes[is_signed].min / 2;
    }
    ob_arena_clear(&scratch);
    // So many would have been among the values that were compared.
    if (s < matcher->samples && negative * OB_STUDY > 16 * ob_shape_count(&described->shape))
      return error;
  }
  if (negative) reading->dtype = 2 * small > negative ? is_signed : ob_other_sign(is_signed);
  return error;
}

static ob_placing matched(const ob_matcher *matcher, int32_t tensor, ob_arena *arena) {
  const ob_seat *seat = &matcher->seats[tensor];
  ob_placing placing = {seat->outcome,     tensor,          NULL, seat->shape,
                        seat->fit.reading, seat->fit.misfit};
  if (seat->fit.reading.dtype != seat->first_reading.dtype && seat->fit.misfit < OB_RELATED)
    placing.remark = ob_arena_format(
        arena, "its own op gives %s, but the layers after it read it as %s",
        ob_dtypes[seat->first_reading.dtype].name, ob_dtypes[seat->fit.reading.dtype].name);
  else if (seat->fit.reading.layout != seat->first_reading.layout && seat->fit.misfit < OB_GOOD)
    placing.remark = "it is right only in another layout than the layers after it read";
  return placing;
}

// An unmatched tensor that a leftover layer resembles, or an unmatched output of its size.
static int32_t suspect_of(ob_matcher *matcher, int32_t layer) {
  int32_t best = OB_ABSENT;
  double lowest = 2 * OB_GOOD;
  size_t left = MAX_SUSPECTS;
  for (int32_t t = 0; t < (int32_t)matcher->graph->tensor_count && left; t++) {
    if (!matcher->is_live[t] || matcher->seats[t].layer != OB_ABSENT ||
        matcher->producers[t] == OB_INPUT_NODE || !matcher->values[0][t].data ||
        !ob_matcher_sizes_agree(matcher, layer, t))
      continue;
    left--;
    ob_likeness fit = ob_matcher_compare(matcher, layer, t, OB_GLANCE);
    if (isinf(fit.misfit)) continue;
    if (matcher->is_output[t] && best == OB_ABSENT) best = t;
    if (fit.is_telling && fit.unlikeness < lowest) best = t, lowest = fit.unlikeness;
  }
  return best;
}

static ob_placing unmatched(ob_matcher *matcher, int32_t layer, ob_arena *arena) {
  const ob_dumped *described = &matcher->request->layers[layer];
  const ob_candidate *standing = &matcher->standings[layer];
  int32_t claim = standing->claim;
  bool is_superseded = claim != OB_ABSENT && matcher->seats[claim].layer != OB_ABSENT;
  bool is_given = claim != OB_ABSENT && matcher->given[0][claim].data;
  if (is_superseded) return (ob_placing){OB_UNUSED_COPY, claim};
  if (described->problem && !standing->is_ignored) {
    int32_t first = claim == OB_ABSENT ? layer : matcher->first_claims[claim];
    if (first != layer && matcher->request->layers[first].problem)
      return (ob_placing){OB_UNUSED_COPY, claim};
    bool is_missing = described->shape.rank == 0;
    if (is_missing && is_given) return (ob_placing){OB_UNUSED_IGNORED, claim};
    return (ob_placing){is_missing ? OB_GAP_MISSING : OB_GAP_MISMATCH, claim, described->problem};
  }
  if (standing->refusal)
    return (ob_placing){OB_GAP_MISMATCH, claim, ob_arena_format(arena, "%s", standing->refusal)};
  if (described->has_tensor && claim == OB_ABSENT && !standing->is_ignored)
    return (ob_placing){OB_GAP_MISMATCH, OB_ABSENT, "the model has no tensor with its index"};
  int32_t original = ob_matcher_original(matcher, layer);
  if (original != OB_ABSENT) return (ob_placing){OB_UNUSED_COPY, original};
  if (standing->is_raw_input) return (ob_placing){OB_UNUSED_INSERTED, OB_ABSENT};
  if (standing->is_ignored) return (ob_placing){OB_UNUSED_IGNORED, OB_ABSENT};
  int32_t suspect = claim != OB_ABSENT ? claim : suspect_of(matcher, layer);
  if (suspect == OB_ABSENT) return (ob_placing){OB_UNUSED_INSERTED, OB_ABSENT};
  return (ob_placing){OB_GAP_AMBIGUOUS, suspect,
                      "it may be this tensor with wrong values, or a layer of the vendor's own"};
}

// If the first layers are grossly wrong, nothing shows their layout, and in the wrong one no later
// layer follows from them.
static census try_layouts(ob_matcher *matcher, const ob_names *names, census best) {
  bool has_choice = false;
  for (size_t i = 0; i < matcher->request->layer_count; i++)
    has_choice |= matcher->request->layers[i].is_flat;
  if (!has_choice || best.poor < 2 || matcher->request->is_literal) return best;
  ob_layout chosen = OB_LAYOUT_SAME;
  for (matcher->presumed = chosen + 1; matcher->presumed < OB_LAYOUTS; matcher->presumed++) {
    census found = match_all(matcher, names, true);
    if (found.good > best.good) best = found, chosen = matcher->presumed;
  }
  matcher->presumed = chosen;
  return match_all(matcher, names, true);
}

static ob_error *align(ob_matcher *matcher, ob_arena *arena, ob_placing *placings) {
  const ob_align_request *request = matcher->request;
  index_graph(matcher);
  OB_TRY(prepare_values(matcher));
  const ob_names *names = ob_names_of_layers(request->model, request->graph, &matcher->arena);
  matcher->standings = OB_NEW(&matcher->arena, ob_candidate, request->layer_count);
  // Names from another build of the model would make most layers look wrong.
  census named = try_layouts(matcher, names, match_all(matcher, names, true));
  size_t doubts = named.poor + named.refused;
  if (doubts >= 2 && doubts >= named.good && !request->is_literal &&
      match_all(matcher, names, false).good < named.good + doubts / 2 + 1)
    match_all(matcher, names, true);
  move_to_twins(matcher);
  for (size_t i = 0; i < request->layer_count; i++) {
    int32_t home = matcher->standings[i].home;
    placings[i] =
        home == OB_ABSENT ? unmatched(matcher, (int32_t)i, arena) : matched(matcher, home, arena);
    if (home != OB_ABSENT && !placings[i].remark)
      OB_TRY(settle_sign(matcher, i, &placings[i].reading));
  }
  return NULL;
}

ob_error *ob_align(const ob_align_request *request, ob_arena *arena, ob_placing **out_placings) {
  ob_matcher matcher = {request, &request->model->graphs[request->graph],
                        .machine = ob_machine_create(request->model, NULL)};
  *out_placings = OB_NEW(arena, ob_placing, request->layer_count);
  ob_error *error = align(&matcher, arena, *out_placings);
  ob_matcher_free_values(&matcher);
  ob_machine_destroy(matcher.machine);
  ob_arena_clear(&matcher.arena);
  if (!error) return matcher.error;
  ob_error_destroy(matcher.error);
  return error;
}
