// Another machine. One shell stays open on it while opblame runs: it answers questions, tells a
// dead link from a dead runner, and, when its input ends for whatever reason, stops every job.
#pragma once

#include "backend/backend.h"
#include "backend/device/transport.h"
#include "backend/platform.h"
#include "backend/process.h"

enum { OB_DEVICE_SLOW = 120, OB_DEVICE_QUICK = 8 }; // seconds for an answer

// It lasts until the program ends. Not thread-safe.
typedef struct ob_device {
  ob_arena arena;
  const char *place;
  ob_transport link;
  ob_process *shell; // NULL while the link is down
  ob_error *trouble; // why it is
  ob_platform platform;
  ob_device_info info;
  const char *cache, *run; // its folders: for what is kept, and for this run
  size_t job_count;
  struct ob_device_note *notes;
  struct ob_device *next;
} ob_device;

// Connects, unless it is connected, or was never reached. Errors here and below are OB_ERROR_IO.
OB_MUST_USE ob_error *ob_device_open(const ob_address *address, bool verbose,
                                     ob_device **out_device);

typedef struct ob_reply {
  bool succeeded;
  const char *text; // its stdout, in the device's arena
  size_t size;
} ob_reply;

// Runs shell code there. Anything of the user's in it must have passed through ob_device_word.
OB_MUST_USE OB_PRINTF(4) ob_error *ob_device_ask(ob_device *device, double seconds,
                                                 ob_reply *out_reply, const char *format, ...);
const char *ob_device_word(ob_device *device, const char *text);

// The same as a path, which may start with ~/.
const char *ob_device_path(ob_device *device, const char *path);

// Like ob_device_ask, but each command runs once.
OB_MUST_USE OB_PRINTF(3) ob_error *ob_device_learn(ob_device *device, ob_reply *out_reply,
                                                   const char *format, ...);

// What has been found out or done already. NULL if nothing was noted under that key.
const ob_reply *ob_device_recall(const ob_device *device, const char *key);
void ob_device_note(ob_device *device, const char *key, ob_reply reply);

// The error for a link that has dropped or fallen silent; `process` was at its end.
OB_MUST_USE ob_error *ob_device_fail_link(const ob_device *device, ob_process *process);

ob_device_info ob_device_info_here(void);
