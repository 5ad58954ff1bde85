#include "backend/platform.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

static const struct {
  unsigned machine, word_class;
  ob_platform platform;
} machines[] = {
    {EM_X86_64, ELFCLASS64, {"x86_64", "x86_64"}},
    {EM_AARCH64, ELFCLASS64, {"aarch64", "arm64-v8a"}},
    {EM_ARM, ELFCLASS32, {"arm", "armeabi-v7a"}},
    {EM_386, ELFCLASS32, {"x86", "x86"}},
    {EM_RISCV, ELFCLASS64, {"riscv64", "riscv64"}},
};

static bool mentions(ob_bytes bytes, const char *text) {
  return memmem(bytes.data, bytes.size, text, strlen(text)) != NULL;
}

ob_platform ob_platform_of(ob_bytes head) {
  ob_platform platform = {0};
  Elf32_Ehdr header; // the fields that are read lie alike in both classes
  if (head.size < sizeof header || memcmp(head.data, ELFMAG, SELFMAG) != 0) return platform;
  memcpy(&header, head.data, sizeof header);
  for (size_t i = 0; i < OB_COUNT(machines); i++)
    if (machines[i].machine == header.e_machine &&
        machines[i].word_class == header.e_ident[EI_CLASS])
      platform = machines[i].platform;
  // A program names its loader just after the headers.
  if (head.size > OB_PLATFORM_HEAD_SIZE) head.size = OB_PLATFORM_HEAD_SIZE;
  if (mentions(head, "/system/bin/linker")) platform.libc = OB_LIBC_ANDROID;
  if (mentions(head, "/ld-musl-")) platform.libc = OB_LIBC_MUSL;
  return platform;
}

ob_platform ob_platform_of_file(const char *path) {
  uint8_t head[OB_PLATFORM_HEAD_SIZE];
  FILE *file = fopen(path, "re");
  if (!file) return (ob_platform){0};
  size_t size = fread(head, 1, sizeof head, file);
  fclose(file);
  return ob_platform_of((ob_bytes){head, size});
}

ob_platform ob_platform_here(void) {
  return ob_platform_of_file("/proc/self/exe");
}

const char *ob_platform_name(ob_arena *arena, ob_platform platform) {
  static const char *const prefixes[] = {
      [OB_LIBC_GNU] = "", [OB_LIBC_ANDROID] = "android-", [OB_LIBC_MUSL] = "musl-"};
  return ob_arena_format(arena, "%s%s", prefixes[platform.libc],
                         platform.architecture ? platform.architecture : "unknown");
}

bool ob_platform_is_arm(const char *architecture) {
  return architecture && (strcmp(architecture, "aarch64") == 0 || strcmp(architecture, "arm") == 0);
}

ob_error *ob_platform_check(const char *path, ob_platform library, ob_platform machine) {
  if (!library.architecture || !machine.architecture ||
      strcmp(library.architecture, machine.architecture) == 0 ||
      (ob_platform_is_arm(library.architecture) && ob_platform_is_arm(machine.architecture)))
    return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_MISSING, "%s was built for %s, not for %s", path,
                               library.architecture, machine.architecture),
                       "name one for %s with lib=; or run this one on a device that fits it, or "
                       "with --launcher 'qemu-%s -L ROOT'",
                       machine.architecture, library.architecture);
}
