// Quantisation parameters: per tensor, per channel and per block.
#include <inttypes.h>
#include <math.h>

#include "formats/tflite/tflite.h"

static ob_error *check_values(const ob_quant *quant) {
  for (size_t i = 0; i < quant->count; i++) {
    if (!isfinite(quant->scales[i]) || quant->scales[i] < 0)
      return ob_error_hint(ob_fail(OB_ERROR_DATA, "it has the scale %g", quant->scales[i]),
                           "quantise the model again, with finite calibration data");
    if (quant->zero_points[i] < INT32_MIN || quant->zero_points[i] > INT32_MAX)
      return ob_fail(OB_ERROR_DATA, "it has the zero point %" PRId64, quant->zero_points[i]);
  }
  return NULL;
}

// Old converters gave a bias the axis of its weights, and TFLM runs such models. So a stated axis
// that doesn't fit gives way to the only one that does; -1 if there is no such axis.
static int channel_axis(const ob_shape *shape, int stated, size_t count) {
  int found = -1, fitting = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    if ((size_t)shape->dims[axis] != count) continue;
    if (axis == stated) return axis;
    found = axis;
    fitting++;
  }
  return fitting == 1 ? found : -1;
}

static ob_error *read_affine(ob_arena *arena, ob_flat_table table, ob_tensor *tensor) {
  ob_flat_list scales = ob_flat_numbers(table, TFL_QUANT_SCALES, OB_FLOAT32);
  ob_flat_list stored = ob_flat_numbers(table, TFL_QUANT_ZERO_POINTS, OB_INT64);
  if (!scales.count) return NULL;
  if (stored.count > 1 && stored.count != scales.count)
    return ob_fail(OB_ERROR_DATA, "it has %zu scales but %zu zero points", scales.count,
                   stored.count);
  int64_t *zero_points = OB_NEW(arena, int64_t, scales.count);
  for (size_t i = 0; i < scales.count; i++)
    zero_points[i] = ob_flat_number_at(stored, stored.count > 1 ? i : 0);
  int stated = (int)ob_flat_integer(table, TFL_QUANT_AXIS, OB_INT32, 0);
  int axis = scales.count > 1 ? channel_axis(&tensor->shape, stated, scales.count) : 0;
  if (axis < 0)
    return ob_fail(OB_ERROR_DATA, "it has %zu scales along axis %d, but its shape is %s",
                   scales.count, stated, ob_shape_text(arena, &tensor->shape));
  tensor->quant = (ob_quant){scales.count, ob_flat_list_copy(arena, scales), zero_points, axis};
  return check_values(&tensor->quant);
}

// The length of a block, or 0 unless blocks are equal runs along the last axis.
static size_t block_run(ob_flat_table blocks, const ob_shape *shape) {
  ob_flat_list block_shape = ob_flat_numbers(blocks, TFL_BLOCKS_SHAPE, OB_INT32);
  int64_t run = ob_flat_integer(blocks, TFL_BLOCKS_SIZE, OB_INT32, 0);
  for (size_t axis = 0; axis < block_shape.count; axis++) {
    run = ob_flat_number_at(block_shape, axis);
    if (axis + 1 < block_shape.count && run != 1) return 0;
  }
  return run > 0 && shape->rank && shape->dims[shape->rank - 1] % run == 0 ? (size_t)run : 0;
}

// The constant that holds one value per block, or an array without data.
static ob_array per_block(const ob_tensor *tensors, size_t tensor_count, int64_t index,
                          size_t block_count) {
  if ((uint64_t)index >= tensor_count || !ob_dtype_is_numeric(tensors[index].dtype) ||
      ob_shape_count(&tensors[index].shape) != block_count)
    return (ob_array){0};
  return ob_tensor_array(&tensors[index]);
}

// Leaves the tensor without scales if they don't fit ob_quant.
static ob_error *read_blockwise(ob_tflite_reader *reader, ob_flat_table blocks,
                                const ob_tensor *tensors, size_t tensor_count, ob_tensor *tensor) {
  size_t run = block_run(blocks, &tensor->shape);
  size_t count = run ? ob_shape_count(&tensor->shape) / run : 0;
  int64_t scale_index = ob_flat_integer(blocks, TFL_BLOCKS_SCALES, OB_INT32, 0);
  int64_t zero_index = ob_flat_integer(blocks, TFL_BLOCKS_ZERO_POINTS, OB_INT32, 0);
  ob_array stored_scales = per_block(tensors, tensor_count, scale_index, count);
  ob_array stored_zeros = per_block(tensors, tensor_count, zero_index, count);
  // A writer that leaves the field out gets the default, 0, where it meant -1.
  bool symmetric = zero_index == OB_ABSENT || (zero_index == 0 && !stored_zeros.data);
  bool has_zeros = stored_zeros.data && ob_dtype_is_integer(stored_zeros.dtype);
  if (!count || !stored_scales.data || !(symmetric || has_zeros)) return NULL;

  void *memory;
  OB_TRY(ob_tflite_allocate(reader, count, sizeof(int64_t) + sizeof(float), &memory));
  int64_t *zero_points = memory;
  float *scales = (float *)(zero_points + count);
  for (size_t i = 0; i < count; i++) {
    scales[i] = (float)ob_float_round(&ob_fp32, ob_array_real(&stored_scales, i));
    if (scales[i] < 0) return NULL;
    if (!symmetric) zero_points[i] = ob_array_integer(&stored_zeros, i);
  }
  tensor->quant = (ob_quant){count, scales, zero_points, tensor->shape.rank - 1, run};
  return check_values(&tensor->quant);
}

ob_error *ob_tflite_read_quant(ob_tflite_reader *reader, ob_flat_table table, ob_tensor *tensors,
                               size_t tensor_count, size_t index) {
  ob_tensor *tensor = &tensors[index];
  if (!ob_dtype_is_integer(tensor->dtype)) return NULL;
  int64_t details = ob_flat_integer(table, TFL_QUANT_DETAILS_TYPE, OB_UINT8, TFL_DETAILS_NONE);
  // Runtimes ignore custom details, and use the scales beside them.
  if (details == TFL_DETAILS_NONE || details == TFL_DETAILS_CUSTOM)
    return read_affine(reader->arena, table, tensor);
  if (details == TFL_DETAILS_BLOCKWISE)
    OB_TRY(read_blockwise(reader, ob_flat_child(table, TFL_QUANT_DETAILS), tensors, tensor_count,
                          tensor));
  if (!tensor->quant.count) tensor->dtype = OB_OPAQUE;
  return NULL;
}
