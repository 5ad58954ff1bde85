#include "analysis/place/probe.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/place/remedies.h"
#include "analysis/shapes.h"
#include "analysis/unit.h"
#include "formats/model.h"

enum { MOST_TELLING_VALUES = 16 };

typedef enum probe_stage { SUSPECTS, OTHER_KINDS, OTHER_SIZES, STAGES } probe_stage;

typedef struct prober {
  ob_inquest *inquest;
  const ob_live_options *options;
  ob_session_options session;
  const ob_graph *graph;
  const ob_shape *shapes;
  const int32_t *producers;
  bool *is_fixed; // per tensor: it follows from constants alone
  bool *is_built; // per node: it has had a cut of its own
  size_t probes;
  ob_arena arena;
} prober;

static uint64_t mix(uint64_t hash, const void *data, size_t size) {
  for (size_t i = 0; i < size; i++)
    hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
  return hash + 1;
}

static uint64_t mix_text(uint64_t hash, const char *text) {
  return mix(hash, text, text ? strlen(text) : 0);
}

static uint64_t mix_tensor(uint64_t hash, const prober *work, int32_t index, bool with_sizes) {
  if (index == OB_ABSENT) return mix(hash, NULL, 0);
  const ob_tensor *tensor = &work->graph->tensors[index];
  const uint8_t traits[] = {(uint8_t)tensor->dtype, (uint8_t)tensor->bits,
                            (uint8_t)tensor->shape.rank, work->is_fixed[index],
                            tensor->quant.count > 1};
  hash = mix(hash, traits, sizeof traits);
  if (!with_sizes) return hash;
  hash = mix(hash, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof *tensor->shape.dims);
  if (!work->is_fixed[index])
    return mix(hash, tensor->quant.scales, tensor->quant.count * sizeof(float));
  ob_array values = ob_tensor_array(tensor);
  bool is_parameter = values.data && ob_dtype_is_integer(values.dtype) && !tensor->quant.count &&
                      ob_array_count(&values) <= MOST_TELLING_VALUES;
  return is_parameter ? mix(hash, values.data, ob_array_size(&values)) : hash;
}

// Equal for nodes that a delegate is likely to treat alike.
static uint64_t kind_of(const prober *work, size_t n, bool with_sizes) {
  const ob_node *node = &work->graph->nodes[n];
  uint64_t hash = mix_text(mix_text((uint64_t)node->version, node->op),
                           work->inquest->beliefs[n].by_rules.reason);
  for (size_t i = 0; i < node->attribute_count; i++) {
    const ob_attribute *attribute = &node->attributes[i];
    hash = mix(mix_text(mix_text(hash, attribute->name), attribute->text), &attribute->real,
               sizeof(double));
    if (attribute->integers)
      hash = mix(hash, attribute->integers, attribute->count * sizeof(int64_t));
  }
  for (size_t i = 0; i < node->input_count; i++)
    hash = mix_tensor(hash, work, node->inputs[i], with_sizes);
  for (size_t i = 0; i < node->output_count; i++)
    hash = mix_tensor(hash, work, node->outputs[i], with_sizes);
  return hash;
}

