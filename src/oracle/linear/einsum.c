// Einstein sums. Operands are multiplied from left to right, each pair as one batched product.
#include <math.h>

#include "oracle/limits.h"
#include "oracle/linear/contraction.h"
#include "oracle/linear/equation.h"

typedef uint64_t label_set;

typedef struct term {
  const double *values;
  label_set labels;
  size_t strides[OB_LABELS]; // a repeated label has the sum of its axes', and a broadcast one 0
} term;

typedef struct label_list {
  int count;
  int labels[OB_LABELS];
  double size; // the product of their lengths
} label_list;

static label_set set_of(const ob_subscripts *subscripts) {
  label_set set = 0;
  for (int axis = 0; axis < subscripts->count; axis++)
    set |= UINT64_C(1) << subscripts->labels[axis];
  return set;
}

static label_list extended(label_list list, label_set more, const size_t *lengths) {
  for (int label = 0; label < OB_LABELS; label++) {
    if (!(more >> label & 1)) continue;
    list.labels[list.count++] = label;
    list.size *= (double)lengths[label];
  }
  return list;
}

static size_t size_of(label_set set, const size_t *lengths) {
  return (size_t)extended((label_list){.size = 1}, set, lengths).size;
}

static label_list listed(label_set outer, label_set middle, label_set inner,
                         const size_t *lengths) {
  label_list list = extended((label_list){.size = 1}, outer, lengths);
  return extended(extended(list, middle, lengths), inner, lengths);
}

// The term as a dense array with these axes.
static double *arrange(ob_arena *arena, const term *from, const label_list *order,
                       const size_t *lengths) {
  size_t count = (size_t)order->size, places[OB_LABELS] = {0}, at = 0;
  double *dense = OB_NEW(arena, double, count);
  for (size_t i = 0; i < count; i++) {
    dense[i] = from->values[at];
    for (int axis = order->count - 1; axis >= 0; axis--) {
      int label = order->labels[axis];
      at += from->strides[label];
      if (++places[axis] < lengths[label]) break;
      at -= from->strides[label] * lengths[label];
      places[axis] = 0;
    }
  }
  return dense;
}

// Replaces `left` by its product with `right`, summed over all labels that are not `kept`.
static ob_error *multiply(ob_arena *arena, const size_t *lengths, label_set kept, term *left,
                          const term *right) {
  label_set shared = left->labels & right->labels & kept,
            summed = (left->labels | right->labels) & ~kept;
  label_set rows = left->labels & kept & ~shared, columns = right->labels & kept & ~shared;
  label_list first = listed(shared, rows, summed, lengths),
             second = listed(shared, columns, summed, lengths);
  label_list result = listed(shared, rows, columns, lengths);
  OB_REQUIRE(fmax(fmax(first.size, second.size), result.size) <= 0x1p28,
             "a partial product has more than 2^28 elements");
  ob_contraction product = ob_contraction_of_rows(size_of(rows, lengths), size_of(summed, lengths),
                                                  size_of(columns, lengths));
  OB_TRY(ob_limit_work(result.size * (double)product.group_inputs));
  ob_arena scratch = {0};
  product.batches = size_of(shared, lengths);
  ob_batch_source *sources = OB_NEW(&scratch, ob_batch_source, product.batches);
  for (size_t batch = 0; batch < product.batches; batch++)
    sources[batch] = (ob_batch_source){batch * ((size_t)first.size / product.batches),
                                       batch * ((size_t)second.size / product.batches)};
  product.sources = sources;
  double *sums = OB_NEW(arena, double, (size_t)result.size);
  ob_contract(&product, &ob_real_kernels, arrange(&scratch, left, &first, lengths),
              arrange(&scratch, right, &second, lengths), sums);
  ob_arena_clear(&scratch);
  *left = (term){sums, shared | rows | columns};
  size_t stride = 1;
  for (int axis = result.count - 1; axis >= 0; stride *= lengths[result.labels[axis--]])
    left->strides[result.labels[axis]] = stride;
  return NULL;
}

