// The TFLite schema: the slots of the tables that give a model its structure, and the generated
// lists of ops and their options.
#pragma once

#include "base/error.h"
#include "graph/dtype.h"

enum {
  TFL_MODEL_VERSION,
  TFL_MODEL_OPCODES,
  TFL_MODEL_GRAPHS,
  TFL_MODEL_DESCRIPTION,
  TFL_MODEL_BUFFERS,
  TFL_MODEL_METADATA_BUFFERS,
  TFL_MODEL_METADATA,
  TFL_MODEL_SIGNATURES,
};
enum { TFL_GRAPH_TENSORS, TFL_GRAPH_INPUTS, TFL_GRAPH_OUTPUTS, TFL_GRAPH_OPS, TFL_GRAPH_NAME };
enum {
  TFL_TENSOR_SHAPE,
  TFL_TENSOR_TYPE,
  TFL_TENSOR_BUFFER,
  TFL_TENSOR_NAME,
  TFL_TENSOR_QUANT,
  TFL_TENSOR_IS_VARIABLE,
  TFL_TENSOR_SPARSITY,
  TFL_TENSOR_SIGNATURE,
  TFL_TENSOR_HAS_RANK,
  TFL_TENSOR_VARIANTS,
  TFL_TENSOR_EXTERNAL_BUFFER,
};
enum {
  TFL_OP_OPCODE,
  TFL_OP_INPUTS,
  TFL_OP_OUTPUTS,
  TFL_OP_OPTIONS_TYPE,
  TFL_OP_OPTIONS,
  TFL_OP_CUSTOM_OPTIONS,
  TFL_OP_CUSTOM_FORMAT,
  TFL_OP_MUTATED_INPUTS,
  TFL_OP_INTERMEDIATES,
  TFL_OP_OUTSIDE_OFFSET,
  TFL_OP_OUTSIDE_SIZE,
  TFL_OP_OPTIONS_2_TYPE,
  TFL_OP_OPTIONS_2,
};
enum { TFL_OPCODE_OLD_BUILTIN, TFL_OPCODE_CUSTOM, TFL_OPCODE_VERSION, TFL_OPCODE_BUILTIN };
enum { TFL_BUFFER_DATA, TFL_BUFFER_OUTSIDE_OFFSET, TFL_BUFFER_OUTSIDE_SIZE };
enum { TFL_METADATA_NAME, TFL_METADATA_BUFFER };
enum { TFL_SIGNATURE_INPUTS, TFL_SIGNATURE_OUTPUTS, TFL_SIGNATURE_KEY, TFL_SIGNATURE_GRAPH = 4 };
enum { TFL_PORT_NAME, TFL_PORT_TENSOR };
enum {
  TFL_QUANT_SCALES = 2,
  TFL_QUANT_ZERO_POINTS,
  TFL_QUANT_DETAILS_TYPE,
  TFL_QUANT_DETAILS,
  TFL_QUANT_AXIS,
};
enum { TFL_DETAILS_NONE, TFL_DETAILS_CUSTOM, TFL_DETAILS_BLOCKWISE, TFL_DETAILS_MULTI_AXIS };
enum { TFL_BLOCKS_SCALES, TFL_BLOCKS_ZERO_POINTS, TFL_BLOCKS_SIZE, TFL_BLOCKS_SHAPE };
enum { TFL_SPARSITY_ORDER, TFL_SPARSITY_BLOCK_MAP, TFL_SPARSITY_LEVELS };
enum {
  TFL_LEVEL_IS_SPARSE,
  TFL_LEVEL_DENSE_SIZE,
  TFL_LEVEL_SEGMENTS_TYPE,
  TFL_LEVEL_SEGMENTS,
  TFL_LEVEL_INDICES_TYPE,
  TFL_LEVEL_INDICES,
};

static inline ob_dtype ob_tflite_sparse_index_type(int64_t code) {
  return code == 1 ? OB_INT32 : code == 2 ? OB_UINT16 : OB_UINT8;
}

enum { TFL_TYPE_FLOAT32 = 0, TFL_TYPE_INT32 = 2 };
enum {
  TFL_BUILTIN_RESHAPE = 22,
  TFL_BUILTIN_CUSTOM = 32,
  TFL_BUILTIN_MAXIMUM = 55,
  TFL_BUILTIN_SHAPE = 77
};

typedef struct ob_tflite_names {
  const char *const *names; // indexed by value
  size_t count;
} ob_tflite_names;

typedef struct ob_tflite_field {
  const char *name;
  int slot;
  ob_dtype dtype; // OB_OPAQUE for a string
  double fallback;
  bool is_list;
  ob_tflite_names values; // of an enumeration
} ob_tflite_field;

typedef struct ob_tflite_options {
  const ob_tflite_field *fields; // NULL, or ending with a NULL name
} ob_tflite_options;

extern const ob_tflite_names ob_tflite_builtins;

// The two unions of option tables, indexed by their type byte.
extern const ob_tflite_options ob_tflite_options_1[UINT8_MAX + 1];
extern const ob_tflite_options ob_tflite_options_2[UINT8_MAX + 1];
// By builtin: its entry in one of those, or NULL if it has no options or we don't know which.
extern const ob_tflite_options *const ob_tflite_own_options[];
