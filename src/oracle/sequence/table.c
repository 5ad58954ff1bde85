#include "oracle/sequence/sequence.h"

enum { BRANCHES = OB_OP_COMPOSITE | OB_OP_DATA_SHAPED };

const ob_op ob_sequence_ops[] = {
    {"if", ob_if, 1, 0, OB_ACCUMULATION_ORDER, BRANCHES},
    {"while", ob_while, 0, 0, OB_ACCUMULATION_ORDER, BRANCHES},
    {"stablehlo_composite", ob_composite, 0, 0, OB_ACCUMULATION_ORDER, BRANCHES},
    {"call_once", ob_call_once, 0, 0, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE | OB_OP_EFFECTS},
    {"var_handle", ob_var_handle, 0, 1, OB_ACCUMULATION_ORDER, OB_OP_EFFECTS},
    {"read_variable", ob_read_variable, 1, 1, OB_ACCUMULATION_ORDER, OB_OP_EFFECTS},
    {"assign_variable", ob_assign_variable, 2, 0, OB_ACCUMULATION_ORDER, OB_OP_EFFECTS},

    {"rnn", ob_rnn_step, 5, 2, OB_ACCUMULATION_ORDER},
    {"unidirectional_sequence_rnn", ob_rnn_sequence, 5, 2, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE},
    {"bidirectional_sequence_rnn", ob_rnn_bidirectional, 9, 3, OB_ACCUMULATION_ORDER,
     OB_OP_COMPOSITE},
    {"lstm", ob_lstm_step, 1, 3, OB_ACCUMULATION_ORDER},
    {"unidirectional_sequence_lstm", ob_lstm_sequence, 1, 3, OB_ACCUMULATION_ORDER,
     OB_OP_COMPOSITE},
    {"bidirectional_sequence_lstm", ob_lstm_bidirectional, 1, 5, OB_ACCUMULATION_ORDER,
     OB_OP_COMPOSITE},
    {"svdf", ob_svdf, 3, 2, OB_ACCUMULATION_ORDER},

    {"detection_postprocess", ob_detection_postprocess, 3, 4, OB_ACCUMULATION_ORDER,
     .accepts = ob_detection_accepts},
    {"non_max_suppression_v4", ob_hard_suppression, 5, 2, OB_SELECTION_TIE, .shape_inputs = 1 << 2,
     .accepts = ob_suppression_accepts},
    {"non_max_suppression_v5", ob_soft_suppression, 6, 3, OB_ACCUMULATION_ORDER,
     .shape_inputs = 1 << 2, .accepts = ob_suppression_accepts},

    {"l2_normalization", ob_l2_normalization, 1, 1, OB_ACCUMULATION_ORDER},
    {"local_response_normalization", ob_local_response_normalization, 1, 1, OB_ACCUMULATION_ORDER},
    {0},
};
