// Causal attention over a cache that has room to spare, and a length of its own per batch entry.
#include <math.h>

#include "oracle/transformer/attention.h"

enum { QUERIES, KEYS, VALUES, PAST_KEYS, PAST_VALUES, LAST_POSITIONS, TOTAL_LENGTH };
enum { COSINES = 7, SINES, POSITIONS, SCORE_BIAS, SINKS, QUERY_LENGTHS = 16 };

typedef struct step {
  ob_attention op;
  size_t total;   // the length of the longest sequence
  bool is_prompt; // nothing comes before it, and shorter entries are padded
} step;

static ob_error *read_parts(const ob_call *call, ob_attention *op) {
  int64_t heads = ob_node_integer(call->node, "num_heads", 0);
  int64_t shared = ob_node_integer(call->node, "kv_num_heads", 0);
  OB_REQUIRE(heads > 0 && heads <= INT32_MAX && shared > 0 && shared <= heads,
             "its numbers of heads don't fit each other");
  if (ob_call_optional(call, KEYS)) {
    OB_TRY(ob_heads_read(call, &call->inputs[QUERIES], heads, &op->queries));
    OB_TRY(ob_heads_read(call, &call->inputs[KEYS], shared, &op->keys));
    OB_TRY(ob_heads_read(call, ob_call_optional(call, VALUES), shared, &op->values));
  } else {
    ob_heads all;
    OB_TRY(ob_heads_read(call, &call->inputs[QUERIES], 1, &all));
    size_t width = all.width / (size_t)(heads + 2 * shared);
    size_t own = width * (size_t)heads, each = width * (size_t)shared;
    OB_TRY(ob_heads_split(call, &all, 0, own, heads, &op->queries));
    OB_TRY(ob_heads_split(call, &all, own, each, shared, &op->keys));
    OB_TRY(ob_heads_split(call, &all, own + each, each, shared, &op->values));
  }
  OB_REQUIRE(op->keys.batches == op->queries.batches && op->values.batches == op->queries.batches,
             "its queries, keys and values differ in batch size");
  if (op->keys.length != op->queries.length || op->values.length != op->queries.length)
    return ob_fail(OB_ERROR_UNSUPPORTED, "other numbers of new keys than of queries");
  return NULL;
}

static ob_error *read_lengths(const ob_call *call, step *now) {
  size_t batches = now->op.queries.batches;
  int64_t *total = NULL, *ends = NULL, *counts = OB_NEW(call->arena, int64_t, batches);
  int64_t *firsts = OB_NEW(call->arena, int64_t, batches), fresh = (int64_t)now->op.queries.length;
  OB_TRY(ob_read_lengths(call, ob_call_optional(call, TOTAL_LENGTH), 1, 1, INT32_MAX, &total));
  OB_TRY(
      ob_read_lengths(call, ob_call_optional(call, LAST_POSITIONS), batches, 0, *total - 1, &ends));
  const ob_operand *stated = ob_call_optional(call, QUERY_LENGTHS);
  if (stated) OB_TRY(ob_read_lengths(call, stated, batches, 0, fresh, &counts));
  now->total = (size_t)*total;
  now->is_prompt = !stated && *total == fresh;
  for (size_t i = 0; i < batches; i++) {
    ends[i]++;
    if (!stated) counts[i] = now->is_prompt ? ends[i] : fresh;
    firsts[i] = ends[i] - counts[i];
    OB_REQUIRE(firsts[i] >= 0, "a sequence is shorter than its new tokens");
  }
  now->op.key_ends = ends;
  now->op.query_ends = counts;
  now->op.first_query = firsts;
  return NULL;
}

