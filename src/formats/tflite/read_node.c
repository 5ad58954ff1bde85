// Lowers ops to nodes, as docs/ops.md describes.
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "formats/tflite/flexbuffer.h"
#include "formats/tflite/tflite.h"

// Sets a custom op's attributes; false if its options can't be read.
typedef bool options_reader(ob_arena *arena, ob_bytes options, ob_node *node);

static bool read_flex_map(ob_arena *arena, ob_bytes options, ob_node *node) {
  ob_attribute *attributes = NULL;
  size_t count = 0;
  if (options.size && !ob_flex_attributes(arena, options, &attributes, &count)) return false;
  node->attributes = attributes;
  node->attribute_count = count;
  return true;
}

// MediaPipe's ops store a C struct that starts with these fields.
static bool read_window_struct(ob_arena *arena, ob_bytes options, ob_node *node) {
  enum { SAME = 1, VALID };
  struct {
    int32_t padding, stride_width, stride_height;
  } stored;
  if (options.size < sizeof stored) return false;
  memcpy(&stored, options.data, sizeof stored);
  if (stored.padding != SAME && stored.padding != VALID) return false;
  int64_t strides[] = {stored.stride_height, stored.stride_width};
  ob_attribute attributes[] = {
      {"padding", OB_ATTRIBUTE_TEXT, .text = stored.padding == SAME ? "same" : "valid"},
      {"strides", OB_ATTRIBUTE_INTEGERS, ob_arena_copy(arena, strides, sizeof strides), 2},
      {"activation", OB_ATTRIBUTE_TEXT, .text = "none"},
  };
  node->attributes = ob_arena_copy(arena, attributes, sizeof attributes);
  node->attribute_count = OB_COUNT(attributes);
  return true;
}

// In those of its pools, the window's size and an activation follow.
static bool read_pool_struct(ob_arena *arena, ob_bytes options, ob_node *node) {
  struct {
    int32_t window_struct[3], width, height, activation;
  } stored;
  if (options.size < sizeof stored) return false;
  memcpy(&stored, options.data, sizeof stored);
  if (stored.activation || !read_window_struct(arena, options, node)) return false;
  int64_t window[] = {stored.height, stored.width};
  ob_attribute *attributes = OB_NEW(arena, ob_attribute, node->attribute_count + 1);
  memcpy(attributes, node->attributes, node->attribute_count * sizeof *attributes);
  attributes[node->attribute_count++] = (ob_attribute){
      "window", OB_ATTRIBUTE_INTEGERS, ob_arena_copy(arena, window, sizeof window), 2};
  node->attributes = attributes;
  return true;
}

typedef struct ob_tflite_lowering {
  const char *op;
  const char *kind;     // NULL for a builtin's own name
  size_t operand_count; // 0 if the operands keep their order
  size_t operands[4];   // where each is in the file
  bool updates_state;
  options_reader *read_options; // NULL unless it is a custom op that has a kind
} lowering;

static const lowering builtin_lowerings[] = {
    {"TRANSPOSE_CONV", NULL, 4, {2, 1, 3, 0}},
    {"CONV_3D_TRANSPOSE", NULL, 4, {2, 1, 3, 0}},
    {"SPLIT", NULL, 2, {1, 0}},
    {"PADV2", "pad"},
    {"SVDF", .updates_state = true},
    {"RNN", .updates_state = true},
    {"LSTM", .updates_state = true},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", .updates_state = true},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", .updates_state = true},
    {"BIDIRECTIONAL_SEQUENCE_RNN", .updates_state = true},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", .updates_state = true},
    {NULL},
};

static const lowering custom_lowerings[] = {
    {"Convolution2DTransposeBias",
     "transpose_conv",
     4,
     {0, 1, 2, 3},
     .read_options = read_window_struct},
    {"MaxPoolingWithArgmax2D", "max_pool_with_winners", .read_options = read_pool_struct},
    {"MaxUnpooling2D", "max_unpool", .read_options = read_pool_struct},
    {"TFLite_Detection_PostProcess", "detection_postprocess", .read_options = read_flex_map},
    {"CIRCULAR_BUFFER", "circular_buffer", .read_options = read_flex_map},
    {NULL, "", .updates_state = true},
};

// Each table ends with the row for all other ops.
static const lowering *find_lowering(const lowering *row, const char *op) {
  while (row->op && strcmp(row->op, op) != 0) row++;
  return row;
}

// Old files have only the byte; new ones cap it at 127, and have the full code beside it.
int64_t ob_tflite_builtin_code(ob_flat_table opcode) {
  int64_t old = ob_flat_integer(opcode, TFL_OPCODE_OLD_BUILTIN, OB_INT8, 0);
  int64_t code = ob_flat_integer(opcode, TFL_OPCODE_BUILTIN, OB_INT32, 0);
  return code > old ? code : old;
}

