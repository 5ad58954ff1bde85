// A model on disk, with its external data.
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/fix/repair.h"
#include "base/file.h"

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

static ob_error *write_sidecar(const ob_sidecar *sidecar, const char *model, ob_arena *arena) {
  char *path = beside(model, sidecar->name, arena);
  if (access(path, F_OK) == 0) return NULL;
  for (char *end = path + strlen(path) - strlen(sidecar->name); (end = strchr(end, '/')); end++) {
    *end = '\0';
    if (mkdir(path, ACCESSPERMS) != 0 && errno != EEXIST)
      return ob_fail(OB_ERROR_IO, "can't make %s: %s", path, strerror(errno));
    *end = '/';
  }
  return ob_file_write(path, sidecar->bytes.data, sidecar->bytes.size);
}

ob_error *ob_write_model(const ob_model *model, const char *path, ob_arena *arena) {
  OB_TRY(ob_check_model_path(model, path, arena));
  for (size_t i = 0; i < model->sidecar_count; i++)
    OB_TRY(write_sidecar(&model->sidecars[i], path, arena));
  return ob_model_save(model, path);
}
