// A model can state an integer op as a float one between dequantize and quantize nodes. Runtimes
// fold such a group into one integer kernel, so where its inner tensors are not seen, so does the
// judge. Its rules and the defect hypotheses then apply as to any integer op.
#pragma once

#include "analysis/unit.h"

typedef struct ob_fold {
  const ob_node *node;  // replaces the group's last node; NULL if no group ends there
  int32_t op;           // the node in the middle
  const int32_t *inner; // the tensors that are folded away
  size_t inner_count;
} ob_fold;

// One entry per node, or NULL if the graph has no group. `inputs` are one sample's: a group is
// folded only if the oracle's integer op gives what the group does on them.
const ob_fold *ob_folds_find(const ob_model *model, size_t graph, const ob_array *inputs,
                             ob_arena *arena);

// The model with every group folded that has no captured inner tensor. Indices stay the same.
const ob_model *ob_folds_apply(const ob_fold *folds, const ob_model *model, size_t graph,
                               const bool *captured, ob_arena *arena);

// Whether a node quantises or dequantises by parameters that are among its own inputs.
bool ob_node_encodes(const ob_node *node);
bool ob_node_decodes(const ob_node *node);
