// Constants and types.
#include <string.h>

#include "formats/onnx/lower.h"
#include "formats/onnx/reader.h"

size_t ob_onnx_allowance(size_t file_size) {
  return ((size_t)1 << 30) + 16 * file_size;
}

ob_error *ob_onnx_spend(ob_onnx_reader *reader, size_t bytes) {
  if (bytes > reader->allowance)
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "unpacked, it is past the limit of 1 GiB plus 16 times its size"),
        "store sparse weights densely, and inline the model's functions");
  reader->allowance -= bytes;
  return NULL;
}

static ob_error *set_shape(const int64_t *dims, size_t rank, ob_tensor *tensor) {
  tensor->shape = (ob_shape){rank > INT8_MAX ? INT8_MAX : (int)rank};
  for (size_t axis = 0; axis < rank && axis < OB_MAX_RANK; axis++)
    tensor->shape.dims[axis] = dims[axis];
  tensor->signature = tensor->shape;
  return ob_shape_check(&tensor->shape);
}

static ob_error *new_values(ob_onnx_reader *reader, ob_tensor *tensor, uint8_t **out_values) {
  size_t size = ob_shape_count(&tensor->shape) * ob_dtypes[tensor->dtype].size;
  OB_TRY(ob_onnx_spend(reader, size));
  tensor->data = *out_values = ob_arena_alloc(reader->arena, size, 1);
  return NULL;
}

// Elements follow each other from the lowest bit up.
static void unpack(const uint8_t *packed, const ob_tensor *tensor, uint8_t *values) {
  size_t bits = (size_t)tensor->bits, count = ob_shape_count(&tensor->shape);
  unsigned mask = (1U << bits) - 1, sign = tensor->dtype == OB_INT8 ? (mask + 1) / 2 : 0;
  for (size_t i = 0; i < count; i++) {
    size_t byte = i * bits / 8, shift = i * bits % 8;
    unsigned pair = packed[byte] | (shift + bits > 8 ? (unsigned)packed[byte + 1] << 8 : 0);
    values[i] = (uint8_t)(((pair >> shift & mask) ^ sign) - sign);
  }
}

static ob_error *read_bytes(ob_onnx_reader *reader, ob_bytes bytes, ob_tensor *tensor) {
  size_t count = ob_shape_count(&tensor->shape), width = ob_dtypes[tensor->dtype].size;
  size_t needed = tensor->bits ? (count * (size_t)tensor->bits + 7) / 8 : count * width;
  if (bytes.size != needed)
    return ob_fail(OB_ERROR_DATA, "it has %zu bytes of data, but its shape needs %zu", bytes.size,
                   needed);
  if (needed && !tensor->bits && (uintptr_t)bytes.data % width == 0) {
    tensor->data = bytes.data;
    return NULL;
  }
  uint8_t *values;
  OB_TRY(new_values(reader, tensor, &values));
  if (tensor->bits)
    unpack(bytes.data, tensor, values);
  else if (needed)
    memcpy(values, bytes.data, needed);
  return NULL;
}

// The typed lists hold bit patterns: an entry per element, or per byte where several fill one.
static ob_error *read_list(ob_onnx_reader *reader, const Onnx__TensorProto *proto,
                           ob_tensor *tensor) {
  ob_dtype dtype = tensor->dtype;
  const void *entries = proto->int32_data;
  size_t count = proto->n_int32_data, stride = 4, width = ob_dtypes[dtype].size;
  if (dtype == OB_FLOAT32) {
    entries = proto->float_data, count = proto->n_float_data;
  } else if (dtype == OB_FLOAT64) {
    entries = proto->double_data, count = proto->n_double_data, stride = 8;
  } else if (dtype == OB_INT64) {
    entries = proto->int64_data, count = proto->n_int64_data, stride = 8;
  } else if (dtype == OB_UINT32 || dtype == OB_UINT64) {
    entries = proto->uint64_data, count = proto->n_uint64_data, stride = 8;
  }
  if (width < stride) {
    OB_TRY(ob_onnx_spend(reader, count * width));
    uint8_t *narrow = ob_arena_alloc(reader->arena, count, width);
    for (size_t i = 0; i < count; i++)
      memcpy(narrow + i * width, (const uint8_t *)entries + i * stride, width);
    entries = narrow;
  }
  int bits = tensor->bits;
  if (bits && 8 % bits) tensor->bits = 0;
  ob_error *error = read_bytes(reader, (ob_bytes){entries, count * width}, tensor);
  tensor->bits = bits;
  return error;
}

// What is not aligned gets copied, and need not take up memory in its file too.
static ob_error *read_values(ob_onnx_reader *reader, Onnx__TensorProto *proto, ob_tensor *tensor) {
  if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL) {
    ob_bytes bytes;
    OB_TRY(ob_onnx_read_external(reader, proto, &bytes));
    size_t bits = tensor->bits ? (size_t)tensor->bits : 8 * ob_dtypes[tensor->dtype].size;
    size_t needed = (ob_shape_count(&tensor->shape) * bits + 7) / 8;
    if (bytes.size > needed) bytes.size = needed; // the length is optional
    OB_TRY(read_bytes(reader, bytes, tensor));
    if (tensor->data != bytes.data) ob_release_pages(bytes);
    return NULL;
  }
  if (!proto->has_raw_data) return read_list(reader, proto, tensor);
  ob_bytes raw = {proto->raw_data.data, proto->raw_data.len};
  OB_TRY(read_bytes(reader, raw, tensor));
  bool is_mapped = reader->file && ob_bytes_hold(reader->file->mapped, raw);
  if (tensor->data != raw.data && is_mapped) ob_release_pages(raw);
  if (!tensor->bits) proto->raw_data.data = (uint8_t *)tensor->data; // one copy serves all readers
  return NULL;
}

