#include "oracle/sequence/recurrent.h"

#include "oracle/fixed_point.h"

size_t ob_operand_dim(const ob_operand *operand, int axis) {
  bool has_it = operand && axis >= 0 && axis < operand->array.shape.rank;
  return has_it ? (size_t)operand->array.shape.dims[axis] : 0;
}

ob_error *ob_check_weights(const ob_operand *operand, const char *name, size_t rows,
                           size_t columns) {
  if (!operand) return NULL;
  ob_shape wanted = {columns ? 2 : 1, {(int64_t)rows, (int64_t)columns}};
  OB_REQUIRE(rows > 0 && ob_dtype_is_numeric(operand->array.dtype) &&
                 ob_shape_equal(&operand->array.shape, &wanted),
             "its %s do not fit its other operands", name);
  return NULL;
}

ob_error *ob_check_state(const ob_operand *operand, size_t batches, size_t width) {
  OB_REQUIRE(operand && ob_dtype_is_numeric(operand->array.dtype) &&
                 ob_array_count(&operand->array) == batches * width,
             "it needs a state of %zu by %zu values", batches, width);
  return NULL;
}

bool ob_is_quantised_as(const ob_tensor *tensor, ob_dtype dtype) {
  if (!tensor || tensor->dtype != dtype || tensor->quant.count != 1) return false;
  int64_t zero = ob_zero_point(&tensor->quant);
  return ob_scale(&tensor->quant) > 0 && zero >= ob_dtypes[dtype].min &&
         zero <= ob_dtypes[dtype].max;
}

int64_t *ob_centred(const ob_call *call, const ob_operand *operand) {
  if (!operand) return NULL;
  const int64_t limit = INT64_C(1) << 47, zero = ob_saturate32(ob_zero_point(&operand->quant));
  size_t count = ob_array_count(&operand->array);
  int64_t *values = OB_NEW(call->arena, int64_t, count);
  for (size_t i = 0; i < count; i++)
    values[i] = ob_clamp(ob_array_integer(&operand->array, i), -limit, limit) - zero;
  return values;
}

