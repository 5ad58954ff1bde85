#include "analysis/quant/labels.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/quant/sheet.h"
#include "base/file.h"
#include "data/npy.h"

static const char *const headings[] = {"label", "labels",   "class",    "target", "y",
                                       "truth", "class_id", "category", "y_true"};

typedef struct ob_key {
  const char *text;
  size_t index;
} ob_key;

typedef struct ob_keys {
  ob_key *keys;
  size_t count;
} ob_keys;

typedef struct ob_label_reader {
  ob_labels *labels;
  size_t wanted;          // labels in all
  ob_keys files, classes; // what a row may call a sample or a class
  ob_arena *arena;
} ob_label_reader;

static size_t sample_count(const ob_labels *labels) {
  return labels->samples ? ob_samples_count(labels->samples) : labels->sample_count;
}

static const char *sample_label(const ob_labels *labels, size_t sample, ob_arena *arena) {
  return labels->samples ? ob_samples_label(labels->samples, sample, arena)
                         : labels->sample_labels[sample];
}

static int by_text(const void *a, const void *b) {
  return strcasecmp(((const ob_key *)a)->text, ((const ob_key *)b)->text);
}

// OB_UNLABELLED unless just one index has this text.
static int64_t look_up(const ob_keys *keys, const char *text) {
  ob_key wanted = {text};
  const ob_key *found =
      keys->count ? bsearch(&wanted, keys->keys, keys->count, sizeof wanted, by_text) : NULL;
  if (!found) return OB_UNLABELLED;
  while (found > keys->keys && by_text(found - 1, found) == 0) found--;
  for (const ob_key *next = found; next < keys->keys + keys->count && !by_text(next, found); next++)
    if (next->index != found->index) return OB_UNLABELLED;
  return (int64_t)found->index;
}

static const char *stem_of(const char *path, ob_arena *arena) {
  const char *name = path + strlen(path);
  while (name > path && !strchr("/\\", name[-1])) name--;
  const char *dot = strrchr(name, '.');
  return dot && !strchr(dot, '[') ? ob_arena_format(arena, "%.*s", (int)(dot - name), name) : name;
}

static void index_files(ob_label_reader *reader) {
  size_t count = sample_count(reader->labels);
  ob_key *keys = OB_NEW(reader->arena, ob_key, 2 * count);
  for (size_t i = 0; i < count; i++) {
    keys[i] = (ob_key){sample_label(reader->labels, i, reader->arena), i};
    keys[count + i] = (ob_key){stem_of(keys[i].text, reader->arena), i};
  }
  qsort(keys, 2 * count, sizeof *keys, by_text);
  reader->files = (ob_keys){keys, 2 * count};
}

// A bare number is a position or a class, even if a file has it for its name.
static int64_t sample_named(const ob_label_reader *reader, const char *field) {
  int64_t found;
  if (ob_sheet_number(field, &found)) return OB_UNLABELLED;
  found = look_up(&reader->files, field);
  return found >= 0 ? found : look_up(&reader->files, stem_of(field, reader->arena));
}

static ob_error *set_truth(ob_label_reader *reader, size_t at, int64_t truth) {
  ob_labels *labels = reader->labels;
  if (truth < 0 || (size_t)truth >= labels->classes)
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "the model has no class %" PRId64, truth),
                         "number the classes from 0 to %zu, as the output does",
                         labels->classes - 1);
  if (!labels->truths) {
    labels->truths = OB_NEW(reader->arena, int64_t, reader->wanted);
    for (size_t i = 0; i < reader->wanted; i++) labels->truths[i] = OB_UNLABELLED;
  }
  if (at >= reader->wanted) return NULL;
  if (labels->truths[at] != OB_UNLABELLED && labels->truths[at] != truth)
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "its sample has another class further up"),
                         "keep one row for each sample");
  labels->truths[at] = truth;
  return NULL;
}

static ob_error *check_count(const ob_label_reader *reader, size_t count) {
  if (count == reader->wanted || (count > reader->wanted && reader->labels->is_prefix)) return NULL;
  return ob_error_hint(
      ob_fail(OB_ERROR_DATA, "it has %zu labels, for %zu predictions among %zu classes", count,
              reader->wanted, reader->labels->classes),
      "give a class for each sample in order, or rows of a file name and its class");
}