ob_tflite_opcode ob_tflite_read_opcode(ob_arena *arena, ob_flat_table opcode) {
  int64_t code = ob_tflite_builtin_code(opcode);
  if (code == TFL_BUILTIN_CUSTOM) {
    const char *op = ob_flat_string(opcode, TFL_OPCODE_CUSTOM);
    const lowering *row = find_lowering(custom_lowerings, op);
    return (ob_tflite_opcode){*op ? op : "CUSTOM", row->kind, row};
  }
  if ((uint64_t)code >= ob_tflite_builtins.count)
    return (ob_tflite_opcode){ob_arena_format(arena, "BUILTIN_%" PRId64, code), "",
                              find_lowering(custom_lowerings, "")};
  const char *op = ob_tflite_builtins.names[code];
  const lowering *row = find_lowering(builtin_lowerings, op);
  char *kind = ob_arena_format(arena, "%s", row->kind ? row->kind : op);
  for (char *letter = kind; *letter; letter++) *letter = (char)tolower(*letter);
  return (ob_tflite_opcode){op, kind, row};
}

static void reorder_operands(ob_arena *arena, const lowering *row, ob_node *node) {
  int32_t *inputs = OB_NEW(arena, int32_t, row->operand_count);
  for (size_t i = 0; i < row->operand_count; i++)
    inputs[i] = row->operands[i] < node->input_count ? node->inputs[row->operands[i]] : OB_ABSENT;
  node->inputs = inputs;
  node->input_count = row->operand_count;
}

int32_t ob_tflite_builtin_named(const char *op) {
  for (size_t code = 0; code < ob_tflite_builtins.count; code++)
    if (strcmp(ob_tflite_builtins.names[code], op) == 0) return (int32_t)code;
  return -1;
}

const int32_t *ob_tflite_file_inputs(const char *op, const int32_t *operands, size_t *count,
                                     ob_arena *arena) {
  const lowering *row = find_lowering(builtin_lowerings, op);
  if (!row->op) row = find_lowering(custom_lowerings, op);
  if (!row->operand_count) return operands;
  int32_t *inputs = OB_NEW(arena, int32_t, row->operand_count);
  for (size_t i = 0; i < row->operand_count; i++)
    inputs[row->operands[i]] = i < *count ? operands[i] : OB_ABSENT;
  *count = row->operand_count;
  while (*count && inputs[*count - 1] == OB_ABSENT) --*count;
  return inputs;
}

static void append_state_outputs(ob_arena *arena, const ob_graph *graph, ob_node *node) {
  int32_t *outputs = OB_NEW(arena, int32_t, node->output_count + node->input_count);
  memcpy(outputs, node->outputs, node->output_count * sizeof *outputs);
  node->outputs = outputs;
  for (size_t i = 0; i < node->input_count; i++)
    if (node->inputs[i] != OB_ABSENT && graph->tensors[node->inputs[i]].is_state)
      outputs[node->output_count++] = node->inputs[i];
}

ob_error *ob_tflite_read_node(ob_tflite_reader *reader, ob_flat_table op, const ob_graph *graph,
                              ob_node *out_node) {
  size_t index = (size_t)ob_flat_integer(op, TFL_OP_OPCODE, OB_UINT32, 0);
  if (index >= reader->opcode_count)
    return ob_fail(OB_ERROR_DATA, "it has op code %zu, but there are %zu", index,
                   reader->opcode_count);
  const ob_tflite_opcode *opcode = &reader->opcodes[index];
  const lowering *row = opcode->lowering;
  if (!ob_flat_charge(&reader->file, strlen(opcode->op))) return ob_flat_error(&reader->file);
  ob_node node = {opcode->kind, opcode->op, .version = opcode->version};
  OB_TRY(ob_tflite_read_indices(reader, op, TFL_OP_INPUTS, graph->tensor_count, true, &node.inputs,
                                &node.input_count));
  OB_TRY(ob_tflite_read_indices(reader, op, TFL_OP_OUTPUTS, graph->tensor_count, false,
                                &node.outputs, &node.output_count));
  OB_TRY(ob_tflite_read_options(reader, op, opcode->builtin, graph, &node));
  ob_bytes options = ob_tflite_payload(op, TFL_OP_CUSTOM_OPTIONS, TFL_OP_OUTSIDE_OFFSET);
  if (row->read_options) ob_flat_charge(&reader->file, options.size);
  // With options that we can't read it is just another custom op, which nobody should guess at.
  if (row->read_options && !row->read_options(reader->arena, options, &node)) node.kind = "";
  if (row->operand_count && *node.kind) reorder_operands(reader->arena, row, &node);
  if (row->updates_state) append_state_outputs(reader->arena, graph, &node);
  *out_node = node;
  return NULL;
}
