#include "data/polygraphy.h"

#include <jansson.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "data/trace_writer.h"

enum { SNIFFED_BYTES = 1 << 16, MAX_FILE_MIB = 2047 };

static const char class_key[] = "polygraphy_class";

static bool has_mark(const uint8_t *text, size_t size) {
  static const char *const marks[] = {class_key, "__polygraphy_encoded_",
                                      "\"k05VTVBZ"}; // the start of an .npy
  for (size_t i = 0; size && i < OB_COUNT(marks); i++)
    if (memmem(text, size, marks[i], strlen(marks[i]))) return true;
  return false;
}

bool ob_polygraphy_is(const char *path) {
  ob_bytes file;
  ob_error_destroy(ob_file_map(path, &file));
  size_t size = file.size < SNIFFED_BYTES ? file.size : SNIFFED_BYTES;
  bool is = size && (has_mark(file.data, size) || has_mark(file.data + file.size - size, size));
  ob_file_unmap(&file);
  return is;
}

const char *ob_polygraphy_split_runner(char *path) {
  char *mark = access(path, F_OK) == 0 ? NULL : strrchr(path, '#');
  if (!mark) return NULL;
  *mark = '\0';
  char *first_of_folder = ob_format("%s/0000000000.json", path);
  bool has_runners = ob_polygraphy_is(path) || ob_polygraphy_is(first_of_folder);
  free(first_of_folder);
  if (has_runners) return mark + 1;
  *mark = '#';
  return NULL;
}

static ob_error *malformed(const char *problem) {
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s", problem),
                       "write it with polygraphy run --save-inputs or --save-outputs");
}

static ob_error *decode(const json_t *value, ob_arena *arena, ob_entry *entry) {
  if (json_object_get(value, "values")) value = json_object_get(value, "values");
  if (json_object_get(value, "tensor"))
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "it is a PyTorch tensor, and opblame never opens a pickle"),
        "save NumPy arrays instead: tensor.cpu().numpy()");
  const char *text = json_string_value(json_object_get(value, "array"));
  if (!text) return malformed("it is no array");
  size_t length = strlen(text);
  uint8_t *bytes = OB_NEW(arena, uint8_t, length / 4 * 3 + 3);
  int size = length % 4 ? -1 : EVP_DecodeBlock(bytes, (const uint8_t *)text, (int)length);
  if (size <= 0) return malformed("it is not in base64");
  entry->contents = bytes;
  entry->size = (uint64_t)(size - (text[length - 1] == '=') - (text[length - 2] == '='));
  return NULL;
}

static ob_error *list_sample(const ob_entry *file, json_t *arrays, const char *prefix,
                             ob_arena *arena, ob_buffer *entries) {
  if (!json_is_object(arrays)) return malformed("a sample is no table of arrays");
  const char *name;
  json_t *value;
  json_object_foreach(arrays, name, value) {
    ob_entry entry = {OB_ENTRY_NPY, file->path, .is_member = true, .parent = file};
    entry.name = entry.key = ob_arena_format(arena, "%s%s", prefix, name);
    OB_TRY(ob_error_context(decode(value, arena, &entry), "%s", name));
    ob_buffer_append(entries, &entry, sizeof entry);
  }
  return NULL;
}

// `runs` has a name and the iterations of each runner. The user picks by number or by first
// letters.
static ob_error *pick_runner(const ob_entry *file, const json_t *runs, ob_arena *arena,
                             json_t **out_iterations) {
  const ob_entry *named = file;
  while (named->parent) named = named->parent;
  const char *wanted = named->runner ? named->runner : "";
  ob_buffer names = {0};
  size_t matches = 0;
  for (size_t i = 0; i < json_array_size(runs); i++) {
    const json_t *run = json_array_get(runs, i);
    const char *name = json_string_value(json_array_get(run, 0));
    if (!name) continue;
    ob_buffer_printf(&names, "%s#%zu %s", names.size ? ", " : "", i + 1, name);
    if (strncasecmp(name, wanted, strlen(wanted)) != 0 &&
        strcmp(wanted, ob_arena_format(arena, "%zu", i + 1)) != 0)
      continue;
    matches++;
    *out_iterations = json_array_get(run, 1);
  }
  const char *list = ob_buffer_finish(&names, arena);
  if (!*list) return malformed("it holds no runner's outputs");
  if (matches == 1) return NULL;
  return ob_error_hint(
      ob_fail(OB_ERROR_USAGE, "%s: %s",
              !*wanted  ? "it holds the outputs of several runners"
              : matches ? ob_arena_format(arena, "several of its runners fit #%s", wanted)
                        : ob_arena_format(arena, "none of its runners fits #%s", wanted),
              list),
      "pick one by its number or its first letters, as in dump:%s#1", named->path);
}

static ob_error *list_samples(const ob_entry *file, json_t *json, ob_arena *arena,
                              ob_buffer *entries) {
  const json_t *runs = json_object_get(json, "lst");
  bool has_outputs = json_is_array(runs);
  if (has_outputs) OB_TRY(pick_runner(file, runs, arena, &json));
  if (!has_outputs && json_is_object(json)) return list_sample(file, json, "", arena, entries);
  size_t count = json_array_size(json);
  if (!count) return malformed("it holds no samples");
  for (size_t i = 0; i < count; i++) {
    json_t *sample = json_array_get(json, i);
    OB_TRY(list_sample(file, has_outputs ? json_object_get(sample, "outputs") : sample,
                       count > 1 ? ob_arena_format(arena, "%zu/", i) : "", arena, entries));
  }
  return NULL;
}

static ob_error *parse(const ob_entry *file, json_t **out_json) {
  static const char byte_order_mark[3] = "\xef\xbb\xbf";
  if (file->size >> 20 >= MAX_FILE_MIB)
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "it is past the limit of %d MiB", MAX_FILE_MIB),
                         "have Polygraphy save to a folder, which gives a file for each sample");
  ob_bytes text;
  OB_TRY(ob_file_map(file->path, &text));
  size_t skipped = text.size >= 3 && memcmp(text.data, byte_order_mark, 3) == 0 ? 3 : 0;
  json_error_t problem;
  *out_json = json_loadb((const char *)text.data + skipped, text.size - skipped, 0, &problem);
  ob_file_unmap(&text);
  if (*out_json) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "line %d is no JSON: %s", problem.line, problem.text),
                       "copy it again, or save it anew with Polygraphy");
}

ob_error *ob_polygraphy_list(const ob_entry *file, ob_arena *arena, ob_buffer *entries) {
  json_t *json = NULL;
  ob_error *error = parse(file, &json);
  if (!error) error = list_samples(file, json, arena, entries);
  json_decref(json);
  return ob_error_context(error, "%s", file->path);
}

json_t *ob_polygraphy_array(const ob_array *array) {
  ob_arena scratch = {0};
  ob_bytes header = ob_npy_header(array, &scratch);
  ob_buffer file = {0};
  ob_buffer_append(&file, header.data, header.size);
  ob_buffer_append(&file, array->data, ob_array_size(array));
  // In pieces of whole groups, since the encoder counts in ints.
  enum { PIECE = 3 << 20 };
  uint8_t *text = OB_NEW(&scratch, uint8_t, file.size / 3 * 4 + 5);
  for (size_t at = 0; at < file.size; at += PIECE)
    EVP_EncodeBlock(text + at / 3 * 4, file.data + at,
                    (int)(file.size - at < PIECE ? file.size - at : PIECE));
  json_t *json = json_pack("{ss ss}", "array", text, class_key, "ndarray");
  ob_buffer_clear(&file);
  ob_arena_clear(&scratch);
  return json;
}
