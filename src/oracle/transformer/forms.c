// The forms in which ops hand attention their queries, keys, values and masks.
#include <math.h>
#include <string.h>

#include "base/parallel.h"
#include "oracle/limits.h"
#include "oracle/transformer/attention.h"

enum { QUERIES, KEYS, VALUES, PARTS };
enum { PRESENT_KEYS = 1, PRESENT_VALUES, SCORES };

static ob_heads *part_of(ob_attention *op, size_t part) {
  return part == QUERIES ? &op->queries : part == KEYS ? &op->keys : &op->values;
}

static ob_attention with_options(const ob_call *call) {
  const ob_node *node = call->node;
  return (ob_attention){
      .scale = ob_node_real(node, "scale", 0),
      .softcap = ob_node_real(node, "softcap", 0),
      .reach_back = ob_node_integer(node, "left_window_size", -1),
      .reach_ahead = ob_node_integer(node, "is_causal", 0)
                         ? 0
                         : ob_node_integer(node, "right_window_size", -1),
      .merges_heads = call->inputs[0].array.shape.rank == 3,
  };
}

static ob_error *read_parts(const ob_call *call, int64_t heads, int64_t shared_heads,
                            ob_attention *op) {
  for (size_t part = 0; part < PARTS; part++)
    OB_TRY(ob_heads_read(call, ob_call_optional(call, part), part == QUERIES ? heads : shared_heads,
                         part_of(op, part)));
  return NULL;
}

// Puts the keys and values of operands `first` and `first` + 1 in front, and delivers the whole.
static ob_error *extend_cache(ob_call *call, size_t first, ob_attention *op) {
  for (size_t part = KEYS; part < PARTS; part++) {
    const ob_operand *cache = ob_call_optional(call, first + part - KEYS);
    ob_heads *heads = part_of(op, part), past;
    if (cache) {
      OB_TRY(ob_heads_read(call, cache, (int64_t)heads->count, &past));
      OB_TRY(ob_heads_prepend(call, &past, heads));
      op->past_length = (int64_t)past.length;
    }
    OB_TRY(ob_heads_deliver(call, PRESENT_KEYS + part - KEYS, heads, false));
  }
  return NULL;
}

// Further operands: a mask, past keys, past values, and how many keys of each entry are tokens.
static ob_error *compute_plain_attention(ob_call *call) {
  enum { MASK = PARTS, PAST, LENGTHS = PAST + 2 };
  const ob_node *node = call->node;
  ob_attention op = with_options(call);
  OB_TRY(read_parts(call, ob_node_integer(node, "q_num_heads", 0),
                    ob_node_integer(node, "kv_num_heads", 0), &op));
  OB_TRY(extend_cache(call, PAST, &op));
  OB_TRY(ob_score_bias_read(call, ob_call_optional(call, MASK), &op, &op.bias));
  if (ob_call_optional(call, LENGTHS)) {
    int64_t *ends = NULL, *firsts = OB_NEW(call->arena, int64_t, op.queries.batches);
    OB_TRY(ob_read_lengths(call, &call->inputs[LENGTHS], op.queries.batches, 0, INT32_MAX, &ends));
    for (size_t i = 0; i < op.queries.batches; i++)
      firsts[i] = ends[i] - (int64_t)op.queries.length;
    op.key_ends = ends;
    op.first_query = firsts;
  }
  int64_t stage = ob_node_integer(node, "qk_matmul_output_mode", OB_SCORES_SCALED);
  OB_REQUIRE(stage >= OB_SCORES_SCALED && stage <= OB_SCORES_NORMALISED,
             "its mode for the scores is unknown");
  op.defines_blind_queries = true;
  op.scores_output = SCORES;
  op.scores_stage = (ob_score_stage)stage;
  op.softmax_format = ob_dtypes[ob_dtype_from_name(ob_node_text(node, "softmax_type", ""))].format;
  return ob_attention_define(call, &op);
}

