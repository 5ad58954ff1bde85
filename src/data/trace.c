#include "data/trace.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <zip.h>

#include "base/text.h"
#include "data/npy.h"
#include "data/trace_writer.h"
#include "formats/model.h"

// Parsed JSON takes many times its text, so packing must not multiply that again.
enum { MAX_MANIFEST_MIB = 256, FREE_MANIFEST_MIB = 4, MAX_MANIFEST_RATIO = 32 };

struct ob_trace {
  const char *name;
  ob_entry root, *members;
  json_t *positions; // of the members, by key
  json_t *manifest;
  ob_reader reader;
  ob_arena arena;
};

typedef struct ragged_row {
  ob_shape shape;
  uint64_t start; // in elements
} ragged_row;

struct ob_trace_stack {
  ob_npy npy;
  ob_dtype dtype;
  ob_shape shape;
  ragged_row *rows; // NULL if all have that shape
};

bool ob_trace_is(const char *path) {
  ob_arena arena = {0};
  ob_entry entry;
  ob_error *error = ob_entry_at(path, &arena, &entry);
  zip_t *archive = error ? NULL : zip_open(path, ZIP_RDONLY, NULL);
  bool is_trace = archive && zip_name_locate(archive, OB_TRACE_MANIFEST ".npy", 0) >= 0;
  if (archive) zip_discard(archive);
  ob_error_destroy(error);
  ob_arena_clear(&arena);
  return is_trace;
}

ob_error *ob_trace_damaged(const ob_trace *trace, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *problem = ob_vformat(format, arguments);
  va_end(arguments);
  ob_error *error = ob_fail(OB_ERROR_DATA, "the trace %s is damaged: %s", trace->name, problem);
  free(problem);
  error->hint = ob_format("copy it again, or record it anew");
  return error;
}

bool ob_trace_has(const ob_trace *trace, const char *array) {
  return json_object_get(trace->positions, array) != NULL;
}

static ob_error *open_array(ob_trace *trace, const char *array, ob_dtype dtype, ob_npy *out_npy) {
  const json_t *position = json_object_get(trace->positions, array);
  if (!position) return ob_trace_damaged(trace, "it lacks the array %s", array);
  OB_TRY(ob_npy_open(&trace->reader, &trace->members[json_integer_value(position)], out_npy));
  if (out_npy->dtype != dtype)
    return ob_trace_damaged(trace, "%s holds %s, not %s", array, ob_dtypes[out_npy->dtype].name,
                            ob_dtypes[dtype].name);
  if (out_npy->is_big_endian || out_npy->is_fortran || !out_npy->shape.rank)
    return ob_trace_damaged(trace, "%s is no little-endian stack in C order", array);
  return NULL;
}

static ob_error *read_values(ob_trace *trace, const ob_npy *npy, uint64_t start, size_t count,
                             void *out_data) {
  size_t size = ob_dtypes[npy->dtype].size;
  if (!count) return NULL;
  return ob_reader_read(&trace->reader, npy->entry, npy->data_offset + start * size, out_data,
                        count * size);
}

static ob_error *read_manifest(ob_trace *trace) {
  ob_npy npy = {0};
  OB_TRY(open_array(trace, OB_TRACE_MANIFEST, OB_UINT8, &npy));
  if (npy.shape.rank != 1) return ob_trace_damaged(trace, "its manifest is no row of bytes");
  size_t size = (size_t)npy.shape.dims[0];
  if (size >> 20 >= MAX_MANIFEST_MIB)
    return ob_trace_damaged(trace, "its manifest is past the limit of %d MiB", MAX_MANIFEST_MIB);
  if (size >> 20 >= FREE_MANIFEST_MIB && size / MAX_MANIFEST_RATIO > trace->root.size)
    return ob_trace_damaged(trace, "its manifest is past the limit of %d times the file's size",
                            MAX_MANIFEST_RATIO);
  char *text = ob_alloc(size + 1, 1);
  json_error_t problem;
  ob_error *error = read_values(trace, &npy, 0, size, text);
  if (!error) trace->manifest = json_loadb(text, size, 0, &problem);
  free(text);
  OB_TRY(error);
  if (!trace->manifest) return ob_trace_damaged(trace, "its manifest is no JSON: %s", problem.text);
  json_int_t format = json_integer_value(json_object_get(trace->manifest, "format"));
  if (format < 1) return ob_trace_damaged(trace, "its manifest has no format version");
  if (format <= OB_TRACE_FORMAT) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_DATA,
                               "the trace %s has format version %lld, and opblame " OB_VERSION
                               " reads up to version %d",
                               trace->name, format, OB_TRACE_FORMAT),
                       "use a newer opblame");
}

