#include "backend/device/device.h"

#include <stdlib.h>
#include <string.h>

#include "backend/device/scripts.h"
#include "backend/interruption.h"
#include "backend/scratch.h"
#include "backend/words.h"
#include "base/text.h"

enum { MAX_REPLY = 1 << 20 };

struct ob_device_note {
  const char *key;
  ob_reply reply;
  struct ob_device_note *next;
};

static ob_device *devices;

const char *ob_device_word(ob_device *device, const char *text) {
  return ob_text_shell_word(&device->arena, text);
}

const char *ob_device_path(ob_device *device, const char *path) {
  if (strncmp(path, "~/", 2) != 0) return ob_device_word(device, path);
  return ob_arena_format(&device->arena, "\"$HOME\"%s", ob_device_word(device, path + 1));
}

ob_error *ob_device_fail_link(const ob_device *device, ob_process *process) {
  const char *event = !device->run                    ? "can't reach"
                      : ob_process_timed_out(process) ? "no more answers come over the link to"
                                                      : "lost the link to";
  ob_error *error = ob_fail(OB_ERROR_IO, "%s %s", event, device->place);
  error = ob_error_hint(error, "%s%s", device->run ? "this is no verdict on the model; " : "",
                        device->link.advice);
  return ob_error_log(error, ob_process_recent_log(process));
}

static void disconnect(ob_device *device) {
  ob_process_destroy(device->shell);
  device->shell = NULL;
  if (device->link.folder) ob_scratch_remove(device->link.folder);
  device->link.folder = NULL;
}

// Takes over `error`, and gives a copy.
static ob_error *give_up(ob_device *device, ob_error *error) {
  ob_error_destroy(device->trouble);
  device->trouble = error;
  disconnect(device);
  return ob_copy_error(error);
}

// The output is followed by a mark, and then by the status and a line end.
static bool read_reply(ob_device *device, ob_reply *out_reply) {
  static const char mark[] = "\nopblame-done ";
  const size_t length = strlen(mark);
  ob_buffer seen = {0};
  bool is_marked = false;
  char byte = 0;
  while (!is_marked && seen.size < MAX_REPLY && ob_process_read(device->shell, &byte, 1)) {
    ob_buffer_append(&seen, &byte, 1);
    is_marked = seen.size >= length && memcmp(seen.data + seen.size - length, mark, length) == 0;
  }
  bool is_whole = is_marked && ob_process_read(device->shell, &byte, 1);
  if (is_whole) {
    size_t size = seen.size - length;
    seen.data[size] = '\0';
    *out_reply = (ob_reply){byte == '0', ob_arena_copy(&device->arena, seen.data, size + 1), size};
  }
  while (is_whole && byte != '\n') is_whole = ob_process_read(device->shell, &byte, 1);
  ob_buffer_clear(&seen);
  return is_whole;
}

static ob_error *exchange(ob_device *device, double seconds, const char *code,
                          ob_reply *out_reply) {
  *out_reply = (ob_reply){.text = ""};
  if (!device->shell) return ob_copy_error(device->trouble);
  char *request = ob_format("{ %s\n} </dev/null; printf '\\nopblame-%%s %%s\\n' done $?\n", code);
  ob_process_begin(device->shell, seconds);
  ob_process_write(device->shell, request, strlen(request));
  free(request);
  if (read_reply(device, out_reply)) return NULL;
  ob_process_stop(device->shell);
  return give_up(device, ob_device_fail_link(device, device->shell));
}

ob_error *ob_device_ask(ob_device *device, double seconds, ob_reply *out_reply, const char *format,
                        ...) {
  va_list arguments;
  va_start(arguments, format);
  char *code = ob_vformat(format, arguments);
  va_end(arguments);
  ob_error *error = exchange(device, seconds, code, out_reply);
  free(code);
  return error;
}

const ob_reply *ob_device_recall(const ob_device *device, const char *key) {
  for (const struct ob_device_note *note = device->notes; note; note = note->next)
    if (strcmp(note->key, key) == 0) return &note->reply;
  return NULL;
}

void ob_device_note(ob_device *device, const char *key, ob_reply reply) {
  struct ob_device_note note = {ob_arena_format(&device->arena, "%s", key), reply, device->notes};
  device->notes = ob_arena_copy(&device->arena, &note, sizeof note);
}

