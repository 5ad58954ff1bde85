// Static rules: which nodes a delegate takes, judged from the model file alone.
#pragma once

#include "analysis/place/rules/demand.h"

// Who runs the nodes that only unpack constant weights.
typedef enum ob_unpacking {
  OB_UNPACKS_FOR_ITS_OPS, // the delegate, unless a refused node reads the weights
  OB_UNPACKS_FP16_IF_ALL, // fp16 weights only; the delegate, if it takes all other nodes
} ob_unpacking;

typedef struct ob_level {
  int level;
  const char *name;  // as typed
  const char *title; // "API 29 (Android 10)"
} ob_level;

typedef struct ob_delegate {
  const char *name;     // as typed after --rules
  const char *title;    // for sentences
  const char *backend;  // the label of the live backend that follows these rules, or NULL
  const char *log_name; // as ob_log_delegate has it
  const char *format;
  const char *ops; // all that it can take, separated by spaces
  const ob_demand *demands;
  size_t demand_count;
  ob_unpacking unpacking;
  size_t max_partitions; // 0 if there is no cap
  bool is_accelerator;
  bool takes_dynamic_tensors;
  bool has_driver;        // which can refuse what the rules accept
  const ob_level *levels; // rising, up to a level of 0; or NULL
  int default_level;
} ob_delegate;

extern const ob_delegate ob_delegate_nnapi, ob_delegate_gpu, ob_delegate_litert_gpu,
    ob_delegate_xnnpack;

// A delegate with its settings.
typedef struct ob_rules {
  const ob_delegate *delegate; // NULL if there are no rules
  int level;
  size_t max_partitions;
} ob_rules;

// NAME[:LEVEL][,partitions=N]
OB_MUST_USE ob_error *ob_rules_parse(const char *text, ob_rules *out_rules);
ob_rules ob_rules_for_backend(const char *label);
ob_rules ob_rules_for_log(const char *log_name);
OB_MUST_USE ob_error *ob_rules_check_model(const ob_delegate *delegate, const ob_model *model);
const char *ob_rules_title(const ob_rules *rules, ob_arena *arena);

// Marks the nodes that the delegate treats as stored weights; `rules` may have no delegate.
bool *ob_rules_unpackers(const ob_rules *rules, const ob_graph *graph, ob_arena *arena);

// An objection per node, each with a remedy.
ob_objection *ob_rules_judge(const ob_rules *rules, const ob_graph *graph, ob_arena *arena);

// What can be said from an op's name alone.
ob_objection ob_rules_judge_name(const ob_rules *rules, const char *op);
