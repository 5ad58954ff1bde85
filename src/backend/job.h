// A command that runs here or on a device, and how it ended, apart from how its link did.
#pragma once

#include "backend/device/device.h"

typedef struct ob_job {
  ob_process *process; // itself, or the ssh or adb in front of it
  ob_device *device;   // or NULL
  size_t number;
} ob_job;

// `library_folders` goes before the device's LD_LIBRARY_PATH, and may be NULL. Destroy the job even
// after a failure, which is OB_ERROR_MISSING here and OB_ERROR_IO on a device.
OB_MUST_USE ob_error *ob_job_start(ob_device *device, const char *const *command,
                                   const char *library_folders, bool verbose, ob_job *out_job);
void ob_job_destroy(ob_job *job);

// Ends its input, and tells how it then ended. OB_ERROR_IO if the link did not last that long.
OB_MUST_USE ob_error *ob_job_stop(ob_job *job, ob_ending *out_ending);

// After a timeout, kills it. OB_ERROR_IO unless the link works, so that the silence was its own.
OB_MUST_USE ob_error *ob_job_abandon(ob_job *job);
