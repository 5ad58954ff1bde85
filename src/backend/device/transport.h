// The command lines of the user's own ssh and adb.
#pragma once

#include "backend/device/address.h"

// Each prefix takes one more word: a command for the device's shell.
typedef struct ob_transport {
  const char *const *first; // may ask for a password, and carries the others while it lasts
  const char *const *later; // never asks
  const char *folder;       // holds ssh's socket, and is for the caller to remove; or NULL
  const char *advice;       // how to check the link by hand
} ob_transport;

ob_transport ob_transport_plan(ob_arena *arena, const ob_address *address);
