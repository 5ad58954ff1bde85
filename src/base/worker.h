// A second thread that does errands in the order given, while its owner does something else.
#pragma once

#include <stdbool.h>

typedef struct ob_worker ob_worker;

// It must stay where it is until it has been waited for.
typedef struct ob_errand {
  void (*run)(void *context);
  void *context;

  // The worker's own.
  ob_worker *worker;
  struct ob_errand *next;
  bool is_done;
} ob_errand;

ob_worker *ob_worker_create(void); // NULL if the system gives no thread

// These accept NULL. Without a worker, an errand is done at once.
void ob_worker_give(ob_worker *worker, ob_errand *errand);
void ob_worker_wait(ob_worker *worker);    // for all its errands
void ob_worker_destroy(ob_worker *worker); // after them

// From any thread. It accepts a zeroed errand, which nobody was given.
void ob_errand_wait(ob_errand *errand);
