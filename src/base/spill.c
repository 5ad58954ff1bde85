#include "base/spill.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <unistd.h>

typedef struct ob_spill {
  void *data;
  size_t size;
  LIST_ENTRY(ob_spill) others;
} ob_spill;

static LIST_HEAD(, ob_spill) spills;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void release(void *context) {
  ob_spill *spill = context;
  pthread_mutex_lock(&lock);
  LIST_REMOVE(spill, others);
  pthread_mutex_unlock(&lock);
  munmap(spill->data, spill->size);
}

// /tmp is often memory itself. The space is claimed first, since a full disk would raise SIGBUS.
static void *map_file(size_t size) {
  const char *folder = getenv("TMPDIR");
  int file = open(folder && *folder ? folder : "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (file < 0) return MAP_FAILED;
  void *data = posix_fallocate(file, 0, (off_t)size) == 0
                   ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                   : MAP_FAILED;
  close(file);
  return data;
}

void *ob_spill_alloc(ob_arena *arena, size_t size) {
  void *data = map_file(size);
  if (data == MAP_FAILED) return ob_arena_raw(arena, size, 1);
  ob_spill *spill = ob_arena_with_release(arena, sizeof *spill, release);
  *spill = (ob_spill){data, size};
  pthread_mutex_lock(&lock);
  LIST_INSERT_HEAD(&spills, spill, others);
  pthread_mutex_unlock(&lock);
  return data;
}

void ob_spill_evict(void) {
  pthread_mutex_lock(&lock);
  for (ob_spill *spill = LIST_FIRST(&spills); spill; spill = LIST_NEXT(spill, others))
    madvise(spill->data, spill->size, MADV_DONTNEED);
  pthread_mutex_unlock(&lock);
}
