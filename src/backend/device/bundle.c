#include "backend/device/bundle.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <zip.h>

#include "backend/paths.h"
#include "base/file.h"

static const size_t max_archived_size = (size_t)1 << 30;

static const struct companion {
  const char *of, *pattern;
  bool is_accelerator;
} companions[] = {
    {"*", "libc++_shared.so"},
    {"opblame_runner.py", "opblame_driver_*.py"},
    {"libLiteRt.so*", "__init__.py"}, // where a wheel has its version
    {"libLiteRt.so*", "libLiteRt?*.so", true},
    {"libLiteRt.so*", "vendors/*/*/*.so", true},
    {"libLiteRt.so*", "libQnn*.so", true},
    {"libtensorflowlite*", "libtensorflowlite_gpu_*.so", true},
    {"libQnn*", "libQnn*.so"},
    {"libonnxruntime*", "libonnxruntime_providers_*.so", true},
    {"libonnxruntime*", "libQnn*.so", true},
    {"libopenvino_c.so*", "libopenvino*.so*"},
    {"libopenvino_c.so*", "libtbb*.so*"},
    {"libopenvino_c.so*", "libhwloc.so*"},
};

void ob_bundle_clear(ob_bundle *bundle) {
  for (size_t i = 0; i < bundle->count; i++)
    if (bundle->files[i].is_mapped) ob_file_unmap(&bundle->files[i].bytes);
  ob_arena_clear(&bundle->arena);
  bundle->count = 0;
}

// Gives NULL if the bundle has that name already.
static ob_error *make_room(ob_bundle *bundle, const char *name, ob_bundle_file **out_file) {
  *out_file = NULL;
  name = ob_arena_format(&bundle->arena, "./%s", name); // never an option
  for (size_t i = 0; i < bundle->count; i++)
    if (strcmp(bundle->files[i].name, name) == 0) return NULL;
  if (bundle->count == OB_BUNDLE_MAX_FILES)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "more than %d libraries would go to the device",
                                 OB_BUNDLE_MAX_FILES),
                         "put those that are needed in a folder of their own");
  *out_file = &bundle->files[bundle->count++];
  **out_file = (ob_bundle_file){name};
  return NULL;
}

static ob_error *add_file(ob_bundle *bundle, const char *path, const char *name) {
  ob_bundle_file *file;
  OB_TRY(make_room(bundle, name, &file));
  if (!file) return NULL;
  file->is_mapped = true;
  return ob_file_map(path, &file->bytes);
}

ob_error *ob_bundle_add(ob_bundle *bundle, const char *path, bool with_accelerators) {
  ob_arena *arena = &bundle->arena;
  const char *name = ob_path_name(path), *folder = ob_path_parent(arena, path);
  ob_error *error = add_file(bundle, path, name);
  for (const struct companion *row = companions; row < companions + OB_COUNT(companions); row++) {
    if (fnmatch(row->of, name, 0) != 0 || (row->is_accelerator && !with_accelerators)) continue;
    glob_t matches = {0};
    glob(ob_arena_format(arena, "%s/%s", ob_path_pattern(arena, folder), row->pattern), 0, NULL,
         &matches);
    for (size_t i = 0; i < matches.gl_pathc && !error; i++)
      error = add_file(bundle, matches.gl_pathv[i], matches.gl_pathv[i] + strlen(folder) + 1);
    globfree(&matches);
  }
  return error;
}

bool ob_is_archive(const char *path) {
  char magic[4] = {0};
  FILE *file = fopen(path, "re");
  if (!file) return false;
  bool is_zip = fread(magic, sizeof magic, 1, file) && memcmp(magic, "PK\3\4", sizeof magic) == 0;
  fclose(file);
  return is_zip;
}

static ob_error *fail_archive(const char *path) {
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s is damaged, or holds over 1 GiB", path),
                       "download it again, or unzip it and name the library with lib=");
}

static ob_error *unpack(ob_bundle *bundle, const char *path, zip_t *archive,
                        const zip_stat_t *entry, size_t *room) {
  ob_bundle_file *file;
  OB_TRY(make_room(bundle, ob_path_name(entry->name), &file));
  if (!file) return NULL;
  if (entry->size > *room) return fail_archive(path);
  *room -= entry->size;
  // Asking for one more byte reaches the end, where the checksum is tested.
  uint8_t *data = OB_NEW(&bundle->arena, uint8_t, entry->size + 1);
  file->bytes = (ob_bytes){data, entry->size};
  zip_file_t *stream = zip_fopen_index(archive, entry->index, 0);
  if (!stream) return fail_archive(path);
  bool is_whole = zip_fread(stream, data, entry->size) == (zip_int64_t)entry->size &&
                  zip_fread(stream, data + entry->size, 1) == 0;
  zip_fclose(stream);
  return is_whole ? NULL : fail_archive(path);
}

static ob_error *add_libraries(ob_bundle *bundle, const char *path, const char *abi) {
  zip_t *archive = zip_open(path, ZIP_RDONLY, NULL);
  if (!archive) return fail_archive(path);
  const char *in_aar = ob_arena_format(&bundle->arena, "jni/%s/*.so", abi);
  const char *in_apk = ob_arena_format(&bundle->arena, "lib/%s/*.so", abi);
  size_t room = max_archived_size;
  ob_error *error = NULL;
  zip_stat_t entry;
  for (zip_uint64_t i = 0; !error && zip_stat_index(archive, i, 0, &entry) == 0; i++)
    if (fnmatch(in_aar, entry.name, FNM_PATHNAME) == 0 ||
        fnmatch(in_apk, entry.name, FNM_PATHNAME) == 0)
      error = unpack(bundle, path, archive, &entry, &room);
  zip_discard(archive);
  return error;
}

// litert-1.4.0.aar goes with litert-gpu-1.4.0.aar.
static const char *find_gpu_archive(ob_arena *arena, const char *path) {
  for (const char *cut = ob_path_name(path); (cut = strpbrk(cut, "-.")); cut++) {
    const char *other = ob_arena_format(arena, "%.*s-gpu%s", (int)(cut - path), path, cut);
    if (ob_is_archive(other)) return other;
  }
  return NULL;
}

ob_error *ob_bundle_add_archive(ob_bundle *bundle, const char *path, ob_platform platform,
                                bool with_accelerators) {
  const char *abi = platform.android_abi ? platform.android_abi : "unknown";
  OB_TRY(add_libraries(bundle, path, abi));
  if (!bundle->count)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s has no libraries for %s", path, abi),
                         "name an AAR that has jni/%s, such as LiteRT's own and not its -api", abi);
  const char *gpu = with_accelerators ? find_gpu_archive(&bundle->arena, path) : NULL;
  return gpu ? add_libraries(bundle, gpu, abi) : NULL;
}