static ob_error *take_array(ob_label_reader *reader, const ob_array *array) {
  size_t count = ob_array_count(array), classes = reader->labels->classes;
  bool has_scores = array->shape.rank > 1 &&
                    (size_t)array->shape.dims[array->shape.rank - 1] == classes &&
                    count != reader->wanted;
  size_t width = has_scores ? classes : 1;
  OB_TRY(check_count(reader, count / width));
  for (size_t row = 0; row < count / width; row++) {
    size_t best = row * width;
    for (size_t i = best; i < (row + 1) * width; i++)
      if (ob_array_real(array, i) > ob_array_real(array, best)) best = i;
    if (!has_scores && (double)ob_array_integer(array, row) != ob_array_real(array, row))
      return ob_fail(OB_ERROR_DATA, "label %zu is %g, not a class", row, ob_array_real(array, row));
    OB_TRY(set_truth(reader, row,
                     has_scores ? (int64_t)(best % width) : ob_array_integer(array, row)));
  }
  return NULL;
}

static ob_error *read_array(ob_label_reader *reader, const char *path) {
  ob_entry entry;
  OB_TRY(ob_entry_at(path, reader->arena, &entry));
  ob_reader file = {0};
  ob_npy_window window = {0};
  ob_npy npy;
  ob_array array = {0};
  ob_error *error = ob_npy_open(&file, &entry, &npy);
  if (!error) error = ob_sample_shape_check(&npy.shape);
  if (!error) {
    array = ob_array_create(reader->arena, npy.dtype, &npy.shape);
    error = ob_npy_read(&file, &window, &npy, 0, 1, array.data);
  }
  ob_npy_window_clear(&window);
  ob_reader_close(&file);
  return error ? error : take_array(reader, &array);
}

static bool class_of(const ob_label_reader *reader, const char *field, int64_t *out_class) {
  return ob_sheet_number(field, out_class) || (*out_class = look_up(&reader->classes, field)) >= 0;
}

static bool is_heading(const char *field) {
  for (size_t i = 0; i < OB_COUNT(headings); i++)
    if (strcasecmp(field, headings[i]) == 0) return true;
  return false;
}

static size_t class_column(const ob_sheet_row *row, size_t column) {
  return column < row->field_count ? column : row->field_count - 1;
}

static int64_t sample_in(const ob_label_reader *reader, const ob_sheet_row *row, size_t column) {
  int64_t sample = OB_UNLABELLED;
  for (size_t i = 0; sample < 0 && i < row->field_count; i++)
    if (i != column) sample = sample_named(reader, row->fields[i]);
  return sample;
}

// Drops the rows above the first with a class or a file. A heading picks the column; else it is the
// last.
static size_t skip_header(const ob_label_reader *reader, ob_sheet *sheet) {
  size_t column = SIZE_MAX;
  for (; sheet->row_count; sheet->rows++, sheet->row_count--) {
    const ob_sheet_row *row = sheet->rows;
    if (sample_in(reader, row, SIZE_MAX) >= 0 && strchr(row->text, '.')) break;
    size_t heading = SIZE_MAX;
    for (size_t i = row->field_count; i-- > 0;)
      if (is_heading(row->fields[i])) heading = i;
    if (heading != SIZE_MAX) {
      column = heading;
      continue;
    }
    int64_t truth;
    bool is_below_heading = false;
    for (size_t r = 1; r < sheet->row_count && r < 4; r++)
      for (size_t i = 0; i < row[r].field_count; i++)
        is_below_heading |= is_heading(row[r].fields[i]);
    size_t at = class_column(row, column);
    if (!is_below_heading && class_of(reader, row->fields[at], &truth)) break;
  }
  return column;
}

static ob_error *take_field(ob_label_reader *reader, const ob_sheet_row *row, size_t column,
                            size_t at) {
  int64_t truth;
  ob_error *error =
      class_of(reader, row->fields[column], &truth)
          ? set_truth(reader, at, truth)
          : ob_error_hint(ob_fail(OB_ERROR_DATA, "'%s' is not a class", row->fields[column]),
                          "write its number, or add --labels with the classes' names, one a line");
  return ob_error_context(error, "line %zu", row->line);
}

// A row with a field for each class has a 1 for the true one.
static ob_error *take_one_hot(ob_label_reader *reader, const ob_sheet *sheet,
                              bool *out_is_one_hot) {
  int64_t *truths = OB_NEW(reader->arena, int64_t, sheet->row_count);
  *out_is_one_hot = false;
  for (size_t r = 0; r < sheet->row_count; r++) {
    const ob_sheet_row *row = &sheet->rows[r];
    int64_t ones = 0, value;
    for (size_t i = 0; i < row->field_count; i++) {
      if (!ob_sheet_number(row->fields[i], &value) || value < 0 || value > 1) return NULL;
      ones += value;
      if (value) truths[r] = (int64_t)i;
    }
    if (ones != 1 || row->field_count != reader->labels->classes) return NULL;
  }
  *out_is_one_hot = true;
  return take_array(reader, &(ob_array){OB_INT64, {1, {(int64_t)sheet->row_count}}, truths});
}

