// The kernel defects. Of those that give the same bytes, the earlier one says more.
#pragma once

#include "analysis/defects/inquiry.h"

extern const ob_defect *const ob_defects[]; // ob_defect_count() of them
