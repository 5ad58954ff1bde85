// y = sum of p[j] v[j], with p the softmax of the scores. An error d[j] in a score moves y by
// p[j] d[j] (v[j] - y), so one that all keys share does nothing, and keys of no weight don't count.
#include "oracle/transformer/attention.h"

#include <math.h>
#include <stdlib.h>

#include "base/parallel.h"
#include "oracle/limits.h"

enum { FUNCTION_ROUNDINGS = 8 };

// Where scores are rounded this coarsely, as beside a mask of the lowest float, they are all lost.
static const double COARSEST_SCORE = 0.25;

// The share of the op's terms that a step of `roundings` takes. Short formats count their root.
static double share(const ob_attention *op, double roundings) {
  return sqrt(roundings / op->terms);
}

static size_t shared_head(const ob_attention *op, const ob_query *query) {
  return query->head / (op->queries.count / op->keys.count);
}

ob_shape ob_attention_scores_shape(const ob_attention *op) {
  ob_shape shape = ob_heads_shape(&op->queries);
  shape.dims[3] = (int64_t)op->keys.length;
  return shape;
}

ob_query ob_query_at(const ob_attention *op, size_t row, double *scores, double *scales) {
  size_t length = op->queries.length, heads = op->queries.count;
  return (ob_query){row / length / heads, row / length % heads, row % length, scores, scales};
}

// What the roundings inside `from` do to a product with `other`; they are independent.
static double carried_error(const ob_attention *op, const ob_heads *from, size_t at,
                            const double *other) {
  if (!from->sizes) return 0;
  double squares = 0;
  for (size_t i = 0; i < from->width; i++)
    squares += from->sizes[at + i] * other[i] * from->sizes[at + i] * other[i];
  return share(op, from->roundings) * sqrt(squares);
}

void ob_query_score(const ob_attention *op, const ob_query *query) {
  size_t width = op->queries.width;
  size_t own = ob_heads_row(&op->queries, query->batch, query->head, query->position);
  size_t at = ob_heads_row(&op->keys, query->batch, shared_head(op, query), 0);
  double summing = share(op, (double)width + FUNCTION_ROUNDINGS);
  for (size_t key = 0; key < op->keys.length; key++, at += width) {
    const double *q = &op->queries.values[own], *k = &op->keys.values[at];
    double sum = 0, size = 0;
    for (size_t i = 0; i < width; i++) {
      sum += q[i] * k[i];
      size += fabs(q[i] * k[i]);
    }
    query->scores[key] = sum * op->scale;
    query->scales[key] =
        fabs(op->scale) * (summing * size + carried_error(op, &op->queries, own, k) +
                           carried_error(op, &op->keys, at, q));
  }
}

// A fast tanh is accurate relative to 1, not to a small result.
static void cap(const ob_attention *op, const ob_query *query) {
  for (size_t key = 0; op->softcap > 0 && key < op->keys.length; key++) {
    query->scores[key] = op->softcap * tanh(query->scores[key] / op->softcap);
    query->scales[key] += share(op, FUNCTION_ROUNDINGS) * op->softcap;
  }
}

static const double *bias_row(const ob_score_bias *bias, const ob_query *query) {
  if (!bias->values) return NULL;
  return &bias->values[query->batch * bias->strides[0] + query->head * bias->strides[1] +
                       query->position * bias->strides[2]];
}

static bool is_in_reach(const ob_attention *op, const ob_query *query, size_t key) {
  int64_t first = op->first_query ? op->first_query[query->batch] : op->past_length;
  int64_t ahead = (int64_t)key - first - (int64_t)query->position;
  return (op->reach_ahead < 0 || ahead <= op->reach_ahead) &&
         (op->reach_back < 0 || -ahead <= op->reach_back) &&
         (!op->key_ends || (int64_t)key < op->key_ends[query->batch]);
}

// Returns whether the query sees a key that is not padding.
static bool add_biases(const ob_attention *op, const ob_query *query) {
  const double *bias = bias_row(&op->bias, query), *padding = bias_row(&op->padding, query);
  bool sees_a_token = !padding;
  double adding = share(op, 2);
  for (size_t key = 0; key < op->keys.length; key++) {
    double added = !bias ? 0 : key < op->bias.length ? bias[key] : -INFINITY;
    if (added == -INFINITY || !is_in_reach(op, query, key)) {
      query->scores[key] = -INFINITY;
      query->scales[key] = 0;
      continue;
    }
    double filler = padding ? padding[key] : 0;
    sees_a_token |= filler == 0;
    query->scores[key] += added + filler;
    query->scales[key] += adding * (fabs(added) + fabs(filler));
  }
  return sees_a_token;
}

