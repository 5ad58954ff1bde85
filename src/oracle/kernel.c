#include "oracle/kernel.h"

#include <assert.h>
#include <string.h>

#include "oracle/blocks.h"
#include "oracle/limits.h"
#include "oracle/op.h"

const ob_rule ob_rule_definition = {"exact", "rounds the exact result once, to nearest"};

const ob_operand *ob_call_optional(const ob_call *call, size_t input) {
  return input < call->input_count && call->inputs[input].array.data ? &call->inputs[input] : NULL;
}

bool ob_call_says(const ob_call *call, const char *attribute, const char *text) {
  return strcmp(ob_node_text(call->node, attribute, ""), text) == 0;
}

double *ob_call_reals(const ob_call *call, const ob_operand *operand) {
  return ob_real_values(call->arena, &operand->array, &operand->quant);
}

void *ob_arena_lines(ob_arena *arena, size_t count, size_t size) {
  enum { LINE = 64 };
  char *block = ob_arena_raw(arena, count + LINE / size, size);
  return block + (-(uintptr_t)block & (LINE - 1));
}

typedef void *allocator(ob_arena *arena, size_t count, size_t size);

static ob_error *start_exact(ob_call *call, size_t output, const ob_shape *shape,
                             allocator *allocate) {
  OB_TRY(ob_limit_result(call, shape));
  const ob_tensor *tensor = call->outputs[output].tensor;
  void *data = allocate(call->arena, ob_shape_count(shape), ob_dtypes[tensor->dtype].size);
  call->outputs[output] = (ob_result){.tensor = tensor, .array = {tensor->dtype, *shape, data}};
  return NULL;
}

static ob_error *start_real(ob_call *call, size_t output, const ob_shape *shape,
                            allocator *allocate) {
  OB_TRY(start_exact(call, output, shape, allocate));
  ob_result *result = &call->outputs[output];
  result->reals = allocate(call->arena, ob_shape_count(shape), sizeof(double));
  if (!call->wants_bounds) allocate = ob_arena_alloc;
  result->error_scale = allocate(call->arena, ob_shape_count(shape), sizeof(double));
  result->terms = 1;
  result->steps = OB_REQUANT_STEPS;
  return NULL;
}

ob_error *ob_result_exact(ob_call *call, size_t output, const ob_shape *shape) {
  return start_exact(call, output, shape, ob_arena_alloc);
}

ob_error *ob_result_real(ob_call *call, size_t output, const ob_shape *shape) {
  return start_real(call, output, shape, ob_arena_alloc);
}

ob_error *ob_result_exact_raw(ob_call *call, size_t output, const ob_shape *shape) {
  return start_exact(call, output, shape, ob_arena_raw);
}

ob_error *ob_result_real_raw(ob_call *call, size_t output, const ob_shape *shape) {
  return start_real(call, output, shape, ob_arena_raw);
}

const ob_rule *ob_call_only_rule(const ob_call *call) {
  return call->only ? ob_call_choose(call, *call->only) : NULL;
}

double *ob_result_slack(ob_call *call, size_t output) {
  ob_result *result = &call->outputs[output];
  if (!result->slack) result->slack = OB_NEW(call->arena, double, ob_array_count(&result->array));
  return result->slack;
}

void ob_call_offer(ob_call *call, const ob_rule *rule, unsigned profiles) {
  size_t i = 0;
  while (i < call->offer_count && call->offers[i].rule != rule) i++;
  if (i == call->offer_count) {
    assert(i < OB_MAX_OFFERS);
    call->offers[call->offer_count++] = (ob_offer){rule, 0};
  }
  call->offers[i].profiles |= profiles;
}
