// Copies files to a device, unless an intact copy is there already.
#pragma once

#include "backend/device/device.h"

typedef enum ob_cargo {
  OB_CARGO_FILE,
  OB_CARGO_LIBRARY,     // or an archive of them; with those that it always loads
  OB_CARGO_ACCELERATED, // the same, with its accelerators
} ob_cargo;

// Gives the folder there, in which the file has its own name.
OB_MUST_USE ob_error *ob_push(ob_device *device, const char *path, ob_cargo cargo,
                              const char **out_folder);