// Per entry where its tokens end, and perhaps then where they start; or a flag per key; or one per
// query and key.
static ob_error *read_padding(const ob_call *call, const ob_operand *mask, ob_attention *op) {
  if (!mask) return NULL;
  const ob_shape *shape = &mask->array.shape;
  int64_t batches = (int64_t)op->queries.batches, keys = (int64_t)op->keys.length;
  int64_t rows = shape->rank == 3 ? (int64_t)op->queries.length : 1;
  bool has_starts = ob_shape_equal(shape, &(ob_shape){1, {2 * batches}});
  bool has_ends = has_starts || ob_shape_equal(shape, &(ob_shape){1, {batches}});
  ob_shape flags = {3, {batches, rows, keys}};
  if (!ob_dtype_is_integer(mask->array.dtype) ||
      !(has_ends || ob_shape_equal(shape, &flags) ||
        ob_shape_equal(shape, &(ob_shape){2, {batches, keys}})))
    return ob_fail(OB_ERROR_UNSUPPORTED, "a padding mask of this shape or type");
  OB_TRY(ob_shape_check(&flags));
  const double *given = ob_call_reals(call, mask);
  double filler = ob_node_real(call->node, "mask_filter_value", -10000);
  double *values = OB_NEW(call->arena, double, ob_shape_count(&flags));
  for (int64_t i = 0; i < (int64_t)ob_shape_count(&flags); i++) {
    int64_t batch = i / keys, key = i % keys;
    bool is_token = has_ends ? (double)key < given[batch] &&
                                   (!has_starts || (double)key >= given[batches + batch])
                             : given[i] > 0;
    values[i] = is_token ? 0 : filler;
  }
  op->padding = (ob_score_bias){
      values, {(size_t)(rows * keys), 0, rows > 1 ? (size_t)keys : 0}, (size_t)keys};
  return NULL;
}

static ob_error *read_bias(const ob_call *call, const ob_operand *bias, size_t count,
                           const double **out_bias) {
  OB_REQUIRE(ob_dtype_is_numeric(bias->array.dtype) && ob_array_count(&bias->array) == count,
             "its bias does not fit its queries, keys and values");
  *out_bias = ob_call_reals(call, bias);
  return NULL;
}

static size_t features_of(const ob_heads *heads) {
  return heads->count * heads->width;
}

// Further operands: a bias for all three, padding, a bias of the scores, past keys, past values.
static ob_error *compute_multi_head_attention(ob_call *call) {
  enum { BIAS = PARTS, PADDING, SCORE_BIAS, PAST };
  ob_attention op = with_options(call);
  int64_t heads = ob_node_integer(call->node, "num_heads", 0);
  OB_TRY(read_parts(call, heads, heads, &op));
  // The op doesn't say which key a query stands beside, and kernels take different ones.
  if (op.reach_ahead == 0 && op.keys.length != op.queries.length)
    return ob_fail(OB_ERROR_UNSUPPORTED,
                   "a causal mask with other numbers of new keys than of queries");
  if (ob_call_optional(call, BIAS)) {
    const double *bias = NULL;
    OB_TRY(read_bias(call, &call->inputs[BIAS],
                     features_of(&op.queries) + features_of(&op.keys) + features_of(&op.values),
                     &bias));
    // Keys and values that come as heads are from a cache, and have their bias already.
    for (size_t part = 0; part < PARTS; bias += features_of(part_of(&op, part++)))
      if (call->inputs[part].array.shape.rank == 3)
        ob_heads_add_bias(call, part_of(&op, part), bias);
  }
  OB_TRY(extend_cache(call, PAST, &op));
  OB_TRY(read_padding(call, ob_call_optional(call, PADDING), &op));
  OB_TRY(ob_score_bias_read(call, ob_call_optional(call, SCORE_BIAS), &op, &op.bias));
  return ob_attention_define(call, &op);
}

typedef struct projection {
  ob_heads input, output;
  const double *weights;
} projection;

static void project_tokens(void *context, size_t first, size_t count) {
  const projection *job = context;
  size_t depth = job->input.width, width = job->output.width;
  for (size_t token = first; token < first + count; token++) {
    double *sums = &job->output.values[token * width], *sizes = &job->output.sizes[token * width];
    for (size_t term = 0; term < depth; term++) {
      double x = job->input.values[token * depth + term];
      const double *weights = &job->weights[term * width];
      for (size_t i = 0; i < width; i++) {
        sums[i] += x * weights[i];
        sizes[i] += fabs(x * weights[i]);
      }
    }
  }
}

enum { INPUT, WEIGHTS, PROJECTION_BIAS };
enum { SCALING_ROUNDINGS = 4 };

