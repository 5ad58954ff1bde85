// New nodes as ONNX ops, and attributes under ONNX's names.
#include <string.h>

#include "formats/edit_state.h"
#include "formats/onnx/reader.h"

// Ops whose inputs are the kind's operands, from this op set on.
static const struct plain_op {
  const char *kind, *op;
  int64_t opset;
} plain_ops[] = {
    {"identity", "Identity", 1}, {"add", "Add", 7},
    {"sub", "Sub", 7},           {"mul", "Mul", 7},
    {"div", "Div", 7},           {"maximum", "Max", 8},
    {"minimum", "Min", 8},       {"relu", "Relu", 6},
    {"reshape", "Reshape", 5},   {"concatenation", "Concat", 4},
};

static int64_t own_opset(const ob_model *model) {
  size_t count;
  const ob_version *versions = ob_model_versions(model, &count);
  for (size_t i = 0; i < count; i++)
    if (strcmp(versions[i].name, "opset") == 0) return versions[i].number;
  return 1;
}

ob_error *ob_onnx_raise(ob_edit *edit, const ob_draft *draft) {
  for (const struct plain_op *row = plain_ops; row < plain_ops + OB_COUNT(plain_ops); row++) {
    if (strcmp(row->kind, draft->kind) != 0 || own_opset(edit->model) < row->opset) continue;
    ob_edit_emit(edit, &(ob_edit_op){0, draft->inputs, draft->input_count, draft->outputs,
                                     draft->output_count, draft->attributes, draft->attribute_count,
                                     row->op});
    return NULL;
  }
  return ob_fail(OB_ERROR_UNSUPPORTED, "no op of the model's op set is known for %s", draft->kind);
}

ob_attribute ob_onnx_raise_attribute(const ob_node *node, ob_attribute attribute) {
  static const char *const names[][2] = {{"groups", "group"},
                                         {"window", "kernel_shape"},
                                         {"keep_dims", "keepdims"},
                                         {"stated_axis", "axis"},
                                         {"padding", "auto_pad"}};
  static const char *const paddings[][2] = {{"explicit", "NOTSET"},
                                            {"valid", "VALID"},
                                            {"same", "SAME_UPPER"},
                                            {"same_lower", "SAME_LOWER"}};
  if (strcmp(attribute.name, "block_size") == 0 && strstr(node->kind, "space"))
    attribute.name = "blocksize";
  for (size_t i = 0; i < OB_COUNT(names); i++)
    if (strcmp(attribute.name, names[i][0]) == 0) attribute.name = names[i][1];
  for (size_t i = 0; strcmp(attribute.name, "auto_pad") == 0 && i < OB_COUNT(paddings); i++)
    if (strcmp(attribute.text, paddings[i][0]) == 0) attribute.text = paddings[i][1];
  return attribute;
}
