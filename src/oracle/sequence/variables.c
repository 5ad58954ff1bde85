// Variables behind resource handles.
#include <string.h>

#include "oracle/kernel.h"
#include "oracle/machine.h"

static ob_error *compute_var_handle(ob_call *call) {
  OB_REQUIRE(call->outputs[0].tensor->dtype == OB_RESOURCE, "its output is not a resource");
  const char *container = ob_node_text(call->node, "container", "");
  const char *name = ob_arena_format(call->arena, "variable/%zu/%s%s", strlen(container), container,
                                     ob_node_text(call->node, "shared_name", ""));
  OB_TRY(ob_result_exact(call, 0, &(ob_shape){0}));
  *(int32_t *)call->outputs[0].array.data = ob_machine_variable(call->machine, name);
  return NULL;
}

static ob_error *handle_of(const ob_call *call, int32_t *out_handle) {
  const ob_array *handle = &call->inputs[0].array;
  if (handle->dtype == OB_INT32)
    return ob_fail(OB_ERROR_UNSUPPORTED, "a variable named by a number rather than a handle");
  OB_REQUIRE(handle->dtype == OB_RESOURCE && ob_array_count(handle) == 1,
             "its first input is not a resource handle");
  *out_handle = *(const int32_t *)handle->data;
  return NULL;
}

static ob_error *compute_read_variable(ob_call *call) {
  int32_t handle = 0;
  OB_TRY(handle_of(call, &handle));
  ob_result *result = &call->outputs[0];
  const ob_tensor *tensor = result->tensor;
  OB_REQUIRE(ob_dtype_is_numeric(tensor->dtype), "its output is not numeric");
  const ob_array *value = ob_machine_read(call->machine, handle);
  if (value) {
    OB_REQUIRE(value->dtype == tensor->dtype, "it reads a variable of %s as %s",
               ob_dtypes[value->dtype].name, ob_dtypes[tensor->dtype].name);
    *result = (ob_result){tensor, ob_array_copy(call->arena, value)};
    return NULL;
  }
  // Never assigned: real zeros, as in TFLM. LiteRT refuses to run.
  OB_TRY(ob_result_exact(call, 0, &tensor->shape));
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++)
    ob_array_set_integer(&result->array, i, ob_zero_point(&tensor->quant));
  return NULL;
}

static ob_error *compute_assign_variable(ob_call *call) {
  int32_t handle = 0;
  OB_TRY(handle_of(call, &handle));
  OB_REQUIRE(call->output_count == 0, "it has outputs");
  return ob_machine_write(call->machine, handle, &call->inputs[1].array);
}

const ob_op ob_variables_ops[] = {
    {"var_handle", compute_var_handle, 0, 1, OB_ACCUMULATION_ORDER, OB_OP_EFFECTS},
    {"read_variable", compute_read_variable, 1, 1, OB_ACCUMULATION_ORDER, OB_OP_EFFECTS},
    {"assign_variable", compute_assign_variable, 2, 0, OB_ACCUMULATION_ORDER, OB_OP_EFFECTS},
    {0},
};
