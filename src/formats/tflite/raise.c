// New nodes as builtin ops. A kind is its op's name in lower case, and attributes are its options.
#include <string.h>

#include "formats/edit_state.h"
#include "formats/tflite/edit.h"
#include "formats/tflite/tflite.h"

// A version is the least that has a kernel for the first operand's type.
static const struct builtin {
  const char *kind, *op;
  int options_type;
  int int8_version, int16_version;
} builtins[] = {
    {"add", "ADD", 11, 2, 3},
    {"sub", "SUB", 28, 2, 3},
    {"mul", "MUL", 21, 2, 4},
    {"maximum", "MAXIMUM", 0, 2, 4},
    {"minimum", "MINIMUM", 0, 2, 4},
    {"relu", "RELU", 0, 2, 3},
    {"relu6", "RELU6", 0, 2, 3},
    {"reshape", "RESHAPE", 0, 1, 1},
    {"transpose", "TRANSPOSE", 0, 2, 5},
    {"pad", "PAD", 0, 2, 3},
    {"concatenation", "CONCATENATION", 10, 2, 3},
    {"strided_slice", "STRIDED_SLICE", 32, 2, 2},
    {"relu_n1_to_1", "RELU_N1_TO_1", 0, 1, 1},
    {"quantize", "QUANTIZE", 0, 1, 1},
    {"dequantize", "DEQUANTIZE", 0, 2, 3},
    {"abs", "ABS", 0, 2, 4},
    {"floor", "FLOOR", 0, 1, 1},
    {"sign", "SIGN", 0, 1, 1},
    {"tile", "TILE", 0, 3, 3},
    {"div", "DIV", 29, 1, 1},
    {"pow", "POW", 0, 1, 1},
    {"neg", "NEG", 0, 1, 1},
    {"sqrt", "SQRT", 0, 1, 1},
    {"exp", "EXP", 0, 2, 2},
    {"log", "LOG", 0, 2, 2},
    {"cast", "CAST", 0, 1, 1},
    {"sum", "SUM", 27, 2, 2},
    {"mean", "MEAN", 27, 2, 3},
    {"reduce_max", "REDUCE_MAX", 27, 2, 3},
};

ob_error *ob_tflite_raise(ob_edit *edit, const ob_draft *draft) {
  const struct builtin *row = builtins;
  while (row < builtins + OB_COUNT(builtins) && strcmp(row->kind, draft->kind) != 0) row++;
  if (row == builtins + OB_COUNT(builtins))
    return ob_fail(OB_ERROR_UNSUPPORTED, "no TFLite op is known for %s", draft->kind);
  OB_TRY(ob_tflite_gather_options((ob_flat_table){0}, draft->attributes, draft->attribute_count,
                                  NULL, &edit->arena,
                                  &(ob_tflite_op){.options_type = row->options_type}));
  ob_dtype dtype = ob_edit_tensor(edit, draft->inputs[0])->dtype;
  ob_edit_op op = {.input_count = draft->input_count,
                   .outputs = draft->outputs,
                   .output_count = draft->output_count,
                   .attributes = draft->attributes,
                   .attribute_count = draft->attribute_count,
                   .op = row->op,
                   .version = 1,
                   .options_type = row->options_type};
  op.inputs = ob_tflite_file_inputs(row->op, draft->inputs, &op.input_count, &edit->arena);
  if (dtype == OB_INT8) op.version = row->int8_version;
  if (dtype == OB_INT16) op.version = row->int16_version;
  if (strcmp(op.op, "PAD") == 0 && op.input_count > 2) op.op = "PADV2";
  ob_edit_emit(edit, &op);
  return NULL;
}
