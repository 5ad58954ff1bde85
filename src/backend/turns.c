#include "backend/turns.h"

#include <pthread.h>

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

void ob_turn_take(void) {
  pthread_mutex_lock(&turn);
}

void ob_turn_leave(void) {
  pthread_mutex_unlock(&turn);
}
