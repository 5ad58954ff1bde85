// Keeps the capture of a model with large tensors within a budget of memory.
#pragma once

#include "analysis/cut.h"

size_t ob_batch_budget(const ob_comparison *comparison); // in bytes

// Of the results that a capture of these nodes brings.
size_t ob_batch_size(const ob_comparison *comparison, const ob_unit *nodes);

// The first of the nodes whose results fit the budget together; at least one.
ob_unit ob_batch_next(const ob_comparison *comparison, const ob_unit *nodes);

// Runs the cut, and adds its results to `values`, in memory that a file backs.
OB_MUST_USE ob_error *ob_batch_run(const ob_comparison *comparison, ob_cut *cut, ob_array *values,
                                   ob_arena *arena);