double ob_query_softmax(const ob_attention *op, const ob_query *query) {
  double sink = op->sinks ? op->sinks[query->head] : -INFINITY, highest = sink;
  for (size_t key = 0; key < op->keys.length; key++) highest = fmax(highest, query->scores[key]);
  double top = highest == -INFINITY ? 0 : highest, sum = exp(sink - top);
  double exponential = share(op, FUNCTION_ROUNDINGS);
  for (size_t key = 0; key < op->keys.length; key++) {
    double distance = top - query->scores[key];
    sum += query->scores[key] = exp(-distance);
    query->scales[key] =
        query->scores[key] > 0 ? query->scales[key] + exponential * (1 + distance) : 0;
  }
  for (size_t key = 0; sum != 0 && key < op->keys.length; key++) query->scores[key] /= sum;
  return highest;
}

// The scores' errors are independent, so they add as squares. The terms count every key, which
// leaves room for those that are not. The weights' sum and the mix itself are plain sums.
static void bound_mix(const ob_attention *op, const ob_query *query, size_t first, const double *y,
                      double *scales) {
  const ob_heads *values = &op->values;
  for (size_t key = 0, at = first; key < op->keys.length; key++, at += values->width) {
    double moved = query->scores[key] * query->scales[key];
    for (size_t i = 0; moved != 0 && i < values->width; i++) {
      double effect = moved * (values->values[at + i] - y[i]);
      scales[i] += effect * effect;
    }
  }
  double summing = share(op, (double)op->keys.length + FUNCTION_ROUNDINGS);
  double carrying = share(op, values->roundings);
  for (size_t i = 0; i < values->width; i++) scales[i] = sqrt(scales[i]) + summing * fabs(y[i]);
  for (size_t key = 0, at = first; key < op->keys.length; key++, at += values->width) {
    double weight = fabs(query->scores[key]);
    for (size_t i = 0; weight != 0 && i < values->width; i++)
      scales[i] += weight * (summing * fabs(values->values[at + i]) +
                             (values->sizes ? carrying * values->sizes[at + i] : 0));
  }
}

size_t ob_query_mix(const ob_attention *op, const ob_query *query, bool wants_bounds,
                    ob_result *result) {
  size_t width = op->values.width, heads = op->queries.count, length = op->queries.length;
  size_t row =
      width * (op->merges_heads ? (query->batch * length + query->position) * heads + query->head
                                : (query->batch * heads + query->head) * length + query->position);
  size_t first = ob_heads_row(&op->values, query->batch, shared_head(op, query), 0);
  double *y = &result->reals[row];
  for (size_t key = 0; key < op->keys.length; key++) {
    const double *v = &op->values.values[first + key * width];
    double weight = query->scores[key];
    for (size_t i = 0; i < width; i++) y[i] += weight * v[i];
  }
  if (wants_bounds) bound_mix(op, query, first, y, &result->error_scale[row]);
  return row;
}

typedef struct work {
  const ob_attention *op;
  ob_call *call;
  double roundoff;  // of the scores, as far as types tell
  double narrowing; // slack per error scale, for a softmax in a shorter format than the output's
} work;

static void finish_row(const work *job, ob_result *result, size_t first, size_t count,
                       bool is_specified) {
  for (size_t i = first; i < first + count; i++)
    result->slack[i] = is_specified ? job->narrowing * result->error_scale[i] : INFINITY;
}

static void show_scores(const work *job, const ob_query *query, size_t row, ob_score_stage stage,
                        bool is_specified) {
  const ob_attention *op = job->op;
  if (!op->scores_output || op->scores_stage != stage) return;
  ob_result *result = &job->call->outputs[op->scores_output];
  size_t count = op->keys.length, first = row * count;
  double common = 1; // the relative error of the weights' sum
  for (size_t key = 0; key < count; key++) common += query->scores[key] * query->scales[key];
  for (size_t key = 0; key < count; key++) {
    double score = result->reals[first + key] = query->scores[key];
    result->error_scale[first + key] =
        stage == OB_SCORES_NORMALISED ? score * (query->scales[key] + common) : query->scales[key];
  }
  finish_row(job, result, first, count, is_specified);
  // Kernels hide a key behind minus infinity or behind the lowest float.
  for (size_t i = first; i < first + count; i++)
    if (result->reals[i] == -INFINITY) result->slack[i] = INFINITY;
}

