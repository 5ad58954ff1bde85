#include "exercise.h"

#include <stdlib.h>
#include <string.h>

#include "analysis/place/place.h"
#include "formats/edit.h"
#include "oracle/bounds.h"
#include "oracle/machine.h"
#include "parcel.h"

static const ob_tolerance tolerances[] = {{0}, {&ob_fp16, &ob_fp16}};

static void try_rules(ob_call *call) {
  ob_result *defined;
  if (!fuzz_passes(ob_call_results(call, &ob_rule_definition, call->arena, &defined))) return;
  ob_array *arrays = OB_NEW(call->arena, ob_array, call->output_count);
  for (size_t offer = 0; offer <= call->offer_count; offer++) {
    const ob_rule *rule = offer < call->offer_count ? call->offers[offer].rule : NULL;
    ob_result *results = defined;
    if (rule && !fuzz_passes(ob_call_results(call, rule, call->arena, &results))) continue;
    for (size_t i = 0; i < call->output_count; i++) {
      arrays[i] = results[i].array;
      ob_result_match(&defined[i], &tolerances[!rule], &arrays[i]);
    }
  }
  if (call->op->accepts) call->op->accepts(call, arrays);
}

// A step wants only values, so kernels take quicker paths. Those must give the same integers.
static void compare_paths(ob_call *call, ob_choice choice, const ob_array *values) {
  ob_result *full;
  if (call->node->callee_count || call->op->flags & OB_OP_EFFECTS ||
      !fuzz_passes(ob_call_results(call, ob_call_choose(call, choice), call->arena, &full)))
    return;
  for (size_t i = 0; i < call->output_count; i++)
    if (ob_dtype_is_integer(full[i].array.dtype) && !full[i].tensor->is_state &&
        !ob_array_equal(&full[i].array, &values[call->node->outputs[i]]))
      abort();
}

static void judge_nodes(const ob_model *model, const ob_array *inputs, const ob_profile *profile,
                        ob_arena *arena) {
  const ob_graph *graph = model->graphs;
  ob_machine *machine = ob_machine_create(model, NULL);
  ob_array *values = ob_machine_values(machine, 0, arena);
  for (size_t i = 0; i < graph->input_count; i++) values[graph->inputs[i]] = inputs[i];
  ob_random jitter = {1};
  ob_choice choice = {NULL, profile};
  for (size_t node = 0; node < graph->node_count; node++) {
    ob_arena scratch = {0};
    ob_call call = {.arena = &scratch, .wants_bounds = true};
    if (fuzz_passes(ob_machine_compute(machine, 0, node, values, NULL, &call))) {
      try_rules(&call);
      if (fuzz_passes(ob_machine_step(machine, 0, node, choice, NULL, values, arena)))
        compare_paths(&call, choice, values);
      fuzz_passes(ob_machine_step(machine, 0, node, (ob_choice){0}, &jitter, values, arena));
    }
    ob_arena_clear(&scratch);
  }
  ob_machine_destroy(machine);
}

// The reader accepts larger ones, whose memory is rightly spent.
static bool has_small_tensors(const ob_model *model) {
  for (const ob_graph *graph = model->graphs; graph < model->graphs + model->graph_count; graph++)
    for (size_t t = 0; t < graph->tensor_count; t++)
      if ((graph->tensors[t].is_state || graph->tensors[t].data) &&
          !fuzz_passes(ob_shape_check(&graph->tensors[t].shape)))
        return false;
  return true;
}

static bool run_oracle(const ob_model *model, uint64_t seed, ob_arena *arena) {
  ob_samples *samples;
  if (!fuzz_passes(ob_samples_open(model, 0, &(ob_sample_options){.seed = seed}, &samples)))
    return false;
  ob_array *inputs = OB_NEW(arena, ob_array, model->graphs->input_count);
  bool reads =
      fuzz_passes(ob_samples_read(samples, seed % ob_samples_count(samples), arena, inputs));
  if (reads) judge_nodes(model, inputs, &ob_profiles[seed % ob_profile_count], arena);
  ob_samples_close(samples);
  return reads;
}

