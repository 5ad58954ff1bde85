// A second thread that does one job at a time, while its owner does something else.
#pragma once

typedef struct ob_worker ob_worker;

ob_worker *ob_worker_create(void); // NULL if the system gives no thread

// The job before must have been waited for.
void ob_worker_start(ob_worker *worker, void (*job)(void *context), void *context);

// Both accept NULL, and an idle worker.
void ob_worker_wait(ob_worker *worker);
void ob_worker_destroy(ob_worker *worker);
