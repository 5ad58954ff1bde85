// Finds the runners, Python and the runtimes' libraries, and starts a runner on them.
#pragma once

#include "backend/runner.h"
#include "backend/table.h"

// OPBLAME_PYTHON, else the active virtualenv's, the checkout's .venv's, or python3 on PATH.
const char *ob_default_python(ob_arena *arena);

// What installs a binding's runtime for this Python; NULL is the default one.
const char *ob_install_command(ob_arena *arena, const ob_binding *binding, const char *python);

// Every failure is OB_ERROR_MISSING.
OB_MUST_USE ob_error *ob_launch_binding(const ob_backend_spec *spec, const ob_binding *binding,
                                        const ob_session_options *options, ob_runner **out_runner);

// The program of an `exec:` is a file, or else words with spaces between them.
OB_MUST_USE ob_error *ob_launch_program(const ob_backend_spec *spec,
                                        const ob_session_options *options, ob_runner **out_runner);
