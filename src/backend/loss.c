#include "backend/loss.h"

#include <signal.h>
#include <string.h>

// No program sends itself these by mistake; the last two come of a `ulimit`.
static bool comes_from_outside(int signal_number) {
  return signal_number == SIGKILL || signal_number == SIGTERM || signal_number == SIGINT ||
         signal_number == SIGHUP || signal_number == SIGQUIT || signal_number == SIGXCPU ||
         signal_number == SIGXFSZ;
}

static ob_error *explain_ending(ob_ending ending, const char *activity) {
  const char *name = ending.kind == OB_SIGNALLED ? sigabbrev_np(ending.number) : NULL;
  ob_error *error;
  if (ending.kind == OB_LINGERED)
    error = ob_fail(OB_ERROR_CRASH, "the runner closed its output %s", activity);
  else if (ending.kind == OB_EXITED)
    error = ob_fail(OB_ERROR_CRASH, "the runner exited with status %d %s", ending.number, activity);
  else if (comes_from_outside(ending.number))
    return ob_error_hint(
        ob_fail(OB_ERROR_IO, "the runner was killed from outside by SIG%s %s", name, activity),
        "this is no verdict on the model; %s",
        ending.number == SIGKILL
            ? "if nobody killed it, memory ran out (see dmesg): free some, and run this again"
        : ending.number == SIGXCPU || ending.number == SIGXFSZ
            ? "raise the limit that `ulimit -a` shows"
            : "run this again");
  else
    error = ob_fail(OB_ERROR_CRASH, "the runner was killed by signal %d (SIG%s, %s) %s",
                    ending.number, name ? name : "RT", strsignal(ending.number), activity);
  return ob_error_hint(error, "--verbose shows all that it printed; if the model runs on another "
                              "backend, report the crash to this runtime's makers");
}

ob_error *ob_explain_loss(ob_job *job, const char *violation, double timeout,
                          const char *activity) {
  ob_error *error;
  if (violation) {
    ob_process_kill(job->process);
    error = ob_error_hint(
        ob_fail(OB_ERROR_BACKEND, "the runner broke the protocol %s: %s", activity, violation),
        "a runner's stdout carries only the messages of docs/runner-protocol.md; anything else "
        "belongs on stderr");
  } else if (ob_process_timed_out(job->process)) {
    OB_TRY(ob_job_abandon(job));
    error = ob_error_hint(
        ob_fail(OB_ERROR_HANG, "the runner gave no answer in %g s %s", timeout, activity),
        "if it is only slow, raise --timeout");
  } else {
    ob_ending ending;
    OB_TRY(ob_job_stop(job, &ending));
    error = explain_ending(ending, activity);
  }
  return ob_error_log(error, ob_process_log(job->process));
}
