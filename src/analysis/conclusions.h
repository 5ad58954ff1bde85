// From the judges' ledgers to the record: statuses, findings and the verdict.
#pragma once

#include "analysis/comparison.h"

void ob_conclude(ob_comparison *comparison);