// Whether the first column numbers the rows, in any order, from `*out_first` on.
static bool is_numbered(const ob_sheet *sheet, size_t column, ob_arena *arena, int64_t *out_first) {
  bool *is_seen = OB_NEW(arena, bool, sheet->row_count + 1);
  for (const ob_sheet_row *row = sheet->rows; row < sheet->rows + sheet->row_count; row++) {
    int64_t number;
    if (!column || row->field_count < 2 || !ob_sheet_number(row->fields[0], &number) ||
        number < 0 || (size_t)number > sheet->row_count || is_seen[number])
      return false;
    is_seen[number] = true;
  }
  *out_first = !is_seen[0];
  return is_seen[0] != is_seen[sheet->row_count];
}

// Rows that name other files than the samples' must not be taken by their order.
static ob_error *check_unnamed(const ob_label_reader *reader, const ob_sheet_row *row) {
  const char *first = sample_label(reader->labels, 0, reader->arena);
  for (size_t i = 0; !strchr(first, '[') && reader->wanted > 1 && i < row->field_count; i++) {
    const char *dot = strrchr(row->fields[i], '.');
    if (dot && isalpha((unsigned char)dot[1]))
      return ob_error_hint(
          ob_fail(OB_ERROR_DATA,
                  "no row names a sample: line %zu has %s, and the first sample is %s", row->line,
                  row->fields[i], first),
          "use the samples' file names, or list only the classes, in order");
  }
  return NULL;
}

static ob_error *take_in_order(ob_label_reader *reader, const ob_sheet *sheet, size_t column) {
  const ob_sheet_row *top = sheet->rows;
  OB_TRY(check_unnamed(reader, top));
  bool is_list = sheet->row_count == 1 && reader->wanted > 1;
  size_t count = is_list ? top->field_count : sheet->row_count;
  OB_TRY(check_count(reader, count));
  int64_t first = 0;
  bool has_numbers = !is_list && is_numbered(sheet, column, reader->arena, &first);
  for (size_t i = 0; i < count; i++) {
    const ob_sheet_row *row = is_list ? top : top + i;
    if (row->field_count != top->field_count)
      return ob_fail(OB_ERROR_DATA, "line %zu has %zu fields, and line %zu has %zu", row->line,
                     row->field_count, top->line, top->field_count);
    int64_t number = (int64_t)i;
    if (has_numbers) ob_sheet_number(row->fields[0], &number);
    OB_TRY(take_field(reader, row, is_list ? i : class_column(row, column),
                      (size_t)(number - (has_numbers ? first : 0))));
  }
  return NULL;
}

static bool has_accents(const char *text) {
  while (*text && (unsigned char)*text <= SCHAR_MAX) text++;
  return *text;
}

// Unicode has two spellings of an accented letter, and macOS names files in the other.
static ob_error *check_accents(const ob_label_reader *reader, const ob_sheet_row *stray) {
  for (size_t i = 0; stray && i < sample_count(reader->labels); i++) {
    const char *label = sample_label(reader->labels, i, reader->arena);
    if (reader->labels->truths[i] == OB_UNLABELLED && has_accents(label))
      return ob_error_hint(
          ob_fail(OB_ERROR_DATA, "line %zu names no sample, and %s has no row", stray->line, label),
          "accents can be stored in two ways; copy the name from the folder's listing");
  }
  return NULL;
}

static ob_error *take_truths(ob_label_reader *reader, ob_sheet sheet) {
  size_t column = skip_header(reader, &sheet), named = 0;
  if (!sheet.row_count)
    return ob_error_hint(ob_fail(OB_ERROR_DATA,
                                 "it has neither a class for each of the %zu "
                                 "samples nor a name for each of the %zu classes",
                                 reader->wanted, reader->labels->classes),
                         "write classes as numbers, or add --labels with their names, one a line");
  bool is_one_hot;
  OB_TRY(take_one_hot(reader, &sheet, &is_one_hot));
  if (is_one_hot) return NULL;
  const ob_sheet_row *stray = NULL;
  for (size_t r = 0; reader->labels->rows == 1 && r < sheet.row_count; r++) {
    const ob_sheet_row *row = &sheet.rows[r];
    size_t at = class_column(row, column);
    int64_t sample = sample_in(reader, row, at);
    if (sample >= 0) OB_TRY(take_field(reader, row, at, (size_t)sample));
    named += sample >= 0;
    if (sample < 0 && !stray && has_accents(row->text)) stray = row;
  }
  return named ? check_accents(reader, stray) : take_in_order(reader, &sheet, column);
}

