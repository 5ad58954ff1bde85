#include "backend/scratch.h"

#include <fts.h>
#include <stdio.h>
#include <stdlib.h>

const char *ob_scratch_create(ob_arena *arena) {
  const char *parent = getenv("TMPDIR");
  return mkdtemp(
      ob_arena_format(arena, "%s/opblame-XXXXXX", parent && *parent == '/' ? parent : "/tmp"));
}

void ob_scratch_remove(const char *folder) {
  FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
  if (!walk) return;
  for (const FTSENT *entry; (entry = fts_read(walk));)
    if (entry->fts_info != FTS_D) remove(entry->fts_path);
  fts_close(walk);
}
