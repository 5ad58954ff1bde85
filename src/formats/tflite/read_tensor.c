// Tensors: types, shapes and the values of constants.
#include <string.h>

#include "formats/tflite/tflite.h"

typedef struct tensor_type {
  ob_dtype dtype;
  int bits; // if several values share a byte
} tensor_type;

// Indexed by the schema's TensorType. The gaps, and later types, are opaque.
static const tensor_type tensor_types[UINT8_MAX + 1] = {
    [0] = {OB_FLOAT32},  [1] = {OB_FLOAT16},   [2] = {OB_INT32},    [3] = {OB_UINT8},
    [4] = {OB_INT64},    [6] = {OB_BOOL},      [7] = {OB_INT16},    [8] = {OB_COMPLEX64},
    [9] = {OB_INT8},     [10] = {OB_FLOAT64},  [12] = {OB_UINT64},  [13] = {OB_RESOURCE},
    [15] = {OB_UINT32},  [16] = {OB_UINT16},   [17] = {OB_INT8, 4}, [18] = {OB_BFLOAT16},
    [19] = {OB_INT8, 2}, [20] = {OB_UINT8, 4},
};

int ob_tflite_type_code(ob_dtype dtype, int bits) {
  for (int code = 0; dtype != OB_OPAQUE && code <= UINT8_MAX; code++)
    if (tensor_types[code].dtype == dtype && tensor_types[code].bits == bits) return code;
  return -1;
}

static ob_error *read_shape(ob_flat_table table, ob_tensor *tensor) {
  ob_flat_list dims = ob_flat_numbers(table, TFL_TENSOR_SHAPE, OB_INT32);
  ob_flat_list signature = ob_flat_numbers(table, TFL_TENSOR_SIGNATURE, OB_INT32);
  tensor->shape.rank = tensor->signature.rank = (int)dims.count;
  for (size_t axis = 0; axis < dims.count && axis < OB_MAX_RANK; axis++) {
    int64_t dim = ob_flat_number_at(dims, axis);
    // Some converters put the -1 in the shape itself.
    bool dynamic =
        dim == -1 || (signature.count == dims.count && ob_flat_number_at(signature, axis) < 0);
    tensor->shape.dims[axis] = dim == -1 ? 1 : dim;
    tensor->signature.dims[axis] = dynamic ? -1 : dim;
  }
  return ob_error_hint(ob_shape_check(&tensor->shape),
                       "convert the model again, with smaller inputs if it is past a limit");
}

static size_t stored_count(tensor_type type, ob_bytes stored) {
  return type.bits ? stored.size * (size_t)(8 / type.bits)
                   : stored.size / ob_dtypes[type.dtype].size;
}

// Narrow values fill each byte from its low bits up.
static void widen(tensor_type type, const uint8_t *packed, size_t count, uint8_t *values) {
  unsigned bits = (unsigned)type.bits, mask = (1U << bits) - 1;
  unsigned sign = type.dtype == OB_INT8 ? 1U << (bits - 1) : 0;
  for (size_t i = 0; i < count; i++) {
    unsigned value = packed[i * bits / 8] >> (i * bits % 8) & mask;
    values[i] = (uint8_t)((value ^ sign) - sign);
  }
}

// The first `count` values, aligned and a byte or more each. Most are used where they lie.
static ob_error *unpack(ob_tflite_reader *reader, ob_tflite_buffer *buffer, int type_code,
                        size_t count, const void **out_values) {
  tensor_type type = tensor_types[type_code];
  size_t size = ob_dtypes[type.dtype].size;
  *out_values = buffer->stored.data;
  if (!type.bits && (uintptr_t)buffer->stored.data % size == 0) return NULL;
  if (!buffer->unpacked || buffer->unpacked_type != type_code || buffer->unpacked_count < count) {
    void *values;
    OB_TRY(ob_tflite_allocate(reader, count, size, &values));
    if (type.bits)
      widen(type, buffer->stored.data, count, values);
    else
      memcpy(values, buffer->stored.data, count * size);
    *buffer = (ob_tflite_buffer){buffer->stored, values, type_code, count};
  }
  *out_values = buffer->unpacked;
  return NULL;
}

static ob_error *read_sparse(ob_tflite_reader *reader, ob_flat_table sparsity,
                             ob_tflite_buffer *buffer, int type_code, ob_tensor *tensor) {
  ob_array dense = ob_tensor_array(tensor);
  size_t size = ob_dtypes[dense.dtype].size;
  size_t count = stored_count(tensor_types[type_code], buffer->stored);
  const void *values = NULL;
  if (count) OB_TRY(unpack(reader, buffer, type_code, count, &values));
  OB_TRY(ob_tflite_allocate(reader, ob_array_count(&dense), size, &dense.data));
  tensor->data = dense.data;
  return ob_tflite_densify(sparsity, (ob_bytes){values, count * size}, &dense);
}

