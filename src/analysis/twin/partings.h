// A finding for each place where the two files part.
#pragma once

#include "analysis/twin/pairing.h"

// Returns how many faults it adds to the comparison's record.
size_t ob_find_partings(ob_pairing *pairing);