static ob_error *load(ob_trace *trace, const char *path) {
  OB_TRY(ob_entry_at(path, &trace->arena, &trace->root));
  size_t count;
  OB_TRY(ob_entry_list(&trace->root, &trace->arena, &trace->members, &count));
  for (size_t i = 0; i < count; i++)
    if (trace->members[i].kind == OB_ENTRY_NPY)
      json_object_set_new(trace->positions, trace->members[i].key, json_integer((json_int_t)i));
  return read_manifest(trace);
}

ob_error *ob_trace_open(const char *path, const char *name, ob_trace **out_trace) {
  ob_trace *trace = ob_alloc(1, sizeof *trace);
  trace->name = ob_arena_format(&trace->arena, "%s", name);
  trace->positions = json_object();
  ob_error *error = load(trace, path);
  if (error) ob_trace_close(trace);
  *out_trace = error ? NULL : trace;
  return error;
}

void ob_trace_close(ob_trace *trace) {
  if (!trace) return;
  json_decref(trace->manifest);
  json_decref(trace->positions);
  ob_reader_close(&trace->reader);
  ob_arena_clear(&trace->arena);
  free(trace);
}

json_t *ob_trace_manifest(const ob_trace *trace) {
  return trace->manifest;
}

static ob_error *check_shape(const ob_trace *trace, const char *array, const ob_shape *shape) {
  return ob_error_context(ob_sample_shape_check(shape), "%s[%s]", trace->name, array);
}

static ob_error *find_ragged_rows(ob_trace *trace, const char *array, size_t rows,
                                  ob_trace_stack *stack) {
  ob_npy list = {0};
  OB_TRY(open_array(trace, array, OB_INT64, &list));
  if (list.shape.rank != 2 || list.shape.dims[1] != OB_MAX_RANK ||
      (uint64_t)list.shape.dims[0] < rows || stack->npy.shape.rank != 1)
    return ob_trace_damaged(trace, "%s does not list %zu shapes", array, rows);
  stack->rows = OB_NEW(&trace->arena, ragged_row, rows);
  uint64_t start = 0;
  for (size_t row = 0; row < rows; row++) {
    ob_shape *shape = &stack->rows[row].shape;
    OB_TRY(read_values(trace, &list, row * OB_MAX_RANK, OB_MAX_RANK, shape->dims));
    while (shape->rank < OB_MAX_RANK && shape->dims[shape->rank] != -1) shape->rank++;
    OB_TRY(check_shape(trace, array, shape));
    stack->rows[row].start = start;
    start += ob_shape_count(shape);
  }
  if (start <= (uint64_t)stack->npy.shape.dims[0]) return NULL;
  return ob_trace_damaged(trace, "%s lists more values than there are", array);
}

ob_error *ob_trace_find(ob_trace *trace, const char *array, ob_dtype dtype, size_t rows,
                        ob_trace_stack **out_stack) {
  ob_trace_stack *stack = *out_stack = OB_NEW(&trace->arena, ob_trace_stack, 1);
  stack->dtype = dtype;
  OB_TRY(open_array(trace, array, ob_npz_stored_type(dtype), &stack->npy));
  const char *list = ob_arena_format(&trace->arena, "%s.shapes", array);
  if (ob_trace_has(trace, list)) return find_ragged_rows(trace, list, rows, stack);
  const ob_shape *whole = &stack->npy.shape;
  if ((uint64_t)whole->dims[0] < rows)
    return ob_trace_damaged(trace, "%s has fewer than %zu rows", array, rows);
  for (int axis = 1; axis < whole->rank; axis++)
    stack->shape.dims[stack->shape.rank++] = whole->dims[axis];
  return check_shape(trace, array, &stack->shape);
}

const ob_shape *ob_trace_shape(const ob_trace_stack *stack, size_t row) {
  return stack->rows ? &stack->rows[row].shape : &stack->shape;
}

