// The rewrites. Each keeps the model's meaning, and ends in the tensors that its ops wrote.
#pragma once

#include "analysis/fix/patch.h"

enum { OB_MOST_WAYS = 4 };

typedef struct ob_rewrite_rule {
  const char *name;
  const char *causes;             // those that it is tried first for, with spaces between
  const char *kinds;              // likewise; NULL for any
  bool (*apply)(ob_patch *patch); // false if it does not fit
  const char *ways[OB_MOST_WAYS]; // what it does, for each `variant`
  bool needs_its_cause;
  bool is_for_whole_graph; // it is applied once, and finds its own ops
  // NULL, or whether other inputs could show the defect at a node that no finding names. The first
  // way then rewrites those nodes too.
  bool (*is_at_risk)(const ob_patch *patch);
} ob_rewrite_rule;

extern const ob_rewrite_rule *const ob_rewrite_rules[]; // the least costly first; ends with NULL

// False, with the patch as it was, if the rule does not fit that node.
bool ob_rewrite_apply(const ob_model *model, size_t graph, const ob_rewrite_rule *rule,
                      ob_patch *patch, int32_t node);

#define OB_BINARY_KINDS "add sub mul div maximum minimum squared_difference pow prelu"
#define OB_WINDOW_KINDS "conv_2d depthwise_conv_2d max_pool_2d average_pool_2d"
#define OB_FAILURES "crash hang backend-error"
