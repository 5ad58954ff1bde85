#include "base/temporary.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { SLOTS = 256, MAX_DEPTH = 16, ATTEMPTS = 3 };

// Without locks, for the handler's sake. A forked child leaves its parent's paths alone.
static struct {
  _Atomic(const char *) path;
  _Atomic pid_t owner;
} slots[SLOTS];

void ob_temporary_note(const char *path) {
  for (size_t i = 0; i < SLOTS; i++) {
    const char *vacant = NULL;
    if (!atomic_compare_exchange_strong(&slots[i].path, &vacant, path)) continue;
    slots[i].owner = getpid();
    return;
  }
}

void ob_temporary_forget(const char *path) {
  for (size_t i = 0; i < SLOTS; i++)
    if (slots[i].path == path) slots[i].path = NULL;
}

// Bare system calls, since opendir and fts allocate.
static void remove_at(int parent, const char *name, int depth) {
  if (unlinkat(parent, name, 0) == 0 || depth == MAX_DEPTH) return;
  int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return;
  // A runner may still be writing there.
  for (int i = 0; unlinkat(parent, name, AT_REMOVEDIR) != 0 && i < ATTEMPTS; i++) {
    alignas(struct dirent64) char listing[1024];
    lseek(folder, 0, SEEK_SET);
    for (ssize_t size; (size = getdents64(folder, listing, sizeof listing)) > 0;)
      for (const char *at = listing; at < listing + size;) {
        const struct dirent64 *item = (const struct dirent64 *)at;
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
          remove_at(folder, item->d_name, depth + 1);
        at += item->d_reclen;
      }
  }
  close(folder);
}

void ob_remove_tree(const char *path) {
  remove_at(AT_FDCWD, path, 0);
}

void ob_temporary_remove_all(void) {
  for (size_t i = 0; i < SLOTS; i++) {
    const char *path = slots[i].path;
    if (path && slots[i].owner == getpid()) ob_remove_tree(path);
  }
}
