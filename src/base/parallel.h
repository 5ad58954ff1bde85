// The program's one thread pool.
#pragma once

#include <stddef.h>

// 0 threads means one per core. Until it is started, loops run on the calling thread.
void ob_parallel_start(size_t threads);
void ob_parallel_stop(void);
size_t ob_parallel_threads(void);

// Covers [0, count) with ranges, on several threads if that pays; `cost` is the rough number of
// operations per item. Results must not depend on the ranges. Inside a task it stays on the
// task's thread.
typedef void ob_range_task(void *context, size_t first, size_t count);
void ob_parallel_for(size_t count, size_t cost, ob_range_task *task, void *context);
