#include "data/entries.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include "data/polygraphy.h"

static const struct {
  const char *extension;
  ob_entry_kind kind;
} extensions[] = {
    {"npy", OB_ENTRY_NPY},    {"npz", OB_ENTRY_NPZ},    {"bin", OB_ENTRY_RAW},
    {"raw", OB_ENTRY_RAW},    {"dat", OB_ENTRY_RAW},    {"png", OB_ENTRY_IMAGE},
    {"jpg", OB_ENTRY_IMAGE},  {"jpeg", OB_ENTRY_IMAGE}, {"bmp", OB_ENTRY_IMAGE},
    {"gif", OB_ENTRY_IMAGE},  {"ppm", OB_ENTRY_IMAGE},  {"pgm", OB_ENTRY_IMAGE},
    {"pnm", OB_ENTRY_IMAGE},  {"tga", OB_ENTRY_IMAGE},  {"txt", OB_ENTRY_STRAY},
    {"csv", OB_ENTRY_STRAY},  {"tsv", OB_ENTRY_STRAY},  {"json", OB_ENTRY_STRAY},
    {"wav", OB_ENTRY_STRAY},  {"mp3", OB_ENTRY_STRAY},  {"flac", OB_ENTRY_STRAY},
    {"webp", OB_ENTRY_STRAY}, {"tif", OB_ENTRY_STRAY},  {"tiff", OB_ENTRY_STRAY},
    {"heic", OB_ENTRY_STRAY}, {"pb", OB_ENTRY_TENSOR},  {"pt", OB_ENTRY_STRAY},
    {"pkl", OB_ENTRY_STRAY},  {"h5", OB_ENTRY_STRAY},   {"mat", OB_ENTRY_STRAY},
    {"zip", OB_ENTRY_STRAY},  {"gz", OB_ENTRY_STRAY},   {"tflite", OB_ENTRY_STRAY},
    {"onnx", OB_ENTRY_STRAY},
};

static void classify(ob_entry *entry, ob_entry_kind otherwise, ob_arena *arena) {
  entry->kind = otherwise;
  entry->key = entry->name;
  const char *dot = strrchr(entry->name, '.');
  if (!dot) return;
  for (size_t i = 0; i < OB_COUNT(extensions); i++) {
    if (strcasecmp(dot + 1, extensions[i].extension) != 0) continue;
    entry->kind = extensions[i].kind;
    entry->key = ob_arena_format(arena, "%.*s", (int)(dot - entry->name), entry->name);
  }
}

static ob_error *unreadable(const char *path, const char *problem) {
  return ob_error_hint(ob_fail(OB_ERROR_IO, "can't read %s: %s", path, problem), "check the path");
}

static ob_error *damaged_archive(const char *path, const char *problem) {
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "can't read the archive %s: %s", path, problem),
                       "copy it again, or write it anew with numpy.savez");
}

static ob_error *examine(ob_entry *entry) {
  struct stat status;
  if (stat(entry->path, &status) != 0) return unreadable(entry->path, strerror(errno));
  entry->size = (uint64_t)status.st_size;
  entry->device = status.st_dev;
  entry->inode = status.st_ino;
  entry->modified = status.st_mtime;
  if (S_ISDIR(status.st_mode)) {
    entry->kind = OB_ENTRY_FOLDER;
    entry->key = entry->name;
  } else if (!S_ISREG(status.st_mode)) {
    return unreadable(entry->path, "it is not a regular file");
  } else if (strcasecmp(entry->name + strlen(entry->key), ".json") == 0 &&
             ob_polygraphy_is(entry->path)) {
    entry->kind = OB_ENTRY_NPZ;
    entry->is_polygraphy = true;
  }
  return NULL;
}

ob_error *ob_entry_at(const char *path, ob_arena *arena, ob_entry *out_entry) {
  char *trimmed = ob_arena_format(arena, "%s", path);
  const char *runner = ob_polygraphy_split_runner(trimmed);
  for (size_t end = strlen(trimmed); end > 1 && trimmed[end - 1] == '/'; end--)
    trimmed[end - 1] = 0;
  const char *slash = strrchr(trimmed, '/');
  *out_entry = (ob_entry){.path = trimmed, .name = slash ? slash + 1 : trimmed, .runner = runner};
  classify(out_entry, OB_ENTRY_RAW, arena);
  return examine(out_entry);
}

