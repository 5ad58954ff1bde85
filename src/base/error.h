// Errors as values: NULL is success, and whoever receives an error owns it.
#pragma once

#include <stdbool.h>

#define OB_PRINTF(at) __attribute__((format(printf, (at), (at) + 1)))
#define OB_MUST_USE __attribute__((warn_unused_result))
#define OB_COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef enum ob_error_code {
  OB_ERROR_USAGE,       // the command line asks for something impossible
  OB_ERROR_IO,          // a file or a link can't be read or written
  OB_ERROR_DATA,        // a file, or an op's operands, are malformed or past a limit
  OB_ERROR_UNSUPPORTED, // valid, but the oracle or the backend does not implement it
  OB_ERROR_MISSING,     // a runtime or a runner is not installed, or does not start
  OB_ERROR_BACKEND,     // a runtime reported a failure
  OB_ERROR_CRASH,       // a runner died while it loaded or ran a model
  OB_ERROR_HANG,        // a runner did not answer in time
} ob_error_code;

typedef struct ob_error {
  ob_error_code code;
  char *message; // what went wrong: lower case, no final stop
  char *hint;    // the next step, or NULL
  char *log;     // the last lines that a runtime printed, or NULL
} ob_error;

#define OB_TRY(expression)                                                                         \
  do {                                                                                             \
    ob_error *tried_ = (expression);                                                               \
    if (tried_) return tried_;                                                                     \
  } while (0)

OB_MUST_USE __attribute__((returns_nonnull))
OB_PRINTF(2) ob_error *ob_fail(ob_error_code code, const char *format, ...);
void ob_error_destroy(ob_error *error);

// These return `error`, and pass NULL through.
OB_MUST_USE OB_PRINTF(2) ob_error *ob_error_context(ob_error *error, const char *format, ...);
OB_MUST_USE OB_PRINTF(2) ob_error *ob_error_hint(ob_error *error, const char *format, ...);
OB_MUST_USE ob_error *ob_error_log(ob_error *error, const char *log);
