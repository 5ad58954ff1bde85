// What the oracle refuses to compute, since a small file can ask for any amount (docs/limits.md).
#pragma once

#include "oracle/kernel.h"

// A result may have 2^28 elements, or as many as the call's largest operand.
OB_MUST_USE ob_error *ob_limit_result(const ob_call *call, const ob_shape *shape);

// For the results that the file states for a graph's ops, in all. Ask before it is first run.
OB_MUST_USE ob_error *ob_limit_stated(const ob_graph *graph);

// For a kernel whose work can be far more than its operands' and results' sizes. Ask before the
// results are made.
OB_MUST_USE ob_error *ob_limit_work(double terms);

// What the loops within one op have done so far. Start it as {0}.
typedef struct ob_loop_budget {
  size_t trips, elements;
} ob_loop_budget;

void ob_loop_budget_charge(ob_loop_budget *budget, const ob_call *computed);
OB_MUST_USE ob_error *ob_loop_budget_count_trip(ob_loop_budget *budget);