static bool leads_back(const ob_entry *folder) {
  for (const ob_entry *above = folder->parent; above; above = above->parent)
    if (above->device == folder->device && above->inode == folder->inode) return true;
  return false;
}

static bool is_link(const char *path) {
  struct stat status;
  return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

static bool leads_out(const ob_entry *link) {
  const char *follows = getenv("OPBLAME_FOLLOW_LINKS");
  if (follows && strcmp(follows, "1") == 0) return false;
  const ob_entry *top = link;
  while (top->parent) top = top->parent;
  char *folder = realpath(top->path, NULL), *target = realpath(link->path, NULL);
  size_t length = folder ? strlen(folder) : 0;
  bool is_inside = folder && target && strncmp(folder, target, length) == 0 &&
                   (length == 1 || target[length] == '/' || !target[length]);
  free(folder);
  free(target);
  return !is_inside;
}

// Links to folders of further such links would multiply the listing without end.
static bool is_below_link(const ob_entry *entry) {
  for (const ob_entry *above = entry->parent; above->parent; above = above->parent)
    if (is_link(above->path)) return true;
  return false;
}

// A folder from a stranger must not get the user's other files read.
static ob_error *vet_link(ob_entry *link, ob_arena *arena) {
  static const char remedy[] = "if you trust it, set OPBLAME_FOLLOW_LINKS=1";
  if (link->kind == OB_ENTRY_FOLDER && is_below_link(link))
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "%s is past the limit of one linked folder on a path", link->path),
        "name the folder that it leads to");
  if (!leads_out(link)) return NULL;
  if (link->kind > OB_ENTRY_FOLDER)
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s is a link out of its folder", link->path),
                         remedy);
  // It may be unwanted, so it is only put beyond every reader's reach, under a name that says why.
  size_t start = (size_t)(link->name - link->path);
  link->path = ob_arena_format(arena, "%s (a link out of its folder; %s)", link->path, remedy);
  *link = (ob_entry){OB_ENTRY_STRAY, link->path, link->path + start, link->path + start,
                     .parent = link->parent};
  return NULL;
}

static ob_error *list_folder(const ob_entry *folder, ob_arena *arena, ob_buffer *entries) {
  DIR *listing = opendir(folder->path);
  if (!listing) return unreadable(folder->path, strerror(errno));
  ob_error *error = NULL;
  for (const struct dirent *item; !error && (item = readdir(listing));) {
    if (strcmp(item->d_name, ".") == 0 || strcmp(item->d_name, "..") == 0) continue;
    ob_entry entry = {.path = ob_arena_format(arena, "%s/%s", folder->path, item->d_name),
                      .parent = folder};
    entry.name = entry.path + strlen(folder->path) + 1;
    classify(&entry, OB_ENTRY_STRAY, arena);
    bool is_hidden = entry.name[0] == '.';
    if (!is_hidden) error = examine(&entry);
    if (is_hidden || leads_back(&entry)) entry.kind = OB_ENTRY_STRAY;
    if (!error && !is_hidden && is_link(entry.path)) error = vet_link(&entry, arena);
    if (entry.kind == OB_ENTRY_STRAY) { // a broken link to something unwanted is no obstacle
      ob_error_destroy(error);
      error = NULL;
    }
    ob_buffer_append(entries, &entry, sizeof entry);
  }
  closedir(listing);
  return error;
}

static ob_error *open_archive(const char *path, zip_t **out_archive) {
  int code = 0;
  *out_archive = zip_open(path, ZIP_RDONLY, &code);
  if (*out_archive) return NULL;
  zip_error_t problem;
  zip_error_init_with_code(&problem, code);
  ob_error *error = damaged_archive(path, zip_error_strerror(&problem));
  zip_error_fini(&problem);
  return error;
}

// Deflate, which NumPy uses, can't pack tighter. Other methods, and members that overlap, can.
static ob_error *charge_unpacked(const ob_entry *file, uint64_t size, uint64_t *total) {
  enum { MAX_RATIO = 1032 };
  if (!__builtin_add_overflow(*total, size, total) && *total / MAX_RATIO <= file->size) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_DATA,
                               "the archive %s unpacks past the limit of %d times its size",
                               file->path, MAX_RATIO),
                       "write it anew with numpy.savez_compressed");
}

