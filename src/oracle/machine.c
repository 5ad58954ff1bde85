#include "oracle/machine.h"

#include <stdio.h>
#include <stdlib.h>

#include "oracle/binding.h"
#include "oracle/bounds.h"
#include "oracle/cache.h"
#include "oracle/fusion.h"
#include "oracle/lifetimes.h"
#include "oracle/limits.h"
#include "oracle/sequence/steady.h"
#include "oracle/simulated.h"
#include "oracle/store.h"

struct ob_machine {
  const ob_model *model;
  const ob_profile *profile;
  const ob_choice *choices;
  size_t chosen_graph;
  ob_store variables;
  ob_store state;
  ob_tolerance jitter_tolerance;
  int jitter_lean;
  const ob_graph *current; // NULL between nodes of the entry graph
  ob_loop_budget loops;
  const bool *is_steady;     // per node of the entry graph, once a run has had jitter
  const int32_t **producers; // per graph, likewise
  ob_cache *cache;
  ob_arena arena;
};

ob_machine *ob_machine_create(const ob_model *model, const ob_profile *profile) {
  ob_machine *machine = ob_alloc(1, sizeof *machine);
  machine->model = model;
  machine->profile = profile;
  machine->cache = ob_cache_create(model);
  return machine;
}

void ob_machine_destroy(ob_machine *machine) {
  if (!machine) return;
  ob_store_clear(&machine->variables);
  ob_store_clear(&machine->state);
  ob_cache_release(machine->cache);
  ob_arena_clear(&machine->arena);
  free(machine);
}

ob_machine *ob_machine_fork(const ob_machine *machine) {
  ob_machine *fork = ob_alloc(1, sizeof *fork);
  fork->model = machine->model;
  fork->cache = ob_cache_share(machine->cache);
  fork->variables = ob_store_copy(&machine->variables);
  fork->state = ob_store_copy(&machine->state);
  return fork;
}

ob_machine *ob_machine_create_beside(const ob_machine *unused, const ob_model *model,
                                     const ob_profile *profile) {
  if (!unused || unused->model != model) return ob_machine_create(model, profile);
  ob_machine *fork = ob_machine_fork(unused);
  fork->profile = profile;
  return fork;
}

void ob_machine_set_choices(ob_machine *machine, size_t graph, const ob_choice *choices) {
  machine->chosen_graph = graph;
  machine->choices = choices;
}

void ob_machine_set_jitter(ob_machine *machine, const ob_float_format *precision, int lean) {
  machine->jitter_tolerance = (ob_tolerance){precision, precision};
  machine->jitter_lean = lean;
}

static int32_t state_handle(ob_machine *machine, size_t graph, size_t tensor) {
  char name[48];
  snprintf(name, sizeof name, "%zu:%zu", graph, tensor);
  return ob_store_handle(&machine->state, name);
}

static ob_array real_zeros(const ob_tensor *tensor, ob_arena *arena) {
  ob_array zeros = ob_array_create(arena, tensor->dtype, &tensor->shape);
  for (size_t i = 0, count = ob_array_count(&zeros); i < count; i++)
    ob_array_set_integer(&zeros, i, ob_zero_point(&tensor->quant));
  return zeros;
}

ob_array *ob_machine_values(ob_machine *machine, size_t graph_index, ob_arena *arena) {
  const ob_graph *graph = &machine->model->graphs[graph_index];
  ob_array *values = OB_NEW(arena, ob_array, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++) {
    const ob_tensor *tensor = &graph->tensors[t];
    values[t] = ob_tensor_array(tensor);
    if (!tensor->is_state) continue;
    const ob_array *kept = ob_store_read(&machine->state, state_handle(machine, graph_index, t));
    values[t] = kept ? ob_array_copy(arena, kept) : real_zeros(tensor, arena);
  }
  return values;
}

void ob_machine_keep_state(ob_machine *machine, size_t graph_index, const ob_array *values) {
  const ob_graph *graph = &machine->model->graphs[graph_index];
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (graph->tensors[t].is_state)
      ob_store_write(&machine->state, state_handle(machine, graph_index, t), &values[t]);
}

