// Finds on a device, or brings there, what a backend needs: libraries, Python and a runner.
#pragma once

#include "backend/launch.h"

// A copy of a spec that has a place, connected to its device, and with the device's paths in its
// settings. Its strings last as long as the device.
OB_MUST_USE ob_error *ob_remote_settle(const ob_backend_spec *spec, bool verbose,
                                       ob_backend_spec *out_spec);

// These take a settled spec.
OB_MUST_USE ob_error *ob_remote_plan(const ob_backend_spec *spec, const ob_binding *binding,
                                     ob_launch_plan *out_plan);
OB_MUST_USE ob_error *ob_remote_python(const ob_backend_spec *spec,
                                       const char **out_python); // NULL if there is none
const char *ob_remote_advice(const ob_backend_spec *spec, const ob_binding *binding);