static ob_error *list_archive(const ob_entry *file, ob_arena *arena, ob_buffer *entries) {
  zip_t *archive;
  OB_TRY(open_archive(file->path, &archive));
  ob_error *error = NULL;
  zip_int64_t count = zip_get_num_entries(archive, 0);
  uint64_t unpacked = 0;
  for (zip_int64_t member = 0; !error && member < count; member++) {
    zip_stat_t status;
    if (zip_stat_index(archive, (zip_uint64_t)member, 0, &status) != 0) {
      error = damaged_archive(file->path, zip_strerror(archive));
      break;
    }
    error = charge_unpacked(file, status.size, &unpacked);
    ob_entry entry = {.path = file->path,
                      .name = ob_arena_format(arena, "%s", status.name),
                      .is_member = true,
                      .member = (uint64_t)member,
                      .size = status.size,
                      .parent = file};
    classify(&entry, OB_ENTRY_STRAY, arena);
    if (entry.kind != OB_ENTRY_NPY) entry.kind = OB_ENTRY_STRAY;
    ob_buffer_append(entries, &entry, sizeof entry);
  }
  zip_discard(archive);
  return error;
}

int ob_natural_compare(const char *a, const char *b) {
  const char *left = a, *right = b;
  while (*left || *right) {
    if (isdigit((unsigned char)*left) && isdigit((unsigned char)*right)) {
      left += strspn(left, "0");
      right += strspn(right, "0");
      size_t digits = strspn(left, "0123456789"), others = strspn(right, "0123456789");
      if (digits != others) return digits < others ? -1 : 1;
      int order = strncmp(left, right, digits);
      if (order) return order;
      left += digits;
      right += digits;
    } else {
      int order = tolower((unsigned char)*left++) - tolower((unsigned char)*right++);
      if (order) return order;
    }
  }
  return strcmp(a, b);
}

static int compare_entries(const void *a, const void *b) {
  const ob_entry *left = a, *right = b;
  int order = ob_natural_compare(left->key, right->key);
  return order ? order : strcmp(left->name, right->name);
}

ob_error *ob_entry_list(const ob_entry *parent, ob_arena *arena, ob_entry **out_entries,
                        size_t *out_count) {
  ob_buffer entries = {0};
  ob_error *error = parent->kind == OB_ENTRY_FOLDER ? list_folder(parent, arena, &entries)
                    : parent->is_polygraphy         ? ob_polygraphy_list(parent, arena, &entries)
                                                    : list_archive(parent, arena, &entries);
  *out_count = entries.size / sizeof(ob_entry);
  *out_entries = ob_arena_copy(arena, entries.data, entries.size);
  ob_buffer_clear(&entries);
  qsort(*out_entries, *out_count, sizeof(ob_entry), compare_entries);
  return error;
}

const char *ob_entry_place(const ob_entry *entry, ob_arena *arena) {
  return entry->is_member ? ob_arena_format(arena, "%s[%s]", entry->path, entry->key) : entry->path;
}

const char *ob_entry_label(const ob_entry *entry, ob_arena *arena) {
  const ob_entry *top = entry;
  while (top->parent) top = top->parent;
  const char *file = top->kind == OB_ENTRY_FOLDER && top != entry
                         ? entry->path + strlen(top->path) + 1
                         : top->name;
  const char *slash = entry->is_member ? strrchr(entry->key, '/') : NULL;
  if (!slash) return file;
  return ob_arena_format(arena, "%s[%.*s]", file, (int)(slash - entry->key), entry->key);
}

struct ob_member_stream {
  zip_file_t *file;
  uint64_t position;
};

static void close_stream(struct ob_member_stream *stream) {
  if (stream->file) zip_fclose(stream->file);
  *stream = (struct ob_member_stream){0};
}

void ob_reader_close(ob_reader *reader) {
  for (size_t i = 0; i < reader->stream_count; i++) close_stream(&reader->streams[i]);
  free(reader->streams);
  if (reader->archive)
    zip_discard(reader->archive);
  else if (reader->path)
    close(reader->descriptor);
  *reader = (ob_reader){0};
}

void ob_reader_rewind(ob_reader *reader, const ob_entry *entry) {
  if (reader->path == entry->path && entry->member < reader->stream_count)
    close_stream(&reader->streams[entry->member]);
}

