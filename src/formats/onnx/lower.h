// Lowering one ONNX node to a kind of the oracle (docs/ops.md). Each family of ops has a table.
#pragma once

#include "graph/graph.h"

// The reader hands over a node that has the file's inputs, outputs, attributes and callees, its
// row's kind, and outputs of its first input's type unless the file states theirs.
//  - Attributes keep their ONNX names. Text keeps its letter case.
//  - Shapes of inner tensors are mostly unknown here; only types are sure.
//  - Trailing optional inputs and outputs that are left out are not listed.
//  - Callees are in the order of their attributes' names, but If's are then and else. What they
//    read from outside are the node's last `capture_count` inputs, and the last inputs of each.
typedef struct ob_lowering {
  ob_arena *arena;
  ob_node *node;
  int64_t opset;           // of the node's domain
  ob_tensor *tensors;      // of the node's graph
  ob_dtype *element_types; // by tensor: of a sequence's elements; opaque if that is not known
  const ob_graph *graphs;  // of the model; the callees are complete
  size_t capture_count;
  const void *data; // the row's
} ob_lowering;

typedef struct ob_onnx_op {
  const char *name; // "Conv"; with its domain if that is not ONNX's own: "com.microsoft:Gelu"
  const char *kind;
  // May be NULL. It sets the outputs' types, and may set another kind. A form that the oracle lacks
  // is no error: its kind becomes "".
  void (*lower)(ob_lowering *lowering);
  const void *data;
} ob_onnx_op;

// A row without a name ends a table.
extern const ob_onnx_op ob_onnx_linear_ops[], ob_onnx_pointwise_ops[], ob_onnx_movement_ops[],
    ob_onnx_sequence_ops[], ob_onnx_transformer_ops[], ob_onnx_uncomputed_ops[];

const ob_onnx_op *ob_onnx_op_find(const char *name); // NULL if there is none

// The numbers of the element types that attributes have as defaults.
enum { OB_ONNX_FLOAT = 1, OB_ONNX_UINT8 = 2, OB_ONNX_DOUBLE = 11 };

// An element type by its number in the file. `out_bits` is as ob_tensor's, and may be NULL.
ob_dtype ob_onnx_dtype(int64_t code, int *out_bits);

const ob_tensor *ob_lower_input(const ob_lowering *lowering, int position); // NULL if absent
ob_dtype ob_lower_element_type(const ob_lowering *lowering, int position);

// These do nothing if the node has no such output.
void ob_lower_set_type(ob_lowering *lowering, size_t output, ob_dtype dtype);
void ob_lower_set_type_code(ob_lowering *lowering, size_t output, int64_t code);
void ob_lower_set_type_like(ob_lowering *lowering, size_t output, int input);
void ob_lower_typed(ob_lowering *lowering); // the first has the type `dtype`, if that is stated

// A new attribute replaces one of the same name.
void ob_lower_set(ob_lowering *lowering, ob_attribute attribute);
void ob_lower_set_integer(ob_lowering *lowering, const char *name, int64_t integer);
void ob_lower_set_integers(ob_lowering *lowering, const char *name, const int64_t *integers,
                           size_t count);
void ob_lower_set_real(ob_lowering *lowering, const char *name, double real);
void ob_lower_set_text(ob_lowering *lowering, const char *name, const char *text);
void ob_lower_rename(ob_lowering *lowering, const char *from, const char *to); // if it is there

// Links, by the positions of the node's inputs.
ob_link ob_link_input(int input); // OB_ABSENT for an operand that is left out
ob_link ob_link_quantized(int input, int scale, int zero_point, int axis);
ob_link ob_link_integers(ob_lowering *lowering, const int64_t *integers, size_t count); // int64
ob_link ob_link_scalar(ob_lowering *lowering, ob_dtype dtype, double value);

void ob_lower_set_operands(ob_lowering *lowering, const ob_link *links, size_t count);
#define OB_LOWER_OPERANDS(lowering, ...)                                                           \
  ob_lower_set_operands((lowering), (const ob_link[]){__VA_ARGS__},                                \
                        sizeof((const ob_link[]){__VA_ARGS__}) / sizeof(ob_link))

// The quantisation of one output: ob_link_quantized(OB_ABSENT, scale, zero_point, axis).
void ob_lower_set_result(ob_lowering *lowering, size_t output, ob_link link);