// The node, with those that make its weights. False if it can't stand alone.
static bool plan_cut(const prober *work, size_t n, ob_arena *arena, ob_rewrite *out_rewrite,
                     ob_shape **out_input_shapes) {
  const ob_graph *graph = work->graph;
  const ob_node *node = &graph->nodes[n];
  if (ob_node_has_effects(graph, node) || node->callee_count) return false;
  bool *included = OB_NEW(arena, bool, n + 1), *is_fed = OB_NEW(arena, bool, graph->tensor_count);
  int32_t *nodes = OB_NEW(arena, int32_t, n + 1),
          *inputs = OB_NEW(arena, int32_t, node->input_count),
          *outputs = OB_NEW(arena, int32_t, node->output_count);
  ob_shape *shapes = ob_arena_copy(arena, work->shapes, graph->tensor_count * sizeof *shapes);
  ob_rewrite rewrite = {work->session.graph, nodes, 0, inputs, 0, outputs, .shapes = shapes};
  *out_input_shapes = OB_NEW(arena, ob_shape, node->input_count);
  included[n] = true;
  for (size_t m = n + 1; m-- > 0;)
    for (size_t i = 0; included[m] && i < graph->nodes[m].input_count; i++) {
      int32_t tensor = graph->nodes[m].inputs[i];
      if (tensor == OB_ABSENT || is_fed[tensor]) continue;
      if (work->is_fixed[tensor]) {
        if (work->producers[tensor] != OB_ABSENT) included[work->producers[tensor]] = true;
        continue;
      }
      if (!ob_dtype_is_numeric(graph->tensors[tensor].dtype)) return false;
      if (shapes[tensor].rank < 0) shapes[tensor] = graph->tensors[tensor].shape;
      is_fed[tensor] = true;
      (*out_input_shapes)[rewrite.input_count] = shapes[tensor];
      inputs[rewrite.input_count++] = tensor;
    }
  for (size_t m = 0; m <= n; m++)
    if (included[m]) nodes[rewrite.node_count++] = (int32_t)m;
  for (size_t i = 0; i < node->output_count; i++) {
    int32_t tensor = node->outputs[i];
    if (tensor != OB_ABSENT && !graph->tensors[tensor].is_unnamed_result)
      outputs[rewrite.output_count++] = tensor;
  }
  *out_rewrite = rewrite;
  return rewrite.input_count && rewrite.output_count;
}

typedef struct answer {
  ob_where where;
  const char *words; // or NULL
} answer;

static answer read_answer(const ob_session_info *info, const char *op, size_t last,
                          ob_arena *arena) {
  ob_log_run said = ob_log_parse_session(info->log, arena);
  for (size_t i = 0; i < said.refusal_count; i++)
    if (strcmp(said.refusals[i].op, op) == 0)
      return (answer){OB_WHERE_CPU, said.refusals[i].reason};
  if (said.dynamic || info->nodes <= 0 || info->delegated < 0) return (answer){0};
  if (!info->delegated) return (answer){OB_WHERE_CPU};
  if (info->delegated == info->nodes) return (answer){OB_WHERE_DELEGATE};
  for (size_t i = 0; i < info->placed_count; i++)
    if (info->placed[i].node == (int32_t)last)
      return (answer){info->placed[i].partition < 0 ? OB_WHERE_CPU : OB_WHERE_DELEGATE};
  return (answer){0};
}

// A cut that fails to build tells nothing about the node's place in the whole model.
static answer ask(prober *work, size_t n) {
  ob_arena scratch = {0};
  ob_rewrite rewrite;
  ob_shape *input_shapes;
  answer result = {0};
  work->is_built[n] = true;
  if (plan_cut(work, n, &scratch, &rewrite, &input_shapes)) {
    ob_session_options settings = work->session;
    settings.input_shapes = input_shapes;
    ob_model *cut = NULL;
    ob_session *session = NULL;
    if (work->options->progress) work->options->progress("probing", work->probes, 0);
    work->probes++;
    ob_error *error = ob_model_rewrite(work->inquest->model, &rewrite, &cut);
    if (!error) error = ob_session_open(work->options->spec, cut, &settings, &session);
    if (!error)
      result = read_answer(ob_session_describe(session), work->graph->nodes[n].op,
                           rewrite.node_count - 1, &work->arena);
    work->inquest->placement->builds += error ? cut != NULL : ob_session_describe(session)->builds;
    ob_error_destroy(error);
    ob_session_close(session);
    ob_model_close(cut);
  }
  ob_arena_clear(&scratch);
  return result;
}

static void believe_answer(ob_inquest *inquest, size_t n, answer given) {
  ob_belief *belief = &inquest->beliefs[n];
  belief->is_probed = true;
  if (given.where == OB_WHERE_DELEGATE) {
    belief->objection = OB_NO_OBJECTION;
    belief->is_own_words = false;
  } else if (given.words) {
    belief->objection = ob_inquest_quote(inquest, n, given.words);
    belief->is_own_words = true;
  } else if (belief->by_rules.reason && !belief->is_own_words) {
    belief->objection = belief->by_rules;
  } else if (!belief->is_own_words) {
    belief->objection = (ob_objection){"the backend refuses it even alone, and does not say why",
                                       ob_remedy_for_op(inquest->placement->ops[n].op)};
  }
  belief->source = OB_FROM_PROBES;
  inquest->placement->sources |= OB_FROM_PROBES;
}

