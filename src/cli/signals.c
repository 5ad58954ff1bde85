#include "cli/signals.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/temporary.h"
#include "cli/command.h"

static const struct {
  int number;
  const char *message; // NULL if the call that raised it is left to fail
} signals[] = {
    {SIGINT, "error: interrupted by SIGINT\n"},
    {SIGTERM, "error: interrupted by SIGTERM\n"},
    {SIGHUP, "error: interrupted by SIGHUP\n"},
    {SIGQUIT, "error: interrupted by SIGQUIT\n"},
    {SIGXCPU, "error: the limit on processor time is reached\n  next: raise it with ulimit -t\n"},
    {SIGBUS, "error: a file was cut short while it was read\n"
             "  next: wait until it is written, and run this again\n"},
    {SIGPIPE},
    {SIGXFSZ},
};

static pid_t speaker; // a forked search leaves the words to its parent

static bool say(const char *text) {
  return write(STDERR_FILENO, text, strlen(text)) > 0;
}

static void handle(int number) {
  size_t row = 0;
  while (signals[row].number != number) row++;
  if (!signals[row].message) return;
  ob_temporary_remove_all();
  if (getpid() == speaker) {
    if (isatty(STDERR_FILENO)) say("\r\033[K"); // the line of progress
    say(signals[row].message);
  }
  if (number == SIGBUS || number == SIGXCPU) _exit(OB_EXIT_ERROR);
  // A shell ends its loop only if its child died of the signal.
  signal(number, SIG_DFL);
  raise(number);
}

// A file would take the number of a closed stream, and then get what is printed.
static void occupy_closed_streams(void) {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
}

void ob_signals_install(void) {
  speaker = getpid();
  occupy_closed_streams();
  atexit(ob_temporary_remove_all);
  // Unlike SIG_IGN, a handler does not pass on to runners.
  struct sigaction action = {.sa_flags = SA_RESTART}, before;
  action.sa_handler = handle;
  sigfillset(&action.sa_mask);
  for (size_t i = 0; i < OB_COUNT(signals); i++)
    if (sigaction(signals[i].number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
      sigaction(signals[i].number, &action, NULL);
}
