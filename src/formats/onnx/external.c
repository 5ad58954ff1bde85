// Weights in other files, which must be in the model's folder.
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "formats/onnx/reader.h"

static const char keep_together[] =
    "keep the model and its data files together in one folder, under the names they were saved by";

static char *real_path(ob_arena *arena, const char *path) {
  char *real = realpath(path, NULL), *kept = real ? ob_arena_format(arena, "%s", real) : NULL;
  free(real);
  return kept;
}

static char *folder_of(ob_arena *arena, const char *path) {
  return dirname(ob_arena_format(arena, "%s", path));
}

static bool is_inside(const char *folder, const char *path) {
  size_t length = strlen(folder);
  return strncmp(folder, path, length) == 0 && (length == 1 || path[length] == '/');
}

// In a Hugging Face cache, the model and its data are both links into one folder, `blobs`.
static bool is_blob_beside(ob_arena *arena, const char *model_path, const char *real_data) {
  const char *real_model = real_path(arena, model_path), *store = folder_of(arena, real_data);
  return real_model && strcmp(folder_of(arena, real_model), store) == 0 &&
         strcmp(strrchr(store, '/'), "/blobs") == 0;
}

static ob_error *leads_out(const char *location) {
  return ob_error_hint(
      ob_fail(OB_ERROR_DATA, "its external data, %s, is outside the model's folder", location),
      "put the data file itself in that folder, and save the model with a plain relative path");
}

// The path without its empty and "." parts.
static ob_error *tidy_location(ob_arena *arena, const char *location, const char **out_name) {
  char *name = ob_arena_alloc(arena, strlen(location) + 1, 1), *end = name;
  *out_name = name;
  if (location[0] == '/') return leads_out(location);
  for (const char *part = location; *part;) {
    size_t length = strcspn(part, "/");
    if (length == 2 && strncmp(part, "..", 2) == 0) return leads_out(location);
    if (length > 1 || (length == 1 && *part != '.')) {
      if (end > name) *end++ = '/';
      end = mempcpy(end, part, length);
    }
    part += length + (part[length] == '/');
  }
  return *name ? NULL : ob_fail(OB_ERROR_DATA, "its external data names no file");
}

static ob_error *map_sidecar(ob_model_file *file, ob_sidecar *sidecar) {
  ob_arena *arena = &file->arena;
  if (file->origin) {
    const ob_model *origin = &file->origin->model;
    file->model.folder = origin->folder;
    for (size_t i = 0; i < origin->sidecar_count; i++)
      if (strcmp(origin->sidecars[i].name, sidecar->name) == 0) {
        sidecar->bytes = origin->sidecars[i].bytes;
        return NULL;
      }
  }
  if (file->path && !file->model.folder)
    file->model.folder = real_path(arena, folder_of(arena, file->path));
  if (!file->path || !file->model.folder)
    return ob_fail(OB_ERROR_DATA, "there is no folder to find %s in", sidecar->name);
  const char *path = ob_arena_format(arena, "%s/%s", file->model.folder, sidecar->name);
  const char *real = real_path(arena, path);
  if (!real)
    return ob_error_hint(
        ob_fail(OB_ERROR_IO, "can't read its external data, %s: %s", path, strerror(errno)),
        keep_together);
  if (!is_inside(file->model.folder, real) && !is_blob_beside(arena, file->path, real))
    return leads_out(sidecar->name);
  return ob_file_map(real, &sidecar->bytes);
}

static ob_error *find_sidecar(ob_onnx_reader *reader, const char *location, ob_bytes *out_bytes) {
  ob_sidecar sidecar = {0};
  OB_TRY(tidy_location(reader->arena, location, &sidecar.name));
  int32_t index = ob_onnx_find(reader->sidecar_indices, sidecar.name);
  if (index == OB_ONNX_UNNAMED) {
    OB_TRY(map_sidecar(reader->file, &sidecar));
    index = (int32_t)(reader->sidecars.size / sizeof sidecar);
    ob_onnx_name(reader->sidecar_indices, sidecar.name, index);
    ob_buffer_append(&reader->sidecars, &sidecar, sizeof sidecar);
    reader->allowance += ob_onnx_allowance(sidecar.bytes.size) - ob_onnx_allowance(0);
  }
  *out_bytes = ((const ob_sidecar *)reader->sidecars.data)[index].bytes;
  return NULL;
}

static ob_error *read_number(const char *key, const char *text, size_t *out_number) {
  char *end;
  *out_number = strtoull(text, &end, 10);
  if (*text >= '0' && *text <= '9' && !*end) return NULL;
  return ob_fail(OB_ERROR_DATA, "the %s of its external data is no number: %s", key, text);
}

ob_error *ob_onnx_read_external(ob_onnx_reader *reader, const Onnx__TensorProto *proto,
                                ob_bytes *out_bytes) {
  if (!reader->file) return ob_fail(OB_ERROR_DATA, "its data is in another file");
  const char *location = NULL;
  size_t offset = 0, length = 0;
  for (size_t i = 0; i < proto->n_external_data; i++) {
    const char *key = ob_onnx_text(proto->external_data[i]->key);
    const char *value = ob_onnx_text(proto->external_data[i]->value);
    if (strcmp(key, "offset") == 0) OB_TRY(read_number(key, value, &offset));
    if (strcmp(key, "length") == 0) OB_TRY(read_number(key, value, &length));
    if (strcmp(key, "location") != 0) continue;
    if (location) return ob_fail(OB_ERROR_DATA, "its external data names two files");
    location = value;
  }
  ob_bytes file;
  OB_TRY(find_sidecar(reader, ob_onnx_text(location), &file));
  if (offset > file.size || length > file.size - offset)
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "its data is past the end of %s", location),
                         "copy or download that file again");
  *out_bytes =
      (ob_bytes){file.data ? file.data + offset : NULL, length ? length : file.size - offset};
  return NULL;
}
