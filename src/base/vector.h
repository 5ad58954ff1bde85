// For plain loops that the compiler vectorises. Every version gives the same bits.
#pragma once

#include <stdint.h> // for __GLIBC__

#if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 12
#define OB_VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define OB_VECTORISED
#endif
