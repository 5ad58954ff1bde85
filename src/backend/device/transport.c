#include "backend/device/transport.h"

#include <stdlib.h>
#include <string.h>

#include "backend/process.h"
#include "backend/words.h"
#include "base/text.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

// -T asks for the shell protocol without a terminal, which alone passes bytes unchanged, keeps
// stderr apart and tells the exit status. A device that lacks it is refused by adb.
static ob_transport plan_adb(ob_arena *arena, const ob_address *address) {
  const char *const *words =
      ob_words_concat(arena, address->host ? WORDS("adb", "-s", address->host) : WORDS("adb"),
                      WORDS("shell", "-T", "-e", "none"));
  return (ob_transport){words, words,
                        .advice = "check that `adb devices` lists it as `device`, and that it has "
                                  "Android 7 or later; with several, name one: @adb://SERIAL"};
}

static const char *const *ssh_destination(ob_arena *arena, const ob_address *address) {
  const char *const *words = WORDS("--", address->host);
  if (address->port) words = ob_words_concat(arena, WORDS("-p", address->port), words);
  return ob_words_concat(arena, address->user ? WORDS("-l", address->user) : NULL, words);
}

// What the user's configuration comes to for this host, one setting a line.
static const char *read_configuration(ob_arena *arena, const char *const *destination) {
  return ob_process_output(arena, ob_words_concat(arena, WORDS("ssh", "-G"), destination));
}

// A socket's path is short, and ssh expands parts of it.
static const char *create_socket_folder(ob_arena *arena) {
  enum { MAX_PARENT_LENGTH = 60 };
  const char *parent = getenv("TMPDIR");
  if (!parent || *parent != '/' || strlen(parent) > MAX_PARENT_LENGTH || strpbrk(parent, "%$"))
    parent = "/tmp";
  return mkdtemp(ob_arena_format(arena, "%s/opblame-XXXXXX", parent));
}

static ob_transport plan_ssh(ob_arena *arena, const ob_address *address) {
  const char *const *destination = ssh_destination(arena, address);
  const char *configuration = read_configuration(arena, destination);
  // As scp does, this turns off what a configuration sets up for a person at a terminal.
  const char *const *common = WORDS("ssh", "-T", "-x", "-a", "-o", "RemoteCommand=none", "-o",
                                    "ClearAllForwardings=yes", "-o", "PermitLocalCommand=no");
  if (strstr(configuration, "\nserveraliveinterval 0\n"))
    common = ob_words_concat(arena, common, WORDS("-o", "ServerAliveInterval=15"));

  ob_transport link = {.first = common};
  if (!strstr(configuration, "\ncontrolpath ")) link.folder = create_socket_folder(arena);
  if (link.folder) {
    const char *socket = ob_arena_format(arena, "%s/ssh", link.folder);
    common = ob_words_concat(arena, common, WORDS("-S", socket));
    link.first =
        ob_words_concat(arena, common, WORDS("-o", "ControlMaster=yes", "-o", "ControlPersist=no"));
  }
  link.later =
      ob_words_concat(arena, common, WORDS("-o", "ControlMaster=no", "-o", "BatchMode=yes"));
  link.first = ob_words_concat(arena, link.first, destination);
  link.later = ob_words_concat(arena, link.later, destination);
  link.advice = ob_arena_format(arena, "check that the device is up, and that `ssh %s true` works",
                                ob_text_shell_word(arena, address->text));
  return link;
}

ob_transport ob_transport_plan(ob_arena *arena, const ob_address *address) {
  return address->is_adb ? plan_adb(arena, address) : plan_ssh(arena, address);
}
