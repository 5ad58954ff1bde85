// A diff's record as text that answers on its first screen.
#pragma once

#include <stdio.h>

#include "report/record.h"

// `verbose` lifts the limits on what is listed, and adds a line per op.
void ob_record_print(FILE *stream, const ob_record *record, bool verbose);