ob_error *ob_device_learn(ob_device *device, ob_reply *out_reply, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *code = ob_vformat(format, arguments);
  va_end(arguments);
  const ob_reply *known = ob_device_recall(device, code);
  ob_error *error = known ? NULL : exchange(device, OB_DEVICE_SLOW, code, out_reply);
  if (known)
    *out_reply = *known;
  else if (!error)
    ob_device_note(device, code, *out_reply);
  free(code);
  return error;
}

static ob_device_info read_description(ob_arena *arena, const char *lines, ob_platform platform) {
  char *rest = ob_arena_format(arena, "%s\n", lines);
  const char *name = strsep(&rest, "\n"), *system = strsep(&rest, "\n");
  return (ob_device_info){name, platform.architecture ? platform.architecture : "", system};
}

ob_device_info ob_device_info_here(void) {
  static ob_arena arena;
  static ob_device_info info;
  const char *const command[] = {"/bin/sh", "-c", ob_script_describe, NULL};
  if (!info.name)
    info = read_description(&arena, ob_process_output(&arena, command), ob_platform_here());
  return info;
}

static ob_error *claim_folder(ob_device *device) {
  const char *named = getenv("OPBLAME_DEVICE_FOLDER");
  ob_reply cache, run;
  OB_TRY(ob_device_ask(device, OB_DEVICE_SLOW, &cache, "ob_begin %s",
                       ob_device_path(device, named ? named : "")));
  if (!cache.succeeded) {
    ob_error *error = ob_error_hint(
        ob_fail(OB_ERROR_IO, "%s has no folder in which to write and run a program", device->place),
        "name one of your own there in OPBLAME_DEVICE_FOLDER");
    return give_up(device, ob_error_log(error, ob_process_recent_log(device->shell)));
  }
  OB_TRY(ob_device_ask(device, OB_DEVICE_SLOW, &run, "printf %%s \"$run\""));
  device->cache = cache.text;
  device->run = run.text;
  return NULL;
}

static ob_error *connect_device(ob_device *device, const ob_address *address, bool verbose) {
  ob_arena *arena = &device->arena;
  device->run = NULL;
  device->link = ob_transport_plan(arena, address);
  const char *const *command =
      ob_words_concat(arena, device->link.first, (const char *[]){"exec sh", NULL});
  ob_error *error =
      ob_process_start_attended(command, device->link.folder, verbose, &device->shell);
  if (error) {
    error->code = OB_ERROR_IO;
    return give_up(device, ob_error_hint(error, "install %s, or put it on PATH", command[0]));
  }
  ob_reply reply; // the first one also holds what the login has printed
  OB_TRY(ob_device_ask(device, OB_DEVICE_SLOW, &reply, "%s", ob_script_functions));
  // uname tells of the kernel, and a 64-bit one often runs a 32-bit system.
  OB_TRY(ob_device_ask(device, OB_DEVICE_SLOW, &reply, "ob_head \"$(command -v sh)\""));
  device->platform = ob_platform_of((ob_bytes){(const uint8_t *)reply.text, reply.size});
  OB_TRY(ob_device_ask(device, OB_DEVICE_SLOW, &reply, "%s", ob_script_describe));
  device->info = read_description(arena, reply.text, device->platform);
  return claim_folder(device);
}

// The shells would clean up by themselves, but only after this program has gone.
static void close_devices(void) {
  while (devices) {
    ob_device *device = devices;
    devices = device->next;
    disconnect(device);
    ob_error_destroy(device->trouble);
    ob_arena_clear(&device->arena);
    free(device);
  }
}

ob_error *ob_device_open(const ob_address *address, bool verbose, ob_device **out_device) {
  ob_device *device = devices;
  while (device && strcmp(device->place, address->text) != 0) device = device->next;
  if (!device) {
    if (!devices) atexit(close_devices);
    device = ob_alloc(1, sizeof *device);
    device->place = ob_arena_format(&device->arena, "%s", address->text);
    device->next = devices;
    devices = device;
  }
  *out_device = device;
  if (device->shell) return NULL;
  if (device->trouble && !device->run) return ob_copy_error(device->trouble);
  return connect_device(device, address, verbose);
}
