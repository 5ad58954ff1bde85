// A conversation with one runner: hello, load, and any number of runs.
#pragma once

#include "backend/backend.h"

typedef struct ob_runner ob_runner;

// Importing a runtime is no part of the work that --timeout limits, and can be slow.
enum { OB_SECONDS_TO_START = 120 };

// Starts it, here if `device` is NULL, and waits for its hello. `library_folders` is as for a job.
// A lost link and a runner that is killed from outside are OB_ERROR_IO, here and below. Every other
// failure to start is OB_ERROR_MISSING.
OB_MUST_USE ob_error *ob_runner_start(struct ob_device *device, const char *const *command,
                                      const char *library_folders, double timeout, bool verbose,
                                      ob_runner **out_runner);
void ob_runner_destroy(ob_runner *runner); // accepts NULL

// Ends the runner too, but what it has said stays good until the result is cleared.
ob_arena ob_runner_retire(ob_runner *runner);

// What it has said so far. The strings die with the runner.
ob_session_info *ob_runner_info(ob_runner *runner);

// Both are called during a turn (turns.h), and give it up meanwhile. `model` must outlive the
// runner.
OB_MUST_USE ob_error *ob_runner_load(ob_runner *runner, const ob_backend_spec *spec,
                                     const ob_model *model, const ob_session_options *options);
OB_MUST_USE ob_error *ob_runner_run(ob_runner *runner, const ob_array *inputs, ob_arena *arena,
                                    ob_array *out_outputs);
