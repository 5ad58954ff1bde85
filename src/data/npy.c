#include "data/npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/pb.h"

enum {
  MAX_HEADER = 1 << 16,
  SAMPLE_COUNT_BITS = 24,
  WINDOW_BYTES = 16 << 20,
  MAX_ARCHIVED_FORTRAN_MIB = 256, // each window is a pass over the whole member
};

static const char magic[6] = "\x93NUMPY";
static const char blanks[] = " \t\r\n";

static ob_error *malformed(const char *problem) {
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s", problem),
                       "copy it again, or write it anew with numpy.save");
}

// The header is a Python dictionary. This finds the text after `'key':`, or gives "".
static const char *value_of(const char *header, const char *key) {
  const char *at = strstr(header, key);
  if (!at) return "";
  at += strlen(key);
  return at + strspn(at, "'\": \t");
}

static ob_error *parse_type(const char *text, ob_npy *npy) {
  npy->is_big_endian = *text == '>';
  const char *code = text + strspn(text, "<>|=");
  if (!*code) return malformed("its header names no type");
  const char *family = *code == 'f' ? "float" : *code == 'i' ? "int" : *code == 'u' ? "uint" : "";
  unsigned long size = strtoul(code + 1, NULL, 10);
  char name[32];
  snprintf(name, sizeof name, "%s%lu", family, size <= 8 ? size * 8 : 0);
  npy->dtype = *code == 'b' && size == 1 ? OB_BOOL : ob_dtype_from_name(name);
  if (npy->dtype != OB_OPAQUE) return NULL;
  const char *what = *code == 'O'                   ? "pickled Python objects"
                     : *code == '['                 ? "records"
                     : *code == 'c'                 ? "complex numbers"
                     : *code == 'U' || *code == 'S' ? "text"
                                                    : "values of a type that no tensor has";
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "it holds %s", what),
                       "save an array of plain numbers, such as numpy.asarray(x, 'float32')");
}

static ob_error *parse_shape(const char *text, ob_shape *shape) {
  if (*text++ != '(') return malformed("its header has no shape");
  while (*(text += strspn(text, blanks)) != ')') {
    if (shape->rank == OB_MAX_RANK)
      return ob_error_hint(ob_fail(OB_ERROR_DATA, "it has more than %d dimensions", OB_MAX_RANK),
                           "reshape it to the tensor's shape");
    char *end;
    errno = 0;
    shape->dims[shape->rank++] = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || errno) return malformed("its header has a bad shape");
    text = end + strspn(end, "L ,"); // Python 2 wrote 3L
  }
  return NULL;
}

static ob_error *parse_header(const char *header, ob_npy *npy) {
  OB_TRY(parse_type(value_of(header, "descr"), npy));
  OB_TRY(parse_shape(value_of(header, "shape"), &npy->shape));
  const char *order = value_of(header, "fortran_order");
  npy->is_fortran = strncmp(order, "True", 4) == 0;
  if (!npy->is_fortran && strncmp(order, "False", 5) != 0)
    return malformed("its header has no fortran_order");

  uint64_t needed = ob_dtypes[npy->dtype].size, held = npy->entry->size - npy->data_offset;
  for (int axis = 0; axis < npy->shape.rank; axis++)
    if (__builtin_mul_overflow(needed, (uint64_t)npy->shape.dims[axis], &needed))
      return malformed("its header has a bad shape");
  if (needed > held)
    return ob_error_hint(ob_fail(OB_ERROR_DATA,
                                 "it is truncated: %" PRIu64 " of %" PRIu64
                                 " bytes of data are there",
                                 held, needed),
                         "copy it again, or write it anew with numpy.save");
  if (needed < held)
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "%" PRIu64 " more bytes follow its array", held - needed),
        "save one array to a file; numpy.stack joins samples");
  if (npy->is_fortran && npy->entry->is_member && needed >> 20 >= MAX_ARCHIVED_FORTRAN_MIB)
    return ob_error_hint(ob_fail(OB_ERROR_DATA,
                                 "it is past the limit of %d MiB for Fortran order in an archive",
                                 MAX_ARCHIVED_FORTRAN_MIB),
                         "save numpy.ascontiguousarray(x), or use an .npy file");
  return NULL;
}

ob_error *ob_npy_has_magic(ob_reader *reader, const ob_entry *entry, bool *out_has) {
  char start[sizeof magic] = {0};
  if (entry->size >= sizeof start) OB_TRY(ob_reader_read(reader, entry, 0, start, sizeof start));
  *out_has = memcmp(start, magic, sizeof magic) == 0;
  return NULL;
}

// Sets `out_problem` for a fault in the contents, which still needs the entry's name.
static ob_error *read_header(ob_reader *reader, ob_npy *npy, ob_error **out_problem) {
  const ob_entry *entry = npy->entry;
  bool has_magic;
  OB_TRY(ob_npy_has_magic(reader, entry, &has_magic));
  uint8_t version[2] = {0};
  if (has_magic && entry->size >= 12) OB_TRY(ob_reader_read(reader, entry, 6, version, 2));
  if (version[0] < 1 || version[0] > 3) {
    *out_problem = malformed("it is not a NumPy array file");
    return NULL;
  }
  uint32_t length = 0;
  size_t width = version[0] == 1 ? 2 : 4;
  OB_TRY(ob_reader_read(reader, entry, 8, &length, width));
  npy->data_offset = 8 + width + length;
  if (length > MAX_HEADER || npy->data_offset > entry->size) {
    *out_problem = malformed("its header is truncated or damaged");
    return NULL;
  }
  char *header = ob_alloc(length + 1, 1);
  ob_error *error = ob_reader_read(reader, entry, 8 + width, header, length);
  if (!error) *out_problem = parse_header(header, npy);
  free(header);
  return error;
}

