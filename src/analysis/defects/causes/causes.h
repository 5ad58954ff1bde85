// What the file of each kernel defect needs. Its row is in table.c.
#pragma once

#include "analysis/defects/inquiry.h"
#include "analysis/defects/norms.h"
#include "analysis/defects/sums.h"

// The remedy of a defect that no change to the model avoids.
#define OB_KEEP_OFF "keep this op off that backend, and send its maker this report"
#define OB_OR_KEEP_OFF "; or " OB_KEEP_OFF
