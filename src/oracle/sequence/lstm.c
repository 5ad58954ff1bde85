// Decodes the operands of the LSTM ops.
#include "oracle/sequence/lstm.h"

#include <math.h>
#include <string.h>

#include "oracle/machine.h"

// Where a direction's operands begin. Most come as one per gate; the cell gate has no peephole.
enum {
  WEIGHTS = 1,
  RECURRENT = 5,
  PEEPHOLES = 9,
  BIASES = 12,
  PROJECTION = 16,
  PER_DIRECTION = 17
};
enum { STATES = 18, NORMS = 20 };
enum { BOTH_STATES = 35, AUX_INPUT = 39, AUX_WEIGHTS = 40 };
enum { HIDDEN = OB_GATES, INTERMEDIATES };

typedef struct layer {
  ob_lstm ways[2];
  size_t directions;
} layer;

static void bind_operands(const ob_call *call, ob_timing timing, size_t way, ob_lstm *lstm) {
  bool is_both = timing == OB_BOTH_WAYS;
  size_t base = way * PER_DIRECTION, states = is_both ? BOTH_STATES + 2 * way : STATES;
  for (size_t g = 0; g < OB_GATES; g++) {
    size_t peephole = base + PEEPHOLES + (g == OB_OUTPUT_GATE ? g - 1 : g);
    lstm->gates[g] = (ob_lstm_gate){
        .weights = ob_call_optional(call, base + WEIGHTS + g),
        .aux_weights = is_both ? ob_call_optional(call, AUX_WEIGHTS + way * OB_GATES + g) : NULL,
        .recurrent = ob_call_optional(call, base + RECURRENT + g),
        .peephole = g == OB_CELL_GATE ? NULL : ob_call_optional(call, peephole),
        .norm = is_both ? NULL : ob_call_optional(call, NORMS + g),
        .bias = ob_call_optional(call, base + BIASES + g),
        .step = OB_GATE_STEP,
    };
  }
  lstm->projection = ob_call_optional(call, base + PROJECTION);
  lstm->projection_bias = lstm->projection ? ob_call_optional(call, base + PROJECTION + 1) : NULL;
  lstm->output_state = ob_call_optional(call, states);
  lstm->cell_state = ob_call_optional(call, states + 1);
  lstm->cells = ob_operand_dim(lstm->gates[OB_OUTPUT_GATE].weights, 0);
  lstm->outputs = lstm->projection ? ob_operand_dim(lstm->projection, 0) : lstm->cells;
  lstm->cell_clip = (float)ob_node_real(call->node, "cell_clip", 0);
  lstm->projection_clip = (float)ob_node_real(call->node, "proj_clip", 0);
  lstm->is_integer = !ob_dtype_is_float(call->inputs[0].array.dtype);
}

static ob_error *check_gate(const ob_lstm *lstm, const ob_lstm_gate *gate) {
  OB_REQUIRE(gate->weights && gate->recurrent, "a gate lacks its weights");
  OB_REQUIRE(!gate->aux_weights == !lstm->walk.aux, "only some gates have auxiliary weights");
  bool is_diagonal = gate->recurrent->array.shape.rank == 1 && lstm->outputs == lstm->cells;
  OB_TRY(ob_check_weights(gate->weights, "input weights", lstm->cells, lstm->walk.input_width));
  OB_TRY(
      ob_check_weights(gate->aux_weights, "auxiliary weights", lstm->cells, lstm->walk.aux_width));
  OB_TRY(ob_check_weights(gate->recurrent, "recurrent weights", lstm->cells,
                          is_diagonal ? 0 : lstm->outputs));
  OB_TRY(ob_check_weights(gate->peephole, "peephole weights", lstm->cells, 0));
  OB_TRY(ob_check_weights(gate->norm, "normalisation weights", lstm->cells, 0));
  return ob_check_weights(gate->bias, "biases", lstm->cells, 0);
}

static ob_error *check(const ob_lstm *lstm) {
  for (size_t g = 0; g < OB_GATES; g++)
    if (g != OB_INPUT_GATE || lstm->gates[g].weights) OB_TRY(check_gate(lstm, &lstm->gates[g]));
  OB_TRY(ob_check_weights(lstm->projection, "projection weights", lstm->outputs, lstm->cells));
  OB_TRY(ob_check_weights(lstm->projection_bias, "projection biases", lstm->outputs, 0));
  OB_TRY(ob_check_state(lstm->output_state, lstm->walk.batches, lstm->outputs));
  OB_TRY(ob_check_state(lstm->cell_state, lstm->walk.batches, lstm->cells));
  return ob_walk_limit(&lstm->walk, OB_GATES * lstm->cells, lstm->outputs);
}

