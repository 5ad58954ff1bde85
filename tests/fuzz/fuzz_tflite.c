// TFLite models. Most mutations change a field in place, or move a list to the file's end to
// change its length, so the file stays well formed and the change reaches the kernels.
#include <string.h>

#include "exercise.h"
#include "formats/tflite/tflite.h"
#include "spots.h"

enum { ALIGNMENT = 16, MAX_CONSTANT = 1 << 12, MAX_ITEMS = 64 };

typedef struct list_field {
  size_t field;
  ob_flat_list list;
} list_field;

typedef struct mutator {
  uint8_t *data;
  size_t size, max_size;
  ob_flat file;
  ob_buffer spots, lists;
} mutator;

static void note_number(mutator *m, ob_flat_table table, int slot, ob_dtype dtype, fuzz_role role) {
  size_t at = ob_flat_field(table, slot);
  if (at && ob_flat_range(&m->file, at, ob_dtypes[dtype].size).size)
    fuzz_spots_add(&m->spots, m->data + at, 1, dtype, role);
}

static void note_list(mutator *m, ob_flat_table table, int slot, ob_dtype dtype, fuzz_role role) {
  list_field found = {ob_flat_field(table, slot), ob_flat_numbers(table, slot, dtype)};
  if (!found.list.at) return;
  fuzz_spots_add(&m->spots, m->data + found.list.at, found.list.count, dtype, role);
  ob_buffer_append(&m->lists, &found, sizeof found);
}

