#include "backend/scratch.h"

#include <stdlib.h>

#include "base/temporary.h"

const char *ob_scratch_create(ob_arena *arena) {
  const char *parent = getenv("TMPDIR");
  char *folder =
      ob_arena_format(arena, "%s/opblame-XXXXXX", parent && *parent == '/' ? parent : "/tmp");
  if (!mkdtemp(folder)) return NULL;
  ob_temporary_note(folder);
  return folder;
}

void ob_scratch_remove(const char *folder) {
  ob_remove_tree(folder);
  ob_temporary_forget(folder);
}