int64_t ob_dot(const int64_t *a, const int64_t *b, size_t count) {
  int64_t sum = 0;
  for (size_t i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

static ob_error *check_input(const ob_operand *input, const ob_shape *first, int rank) {
  const ob_shape *shape = &input->array.shape;
  OB_REQUIRE(ob_dtype_is_numeric(input->array.dtype) && shape->rank == rank &&
                 shape->dims[rank - 1] > 0,
             "its input is not a numeric array of rank %d with features", rank);
  for (int axis = 0; axis < rank - 1; axis++)
    OB_REQUIRE(shape->dims[axis] == first->dims[axis], "its inputs differ in batch or time");
  return NULL;
}

ob_error *ob_walks_plan(const ob_call *call, ob_timing timing, const ob_operand *aux,
                        bool aux_has_weights, const size_t *widths, size_t states_each,
                        ob_walk *out_walks) {
  const ob_operand *input = &call->inputs[0];
  int last = timing == OB_ONE_STEP ? 1 : 2;
  OB_TRY(check_input(input, &input->array.shape, last + 1));
  if (aux) OB_TRY(check_input(aux, &input->array.shape, last + 1));
  OB_REQUIRE(aux || !aux_has_weights, "it has weights for an auxiliary input that is absent");
  size_t directions = timing == OB_BOTH_WAYS ? 2 : 1;
  bool merges = directions == 2 && ob_node_integer(call->node, "merge_outputs", 0);
  bool is_time_major = timing != OB_ONE_STEP && ob_node_integer(call->node, "time_major", 0);
  size_t results = merges ? 1 : directions;
  OB_REQUIRE(call->output_count == results + directions * states_each,
             "it needs %zu outputs, and %zu variable tensors for its state", results,
             directions * states_each);
  for (size_t i = 0; i < call->output_count; i++)
    OB_REQUIRE(ob_dtype_is_numeric(call->outputs[i].tensor->dtype), "output %zu is not numeric", i);
  for (size_t way = 0; way < directions; way++) {
    ob_walk *walk = &out_walks[way];
    *walk = (ob_walk){
        .input = way == 1 && aux && !aux_has_weights ? aux : input,
        .aux = aux_has_weights ? aux : NULL,
        .batches = ob_operand_dim(input, is_time_major ? 1 : 0),
        .steps = timing == OB_ONE_STEP ? 1 : ob_operand_dim(input, is_time_major ? 0 : 1),
        .is_time_major = is_time_major,
        .is_backward = way == 1,
        .output = merges ? 0 : way,
        .output_shape = input->array.shape,
        .first_column = merges && way == 1 ? widths[0] : 0,
        .first_state = results + way * states_each,
    };
    walk->input_width = ob_operand_dim(walk->input, last);
    walk->aux_width = ob_operand_dim(walk->aux, last);
    walk->output_shape.dims[last] = (int64_t)(merges ? widths[0] + widths[1] : widths[way]);
  }
  return NULL;
}

ob_error *ob_walk_limit(const ob_walk *walk, size_t sums, size_t fed_back) {
  return ob_limit_estimates((double)(walk->batches * walk->steps) * (double)sums,
                            walk->input_width + walk->aux_width + fed_back);
}

size_t ob_walk_row(const ob_walk *walk, size_t batch, size_t step) {
  size_t time = walk->is_backward ? walk->steps - 1 - step : step;
  return walk->is_time_major ? time * walk->batches + batch : batch * walk->steps + time;
}

size_t ob_walk_output_index(const ob_walk *walk, size_t row) {
  return row * (size_t)walk->output_shape.dims[walk->output_shape.rank - 1] + walk->first_column;
}

ob_error *ob_walk_start(const ob_walk *walk, const ob_estimator *estimator) {
  ob_result *result = &estimator->call->outputs[walk->output];
  if (walk->first_column == 0)
    return ob_estimator_start(estimator, walk->output, &walk->output_shape);
  result->terms = fmax(result->terms, estimator->terms);
  return NULL;
}

ob_feed ob_feed_for(const ob_call *call, const ob_walk *walk) {
  return (ob_feed){walk, ob_call_reals(call, walk->input),
                   walk->aux ? ob_call_reals(call, walk->aux) : NULL,
                   OB_NEW(call->arena, ob_estimate, walk->input_width),
                   OB_NEW(call->arena, ob_estimate, walk->aux_width)};
}

void ob_feed_load(ob_feed *feed, size_t row) {
  const ob_walk *walk = feed->walk;
  ob_estimates_set(feed->input, &feed->all_input[row * walk->input_width], walk->input_width);
  if (walk->aux)
    ob_estimates_set(feed->aux, &feed->all_aux[row * walk->aux_width], walk->aux_width);
}

typedef struct recurrent_memo {
  ob_real_kernel *kernel;
  const void *op;
} recurrent_memo;

const void *ob_recurrent_op(const ob_call *call) {
  return ((const recurrent_memo *)call->memo)->op;
}

static ob_error *apply_hybrid(ob_call *call, const ob_rule *rule) {
  const recurrent_memo *memo = call->memo;
  return memo->kernel(call, memo->op, (ob_hybrid)rule->variant);
}

static const ob_rule symmetric = {"dynamic-symmetric",
                                  "quantises each row of activations to 8 bits, symmetrically",
                                  OB_REDUCED_PRECISION, apply_hybrid, OB_HYBRID_SYMMETRIC};
static const ob_rule asymmetric = {"dynamic-asymmetric",
                                   "quantises each row of activations to 8 bits, with a zero point",
                                   OB_REDUCED_PRECISION, apply_hybrid, OB_HYBRID_ASYMMETRIC};

ob_error *ob_recurrent_define(ob_call *call, ob_real_kernel *kernel, const void *op,
                              const ob_operand *weights) {
  call->memo = ob_arena_copy(call->arena, &(recurrent_memo){kernel, op}, sizeof(recurrent_memo));
  if (ob_dtype_is_float(call->inputs[0].array.dtype) && weights->quant.count > 0) {
    bool has_zero_point = ob_node_integer(call->node, "asymmetric_quantize_inputs", 0) != 0;
    ob_call_offer(call, has_zero_point ? &asymmetric : &symmetric, OB_REF | OB_CPU);
    ob_call_offer(call, has_zero_point ? &symmetric : &asymmetric, 0);
    call->cause = OB_REDUCED_PRECISION;
  }
  return kernel(call, op, OB_HYBRID_ANY);
}
