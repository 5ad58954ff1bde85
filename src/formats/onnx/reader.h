// What the parts of the ONNX reader share, and what they leave for rewrites.
#pragma once

#include <jansson.h>

#include "formats/format.h"
#include "formats/onnx/message.h"

// Where the file speaks of one tensor.
typedef struct ob_onnx_source {
  Onnx__TensorProto *initializer;
  Onnx__SparseTensorProto *sparse_initializer;
  Onnx__ValueInfoProto *as_input, *as_inner; // its entries in those lists of the graph
  Onnx__TypeProto *type;                     // from any list
  int32_t producer;                          // or OB_ABSENT
  bool is_type_guessed;                      // it comes from an op that we don't know
} ob_onnx_source;

// ob_model_file's `parsed`.
typedef struct ob_onnx_parsed {
  Onnx__ModelProto *proto;
  Onnx__NodeProto **nodes;       // of the first graph, in execution order
  const ob_onnx_source *sources; // by tensor of the first graph
} ob_onnx_parsed;

typedef struct ob_onnx_reader {
  ob_model_file *file; // NULL for a file of one tensor
  ob_arena *arena;
  ob_onnx_parsed *parsed;
  ob_buffer graphs;   // of ob_graph
  ob_buffer sidecars; // of ob_sidecar
  json_t *sidecar_indices, *function_indices;
  struct ob_onnx_function *functions;
  json_t *inherited;     // the origin's initializers: tensor indices by name
  size_t allowance;      // bytes that may still be allocated for what the file only implies
  size_t expanded_nodes; // in the bodies of functions
} ob_onnx_reader;

// Names to indices. Unlike JSON's, the names may be any bytes.
enum { OB_ONNX_UNNAMED = -2 };
static inline int32_t ob_onnx_find(const json_t *names, const char *name) {
  const json_t *index = json_object_get(names, name);
  return index ? (int32_t)json_integer_value(index) : OB_ONNX_UNNAMED;
}

static inline void ob_onnx_name(json_t *names, const char *name, int32_t index) {
  json_object_set_new_nocheck(names, name, json_integer(index));
}

// read_tensor.c
size_t ob_onnx_allowance(size_t file_size);
OB_MUST_USE ob_error *ob_onnx_spend(ob_onnx_reader *reader, size_t bytes);
// `known` is NULL, or the same values, already read.
OB_MUST_USE ob_error *ob_onnx_read_tensor(ob_onnx_reader *reader, Onnx__TensorProto *proto,
                                          const void *known, ob_tensor *out_tensor);
OB_MUST_USE ob_error *ob_onnx_read_sparse(ob_onnx_reader *reader,
                                          const Onnx__SparseTensorProto *proto,
                                          ob_tensor *out_tensor);
// Sets the type and shape. False if the shape is past our limits, and so left out.
bool ob_onnx_read_type(const Onnx__TypeProto *type, ob_tensor *tensor);
bool ob_onnx_is_typed(const Onnx__TypeProto *type);
const Onnx__TensorShapeProto *ob_onnx_stated_shape(const Onnx__TypeProto *type); // or NULL

// external.c: the bytes of a tensor whose data is in another file, which becomes a sidecar.
OB_MUST_USE ob_error *ob_onnx_read_external(ob_onnx_reader *reader, const Onnx__TensorProto *proto,
                                            ob_bytes *out_bytes);

// read_attribute.c
Onnx__AttributeProto__AttributeType ob_onnx_attribute_type(const Onnx__AttributeProto *proto);
// Leaves the name NULL for what is no value, such as a type.
OB_MUST_USE ob_error *ob_onnx_read_attribute(ob_onnx_reader *reader, const char *name,
                                             const Onnx__AttributeProto *proto,
                                             ob_attribute *out_attribute);
// Gives a Constant node's output its type, shape and data.
OB_MUST_USE ob_error *ob_onnx_read_constant(ob_onnx_reader *reader, const ob_node *node,
                                            ob_tensor *tensor);

// order.c
// Adds the names that a node's subgraphs read from outside to the keys of `captures`.
void ob_onnx_add_captures(const Onnx__NodeProto *node, json_t *captures);
// The nodes in execution order, which is the file's if it can be.
OB_MUST_USE ob_error *ob_onnx_sort(const Onnx__GraphProto *graph, ob_arena *arena,
                                   int32_t **out_order);

// function.c
// The numbers of fields that are newer than our onnx.proto.
enum { NODE_OVERLOAD = 8, FUNCTION_DEFAULTS = 11, FUNCTION_TYPES = 12, FUNCTION_OVERLOAD = 13 };

typedef struct ob_onnx_function {
  const Onnx__FunctionProto *proto;
  size_t size;           // in the file
  Onnx__GraphProto body; // its inputs and outputs have no types
  Onnx__AttributeProto **defaults;
  size_t default_count;
} ob_onnx_function;

OB_MUST_USE ob_error *ob_onnx_read_functions(ob_onnx_reader *reader);
const ob_onnx_function *ob_onnx_function_find(const ob_onnx_reader *reader,
                                              const Onnx__NodeProto *node); // or NULL
const char *ob_onnx_domain(const char *domain);                             // "" for ONNX's own

// One graph while it is being read: the model's, a node's subgraph, or a function at one call.
typedef struct ob_onnx_scope {
  ob_onnx_reader *reader;
  const Onnx__GraphProto *proto;
  int depth;

  // Of an inner graph.
  const struct ob_onnx_scope *outer;
  const ob_node *caller;
  const Onnx__NodeProto *caller_proto;
  size_t capture_count;

  // Within a function, its subgraphs included.
  const ob_onnx_function *function;
  const ob_node *call; // its attributes are what references name

  json_t *names, *stated; // tensor indices; indices into `proto->value_info`, then `output`
  ob_tensor *tensors;
  ob_onnx_source *sources;
  ob_dtype *element_types; // see ob_lowering
  size_t tensor_count;
} ob_onnx_scope;

// read_graph.c. The caller has filled the scope down to `call`.
OB_MUST_USE ob_error *ob_onnx_read_graph(ob_onnx_scope *scope, int32_t *out_index);
// Adds a tensor, with the type that the graph states for it. An empty name is an unnamed result.
OB_MUST_USE ob_error *ob_onnx_add_tensor(ob_onnx_scope *scope, const char *name,
                                         int32_t *out_tensor);

// read_node.c
int64_t ob_onnx_model_opset(const Onnx__ModelProto *model, const char *domain);
OB_MUST_USE ob_error *ob_onnx_read_node(ob_onnx_scope *scope, const Onnx__NodeProto *proto,
                                        ob_node *out_node);

// rewrite.c
ob_error *ob_onnx_rewrite(const ob_model *model, const ob_rewrite *rewrite, ob_patchwork *out_file);

// raise.c
ob_error *ob_onnx_raise(ob_edit *edit, const ob_draft *draft);
// A change to a node's attribute, in the file's terms.
ob_attribute ob_onnx_raise_attribute(const ob_node *node, ob_attribute attribute);

// write_edit.c
ob_error *ob_onnx_write_edit(ob_edit *edit, ob_edit_mode mode, ob_patchwork *out_file);

// compact.c. Writes the packed model again, without what it does not use.
OB_MUST_USE ob_error *ob_onnx_compact(ob_patchwork *file, bool is_anonymous, ob_buffer *out_file);

// tool_files.c
ob_sidecar ob_onnx_tool_file(const ob_model *model, size_t run, bool is_input, size_t port,
                             const ob_array *array, ob_arena *arena);
const char *ob_onnx_tool_commands(const ob_model *model, ob_arena *arena);