static ob_error *project(const ob_call *call, ob_heads *out_tokens) {
  projection job;
  OB_TRY(ob_heads_read(call, &call->inputs[INPUT], 1, &job.input));
  const ob_array *weights = &call->inputs[WEIGHTS].array;
  OB_REQUIRE(job.input.count == 1 && ob_dtype_is_numeric(weights->dtype) &&
                 weights->shape.rank == 2 && weights->shape.dims[0] == (int64_t)job.input.width &&
                 weights->shape.dims[1] > 0,
             "its weights don't fit its input");
  ob_heads like = job.input;
  like.width = (size_t)weights->shape.dims[1];
  size_t tokens = like.batches * like.length;
  OB_TRY(ob_limit_work((double)tokens * (double)ob_array_count(weights)));
  OB_TRY(ob_heads_like(call, &like, like.length, &job.output));
  job.output.sizes = OB_NEW(call->arena, double, tokens *like.width);
  bool is_exact = ob_dtype_is_integer(weights->dtype) && call->inputs[INPUT].quant.count;
  job.output.roundings = is_exact && ob_node_integer(call->node, "integer_sums", 0)
                             ? SCALING_ROUNDINGS
                             : (double)job.input.width + 1;
  job.weights = ob_call_reals(call, &call->inputs[WEIGHTS]);
  ob_parallel_for(tokens, 2 * job.input.width * like.width, project_tokens, &job);
  *out_tokens = job.output;
  if (!ob_call_optional(call, PROJECTION_BIAS)) return NULL;
  const double *bias = NULL;
  OB_TRY(read_bias(call, &call->inputs[PROJECTION_BIAS], like.width, &bias));
  ob_heads_add_bias(call, out_tokens, bias);
  return NULL;
}

// One tensor holds the keys, then the values.
static ob_error *extend_joint_cache(ob_call *call, const ob_operand *cache, ob_attention *op) {
  if (!cache && call->output_count == 1) return NULL;
  OB_REQUIRE(op->keys.width == op->values.width, "its keys and values can't share a cache");
  ob_shape shape = {
      5, {2, (int64_t)op->keys.batches, (int64_t)op->keys.count, 0, (int64_t)op->keys.width}};
  if (cache) {
    op->past_length = shape.dims[3] = cache->array.shape.dims[3];
    OB_REQUIRE(ob_dtype_is_numeric(cache->array.dtype) &&
                   ob_shape_equal(&cache->array.shape, &shape),
               "its cache does not fit its keys and values");
    ob_heads past = {op->keys.batches, op->keys.count, (size_t)op->past_length, op->keys.width,
                     ob_call_reals(call, cache)};
    OB_TRY(ob_heads_prepend(call, &past, &op->keys));
    past.values += ob_shape_count(&shape) / 2;
    OB_TRY(ob_heads_prepend(call, &past, &op->values));
  }
  if (call->output_count == 1) return NULL;
  shape.dims[3] = (int64_t)op->keys.length;
  OB_TRY(ob_result_bounded(call, 1, &shape, op->keys.roundings));
  size_t half = ob_shape_count(&shape) / 2;
  for (size_t part = KEYS; part < PARTS; part++) {
    size_t first = (part - KEYS) * half, size = half * sizeof(double);
    memcpy(&call->outputs[1].reals[first], part_of(op, part)->values, size);
    memcpy(&call->outputs[1].error_scale[first], part_of(op, part)->sizes, size);
  }
  return NULL;
}

// Operands: tokens, the weights and the bias that give their queries, keys and values, padding, a
// cache, and a bias of the scores.
static ob_error *compute_projected_attention(ob_call *call) {
  enum { PADDING = PROJECTION_BIAS + 1, PAST, SCORE_BIAS };
  ob_attention op = with_options(call);
  ob_heads tokens = {0};
  OB_TRY(project(call, &tokens));
  size_t first = 0;
  for (size_t part = 0; part < PARTS; part++) {
    size_t features = (size_t)ob_node_integer_at(call->node, "qkv_hidden_sizes", part,
                                                 (int64_t)(tokens.width / PARTS));
    OB_TRY(ob_heads_split(call, &tokens, first, features,
                          ob_node_integer(call->node, "num_heads", 0), part_of(&op, part)));
    first += features;
  }
  OB_TRY(extend_joint_cache(call, ob_call_optional(call, PAST), &op));
  OB_TRY(read_padding(call, ob_call_optional(call, PADDING), &op));
  OB_TRY(ob_score_bias_read(call, ob_call_optional(call, SCORE_BIAS), &op, &op.bias));
  return ob_attention_define(call, &op);
}

const ob_op ob_forms_ops[] = {
    {"attention", compute_plain_attention, 3, 1, OB_ACCUMULATION_ORDER},
    {"multi_head_attention", compute_multi_head_attention, 1, 1, OB_ACCUMULATION_ORDER},
    {"projected_attention", compute_projected_attention, 2, 1, OB_ACCUMULATION_ORDER},
    {0},
};
