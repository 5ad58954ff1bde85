#include "backend/process.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

enum {
  INBOX_SIZE = 1 << 16,
  PIPE_SIZE = 1 << 18,
  LOG_SIZE = 1 << 12,
  OPENING_LOG_SIZE = 1 << 18,
  POLL_MILLISECONDS = 100
};
enum { REQUESTS, ANSWERS, CHATTER, LIFELINE, PIPE_COUNT };
enum { READ_END, WRITE_END };
static const double seconds_to_exit = 2, seconds_over_link = 8;

struct ob_process {
  pid_t child, guard; // the guard leads the process group
  int pipes[PIPE_COUNT][2];
  bool has_ended, was_stopped, timed_out, echo_log, excuses_transfers;
  enum { IN_TEXT, AFTER_ESCAPE, IN_COLOUR } log_state;
  int status;
  double seconds_allowed, seconds_left, counted_until;
  size_t inbox_start, inbox_end;
  uint8_t inbox[INBOX_SIZE];
  size_t log_size, recent_log_size;
  char log[LOG_SIZE + 1];
  ob_buffer opening_log;
};

static void close_end(int *fd) {
  if (*fd >= 0) close(*fd);
  *fd = -1;
}

// Returns an errno value. `streams` become its stdin, stdout and stderr; -1 is /dev/null.
// A `group` of 0 is a new one, and -1 is ours.
static int spawn(const char *const *command, const int streams[3], pid_t group, pid_t *out_pid) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < 3; i++) {
    if (streams[i] < 0)
      posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0);
    else
      posix_spawn_file_actions_adddup2(&actions, streams[i], i);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (group >= 0) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  posix_spawnattr_setpgroup(&attributes, group);
  int problem =
      posix_spawnp(out_pid, command[0], &actions, &attributes, (char *const *)command, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (problem) *out_pid = 0;
  return problem;
}

// The lifeline closes when this program ends, even by SIGKILL. The guard then kills its group, and
// the child and the folder that it was given.
static int spawn_guard(ob_process *process, const char *folder) {
  static const char script[] = "read _; [ $1 = 0 ] || kill -s KILL $1; "
                               "[ -z \"$2\" ] || rm -rf \"$2\"; kill -s KILL 0";
  char child[16];
  snprintf(child, sizeof child, "%d", process->child);
  const char *const guard[] = {"/bin/sh", "-c", script, "opblame-guard", child, folder, NULL};
  return spawn(guard, (int[]){process->pipes[LIFELINE][READ_END], -1, -1}, 0, &process->guard);
}

static int launch(ob_process *process, const char *const *command, bool is_attended,
                  const char *folder) {
  int(*pipes)[2] = process->pipes;
  for (int i = 0; i < PIPE_COUNT; i++)
    if (pipe2(pipes[i], O_CLOEXEC) != 0) return errno;

  int problem = is_attended ? 0 : spawn_guard(process, NULL);
  int streams[] = {pipes[REQUESTS][READ_END], pipes[ANSWERS][WRITE_END], pipes[CHATTER][WRITE_END]};
  if (!problem)
    problem = spawn(command, streams, is_attended ? -1 : process->guard, &process->child);
  if (!problem && is_attended) problem = spawn_guard(process, folder);
  if (problem) return problem;
  prlimit(process->child, RLIMIT_CORE, &(struct rlimit){0}, NULL);

  // The read end of the requests stays open here, so that no write can raise SIGPIPE.
  close_end(&pipes[ANSWERS][WRITE_END]);
  close_end(&pipes[CHATTER][WRITE_END]);
  fcntl(pipes[REQUESTS][WRITE_END], F_SETFL, O_NONBLOCK);
  fcntl(pipes[CHATTER][READ_END], F_SETFL, O_NONBLOCK);
  fcntl(pipes[REQUESTS][WRITE_END], F_SETPIPE_SZ, PIPE_SIZE);
  fcntl(pipes[ANSWERS][READ_END], F_SETPIPE_SZ, PIPE_SIZE);
  return 0;
}

static ob_error *start(const char *const *command, bool is_attended, const char *folder,
                       bool echo_log, ob_process **out_process) {
  ob_process *process = ob_alloc(1, sizeof *process);
  process->echo_log = echo_log;
  process->seconds_allowed = process->seconds_left = INFINITY;
  memset(process->pipes, -1, sizeof process->pipes);
  int problem = launch(process, command, is_attended, folder);
  *out_process = problem ? NULL : process;
  if (!problem) return NULL;
  ob_process_destroy(process);
  return ob_fail(OB_ERROR_MISSING, "can't start %s: %s", command[0], strerror(problem));
}

ob_error *ob_process_start(const char *const *command, bool echo_log, ob_process **out_process) {
  return start(command, false, NULL, echo_log, out_process);
}