static ob_error *check_type(const ob_tensor *tensor) {
  if (tensor->dtype != OB_OPAQUE) return NULL;
  return ob_fail(OB_ERROR_UNSUPPORTED, "the oracle lacks the type of tensor %s", tensor->name);
}

static ob_error *bind_operands(const ob_graph *graph, const ob_array *values, ob_call *call) {
  ob_bound_node bound;
  OB_TRY(ob_bind(graph, call->node, values, call->arena, &bound));
  call->inputs = bound.operands;
  call->input_count = bound.operand_count;
  call->output_count = call->node->output_count;
  OB_REQUIRE(call->input_count >= call->op->min_inputs, "it has too few inputs");
  OB_REQUIRE(call->output_count >= call->op->min_outputs, "it has too few outputs");
  for (size_t i = 0; i < call->input_count; i++) {
    const ob_tensor *tensor = call->inputs[i].tensor;
    OB_REQUIRE(tensor || i >= call->op->min_inputs, "input %zu is absent", i);
    if (!tensor) continue;
    OB_TRY(check_type(tensor));
    OB_REQUIRE(call->inputs[i].array.data, "nothing gives tensor %s a value", tensor->name);
  }
  call->outputs = OB_NEW(call->arena, ob_result, call->output_count);
  for (size_t i = 0; i < call->output_count; i++) {
    call->outputs[i].tensor = bound.results[i];
    OB_TRY(check_type(bound.results[i]));
  }
  return NULL;
}

static ob_error *compute_node(ob_machine *machine, const ob_graph *graph, const ob_array *values,
                              const ob_profile *profile, ob_call *call) {
  call->op = ob_op_find(call->node->kind);
  if (!call->op) return ob_fail(OB_ERROR_UNSUPPORTED, "the oracle lacks this op");
  call->cause = call->op->cause;
  call->machine = machine;
  OB_TRY(bind_operands(graph, values, call));
  const ob_graph *outer_graph = machine->current;
  const ob_profile *outer_profile = machine->profile;
  machine->profile = profile;
  if (!outer_graph) machine->loops = (ob_loop_budget){0};
  machine->current = graph;
  bool is_simulated = ob_node_is_simulated(call->node);
  if (is_simulated) ob_call_want_all(call);
  ob_error *error = is_simulated ? ob_simulate(call) : call->op->compute(call);
  if (!error && outer_graph) ob_loop_budget_charge(&machine->loops, call);
  machine->current = outer_graph;
  machine->profile = outer_profile;
  return error;
}

ob_error *ob_machine_compute(ob_machine *machine, size_t graph_index, size_t node,
                             const ob_array *values, const ob_profile *profile, ob_call *call) {
  const ob_graph *graph = &machine->model->graphs[graph_index];
  call->node = &graph->nodes[node];
  call->cache = ob_cache_slot_of(machine->cache, graph_index, node);
  return ob_error_context(compute_node(machine, graph, values, profile, call), "op %zu (%s)", node,
                          call->node->op);
}

static bool is_steady(ob_machine *machine, size_t graph_index, size_t node) {
  if (machine->current) return false; // the op that calls a graph knows which inputs are constant
  const ob_graph *graph = &machine->model->graphs[graph_index];
  if (!machine->is_steady)
    machine->is_steady =
        ob_steady_nodes(graph, OB_NEW(&machine->arena, bool, graph->input_count), &machine->arena);
  return machine->is_steady[node];
}

static void allow_for_fusion(ob_machine *machine, size_t graph_index, const ob_array *values,
                             ob_call *call) {
  const ob_graph *graph = &machine->model->graphs[graph_index];
  if (!machine->producers)
    machine->producers = OB_NEW(&machine->arena, const int32_t *, machine->model->graph_count);
  const int32_t **producers = &machine->producers[graph_index];
  if (!*producers) *producers = ob_tensor_producers(graph, &machine->arena);
  ob_allow_for_fusion(graph, *producers, values, call);
}