ob_error *ob_npy_open(ob_reader *reader, const ob_entry *entry, ob_npy *out_npy) {
  if (entry->kind == OB_ENTRY_TENSOR) return ob_pb_open(entry, out_npy);
  *out_npy = (ob_npy){.entry = entry};
  ob_error *problem = NULL;
  OB_TRY(read_header(reader, out_npy, &problem));
  ob_reader_rewind(reader, entry);
  ob_arena scratch = {0};
  if (problem) problem = ob_error_context(problem, "%s", ob_entry_place(entry, &scratch));
  ob_arena_clear(&scratch);
  return problem;
}

void ob_npy_window_clear(ob_npy_window *window) {
  free(window->data);
  *window = (ob_npy_window){0};
}

// `count` pieces of `size` bytes, which start `stride` apart. Close ones are read together.
static ob_error *read_strided(ob_reader *reader, const ob_entry *entry, uint64_t offset,
                              size_t stride, size_t size, size_t count, uint8_t *out_data) {
  uint8_t block[1 << 14];
  size_t together = stride < sizeof block ? sizeof block / stride : 1;
  for (size_t done = 0; done < count; done += together) {
    size_t pieces = count - done < together ? count - done : together;
    uint8_t *next = out_data + done * size;
    OB_TRY(ob_reader_read(reader, entry, offset + done * stride, pieces > 1 ? block : next,
                          (pieces - 1) * stride + size));
    for (size_t i = 0; pieces > 1 && i < pieces; i++)
      memcpy(next + i * size, block + i * stride, size);
  }
  return NULL;
}

// In Fortran order the file is `count` runs, each with one element of every part.
static ob_error *fill_window(ob_reader *reader, ob_npy_window *window, const ob_npy *npy,
                             size_t part, size_t parts, size_t count) {
  size_t size = ob_dtypes[npy->dtype].size;
  size_t span = WINDOW_BYTES / (count * size) + 1, first = part / span * span;
  if (span > parts - first) span = parts - first;
  ob_npy_window_clear(window);
  window->data = ob_alloc(count * span, size);
  OB_TRY(read_strided(reader, npy->entry, npy->data_offset + first * size, parts * size,
                      span * size, count, window->data));
  *window = (ob_npy_window){npy->entry, first, span, window->data};
  return NULL;
}

static ob_error *read_fortran(ob_reader *reader, ob_npy_window *window, const ob_npy *npy,
                              size_t part, size_t parts, size_t count, uint8_t *data) {
  if (window->entry != npy->entry || part < window->first || part - window->first >= window->count)
    OB_TRY(fill_window(reader, window, npy, part, parts, count));
  size_t size = ob_dtypes[npy->dtype].size;
  for (size_t stored = 0; stored < count; stored++) {
    size_t rest = stored, index = 0;
    for (int axis = parts > 1; axis < npy->shape.rank; axis++) {
      size_t dim = (size_t)npy->shape.dims[axis];
      index = index * dim + rest % dim;
      rest /= dim;
    }
    size_t from = stored * window->count + part - window->first;
    memcpy(data + index * size, window->data + from * size, size);
  }
  return NULL;
}

static void swap_bytes(uint8_t *data, size_t count, size_t size) {
  for (size_t i = 0; i < count; i++, data += size)
    for (size_t low = 0, high = size - 1; low < high; low++, high--) {
      uint8_t held = data[low];
      data[low] = data[high];
      data[high] = held;
    }
}

ob_error *ob_npy_read(ob_reader *reader, ob_npy_window *window, const ob_npy *npy, size_t part,
                      size_t parts, void *out_data) {
  uint8_t *data = out_data;
  size_t size = ob_dtypes[npy->dtype].size, count = ob_shape_count(&npy->shape) / parts;
  if (count == 0) return NULL;
  if (npy->entry->kind == OB_ENTRY_TENSOR)
    OB_TRY(ob_pb_read(window, npy, part, parts, data));
  else if (npy->is_fortran)
    OB_TRY(read_fortran(reader, window, npy, part, parts, count, data));
  else
    OB_TRY(ob_reader_read(reader, npy->entry, npy->data_offset + part * count * size, data,
                          count * size));
  if (npy->is_big_endian) swap_bytes(data, count, size);
  if (npy->dtype == OB_BOOL)
    for (size_t i = 0; i < count; i++) data[i] = data[i] != 0;
  return NULL;
}

ob_error *ob_sample_shape_check(const ob_shape *shape) {
  ob_error *error = ob_shape_check(shape);
  if (!error && ob_shape_count(shape) <= OB_MAX_SAMPLE_ELEMENTS) return NULL;
  ob_error_destroy(error);
  ob_arena scratch = {0};
  error = ob_fail(OB_ERROR_DATA, "the shape %s is past the limit of 2^28 elements",
                  ob_shape_text(&scratch, shape));
  ob_arena_clear(&scratch);
  return ob_error_hint(error, "use a smaller shape");
}

ob_error *ob_sample_count_check(size_t count) {
  if (count <= (size_t)1 << SAMPLE_COUNT_BITS) return NULL;
  return ob_error_hint(
      ob_fail(OB_ERROR_DATA, "%zu samples are past the limit of 2^%d", count, SAMPLE_COUNT_BITS),
      "take fewer, with --samples or in a smaller file");
}
