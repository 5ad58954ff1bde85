// Model files of every format: read, cut and rewrite.
#pragma once

#include "graph/graph.h"

// The file is mapped, and stays so until the model is closed.
OB_MUST_USE ob_error *ob_model_open(const char *path, ob_model **out_model);
OB_MUST_USE ob_error *ob_model_from_bytes(ob_bytes bytes, ob_model **out_model); // copies them
void ob_model_close(ob_model *model);                                            // accepts NULL

// Changes to one graph. Indices are the original model's. Everything else is kept, known or not.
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
} ob_rewrite;

// Makes a new model in memory; its `bytes` are a complete file. The caller closes it.
OB_MUST_USE ob_error *ob_model_rewrite(const ob_model *model, const ob_rewrite *rewrite,
                                       ob_model **out_model);
