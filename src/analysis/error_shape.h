// Where the wrong values of a result lie, by channel, position and value.
#pragma once

#include "oracle/bounds.h"
#include "report/record.h"

// `actual` has the result's type and shape, and a value outside the bound. Leaves `sample` and
// `tensor` to the caller.
ob_error_shape ob_error_shape_of(const ob_result *expected, const ob_tolerance *tolerance,
                                 const ob_array *actual, ob_arena *arena);
