#include "analysis/defects/causes/causes.h"

static bool multiply_bias(ob_site *site, const ob_guess *guess) {
  const ob_quant *quant = &site->inputs[guess->operand].quant;
  ob_array *bias = ob_site_own_values(site, guess->operand);
  double zero = (double)ob_zero_point(quant);
  for (size_t i = 0, count = ob_array_count(bias); i < count; i++)
    ob_array_set_real(bias, i, guess->value * (ob_array_real(bias, i) - zero) + zero);
  return true;
}

// Ops with weights and normalisations have it as operand 2. A recurrent op's biases are its
// constant vectors, or a layer's operand 3. In a group it can be an addition of its own.
static bool is_bias(const ob_site *site, size_t operand) {
  static const char *const layers[] = {"rnn_layer", "gru_layer", "lstm_layer", NULL};
  const ob_operand *input = &site->inputs[operand];
  if (!input->array.data) return false;
  if (ob_site_has_weights(site) || ob_site_is_norm(site) || ob_site_is(site, "batch_norm"))
    return operand == OB_BIAS;
  if (ob_site_is_one_of(site, layers)) return operand == 3;
  size_t count = ob_array_count(&input->array);
  if (ob_site_is(site, "add"))
    return site->follows_op && input->tensor->data && count > 1 &&
           count < ob_shape_count(&site->shape);
  return site->node.output_count > 1 && operand > 2 && input->tensor->data &&
         input->array.shape.rank == 1;
}

static bool multiply_all(ob_site *site, const ob_guess *guess) {
  bool has_bias = false;
  for (size_t i = 0; i < site->node.input_count; i++)
    if (is_bias(site, i))
      has_bias = multiply_bias(site, &(ob_guess){.operand = i, .value = guess->value});
  return has_bias;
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
