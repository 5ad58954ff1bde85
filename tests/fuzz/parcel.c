#include "parcel.h"

#include <ftw.h>
#include <glob.h>
#include <inttypes.h>
#include <opblame_dump.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include "formats/model.h"

enum { MAX_FILES = 64, MAX_MODELS = 32, MAX_NAME = 200 };
static const char mark[] = "\n=8<= ";

static char *scratch;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind;
  return place->level ? remove(path) : 0;
}

static void empty_scratch(void) {
  if (scratch) nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void remove_scratch(void) {
  empty_scratch();
  rmdir(scratch);
}

static const char *scratch_folder(void) {
  if (scratch) return scratch;
  const char *parent = getenv("TMPDIR");
  scratch = ob_format("%s/opblame-fuzz-XXXXXX", parent ? parent : P_tmpdir);
  if (!mkdtemp(scratch)) abort();
  atexit(remove_scratch);
  return scratch;
}

static void pick_model(uint8_t choice, fuzz_parcel *parcel) {
  static glob_t paths;
  static ob_model *models[MAX_MODELS];
  if (!paths.gl_pathc) {
    const char *folder = getenv("OB_FUZZ_MODELS");
    char *pattern = ob_format("%s/*", folder ? folder : "");
    if (!folder || glob(pattern, 0, NULL, &paths) != 0 || !paths.gl_pathc ||
        paths.gl_pathc > MAX_MODELS) {
      fputs("set OB_FUZZ_MODELS to the folder `models` among the seeds\n", stderr);
      _exit(2);
    }
    free(pattern);
    for (size_t i = 0; i < paths.gl_pathc; i++)
      if (!fuzz_passes(ob_model_open(paths.gl_pathv[i], &models[i]))) abort();
  }
  parcel->model = models[choice % paths.gl_pathc];
  parcel->model_path = paths.gl_pathv[choice % paths.gl_pathc];
}

fuzz_parcel fuzz_parcel_open(ob_bytes input) {
  fuzz_parcel parcel = {0};
  pick_model(input.size ? input.data[0] : 0, &parcel);
  fuzz_file *files = OB_NEW(&parcel.arena, fuzz_file, MAX_FILES);
  parcel.files = files;
  const uint8_t *end = input.data + input.size,
                *at = memmem(input.data, input.size, mark, strlen(mark));
  while (at && parcel.file_count < MAX_FILES) {
    const uint8_t *name = at + strlen(mark), *line_end = memchr(name, '\n', (size_t)(end - name));
    if (!line_end) break;
    const uint8_t *start = line_end + 1;
    at = memmem(start, (size_t)(end - start), mark, strlen(mark));
    files[parcel.file_count++] =
        (fuzz_file){ob_arena_format(&parcel.arena, "%.*s", (int)(line_end - name), name),
                    {start, (size_t)((at ? at : end) - start)}};
  }
  return parcel;
}

void fuzz_parcel_close(fuzz_parcel *parcel) {
  empty_scratch();
  ob_arena_clear(&parcel->arena);
}

static const char *make_way(fuzz_parcel *parcel, const char *name, size_t length) {
  char *path = ob_arena_format(&parcel->arena, "%s/%.*s", scratch_folder(), (int)length, name);
  for (char *slash = path + strlen(scratch); (slash = strchr(slash + 1, '/'));) {
    *slash = 0;
    mkdir(path, 0700);
    *slash = '/';
  }
  return path;
}

const char *fuzz_parcel_add(fuzz_parcel *parcel, const char *name, ob_bytes contents) {
  const char *path = make_way(parcel, name, strlen(name));
  FILE *stream = fopen(path, "we");
  if (!stream) return path;
  if (contents.size) fwrite(contents.data, 1, contents.size, stream);
  fclose(stream);
  return path;
}

static ob_bytes with_checksums(fuzz_parcel *parcel, ob_bytes text) {
  ob_buffer sealed = {0};
  char *rest = ob_arena_format(&parcel->arena, "%.*s", (int)text.size, text.data);
  for (const char *line; (line = strsep(&rest, "\n"));) {
    ob_buffer_printf(&sealed, "%s", line);
    if (*line == '#')
      ob_buffer_printf(&sealed, "%08" PRIx32, opblame_private_checksum(line, strlen(line)));
    ob_buffer_printf(&sealed, ";\n");
  }
  size_t size = sealed.size;
  return (ob_bytes){(const uint8_t *)ob_buffer_finish(&sealed, &parcel->arena), size};
}

// Writes the members that follow each other, and returns the last.
static const fuzz_file *write_archive(fuzz_parcel *parcel, const fuzz_file *first, size_t length) {
  zip_t *archive = zip_open(make_way(parcel, first->name, length), ZIP_CREATE | ZIP_TRUNCATE, NULL);
  const fuzz_file *file = first, *end = parcel->files + parcel->file_count;
  for (; archive && file < end && strncmp(file->name, first->name, length + 1) == 0; file++) {
    zip_source_t *source = zip_source_buffer(archive, file->contents.data, file->contents.size, 0);
    zip_int64_t index = zip_file_add(archive, file->name + length + 1, source, 0);
    if (index < 0)
      zip_source_free(source);
    else
      zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0);
  }
  if (archive && zip_close(archive) != 0) zip_discard(archive);
  return archive ? file - 1 : first;
}

void fuzz_parcel_write(fuzz_parcel *parcel) {
  for (const fuzz_file *file = parcel->files; file < parcel->files + parcel->file_count; file++) {
    size_t length = strcspn(file->name, "!");
    if (length > MAX_NAME || memmem(file->name, length, "..", 2)) continue;
    if (file->name[length])
      file = write_archive(parcel, file, length);
    else
      fuzz_parcel_add(parcel, file->name,
                      strcmp(file->name, "console") == 0 ? with_checksums(parcel, file->contents)
                                                         : file->contents);
  }
}

const char *fuzz_parcel_text(fuzz_parcel *parcel, const char *name) {
  for (const fuzz_file *file = parcel->files; file < parcel->files + parcel->file_count; file++)
    if (strcmp(file->name, name) == 0)
      return ob_arena_format(&parcel->arena, "%.*s", (int)file->contents.size, file->contents.data);
  return NULL;
}

const char *fuzz_parcel_path(fuzz_parcel *parcel, const char *name) {
  const char *path = ob_arena_format(&parcel->arena, "%s/%s", scratch_folder(), name);
  return access(path, F_OK) == 0 ? path : NULL;
}
