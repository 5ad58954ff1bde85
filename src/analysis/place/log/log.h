// What a benchmark_model or logcat log says, amid any other text. It knows no model and no rules,
// and draws no conclusions. Numbers that a log does not tell are -1, and texts NULL.
#pragma once

#include "report/place.h"

typedef enum ob_log_extent {
  OB_EXTENT_UNTOLD,
  OB_EXTENT_NONE,
  OB_EXTENT_PART,
  OB_EXTENT_ALL
} ob_log_extent;

typedef struct ob_log_delegate {
  const char *name; // "NNAPI", "GPU", "LiteRT GPU", "XNNPACK", "Flex", or a vendor's
  ob_log_extent extent;
  int64_t offered, delegated; // nodes; a later delegate is offered only what is left
  int64_t partitions;         // its own, without the CPU's
  int64_t subsets;            // with the CPU's, as "yielding N partitions" counts them
  bool is_created, has_failed;
} ob_log_delegate;

// One line of a delegate's list, which may stand for several nodes.
typedef struct ob_log_refusal {
  const char *op, *reason;
} ob_log_refusal;

// A node in the profile of the timed runs.
typedef struct ob_log_row {
  const char *type; // an op, or a delegate's type
  int64_t index;
} ob_log_row;

enum { OB_LOG_MAX_DELEGATES = 8 };

typedef struct ob_log_run {
  size_t line; // where it starts, from 1
  const char *model, *device;
  ob_log_delegate delegates[OB_LOG_MAX_DELEGATES]; // in order of appearance
  size_t delegate_count;
  ob_run_times times;
  bool is_benchmark;
  bool has_failed; // the tool gave up

  const char *drivers;                               // NNAPI's, with commas between
  const char *chosen_driver;                         // --nnapi_accelerator_name
  int64_t allows_fp16, disables_cpu, max_partitions; // flags
  const char *ignored_flags;

  // The runtime's own words for why the main delegate
  const char *absence;      // is not there,
  const char *dynamic;      // refuses dynamic tensors,
  const char *driver_error; // got an error from its driver,
  const char *failure;      // or failed to build or run; and for why the model can't run at all.
  const char *missing_op;

  ob_log_refusal *refusals;
  size_t refusal_count;
  bool lists_all_refusals;

  ob_log_row *rows; // by index, each once
  size_t row_count;
  bool has_all_rows;
} ob_log_run;

typedef struct ob_log {
  ob_log_run *runs;
  size_t run_count;
} ob_log;

// Everything lives in `arena`. A text without runs gives none. The path "-" is stdin.
OB_MUST_USE ob_error *ob_log_read(const char *path, ob_arena *arena, ob_log *out_log);
ob_log ob_log_parse(ob_bytes bytes, ob_arena *arena);

// What a runtime printed while it built one model.
ob_log_run ob_log_parse_session(const char *text, ob_arena *arena);

// Whether the delegate of this name computes on the CPU, as XNNPACK does.
bool ob_log_is_on_cpu(const char *name);

// The delegate that the run is about: its first accelerator, or else its first on the CPU. NULL if
// it has none.
const ob_log_delegate *ob_log_main_delegate(const ob_log_run *run);

// The name of the delegate whose nodes have this type; NULL if it is an op's.
const char *ob_log_delegate_of_type(const char *type);