ob_error *ob_trace_read(ob_trace *trace, const ob_trace_stack *stack, size_t row, ob_arena *arena,
                        ob_array *out_array) {
  const ob_shape *shape = ob_trace_shape(stack, row);
  size_t count = ob_shape_count(shape);
  *out_array = ob_array_create(arena, stack->dtype, shape);
  OB_TRY(read_values(trace, &stack->npy, stack->rows ? stack->rows[row].start : row * count, count,
                     out_array->data));
  uint8_t *flags = out_array->data;
  for (size_t i = 0; stack->dtype == OB_BOOL && i < count; i++) flags[i] = flags[i] != 0;
  return NULL;
}

static EVP_MD_CTX *begin_digest(void) {
  EVP_MD_CTX *context = EVP_MD_CTX_new();
  EVP_DigestInit_ex(context, EVP_sha256(), NULL);
  return context;
}

static void add_to_digest(void *context, ob_bytes piece) {
  EVP_DigestUpdate(context, piece.data, piece.size);
}

static json_t *finish_digest(EVP_MD_CTX *context) {
  unsigned char digest[32] = {0};
  EVP_DigestFinal_ex(context, digest, NULL);
  EVP_MD_CTX_free(context);
  char hex[2 * sizeof digest + 1];
  for (size_t i = 0; i < sizeof digest; i++) snprintf(hex + 2 * i, 3, "%02x", digest[i]);
  return json_string(hex);
}

json_t *ob_trace_digest(const ob_bytes *pieces, size_t count) {
  EVP_MD_CTX *context = begin_digest();
  for (size_t i = 0; i < count; i++) add_to_digest(context, pieces[i]);
  return finish_digest(context);
}

// Streamed, so that the file is not resident beside the copies of its weights.
static json_t *digest_model(const ob_model *model) {
  EVP_MD_CTX *context = begin_digest();
  ob_model_stream(model, add_to_digest, context);
  return finish_digest(context);
}

static json_t *name_json(const char *name) {
  ob_arena arena = {0};
  json_t *text = json_string(ob_text_utf8(&arena, name));
  ob_arena_clear(&arena);
  return text;
}

json_t *ob_trace_tensor_id(const ob_model *model, size_t graph, int32_t tensor) {
  return model->index_prefix ? json_integer(tensor)
                             : name_json(model->graphs[graph].tensors[tensor].name);
}

json_t *ob_trace_describe_model(const ob_model *model, size_t graph, const char *path) {
  json_t *sidecars = json_object();
  for (size_t i = 0; i < model->sidecar_count; i++) {
    json_t *name = name_json(model->sidecars[i].name);
    json_object_set_new(sidecars, json_string_value(name),
                        ob_trace_digest(&model->sidecars[i].bytes, 1));
    json_decref(name);
  }
  const ob_signature *signature = ob_model_signature(model, graph);
  return json_pack("{so ss so so sI so?}", "name", name_json(basename(path)), "format",
                   model->format, "sha256", digest_model(model), "sidecars", sidecars, "graph",
                   (json_int_t)graph, "signature", signature ? name_json(signature->name) : NULL);
}

static const char *text_at(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "?";
}

static ob_error *compare_models(const ob_trace *trace, const json_t *told, const json_t *own) {
  if (!json_equal(json_object_get(told, "sha256"), json_object_get(own, "sha256")))
    return ob_error_hint(ob_fail(OB_ERROR_USAGE,
                                 "the trace %s is of another model: %s, whose SHA-256 hash starts "
                                 "with %.12s; this one's starts with %.12s",
                                 trace->name, text_at(told, "name"), text_at(told, "sha256"),
                                 text_at(own, "sha256")),
                         "give the very file that was recorded, or record this one");
  const json_t *files = json_object_get(own, "sidecars");
  if (json_object_size(files) && !json_equal(files, json_object_get(told, "sidecars")))
    return ob_error_hint(
        ob_fail(OB_ERROR_USAGE,
                "the trace %s is of another model: its external weights have another hash",
                trace->name),
        "put the files that were recorded beside the model, or record this one");
  if (json_integer_value(json_object_get(told, "graph")) ==
      json_integer_value(json_object_get(own, "graph")))
    return NULL;
  return ob_error_hint(
      ob_fail(OB_ERROR_USAGE, "the trace %s is of another signature of the model", trace->name),
      "add --signature %s", text_at(told, "signature"));
}

ob_error *ob_trace_check_model(const ob_trace *trace, const ob_model *model, size_t graph) {
  json_t *own = ob_trace_describe_model(model, graph, "");
  ob_error *error = compare_models(trace, json_object_get(trace->manifest, "model"), own);
  json_decref(own);
  return error;
}
