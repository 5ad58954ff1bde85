// A conversation with one runner: hello, load, and any number of runs.
#pragma once

#include "backend/backend.h"

typedef struct ob_runner ob_runner;

// Starts it and waits for its hello. Every failure is OB_ERROR_MISSING.
OB_MUST_USE ob_error *ob_runner_start(const char *const *command, double timeout, bool verbose,
                                      ob_runner **out_runner);
void ob_runner_destroy(ob_runner *runner); // accepts NULL

// Ends the runner too, but what it has said stays good until the result is cleared.
ob_arena ob_runner_retire(ob_runner *runner);

// What it has said so far. The strings die with the runner.
ob_session_info *ob_runner_info(ob_runner *runner);

// `model` must outlive the runner.
OB_MUST_USE ob_error *ob_runner_load(ob_runner *runner, const ob_backend_spec *spec,
                                     const ob_model *model, const ob_session_options *options);
OB_MUST_USE ob_error *ob_runner_run(ob_runner *runner, const ob_array *inputs, ob_arena *arena,
                                    ob_array *out_outputs);