static ob_error *rotate(const ob_call *call, step *now) {
  ob_attention *op = &now->op;
  size_t length = op->queries.length, tokens = op->queries.batches * length;
  int64_t *rows = OB_NEW(call->arena, int64_t, tokens), *stated = NULL;
  if (ob_call_optional(call, POSITIONS))
    OB_TRY(ob_read_lengths(call, &call->inputs[POSITIONS], tokens, 0, INT32_MAX, &stated));
  for (size_t token = 0; token < tokens; token++) {
    int64_t place = (int64_t)(token % length);
    if (place >= op->query_ends[token / length]) continue;
    rows[token] = !stated          ? op->first_query[token / length] + place
                  : now->is_prompt ? stated[0] + place
                                   : stated[token];
  }
  ob_rotation rotation = {ob_call_optional(call, COSINES), ob_call_optional(call, SINES), 0,
                          ob_node_integer(call->node, "rotary_interleaved", 0) != 0, rows};
  OB_TRY(ob_heads_rotate(call, &rotation, &op->queries));
  return ob_heads_rotate(call, &rotation, &op->keys);
}

// What the cache holds past a sequence's end is unspecified.
static ob_error *extend_cache(ob_call *call, const step *now, size_t input, size_t output,
                              ob_heads *heads) {
  const ob_attention *op = &now->op;
  ob_heads fresh = *heads, past = {0};
  if (ob_call_optional(call, input)) {
    OB_TRY(ob_heads_read(call, &call->inputs[input], (int64_t)fresh.count, &past));
    OB_TRY(ob_heads_check_cache(&past, &fresh));
  }
  size_t length = past.length > now->total ? past.length : now->total;
  OB_REQUIRE(length <= past.length + fresh.length || ob_call_optional(call, QUERY_LENGTHS),
             "its total length is past its cache and its new tokens");
  OB_TRY(ob_heads_like(call, &fresh, length, heads));
  for (size_t batch = 0; batch < fresh.batches; batch++) {
    size_t kept = (size_t)op->first_query[batch];
    OB_REQUIRE(kept <= past.length, "a sequence is longer than its cache");
    ob_heads_place(heads, batch, 0, &past, kept);
    ob_heads_place(heads, batch, kept, &fresh, (size_t)op->query_ends[batch]);
  }
  OB_TRY(ob_heads_deliver(call, output, heads, false));
  for (size_t row = 0; output < call->output_count && row < fresh.batches * fresh.count; row++)
    for (size_t i = (size_t)op->key_ends[row / fresh.count] * fresh.width; i < length * fresh.width;
         i++)
      call->outputs[output].slack[row * length * fresh.width + i] = INFINITY;
  return NULL;
}

static ob_error *read_sinks(const ob_call *call, ob_attention *op) {
  const ob_operand *sinks = ob_call_optional(call, SINKS);
  if (sinks) {
    OB_REQUIRE(ob_dtype_is_numeric(sinks->array.dtype) &&
                   ob_array_count(&sinks->array) == op->queries.count,
               "it needs a sink per head");
    op->sinks = ob_call_reals(call, sinks);
  } else if (ob_node_integer(call->node, "smooth_softmax", 0) == 1) {
    op->sinks = OB_NEW(call->arena, double, op->queries.count);
  }
  return NULL;
}

static ob_error *compute_group_query_attention(ob_call *call) {
  const ob_node *node = call->node;
  int64_t window = ob_node_integer(node, "local_window_size", -1); // the query's own key included
  step now = {{.scale = ob_node_real(node, "scale", 0),
               .softcap = ob_node_real(node, "softcap", 0),
               .reach_back = window > 0 ? window - 1 : -1,
               .reach_ahead = ob_node_integer(node, "causal", 1) ? 0 : -1,
               .merges_heads = true}};
  ob_attention *op = &now.op;
  OB_TRY(read_parts(call, op));
  OB_TRY(read_lengths(call, &now));
  if (ob_node_integer(node, "do_rotary", 0)) OB_TRY(rotate(call, &now));
  OB_TRY(extend_cache(call, &now, PAST_KEYS, 1, &op->keys));
  OB_TRY(extend_cache(call, &now, PAST_VALUES, 2, &op->values));
  OB_TRY(ob_score_bias_read(call, ob_call_optional(call, SCORE_BIAS), op, &op->bias));
  OB_TRY(read_sinks(call, op));
  return ob_attention_define(call, op);
}

const ob_op ob_group_query_ops[] = {
    {"group_query_attention", compute_group_query_attention, 1, 1, OB_ACCUMULATION_ORDER,
     .shape_inputs = 1 << TOTAL_LENGTH},
    {0},
};
