// A record of diff, quant, place or survey as JUnit XML (docs/neighbours.md).
#pragma once

#include <jansson.h>

#include "base/memory.h"

typedef struct ob_junit_run {
  const char *command;
  const char *subject;   // the model as the user named it, or NULL
  const json_t *record;  // NULL if the command ended before it had one
  const ob_error *error; // that the command ended with, or NULL
  bool has_failed;       // by its exit status, which options such as --exact decide too
} ob_junit_run;

void ob_junit_render(const ob_junit_run *run, ob_buffer *text);
