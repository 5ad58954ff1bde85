#include "oracle/limits.h"

#include <math.h>

enum {
  RESULT_BITS = 28,
  STATED_BITS = 33,
  WORK_BITS = 38,
  MAX_TRIPS = 1000000,
  FREE_TRIPS = 1024, // of any cost, as a decoder's are
  LOOP_ELEMENT_BITS = 30,
  ELEMENTS_PER_OP = 1024, // what starting one costs
};

static const char try_smaller[] = "use smaller inputs (--shape), or a model with smaller tensors";

ob_error *ob_limit_result(const ob_call *call, const ob_shape *shape) {
  OB_TRY(ob_shape_check(shape));
  size_t count = ob_shape_count(shape);
  if (count <= (size_t)1 << RESULT_BITS) return NULL;
  for (size_t i = 0; i < call->input_count; i++)
    if (call->inputs[i].array.data && count <= ob_array_count(&call->inputs[i].array)) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "its result, %s, is past the limit of 2^%d elements",
                               ob_shape_text(call->arena, shape), RESULT_BITS),
                       try_smaller);
}

ob_error *ob_limit_stated(const ob_graph *graph) {
  double count = 0;
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
    for (size_t i = 0; i < node->output_count; i++)
      count += (double)ob_shape_count(&graph->tensors[node->outputs[i]].shape);
  if (count <= ldexp(1, STATED_BITS)) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_DATA,
                               "the ops' results are past the limit of 2^%d elements in all",
                               STATED_BITS),
                       "export the model with smaller shapes, or in parts");
}

ob_error *ob_limit_work(double terms) {
  if (terms <= ldexp(1, WORK_BITS)) return NULL;
  return ob_error_hint(
      ob_fail(OB_ERROR_DATA, "the op has %.3g terms, past the limit of 2^%d", terms, WORK_BITS),
      try_smaller);
}

void ob_loop_budget_charge(ob_loop_budget *budget, const ob_call *computed) {
  budget->elements += ELEMENTS_PER_OP;
  for (size_t i = 0; i < computed->input_count; i++)
    if (computed->inputs[i].array.data && !computed->inputs[i].tensor->data)
      budget->elements += ob_array_count(&computed->inputs[i].array);
  for (size_t i = 0; i < computed->output_count; i++)
    budget->elements += ob_array_count(&computed->outputs[i].array);
}

ob_error *ob_loop_budget_count_trip(ob_loop_budget *budget) {
  ob_error *error = NULL;
  if (++budget->trips > MAX_TRIPS)
    error = ob_fail(OB_ERROR_DATA, "a loop is past the limit of %d trips", MAX_TRIPS);
  else if (budget->trips > FREE_TRIPS && budget->elements >> LOOP_ELEMENT_BITS)
    error = ob_fail(OB_ERROR_DATA, "after %zu trips, a loop is past the limit of 2^%d elements",
                    budget->trips - 1, LOOP_ELEMENT_BITS);
  return ob_error_hint(error, "give inputs on which it ends sooner (-i)");
}