// NULL unless the node has it, with one scale.
static const ob_tensor *intermediate(const ob_call *call, size_t which) {
  const ob_graph *graph = ob_machine_graph(call->machine);
  int64_t index = ob_node_integer_at(call->node, "intermediates", which, OB_ABSENT);
  if (index < 0 || index >= (int64_t)graph->tensor_count) return NULL;
  const ob_tensor *tensor = &graph->tensors[index];
  return ob_is_quantised_as(tensor, tensor->dtype) ? tensor : NULL;
}

static ob_error *bind_intermediates(const ob_call *call, ob_lstm *lstm) {
  const ob_attribute *listed = ob_node_attribute(call->node, "intermediates");
  if (listed && listed->count > INTERMEDIATES)
    return ob_fail(OB_ERROR_UNSUPPORTED, "an integer LSTM with 8-bit gate sums");
  OB_REQUIRE(lstm->output_state->quant.count == 1 && lstm->cell_state->quant.count == 1,
             "its input is not float, but its states are not quantised");
  for (size_t g = 0; g < OB_GATES; g++) {
    if (!lstm->gates[g].norm || !lstm->gates[g].weights) continue;
    const ob_tensor *sum = intermediate(call, g);
    OB_REQUIRE(sum, "a normalised gate lacks its quantised intermediate tensor");
    lstm->gates[g].step = ob_scale(&sum->quant);
  }
  lstm->hidden = intermediate(call, HIDDEN);
  OB_REQUIRE(lstm->hidden || !lstm->projection,
             "its projection lacks a quantised intermediate tensor");
  return NULL;
}

static ob_error *run(ob_call *call, const void *decoded, ob_hybrid hybrid) {
  const layer *op = decoded;
  for (size_t way = 0; way < op->directions; way++)
    OB_TRY(ob_lstm_run_real(call, &op->ways[way], hybrid));
  return NULL;
}

static ob_error *define(ob_call *call, ob_timing timing) {
  layer *op = OB_NEW(call->arena, layer, 1);
  ob_lstm *first = &op->ways[0];
  op->directions = timing == OB_BOTH_WAYS ? 2 : 1;
  size_t widths[2] = {0};
  for (size_t way = 0; way < op->directions; way++) {
    bind_operands(call, timing, way, &op->ways[way]);
    OB_TRY(ob_activation_of(call->node, &op->ways[way].activation));
    widths[way] = op->ways[way].outputs;
  }
  ob_walk walks[2];
  const ob_operand *aux = timing == OB_BOTH_WAYS ? ob_call_optional(call, AUX_INPUT) : NULL;
  OB_TRY(
      ob_walks_plan(call, timing, aux, first->gates[OB_FORGET_GATE].aux_weights, widths, 2, walks));
  for (size_t way = 0; way < op->directions; way++) {
    op->ways[way].walk = walks[way];
    OB_TRY(check(&op->ways[way]));
  }
  if (first->is_integer) {
    if (timing == OB_BOTH_WAYS)
      return ob_fail(OB_ERROR_UNSUPPORTED, "an integer bidirectional LSTM");
    OB_TRY(bind_intermediates(call, first));
    ob_lstm_offer_integer_rules(call, first);
  }
  return ob_recurrent_define(call, run, op, first->gates[OB_OUTPUT_GATE].weights);
}

static ob_error *compute_lstm_step(ob_call *call) {
  bool is_basic = strcmp(ob_node_text(call->node, "kernel_type", "full"), "basic") == 0;
  return is_basic ? ob_lstm_basic(call) : define(call, OB_ONE_STEP);
}

static ob_error *compute_lstm_sequence(ob_call *call) {
  return define(call, OB_SEQUENCE);
}

static ob_error *compute_lstm_bidirectional(ob_call *call) {
  return define(call, OB_BOTH_WAYS);
}

const ob_op ob_lstm_ops[] = {
    {"lstm", compute_lstm_step, 1, 3, OB_ACCUMULATION_ORDER},
    {"unidirectional_sequence_lstm", compute_lstm_sequence, 1, 3, OB_ACCUMULATION_ORDER,
     OB_OP_COMPOSITE},
    {"bidirectional_sequence_lstm", compute_lstm_bidirectional, 1, 5, OB_ACCUMULATION_ORDER,
     OB_OP_COMPOSITE},
    {0},
};
