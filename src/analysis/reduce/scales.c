// Scales tell the ranges of the original's weights and activations, so they are cut to one digit;
// and so are constants of one number.
#include <math.h>

#include "analysis/reduce/reduction.h"

// The scales of one tensor, or the values of a constant that holds some.
typedef struct scale_list {
  const float *old;
  float *rounded;
  size_t count;
} scale_list;

// Kernels ask for scales such as 1/256 exactly.
static float rounded(float value) {
  int exponent;
  return fabsf(frexpf(value, &exponent)) == 0.5F
             ? value
             : (float)ob_float_round(&ob_fp32, ob_one_digit(value));
}

static bool is_product(const scale_list *list, const scale_list *single, const scale_list *other) {
  if (single->count != 1 || other->count != list->count || list == single || list == other)
    return false;
  for (size_t i = 0; i < list->count; i++)
    if (!(fabs((double)single->old[0] * other->old[i] - list->old[i]) < 1e-5 * list->old[i]))
      return false;
  return true;
}

// A bias's scale must stay the product of the input's and the weights'.
static void keep_products(scale_list *lists, size_t count) {
  for (scale_list *list = lists; list < lists + count; list++)
    for (const scale_list *single = lists; single < lists + count; single++)
      for (const scale_list *other = lists; other < lists + count; other++)
        for (size_t i = is_product(list, single, other) ? list->count : 0; i--;)
          list->rounded[i] = single->rounded[0] * other->rounded[i];
}

static scale_list round_list(const float *values, size_t count, ob_arena *arena) {
  scale_list list = {values, OB_NEW(arena, float, count), count};
  for (size_t i = 0; i < count; i++) list.rounded[i] = rounded(values[i]);
  return list;
}

static size_t round_scales(ob_sketch *sketch) {
  size_t tensor_count = sketch->origin->graph->tensor_count, count = 0;
  scale_list *lists = OB_NEW(&sketch->arena, scale_list, tensor_count);
  for (size_t t = 0; t < tensor_count; t++) {
    ob_tensor *tensor = &sketch->tensors[t];
    if (!sketch->is_used[t]) continue;
    if (tensor->quant.count && !tensor->quant.block_size) {
      lists[count] = round_list(tensor->quant.scales, tensor->quant.count, &sketch->arena);
      tensor->quant.scales = lists[count++].rounded;
      sketch->scale_sources[t] = OB_FROM_ROUNDING;
    } else if (tensor->data && tensor->dtype == OB_FLOAT32 &&
               ob_sketch_part(sketch, t) == OB_PART_SCALE) {
      lists[count] = round_list(tensor->data, ob_shape_count(&tensor->shape), &sketch->arena);
      tensor->data = lists[count++].rounded;
      sketch->sources[t] = OB_FROM_ROUNDING;
    }
  }
  keep_products(lists, count);
  return count;
}

static size_t round_numbers(ob_sketch *sketch) {
  size_t changed = 0;
  for (size_t t = 0; t < sketch->origin->graph->tensor_count; t++) {
    ob_array old = ob_tensor_array(&sketch->tensors[t]);
    if (!ob_sketch_has_values(sketch, t) || !ob_sketch_is_number(sketch, t) ||
        sketch->sources[t] != OB_FROM_ORIGINAL || ob_sketch_part(sketch, t) != OB_PART_DATA)
      continue;
    ob_array number = ob_array_copy(&sketch->arena, &old);
    ob_array_set_real(&number, 0, ob_one_digit(ob_array_real(&old, 0)));
    if (ob_array_equal(&number, &old) || sketch->tensors[t].bits) continue;
    ob_sketch_set_array(sketch, t, 0, number);
    sketch->sources[t] = OB_FROM_ROUNDING;
    changed++;
  }
  return changed;
}

bool ob_reduce_scales(ob_reduction *reduction) {
  size_t (*const steps[])(ob_sketch *) = {round_scales, round_numbers};
  bool has_rounded = false;
  for (size_t i = 0; i < OB_COUNT(steps); i++) {
    ob_sketch *sketch = ob_sketch_fork(reduction->best);
    if (steps[i](sketch))
      has_rounded |= ob_reduction_try(reduction, sketch);
    else
      ob_sketch_destroy(sketch);
  }
  return has_rounded;
}
