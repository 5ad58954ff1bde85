// Attention as a recurrence. Each head keeps a matrix S, and for each token
//     S = exp(decay) S;   u = beta (v - S'k), or v;   S += k u';   y = scale S'q.
// The state is float32 whatever the tokens are, so its bound is slack. It carries over through the
// decay; what returns through S'k is left to jitter, as in other recurrent ops.
#include <math.h>

#include "oracle/limits.h"
#include "oracle/sequence/estimate.h"
#include "oracle/transformer/heads.h"

enum { QUERIES, KEYS, VALUES, PAST, DECAY, BETA };
enum { PRESENT = 1, HISTORY };
enum { STEP_ROUNDINGS = 8 };

typedef struct recurrence {
  ob_call *call;
  ob_heads queries, keys, values, decays, betas; // the last two may have no values
  size_t output_heads, size;                     // `size` is that of one state
  double scale;
  double *state, *errors;
} recurrence;

static const double *row_for(const ob_heads *heads, size_t batch, size_t head, size_t of,
                             size_t time) {
  return &heads->values[ob_heads_row(heads, batch, head / (of / heads->count), time)];
}

static void decay(const recurrence *run, const double *logarithms, double roundoff) {
  size_t width = run->values.width;
  for (size_t row = 0; row < run->keys.width; row++) {
    double logarithm = logarithms[row % run->decays.width], factor = exp(logarithm);
    for (size_t i = row * width; i < (row + 1) * width; i++) {
      run->state[i] *= factor;
      run->errors[i] =
          run->errors[i] * factor + (factor > 0 ? roundoff * fabs(run->state[i] * logarithm) : 0);
    }
  }
}

static void update(const recurrence *run, size_t batch, size_t head, size_t time) {
  size_t heads = run->values.count, depth = run->keys.width, width = run->values.width;
  double unit = ob_float_roundoff(&ob_fp32), roundoff = STEP_ROUNDINGS * unit;
  if (run->decays.values) decay(run, row_for(&run->decays, batch, head, heads, time), roundoff);
  const double *k = row_for(&run->keys, batch, head, heads, time);
  const double *v = row_for(&run->values, batch, head, heads, time);
  for (size_t column = 0; column < width; column++) {
    double u = v[column], error = 0;
    if (run->betas.values) {
      double beta = *row_for(&run->betas, batch, head, heads, time), size = fabs(u);
      for (size_t row = 0; row < depth; row++) {
        u -= run->state[row * width + column] * k[row];
        size += fabs(run->state[row * width + column] * k[row]);
      }
      error = fabs(beta) * size * ((double)depth + 2) * unit;
      u = ob_jitter(run->call, u * beta, error);
    }
    for (size_t row = 0, i = column; row < depth; row++, i += width) {
      double own = roundoff * (fabs(run->state[i]) + fabs(k[row] * u));
      run->state[i] = ob_jitter(run->call, run->state[i] + k[row] * u, own);
      run->errors[i] += own + fabs(k[row]) * error;
    }
  }
}

static void read_out(const recurrence *run, size_t batch, size_t head, size_t time) {
  size_t width = run->values.width;
  size_t first = ((batch * run->queries.length + time) * run->output_heads + head) * width;
  const double *q = row_for(&run->queries, batch, head, run->output_heads, time);
  ob_result *result = &run->call->outputs[0];
  for (size_t row = 0; row < run->keys.width; row++)
    for (size_t i = 0; i < width; i++) {
      double factor = run->scale * q[row];
      result->reals[first + i] += factor * run->state[row * width + i];
      result->error_scale[first + i] += fabs(factor * run->state[row * width + i]);
      result->slack[first + i] += fabs(factor) * run->errors[row * width + i];
    }
}

static void store_state(const recurrence *run, size_t output, size_t place) {
  for (size_t i = 0; output < run->call->output_count && i < run->size; i++) {
    run->call->outputs[output].reals[place * run->size + i] = run->state[i];
    run->call->outputs[output].slack[place * run->size + i] = run->errors[i];
  }
}

static void run_head(const recurrence *run, size_t place, const double *past) {
  size_t heads = run->values.count, batch = place / heads, head = place % heads;
  size_t readers = run->output_heads / heads, length = run->queries.length;
  for (size_t i = 0; i < run->size; i++) {
    run->state[i] = past ? past[place * run->size + i] : 0;
    run->errors[i] = 0;
  }
  for (size_t time = 0; time < length; time++) {
    update(run, batch, head, time);
    store_state(run, HISTORY, (batch * length + time) * heads + head);
    for (size_t i = 0; i < readers; i++) read_out(run, batch, head * readers + i, time);
  }
  store_state(run, PRESENT, place);
}

