// Times the oracle alone, on one thread: MODEL PROFILE RUNS [bounds]. It prints the processor's
// seconds for each run after a first one. A PROFILE of `none` computes the definitions. With
// `bounds`, every op gets its real values and its bound, as in the judge.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "formats/model.h"
#include "oracle/lifetimes.h"
#include "oracle/machine.h"

static ob_array random_input(const ob_tensor *tensor, ob_arena *arena) {
  ob_random random = {1};
  ob_array array = ob_array_create(arena, tensor->dtype, &tensor->shape);
  for (size_t i = 0; i < ob_array_count(&array); i++)
    if (ob_dtype_is_float(array.dtype))
      ob_array_set_real(&array, i, 2 * ob_random_unit(&random) - 1);
    else
      ob_array_set_integer(&array, i, (int64_t)(ob_random_bits(&random) % 256));
  return array;
}

static ob_error *step_with_bounds(ob_machine *machine, size_t node, ob_array *values,
                                  ob_arena *arena) {
  ob_arena scratch = {0};
  ob_call call = {.arena = &scratch, .wants_bounds = true};
  ob_choice choice = {NULL, ob_machine_profile(machine)};
  ob_result *results = NULL;
  ob_error *error = ob_machine_compute(machine, 0, node, values, choice.profile, &call);
  if (!error) error = ob_call_results(&call, ob_call_choose(&call, choice), &scratch, &results);
  for (size_t i = 0; !error && i < call.output_count; i++)
    values[call.node->outputs[i]] = ob_array_copy(arena, &results[i].array);
  ob_arena_clear(&scratch);
  return error;
}

static ob_error *run(ob_machine *machine, const ob_array *inputs, bool wants_bounds,
                     ob_arena *arena) {
  const ob_graph *graph = &ob_machine_model(machine)->graphs[0];
  if (!wants_bounds)
    return ob_machine_run(machine, 0, inputs, NULL, arena,
                          OB_NEW(arena, ob_array, graph->output_count));
  ob_array *values = ob_machine_values(machine, 0, arena);
  for (size_t i = 0; i < graph->input_count; i++) values[graph->inputs[i]] = inputs[i];
  ob_lifetimes lifetimes = ob_lifetimes_begin(graph, arena);
  ob_error *error = NULL;
  for (size_t n = 0; !error && n < graph->node_count; n++) {
    error = step_with_bounds(machine, n, values, &lifetimes.arenas[n]);
    ob_lifetimes_pass(&lifetimes, n);
  }
  ob_lifetimes_end(&lifetimes);
  return error;
}

static ob_error *time_runs(const ob_model *model, const ob_profile *profile, long runs,
                           bool wants_bounds) {
  const ob_graph *graph = &model->graphs[0];
  ob_arena arena = {0};
  ob_array *inputs = OB_NEW(&arena, ob_array, graph->input_count);
  for (size_t i = 0; i < graph->input_count; i++)
    inputs[i] = random_input(&graph->tensors[graph->inputs[i]], &arena);
  ob_machine *machine = ob_machine_create(model, profile);
  ob_error *error = NULL;
  for (long i = 0; !error && i <= runs; i++) {
    ob_arena results = {0};
    clock_t start = clock();
    error = run(machine, inputs, wants_bounds, &results);
    ob_arena_clear(&results);
    if (i && !error) printf("%.6f\n", (double)(clock() - start) / CLOCKS_PER_SEC);
  }
  ob_machine_destroy(machine);
  ob_arena_clear(&arena);
  return error;
}

int main(int argc, char **argv) {
  if (argc < 4 || (!ob_profile_find(argv[2]) && strcmp(argv[2], "none") != 0)) {
    fputs("usage: oracle_speed_driver MODEL PROFILE|none RUNS [bounds]\n", stderr);
    return 2;
  }
  ob_memory_start();
  ob_model *model;
  ob_error *error = ob_model_open(argv[1], &model);
  if (!error)
    error = time_runs(model, ob_profile_find(argv[2]), strtol(argv[3], NULL, 10), argc > 4);
  if (error) fprintf(stderr, "error: %s\n", error->message);
  int status = error ? 2 : 0;
  ob_error_destroy(error);
  ob_model_close(model);
  return status;
}
