// The start-up code of glibc 2.34 and later asks for its own __libc_start_main. The linker's --wrap
// sends it here instead. The old one would not run this program's constructors; it has none.
#include "old_glibc.h"

typedef int start_function(void *main, int argc, char **argv, void *init, void *fini,
                           void *loader_fini, void *stack_end);

start_function first_start_main;
__asm__(".symver first_start_main,__libc_start_main@" FIRST_GLIBC);

start_function start_main __asm__("__wrap___libc_start_main");

int start_main(void *main, int argc, char **argv, void *init, void *fini, void *loader_fini,
               void *stack_end) {
  return first_start_main(main, argc, argv, init, fini, loader_fini, stack_end);
}
