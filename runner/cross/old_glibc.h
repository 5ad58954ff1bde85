// Put before every file of a cross build for Linux. A board's glibc is often older than the
// compiler's, so what has a newer version there is bound to its first one on this architecture.
#pragma once

#ifdef __aarch64__
#define FIRST_GLIBC "GLIBC_2.17"
#else
#define FIRST_GLIBC "GLIBC_2.4"
#endif
#define BIND_TO_FIRST_GLIBC(name, old_name) __asm__(".symver " #name "," #old_name "@" FIRST_GLIBC)

BIND_TO_FIRST_GLIBC(dladdr, dladdr);
BIND_TO_FIRST_GLIBC(dlerror, dlerror);
BIND_TO_FIRST_GLIBC(dlopen, dlopen);
BIND_TO_FIRST_GLIBC(dlsym, dlsym);
BIND_TO_FIRST_GLIBC(fcntl64, fcntl);
BIND_TO_FIRST_GLIBC(__isoc23_sscanf, sscanf);
BIND_TO_FIRST_GLIBC(__isoc23_strtol, strtol);
BIND_TO_FIRST_GLIBC(__isoc23_strtoll, strtoll);
BIND_TO_FIRST_GLIBC(__isoc23_strtoul, strtoul);
BIND_TO_FIRST_GLIBC(__isoc23_strtoull, strtoull);
