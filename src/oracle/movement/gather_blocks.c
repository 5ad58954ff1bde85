// Gathering from a table that is quantised in blocks, and dequantising what is picked.
// Operands: the table, the indices, a scale per block, and optionally a zero point per block.
#include <math.h>

#include "oracle/movement/remap.h"

// Bytes may hold several codes each, the first in the lowest bits, along the last axis.
typedef struct codes {
  const ob_array *array;
  size_t length, stored_length; // of a row
  int bits;                     // 0 if an element is one code
} codes;

static double code_at(const codes *from, size_t index) {
  if (!from->bits) return ob_array_real(from->array, index);
  size_t bit = index % from->length * (size_t)from->bits;
  uint8_t byte =
      ((const uint8_t *)from->array->data)[index / from->length * from->stored_length + bit / 8];
  return byte >> bit % 8 & ((1 << from->bits) - 1);
}

static codes codes_of(const ob_array *array, const ob_shape *shape, int bits) {
  size_t length = (size_t)shape->dims[shape->rank - 1];
  return (codes){array, length, bits ? (length * (size_t)bits + 7) / 8 : length, bits};
}

typedef struct table {
  ob_shape shape; // in codes
  codes values, zero_points;
  const ob_array *scales;
  int block_axis;
  int64_t block_size;
} table;

static ob_error *read_table(const ob_call *call, table *out) {
  const ob_operand *values = &call->inputs[0], *zero_points = ob_call_optional(call, 3);
  *out = (table){values->array.shape, .scales = &call->inputs[2].array};
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "quantize_axis", 1), out->shape.rank,
                         &out->block_axis));
  bool is_packed = values->array.dtype == OB_UINT8 && !values->tensor->bits;
  int64_t bits = is_packed ? ob_node_integer(call->node, "bits", 4) : 0;
  OB_REQUIRE(!is_packed || bits == 2 || bits == 4 || bits == 8, "codes must have 2, 4 or 8 bits");
  if (is_packed) out->shape.dims[out->shape.rank - 1] *= 8 / bits;
  OB_TRY(ob_shape_check(&out->shape));
  out->block_size = ob_node_integer(call->node, "block_size", 128);
  if (out->block_size == 0) out->block_size = out->shape.dims[out->block_axis];
  const ob_shape *blocks = &out->scales->shape;
  bool fits = out->block_size > 0 && blocks->rank == out->shape.rank && ob_shape_count(blocks) > 0;
  for (int axis = 0; fits && axis < blocks->rank; axis++) {
    int64_t size = out->shape.dims[axis];
    fits = axis == out->block_axis ? blocks->dims[axis] == (size - 1) / out->block_size + 1
                                   : blocks->dims[axis] == size || blocks->dims[axis] == 1;
  }
  OB_REQUIRE(fits, "the scales do not fit the blocks");
  out->values = codes_of(&values->array, &out->shape, (int)bits);
  if (!zero_points) return NULL;
  out->zero_points = codes_of(&zero_points->array, blocks, (int)bits);
  OB_REQUIRE(zero_points->array.dtype == values->array.dtype &&
                 ob_array_count(&zero_points->array) ==
                     ob_shape_span(blocks, 0, blocks->rank - 1) * out->zero_points.stored_length,
             "the zero points do not fit the blocks");
  return NULL;
}

// Packed codes are centred by default.
static double real_at(const table *from, size_t index) {
  size_t block = 0, stride = 1;
  int64_t rest = (int64_t)index;
  for (int axis = from->shape.rank - 1; axis >= 0; rest /= from->shape.dims[axis--]) {
    int64_t at = rest % from->shape.dims[axis], blocks = from->scales->shape.dims[axis];
    block += (size_t)(axis == from->block_axis ? at / from->block_size : at % blocks) * stride;
    stride *= (size_t)blocks;
  }
  double zero = from->zero_points.array ? code_at(&from->zero_points, block)
                                        : (double)(1 << from->values.bits >> 1);
  return (code_at(&from->values, index) - zero) * ob_array_real(from->scales, block);
}

// An index out of range gives zeros.
static ob_error *compute_gather_blocks(ob_call *call) {
  table from;
  int axis;
  ob_indices picks;
  OB_TRY(read_table(call, &from));
  OB_TRY(ob_resolve_axis(ob_node_integer(call->node, "gather_axis", 0), from.shape.rank, &axis));
  OB_TRY(ob_read_indices(call, 1, &picks));
  OB_TRY(ob_check_same_type(call, 0, &call->inputs[2]));
  ob_shape shape = {0};
  ob_shape_extend(&shape, &from.shape, 0, axis);
  ob_shape_extend(&shape, &call->inputs[1].array.shape, 0, call->inputs[1].array.shape.rank);
  ob_shape_extend(&shape, &from.shape, axis + 1, from.shape.rank);
  OB_TRY(ob_result_real(call, 0, &shape));
  ob_result *result = &call->outputs[0];
  size_t run = ob_shape_span(&from.shape, axis + 1, from.shape.rank);
  int64_t size = from.shape.dims[axis];
  for (size_t i = 0, count = ob_shape_count(&shape); i < count; i++) {
    int64_t pick = picks.at[i / run % picks.count];
    if (pick < -size || pick >= size) continue;
    size_t row = i / run / picks.count * (size_t)size + (size_t)(pick < 0 ? pick + size : pick);
    result->reals[i] = real_at(&from, row * run + i % run);
    result->error_scale[i] = fabs(result->reals[i]);
  }
  return NULL;
}

const ob_op ob_gather_blocks_ops[] = {
    {"gather_blocks", compute_gather_blocks, 3, 1, OB_ACCUMULATION_ORDER},
    {0},
};
