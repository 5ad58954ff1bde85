// Model files of every format: read, cut and rewrite.
#pragma once

#include "graph/graph.h"

// The file is mapped, and stays so until the model is closed.
OB_MUST_USE ob_error *ob_model_open(const char *path, ob_model **out_model);
OB_MUST_USE ob_error *ob_model_from_bytes(ob_bytes bytes, ob_model **out_model); // copies them
void ob_model_close(ob_model *model);                                            // accepts NULL

// Hands over the model's file in pieces, and keeps no mapped page resident for that. Pieces last as
// long as the model. A model that was made from another may share its weights, and then has a size
// in `bytes` but no data.
typedef void ob_byte_sink(void *context, ob_bytes piece);
void ob_model_stream(const ob_model *model, ob_byte_sink *sink, void *context);
// The same for a sidecar's bytes.
void ob_model_stream_part(const ob_model *model, ob_bytes part, ob_byte_sink *sink, void *context);
OB_MUST_USE ob_error *ob_model_save(const ob_model *model, const char *path); // without sidecars

// The name of a dynamic dimension of one of the first graph's tensors, or NULL.
const char *ob_model_dim_name(const ob_model *model, int32_t tensor, int axis);

// The versions of the format and of its op sets that the file declares.
typedef struct ob_version {
  const char *name;
  int64_t number;
} ob_version;

const ob_version *ob_model_versions(const ob_model *model, size_t *out_count);

// Reads a file that holds one tensor (ONNX's .pb) as a constant, which may point into `file`.
OB_MUST_USE ob_error *ob_tensor_file_read(ob_bytes file, ob_arena *arena, ob_tensor *out_tensor);

// The attributes of one of the first graph's nodes, without those that only the reader has added.
const ob_attribute *ob_model_stated_attributes(const ob_model *model, size_t node, ob_arena *arena,
                                               size_t *out_count);

// One run's arrays as the files that the format's own tools read. Names are relative paths, at most
// one folder deep. An output without data is left out.
const ob_sidecar *ob_model_tool_files(const ob_model *model, size_t run, const ob_array *inputs,
                                      const ob_array *outputs, ob_arena *arena, size_t *out_count);
// Commands that give the first run's files to those tools, in their folder: a line each.
const char *ob_model_tool_commands(const ob_model *model, ob_arena *arena);

// Changes to one graph. Indices are the original model's. Everything else is kept, known or not,
// except the weights that a cut doesn't use.
typedef struct ob_rewrite {
  size_t graph;

  // A cut. With `nodes` NULL the graph keeps its nodes, inputs and outputs. Otherwise it has just
  // these nodes, in this order, and just these inputs and outputs.
  const int32_t *nodes;
  size_t node_count;
  const int32_t *inputs;
  size_t input_count;
  const int32_t *outputs;
  size_t output_count;

  // Tensors that become further outputs, in this order, after the others. Each goes through a new
  // copy node; a state tensor is listed directly, and so shows its value after the run.
  const int32_t *exposed;
  size_t exposed_count;

  // NULL, or one entry per tensor of the graph: its real shape in the runs to come, or rank -1
  // where that is not known or depends on the data.
  const ob_shape *shapes;

  // In place of the cut and `exposed` above: several cuts of the graph, side by side in one model.
  // They may overlap, and share nothing but constants. The model's inputs and outputs are the
  // lanes', in order. A lane without `shapes` takes those above. OB_ERROR_UNSUPPORTED if the format
  // has no lanes.
  const struct ob_rewrite *lanes;
  size_t lane_count;
} ob_rewrite;

// Makes a new model in memory; it is a complete file, but for its sidecars. Inputs and
// outputs keep their order, but tensors and ops may get new indices. The caller closes it.
OB_MUST_USE ob_error *ob_model_rewrite(const ob_model *model, const ob_rewrite *rewrite,
                                       ob_model **out_model);