static ob_error *read_data(ob_tflite_reader *reader, ob_flat_table table, int type_code,
                           ob_tensor *tensor) {
  size_t index = (size_t)ob_flat_integer(table, TFL_TENSOR_BUFFER, OB_UINT32, 0);
  if (index >= reader->buffer_count)
    return ob_fail(OB_ERROR_DATA, "it uses buffer %zu, but there are %zu", index,
                   reader->buffer_count);
  if (ob_flat_integer(table, TFL_TENSOR_EXTERNAL_BUFFER, OB_UINT32, 0))
    return ob_error_hint(ob_fail(OB_ERROR_UNSUPPORTED, "its values are in another file"),
                         "export the model with its weights inside");
  ob_tflite_buffer *buffer = &reader->buffers[index];
  if (tensor->is_state || tensor->dtype == OB_RESOURCE) return NULL;
  if (tensor->dtype == OB_OPAQUE) {
    tensor->data = buffer->stored.size ? buffer->stored.data : NULL;
    return NULL;
  }
  ob_flat_table sparsity = ob_flat_child(table, TFL_TENSOR_SPARSITY);
  if (sparsity.at) return read_sparse(reader, sparsity, buffer, type_code, tensor);
  if (!buffer->stored.size) return NULL;
  size_t count = ob_shape_count(&tensor->shape);
  size_t available = stored_count(tensor_types[type_code], buffer->stored);
  if (available < count)
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "its shape needs %zu values, but its buffer holds %zu", count,
                available),
        "convert the model again; if its weights were compressed for TFLM, use the original");
  return unpack(reader, buffer, type_code, count, &tensor->data);
}

static ob_error *read_tensor(ob_tflite_reader *reader, ob_flat_table table, ob_tensor *tensor) {
  int type_code = (int)ob_flat_integer(table, TFL_TENSOR_TYPE, OB_UINT8, 0);
  tensor->name = ob_flat_string(table, TFL_TENSOR_NAME);
  tensor->dtype = tensor_types[type_code].dtype;
  tensor->bits = tensor_types[type_code].bits;
  tensor->is_state = ob_flat_integer(table, TFL_TENSOR_IS_VARIABLE, OB_BOOL, false);
  OB_TRY(read_shape(table, tensor));
  return read_data(reader, table, type_code, tensor);
}

// An empty constant has no buffer to know it by: it is an empty tensor that nothing writes.
static void find_empty_constants(ob_tflite_reader *reader, ob_flat_table table,
                                 const ob_graph *graph, ob_tensor *tensors) {
  static const max_align_t nothing;
  for (ob_tensor *tensor = tensors; tensor < tensors + graph->tensor_count; tensor++)
    if (!tensor->is_state && tensor->dtype != OB_RESOURCE && !ob_shape_count(&tensor->shape))
      tensor->data = &nothing;
  ob_flat_list ops = ob_flat_tables(table, TFL_GRAPH_OPS);
  for (size_t n = 0; n < ops.count && !reader->file.problem; n++) {
    ob_flat_list outputs = ob_flat_numbers(ob_flat_table_at(ops, n), TFL_OP_OUTPUTS, OB_INT32);
    for (size_t i = 0; i < outputs.count; i++) {
      uint64_t output = (uint64_t)ob_flat_number_at(outputs, i);
      if (output < graph->tensor_count && tensors[output].data == &nothing)
        tensors[output].data = NULL;
    }
  }
}

ob_error *ob_tflite_read_tensors(ob_tflite_reader *reader, ob_flat_table table, ob_graph *graph) {
  ob_flat_list list = ob_flat_tables(table, TFL_GRAPH_TENSORS);
  ob_tensor *tensors = OB_NEW(reader->arena, ob_tensor, list.count);
  graph->tensors = tensors;
  graph->tensor_count = list.count;
  for (size_t t = 0; t < list.count; t++)
    OB_TRY(ob_error_context(read_tensor(reader, ob_flat_table_at(list, t), &tensors[t]),
                            "tensor %zu", t));
  find_empty_constants(reader, table, graph, tensors);
  OB_TRY(ob_tflite_read_indices(reader, table, TFL_GRAPH_INPUTS, list.count, false, &graph->inputs,
                                &graph->input_count));
  for (size_t i = 0; i < graph->input_count; i++) tensors[graph->inputs[i]].data = NULL;
  for (size_t t = 0; t < list.count; t++) {
    ob_flat_table quant = ob_flat_child(ob_flat_table_at(list, t), TFL_TENSOR_QUANT);
    OB_TRY(ob_error_context(ob_tflite_read_quant(reader, quant, tensors, list.count, t),
                            "tensor %zu", t));
  }
  return NULL;
}
