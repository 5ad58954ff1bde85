// What the fuzz targets share. docs/limits.md says how to run them.
#pragma once

#include <stdio.h>

#include "analysis/diff.h"

// libFuzzer's interface.
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

// Frees the error, and tells whether there was none.
bool fuzz_passes(ob_error *error);

// Reads each byte, so that the sanitizer checks it.
void fuzz_touch(ob_bytes bytes);
void fuzz_touch_array(const ob_array *array);

// True for one input in `count`: for steps that are too slow for all.
bool fuzz_is_chosen(ob_bytes input, unsigned count);

FILE *fuzz_sink(void); // discards what is written

// A whole diff with both its reports, on a few samples.
void fuzz_diff(const char *model, const char *on, const char *ref,
               const ob_sample_options *samples);

// While on, tensors, sums and loops have small limits, so that valid work is never taken for a
// hang.
void fuzz_use_small_limits(bool is_on);

// No input may start a program. This one is allowed, for the target that needs a runner.
extern const char *fuzz_allowed_program;
