// New nodes as ONNX ops, and attributes under ONNX's names.
#include <string.h>

#include "formats/edit_state.h"
#include "formats/onnx/edit.h"

enum { MOST_INPUTS = 5 };

// A new op, on its way from the kind's operands to ONNX's inputs and attributes.
typedef struct raising {
  ob_edit *edit;
  int64_t opset;
  int32_t *inputs; // with room for MOST_INPUTS
  size_t input_count;
  ob_attribute *attributes; // with room for two more
  size_t attribute_count;
  int32_t result;
} raising;

// False unless the operand is a constant.
static bool read_list(const raising *op, size_t operand, const char *name, ob_attribute *out_list) {
  if (operand >= op->input_count) return false;
  ob_array values = ob_tensor_array(ob_edit_tensor(op->edit, op->inputs[operand]));
  if (!values.data) return false;
  int64_t *list = OB_NEW(ob_edit_arena(op->edit), int64_t, ob_array_count(&values));
  for (size_t i = 0; i < ob_array_count(&values); i++) list[i] = ob_array_integer(&values, i);
  *out_list = (ob_attribute){name, OB_ATTRIBUTE_INTEGERS, list, ob_array_count(&values)};
  return true;
}

// As an input from op set `since` on, and as an attribute before.
static void put_list(raising *op, size_t position, int64_t since, const ob_attribute *list) {
  if (op->opset < since) {
    op->attributes[op->attribute_count++] = *list;
    op->input_count = 1;
    return;
  }
  ob_array values = {OB_INT64, {1, {(int64_t)list->count}}, (void *)list->integers};
  op->inputs[position] = ob_edit_add_constant(op->edit, list->name, &values);
  if (op->input_count <= position) op->input_count = position + 1;
}

static bool raise_sizes(raising *op, int64_t since) {
  ob_attribute list;
  if (read_list(op, 1, "sizes", &list)) put_list(op, 1, since, &list);
  return true;
}

static bool raise_reduction(raising *op, int64_t since) {
  ob_attribute axes;
  if (!read_list(op, 1, "axes", &axes)) return false;
  for (size_t i = 0; i < op->attribute_count; i++)
    if (strcmp(op->attributes[i].name, "keep_dims") == 0) op->attributes[i].name = "keepdims";
  put_list(op, 1, since, &axes);
  return true;
}

static bool raise_slice(raising *op, int64_t since) {
  ob_attribute starts, ends, steps;
  if (!read_list(op, 1, "starts", &starts) || !read_list(op, 2, "ends", &ends) ||
      !read_list(op, 3, "steps", &steps))
    return false;
  for (size_t a = 0; a < op->attribute_count; a++) {
    if (strcmp(op->attributes[a].name, "end_mask") != 0) return false;
    for (size_t i = 0; i < ends.count; i++)
      if (op->attributes[a].integers[0] >> i & 1) ((int64_t *)ends.integers)[i] = INT64_MAX;
  }
  op->attribute_count = 0;
  put_list(op, 1, since, &starts);
  put_list(op, 2, since, &ends);
  for (size_t i = 0; op->opset < since && i < steps.count; i++)
    if (steps.integers[i] != 1) return false;
  if (op->opset < since) return true;
  op->inputs[3] = OB_ABSENT;
  put_list(op, 4, since, &steps);
  return true;
}

static bool raise_pad(raising *op, int64_t since) {
  ob_attribute pads;
  if (!read_list(op, 1, "pads", &pads)) return false;
  int64_t *sides = OB_NEW(ob_edit_arena(op->edit), int64_t, pads.count);
  for (size_t i = 0; i < pads.count; i++)
    sides[i % 2 * (pads.count / 2) + i / 2] = pads.integers[i];
  pads.integers = sides;
  if (op->opset < since && op->input_count > 2) {
    ob_array value = ob_tensor_array(ob_edit_tensor(op->edit, op->inputs[2]));
    if (!value.data) return false;
    op->attributes[op->attribute_count++] =
        (ob_attribute){"value", OB_ATTRIBUTE_REAL, .real = ob_array_real(&value, 0)};
  }
  put_list(op, 1, since, &pads);
  return true;
}

static bool raise_cast(raising *op, int64_t since) {
  const ob_tensor *result = ob_edit_tensor(op->edit, op->result);
  int64_t *code = OB_NEW(ob_edit_arena(op->edit), int64_t, 1);
  *code = ob_onnx_type_code(result->dtype, result->bits);
  op->attributes[op->attribute_count++] = (ob_attribute){"to", OB_ATTRIBUTE_INTEGERS, code, 1};
  return op->opset >= since;
}

static const struct new_op {
  const char *kind, *op;
  int64_t opset;                             // the first that has it
  bool (*raise)(raising *op, int64_t since); // NULL if the inputs are the kind's operands
  int64_t since;                             // the first that takes its lists as inputs
} new_ops[] = {
    {"identity", "Identity", 1},
    {"add", "Add", 7},
    {"sub", "Sub", 7},
    {"mul", "Mul", 7},
    {"div", "Div", 7},
    {"pow", "Pow", 7},
    {"maximum", "Max", 6},
    {"minimum", "Min", 8},
    {"relu", "Relu", 6},
    {"neg", "Neg", 6},
    {"sqrt", "Sqrt", 6},
    {"abs", "Abs", 6},
    {"floor", "Floor", 6},
    {"sign", "Sign", 9},
    {"exp", "Exp", 6},
    {"log", "Log", 6},
    {"concatenation", "Concat", 4},
    {"cast", "Cast", 6, raise_cast},
    {"reshape", "Reshape", 5, raise_sizes},
    {"tile", "Tile", 6, raise_sizes},
    {"strided_slice", "Slice", 1, raise_slice, 10},
    {"pad", "Pad", 2, raise_pad, 11},
    {"sum", "ReduceSum", 1, raise_reduction, 13},
    {"mean", "ReduceMean", 1, raise_reduction, 18},
    {"reduce_max", "ReduceMax", 1, raise_reduction, 18},
};

ob_error *ob_onnx_raise(ob_edit *edit, const ob_draft *draft) {
  ob_arena *arena = ob_edit_arena(edit);
  const ob_onnx_parsed *parsed = ob_model_file_of(edit->model)->parsed;
  raising op = {edit,
                ob_onnx_model_opset(parsed->proto, ""),
                OB_NEW(arena, int32_t, draft->input_count + MOST_INPUTS),
                draft->input_count,
                OB_NEW(arena, ob_attribute, draft->attribute_count + 2),
                draft->attribute_count,
                draft->outputs[0]};
  for (size_t i = 0; i < op.input_count; i++) op.inputs[i] = draft->inputs[i];
  for (size_t i = 0; i < op.attribute_count; i++) op.attributes[i] = draft->attributes[i];
  for (const struct new_op *row = new_ops; row < new_ops + OB_COUNT(new_ops); row++) {
    if (strcmp(row->kind, draft->kind) != 0 || op.opset < row->opset) continue;
    if (row->raise && !row->raise(&op, row->since)) break;
    ob_edit_emit(edit,
                 &(ob_edit_op){0, op.inputs, op.input_count, draft->outputs, draft->output_count,
                               op.attributes, op.attribute_count, row->op});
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
