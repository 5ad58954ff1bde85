// Runs a search in a child process, so that a budget or an interrupt ends it at once.
#pragma once

#include "base/memory.h"

typedef struct ob_supervised {
  ob_error *(*run)(void *context); // in the child, which leaves its results in files
  bool (*has_result)(void *context);
  void *context;
  double budget; // seconds, or 0. It waits for a first result
  size_t threads;
} ob_supervised;

typedef enum ob_ending { OB_ENDED_ITSELF, OB_ENDED_BY_BUDGET, OB_ENDED_BY_SIGNAL } ob_ending;

// Returns the search's own error. Interrupts stay blocked afterwards, so that the caller can
// finish.
OB_MUST_USE ob_error *ob_supervise(const ob_supervised *search, ob_ending *out_ending);