static void place(const ob_model *model, size_t choice, ob_arena *arena) {
  static const char *const delegates[] = {"nnapi", "nnapi:27", "gpu", "litert-gpu", "xnnpack"};
  ob_rules rules;
  ob_placement placement;
  if (fuzz_passes(ob_rules_parse(delegates[choice % OB_COUNT(delegates)], &rules)) &&
      fuzz_passes(ob_place_by_rules(&(ob_place_subject){model}, &rules, arena, &placement)))
    ob_placement_print(fuzz_sink(), &placement, true);
}

static void touch_piece(void *context, ob_bytes piece) {
  (void)context;
  fuzz_touch(piece);
}

static void rewrite(const ob_model *model, const ob_rewrite *request) {
  ob_model *rewritten;
  if (!fuzz_passes(ob_model_rewrite(model, request, &rewritten))) return;
  ob_model_stream(rewritten, touch_piece, NULL);
  ob_model_close(rewritten);
}

static void cut(const ob_model *model, size_t choice, ob_arena *arena) {
  const ob_graph *graph = model->graphs;
  if (!graph->node_count) return;
  int32_t index = (int32_t)(choice % graph->node_count);
  const ob_node *node = &graph->nodes[index];
  int32_t *inputs = OB_NEW(arena, int32_t, node->input_count);
  size_t count = 0;
  for (size_t i = 0; i < node->input_count; i++)
    if (node->inputs[i] != OB_ABSENT && !graph->tensors[node->inputs[i]].data)
      inputs[count++] = node->inputs[i];
  rewrite(model, &(ob_rewrite){.exposed = node->outputs, .exposed_count = node->output_count});
  rewrite(model, &(ob_rewrite){0, &index, 1, inputs, count, node->outputs, node->output_count});
}

static void write_anew(const ob_model *model, size_t choice) {
  ob_edit *edit = ob_edit_create(model, 0);
  ob_model *written;
  if (fuzz_passes(ob_edit_finish(edit, (ob_edit_mode)(choice % 3), &written)))
    ob_model_close(written);
  ob_edit_destroy(edit);
}

static const char *save(fuzz_parcel *parcel, ob_bytes file) {
  static const float weights[16] = {1, -2, 3, -4};
  fuzz_parcel_add(parcel, "weights", (ob_bytes){(const uint8_t *)weights, sizeof weights});
  return fuzz_parcel_add(parcel, "model", file);
}

// The sanitizer sees the end of a copy, and not that of a mapped file. But only a file has a folder
// for its external data.
static bool open_model(ob_bytes file, ob_arena *arena, ob_model **out_model) {
  if (!memmem(file.data, file.size, "location", strlen("location")))
    return fuzz_passes(ob_model_from_bytes(file, out_model));
  fuzz_parcel parcel = {0};
  bool opens =
      fuzz_passes(ob_model_open(ob_arena_format(arena, "%s", save(&parcel, file)), out_model));
  fuzz_parcel_close(&parcel);
  return opens;
}

static void diff_profiles(ob_bytes file, size_t choice) {
  fuzz_parcel parcel = {0};
  const char *on =
      ob_arena_format(&parcel.arena, "oracle:%s", ob_profiles[choice % ob_profile_count].name);
  fuzz_diff(save(&parcel, file), on, "oracle", &(ob_sample_options){.samples = 2});
  fuzz_parcel_close(&parcel);
}

static void exercise(const ob_model *model, ob_bytes file, ob_arena *arena) {
  size_t choice = file.size;
  for (size_t i = 0; i < file.size; i++) choice = choice * 31 + file.data[i];
  choice >>= 8;
  place(model, choice, arena);
  if (fuzz_is_chosen(file, 3)) {
    cut(model, choice, arena);
    write_anew(model, choice);
  }
  fuzz_use_small_limits(true);
  if (has_small_tensors(model) && run_oracle(model, choice, arena) && fuzz_is_chosen(file, 8))
    diff_profiles(file, choice);
}

void fuzz_exercise_model(ob_bytes file) {
  fuzz_use_small_limits(false);
  ob_model *model;
  ob_arena arena = {0};
  if (open_model(file, &arena, &model)) exercise(model, file, &arena);
  ob_model_close(model);
  ob_arena_clear(&arena);
}
