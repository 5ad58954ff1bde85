// Small codes packed into a stream of bits along "axis", least significant first. A group of
// "group_size" codes is one number in base "radix", in as few bits as hold any such number.
#include "oracle/pointwise/elements.h"

typedef struct packing {
  uint64_t radix;
  size_t group_size, group_bits, word_bits;
  int axis;
  size_t codes, words; // of one row
  size_t rows, stride;
} packing;

static ob_error *decode(const ob_call *call, ob_dtype codes, ob_dtype words, packing *out) {
  const ob_shape *shape = &call->inputs[0].array.shape;
  int64_t radix = ob_node_integer(call->node, "radix", 0),
          size = ob_node_integer(call->node, "group_size", 0), numbers = 1;
  OB_REQUIRE(codes == OB_UINT8 && (words == OB_UINT8 || words == OB_UINT32),
             "codes must be uint8, and words uint8 or uint32");
  OB_REQUIRE(radix >= 2 && radix <= 256 && size > 0,
             "the radix or the group's size is out of range");
  for (int64_t i = 0; i < size; i++)
    OB_REQUIRE(!__builtin_mul_overflow(numbers, radix, &numbers), "a group doesn't fit 63 bits");
  *out =
      (packing){(uint64_t)radix, (size_t)size,
                (size_t)(64 - __builtin_clzll((uint64_t)numbers - 1)), 8 * ob_dtypes[words].size};
  OB_TRY(ob_axis_of(call->node, shape, -1, &out->axis));
  out->stride = ob_shape_span(shape, out->axis + 1, shape->rank);
  out->rows = ob_shape_span(shape, 0, out->axis) * out->stride;
  return NULL;
}

static void set_length(packing *op, size_t codes) {
  size_t groups = (codes + op->group_size - 1) / op->group_size;
  op->codes = codes;
  op->words = (groups * op->group_bits + op->word_bits - 1) / op->word_bits;
}

static size_t index_of(const packing *op, size_t length, size_t row, size_t place) {
  return (row / op->stride * length + place) * op->stride + row % op->stride;
}

static ob_error *compute_pack_codes(ob_call *call) {
  const ob_array *input = &call->inputs[0].array;
  const uint8_t *codes = input->data;
  packing op = {.group_size = 1, .word_bits = 8};
  OB_TRY(decode(call, input->dtype, call->outputs[0].tensor->dtype, &op));
  ob_shape shape = input->shape;
  set_length(&op, (size_t)shape.dims[op.axis]);
  shape.dims[op.axis] = (int64_t)op.words;
  OB_TRY(ob_shape_check(&shape));
  int64_t *words = OB_NEW(call->arena, int64_t, ob_shape_count(&shape));
  for (size_t row = 0; op.codes && row < op.rows; row++) {
    for (size_t first = 0, bit = 0; first < op.codes; first += op.group_size) {
      uint64_t number = 0, weight = 1;
      for (size_t i = first; i < first + op.group_size && i < op.codes; i++, weight *= op.radix) {
        uint8_t code = codes[index_of(&op, op.codes, row, i)];
        OB_REQUIRE(code < op.radix, "the code %d is too large to pack", code);
        number += code * weight;
      }
      for (size_t i = 0; i < op.group_bits; i++, bit++)
        words[index_of(&op, op.words, row, bit / op.word_bits)] |= (int64_t)(number >> i & 1)
                                                                   << bit % op.word_bits;
    }
  }
  return ob_write_integers(call, &shape, words);
}

// Operand 1 is the count of codes in a row.
static ob_error *compute_unpack_codes(ob_call *call) {
  const ob_array *input = &call->inputs[0].array, *length = &call->inputs[1].array;
  packing op = {.group_size = 1, .word_bits = 8};
  OB_TRY(decode(call, call->outputs[0].tensor->dtype, input->dtype, &op));
  OB_REQUIRE(ob_dtype_is_integer(length->dtype) && ob_array_count(length) == 1,
             "the count is not one integer");
  ob_shape shape = input->shape;
  shape.dims[op.axis] = ob_array_integer(length, 0);
  OB_TRY(ob_shape_check(&shape));
  set_length(&op, (size_t)shape.dims[op.axis]);
  OB_REQUIRE(op.words == (size_t)input->shape.dims[op.axis], "%zu codes take %zu words", op.codes,
             op.words);
  OB_TRY(ob_result_exact(call, 0, &shape));
  const int64_t *words = ob_read_integers(call, 0, &input->shape, 0);
  uint8_t *codes = call->outputs[0].array.data;
  for (size_t row = 0; op.codes && row < op.rows; row++) {
    for (size_t first = 0, bit = 0; first < op.codes; first += op.group_size) {
      uint64_t number = 0;
      for (size_t i = 0; i < op.group_bits; i++, bit++)
        number |= (uint64_t)(words[index_of(&op, op.words, row, bit / op.word_bits)] >>
                                 bit % op.word_bits &
                             1)
                  << i;
      for (size_t i = first; i < first + op.group_size; i++, number /= op.radix)
        if (i < op.codes) codes[index_of(&op, op.codes, row, i)] = (uint8_t)(number % op.radix);
      OB_REQUIRE(number == 0, "a group's number is too large for its codes");
    }
  }
  return NULL;
}

const ob_op ob_packing_ops[] = {
    {"pack_codes", compute_pack_codes, 1, 1, OB_ACCUMULATION_ORDER},
    {"unpack_codes", compute_unpack_codes, 2, 1, OB_ACCUMULATION_ORDER, .shape_inputs = 1 << 1},
    {0},
};
