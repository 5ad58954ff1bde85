// What a program or a library was built for, and so which runner goes with it.
#pragma once

#include "base/memory.h"

enum { OB_PLATFORM_HEAD_SIZE = 4096 }; // of a file, enough to tell

typedef struct ob_platform {
  const char *architecture; // "x86_64", "aarch64", "arm", "x86" or "riscv64"; NULL if unknown
  const char *android_abi;  // Android's name for that
  enum { OB_LIBC_GNU, OB_LIBC_ANDROID, OB_LIBC_MUSL } libc; // only a program tells
} ob_platform;

ob_platform ob_platform_of(ob_bytes head);
ob_platform ob_platform_of_file(const char *path);
ob_platform ob_platform_here(void);

// "aarch64", "android-arm", "musl-x86_64": what follows "opblame-runner-" in a cross build's name.
const char *ob_platform_name(ob_arena *arena, ob_platform platform);

bool ob_platform_is_arm(const char *architecture); // accepts NULL

// OB_ERROR_MISSING if that library can't run on that machine. What is unknown passes.
OB_MUST_USE ob_error *ob_platform_check(const char *path, ob_platform library, ob_platform machine);