// Names come one a line, perhaps after their number. Nearly all differ, and none is a sample's.
static bool lists_names(const ob_label_reader *reader, const ob_sheet *sheet) {
  if (reader->labels->names || sheet->row_count != reader->labels->classes) return false;
  size_t numbers = 0;
  for (size_t r = 0; r < sheet->row_count; r++) {
    const ob_sheet_row *row = &sheet->rows[r];
    int64_t number;
    numbers += ob_sheet_number(row->fields[row->field_count - 1], &number);
    if (row->field_count > 1 && strchr(row->fields[0], '.') &&
        sample_named(reader, row->fields[0]) >= 0)
      return false;
  }
  return 2 * numbers < sheet->row_count;
}

static void take_names(ob_label_reader *reader, const ob_sheet *sheet) {
  const char **names = reader->labels->names =
      OB_NEW(reader->arena, const char *, sheet->row_count);
  ob_key *keys = OB_NEW(reader->arena, ob_key, 2 * sheet->row_count);
  for (size_t r = 0; r < sheet->row_count; r++) {
    char *name;
    const char *text = sheet->rows[r].text;
    bool has_number = strtoull(text, &name, 10) == r && name > text && strspn(name, " \t,;:");
    if (has_number) text = name + strspn(name, " \t,;:");
    names[r] = ob_arena_format(reader->arena, "%.*s", (int)strcspn(text, ","), text);
    keys[2 * r] = (ob_key){text, r};
    keys[2 * r + 1] = (ob_key){names[r], r};
  }
  qsort(keys, 2 * sheet->row_count, sizeof *keys, by_text);
  reader->classes = (ob_keys){keys, 2 * sheet->row_count};
}

static ob_error *take_from_paths(ob_label_reader *reader) {
  for (size_t i = 0; reader->labels->rows == 1 && i < reader->wanted; i++) {
    const char *path = sample_label(reader->labels, i, reader->arena);
    char *word = strchr(path, '/')
                     ? ob_arena_format(reader->arena, "%.*s", (int)strcspn(path, "/"), path)
                     : ob_arena_format(reader->arena, "%s", stem_of(path, reader->arena));
    int64_t truth = look_up(&reader->classes, word);
    for (char *at = word; (at = strchr(at, '_'));) *at = ' ';
    if (truth < 0) truth = look_up(&reader->classes, word);
    if (truth >= 0) OB_TRY(set_truth(reader, i, truth));
  }
  return NULL;
}

static ob_error *load(const char *path, ob_arena *arena, bool *out_is_array, ob_sheet *out_sheet) {
  static const char magic[] = "\x93NUMPY";
  ob_bytes bytes;
  OB_TRY(ob_file_map(path, &bytes));
  *out_is_array = bytes.size >= strlen(magic) && memcmp(bytes.data, magic, strlen(magic)) == 0;
  ob_error *error = *out_is_array ? NULL : ob_sheet_read(bytes, arena, out_sheet);
  ob_file_unmap(&bytes);
  return ob_error_context(error, "--labels %s", path);
}

ob_error *ob_labels_read(ob_labels *labels, const char *const *paths, size_t count,
                         ob_arena *arena) {
  ob_label_reader reader = {labels, sample_count(labels) * labels->rows, .arena = arena};
  index_files(&reader);
  ob_sheet *sheets = OB_NEW(arena, ob_sheet, count);
  bool *is_array = OB_NEW(arena, bool, count);
  size_t names = SIZE_MAX;
  for (size_t i = 0; i < count; i++) {
    OB_TRY(load(paths[i], arena, &is_array[i], &sheets[i]));
    if (is_array[i] || !lists_names(&reader, &sheets[i])) continue;
    take_names(&reader, &sheets[i]);
    names = i;
  }
  for (size_t i = 0; i < count; i++) {
    if (i == names) continue;
    if (labels->truths)
      return ob_error_hint(ob_fail(OB_ERROR_USAGE, "two --labels files give the samples' classes"),
                           "give one, and at most another with the %zu classes' names",
                           labels->classes);
    OB_TRY(ob_error_context(is_array[i] ? read_array(&reader, paths[i])
                                        : take_truths(&reader, sheets[i]),
                            "--labels %s", paths[i]));
  }
  return labels->truths ? NULL : take_from_paths(&reader);
}
