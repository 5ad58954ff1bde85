// Files of this machine that go to a device together, into one folder.
#pragma once

#include "backend/platform.h"

typedef struct ob_bundle_file {
  const char *name; // inside the folder
  ob_bytes bytes;
  bool is_mapped;
} ob_bundle_file;

enum { OB_BUNDLE_MAX_FILES = 128 };

// Start it as {0}, and clear it after a failure too.
typedef struct ob_bundle {
  ob_arena arena;
  ob_bundle_file files[OB_BUNDLE_MAX_FILES];
  size_t count;
} ob_bundle;

void ob_bundle_clear(ob_bundle *bundle);

// A library or a runner, and the files beside it that it is known to load.
OB_MUST_USE ob_error *ob_bundle_add(ob_bundle *bundle, const char *path, bool with_accelerators);

// An AAR's or APK's libraries for one platform, and those of its GPU archive if that is beside it.
bool ob_is_archive(const char *path);
OB_MUST_USE ob_error *ob_bundle_add_archive(ob_bundle *bundle, const char *path,
                                            ob_platform platform, bool with_accelerators);
