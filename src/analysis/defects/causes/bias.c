#include <string.h>

#include "analysis/defects/causes/causes.h"

#define AT(operand) (1ULL << (operand))
#define LSTM_BIASES (AT(12) | AT(13) | AT(14) | AT(15) | AT(17)) // four gates and the projection

// Ops with weights and normalisations have theirs as operand 2. These are the others.
static const struct {
  const char *kind;
  uint64_t operands;
} biased[] = {
    {"batch_norm", AT(2)},
    {"packed_matmul", AT(2)},
    {"projected_attention", AT(2)},
    {"multi_head_attention", AT(3)},
    {"svdf", AT(3)},
    {"rnn", AT(3)},
    {"unidirectional_sequence_rnn", AT(3)},
    {"bidirectional_sequence_rnn", AT(3) | AT(7)},
    {"rnn_layer", AT(3)},
    {"gru_layer", AT(3)},
    {"lstm_layer", AT(3)},
    {"lstm", LSTM_BIASES},
    {"unidirectional_sequence_lstm", LSTM_BIASES},
    {"bidirectional_sequence_lstm", LSTM_BIASES | LSTM_BIASES << 17},
};

static uint64_t bias_operands(const ob_site *site) {
  if (ob_site_has_weights(site) || ob_site_is_norm(site)) return AT(OB_BIAS);
  if (strcmp(ob_node_text(&site->node, "kernel_type", ""), "basic") == 0) return AT(3); // an LSTM
  for (size_t i = 0; i < OB_COUNT(biased); i++)
    if (ob_site_is(site, biased[i].kind)) return biased[i].operands;
  return 0;
}

static bool is_bias(const ob_site *site, size_t operand) {
  const ob_operand *input = &site->inputs[operand];
  if (!input->array.data) return false;
  if (!ob_site_is(site, "add")) return operand < 64 && (bias_operands(site) & AT(operand));
  // In a group it can be an addition of its own.
  size_t count = ob_array_count(&input->array);
  return site->follows_op && input->tensor->data && count > 1 &&
         count < ob_shape_count(&site->shape);
}

static void multiply(ob_site *site, size_t operand, double factor) {
  ob_array *bias = ob_site_own_values(site, operand);
  double zero = (double)ob_zero_point(&site->inputs[operand].quant);
  for (size_t i = 0, count = ob_array_count(bias); i < count; i++)
    ob_array_set_real(bias, i, factor * (ob_array_real(bias, i) - zero) + zero);
}

static bool multiply_all(ob_site *site, const ob_guess *guess) {
  for (size_t i = 0; i < site->node.input_count; i++)
    if (is_bias(site, i)) multiply(site, i, guess->value);
  return true;
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  bool has_bias = false;
  for (size_t i = 0; i < site->node.input_count; i++) has_bias |= is_bias(site, i);
  if (!has_bias) return;
  ob_propose(inquiry, (ob_guess){multiply_all, .value = 0}, "drops the bias");
  ob_propose(inquiry, (ob_guess){multiply_all, .value = 2}, "adds the bias twice");
  ob_propose(inquiry, (ob_guess){multiply_all, .value = -1}, "subtracts the bias");
  ob_guess fitted = {multiply_all, .value = 1, .is_far_fetched = true};
  if (ob_fit_real(inquiry, &fitted))
    ob_propose(inquiry, fitted, "adds %.4g times the bias", fitted.value);
}

const ob_defect ob_defect_bias = {
    {"bias", "add the bias with an op of its own" OB_OR_KEEP_OFF,
     "The bias is dropped, or applied more than once.",
     "The op with no bias, or with a multiple of it, reproduces the output."},
    propose};
