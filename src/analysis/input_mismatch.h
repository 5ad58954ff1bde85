// A dump that was made from other input values than the user's, or than the other dump's.
#pragma once

#include "analysis/findings.h"

// Adds a fault for each such input. The ops are judged on the dump's own inputs all the same.
OB_MUST_USE ob_error *ob_find_input_mismatches(ob_comparison *comparison);
