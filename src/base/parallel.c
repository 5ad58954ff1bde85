#include "base/parallel.h"

#include <pthreadpool.h>

enum { OPERATIONS_PER_RANGE = 1 << 17 }; // enough to outweigh waking a thread

static pthreadpool_t pool;

void ob_parallel_start(size_t threads) {
  ob_parallel_stop();
  pool = pthreadpool_create(threads);
}

void ob_parallel_stop(void) {
  pthreadpool_destroy(pool);
  pool = NULL;
}

void ob_parallel_for(size_t count, size_t cost, ob_range_task *task, void *context) {
  size_t range = OPERATIONS_PER_RANGE / (cost ? cost : 1) + 1;
  // Workers sleep between loops, because the runners need the cores too.
  if (count)
    pthreadpool_parallelize_1d_tile_1d(pool, task, context, count, range,
                                       PTHREADPOOL_FLAG_YIELD_WORKERS);
}
