#include "base/worker.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/memory.h"

struct ob_worker {
  pthread_t thread;
  sem_t started, finished;
  void (*job)(void *context); // NULL ends the thread
  void *context;
  bool is_busy;
};

static void take(sem_t *semaphore) {
  while (sem_wait(semaphore) != 0 && errno == EINTR) continue;
}

static void *work(void *context) {
  ob_worker *worker = context;
  for (take(&worker->started); worker->job; take(&worker->started)) {
    worker->job(worker->context);
    sem_post(&worker->finished);
  }
  return NULL;
}

ob_worker *ob_worker_create(void) {
  ob_worker *worker = ob_alloc(1, sizeof *worker);
  sem_init(&worker->started, 0, 0);
  sem_init(&worker->finished, 0, 0);
  if (pthread_create(&worker->thread, NULL, work, worker) == 0) return worker;
  free(worker);
  return NULL;
}

void ob_worker_start(ob_worker *worker, void (*job)(void *context), void *context) {
  worker->job = job;
  worker->context = context;
  worker->is_busy = true;
  sem_post(&worker->started);
}

void ob_worker_wait(ob_worker *worker) {
  if (!worker || !worker->is_busy) return;
  take(&worker->finished);
  worker->is_busy = false;
}

void ob_worker_destroy(ob_worker *worker) {
  if (!worker) return;
  ob_worker_wait(worker);
  ob_worker_start(worker, NULL, NULL);
  pthread_join(worker->thread, NULL);
  free(worker);
}
