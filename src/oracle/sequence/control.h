// Running a node's graphs.
#pragma once

#include "oracle/kernel.h"

enum { OB_OP_BRANCHES = OB_OP_COMPOSITE | OB_OP_DATA_SHAPED }; // the flags of control flow

OB_MUST_USE ob_error *ob_callee_find(const ob_call *call, size_t callee,
                                     const ob_graph **out_graph);

// The outputs' data is put in `arena`.
OB_MUST_USE ob_error *ob_callee_run(ob_call *call, size_t callee, const ob_array *inputs,
                                    size_t input_count, ob_arena *arena, ob_array *out_outputs,
                                    size_t output_count);

ob_array *ob_call_arrays(const ob_call *call); // of its operands

// Sets the first `count` outputs to copies of `values`.
OB_MUST_USE ob_error *ob_call_deliver(ob_call *call, const ob_array *values, size_t count);

OB_MUST_USE ob_error *ob_truth_of(const ob_array *condition, bool *out_truth);
