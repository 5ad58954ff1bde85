// Where a device is: ssh://[user@]host[:port] or adb[://serial].
#pragma once

#include "base/memory.h"

// No part can be taken for an option, nor, in a ProxyCommand's %h or %r, for shell code.
typedef struct ob_address {
  const char *text; // as typed, without the @
  bool is_adb;
  const char *user, *port; // or NULL
  const char *host;        // or adb's serial, which may be NULL
} ob_address;

// The @ that starts a place in a backend's text, or NULL. Paths may hold other ones.
const char *ob_address_find(const char *backend);

// `text` follows the @, and must outlive the result.
OB_MUST_USE ob_error *ob_address_parse(ob_arena *arena, const char *text, ob_address *out_address);
