// Attention whose scores and weights may each pass through a graph.
#include <math.h>

#include "oracle/limits.h"
#include "oracle/sequence/control.h"
#include "oracle/transformer/attention.h"

enum { QUERIES, KEYS, VALUES, FIRST_CAPTURE };

typedef struct table {
  ob_shape shape;
  double *scores, *scales;
} table;

// A graph takes no bounds in, so the errors so far enter it as jitter.
static ob_error *modify(ob_call *call, const ob_attention *op, size_t callee, bool are_relative,
                        const table *all) {
  const ob_graph *graph = NULL;
  OB_TRY(ob_callee_find(call, callee, &graph));
  OB_REQUIRE(graph->input_count > 0 && ob_dtype_is_float(graph->tensors[graph->inputs[0]].dtype),
             "a graph of it takes no floats");
  ob_array *inputs = ob_call_arrays(call) + VALUES, output;
  inputs[0] = ob_array_create(call->arena, graph->tensors[graph->inputs[0]].dtype, &all->shape);
  const ob_float_format *format = ob_dtypes[inputs[0].dtype].format;
  double per_scale =
      ob_float_roundoff(format) * (format->digits < ob_fp32.digits ? 1 : sqrt(op->terms));
  size_t count = ob_shape_count(&all->shape);
  for (size_t i = 0; i < count; i++) {
    double scale = are_relative ? all->scores[i] * (1 + all->scales[i]) : all->scales[i];
    ob_array_set_real(&inputs[0], i, ob_jitter(call, all->scores[i], per_scale * scale));
  }
  OB_TRY(ob_callee_run(call, callee, inputs, call->input_count - VALUES, call->arena, &output, 1));
  OB_REQUIRE(output.dtype == inputs[0].dtype && ob_shape_equal(&output.shape, &all->shape),
             "a graph of it changes the shape or type of the scores");
  for (size_t i = 0; i < count; i++) all->scores[i] = ob_array_real(&output, i);
  return NULL;
}

// The callee for the weights comes before the one for the scores.
static ob_error *compute_flex_attention(ob_call *call) {
  ob_attention op = {.scale = ob_node_real(call->node, "scale", 0)};
  OB_TRY(ob_heads_read(call, &call->inputs[QUERIES], 0, &op.queries));
  OB_TRY(ob_heads_read(call, &call->inputs[KEYS], 0, &op.keys));
  OB_TRY(ob_heads_read(call, &call->inputs[VALUES], 0, &op.values));
  OB_TRY(ob_attention_check(call, &op));
  table all = {ob_attention_scores_shape(&op)};
  OB_TRY(ob_limit_result(call, &all.shape));
  all.scores = OB_NEW(call->arena, double, ob_shape_count(&all.shape));
  all.scales = OB_NEW(call->arena, double, ob_shape_count(&all.shape));
  size_t rows = ob_shape_span(&all.shape, 0, 3), keys = op.keys.length;
  ob_query *queries = OB_NEW(call->arena, ob_query, rows);
  for (size_t row = 0; row < rows; row++) {
    queries[row] = ob_query_at(&op, row, &all.scores[row * keys], &all.scales[row * keys]);
    ob_query_score(&op, &queries[row]);
  }
  bool modifies_weights = ob_node_integer(call->node, "modifies_weights", 0) != 0;
  if (call->node->callee_count > modifies_weights)
    OB_TRY(modify(call, &op, modifies_weights, false, &all));
  bool *sees_nothing = OB_NEW(call->arena, bool, rows);
  for (size_t row = 0; row < rows; row++)
    sees_nothing[row] = ob_query_softmax(&op, &queries[row]) == -INFINITY;
  if (modifies_weights) OB_TRY(modify(call, &op, 0, true, &all));
  for (size_t row = 0; row < rows; row++) {
    size_t first = ob_query_mix(&op, &queries[row], call->wants_bounds, &call->outputs[0]);
    for (size_t i = 0; sees_nothing[row] && i < op.values.width; i++)
      call->outputs[0].slack[first + i] = INFINITY;
  }
  return NULL;
}

const ob_op ob_flex_ops[] = {
    {"flex_attention", compute_flex_attention, 3, 1, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE},
    {0},
};