static term term_of(ob_call *call, const ob_equation *equation, size_t input, bool drops_signs) {
  const ob_subscripts *subscripts = &equation->inputs[input];
  const ob_shape *shape = &call->inputs[input].array.shape;
  double *values = ob_call_reals(call, &call->inputs[input]);
  for (size_t i = drops_signs ? ob_shape_count(shape) : 0; i-- > 0;) values[i] = fabs(values[i]);
  term made = {values, set_of(subscripts)};
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] != 1)
      made.strides[subscripts->labels[axis]] += ob_shape_span(shape, axis + 1, shape->rank);
  return made;
}

static ob_error *evaluate(ob_call *call, const ob_equation *equation, bool drops_signs,
                          double **out_values) {
  static const double one = 1;
  label_set *later = OB_NEW(call->arena, label_set, call->input_count);
  later[call->input_count - 1] = set_of(&equation->output);
  for (size_t i = call->input_count - 1; i > 0; i--)
    later[i - 1] = later[i] | set_of(&equation->inputs[i]);
  term total = {&one};
  for (size_t i = 0; i < call->input_count; i++) {
    term next = term_of(call, equation, i, drops_signs);
    label_set needed = later[i] | total.labels;
    if (next.labels & ~needed)
      OB_TRY(multiply(call->arena, equation->lengths, needed, &next, &(term){&one}));
    if (i == 0)
      total = next;
    else
      OB_TRY(multiply(call->arena, equation->lengths, later[i], &total, &next));
  }
  label_list order = {.size = 1};
  for (int axis = 0; axis < equation->output.count; axis++)
    order = extended(order, UINT64_C(1) << equation->output.labels[axis], equation->lengths);
  *out_values = arrange(call->arena, &total, &order, equation->lengths);
  return NULL;
}

// Doubles hold every partial sum exactly while the magnitudes stay below 2^53.
static ob_error *store_integers(ob_call *call, const ob_shape *shape) {
  const double *values = call->outputs[0].reals, *magnitudes = call->outputs[0].error_scale;
  OB_TRY(ob_result_exact(call, 0, shape));
  for (size_t i = 0, count = ob_shape_count(shape); i < count; i++) {
    if (!(magnitudes[i] < 0x1p53))
      return ob_fail(OB_ERROR_UNSUPPORTED, "sums of integers past 2^53");
    ob_array_set_integer(&call->outputs[0].array, i, (int64_t)values[i]);
  }
  return NULL;
}

static ob_error *compute_einsum(ob_call *call) {
  ob_equation equation;
  OB_TRY(ob_equation_of(call, &equation));
  label_set summed = 0;
  bool is_empty = false;
  for (size_t i = 0; i < call->input_count; i++) {
    OB_REQUIRE(ob_dtype_is_numeric(call->inputs[i].array.dtype), "operand %zu is not of numbers",
               i);
    summed |= set_of(&equation.inputs[i]) & ~set_of(&equation.output);
    is_empty |= ob_array_count(&call->inputs[i].array) == 0;
  }
  ob_shape shape = {equation.output.count};
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] = (int64_t)equation.lengths[equation.output.labels[axis]];
  OB_TRY(ob_result_real(call, 0, &shape));
  if (is_empty) return NULL;
  ob_result *result = &call->outputs[0];
  bool is_exact = !ob_dtype_is_float(result->tensor->dtype) && !result->tensor->quant.count;
  result->terms = listed(summed, 0, 0, equation.lengths).size + 2 * (double)call->input_count;
  OB_TRY(evaluate(call, &equation, false, &result->reals));
  if (call->wants_bounds || is_exact) OB_TRY(evaluate(call, &equation, true, &result->error_scale));
  return is_exact ? store_integers(call, &shape) : NULL;
}

const ob_op ob_einsum_ops[] = {
    {"einsum", compute_einsum, 1, 1, OB_ACCUMULATION_ORDER},
    {0},
};