static ob_error *turn_to(ob_reader *reader, const ob_entry *entry) {
  if (reader->path == entry->path) return NULL;
  ob_reader_close(reader);
  if (entry->is_member) {
    OB_TRY(open_archive(entry->path, &reader->archive));
    reader->stream_count = (size_t)zip_get_num_entries(reader->archive, 0);
    reader->streams = ob_alloc(reader->stream_count, sizeof *reader->streams);
  } else {
    reader->descriptor = open(entry->path, O_RDONLY | O_CLOEXEC);
    if (reader->descriptor < 0) return unreadable(entry->path, strerror(errno));
  }
  reader->path = entry->path;
  return NULL;
}

static ob_error *read_file(const ob_reader *reader, uint64_t offset, uint8_t *data, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t got = pread(reader->descriptor, data + done, size - done, (off_t)(offset + done));
    if (got <= 0) return unreadable(reader->path, got ? strerror(errno) : "it ends too early");
    done += (size_t)got;
  }
  return NULL;
}

static ob_error *pull(const char *path, struct ob_member_stream *stream, void *data, size_t size) {
  zip_int64_t got = zip_fread(stream->file, data, size);
  stream->position += size;
  if (got == (zip_int64_t)size) return NULL;
  return damaged_archive(path,
                         got < 0 ? zip_file_strerror(stream->file) : "an array ends too early");
}

static ob_error *read_member(ob_reader *reader, const ob_entry *entry, uint64_t offset, void *data,
                             size_t size) {
  zip_stat_t status;
  if (zip_stat_index(reader->archive, entry->member, 0, &status) != 0)
    return damaged_archive(entry->path, zip_strerror(reader->archive));
  struct ob_member_stream *stream = &reader->streams[entry->member];
  if (stream->position > offset) close_stream(stream);
  if (!stream->file) stream->file = zip_fopen_index(reader->archive, entry->member, 0);
  if (!stream->file) return damaged_archive(entry->path, zip_strerror(reader->archive));

  // Short gaps are read too, since a jump would forgo the member's checksum.
  uint8_t passed[1 << 14];
  if (status.comp_method == ZIP_CM_STORE && offset - stream->position > sizeof passed &&
      zip_fseek(stream->file, (zip_int64_t)offset, SEEK_SET) == 0)
    stream->position = offset;
  while (stream->position < offset) {
    uint64_t gap = offset - stream->position;
    OB_TRY(pull(entry->path, stream, passed, gap < sizeof passed ? gap : sizeof passed));
  }
  OB_TRY(pull(entry->path, stream, data, size));
  if (stream->position < entry->size) return NULL;
  zip_int64_t beyond = zip_fread(stream->file, passed, 1); // makes libzip compare checksums
  if (beyond != 0)
    return damaged_archive(entry->path,
                           beyond < 0 ? zip_file_strerror(stream->file) : "an array is too long");
  close_stream(stream);
  return NULL;
}

ob_error *ob_reader_read(ob_reader *reader, const ob_entry *entry, uint64_t offset, void *out_data,
                         size_t size) {
  if (entry->contents) {
    if (offset > entry->size || size > entry->size - offset)
      return unreadable(entry->path, "an array ends too early");
    memcpy(out_data, entry->contents + offset, size);
    return NULL;
  }
  OB_TRY(turn_to(reader, entry));
  if (!entry->is_member) return read_file(reader, offset, out_data, size);
  ob_error *error = read_member(reader, entry, offset, out_data, size);
  if (error) ob_reader_rewind(reader, entry);
  return error;
}

void ob_tally_add(ob_tally *tally, const char *name) {
  if (tally->count < OB_COUNT(tally->first)) tally->first[tally->count] = name;
  tally->count++;
}

const char *ob_tally_text(const ob_tally *tally, ob_arena *arena) {
  ob_buffer text = {0};
  size_t shown = tally->count < OB_COUNT(tally->first) ? tally->count : OB_COUNT(tally->first);
  for (size_t i = 0; i < shown; i++)
    ob_buffer_printf(&text, "%s%s", i ? ", " : "", tally->first[i]);
  if (shown < tally->count) ob_buffer_printf(&text, " and %zu more", tally->count - shown);
  return ob_buffer_finish(&text, arena);
}
