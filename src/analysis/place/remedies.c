#include "analysis/place/remedies.h"

#include <string.h>

#include "analysis/place/rules/demand.h"

typedef struct remedy {
  const char *key, *text;
} remedy;

// clang-format off
static const remedy by_op[] = {
    {"SQUEEZE EXPAND_DIMS", "use a RESHAPE to a constant shape instead"},
    {"SHAPE RANK RANGE FILL BROADCAST_ARGS ZEROS_LIKE",
     "convert the model with fixed input shapes, batch included, so that it becomes a constant"},
    {"PACK", "use RESHAPE and CONCATENATION instead; if it builds a shape, fix the input shapes"},
    {"UNPACK SPLIT_V", "use SLICE and RESHAPE instead"},
    {"PADV2", "pad with zeros (PAD), after a shift of the values if need be"},
    {"MIRROR_PAD", "pad with zeros, or with SLICE and CONCATENATION"},
    {"SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND",
     "convert with fixed input shapes, so that the pair folds into a dilated convolution"},
    {"RESIZE_NEAREST_NEIGHBOR", "use RESIZE_BILINEAR, or a TRANSPOSE_CONV with a filter of ones"},
    {"SQUARE", "multiply the tensor by itself"},
    {"ADD_N", "use a chain of ADDs"},
    {"GELU", "spell out the approximation with MUL, ADD and TANH"},
    {"LOG_SOFTMAX", "use SOFTMAX and then LOG"},
    {"L2_NORMALIZATION", "spell it out with MUL, SUM and RSQRT"},
    {"BROADCAST_TO", "let the next op broadcast, or use TILE"},
    {"SELECT SELECT_V2", "multiply by a float mask instead"},
    {"ARG_MAX ARG_MIN TOPK_V2", "end the model before it, and pick the best scores in the app"},
    {"TFLite_Detection_PostProcess NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
     "at the end of the model it costs little; or decode and suppress the boxes in the app"},
    {"LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM RNN SVDF "
     "UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN",
     "unroll the layer into FULLY_CONNECTED and element-wise ops"},
    {"WHILE IF", "unroll the loop or the branch, or move it into the app"},
    {"VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE",
     "pass the state through the model's inputs and outputs"},
    {"CALL_ONCE", "nothing: it only sets up the model's variables, once"},
};

static const remedy by_words[] = {
    {"version", "the converter raises an op's version for rarer types, ranks and options: use "
                "float32 or int8, at most 4 axes, and default options"},
    {"dimensions must be", "merge axes with a reshape in the source model, down to 4"},
    {"type", "keep its tensors in float32 or 8 bits, with at most 4 axes"},
    {"_mask", "slice each axis by a range (x[:, 0:1], not x[:, 0]), and then reshape"},
    {"const", "make its sizes, axes and weights constants; fixed input shapes often do that"},
    {"runtime input", "make its sizes, axes and weights constants; fixed input shapes often do that"},
};
// clang-format on

const char *ob_remedy_for_op(const char *op) {
  for (size_t i = 0; i < OB_COUNT(by_op); i++)
    if (ob_names_include(by_op[i].key, op)) return by_op[i].text;
  return "replace it with ops that the backend takes, or move it to either end of the model";
}

const char *ob_remedy_for_words(const char *op, const char *words) {
  for (size_t i = 0; i < OB_COUNT(by_words); i++)
    if (strcasestr(words, by_words[i].key)) return by_words[i].text;
  return ob_remedy_for_op(op);
}
