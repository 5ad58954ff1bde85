#include "oracle/pointwise/quick.h"

#include "base/vector.h"
#include "oracle/blocks.h"
#include "oracle/bounds.h"

// Those of ordinary values stay far inside float32's range.
static bool takes_ordinary_results(const ob_call *call, const ob_activation *clamp) {
  const ob_tensor *output = call->outputs[0].tensor;
  return (output->dtype == OB_FLOAT32 || ob_all_per_tensor(call, 0)) &&
         (!clamp || (clamp->low < OB_ORDINARY_LIMIT && clamp->high > -OB_ORDINARY_LIMIT));
}

static OB_VECTORISED bool are_far_from_zero(const ob_array *divisors) {
  const float *values = divisors->data;
  uint32_t small = 0;
  for (size_t i = 0, count = ob_array_count(divisors); i < count; i++)
    small |= fabsf(values[i]) < 1 / OB_ORDINARY_LIMIT;
  return !small;
}

bool ob_quick_binary_suits(const ob_call *call, const ob_binary *op) {
  if (!op->function->real_block || !takes_ordinary_results(call, &op->activation)) return false;
  const ob_operand *a = &call->inputs[0], *b = &call->inputs[1];
  if (op->function == &ob_binary_divide &&
      (b->array.dtype != OB_FLOAT32 || !are_far_from_zero(&b->array)))
    return false;
  return (ob_holds_ordinary_bytes(a) && ob_holds_ordinary_bytes(b)) ||
         (ob_holds_ordinary_floats(&a->array) && ob_holds_ordinary_floats(&b->array));
}

typedef struct pairs {
  const ob_binary *op;
  ob_operand sides[2]; // spread over the output
  double errors[2];    // from rebuilding quantised values in fp16
  double slack;
} pairs;

static OB_VECTORISED void allow_for_rebuilding(const pairs *from, const double *a, const double *b,
                                               const ob_block *block) {
  const ob_binary *op = from->op;
  double moved[OB_BLOCK] = {0}, by_a[OB_BLOCK], by_b[OB_BLOCK], unused[OB_BLOCK];
  size_t count = block->count;
  for (size_t i = 0; i < count; i++) moved[i] = a[i] + from->errors[0];
  op->function->real_block(moved, b, count, op, by_a, unused);
  for (size_t i = 0; i < count; i++) moved[i] = b[i] + from->errors[1];
  op->function->real_block(a, moved, count, op, by_b, unused);
  double scale_per_error = ob_fp16_error_scale(1, op->function->terms);
  for (size_t i = 0; i < count; i++)
    block->error_scale[i] +=
        (fabs(by_a[i] - block->reals[i]) + fabs(by_b[i] - block->reals[i])) * scale_per_error;
}

static void define_pairs(const void *context, const ob_block *block) {
  const pairs *from = context;
  const ob_binary *op = from->op;
  double values[2][OB_BLOCK], unused[OB_BLOCK];
  for (size_t side = 0; side < 2; side++)
    ob_read_block(&from->sides[side].array, &from->sides[side].quant, block->first, block->count,
                  values[side]);
  op->function->real_block(values[0], values[1], block->count, op, block->reals,
                           block->error_scale ? block->error_scale : unused);
  if (block->error_scale && from->errors[0] > 0)
    allow_for_rebuilding(from, values[0], values[1], block);
  for (size_t i = 0; block->slack && i < block->count; i++) block->slack[i] = from->slack;
  ob_clamp_block(block->reals, block->count, op->activation.low, op->activation.high);
}

ob_error *ob_quick_binary(ob_call *call, const ob_binary *op) {
  pairs from = {
      op, {call->inputs[0], call->inputs[1]}, .slack = op->function->real(1, 1, op).slack};
  for (size_t side = 0; side < 2; side++) {
    from.sides[side].array = ob_spread(call->arena, &call->inputs[side].array, &op->shape);
    from.errors[side] = ob_rebuilding_error(&call->inputs[side]);
  }
  return ob_write_blocks(
      call, &op->shape, &(ob_block_job){define_pairs, &from, op->function->terms, from.slack != 0});
}

bool ob_quick_clamp_suits(const ob_call *call, const ob_unary *op) {
  return op->function->real == ob_unary_identity.real &&
         takes_ordinary_results(call, op->function->clamp) &&
         ob_holds_ordinary_floats(&call->inputs[0].array);
}

typedef struct clamping {
  const float *values;
  double low, high;
} clamping;

static OB_VECTORISED void define_clamped(const void *context, const ob_block *block) {
  const clamping from = *(const clamping *)context;
  double *restrict reals = block->reals, *restrict error_scale = block->error_scale;
  for (size_t i = 0; i < block->count; i++) {
    double value = from.values[block->first + i];
    reals[i] = value < from.low ? from.low : value > from.high ? from.high : value;
  }
  for (size_t i = 0; error_scale && i < block->count; i++) error_scale[i] = fabs(reals[i]);
}

ob_error *ob_quick_clamp(ob_call *call, const ob_unary *op) {
  const ob_array *input = &call->inputs[0].array;
  const ob_activation *clamp = op->function->clamp;
  clamping from = {input->data, clamp ? clamp->low : -INFINITY, clamp ? clamp->high : INFINITY};
  return ob_write_blocks(call, &input->shape,
                         &(ob_block_job){define_clamped, &from, op->function->terms});
}

typedef struct lookup {
  const uint8_t *bytes;
  const ob_estimate *by_byte;
} lookup;

static void look_up(const void *context, const ob_block *block) {
  const lookup *from = context;
  const uint8_t *bytes = from->bytes + block->first;
  for (size_t i = 0; i < block->count; i++) block->reals[i] = from->by_byte[bytes[i]].value;
  for (size_t i = 0; block->slack && i < block->count; i++) {
    ob_estimate estimate = ob_estimate_settled(from->by_byte[bytes[i]]);
    block->error_scale[i] = estimate.error_scale;
    block->slack[i] = estimate.slack;
  }
}

ob_error *ob_quick_lookup(ob_call *call, const ob_estimate *by_byte, double terms) {
  const ob_array *input = &call->inputs[0].array;
  return ob_write_blocks(call, &input->shape,
                         &(ob_block_job){look_up, &(lookup){input->data, by_byte}, terms, true});
}
