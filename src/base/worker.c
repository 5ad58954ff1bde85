#include "base/worker.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"

struct ob_worker {
  pthread_mutex_t lock;
  pthread_cond_t has_work, has_finished_one;
  pthread_t thread;
  ob_errand *first, *last; // those not done, the one in progress first
  bool is_stopping;
};

static void *work(void *context) {
  ob_worker *worker = context;
  pthread_mutex_lock(&worker->lock);
  while (worker->first || !worker->is_stopping) {
    ob_errand *errand = worker->first;
    if (!errand) {
      pthread_cond_wait(&worker->has_work, &worker->lock);
      continue;
    }
    pthread_mutex_unlock(&worker->lock);
    errand->run(errand->context);
    pthread_mutex_lock(&worker->lock);
    worker->first = errand->next;
    errand->is_done = true;
    pthread_cond_broadcast(&worker->has_finished_one);
  }
  pthread_mutex_unlock(&worker->lock);
  return NULL;
}

ob_worker *ob_worker_create(void) {
  ob_worker *worker = ob_alloc(1, sizeof *worker);
  *worker =
      (ob_worker){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER};
  if (pthread_create(&worker->thread, NULL, work, worker) == 0) return worker;
  free(worker);
  return NULL;
}

void ob_worker_destroy(ob_worker *worker) {
  if (!worker) return;
  pthread_mutex_lock(&worker->lock);
  worker->is_stopping = true;
  pthread_cond_signal(&worker->has_work);
  pthread_mutex_unlock(&worker->lock);
  pthread_join(worker->thread, NULL);
  free(worker);
}

void ob_worker_give(ob_worker *worker, ob_errand *errand) {
  *errand = (ob_errand){errand->run, errand->context, worker};
  if (!worker) {
    errand->run(errand->context);
    return;
  }
  pthread_mutex_lock(&worker->lock);
  *(worker->first ? &worker->last->next : &worker->first) = errand;
  worker->last = errand;
  pthread_cond_signal(&worker->has_work);
  pthread_mutex_unlock(&worker->lock);
}

void ob_worker_wait(ob_worker *worker) {
  if (!worker) return;
  pthread_mutex_lock(&worker->lock);
  while (worker->first) pthread_cond_wait(&worker->has_finished_one, &worker->lock);
  pthread_mutex_unlock(&worker->lock);
}

void ob_errand_wait(ob_errand *errand) {
  ob_worker *worker = errand->worker;
  if (!worker) return;
  pthread_mutex_lock(&worker->lock);
  while (!errand->is_done) pthread_cond_wait(&worker->has_finished_one, &worker->lock);
  pthread_mutex_unlock(&worker->lock);
}