ob_error *ob_onnx_read_tensor(ob_onnx_reader *reader, Onnx__TensorProto *proto, const void *known,
                              ob_tensor *out_tensor) {
  *out_tensor = (ob_tensor){ob_onnx_text(proto->name), .data = known};
  out_tensor->dtype = ob_onnx_dtype(proto->data_type, &out_tensor->bits);
  if (out_tensor->dtype == OB_OPAQUE) out_tensor->data = ""; // a constant, of no bytes that we read
  ob_error *error = set_shape(proto->dims, proto->n_dims, out_tensor);
  if (!error && !out_tensor->data) error = read_values(reader, proto, out_tensor);
  return ob_error_context(error, "tensor %s", out_tensor->name);
}

// Indices are flat, or one row of coordinates per value.
static bool find_place(const ob_tensor *indices, size_t value, const ob_shape *shape,
                       size_t *out_place) {
  ob_array array = ob_tensor_array(indices);
  ob_shape flat = {1, {(int64_t)ob_shape_count(shape)}};
  if (indices->shape.rank == 1) shape = &flat;
  *out_place = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t index = ob_array_integer(&array, value * (size_t)shape->rank + (size_t)axis);
    if (index < 0 || index >= shape->dims[axis]) return false;
    *out_place = *out_place * (size_t)shape->dims[axis] + (size_t)index;
  }
  return true;
}

ob_error *ob_onnx_read_sparse(ob_onnx_reader *reader, const Onnx__SparseTensorProto *proto,
                              ob_tensor *out_tensor) {
  if (!proto->values) return ob_fail(OB_ERROR_DATA, "a sparse tensor has no values");
  ob_tensor values, indices = {0};
  OB_TRY(ob_onnx_read_tensor(reader, proto->values, NULL, &values));
  if (proto->indices) OB_TRY(ob_onnx_read_tensor(reader, proto->indices, NULL, &indices));
  *out_tensor = values;
  OB_TRY(set_shape(proto->dims, proto->n_dims, out_tensor));
  size_t count = ob_shape_count(&values.shape), width = ob_dtypes[values.dtype].size;
  size_t per_value = indices.shape.rank == 1 ? 1 : proto->n_dims;
  bool fits = !count || (ob_dtype_is_integer(indices.dtype) &&
                         ob_shape_count(&indices.shape) == count * per_value);
  uint8_t *dense;
  OB_TRY(new_values(reader, out_tensor, &dense));
  for (size_t i = 0, place; fits && i < count; i++) {
    fits = find_place(&indices, i, &out_tensor->shape, &place);
    if (fits) memcpy(dense + place * width, (const uint8_t *)values.data + i * width, width);
  }
  if (fits) return NULL;
  return ob_fail(OB_ERROR_DATA, "the indices of sparse tensor %s don't fit it", values.name);
}

static const Onnx__TypeProto__Tensor *tensor_type(const Onnx__TypeProto *type) {
  return type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ? type->tensor_type : NULL;
}

bool ob_onnx_is_typed(const Onnx__TypeProto *type) {
  if (tensor_type(type)) return type->tensor_type->elem_type != 0;
  return type && (type->value_case || type->base.n_unknown_fields);
}

const Onnx__TensorShapeProto *ob_onnx_stated_shape(const Onnx__TypeProto *type) {
  return tensor_type(type) ? type->tensor_type->shape : NULL;
}

bool ob_onnx_read_type(const Onnx__TypeProto *type, ob_tensor *tensor) {
  tensor->dtype =
      ob_onnx_dtype(tensor_type(type) ? type->tensor_type->elem_type : 0, &tensor->bits);
  tensor->shape = tensor->signature = (ob_shape){0};
  tensor->is_shapeless = true;
  const Onnx__TensorShapeProto *stated = ob_onnx_stated_shape(type);
  if (!stated) return true;
  if (stated->n_dim > OB_MAX_RANK) return false;
  ob_shape shape = {(int)stated->n_dim}, signature = shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    const Onnx__TensorShapeProto__Dimension *dim = stated->dim[axis];
    bool is_fixed = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
                    dim->dim_value >= 0;
    shape.dims[axis] = is_fixed ? dim->dim_value : 1;
    signature.dims[axis] = is_fixed ? dim->dim_value : -1;
  }
  ob_error *error = ob_shape_check(&shape);
  tensor->is_shapeless = error != NULL;
  ob_error_destroy(error);
  if (tensor->is_shapeless) return false;
  tensor->shape = shape;
  tensor->signature = signature;
  return true;
}

ob_error *ob_tensor_file_read(ob_bytes file, ob_arena *arena, ob_tensor *out_tensor) {
  ProtobufCMessage *message;
  OB_TRY(ob_onnx_unpack(&onnx__tensor_proto__descriptor, file, NULL, arena, &message));
  ob_onnx_reader reader = {.arena = arena, .allowance = ob_onnx_allowance(file.size)};
  OB_TRY(ob_onnx_read_tensor(&reader, (Onnx__TensorProto *)message, NULL, out_tensor));
  if (out_tensor->dtype != OB_OPAQUE) return NULL;
  return ob_fail(OB_ERROR_DATA, "it holds no tensor of numbers");
}
