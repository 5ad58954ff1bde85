// Which requantiser each runtime's kernel uses for an op with weights.
#include <string.h>

#include "oracle/linear/weighted.h"
#include "oracle/requant.h"

typedef struct kernel_choice {
  ob_requantiser ref, cpu, tflm;
} kernel_choice;

typedef enum operand_class {
  INT8,
  UINT8,
  INT16_SUM32, // int16 input, accumulated in 32 bits
  INT16_SUM64,
  OPERAND_CLASS_COUNT,
} operand_class;

// Matrix products on x86-64 go through ruy, which rounds ties up. Other vector code does so on
// whole vectors only. TFLM has no uint8 kernels, so it is given those of its ancestor.
static const kernel_choice choices[][OPERAND_CLASS_COUNT] = {
    [OB_FORM_CONVOLUTION] = {{OB_DR_PD, OB_DU_PD, OB_DR_PD},
                             {OB_DR_PM, OB_DU_PM, OB_DR_PM},
                             {OB_DR_PD, OB_DU_PD, OB_DR_PD},
                             {OB_W_PD, OB_W_PD, OB_W_PD}},
    [OB_FORM_DEPTHWISE] = {{OB_DR_PD, OB_DU8_DR_PD, OB_DR_PD},
                           {OB_DR_PM, OB_DR_PM, OB_DR_PM},
                           {OB_W_PD, OB_W_PD, OB_W_PD},
                           {OB_W_PD, OB_W_PD, OB_W_PD}},
    [OB_FORM_TRANSPOSED] = {{OB_DR_PD, OB_DU8_DR_PD, OB_DR_PD},
                            {OB_DR_PM, OB_DU16_DR_PM, OB_DR_PM},
                            {OB_DR_PD, OB_DU8_DR_PD, OB_W_PD},
                            {OB_W_PD, OB_W_PD, OB_W_PD}},
    [OB_FORM_FULLY_CONNECTED] = {{OB_F64, OB_DU_PD, OB_DR_PD},
                                 {OB_F64, OB_DU_PD, OB_DR_PD},
                                 {OB_F64, OB_DU_PD, OB_DR_PD},
                                 {OB_F64, OB_F64, OB_W_PD}},
    [OB_FORM_MATMUL] = {{OB_DR_PD, OB_DR_PD, OB_DR_PD},
                        {OB_DR_PD, OB_DR_PD, OB_DR_PD},
                        {OB_W_PD, OB_W_PD, OB_W_PD},
                        {OB_W_PD, OB_W_PD, OB_W_PD}},
};

static operand_class classify(const ob_weighted *op, bool sums_in_32_bits) {
  ob_dtype input = op->input->array.dtype;
  if (input == OB_INT16) return sums_in_32_bits ? INT16_SUM32 : INT16_SUM64;
  return input == OB_UINT8 ? UINT8 : INT8;
}

static ob_requantiser with_float_product(ob_requantiser requantiser) {
  switch (requantiser) {
    case OB_DR_PD: return OB_DR_PM;
    case OB_DU_PD: return OB_DU_PM;
    case OB_W_PD: return OB_W_PM;
    default: return requantiser;
  }
}

static bool is_constant(const ob_operand *operand) {
  return operand->tensor && operand->tensor->data;
}

bool ob_weighted_suits_xnnpack(const ob_call *call, const ob_weighted *op) {
  ob_dtype input = op->input->array.dtype, weights = op->weights->array.dtype;
  if (input != call->outputs[0].tensor->dtype) return false;
  if (input == OB_FLOAT32 ? weights != OB_INT8 || op->form == OB_FORM_DEPTHWISE
                          : input != weights || ob_dtypes[input].size != 1)
    return false;
  bool is_packed = op->weights->tensor && op->weights->tensor->bits;
  bool is_symmetric = weights != OB_INT8 || ob_zero_point(&op->weights->quant) == 0;
  if (op->form == OB_FORM_MATMUL)
    return is_symmetric && (input == OB_FLOAT32 || op->weights->quant.count == 1);
  if (!is_constant(op->weights) || (op->bias && !is_constant(op->bias))) return false;
  if (op->form == OB_FORM_FULLY_CONNECTED) {
    size_t row_bits = is_packed ? op->contraction.group_inputs * op->weights->tensor->bits : 0;
    return is_symmetric && row_bits % 8 == 0;
  }
  if (op->form != OB_FORM_TRANSPOSED) return op->bias && !is_packed;
  // A transposed window that skips outputs between its taps must not be cropped.
  bool is_same = strcmp(ob_node_text(call->node, "padding", "same"), "same") == 0;
  for (int a = 0; a < OB_WINDOW_AXES; a++) {
    const ob_window_axis *axis = &op->contraction.window.axes[a];
    if (is_same && axis->size < axis->stride) return false;
  }
  const ob_operand *shape = ob_call_optional(call, 3);
  return !is_packed && shape && is_constant(shape);
}

void ob_weighted_use_requantisers(ob_call *call, const ob_weighted *op) {
  // LiteRT takes the accumulator's width from an option, and TFLM from the bias.
  bool option32 = strcmp(ob_node_text(call->node, "quantized_bias_type", ""), "int32") == 0;
  bool bias32 = op->bias ? op->bias->array.dtype == OB_INT32 : option32;
  kernel_choice choice = choices[op->form][classify(op, option32)];
  choice.tflm = choices[op->form][classify(op, bias32)].tflm;

  if (op->form == OB_FORM_CONVOLUTION && op->contraction.groups > 1) choice.cpu = choice.ref;
  if (op->form == OB_FORM_FULLY_CONNECTED && op->input->array.dtype == OB_INT16) {
    if (!op->bias && strcmp(ob_node_text(call->node, "quantized_bias_type", ""), "int64") != 0)
      bias32 = true;
    choice.cpu = choices[op->form][classify(op, bias32)].cpu;
    if (op->weights->array.dtype == OB_INT16) choice.ref = choice.cpu = OB_W_PD;
  }
  if (op->form >= OB_FORM_FULLY_CONNECTED && op->weights->quant.count == 1)
    choice = (kernel_choice){with_float_product(choice.ref), with_float_product(choice.cpu),
                             with_float_product(choice.tflm)};

  ob_requant_use(call, choice.ref, OB_REF);
  ob_requant_use(call, choice.cpu, OB_CPU);
  ob_requant_use(call, choice.tflm, OB_TFLM);
  if (choice.tflm == OB_DR_PD) ob_requant_use(call, OB_SR_PD, OB_TFLM_SINGLE);
  if (choice.tflm == OB_DR_PM) ob_requant_use(call, OB_SR_PM, OB_TFLM_SINGLE);
  if (ob_weighted_suits_xnnpack(call, op)) ob_requant_use(call, OB_F32, OB_XNN);
}
