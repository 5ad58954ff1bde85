// This machine's Python, and the runtimes' libraries in its packages.
#pragma once

#include "backend/table.h"

// OPBLAME_PYTHON; else that of the environment that opblame is installed in, of the active
// virtualenv, or of the one that ob_install_command suggests; else python3 on PATH.
const char *ob_default_python(ob_arena *arena);

// What installs a binding's runtime for this Python; NULL is the default one.
const char *ob_install_command(ob_arena *arena, const ob_binding *binding, const char *python);

// NULL if that Python's packages don't have the binding's library.
const char *ob_find_in_packages(const char *python, const ob_binding *binding);
