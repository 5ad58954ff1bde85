// A model on disk, with its external data.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/fix/repair.h"
#include "base/file.h"
#include "base/temporary.h"

static char *beside(const char *path, const char *name, ob_arena *arena) {
  return ob_arena_format(arena, "%.*s%s", (int)(basename(path) - path), path, name);
}

static bool holds(const char *path, ob_bytes bytes) {
  ob_bytes there = {0};
  ob_error *error = ob_file_map(path, &there);
  bool is_same = !error && there.size == bytes.size &&
                 (!bytes.size || memcmp(there.data, bytes.data, bytes.size) == 0);
  ob_error_destroy(error);
  ob_file_unmap(&there);
  return is_same;
}

ob_error *ob_check_model_path(const ob_model *model, const char *path, ob_arena *arena) {
  for (size_t i = 0; i < model->sidecar_count; i++) {
    const ob_sidecar *sidecar = &model->sidecars[i];
    const char *target = beside(path, sidecar->name, arena);
    if (strcmp(target, path) == 0 ||
        ob_file_is_same(path, ob_arena_format(arena, "%s/%s", model->folder, sidecar->name)))
      return ob_error_hint(
          ob_fail(OB_ERROR_USAGE, "%s is where the model keeps its external data", path),
          "give the new model another name");
    if (access(target, F_OK) == 0 && !holds(target, sidecar->bytes))
      return ob_error_hint(
          ob_fail(OB_ERROR_USAGE, "the model's external data would overwrite %s", target),
          "write the new model to another folder");
  }
  return NULL;
}

static ob_error *cannot_write(const char *path) {
  return ob_error_hint(ob_fail(OB_ERROR_IO, "can't write %s: %s", path, strerror(errno)),
                       "name a file in a folder that you can write to, and that has room");
}

static ob_error *move_sidecar(const char *from, const char *name, const char *model,
                              ob_arena *arena) {
  char *path = beside(model, name, arena);
  for (char *end = path + strlen(path) - strlen(name); (end = strchr(end, '/')); end++) {
    *end = '\0';
    if (mkdir(path, ACCESSPERMS) != 0 && errno != EEXIST) return cannot_write(path);
    *end = '/';
  }
  return rename(from, path) == 0 ? NULL : cannot_write(path);
}

// The sidecars wait in `folder` until the model is written too, so that a full disk leaves none.
static ob_error *write_through(const char *folder, const ob_model *model, const char *path,
                               ob_arena *arena) {
  const char **waiting = OB_NEW(arena, const char *, model->sidecar_count);
  for (size_t i = 0; i < model->sidecar_count; i++) {
    const ob_sidecar *sidecar = &model->sidecars[i];
    if (access(beside(path, sidecar->name, arena), F_OK) == 0) continue;
    waiting[i] = ob_arena_format(arena, "%s/%zu", folder, i);
    OB_TRY(ob_file_write(waiting[i], sidecar->bytes.data, sidecar->bytes.size));
  }
  OB_TRY(ob_model_save(model, path));
  for (size_t i = 0; i < model->sidecar_count; i++)
    if (waiting[i]) OB_TRY(move_sidecar(waiting[i], model->sidecars[i].name, path, arena));
  return NULL;
}

ob_error *ob_write_model(const ob_model *model, const char *path, ob_arena *arena) {
  if (!model->sidecar_count) return ob_model_save(model, path);
  OB_TRY(ob_check_model_path(model, path, arena));
  char *folder = ob_arena_format(arena, "%s.XXXXXX", path);
  ob_temporary_note(folder);
  ob_error *error =
      mkdtemp(folder) ? write_through(folder, model, path, arena) : cannot_write(path);
  ob_remove_tree(folder);
  ob_temporary_forget(folder);
  return error;
}
