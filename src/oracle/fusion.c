#include "oracle/fusion.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "oracle/sequence/norm.h"

static bool is_kind(const ob_node *node, const char *kind) {
  return node && strcmp(node->kind, kind) == 0;
}

static const ob_node *source_of(const ob_graph *graph, const int32_t *producers,
                                const ob_node *node, size_t operand) {
  int32_t tensor = node ? ob_operand_tensor(node, operand) : OB_ABSENT;
  return tensor == OB_ABSENT || producers[tensor] == OB_ABSENT ? NULL
                                                               : &graph->nodes[producers[tensor]];
}

static bool is_square(const ob_node *node, const ob_array *values) {
  int32_t other = node ? ob_operand_tensor(node, 1) : OB_ABSENT;
  if (is_kind(node, "mul")) return other == ob_operand_tensor(node, 0);
  if (!is_kind(node, "pow") || other == OB_ABSENT) return is_kind(node, "square");
  return values[other].data && ob_array_count(&values[other]) == 1 &&
         ob_array_real(&values[other], 0) == 2;
}

const ob_node *ob_squared_difference_behind(const ob_graph *graph, const int32_t *producers,
                                            const ob_array *values, const ob_node *node) {
  const ob_node *source = source_of(graph, producers, node, 0);
  if (is_kind(source, "squared_difference")) return source;
  const ob_node *difference =
      is_square(source, values) ? source_of(graph, producers, source, 0) : NULL;
  return is_kind(difference, "sub") ? difference : NULL;
}

// A normalisation that is spelt out op by op gets the variance of a normalisation kernel.
static void allow_variance_shortcut(const ob_graph *graph, const int32_t *producers,
                                    const ob_array *values, ob_call *call) {
  ob_result *result = &call->outputs[0];
  const ob_node *difference = ob_squared_difference_behind(graph, producers, values, call->node);
  if (!difference || !is_kind(source_of(graph, producers, difference, 1), "mean")) return;
  const ob_array *means = &values[ob_operand_tensor(difference, 1)];
  size_t count = ob_array_count(&result->array);
  if (!means->data || !ob_dtype_is_float(means->dtype) || ob_array_count(means) != count) return;
  double *slack = ob_result_slack(call, 0), share = 3 * result->terms * ob_float_roundoff(&ob_fp32);
  for (size_t i = 0; i < count; i++) {
    double variance = result->reals[i], mean = ob_array_real(means, i);
    slack[i] += fmin(share * (variance + mean * mean), OB_HARMLESS_LOSS * variance);
  }
}

// The next op may work on the stored values and subtract the zero point afterwards. A real 0 is
// then as far off as any other value, but jitter leaves zeros alone.
static void allow_late_zero_point(ob_call *call) {
  ob_result *result = &call->outputs[0];
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++)
    if (result->reals[i] == 0 && result->error_scale[i] > 0) result->reals[i] = FLT_MIN;
}

void ob_allow_for_fusion(const ob_graph *graph, const int32_t *producers, const ob_array *values,
                         ob_call *call) {
  if (!call->output_count || !call->outputs[0].reals) return;
  if (is_kind(call->node, "mean")) allow_variance_shortcut(graph, producers, values, call);
  if (is_kind(call->node, "dequantize") && call->node->operands && !call->inputs[0].tensor->data)
    allow_late_zero_point(call);
}
