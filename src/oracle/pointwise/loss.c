// Classification losses. Operands: scores (N, C, ...), labels (N, ...), perhaps a weight per class.
// Attributes: "reduction" (none, sum or mean), and "ignore_index", a label that counts for nothing.
#include <inttypes.h>

#include "oracle/pointwise/softmax.h"

typedef struct loss {
  ob_softmax layout; // a row per label
  ob_result scores;  // logarithms of probabilities; the error scales and slacks may be NULL
  const double *weights;
} loss;

static ob_error *read_operands(ob_call *call, loss *out) {
  OB_TRY(ob_check_elements(call, 2));
  const ob_array *scores = &call->inputs[0].array, *labels = &call->inputs[1].array;
  OB_REQUIRE(ob_dtype_is_float(scores->dtype) && ob_dtype_is_integer(labels->dtype),
             "it takes float scores and integer labels");
  bool fits = labels->shape.rank > 0 && labels->shape.rank + 1 == scores->shape.rank;
  for (int axis = 0; fits && axis < labels->shape.rank; axis++)
    fits = labels->shape.dims[axis] == scores->shape.dims[axis ? axis + 1 : 0];
  OB_REQUIRE(fits, "the labels don't have the scores' shape without its classes");
  out->layout = (ob_softmax){.rows = ob_array_count(labels),
                             .depth = (size_t)scores->shape.dims[1],
                             .stride = ob_shape_span(&scores->shape, 2, scores->shape.rank)};
  const ob_operand *weights = ob_call_optional(call, 2);
  if (!weights) return NULL;
  OB_REQUIRE(ob_dtype_is_float(weights->array.dtype) &&
                 ob_array_count(&weights->array) == out->layout.depth,
             "there is not one weight per class");
  out->weights = ob_call_reals(call, weights);
  return NULL;
}

static ob_estimate weighted_loss(const ob_result *scores, size_t index, double weight) {
  double value = -weight * scores->reals[index];
  if (!scores->slack) return (ob_estimate){value, fabs(value)};
  return (ob_estimate){value,
                       fabs(weight) * scores->error_scale[index] + fabs(value) / scores->terms,
                       fabs(weight) * scores->slack[index]};
}

// Adding n terms costs n roundings of their sizes, on top of what each term brings.
static ob_error *reduce(ob_call *call, const loss *op, const ob_estimate *losses,
                        ob_estimate weight) {
  double count = (double)op->layout.rows, terms = op->scores.terms + count + 1;
  ob_estimate total = {0};
  for (size_t i = 0; i < op->layout.rows; i++) {
    total.value += losses[i].value;
    total.error_scale += fmax(losses[i].error_scale, fabs(losses[i].value));
    total.slack += losses[i].slack;
  }
  if (!ob_call_says(call, "reduction", "sum")) {
    double mean = total.value / weight.value, size = fabs(weight.value);
    total = (ob_estimate){mean, (total.error_scale + fabs(mean) * weight.error_scale) / size,
                          total.slack / size};
  }
  return ob_write_estimates(call, &(ob_shape){0}, terms, ob_estimate_at, &total);
}

static ob_error *write_losses(ob_call *call, const loss *op) {
  const ob_array *labels = &call->inputs[1].array;
  bool ignores = ob_node_attribute(call->node, "ignore_index");
  int64_t ignored = ob_node_integer(call->node, "ignore_index", 0);
  ob_estimate *losses = OB_NEW(call->arena, ob_estimate, op->layout.rows), total_weight = {0};
  for (size_t row = 0; row < op->layout.rows; row++) {
    int64_t label = ob_array_integer(labels, row);
    if (ignores && label == ignored) continue;
    OB_REQUIRE(label >= 0 && (uint64_t)label < op->layout.depth,
               "the label %" PRId64 " is not one of %zu classes", label, op->layout.depth);
    double weight = op->weights ? op->weights[label] : 1;
    losses[row] =
        weighted_loss(&op->scores, ob_softmax_index(&op->layout, row, (size_t)label), weight);
    total_weight.value += weight;
    total_weight.error_scale += fabs(weight);
  }
  if (!ob_call_says(call, "reduction", "none")) return reduce(call, op, losses, total_weight);
  return ob_write_estimates(call, &labels->shape, op->scores.terms, ob_estimate_at, losses);
}

static ob_error *compute_likelihood_loss(ob_call *call) {
  loss op = {0};
  OB_TRY(read_operands(call, &op));
  op.scores = (ob_result){.reals = ob_call_reals(call, &call->inputs[0]), .terms = 1};
  return write_losses(call, &op);
}

// Output 1, if any, is the log_softmax.
static ob_error *compute_cross_entropy_loss(ob_call *call) {
  const ob_attribute classes = {"axis", OB_ATTRIBUTE_INTEGERS, (const int64_t[]){1}, 1};
  loss op = {0};
  OB_TRY(read_operands(call, &op));
  op.scores.tensor = call->outputs[call->output_count > 1].tensor;
  ob_call inner = *call;
  ob_call_want_all(&inner);
  inner.node = &(const ob_node){.attributes = &classes, .attribute_count = 1};
  inner.input_count = inner.output_count = 1;
  inner.outputs = &op.scores;
  OB_TRY(ob_compute_log_softmax(&inner));
  if (call->output_count > 1) call->outputs[1] = op.scores;
  return write_losses(call, &op);
}

const ob_op ob_loss_ops[] = {
    {"likelihood_loss", compute_likelihood_loss, 2, 1, OB_ACCUMULATION_ORDER},
    {"cross_entropy_loss", compute_cross_entropy_loss, 2, 1, OB_APPROXIMATION},
    {0},
};
