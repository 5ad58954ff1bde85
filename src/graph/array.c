#include "graph/array.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

ob_error *ob_shape_check(const ob_shape *shape) {
  if (shape->rank < 0 || shape->rank > OB_MAX_RANK)
    return ob_fail(OB_ERROR_DATA, "rank %d is past the limit of %d", shape->rank, OB_MAX_RANK);
  int64_t count = 1; // empty dimensions count as 1, so that partial products are safe too
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t dim = shape->dims[axis];
    if (dim < 0) return ob_fail(OB_ERROR_DATA, "dimension %d is negative (%" PRId64 ")", axis, dim);
    if (dim > OB_MAX_ELEMENTS || (count *= dim ? dim : 1) > OB_MAX_ELEMENTS)
      return ob_error_hint(ob_fail(OB_ERROR_DATA, "a tensor is past the limit of 2^31 elements"),
                           "use smaller inputs (--shape), or a model with smaller tensors");
  }
  return NULL;
}

size_t ob_shape_span(const ob_shape *shape, int first, int end) {
  size_t count = 1;
  for (int axis = first; axis < end; axis++) count *= (size_t)shape->dims[axis];
  return count;
}

size_t ob_shape_count(const ob_shape *shape) {
  return ob_shape_span(shape, 0, shape->rank);
}

bool ob_shape_equal(const ob_shape *a, const ob_shape *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

const char *ob_shape_text(ob_arena *arena, const ob_shape *shape) {
  if (shape->rank == 0) return "scalar";
  ob_buffer text = {0};
  for (int axis = 0; axis < shape->rank; axis++) {
    if (axis) ob_buffer_printf(&text, "x");
    if (shape->dims[axis] < 0)
      ob_buffer_printf(&text, "?");
    else
      ob_buffer_printf(&text, "%" PRId64, shape->dims[axis]);
  }
  return ob_buffer_finish(&text, arena);
}

ob_array ob_array_create(ob_arena *arena, ob_dtype dtype, const ob_shape *shape) {
  return (ob_array){dtype, *shape,
                    ob_arena_alloc(arena, ob_shape_count(shape), ob_dtypes[dtype].size)};
}

ob_array ob_array_create_raw(ob_arena *arena, ob_dtype dtype, const ob_shape *shape) {
  return (ob_array){dtype, *shape,
                    ob_arena_raw(arena, ob_shape_count(shape), ob_dtypes[dtype].size)};
}

ob_array ob_array_copy(ob_arena *arena, const ob_array *array) {
  ob_array copy = *array;
  if (array->data) copy.data = ob_arena_copy(arena, array->data, ob_array_size(array));
  return copy;
}

size_t ob_array_count(const ob_array *array) {
  return ob_shape_count(&array->shape);
}

size_t ob_array_size(const ob_array *array) {
  return ob_array_count(array) * ob_dtypes[array->dtype].size;
}

bool ob_array_equal(const ob_array *a, const ob_array *b) {
  return a->dtype == b->dtype && ob_shape_equal(&a->shape, &b->shape) &&
         memcmp(a->data, b->data, ob_array_size(a)) == 0;
}

static int64_t saturate(double whole, int64_t min, int64_t max) {
  if (isnan(whole)) return 0;
  return whole <= (double)min ? min : whole >= (double)max ? max : (int64_t)whole;
}

static int64_t stored_integer(const ob_array *array, size_t index) {
  switch (array->dtype) {
    case OB_BOOL: return ((const uint8_t *)array->data)[index] != 0;
    case OB_INT8: return ((const int8_t *)array->data)[index];
    case OB_UINT8: return ((const uint8_t *)array->data)[index];
    case OB_INT16: return ((const int16_t *)array->data)[index];
    case OB_UINT16: return ((const uint16_t *)array->data)[index];
    case OB_RESOURCE:
    case OB_INT32: return ((const int32_t *)array->data)[index];
    case OB_UINT32: return ((const uint32_t *)array->data)[index];
    case OB_UINT64:
    case OB_INT64: return ((const int64_t *)array->data)[index];
    default: return 0;
  }
}

double ob_array_real(const ob_array *array, size_t index) {
  switch (array->dtype) {
    case OB_FLOAT16: return ob_fp16_decode(((const uint16_t *)array->data)[index]);
    case OB_BFLOAT16: return ob_bf16_decode(((const uint16_t *)array->data)[index]);
    case OB_FLOAT32: return ((const float *)array->data)[index];
    case OB_FLOAT64: return ((const double *)array->data)[index];
    case OB_UINT64: return (double)((const uint64_t *)array->data)[index];
    default: break;
  }
  const ob_tiny_float *tiny = ob_dtypes[array->dtype].tiny;
  return tiny ? ob_tiny_decode(tiny, ((const uint8_t *)array->data)[index])
              : (double)stored_integer(array, index);
}

int64_t ob_array_integer(const ob_array *array, size_t index) {
  if (!ob_dtype_is_float(array->dtype)) return stored_integer(array, index);
  return saturate(trunc(ob_array_real(array, index)), INT64_MIN, INT64_MAX);
}

static void store_float(ob_array *array, size_t index, double value) {
  switch (array->dtype) {
    case OB_FLOAT16: ((uint16_t *)array->data)[index] = ob_fp16_encode(value); break;
    case OB_BFLOAT16: ((uint16_t *)array->data)[index] = ob_bf16_encode(value); break;
    case OB_FLOAT32: ((float *)array->data)[index] = (float)value; break;
    case OB_FLOAT64: ((double *)array->data)[index] = value; break;
    default:
      ((uint8_t *)array->data)[index] = ob_tiny_encode(ob_dtypes[array->dtype].tiny, value, true);
  }
}

void ob_array_set_real(ob_array *array, size_t index, double value) {
  const ob_dtype_info *info = &ob_dtypes[array->dtype];
  if (info->format)
    store_float(array, index, value);
  else if (array->dtype == OB_BOOL)
    ob_array_set_integer(array, index, value != 0);
  else
    ob_array_set_integer(array, index, saturate(round(value), info->min, info->max));
}

void ob_array_set_integer(ob_array *array, size_t index, int64_t value) {
  if (ob_dtype_is_float(array->dtype)) {
    store_float(array, index, (double)value);
    return;
  }
  if (array->dtype == OB_BOOL) value = value != 0;
  switch (ob_dtypes[array->dtype].size) {
    case 1: ((uint8_t *)array->data)[index] = (uint8_t)value; break;
    case 2: ((uint16_t *)array->data)[index] = (uint16_t)value; break;
    case 4: ((uint32_t *)array->data)[index] = (uint32_t)value; break;
    case 8: ((int64_t *)array->data)[index] = value; break;
    default: break;
  }
}