static void resize(mutator *m, list_field old, size_t count) {
  size_t width = ob_dtypes[old.list.dtype].size,
         at = (m->size + sizeof(uint32_t) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  if (count <= old.list.count) {
    at = old.list.at;
  } else {
    if (at + count * width > m->max_size) return;
    memset(m->data + m->size, 0, at - m->size);
    fuzz_repeat((ob_bytes){m->data + old.list.at, old.list.count * width}, m->data + at,
                count * width);
    m->size = at + count * width;
  }
  memcpy(m->data + at - sizeof(uint32_t), &(uint32_t){(uint32_t)count}, sizeof(uint32_t));
  memcpy(m->data + old.field, &(uint32_t){(uint32_t)(at - sizeof(uint32_t) - old.field)},
         sizeof(uint32_t));
}

static ob_dtype type_of(ob_flat_table tensor) {
  int64_t code = ob_flat_integer(tensor, TFL_TENSOR_TYPE, OB_INT8, 0);
  for (ob_dtype dtype = OB_BOOL; dtype < OB_DTYPE_COUNT; dtype++)
    if (code >= 0 && ob_tflite_type_code(dtype, 0) == code) return dtype;
  return OB_OPAQUE;
}

static list_field values_of(ob_flat_table tensor) {
  ob_flat_table buffer =
      ob_flat_table_at(ob_flat_tables(ob_flat_root(tensor.file), TFL_MODEL_BUFFERS),
                       (size_t)ob_flat_integer(tensor, TFL_TENSOR_BUFFER, OB_UINT32, 0));
  return (list_field){ob_flat_field(buffer, TFL_BUFFER_DATA),
                      ob_flat_numbers(buffer, TFL_BUFFER_DATA, OB_UINT8)};
}

static void note_tensor(mutator *m, ob_flat_table tensor) {
  note_list(m, tensor, TFL_TENSOR_SHAPE, OB_INT32, FUZZ_DIMENSION);
  note_list(m, tensor, TFL_TENSOR_SIGNATURE, OB_INT32, FUZZ_DIMENSION);
  note_number(m, tensor, TFL_TENSOR_TYPE, OB_INT8, FUZZ_TYPE);
  note_number(m, tensor, TFL_TENSOR_BUFFER, OB_UINT32, FUZZ_OTHER);
  note_number(m, tensor, TFL_TENSOR_IS_VARIABLE, OB_BOOL, FUZZ_OTHER);
  ob_flat_table quant = ob_flat_child(tensor, TFL_TENSOR_QUANT);
  note_list(m, quant, TFL_QUANT_SCALES, OB_FLOAT32, FUZZ_OTHER);
  note_list(m, quant, TFL_QUANT_ZERO_POINTS, OB_INT64, FUZZ_OTHER);
  note_number(m, quant, TFL_QUANT_AXIS, OB_INT32, FUZZ_OTHER);
  ob_flat_list values = values_of(tensor).list;
  ob_dtype dtype = type_of(tensor);
  if (dtype)
    fuzz_spots_add(&m->spots, m->data + values.at, values.count / ob_dtypes[dtype].size, dtype,
                   FUZZ_OTHER);
}

// Gives a constant as many bytes as its shape and type now need.
static void refit(mutator *m, ob_flat_table tensor) {
  list_field values = values_of(tensor);
  ob_flat_list dims = ob_flat_numbers(tensor, TFL_TENSOR_SHAPE, OB_INT32);
  size_t size = ob_dtypes[type_of(tensor)].size;
  for (size_t i = 0; i < dims.count && size <= MAX_CONSTANT; i++)
    size *= (uint32_t)ob_flat_number_at(dims, i);
  if (values.list.count && type_of(tensor) && size <= MAX_CONSTANT &&
      !ob_flat_field(tensor, TFL_TENSOR_SPARSITY))
    resize(m, values, size);
}

static void note_options(mutator *m, ob_flat_table op, int type_slot,
                         const ob_tflite_options *tables) {
  ob_flat_table options = ob_flat_child(op, type_slot + 1);
  for (const ob_tflite_field *field = tables[ob_flat_integer(op, type_slot, OB_UINT8, 0)].fields;
       field && field->name; field++)
    for (int weight = 0; field->dtype && weight < 3; weight++)
      (field->is_list ? note_list : note_number)(m, options, field->slot, field->dtype, FUZZ_OTHER);
}

static void note_op(mutator *m, ob_flat_table op) {
  note_list(m, op, TFL_OP_INPUTS, OB_INT32, FUZZ_OTHER);
  note_list(m, op, TFL_OP_OUTPUTS, OB_INT32, FUZZ_OTHER);
  note_list(m, op, TFL_OP_INTERMEDIATES, OB_INT32, FUZZ_OTHER);
  note_number(m, op, TFL_OP_OPTIONS_TYPE, OB_UINT8, FUZZ_OTHER);
  note_options(m, op, TFL_OP_OPTIONS_TYPE, ob_tflite_options_1);
  note_options(m, op, TFL_OP_OPTIONS_2_TYPE, ob_tflite_options_2);
}

static void note_opcode(mutator *m, ob_flat_table opcode) {
  note_number(m, opcode, TFL_OPCODE_OLD_BUILTIN, OB_INT8, FUZZ_OTHER);
  note_number(m, opcode, TFL_OPCODE_BUILTIN, OB_INT32, FUZZ_OTHER);
}

static void each(mutator *m, ob_flat_table table, int slot,
                 void (*visit)(mutator *m, ob_flat_table table)) {
  ob_flat_list list = ob_flat_tables(table, slot);
  for (size_t i = 0; i < list.count && i < MAX_ITEMS; i++) visit(m, ob_flat_table_at(list, i));
}

static void note_graph(mutator *m, ob_flat_table graph) {
  note_list(m, graph, TFL_GRAPH_INPUTS, OB_INT32, FUZZ_OTHER);
  note_list(m, graph, TFL_GRAPH_OUTPUTS, OB_INT32, FUZZ_OTHER);
  each(m, graph, TFL_GRAPH_TENSORS, note_tensor);
  each(m, graph, TFL_GRAPH_OPS, note_op);
}

static void refit_graph(mutator *m, ob_flat_table graph) {
  each(m, graph, TFL_GRAPH_TENSORS, refit);
}

static ob_flat_table reopen(mutator *m) {
  m->file = ob_flat_open((ob_bytes){m->data, m->size});
  return ob_flat_root(&m->file);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  ob_random random = {seed};
  if (!fuzz_below(&random, 5)) return LLVMFuzzerMutate(data, size, max_size);
  mutator m = {data, size, max_size};
  ob_flat_table root = reopen(&m);
  each(&m, root, TFL_MODEL_OPCODES, note_opcode);
  each(&m, root, TFL_MODEL_GRAPHS, note_graph);
  size_t list_count = m.lists.size / sizeof(list_field);
  if (list_count && !fuzz_below(&random, 5)) {
    list_field chosen = ((list_field *)m.lists.data)[fuzz_below(&random, list_count)];
    resize(&m, chosen, fuzz_below(&random, chosen.list.count + 3));
  } else {
    fuzz_spots_mutate(&m.spots, &random);
  }
  if (list_count) each(&m, reopen(&m), TFL_MODEL_GRAPHS, refit_graph);
  ob_buffer_clear(&m.spots);
  ob_buffer_clear(&m.lists);
  return list_count ? m.size : LLVMFuzzerMutate(data, size, max_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_exercise_model((ob_bytes){data, size});
  return 0;
}
