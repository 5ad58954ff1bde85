// The record of what runs where, and its renderings. It lives in the arena of whoever made it.
#pragma once

#include <stdio.h>

#include "report/json_value.h"
#include "report/record.h"

// What a report rests on, as bits.
enum {
  OB_FROM_BACKEND = 1 << 0, // a live one
  OB_FROM_LOG = 1 << 1,
  OB_FROM_RULES = 1 << 2,
  OB_FROM_PROBES = 1 << 3,
};

typedef enum ob_where { OB_WHERE_UNKNOWN, OB_WHERE_DELEGATE, OB_WHERE_CPU } ob_where;

typedef enum ob_place_verdict {
  OB_PLACED_ALL,
  OB_PLACED_PART,
  OB_PLACED_CPU,      // no accelerator was asked for, and no delegate took anything
  OB_PLACED_FALLBACK, // an accelerator ran nothing
  OB_PLACED_UNTOLD,
} ob_place_verdict;

extern const char *const ob_place_verdict_names[], *const ob_where_names[];

typedef struct ob_node_place {
  size_t graph;
  int32_t index;
  const char *op;
  const char *tensor; // or NULL
  ob_where where;
  int32_t partition; // OB_ABSENT unless it is delegated, and that is known

  // Why it is on the CPU. A node that only unpacks weights has a reason, but no cause.
  const char *cause, *reason, *remedy;
  ob_confidence confidence;
  unsigned source; // of the reason
} ob_node_place;

typedef struct ob_place_finding {
  ob_finding finding;
  size_t graph; // that its ops are in
  unsigned source;
} ob_place_finding;

// In milliseconds; negative if not told.
typedef struct ob_run_times {
  double init, first, warmup, average, median, min, max, deviation;
  double runs;
} ob_run_times;

typedef struct ob_placement {
  const char *backend; // for sentences: "litert:gpu", "NNAPI"
  const char *model;   // these three may be NULL
  const char *device;
  const char *rules;
  ob_place_verdict verdict;
  const char *summary;
  unsigned sources;
  int64_t nodes, delegated, partitions; // -1 if not known; only delegated partitions count
  size_t builds;

  // The nodes of `graph` in order, and then those of the graphs that it calls. Without a model,
  // just those that a log's profile shows on the CPU.
  size_t graph;
  ob_node_place *ops;
  size_t op_count;
  ob_place_finding *findings; // faults first
  size_t finding_count;

  size_t line;               // where the run starts in its log
  const ob_run_times *times; // NULL unless it is from a log
  const char *drivers;       // NNAPI's, with commas between; or NULL
} ob_placement;

// The worst of them: a fallback, and then one that is untold.
ob_place_verdict ob_placements_verdict(const ob_placement *placements, size_t count);

// The caller releases these.
json_t *ob_placement_json(const ob_placement *placement);
json_t *ob_log_placements_json(const ob_placement *runs, size_t count);

void ob_placement_print(FILE *stream, const ob_placement *placement, bool verbose);
