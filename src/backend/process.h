// A child process behind three pipes. No call blocks past the deadline or on a full pipe, and the
// child's whole process group dies with this program, however that ends.
#pragma once

#include "base/memory.h"

typedef struct ob_process ob_process;

// `command` ends with NULL; its first word is looked up in PATH. Fails with OB_ERROR_MISSING.
OB_MUST_USE ob_error *ob_process_start(const char *const *command, bool echo_log,
                                       ob_process **out_process);
void ob_process_destroy(ob_process *process); // accepts NULL

// The same for a child that may ask for a password: it stays in the terminal's foreground, and only
// it dies with this program. `folder`, if not NULL, is then removed.
OB_MUST_USE ob_error *ob_process_start_attended(const char *const *command, const char *folder,
                                                bool echo_log, ob_process **out_process);

// What a quick command prints; "" if it can't be started.
const char *ob_process_output(ob_arena *arena, const char *const *command);

// For a child at the end of a link, which may be slow: time starts anew whenever bytes move.
void ob_process_excuse_transfers(ob_process *process);

// Starts an exchange, which may take this many seconds; 0 means any time.
void ob_process_begin(ob_process *process, double seconds);

// Gives up silently when the child stops listening: the next read says why.
void ob_process_write(ob_process *process, const void *data, size_t size);

// False when the child has ended or closed its output, or the time is up.
OB_MUST_USE bool ob_process_read(ob_process *process, void *data, size_t size);
bool ob_process_timed_out(const ob_process *process);

// Ends the child's input, and waits for the end of its output, or of the time.
void ob_process_finish(ob_process *process);

typedef struct ob_ending {
  enum { OB_EXITED, OB_SIGNALLED, OB_LINGERED } kind; // the last: it had to be killed
  int number;                                         // its status, or the signal
} ob_ending;

// Ends the child. After a failed read, tells how it ended.
ob_ending ob_process_stop(ob_process *process);
void ob_process_kill(ob_process *process); // at once

// The end of the child's stderr: all that is kept, or only what came during this exchange.
const char *ob_process_log(ob_process *process);
const char *ob_process_recent_log(ob_process *process);
const char *ob_process_opening_log(ob_process *process); // its first 256 KiB instead
void ob_process_add_log(ob_process *process, const char *text, size_t size);
