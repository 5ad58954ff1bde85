#include "base/parallel.h"

#include <pthreadpool.h>
#include <stdbool.h>

enum { OPERATIONS_PER_RANGE = 1 << 17 }; // enough to outweigh waking a thread

typedef struct ob_loop {
  ob_range_task *task;
  void *context;
} ob_loop;

static pthreadpool_t pool;
static _Thread_local bool is_in_task;

void ob_parallel_start(size_t threads) {
  ob_parallel_stop();
  pool = pthreadpool_create(threads);
}

void ob_parallel_stop(void) {
  pthreadpool_destroy(pool);
  pool = NULL;
}

size_t ob_parallel_threads(void) {
  return pthreadpool_get_threads_count(pool);
}

static void run_range(void *context, size_t first, size_t count) {
  const ob_loop *loop = context;
  is_in_task = true;
  loop->task(loop->context, first, count);
  is_in_task = false;
}

void ob_parallel_for(size_t count, size_t cost, ob_range_task *task, void *context) {
  size_t range = OPERATIONS_PER_RANGE / (cost ? cost : 1) + 1;
  if (!count) return;
  if (is_in_task || count <= range)
    pthreadpool_parallelize_1d_tile_1d(NULL, task, context, count, range, 0);
  else // workers sleep between loops, because the runners need the cores too
    pthreadpool_parallelize_1d_tile_1d(pool, run_range, &(ob_loop){task, context}, count, range,
                                       PTHREADPOOL_FLAG_YIELD_WORKERS);
}
