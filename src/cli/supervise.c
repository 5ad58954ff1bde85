#include "cli/supervise.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/parallel.h"

enum { TEXT_SIZE = 1 << 14, TICK_NANOSECONDS = 20000000 };

// The child's error, in memory that both see.
typedef struct mailbox {
  bool has_error;
  ob_error_code code;
  char message[TEXT_SIZE], hint[TEXT_SIZE], log[TEXT_SIZE];
} mailbox;

static void work(const ob_supervised *search, mailbox *box) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  ob_parallel_start(search->threads);
  ob_error *error = search->run(search->context);
  ob_parallel_stop();
  if (!error) return;
  box->code = error->code;
  snprintf(box->message, TEXT_SIZE, "%s", error->message);
  snprintf(box->hint, TEXT_SIZE, "%s", error->hint ? error->hint : "");
  snprintf(box->log, TEXT_SIZE, "%s", error->log ? error->log : "");
  box->has_error = true;
  ob_error_destroy(error);
}

static ob_error *collect(const mailbox *box, int status) {
  if (!box->has_error && status == 0) return NULL;
  if (!box->has_error)
    return ob_error_hint(ob_fail(OB_ERROR_IO, "the search ended with %s %d",
                                 WIFSIGNALED(status) ? "signal" : "status",
                                 WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status)),
                         "unless memory ran out, this is a bug in opblame; please report it");
  ob_error *error = ob_fail(box->code, "%s", box->message);
  if (*box->hint) error = ob_error_hint(error, "%s", box->hint);
  return *box->log ? ob_error_log(error, box->log) : error;
}

// Asked first, so that it removes its temporary files.
static void stop(pid_t child, int *out_status) {
  enum { PATIENCE_SECONDS = 2 };
  kill(child, SIGTERM);
  for (double end = ob_clock_seconds() + PATIENCE_SECONDS; ob_clock_seconds() < end;) {
    if (waitpid(child, out_status, WNOHANG) == child) return;
    nanosleep(&(struct timespec){0, TICK_NANOSECONDS}, NULL);
  }
  if (kill(child, SIGKILL) == 0) waitpid(child, out_status, 0);
}

static ob_ending watch(const ob_supervised *search, const sigset_t *interrupts, pid_t child,
                       int *out_status) {
  double deadline = ob_clock_seconds() + search->budget;
  for (;;) {
    // A terminal's interrupt reaches the child too, and must not be taken for its own end.
    bool has_ended = waitpid(child, out_status, WNOHANG) == child;
    bool is_interrupted =
        sigtimedwait(interrupts, NULL, &(struct timespec){0, has_ended ? 0 : TICK_NANOSECONDS}) > 0;
    if (has_ended && !is_interrupted) return OB_ENDED_ITSELF;
    if (!is_interrupted && !(search->budget > 0 && ob_clock_seconds() > deadline &&
                             search->has_result(search->context)))
      continue;
    if (!has_ended) stop(child, out_status);
    return is_interrupted ? OB_ENDED_BY_SIGNAL : OB_ENDED_BY_BUDGET;
  }
}

ob_error *ob_supervise(const ob_supervised *search, ob_ending *out_ending) {
  static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
  *out_ending = OB_ENDED_ITSELF;
  mailbox *box = mmap(NULL, sizeof *box, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (box == MAP_FAILED) return ob_fail(OB_ERROR_IO, "can't start the search: %s", strerror(errno));
  sigset_t interrupts, before;
  sigemptyset(&interrupts);
  for (size_t i = 0; i < OB_COUNT(numbers); i++) {
    struct sigaction action;
    sigaction(numbers[i], NULL, &action);
    if (numbers[i] != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&interrupts, numbers[i]);
  }
  ob_parallel_stop(); // threads don't survive a fork
  fflush(NULL);
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &interrupts, &before);
  pid_t child = fork();
  if (child == 0) {
    sigprocmask(SIG_SETMASK, &before, NULL);
    work(search, box);
    exit(0);
  }
  ob_error *error =
      child < 0 ? ob_fail(OB_ERROR_IO, "can't start the search: %s", strerror(errno)) : NULL;
  int status = 0;
  if (!error) *out_ending = watch(search, &interrupts, child, &status);
  if (!error && *out_ending == OB_ENDED_ITSELF) error = collect(box, status);
  munmap(box, sizeof *box);
  return error;
}
