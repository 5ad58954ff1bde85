#include "backend/job.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "backend/device/scripts.h"
#include "backend/words.h"

enum { SIGNAL_BASE = 128 };

// The command goes into a file through the open shell, so the login shell, which may be of any
// kind, sees none of it.
static ob_error *write_script(const ob_job *job, const char *const *command,
                              const char *library_folders) {
  ob_device *device = job->device;
  ob_buffer script = {0};
  if (library_folders)
    ob_buffer_printf(&script,
                     "export LD_LIBRARY_PATH=%s\"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\"\n",
                     ob_device_word(device, library_folders));
  ob_buffer_printf(&script, "set --");
  for (; *command; command++) ob_buffer_printf(&script, " %s", ob_device_word(device, *command));
  ob_buffer_printf(&script, "\n%s", ob_script_job);
  const char *text = ob_device_word(device, ob_buffer_text(&script));
  ob_buffer_clear(&script);
  ob_reply reply;
  OB_TRY(ob_device_ask(device, OB_DEVICE_SLOW, &reply, "printf %%s %s >\"$run/%zu\"", text,
                       job->number));
  if (reply.succeeded) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_IO, "can't write in %s on %s", device->run, device->place),
                       "make room there, or name another folder in OPBLAME_DEVICE_FOLDER");
}

ob_error *ob_job_start(ob_device *device, const char *const *command, const char *library_folders,
                       bool verbose, ob_job *out_job) {
  *out_job = (ob_job){.device = device};
  if (!device)
    return ob_error_hint(ob_process_start(command, verbose, &out_job->process),
                         "check the path, and that the file is executable");
  out_job->number = ++device->job_count;
  OB_TRY(write_script(out_job, command, library_folders));
  const char *line = ob_arena_format(&device->arena, "exec sh %s/%zu",
                                     ob_device_word(device, device->run), out_job->number);
  ob_error *error = ob_process_start(
      ob_words_concat(&device->arena, device->link.later, (const char *[]){line, NULL}), verbose,
      &out_job->process);
  if (error)
    error->code = OB_ERROR_IO;
  else
    ob_process_excuse_transfers(out_job->process);
  return error;
}

void ob_job_destroy(ob_job *job) {
  ob_process_destroy(job->process);
  ob_reply reply;
  if (job->device)
    ob_error_destroy(
        ob_device_ask(job->device, OB_DEVICE_SLOW, &reply, "ob_stop %zu", job->number));
  *job = (ob_job){0};
}

// A shell, be it the device's or a launcher, passes a signal on as a status.
static ob_ending read_status(int status) {
  if (status > SIGNAL_BASE && status <= SIGNAL_BASE + SIGSYS)
    return (ob_ending){OB_SIGNALLED, status - SIGNAL_BASE};
  return (ob_ending){OB_EXITED, status};
}

ob_error *ob_job_stop(ob_job *job, ob_ending *out_ending) {
  *out_ending = ob_process_stop(job->process);
  if (!job->device) {
    if (out_ending->kind == OB_EXITED) *out_ending = read_status(out_ending->number);
    return NULL;
  }
  ob_reply status;
  OB_TRY(ob_device_ask(job->device, OB_DEVICE_QUICK, &status, "cat \"$run/%zu.status\" 2>/dev/null",
                       job->number));
  if (out_ending->kind != OB_EXITED || out_ending->number != OB_JOB_ENDED || !status.succeeded)
    return ob_device_fail_link(job->device, job->process);
  *out_ending = read_status((int)strtol(status.text, NULL, 10));
  return NULL;
}

// The job's shell answers a nudge on the job's own output, which tests the very link that is
// silent.
static ob_error *check_link(const ob_job *job) {
  static const char sign[] = OB_JOB_SIGN_OF_LIFE;
  ob_reply reply;
  OB_TRY(ob_device_ask(job->device, OB_DEVICE_QUICK, &reply, "ob_nudge %zu", job->number));
  char answer[sizeof sign] = {0};
  ob_process_begin(job->process, OB_DEVICE_QUICK);
  if (!ob_process_read(job->process, answer, strlen(sign)))
    return ob_device_fail_link(job->device, job->process);
  if (strcmp(answer, sign) == 0) return NULL;
  return ob_error_hint(
      ob_fail(OB_ERROR_IO, "an answer came too late over the link to %s", job->device->place),
      "this is no verdict on the model; raise --timeout");
}

ob_error *ob_job_abandon(ob_job *job) {
  ob_error *error = job->device ? check_link(job) : NULL;
  ob_process_kill(job->process);
  ob_reply reply;
  if (job->device && !error) // a hung runner may hold the accelerator that the next one needs
    error = ob_device_ask(job->device, OB_DEVICE_SLOW, &reply, "ob_stop %zu", job->number);
  return error;
}