static ob_error *read_tokens(const recurrence *run, size_t input, int64_t heads, ob_heads *out) {
  const ob_operand *operand = ob_call_optional(run->call, input);
  if (!operand) return NULL;
  const ob_shape *shape = &operand->array.shape, *first = &run->call->inputs[QUERIES].array.shape;
  OB_REQUIRE(shape->rank == 3 && shape->dims[0] == first->dims[0] &&
                 shape->dims[1] == first->dims[1],
             "operand %zu does not fit its queries", input);
  return ob_heads_read(run->call, operand, input == BETA && shape->dims[2] == 1 ? 1 : heads, out);
}

static ob_error *decode(recurrence *run) {
  const ob_node *node = run->call->node;
  int64_t key_heads = ob_node_integer(node, "kv_num_heads", 0);
  int64_t heads = ob_node_integer(node, "v_num_heads", 0);
  if (heads == 0) heads = key_heads;
  OB_TRY(read_tokens(run, QUERIES, ob_node_integer(node, "q_num_heads", 0), &run->queries));
  OB_TRY(read_tokens(run, KEYS, key_heads, &run->keys));
  OB_TRY(read_tokens(run, VALUES, heads, &run->values));
  OB_TRY(read_tokens(run, DECAY, heads, &run->decays));
  OB_TRY(read_tokens(run, BETA, heads, &run->betas));
  size_t queries = run->queries.count, states = run->values.count, depth = run->keys.width;
  run->output_heads = queries > states ? queries : states;
  OB_REQUIRE(queries && states && run->keys.count && run->output_heads % queries == 0 &&
                 run->output_heads % states == 0 && states % run->keys.count == 0 &&
                 run->queries.width == depth &&
                 (run->decays.width <= 1 || run->decays.width == depth) && run->betas.width <= 1,
             "its operands' heads don't fit each other");
  run->scale = ob_node_real(node, "scale", 0);
  if (run->scale == 0) run->scale = 1 / sqrt((double)depth);
  return NULL;
}

// Operands: queries, keys, values, the first state, decays, betas. The update follows from which of
// the last two are there. Further outputs: the last state, and that after each token.
static ob_error *compute_linear_attention(ob_call *call) {
  recurrence run = {call};
  OB_TRY(decode(&run));
  int64_t batches = (int64_t)run.values.batches, length = (int64_t)run.values.length;
  int64_t heads = (int64_t)run.values.count, depth = (int64_t)run.keys.width;
  int64_t width = (int64_t)run.values.width;
  const ob_shape shapes[] = {{3, {batches, length, (int64_t)run.output_heads * width}},
                             {4, {batches, heads, depth, width}},
                             {5, {batches, length, heads, depth, width}}};
  OB_TRY(ob_limit_result(call, &shapes[PRESENT]));
  // For each token, a state is decayed and updated, and read by its heads.
  double passes = (double)(batches * length) * (double)(2 * run.values.count + run.output_heads);
  OB_TRY(ob_limit_estimates(passes * (double)width, run.keys.width));
  for (size_t i = 0; i < OB_COUNT(shapes) && i < call->output_count; i++)
    OB_TRY(ob_result_bounded(call, i, &shapes[i], i ? 1 : (double)depth + STEP_ROUNDINGS));
  const ob_operand *past = ob_call_optional(call, PAST);
  OB_REQUIRE(!past || (ob_dtype_is_numeric(past->array.dtype) &&
                       ob_shape_equal(&past->array.shape, &shapes[PRESENT])),
             "its state does not fit its other operands");
  run.size = batches ? (size_t)(depth * width) : 0;
  run.state = OB_NEW(call->arena, double, run.size);
  run.errors = OB_NEW(call->arena, double, run.size);
  const double *first_states = past ? ob_call_reals(call, past) : NULL;
  for (size_t place = 0; place < (size_t)(batches * heads); place++)
    run_head(&run, place, first_states);
  return NULL;
}

const ob_op ob_linear_attention_ops[] = {
    {"linear_attention", compute_linear_attention, 3, 1, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE},
    {0},
};