ob_error *ob_process_start_attended(const char *const *command, const char *folder, bool echo_log,
                                    ob_process **out_process) {
  return start(command, true, folder, echo_log, out_process);
}

void ob_process_excuse_transfers(ob_process *process) {
  process->excuses_transfers = true;
}

// Drops colour codes, and makes other control characters spaces. Returns the new size.
static size_t clean_log(ob_process *process, const char *text, size_t size, char *out_text) {
  size_t count = 0;
  for (size_t i = 0; i < size; i++) {
    unsigned char byte = (unsigned char)text[i];
    if (process->log_state == AFTER_ESCAPE && byte == '[') {
      process->log_state = IN_COLOUR;
    } else if (process->log_state != IN_COLOUR || !(isdigit(byte) || byte == ';')) {
      bool is_dropped = byte == '\033' || (process->log_state == IN_COLOUR && byte == 'm');
      bool is_control = (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f;
      process->log_state = byte == '\033' ? AFTER_ESCAPE : IN_TEXT;
      if (!is_dropped) out_text[count++] = is_control ? ' ' : (char)byte;
    }
  }
  return count;
}

void ob_process_add_log(ob_process *process, const char *text, size_t size) {
  if (size > LOG_SIZE) {
    text += size - LOG_SIZE;
    size = LOG_SIZE;
  }
  char clean[LOG_SIZE];
  size = clean_log(process, text, size, clean);
  size_t kept = process->log_size + size > LOG_SIZE ? LOG_SIZE - size : process->log_size;
  memmove(process->log, process->log + process->log_size - kept, kept);
  memcpy(process->log + kept, clean, size);
  process->log_size = kept + size;
  process->log[process->log_size] = '\0';
  process->recent_log_size += size;
  size_t room = OPENING_LOG_SIZE - process->opening_log.size;
  ob_buffer_append(&process->opening_log, process->log + kept, size < room ? size : room);
  if (process->echo_log) fwrite(process->log + kept, 1, size, stderr);
}

// Reads no more than a pipe holds, so a child that never stops printing can't keep us here.
static void drain_log(ob_process *process) {
  int *fd = &process->pipes[CHATTER][READ_END];
  char text[LOG_SIZE];
  for (int i = 0; i < INBOX_SIZE / LOG_SIZE && *fd >= 0; i++) {
    ssize_t size = read(*fd, text, sizeof text);
    if (size == 0) close_end(fd);
    if (size <= 0) return;
    ob_process_add_log(process, text, (size_t)size);
  }
}

const char *ob_process_log(ob_process *process) {
  drain_log(process);
  const char *first_break = strchr(process->log, '\n');
  bool starts_in_mid_line = process->log_size == LOG_SIZE && first_break && first_break[1];
  return starts_in_mid_line ? first_break + 1 : process->log;
}

const char *ob_process_opening_log(ob_process *process) {
  drain_log(process);
  return ob_buffer_text(&process->opening_log);
}

const char *ob_process_recent_log(ob_process *process) {
  const char *whole = ob_process_log(process);
  if (process->recent_log_size >= process->log_size) return whole;
  return process->log + process->log_size - process->recent_log_size;
}

static bool has_ended(ob_process *process) {
  if (!process->has_ended)
    process->has_ended = waitpid(process->child, &process->status, WNOHANG) != 0;
  return process->has_ended;
}

static void advance(struct iovec *place, size_t size) {
  *place = (struct iovec){(uint8_t *)place->iov_base + size, place->iov_len - size};
}

// What is wanted goes straight to its place, and only the rest to the inbox.
static void take_answers(ob_process *process, struct iovec *wanted) {
  int *answers = &process->pipes[ANSWERS][READ_END];
  struct iovec places[] = {wanted ? *wanted : (struct iovec){0},
                           {process->inbox + process->inbox_end, INBOX_SIZE - process->inbox_end}};
  ssize_t size = readv(*answers, places, OB_COUNT(places));
  if (size == 0) close_end(answers);
  if (size <= 0) return;
  size_t placed = (size_t)size < places[0].iov_len ? (size_t)size : places[0].iov_len;
  if (wanted) advance(wanted, placed);
  process->inbox_end += (size_t)size - placed;
}

// Waits until something can move, and moves what the child has sent. False if nothing more will.
// With `wanted` NULL, it is room to write that is waited for.
static bool pump(ob_process *process, struct iovec *wanted) {
  int *answers = &process->pipes[ANSWERS][READ_END];
  if (*answers < 0) return false;
  if (process->inbox_start == process->inbox_end) process->inbox_start = process->inbox_end = 0;
  size_t room = INBOX_SIZE - process->inbox_end;
  struct pollfd watched[] = {
      [REQUESTS] = {wanted ? -1 : process->pipes[REQUESTS][WRITE_END], POLLOUT},
      [ANSWERS] = {room ? *answers : -1, POLLIN},
      [CHATTER] = {process->pipes[CHATTER][READ_END], POLLIN},
  };
  // A grandchild can keep the pipes open, so their end is not the only sign of death.
  bool had_ended = has_ended(process);
  poll(watched, OB_COUNT(watched), had_ended ? 0 : POLL_MILLISECONDS);
  if (watched[CHATTER].revents) drain_log(process);
  if (watched[ANSWERS].revents)
    take_answers(process, wanted);
  else if (had_ended)
    return false;
  // A long gap means that this program was suspended, which is no fault of the child's.
  double time = ob_clock_seconds();
  process->seconds_left -= fmin(time - process->counted_until, 1);
  if (process->excuses_transfers && (watched[REQUESTS].revents || watched[ANSWERS].revents))
    process->seconds_left = process->seconds_allowed;
  process->counted_until = time;
  process->timed_out = process->seconds_left < 0;
  return !process->timed_out;
}

void ob_process_begin(ob_process *process, double seconds) {
  drain_log(process);
  process->recent_log_size = 0;
  process->timed_out = false;
  process->seconds_allowed = process->seconds_left = seconds > 0 ? seconds : INFINITY;
  process->counted_until = ob_clock_seconds();
}

void ob_process_write(ob_process *process, const void *data, size_t size) {
  int *requests = &process->pipes[REQUESTS][WRITE_END];
  for (const uint8_t *next = data; size > 0 && *requests >= 0;) {
    ssize_t written = write(*requests, next, size);
    if (written > 0) {
      next += written;
      size -= (size_t)written;
    } else if (!pump(process, NULL) || process->inbox_end == INBOX_SIZE) {
      close_end(requests);
    }
  }
}

bool ob_process_read(ob_process *process, void *data, size_t size) {
  if (!size) return true;
  struct iovec wanted = {data, size};
  size_t ready = process->inbox_end - process->inbox_start;
  if (ready > size) ready = size;
  memcpy(data, process->inbox + process->inbox_start, ready);
  process->inbox_start += ready;
  advance(&wanted, ready);
  while (wanted.iov_len)
    if (process->timed_out || !pump(process, &wanted)) return false;
  return true;
}

void ob_process_finish(ob_process *process) {
  close_end(&process->pipes[REQUESTS][WRITE_END]);
  for (char byte; ob_process_read(process, &byte, 1);) ob_process_add_log(process, &byte, 1);
}

const char *ob_process_output(ob_arena *arena, const char *const *command) {
  enum { SECONDS = 30 };
  ob_process *process;
  ob_error_destroy(ob_process_start(command, false, &process));
  if (!process) return "";
  ob_process_begin(process, SECONDS);
  close_end(&process->pipes[REQUESTS][WRITE_END]);
  ob_buffer text = {0};
  for (char byte; text.size < INBOX_SIZE && ob_process_read(process, &byte, 1);)
    ob_buffer_append(&text, &byte, 1);
  ob_process_destroy(process);
  return ob_buffer_finish(&text, arena);
}

bool ob_process_timed_out(const ob_process *process) {
  return process->timed_out;
}

void ob_process_kill(ob_process *process) {
  if (process->guard) kill(-process->guard, SIGKILL);
  if (process->child && !process->has_ended) {
    kill(process->child, SIGKILL); // it may have left the group
    waitpid(process->child, &process->status, 0);
    process->has_ended = process->was_stopped = true;
  }
  if (process->guard) waitpid(process->guard, NULL, 0);
  process->guard = 0;
}

// The end of its input asks a runner to leave; a driver gets a moment to release its device.
static void dismiss(ob_process *process) {
  close_end(&process->pipes[REQUESTS][WRITE_END]);
  double deadline =
      ob_clock_seconds() + (process->excuses_transfers ? seconds_over_link : seconds_to_exit);
  while (process->child && !process->timed_out && !has_ended(process) &&
         ob_clock_seconds() < deadline) {
    drain_log(process);
    poll(NULL, 0, 1);
  }
  ob_process_kill(process);
  if (process->child) drain_log(process);
}

ob_ending ob_process_stop(ob_process *process) {
  dismiss(process);
  if (process->was_stopped) return (ob_ending){OB_LINGERED};
  return WIFEXITED(process->status) ? (ob_ending){OB_EXITED, WEXITSTATUS(process->status)}
                                    : (ob_ending){OB_SIGNALLED, WTERMSIG(process->status)};
}

void ob_process_destroy(ob_process *process) {
  if (!process) return;
  dismiss(process);
  for (int i = 0; i < PIPE_COUNT; i++) {
    close_end(&process->pipes[i][READ_END]);
    close_end(&process->pipes[i][WRITE_END]);
  }
  ob_buffer_clear(&process->opening_log);
  free(process);
}
