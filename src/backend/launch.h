// Starts a runner on a runtime, here or on a device.
#pragma once

#include "backend/python.h"
#include "backend/runner.h"

typedef struct ob_launch_plan {
  const char *command[4];      // without the launcher; ends with NULL
  const char *library_folders; // for a device's loader, or NULL
  const char *architecture;    // of the runner; NULL if it is the machine's
} ob_launch_plan;

// A spec with a place must have been settled. What is not installed is OB_ERROR_MISSING.
OB_MUST_USE ob_error *ob_launch_binding(const ob_backend_spec *spec, const ob_binding *binding,
                                        const ob_session_options *options, ob_runner **out_runner);

// The program of an `exec:` is a file, or else words with spaces between them.
OB_MUST_USE ob_error *ob_launch_program(const ob_backend_spec *spec,
                                        const ob_session_options *options, ob_runner **out_runner);
