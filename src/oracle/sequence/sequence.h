// The kernels of this family, for its table.
#pragma once

#include "oracle/kernel.h"

ob_error *ob_if(ob_call *call);
ob_error *ob_while(ob_call *call);
ob_error *ob_loop(ob_call *call);
ob_error *ob_scan(ob_call *call);
ob_error *ob_composite(ob_call *call);
ob_error *ob_call_once(ob_call *call);

ob_error *ob_var_handle(ob_call *call);
ob_error *ob_read_variable(ob_call *call);
ob_error *ob_assign_variable(ob_call *call);

ob_error *ob_rnn_step(ob_call *call);
ob_error *ob_rnn_sequence(ob_call *call);
ob_error *ob_rnn_bidirectional(ob_call *call);
ob_error *ob_lstm_step(ob_call *call);
ob_error *ob_lstm_sequence(ob_call *call);
ob_error *ob_lstm_bidirectional(ob_call *call);
ob_error *ob_rnn_layer(ob_call *call);
ob_error *ob_gru_layer(ob_call *call);
ob_error *ob_lstm_layer(ob_call *call);
ob_error *ob_svdf(ob_call *call);

ob_error *ob_detection_postprocess(ob_call *call);
bool ob_detection_accepts(const ob_call *call, const ob_array *actual);
ob_error *ob_hard_suppression(ob_call *call);
ob_error *ob_soft_suppression(ob_call *call);
bool ob_suppression_accepts(const ob_call *call, const ob_array *actual);
ob_error *ob_class_suppression(ob_call *call);
bool ob_class_suppression_accepts(const ob_call *call, const ob_array *actual);

ob_error *ob_normalize(ob_call *call);
ob_error *ob_batch_norm(ob_call *call);
ob_error *ob_embed_layer_norm(ob_call *call);
ob_error *ob_l2_normalization(ob_call *call);
ob_error *ob_local_response_normalization(ob_call *call);
