#include "analysis/frame.h"

#include <math.h>

// The one value of a scale or a zero point; NaN if it has several, or is no constant.
static double parameter(const ob_graph *graph, const ob_node *node, int position, double fallback) {
  int32_t tensor = ob_node_input(node, position);
  if (tensor == OB_ABSENT) return fallback;
  ob_array value = ob_tensor_array(&graph->tensors[tensor]);
  return value.data && ob_array_count(&value) == 1 ? ob_array_real(&value, 0) : NAN;
}

// Whether the integers come back from their real values.
static bool is_round_trip(const ob_graph *graph, const ob_node *encoder, const ob_node *decoder) {
  const ob_link *in = &encoder->results[0], *out = &decoder->operands[0];
  double scale = parameter(graph, encoder, in->scale, 1);
  return scale > 0 && scale == parameter(graph, decoder, out->scale, 1) &&
         parameter(graph, encoder, in->zero_point, 0) ==
             parameter(graph, decoder, out->zero_point, 0) &&
         graph->tensors[ob_operand_tensor(encoder, 0)].dtype == OB_FLOAT32 &&
         graph->tensors[decoder->outputs[0]].dtype == OB_FLOAT32;
}

static bool is_pair(const ob_comparison *comparison, int32_t encoder_index,
                    const ob_node *decoder) {
  const ob_node *encoder = &comparison->graph->nodes[encoder_index];
  return !comparison->constants[encoder_index] && ob_node_encodes(encoder) &&
         ob_operand_tensor(encoder, 0) != OB_ABSENT &&
         comparison->readers[encoder->outputs[0]] == 1 &&
         comparison->readers[decoder->outputs[0]] == 1 &&
         is_round_trip(comparison->graph, encoder, decoder);
}

// Per tensor: some member reads or writes it.
static bool *find_used(const ob_graph *graph, const bool *members, ob_arena *arena) {
  bool *used = OB_NEW(arena, bool, graph->tensor_count);
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    for (size_t i = 0; members[n] && i < node->input_count; i++)
      if (node->inputs[i] != OB_ABSENT) used[node->inputs[i]] = true;
    for (size_t i = 0; members[n] && i < node->output_count; i++) used[node->outputs[i]] = true;
  }
  return used;
}

ob_frame ob_frame_around(const ob_comparison *comparison, bool *members, ob_arena *arena) {
  const ob_graph *graph = comparison->graph;
  ob_arena scratch = {0};
  bool *used = find_used(graph, members, &scratch);
  ob_frame frame = {OB_NEW(&scratch, ob_pair, graph->node_count)};
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *decoder = &graph->nodes[n];
    int32_t integers = ob_node_decodes(decoder) ? ob_operand_tensor(decoder, 0) : OB_ABSENT;
    int32_t encoder = integers == OB_ABSENT ? OB_ABSENT : comparison->producers[integers];
    if (encoder == OB_ABSENT || members[encoder] == members[n] ||
        !is_pair(comparison, encoder, decoder))
      continue;
    int32_t outer = members[n] ? ob_operand_tensor(&graph->nodes[encoder], 0) : decoder->outputs[0];
    if (used[outer]) continue;
    used[outer] = true;
    frame.pairs[frame.count++] = (ob_pair){encoder, (int32_t)n, members[n]};
    members[encoder] = members[n] = true;
  }
  frame.pairs = ob_arena_copy(arena, frame.pairs, frame.count * sizeof *frame.pairs);
  ob_arena_clear(&scratch);
  return frame;
}

static ob_error *step(const ob_comparison *comparison, int32_t node, ob_array *values,
                      ob_arena *arena) {
  ob_machine *machine = ob_machine_fork(comparison->machine);
  ob_error *error = ob_machine_step(machine, comparison->graph_index, (size_t)node, (ob_choice){0},
                                    NULL, values, arena);
  ob_machine_destroy(machine);
  return error;
}

static ob_error *convert(const ob_comparison *comparison, const ob_frame *frame, bool is_entry,
                         ob_array *values, ob_arena *arena) {
  const ob_node *nodes = comparison->graph->nodes;
  for (const ob_pair *pair = frame->pairs; pair < frame->pairs + frame->count; pair++) {
    if (pair->is_entry != is_entry) continue;
    if (is_entry) OB_TRY(step(comparison, pair->decoder, values, arena));
    values[ob_operand_tensor(&nodes[pair->encoder], 0)] = values[nodes[pair->decoder].outputs[0]];
    if (!is_entry) OB_TRY(step(comparison, pair->encoder, values, arena));
  }
  return NULL;
}

ob_error *ob_frame_enter(const ob_comparison *comparison, const ob_frame *frame, ob_array *values,
                         ob_arena *arena) {
  return convert(comparison, frame, true, values, arena);
}

ob_error *ob_frame_leave(const ob_comparison *comparison, const ob_frame *frame, ob_array *values,
                         ob_arena *arena) {
  return convert(comparison, frame, false, values, arena);
}
