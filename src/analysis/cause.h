// The causes that findings name. Codes are stable (docs/report.md).
#pragma once

#include "oracle/kernel.h"

typedef struct ob_cause {
  const char *code;
  const char *remedy;
  const char *what;  // for `opblame explain`: what happens,
  const char *proof; // and how a finding proves it
  // Arithmetic causes: what a side does when no known rule gives its bytes but the bound holds,
  // and whether the bound alone is proof of that.
  const char *within_bound;
  bool bound_is_proof;
} ob_cause;

extern const ob_cause ob_arithmetic_causes[]; // by ob_arithmetic

extern const ob_cause ob_cause_unknown, ob_cause_shape, ob_cause_fusion, ob_cause_nondeterministic,
    ob_cause_crash, ob_cause_hang, ob_cause_backend_error, ob_cause_no_accelerator,
    ob_cause_driver_refused, ob_cause_unsupported_op, ob_cause_dynamic_shape,
    ob_cause_partition_limit, ob_cause_stale_output, ob_cause_state_leak, ob_cause_output_order,
    ob_cause_input_mismatch, ob_cause_vendor_quantization;

// Crash, hang or backend-error. NULL if a session's error is no fault of the backend's, such as a
// refusal of the model or a missing runtime.
const ob_cause *ob_cause_of_failure(const ob_error *error);

// Every cause that findings can name, kernel defects included; NULL past the last.
const ob_cause *ob_cause_at(size_t index, const char **out_kind);
const ob_cause *ob_cause_named(const char *code); // NULL if there is none
