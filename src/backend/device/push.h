// Copies files to a device, unless an intact copy is there already.
#pragma once

#include "backend/device/device.h"

// A runner, a library or an archive of libraries, with what it loads. Gives the folder there, in
// which each file has its own name.
OB_MUST_USE ob_error *ob_push(ob_device *device, const char *path, bool with_accelerators,
                              const char **out_folder);
