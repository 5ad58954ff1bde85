#include "data/survey.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_CALLS = 64 };

// Ops whose results are values of some operands, a bit for each, or near enough.
#define ALL_OPERANDS UINT32_MAX
static const struct {
  const char *kind;
  uint32_t operands;
} carriers[] = {
    {"reshape", 1},
    {"identity", 1},
    {"flatten", 1},
    {"squeeze", 1},
    {"expand_dims", 1},
    {"transpose", 1},
    {"cast", 1},
    {"quantize", 1},
    {"dequantize", 1},
    {"slice", 1},
    {"strided_slice", 1},
    {"split", 1},
    {"split_v", 1},
    {"unpack", 1},
    {"tile", 1},
    {"broadcast_to", 1},
    {"pad", 1},
    {"mirror_pad", 1},
    {"reverse_v2", 1},
    {"gather", 1},
    {"gather_nd", 1},
    {"resize_bilinear", 1},
    {"resize_nearest_neighbor", 1},
    {"max_pool_2d", 1},
    {"average_pool_2d", 1},
    {"mean", 1},
    {"reduce_max", 1},
    {"reduce_min", 1},
    {"minimum", 3},
    {"minimum_n", ALL_OPERANDS},
    {"select", 6},
    {"select_v2", 6},
    {"concatenation", ALL_OPERANDS},
    {"pack", ALL_OPERANDS},
};

// How the op's outputs follow the input through this operand, if they do.
static ob_reach carry(const ob_use *at) {
  if (at->operand == SIZE_MAX) return (ob_reach){0};
  for (size_t i = 0; i < OB_COUNT(carriers); i++)
    if (ob_is_kind(at->node, carriers[i].kind))
      return carriers[i].operands >> (at->operand < 31 ? at->operand : 31) & 1 ? at->reach
                                                                               : (ob_reach){0};
  // Indices are often kept from being negative so. For floats it guards a root, and should be
  // tried.
  if (ob_is_kind(at->node, "maximum") && ob_is_plain_integer(ob_use_operand(at, at->operand)))
    return at->reach;
  double constant, gain = at->reach.gain, offset = at->reach.offset;
  if (at->operand > 1 || !ob_small_constant(ob_use_operand(at, 1 - at->operand), &constant))
    return (ob_reach){0};
  if (ob_is_kind(at->node, "add")) return (ob_reach){true, gain, offset + constant};
  if (ob_is_kind(at->node, "sub"))
    return at->operand ? (ob_reach){true, -gain, constant - offset}
                       : (ob_reach){true, gain, offset - constant};
  bool divides = ob_is_kind(at->node, "div") && at->operand == 0;
  if (constant == 0 || (!divides && !ob_is_kind(at->node, "mul"))) return (ob_reach){0};
  if (divides) constant = 1 / constant;
  return (ob_reach){isnormal(gain * constant), gain * constant, offset * constant};
}

// Models give themselves away by 1 - mask, and by scaling or centring pixels.
static void note_arithmetic(ob_survey *found, const ob_use *at, const ob_reach *result) {
  if (ob_is_plain_integer(found->input) && ob_dtypes[found->input->dtype].size > 1 &&
      result->gain == -1 && result->offset == 1)
    ob_survey_demand(found, at, OB_ROLE_MASK, 0, 1);
  bool scales_pixels = result->gain >= 1 / 256.5 && result->gain <= 1 / 126.5;
  bool centres_pixels = result->gain == 1 && result->offset <= -100 && result->offset >= -130;
  if (found->input->shape.rank >= 3 && (scales_pixels || centres_pixels))
    ob_survey_expect(found, 0, 255);
}

static void enter_callees(ob_survey *found, const ob_use *at) {
  found->is_looped |=
      ob_is_kind(at->node, "while") || (ob_is_kind(at->node, "loop") && at->operand == 0);
  if (ob_is_kind(at->node, "loop") && at->operand < 2) return; // the body gets its own counter
  for (size_t i = 0; i < at->node->callee_count && found->calls < MAX_CALLS; i++) {
    const ob_graph *callee = &found->model->graphs[at->node->callees[i]];
    size_t from_end = at->node->input_count - at->input; // a condition comes before the arguments
    if (from_end > callee->input_count) continue;
    found->calls++;
    ob_survey_walk(found, callee, callee->inputs[callee->input_count - from_end], at->reach);
  }
}

static size_t operand_at(const ob_node *node, size_t input) {
  if (!node->operands) return input;
  for (size_t operand = 0; operand < node->operand_count; operand++)
    if (node->operands[operand].input == (int)input) return operand;
  return SIZE_MAX;
}

void ob_survey_walk(ob_survey *found, const ob_graph *graph, int32_t start, ob_reach path) {
  ob_reach *reaches = ob_alloc(graph->tensor_count, sizeof *reaches);
  int32_t *producers = ob_alloc(graph->tensor_count, sizeof *producers);
  for (size_t t = 0; t < graph->tensor_count; t++) producers[t] = OB_ABSENT;
  reaches[start] = path;
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
    ob_reach result = {0};
    for (size_t i = 0; i < node->input_count; i++) {
      if (node->inputs[i] == OB_ABSENT || !reaches[node->inputs[i]].is_reached) continue;
      ob_use at = {graph, node, i, operand_at(node, i), reaches[node->inputs[i]]};
      found->producers = producers;
      ob_survey_note(found, &at);
      enter_callees(found, &at);
      ob_reach carried = carry(&at);
      if (!carried.is_reached) continue;
      note_arithmetic(found, &at, &carried);
      // Of select(i < 0, i + n, i), follow the plain i.
      if (!result.is_reached || carried.offset == 0) result = carried;
    }
    for (size_t i = 0; i < node->output_count; i++) {
      if (node->outputs[i] == OB_ABSENT) continue;
      reaches[node->outputs[i]] = result;
      if (!graph->tensors[node->outputs[i]].is_state)
        producers[node->outputs[i]] = (int32_t)(node - graph->nodes);
    }
  }
  found->producers = NULL;
  free(producers);
  free(reaches);
}