static void attend(void *context, size_t first, size_t count) {
  const work *job = context;
  const ob_attention *op = job->op;
  double *scratch = ob_alloc(2 * op->keys.length + 1, sizeof *scratch);
  for (size_t row = first; row < first + count; row++) {
    ob_query query = ob_query_at(op, row, scratch, scratch + op->keys.length);
    bool is_specified = !op->query_ends || (int64_t)query.position < op->query_ends[query.batch];
    ob_query_score(op, &query);
    show_scores(job, &query, row, OB_SCORES_SCALED, is_specified);
    cap(op, &query);
    show_scores(job, &query, row, OB_SCORES_CAPPED, is_specified);
    is_specified &= add_biases(op, &query);
    show_scores(job, &query, row, OB_SCORES_BIASED, is_specified);
    double highest = ob_query_softmax(op, &query);
    is_specified &= highest == -INFINITY ? op->defines_blind_queries
                                         : fabs(highest) * job->roundoff < COARSEST_SCORE;
    show_scores(job, &query, row, OB_SCORES_NORMALISED, is_specified);
    ob_result *result = &job->call->outputs[0];
    finish_row(job, result, ob_query_mix(op, &query, job->call->wants_bounds, result),
               op->values.width, is_specified);
  }
  free(scratch);
}

ob_error *ob_attention_check(ob_call *call, ob_attention *op) {
  const ob_heads *queries = &op->queries, *keys = &op->keys, *values = &op->values;
  OB_REQUIRE(keys->batches == queries->batches && values->batches == queries->batches &&
                 keys->count == values->count && queries->count % keys->count == 0 &&
                 keys->width == queries->width && keys->length == values->length,
             "its queries, keys and values don't fit each other");
  ob_shape shape = ob_attention_scores_shape(op);
  OB_TRY(ob_shape_check(&shape));
  OB_TRY(ob_limit_work((double)ob_shape_count(&shape) * (double)(keys->width + values->width)));
  if (op->scale == 0) op->scale = 1 / sqrt((double)queries->width);
  op->terms = fmax(fmax((double)keys->length, (double)keys->width) + FUNCTION_ROUNDINGS,
                   fmax(queries->roundings, fmax(keys->roundings, values->roundings)));
  shape.dims[3] = (int64_t)values->width;
  if (op->merges_heads)
    shape = (ob_shape){3, {shape.dims[0], shape.dims[2], shape.dims[1] * shape.dims[3]}};
  return ob_result_bounded(call, 0, &shape, op->terms);
}

ob_error *ob_attention_define(ob_call *call, ob_attention *op) {
  OB_TRY(ob_attention_check(call, op));
  ob_shape shape = ob_attention_scores_shape(op);
  if (op->scores_output >= call->output_count) op->scores_output = 0;
  if (op->scores_output) OB_TRY(ob_result_bounded(call, op->scores_output, &shape, op->terms));
  const ob_float_format *own = ob_dtypes[call->outputs[0].tensor->dtype].format;
  work job = {op, call, ob_float_roundoff(own ? own : &ob_fp32)};
  if (op->softmax_format && ob_float_roundoff(op->softmax_format) > job.roundoff) {
    job.roundoff = ob_float_roundoff(op->softmax_format);
    bool is_short = op->softmax_format->digits < ob_fp32.digits;
    job.narrowing = job.roundoff * (is_short ? sqrt(op->terms) : op->terms);
  }
  ob_parallel_for(ob_shape_span(&shape, 0, 3),
                  4 * op->keys.length * (op->keys.width + op->values.width), attend, &job);
  return NULL;
}

ob_error *ob_score_bias_read(const ob_call *call, const ob_operand *operand, const ob_attention *op,
                             ob_score_bias *out_bias) {
  if (!operand) return NULL;
  const ob_shape *own = &operand->array.shape, whole = ob_attention_scores_shape(op);
  OB_REQUIRE(ob_dtype_is_numeric(operand->array.dtype) && own->rank >= 1 && own->rank <= whole.rank,
             "its mask does not fit its scores");
  // Runtimes and versions of the specification repeat such a mask, or hide the other keys.
  if (own->dims[own->rank - 1] == 1 && op->keys.length > 1)
    return ob_fail(OB_ERROR_UNSUPPORTED, "a mask with one value for all keys");
  double *values = ob_call_reals(call, operand);
  for (size_t i = 0; operand->array.dtype == OB_BOOL && i < ob_array_count(&operand->array); i++)
    values[i] = values[i] != 0 ? 0 : -INFINITY;
  *out_bias = (ob_score_bias){values, .length = (size_t)own->dims[own->rank - 1]};
  for (int axis = 0; axis < own->rank - 1; axis++) {
    int place = axis + whole.rank - own->rank;
    if (own->dims[axis] == 1) continue;
    OB_REQUIRE(own->dims[axis] == whole.dims[place], "its mask does not fit its scores");
    out_bias->strides[place] = ob_shape_span(own, axis + 1, own->rank);
  }
  return NULL;
}
