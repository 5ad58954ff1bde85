// One direction of an LSTM, decoded and checked.
#pragma once

#include "oracle/sequence/recurrent.h"

enum { OB_INPUT_GATE, OB_FORGET_GATE, OB_CELL_GATE, OB_OUTPUT_GATE, OB_GATES };

// Integer LSTMs squash 16-bit values with 12 fraction bits into ones with 15.
#define OB_GATE_STEP 0x1p-12
// Of either function in any 16-bit scheme: gemmlowp is off by up to 12 units, tables by fewer.
#define OB_SQUASH_ERROR (16 * 0x1p-15)

// Absent operands are NULL. An input gate without weights is 1 - the forget gate.
typedef struct ob_lstm_gate {
  const ob_operand *weights, *aux_weights, *recurrent, *peephole, *norm, *bias;
  float step; // of its 16-bit sum in an integer LSTM, before any normalisation
} ob_lstm_gate;

typedef struct ob_lstm {
  ob_walk walk; // its states are the output, then the cell
  size_t cells, outputs;
  ob_lstm_gate gates[OB_GATES];
  const ob_operand *projection, *projection_bias;
  const ob_operand *output_state, *cell_state;
  ob_activation activation;
  float cell_clip, projection_clip; // not positive if there is none
  bool is_integer;
  const ob_tensor *hidden; // how an integer LSTM quantises what it projects; may be NULL
} ob_lstm;

OB_MUST_USE ob_error *ob_lstm_run_real(ob_call *call, const ob_lstm *lstm, ob_hybrid hybrid);

// The rules take ob_recurrent_op to be an ob_lstm.
void ob_lstm_offer_integer_rules(ob_call *call, const ob_lstm *lstm);

// The "basic" kernel: one matrix for all gates, and the state as plain inputs and outputs.
OB_MUST_USE ob_error *ob_lstm_basic(ob_call *call);
