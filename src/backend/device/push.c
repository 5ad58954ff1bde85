#include "backend/device/push.h"

#include <inttypes.h>
#include <string.h>

#include "backend/device/bundle.h"
#include "backend/job.h"
#include "backend/paths.h"

// FNV-1a: it only has to tell the user's own files apart.
static uint64_t add_to_hash(uint64_t hash, const void *data, size_t size) {
  for (size_t i = 0; i < size; i++)
    hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
  return hash;
}

static ob_error *fail_copy(const ob_device *device, const char *name, ob_process *process) {
  ob_error *error =
      ob_error_hint(ob_fail(OB_ERROR_IO, "can't copy %s to %s on %s", ob_path_name(name),
                            device->cache, device->place),
                    "make room there, or name another folder in OPBLAME_DEVICE_FOLDER");
  return ob_error_log(error, ob_process_recent_log(process));
}

static ob_error *send_file(ob_device *device, const ob_bundle_file *file) {
  static const char receive[] = "mkdir -p \"${1%/*}\" && cat >\"$1\" && [ $(wc -c <\"$1\") = $2 ]";
  const char *path = ob_arena_format(&device->arena, "%s/new/%s", device->run, file->name);
  const char *size = ob_arena_format(&device->arena, "%zu", file->bytes.size);
  ob_job job;
  ob_error *error = ob_job_start(
      device, (const char *[]){"sh", "-c", receive, "sh", path, size, NULL}, NULL, false, &job);
  ob_ending ending = {0};
  if (!error) {
    ob_process_begin(job.process, OB_DEVICE_SLOW);
    ob_process_write(job.process, file->bytes.data, file->bytes.size);
    ob_process_finish(job.process);
    error = ob_job_stop(&job, &ending);
  }
  if (!error && (ending.kind != OB_EXITED || ending.number))
    error = fail_copy(device, file->name, job.process);
  ob_job_destroy(&job);
  return error;
}

// The folder's name stands for the contents, and the device checks that they have not changed.
static ob_error *send_bundle(ob_device *device, const ob_bundle *bundle, const char **out_folder) {
  uint64_t hash = UINT64_C(0xcbf29ce484222325);
  ob_buffer list = {0};
  for (const ob_bundle_file *file = bundle->files; file < bundle->files + bundle->count; file++) {
    hash = add_to_hash(hash, file->name, strlen(file->name) + 1);
    hash = add_to_hash(hash, file->bytes.data, file->bytes.size);
    ob_buffer_printf(&list, " %s", ob_device_word(device, file->name));
  }
  const char *names = ob_buffer_finish(&list, &device->arena);
  *out_folder = ob_arena_format(&device->arena, "%s/files-%016" PRIx64, device->cache, hash);
  const char *folder = ob_device_word(device, *out_folder);
  ob_reply reply;
  OB_TRY(ob_device_ask(device, OB_DEVICE_SLOW, &reply, "rm -rf \"$run/new\"; ob_is_intact %s%s",
                       folder, names));
  if (reply.succeeded) return NULL;
  for (size_t i = 0; i < bundle->count; i++) OB_TRY(send_file(device, &bundle->files[i]));
  OB_TRY(ob_device_ask(device, OB_DEVICE_SLOW, &reply, "ob_keep %s%s", folder, names));
  return reply.succeeded ? NULL : fail_copy(device, bundle->files[0].name, device->shell);
}

ob_error *ob_push(ob_device *device, const char *path, bool with_accelerators,
                  const char **out_folder) {
  const char *key = ob_arena_format(&device->arena, "pushed %d %s", with_accelerators, path);
  const ob_reply *known = ob_device_recall(device, key);
  if (known) {
    *out_folder = known->text;
    return NULL;
  }
  ob_bundle bundle = {0};
  ob_error *error = ob_is_archive(path)
                        ? ob_bundle_add_archive(&bundle, path, device->platform, with_accelerators)
                        : ob_bundle_add(&bundle, path, with_accelerators);
  if (!error) error = send_bundle(device, &bundle, out_folder);
  if (!error) ob_device_note(device, key, (ob_reply){true, *out_folder});
  ob_bundle_clear(&bundle);
  return error;
}
