#include "oracle/sequence/control.h"

#include "oracle/machine.h"
#include "oracle/sequence/steady.h"

ob_error *ob_callee_find(const ob_call *call, size_t callee, const ob_graph **out_graph) {
  OB_REQUIRE(callee < call->node->callee_count, "it names no graph to run");
  *out_graph = &ob_machine_model(call->machine)->graphs[call->node->callees[callee]];
  return NULL;
}

static ob_error *run_jittered(const ob_call *call, size_t index, const ob_array *inputs,
                              ob_arena *arena, ob_array *out_outputs) {
  const ob_graph *graph = &ob_machine_model(call->machine)->graphs[index];
  ob_array *values = ob_machine_values(call->machine, index, arena);
  bool *is_constant = OB_NEW(arena, bool, graph->input_count);
  // A graph's last inputs line up with the node's. One that a loop has replaced is no constant.
  for (size_t i = 0; i < graph->input_count; i++) {
    size_t from_end = graph->input_count - i;
    const ob_tensor *source =
        from_end <= call->input_count ? call->inputs[call->input_count - from_end].tensor : NULL;
    is_constant[i] = source && source->data == inputs[i].data;
    values[graph->inputs[i]] = inputs[i];
  }
  const bool *is_steady = ob_steady_nodes(graph, is_constant, arena);
  ob_choice choice = {NULL, ob_machine_profile(call->machine)};
  for (size_t n = 0; n < graph->node_count; n++)
    OB_TRY(ob_machine_step(call->machine, index, n, choice, is_steady[n] ? NULL : call->jitter,
                           values, arena));
  ob_machine_keep_state(call->machine, index, values);
  for (size_t i = 0; i < graph->output_count; i++) {
    OB_REQUIRE(values[graph->outputs[i]].data, "nothing gives output %zu of its graph a value", i);
    out_outputs[i] = ob_array_copy(arena, &values[graph->outputs[i]]);
  }
  return NULL;
}

ob_error *ob_callee_run(ob_call *call, size_t callee, const ob_array *inputs, size_t input_count,
                        ob_arena *arena, ob_array *out_outputs, size_t output_count) {
  const ob_graph *graph = NULL;
  OB_TRY(ob_callee_find(call, callee, &graph));
  if (!graph) __builtin_unreachable(); // the analyser doubts that a failure is not NULL
  size_t index = (size_t)call->node->callees[callee];
  OB_REQUIRE(graph->input_count == input_count && graph->output_count == output_count,
             "graph %zu has %zu inputs and %zu outputs, where %zu and %zu are needed", index,
             graph->input_count, graph->output_count, input_count, output_count);
  for (size_t i = 0; i < input_count; i++) {
    ob_dtype dtype = graph->tensors[graph->inputs[i]].dtype; // opaque in place of an absent one
    OB_REQUIRE((inputs[i].data || dtype == OB_OPAQUE) && inputs[i].dtype == dtype,
               "input %zu of graph %zu is absent or of another type", i, index);
  }
  if (call->jitter) return run_jittered(call, index, inputs, arena, out_outputs);
  return ob_machine_run(call->machine, index, inputs, NULL, arena, out_outputs);
}

ob_array *ob_call_arrays(const ob_call *call) {
  ob_array *arrays = OB_NEW(call->arena, ob_array, call->input_count);
  for (size_t i = 0; i < call->input_count; i++) arrays[i] = call->inputs[i].array;
  return arrays;
}

ob_error *ob_call_deliver(ob_call *call, const ob_array *values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    const ob_tensor *tensor = call->outputs[i].tensor;
    OB_REQUIRE(values[i].data && values[i].dtype == tensor->dtype,
               "its graph gives no %s for output %zu", ob_dtypes[tensor->dtype].name, i);
    call->outputs[i] = (ob_result){tensor, ob_array_copy(call->arena, &values[i])};
  }
  return NULL;
}

static ob_error *forward_to(ob_call *call, size_t callee, size_t first_input) {
  ob_array *values = OB_NEW(call->arena, ob_array, call->output_count);
  OB_TRY(ob_callee_run(call, callee, ob_call_arrays(call) + first_input,
                       call->input_count - first_input, call->arena, values, call->output_count));
  return ob_call_deliver(call, values, call->output_count);
}

ob_error *ob_truth_of(const ob_array *condition, bool *out_truth) {
  OB_REQUIRE(condition->dtype == OB_BOOL && ob_array_count(condition) == 1,
             "its condition is not a single bool");
  *out_truth = ob_array_integer(condition, 0) != 0;
  return NULL;
}

static ob_error *compute_if(ob_call *call) {
  bool truth = false;
  OB_TRY(ob_truth_of(&call->inputs[0].array, &truth));
  return forward_to(call, truth ? 0 : 1, 1);
}

static ob_error *compute_composite(ob_call *call) {
  return forward_to(call, 0, 0);
}

// Each trip reads from one arena and writes to the other, so memory does not grow with the trips.
static ob_error *loop(ob_call *call, ob_arena arenas[2]) {
  size_t count = call->input_count;
  const ob_array *values = ob_call_arrays(call);
  for (size_t trip = 0;; trip++) {
    ob_arena *arena = &arenas[trip % 2];
    ob_arena_clear(arena);
    ob_array condition = {0};
    bool goes_on = false;
    OB_TRY(ob_callee_run(call, 0, values, count, arena, &condition, 1));
    OB_TRY(ob_truth_of(&condition, &goes_on));
    if (!goes_on) return ob_call_deliver(call, values, call->output_count);
    OB_TRY(ob_machine_count_trip(call->machine));
    ob_array *next = OB_NEW(arena, ob_array, count);
    OB_TRY(ob_callee_run(call, 1, values, count, arena, next, count));
    values = next;
  }
}

static ob_error *compute_while(ob_call *call) {
  OB_REQUIRE(call->input_count == call->output_count, "it has %zu inputs but %zu outputs",
             call->input_count, call->output_count);
  ob_arena arenas[2] = {{0}};
  ob_error *error = loop(call, arenas);
  ob_arena_clear(&arenas[0]);
  ob_arena_clear(&arenas[1]);
  return error;
}

static ob_error *compute_call_once(ob_call *call) {
  OB_REQUIRE(call->node->callee_count == 1 && call->output_count == 0,
             "it needs one graph and no outputs");
  // The mark is a variable, so that it is saved and restored with what the graph initialises.
  const char *name = ob_arena_format(call->arena, "called/%d", call->node->callees[0]);
  int32_t mark = ob_machine_variable(call->machine, name);
  if (ob_machine_read(call->machine, mark)) return NULL;
  OB_TRY(forward_to(call, 0, 0));
  ob_array called = ob_array_create(call->arena, OB_BOOL, &(ob_shape){0});
  return ob_machine_write(call->machine, mark, &called);
}

const ob_op ob_control_ops[] = {
    {"if", compute_if, 1, 0, OB_ACCUMULATION_ORDER, OB_OP_BRANCHES},
    {"while", compute_while, 0, 0, OB_ACCUMULATION_ORDER, OB_OP_BRANCHES},
    {"call", compute_composite, 0, 0, OB_ACCUMULATION_ORDER, OB_OP_BRANCHES},
    {"stablehlo_composite", compute_composite, 0, 0, OB_ACCUMULATION_ORDER, OB_OP_BRANCHES},
    {"call_once", compute_call_once, 0, 0, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE | OB_OP_EFFECTS},
    {0},
};
