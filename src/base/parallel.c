// Nobody spins, and a loop never waits for a thread that has not taken a range: the runners need
// the cores too, so a thread may be long in coming.
#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/memory.h"

enum { OPERATIONS_PER_RANGE = 1 << 17 }; // enough to outweigh waking a thread

typedef struct ob_loop {
  ob_range_task *task;
  void *context;
  size_t count, range;
  atomic_size_t next;
  size_t helpers; // that are in it
} ob_loop;

static struct {
  pthread_mutex_t lock;
  pthread_cond_t has_work, is_left;
  ob_loop *loop; // the one that wants help, or NULL
  bool is_stopping;
  pthread_t *helpers;
  size_t helper_count;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER};

static _Thread_local bool is_in_task;

static void take_ranges(ob_loop *loop) {
  for (size_t first; (first = atomic_fetch_add(&loop->next, loop->range)) < loop->count;) {
    size_t left = loop->count - first;
    loop->task(loop->context, first, left < loop->range ? left : loop->range);
  }
}

static void *help(void *unused) {
  is_in_task = true;
  pthread_mutex_lock(&pool.lock);
  while (!pool.is_stopping) {
    ob_loop *loop = pool.loop;
    if (!loop || loop->next >= loop->count) {
      pthread_cond_wait(&pool.has_work, &pool.lock);
      continue;
    }
    loop->helpers++;
    pthread_mutex_unlock(&pool.lock);
    take_ranges(loop);
    pthread_mutex_lock(&pool.lock);
    if (!--loop->helpers) pthread_cond_broadcast(&pool.is_left);
  }
  pthread_mutex_unlock(&pool.lock);
  return unused;
}

void ob_parallel_start(size_t threads) {
  ob_parallel_stop();
  cpu_set_t cores;
  if (!threads)
    threads = sched_getaffinity(0, sizeof cores, &cores) ? 1 : (size_t)CPU_COUNT(&cores);
  pool.helpers = ob_alloc(threads, sizeof *pool.helpers);
  while (pool.helper_count + 1 < threads &&
         pthread_create(&pool.helpers[pool.helper_count], NULL, help, NULL) == 0)
    pool.helper_count++;
}

void ob_parallel_stop(void) {
  pthread_mutex_lock(&pool.lock);
  pool.is_stopping = true;
  pthread_cond_broadcast(&pool.has_work);
  pthread_mutex_unlock(&pool.lock);
  while (pool.helper_count) pthread_join(pool.helpers[--pool.helper_count], NULL);
  free(pool.helpers);
  pool.helpers = NULL;
  pool.is_stopping = false;
}

size_t ob_parallel_threads(void) {
  return pool.helper_count + 1;
}

// False if another thread's loop has the pool.
static bool ask_for_help(ob_loop *loop) {
  pthread_mutex_lock(&pool.lock);
  bool is_free = !pool.loop;
  if (is_free) pool.loop = loop;
  pthread_mutex_unlock(&pool.lock);
  size_t other_ranges = (loop->count - 1) / loop->range;
  for (size_t i = 0; is_free && i < other_ranges && i < pool.helper_count; i++)
    pthread_cond_signal(&pool.has_work);
  return is_free;
}

void ob_parallel_for(size_t count, size_t cost, ob_range_task *task, void *context) {
  ob_loop loop = {task, context, count, OPERATIONS_PER_RANGE / (cost ? cost : 1) + 1};
  if (is_in_task || !pool.helper_count || count <= loop.range || !ask_for_help(&loop)) {
    take_ranges(&loop);
    return;
  }
  is_in_task = true;
  take_ranges(&loop);
  is_in_task = false;
  pthread_mutex_lock(&pool.lock);
  pool.loop = NULL;
  while (loop.helpers) pthread_cond_wait(&pool.is_left, &pool.lock);
  pthread_mutex_unlock(&pool.lock);
}
