#include "analysis/unit.h"

#include <stdlib.h>
#include <string.h>

#include "oracle/op.h"

bool ob_node_has_effects(const ob_graph *graph, const ob_node *node) {
  const ob_op *op = ob_op_find(node->kind);
  bool effects = node->output_count == 0 || (op && (op->flags & OB_OP_EFFECTS));
  for (size_t i = 0; i < node->output_count; i++)
    effects |= node->outputs[i] != OB_ABSENT && graph->tensors[node->outputs[i]].is_state;
  return effects;
}

// Whether each input is a constant, or the result of a marked node.
static bool reads_only(const ob_graph *graph, const ob_node *node, const int32_t *producers,
                       const bool *marked) {
  for (size_t i = 0; i < node->input_count; i++) {
    int32_t tensor = node->inputs[i];
    if (tensor == OB_ABSENT || graph->tensors[tensor].data) continue;
    if (producers[tensor] == OB_ABSENT || !marked[producers[tensor]]) return false;
  }
  return true;
}

bool *ob_weight_decoders(const ob_graph *graph, ob_arena *arena) {
  const int32_t *producers = ob_tensor_producers(graph, arena);
  bool *decoders = OB_NEW(arena, bool, graph->node_count);
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    decoders[n] = strcmp(node->kind, "constant") == 0;
    if (strcmp(node->kind, "dequantize") != 0 && strcmp(node->kind, "densify") != 0) continue;
    decoders[n] = node->input_count && node->inputs[0] != OB_ABSENT &&
                  reads_only(graph, node, producers, decoders);
  }
  return decoders;
}

bool *ob_constant_nodes(const ob_graph *graph, ob_arena *arena) {
  const int32_t *producers = ob_tensor_producers(graph, arena);
  bool *constants = OB_NEW(arena, bool, graph->node_count);
  for (size_t n = 0; n < graph->node_count; n++) {
    const ob_node *node = &graph->nodes[n];
    constants[n] = *node->kind && !node->callee_count && !ob_node_has_effects(graph, node) &&
                   reads_only(graph, node, producers, constants);
  }
  return constants;
}

size_t *ob_tensor_readers(const ob_graph *graph, ob_arena *arena) {
  size_t *readers = OB_NEW(arena, size_t, graph->tensor_count);
  size_t *last_reader = OB_NEW(arena, size_t, graph->tensor_count); // from 1
  for (size_t i = 0; i < graph->output_count; i++) readers[graph->outputs[i]] = 1;
  for (size_t n = 0; n < graph->node_count; n++)
    for (size_t i = 0; i < graph->nodes[n].input_count; i++) {
      int32_t tensor = graph->nodes[n].inputs[i];
      if (tensor == OB_ABSENT || last_reader[tensor] == n + 1) continue;
      last_reader[tensor] = n + 1;
      readers[tensor]++;
    }
  return readers;
}

static int compare_indices(const void *a, const void *b) {
  return *(const int32_t *)a - *(const int32_t *)b;
}

static bool has_captured_output(const ob_node *node, const bool *captured) {
  for (size_t i = 0; i < node->output_count; i++)
    if (node->outputs[i] != OB_ABSENT && captured[node->outputs[i]]) return true;
  return false;
}

ob_unit *ob_units_plan(const ob_graph *graph, const bool *captured, const bool *included,
                       ob_arena *arena, size_t *out_count) {
  const int32_t *producers = ob_tensor_producers(graph, arena);
  ob_unit *units = OB_NEW(arena, ob_unit, graph->node_count);
  int32_t *members = OB_NEW(arena, int32_t, graph->node_count);
  size_t *last_unit = OB_NEW(arena, size_t, graph->node_count); // that took the node, from 1
  bool *effects = OB_NEW(arena, bool, graph->node_count);
  *out_count = 0;
  for (size_t head = 0; head < graph->node_count; head++) {
    if (included && !included[head]) continue;
    effects[head] = ob_node_has_effects(graph, &graph->nodes[head]);
    if (!effects[head] && !has_captured_output(&graph->nodes[head], captured)) continue;
    size_t count = 0, number = ++*out_count;
    members[count++] = (int32_t)head;
    for (size_t next = 0; next < count; next++) {
      const ob_node *node = &graph->nodes[members[next]];
      for (size_t i = 0; i < node->input_count; i++) {
        int32_t tensor = node->inputs[i];
        bool is_known = tensor == OB_ABSENT || captured[tensor] || graph->tensors[tensor].data;
        int32_t source = is_known ? OB_ABSENT : producers[tensor];
        if (source == OB_ABSENT || effects[source] || last_unit[source] == number) continue;
        last_unit[source] = number;
        members[count++] = source;
      }
    }
    qsort(members, count, sizeof *members, compare_indices);
    units[number - 1] = (ob_unit){ob_arena_copy(arena, members, count * sizeof *members), count};
  }
  return units;
}

int32_t ob_first_reader(const ob_graph *graph, int32_t tensor, size_t start) {
  for (size_t n = start; n < graph->node_count; n++)
    for (size_t i = 0; i < graph->nodes[n].input_count; i++)
      if (graph->nodes[n].inputs[i] == tensor) return (int32_t)n;
  return OB_ABSENT;
}
