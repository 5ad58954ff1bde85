// Everything that the program does with a model, for the targets of both formats.
#pragma once

#include "harness.h"

// Reads the file. If it is accepted: generates inputs, runs the oracle with its bounds and every
// rule, places, cuts and rewrites it, and now and then diffs two profiles.
void fuzz_exercise_model(ob_bytes file);
