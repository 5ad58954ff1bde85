#include "data/pb.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/model.h"

static const char first_input[] = "input_0.pb";

typedef struct loaded {
  ob_bytes file;
  ob_arena arena;
  ob_tensor tensor;
} loaded;

static void unload(loaded *pb) {
  ob_arena_clear(&pb->arena);
  ob_file_unmap(&pb->file);
}

static ob_error *load(const ob_entry *entry, loaded *out_pb) {
  *out_pb = (loaded){0};
  OB_TRY(ob_file_map(entry->path, &out_pb->file));
  ob_error *error = ob_tensor_file_read(out_pb->file, &out_pb->arena, &out_pb->tensor);
  if (!error) return NULL;
  unload(out_pb);
  return ob_error_hint(ob_error_context(error, "%s", entry->path),
                       "copy it again, or write it anew with onnx.save_tensor");
}

ob_error *ob_pb_open(const ob_entry *entry, ob_npy *out_npy) {
  loaded pb;
  OB_TRY(load(entry, &pb));
  *out_npy = (ob_npy){entry, pb.tensor.dtype, pb.tensor.shape};
  unload(&pb);
  return NULL;
}

// A stack stays in the window, since the file must be decoded whole.
ob_error *ob_pb_read(ob_npy_window *window, const ob_npy *npy, size_t part, size_t parts,
                     void *out_data) {
  size_t size = ob_shape_count(&npy->shape) * ob_dtypes[npy->dtype].size;
  if (window->entry != npy->entry) {
    loaded pb;
    OB_TRY(load(npy->entry, &pb));
    bool is_same = pb.tensor.dtype == npy->dtype && ob_shape_equal(&pb.tensor.shape, &npy->shape);
    ob_npy_window_clear(window);
    if (is_same)
      *window =
          (ob_npy_window){npy->entry, .data = memcpy(ob_alloc(size, 1), pb.tensor.data, size)};
    unload(&pb);
    if (!is_same) return ob_fail(OB_ERROR_IO, "%s has changed during the run", npy->entry->path);
  }
  memcpy(out_data, window->data + part * (size / parts), size / parts);
  if (parts == 1) ob_npy_window_clear(window);
  return NULL;
}

// The N of "<role>N.pb", or SIZE_MAX.
static size_t position_in(const ob_entry *entry, const char *role) {
  size_t length = strlen(role);
  if (entry->kind != OB_ENTRY_TENSOR || strncasecmp(entry->name, role, length) != 0 ||
      !isdigit((unsigned char)entry->name[length]))
    return SIZE_MAX;
  char *end;
  size_t position = strtoull(entry->name + length, &end, 10);
  return strcasecmp(end, ".pb") == 0 ? position : SIZE_MAX;
}

bool ob_pb_is_output(const ob_entry *entry) {
  return position_in(entry, "output_") != SIZE_MAX;
}

bool ob_pb_has_first_input_beside(const ob_entry *entry) {
  char *path = ob_format("%.*s%s", (int)(entry->name - entry->path), entry->path, first_input);
  bool exists = access(path, F_OK) == 0;
  free(path);
  return exists;
}

static bool is_known(const ob_names *names, const char *name) {
  ob_match match = ob_names_find(names, name, false);
  return *name && (match.named != OB_ABSENT || match.numbered != OB_ABSENT);
}

ob_error *ob_pb_name_entry(const ob_graph *graph, const ob_names *names, bool is_in_test_set,
                           ob_arena *arena, ob_entry *entry) {
  size_t input = position_in(entry, "input_"), output = position_in(entry, "output_");
  bool is_positional = is_in_test_set && (input != SIZE_MAX || output != SIZE_MAX);
  if (entry->kind != OB_ENTRY_TENSOR || (!is_positional && is_known(names, entry->key)))
    return NULL;
  loaded pb;
  ob_error *error = load(entry, &pb);
  if (error && input != SIZE_MAX) return error;
  if (error) { // other programs' files end in .pb too, and an output may be no tensor
    ob_error_destroy(error);
    if (output != SIZE_MAX) entry->kind = OB_ENTRY_STRAY;
    return NULL;
  }
  if (is_known(names, pb.tensor.name))
    entry->key = ob_arena_format(arena, "%s", pb.tensor.name);
  else if (input < graph->input_count)
    entry->key = graph->tensors[graph->inputs[input]].name;
  else if (output < graph->output_count)
    entry->key = graph->tensors[graph->outputs[output]].name;
  else if (is_positional)
    entry->key = entry->name;
  unload(&pb);
  return NULL;
}

ob_error *ob_pb_name_entries(const ob_graph *graph, const ob_names *names, ob_entry *entries,
                             size_t count, ob_arena *arena, bool *out_is_test_set) {
  *out_is_test_set = false;
  for (size_t i = 0; i < count; i++) *out_is_test_set |= position_in(&entries[i], "input_") == 0;
  for (size_t i = 0; i < count; i++)
    OB_TRY(ob_pb_name_entry(graph, names, *out_is_test_set, arena, &entries[i]));
  return NULL;
}