static bool is_wanted(const prober *work, size_t n, probe_stage stage) {
  const ob_belief *belief = &work->inquest->beliefs[n];
  if (belief->is_proven || belief->is_unpacker) return false;
  if (stage == SUSPECTS)
    return belief->objection.reason || belief->is_listed || belief->seen == OB_WHERE_CPU;
  return stage == OTHER_SIZES || !belief->is_probed;
}

typedef struct member {
  uint64_t kind;
  bool is_built;
  size_t node;
} member;

// One that has been built stands for its kind, so that the kind is not built again.
static int by_kind(const void *left, const void *right) {
  const member *a = left, *b = right;
  if (a->kind != b->kind) return a->kind < b->kind ? -1 : 1;
  if (a->is_built != b->is_built) return a->is_built ? -1 : 1;
  return (a->node > b->node) - (a->node < b->node);
}

// False if the budget ran out.
static bool probe_round(prober *work, probe_stage stage) {
  member *members = OB_NEW(&work->arena, member, work->graph->node_count);
  size_t count = 0;
  for (size_t n = 0; n < work->graph->node_count; n++)
    if (is_wanted(work, n, stage))
      members[count++] = (member){kind_of(work, n, stage == OTHER_SIZES), work->is_built[n], n};
  qsort(members, count, sizeof *members, by_kind);
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && members[end].kind == members[first].kind) end++;
    if (members[first].is_built) continue;
    if (work->probes == work->options->max_probes) return false;
    answer given = ask(work, members[first].node);
    for (size_t i = first; given.where && i < end; i++)
      believe_answer(work->inquest, members[i].node, given);
  }
  return true;
}

static void prepare(prober *work, const ob_array *inputs) {
  const ob_graph *graph = work->graph;
  bool *foldable;
  work->shapes =
      ob_shapes_infer(work->inquest->model, work->session.graph, inputs, &work->arena, &foldable);
  work->producers = ob_tensor_producers(graph, &work->arena);
  work->is_fixed = OB_NEW(&work->arena, bool, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) work->is_fixed[t] = graph->tensors[t].data;
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    bool is_fixed = !ob_node_has_effects(graph, node) && !node->callee_count;
    for (size_t i = 0; i < node->input_count; i++)
      is_fixed &= node->inputs[i] == OB_ABSENT || work->is_fixed[node->inputs[i]];
    for (size_t i = 0; i < node->output_count; i++)
      if (node->outputs[i] != OB_ABSENT) work->is_fixed[node->outputs[i]] = is_fixed;
  }
}

static bool has_wanted(const prober *work, probe_stage stage) {
  for (size_t n = 0; n < work->graph->node_count; n++)
    if (is_wanted(work, n, stage)) return true;
  return false;
}

// Where the backend tells each node's place, or takes nothing, other sizes can't add to that.
static bool is_worthwhile(prober *work, probe_stage stage) {
  const ob_inquest *inquest = work->inquest;
  if (stage != SUSPECTS && (inquest->tells_each_node || ob_inquest_predict(work->inquest)))
    return false;
  return (stage != OTHER_SIZES || inquest->placement->delegated > 0) && has_wanted(work, stage);
}

void ob_probe(ob_inquest *inquest, const ob_live_options *options,
              const ob_session_options *session, const ob_array *inputs) {
  prober work = {inquest, options, *session, &inquest->model->graphs[session->graph]};
  work.is_built = OB_NEW(&work.arena, bool, work.graph->node_count);
  bool has_budget = options->max_probes;
  for (probe_stage stage = 0; stage < STAGES && has_budget; stage++) {
    if (!is_worthwhile(&work, stage)) continue;
    if (!work.shapes) prepare(&work, inputs);
    has_budget = probe_round(&work, stage);
  }
  if (!has_budget && work.probes)
    ob_inquest_find(inquest, NULL, OB_UNKNOWN, OB_FROM_PROBES,
                    OB_TELL(inquest, "probing stopped after %zu cut models", work.probes))
        ->remedy = "raise --max-probes";
  if (options->progress) options->progress(NULL, 0, 0);
  ob_arena_clear(&work.arena);
}