ob_error *ob_machine_step(ob_machine *machine, size_t graph, size_t node, ob_choice choice,
                          ob_random *jitter, ob_array *values, ob_arena *arena) {
  if (jitter && is_steady(machine, graph, node)) jitter = NULL;
  ob_arena scratch = {0};
  ob_call call = {.arena = &scratch, .wants_bounds = jitter != NULL, .jitter = jitter};
  if (!jitter) call.only = &choice;
  ob_result *results = NULL;
  ob_error *error = ob_machine_compute(machine, graph, node, values, choice.profile, &call);
  if (!error && jitter) allow_for_fusion(machine, graph, values, &call);
  if (!error) error = ob_call_results(&call, ob_call_choose(&call, choice), &scratch, &results);
  for (size_t i = 0; !error && i < call.output_count; i++) {
    if (jitter)
      ob_result_jitter(&results[i], &machine->jitter_tolerance, machine->jitter_lean, jitter);
    ob_array *value = &values[call.node->outputs[i]];
    *value = results[i].array;
    value->data = ob_arena_keep(arena, &scratch, value->data, ob_array_size(value));
  }
  ob_arena_clear(&scratch);
  return error;
}

static ob_error *run_nodes(ob_machine *machine, size_t graph_index, const ob_array *inputs,
                           ob_random *jitter, ob_array *values, ob_lifetimes *lifetimes) {
  const ob_graph *graph = &machine->model->graphs[graph_index];
  for (size_t i = 0; i < graph->input_count; i++) {
    const ob_tensor *tensor = &graph->tensors[graph->inputs[i]];
    OB_REQUIRE(inputs[i].dtype == tensor->dtype, "input %s is given another type", tensor->name);
    values[graph->inputs[i]] = inputs[i];
  }
  bool chosen = machine->choices && machine->chosen_graph == graph_index;
  for (size_t n = 0; n < graph->node_count; n++) {
    ob_choice choice = chosen ? machine->choices[n] : (ob_choice){NULL, machine->profile};
    OB_TRY(ob_machine_step(machine, graph_index, n, choice, jitter, values, &lifetimes->arenas[n]));
    if (!jitter) ob_lifetimes_pass(lifetimes, n); // with it, fusion looks back at dead tensors
  }
  for (size_t i = 0; i < graph->output_count; i++)
    OB_REQUIRE(values[graph->outputs[i]].data, "nothing gives output %s a value",
               graph->tensors[graph->outputs[i]].name);
  ob_machine_keep_state(machine, graph_index, values);
  return NULL;
}

ob_error *ob_machine_run(ob_machine *machine, size_t graph_index, const ob_array *inputs,
                         ob_random *jitter, ob_arena *arena, ob_array *out_outputs) {
  const ob_graph *graph = &machine->model->graphs[graph_index];
  ob_arena inner = {0};
  ob_array *values = ob_machine_values(machine, graph_index, &inner);
  ob_lifetimes lifetimes = ob_lifetimes_begin(graph, &inner);
  ob_error *error = run_nodes(machine, graph_index, inputs, jitter, values, &lifetimes);
  for (size_t i = 0; !error && i < graph->output_count; i++)
    out_outputs[i] = ob_array_copy(arena, &values[graph->outputs[i]]);
  ob_lifetimes_end(&lifetimes);
  ob_arena_clear(&inner);
  return error;
}

const ob_graph *ob_machine_graph(const ob_machine *machine) {
  return machine->current;
}

const ob_model *ob_machine_model(const ob_machine *machine) {
  return machine->model;
}

const ob_profile *ob_machine_profile(const ob_machine *machine) {
  return machine->profile;
}

int32_t ob_machine_variable(ob_machine *machine, const char *name) {
  return ob_store_handle(&machine->variables, name);
}

const ob_array *ob_machine_read(const ob_machine *machine, int32_t handle) {
  return ob_store_read(&machine->variables, handle);
}

ob_error *ob_machine_write(ob_machine *machine, int32_t handle, const ob_array *value) {
  OB_REQUIRE(ob_store_write(&machine->variables, handle, value), "there is no such variable");
  return NULL;
}

ob_error *ob_machine_count_trip(ob_machine *machine) {
  return ob_loop_budget_count_trip(&machine->loops);
}
