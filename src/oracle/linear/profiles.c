// Which requantiser each runtime's kernel uses for an op with weights.
#include <string.h>

#include "oracle/linear/weighted.h"
#include "oracle/requant.h"

typedef struct kernel_choice {
  ob_requantiser ref, cpu, tflm;
} kernel_choice;

// By the accumulator's width: 32 bits, then 64, which only 16-bit inputs use. Matrix products on
// x86-64 go through ruy, which rounds ties up; other vector code does so on whole vectors only.
static const kernel_choice choices[][2] = {
    [OB_FORM_CONVOLUTION] = {{OB_DR_PD, OB_DU_PD, OB_DR_PD}, {OB_W_PD, OB_W_PD, OB_W_PD}},
    [OB_FORM_DEPTHWISE] = {{OB_DR_PD, OB_DU8_DR_PD, OB_DR_PD}, {OB_W_PD, OB_W_PD, OB_W_PD}},
    [OB_FORM_TRANSPOSED] = {{OB_DR_PD, OB_DU8_DR_PD, OB_DR_PD}, {OB_W_PD, OB_W_PD, OB_W_PD}},
    [OB_FORM_FULLY_CONNECTED] = {{OB_F64, OB_DU_PD, OB_DR_PD}, {OB_F64, OB_F64, OB_W_PD}},
    [OB_FORM_MATMUL] = {{OB_DR_PD, OB_DR_PD, OB_DR_PD}, {OB_W_PD, OB_W_PD, OB_W_PD}},
};

static kernel_choice choose_for_bytes(const ob_geometry *op) {
  kernel_choice choice = choices[op->form][0];
  if (op->input->array.dtype != OB_UINT8) return choice;
  if (op->form == OB_FORM_DEPTHWISE) choice.cpu = OB_DR_PD;
  if (op->form == OB_FORM_TRANSPOSED) choice.cpu = OB_DU16_DR_PD;
  return choice;
}

// Kernels take the accumulator's width from an option or from the bias, each in its own way.
static kernel_choice choose_for_int16(const ob_call *call, const ob_geometry *op) {
  const char *option = ob_node_text(call->node, "quantized_bias_type", "");
  bool option_is_wide = strcmp(option, "int32") != 0;
  bool bias_is_wide = op->bias ? op->bias->array.dtype == OB_INT64 : option_is_wide;
  const kernel_choice *by_width = choices[op->form];
  if (op->form == OB_FORM_DEPTHWISE || op->form == OB_FORM_MATMUL ||
      op->weights->array.dtype == OB_INT16)
    return (kernel_choice){OB_W_PD, OB_W_PD, OB_W_PD};
  kernel_choice choice = by_width[option_is_wide];
  choice.tflm = by_width[bias_is_wide || op->form == OB_FORM_TRANSPOSED].tflm;
  if (op->form == OB_FORM_FULLY_CONNECTED)
    choice.cpu = by_width[op->bias ? bias_is_wide : strcmp(option, "int64") == 0].cpu;
  return choice;
}

// On Arm, ruy rounds once. LiteRT's own kernel for a single row of bytes rounds twice, as on
// x86-64.
static bool is_vector_product_on_arm(const ob_geometry *op) {
  const ob_contraction *shape = &op->contraction;
  return ob_dtypes[op->input->array.dtype].size == 1 &&
         shape->batches * ob_window_output_count(&shape->window) == 1 &&
         shape->group_outputs >= 4 && ob_contraction_depth(shape) >= 8;
}

static bool is_constant(const ob_operand *operand) {
  return operand->tensor && operand->tensor->data;
}

bool ob_weighted_suits_xnnpack(const ob_call *call, const ob_geometry *op) {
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

void ob_weighted_use_requantisers(ob_call *call, const ob_geometry *op) {
  if (op->takes_any_quantization) {
    // ONNX Runtime has no integer kernel for a transposed convolution.
    ob_requant_use(call, OB_F32, op->form == OB_FORM_TRANSPOSED ? 0 : OB_ORT);
    return;
  }
  kernel_choice choice =
      op->input->array.dtype == OB_INT16 ? choose_for_int16(call, op) : choose_for_bytes(op);
  if (op->form == OB_FORM_CONVOLUTION && op->contraction.groups > 1) choice.cpu = choice.ref;
  ob_requant_use(call, choice.ref, OB_REF);
  ob_requant_use(call, choice.cpu, OB_CPU);
  if (choice.cpu == OB_DU_PD && !is_vector_product_on_arm(op))
    ob_requant_use(call, OB_SR_PD, OB_CPU_ARM);
  ob_requant_use(call, choice.tflm, OB_TFLM);
  if (choice.tflm == OB_DR_PD) ob_requant_use(call, OB_SR_PD, OB_TFLM_SINGLE);
  if (ob_weighted_suits_xnnpack(call, op)) ob_requant_use(call, OB_F32, OB_XNN);
}
