// A child process behind three pipes. No call blocks past the deadline or on a full pipe, and the
// child's whole process group dies with this program, however that ends.
#pragma once

#include "base/memory.h"

typedef struct ob_process ob_process;

// `command` ends with NULL; its first word is looked up in PATH. Fails with OB_ERROR_MISSING.
OB_MUST_USE ob_error *ob_process_start(const char *const *command, bool echo_log,
                                       ob_process **out_process);
void ob_process_destroy(ob_process *process); // accepts NULL

// Starts an exchange, which may take this many seconds; 0 means any time.
void ob_process_begin(ob_process *process, double seconds);

// Gives up silently when the child stops listening: the next read says why.
void ob_process_write(ob_process *process, const void *data, size_t size);

// False when the child has ended or closed its output, or the time is up.
OB_MUST_USE bool ob_process_read(ob_process *process, void *data, size_t size);
bool ob_process_timed_out(const ob_process *process);

// Ends the child. After a failed read, says how it ended: "was killed by SIGSEGV (...)".
const char *ob_process_stop(ob_process *process, ob_arena *arena);
void ob_process_kill(ob_process *process); // at once

// The end of the child's stderr: all that is kept, or only what came during this exchange.
const char *ob_process_log(ob_process *process);
const char *ob_process_recent_log(ob_process *process);
const char *ob_process_opening_log(ob_process *process); // its first 256 KiB instead
void ob_process_add_log(ob_process *process, const char *text, size_t size);
