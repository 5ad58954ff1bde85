// The format-neutral model: graphs of nodes over tensors. A reader in `formats` builds and checks
// it (every index is in range, nodes are in execution order), and nothing changes it afterwards.
#pragma once

#include "graph/quant.h"

enum { OB_ABSENT = -1 }; // an optional operand that is left out

typedef struct ob_tensor {
  const char *name; // never NULL; may be empty, and need not be unique
  ob_dtype dtype;
  ob_shape shape;     // as stored; inner shapes can be stale when the graph has dynamic ones
  ob_shape signature; // the same, with -1 for each dynamic dimension
  ob_quant quant;
  int bits;               // not 0 if the file packs it narrower than `dtype`, as int4 is
  const void *data;       // a constant's values: dense, unpacked and aligned. Otherwise NULL
  bool is_state;          // keeps its value between runs; starts as the stored form of real 0
  bool is_shapeless;      // the file states no shape, not even a rank
  bool is_unnamed_result; // an optional result that the file leaves out, so no backend gives it
} ob_tensor;

typedef enum ob_attribute_type {
  OB_ATTRIBUTE_INTEGERS, // a single number or a bool is a list of one
  OB_ATTRIBUTE_REAL,
  OB_ATTRIBUTE_TEXT, // an enumeration is its lower-case name
  OB_ATTRIBUTE_REALS,
  OB_ATTRIBUTE_TEXTS,
  OB_ATTRIBUTE_TENSOR,
} ob_attribute_type;

typedef struct ob_attribute {
  const char *name;
  ob_attribute_type type;
  const int64_t *integers;
  size_t count;
  double real;
  const char *text;
  const double *reals; // these two have `count` entries
  const char *const *texts;
  const ob_tensor *tensor; // a constant
} ob_attribute;

// Where one operand of a kind comes from, if a file does not list the operands as the kind takes
// them. Positions are among the node's inputs; one that is OB_ABSENT or past the end names nothing.
typedef struct ob_link {
  int input;                 // unused in a result's link
  const ob_tensor *constant; // in place of an input: what the file states as an attribute

  // The inputs that hold the operand's quantisation. With neither, it is the tensor's own.
  int scale, zero_point; // 1 and 0 if only the other is there
  int axis;              // that has a parameter per index or block; negative counts from the end
  int64_t block_size;    // if not 0, this many neighbours along `axis` share their parameters
  bool takes_negative_scales;
} ob_link;

// A node that updates state tensors has them among its inputs, and again, in the same order,
// after its real outputs. So every node is a pure function from inputs to outputs, except those
// that use variables through a resource handle.
typedef struct ob_node {
  const char *kind;      // the neutral operation (docs/ops.md); "" if it has none
  const char *op;        // as the format spells it, for reports
  const int32_t *inputs; // tensor indices or OB_ABSENT
  size_t input_count;
  const int32_t *outputs;
  size_t output_count;
  const ob_attribute *attributes;
  size_t attribute_count;
  const int32_t *callees; // the graphs that it runs; they never lead back to its own
  size_t callee_count;
  const char *name; // the file's own, or NULL

  // See oracle/binding.h. With `operands` NULL, the inputs are the operands.
  const ob_link *operands;
  size_t operand_count;
  const ob_link *results; // NULL, or one per output

  int version; // of the op, as the file states it; 0 if it states none
} ob_node;

typedef struct ob_graph {
  const char *name;
  const ob_tensor *tensors;
  size_t tensor_count;
  const ob_node *nodes; // in the file's order, if that is an order of execution
  size_t node_count;
  const int32_t *inputs;
  size_t input_count;
  const int32_t *outputs;
  size_t output_count;
  const int32_t *file_indices; // per node, if the file does not list them in this order; else NULL
} ob_graph;

typedef struct ob_port {
  const char *name;
  int32_t tensor;
} ob_port;

// A named entry point, with its own names for a graph's inputs and outputs.
typedef struct ob_signature {
  const char *name;
  size_t graph;
  const ob_port *inputs;
  size_t input_count;
  const ob_port *outputs;
  size_t output_count;
} ob_signature;

typedef struct ob_metadata {
  const char *name;
  ob_bytes value;
} ob_metadata;

// Another file that a model's bytes refer to, such as external weights.
typedef struct ob_sidecar {
  const char *name; // a relative path that stays inside the model's folder
  ob_bytes bytes;
} ob_sidecar;

typedef struct ob_model {
  const char *format;       // "tflite" or "onnx"
  const char *description;  // the producer's own words, or ""
  const char *index_prefix; // tools name tensor 7 "<prefix>7"; NULL if the format has no indices
  ob_bytes bytes;           // the whole file
  const ob_graph *graphs;   // at least one; the first is the default entry
  size_t graph_count;
  const ob_signature *signatures;
  size_t signature_count;
  const ob_metadata *metadata;
  size_t metadata_count;
  const char *folder; // holds the sidecars, of a rewritten model too; NULL if it has none
  const ob_sidecar *sidecars;
  size_t sidecar_count;
} ob_model;

// An attribute's value, or `fallback` if the node lacks it.
const ob_attribute *ob_node_attribute(const ob_node *node, const char *name);
int64_t ob_node_integer(const ob_node *node, const char *name, int64_t fallback);
int64_t ob_node_integer_at(const ob_node *node, const char *name, size_t index, int64_t fallback);
double ob_node_real(const ob_node *node, const char *name, double fallback);
const char *ob_node_text(const ob_node *node, const char *name, const char *fallback);

// The tensor that an operand of the node's kind is read from, or OB_ABSENT.
int32_t ob_operand_tensor(const ob_node *node, size_t operand);
size_t ob_operand_count(const ob_node *node);
int32_t ob_node_input(const ob_node *node, int position); // OB_ABSENT if there is none

// Per tensor: the node that writes it, or OB_ABSENT. State tensors have none.
int32_t *ob_tensor_producers(const ob_graph *graph, ob_arena *arena);

bool ob_tensor_is_dynamic(const ob_tensor *tensor);
ob_array ob_tensor_array(const ob_tensor *tensor); // NULL data unless it is a constant

// The first signature that enters a graph, or NULL.
const ob_signature *ob_model_signature(const ob_model *model, size_t graph);

// The graph that a signature enters; with NULL, the first.
OB_MUST_USE ob_error *ob_model_pick_graph(const ob_model *model, const char *signature,
                                          size_t *out_graph);

// A tensor's name in a signature, or NULL. `signature` may be NULL.
const char *ob_signature_port_name(const ob_signature *signature, int32_t tensor);

// Whether a run can depend on earlier ones, through state tensors or variables.
bool ob_model_has_state(const ob_model *model);
