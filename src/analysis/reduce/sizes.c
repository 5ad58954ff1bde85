// The shapes: first all sizes at once, since each try costs builds, and then one at a time.
#include <math.h>
#include <string.h>

#include "analysis/reduce/reduction.h"
#include "analysis/reduce/resize.h"

// Below this a tensor is left alone: a cause is proven on enough values, and a reader gains
// nothing.
enum { SMALL_TENSOR = 48, LEAST_CAP = 4, MOST_CAP = 64 };

static ob_focus focus_of(const ob_evidence *evidence) {
  const ob_array *output = &evidence->runs[evidence->worst_run].expected[evidence->worst_output];
  ob_focus focus = {output->shape, output->shape};
  size_t index = evidence->worst_index;
  for (int axis = focus.shape.rank; axis--;) {
    size_t length = focus.shape.dims[axis] ? (size_t)focus.shape.dims[axis] : 1;
    focus.position.dims[axis] = (int64_t)(index % length);
    index /= length;
  }
  return focus;
}

// The largest of the tensors that a size has a part in.
static size_t stake_of(const ob_sketch *sketch, const ob_size *size) {
  size_t stake = 0;
  for (size_t n = 0; n < sketch->origin->graph->node_count; n++) {
    const ob_node *node = &sketch->nodes[n];
    for (size_t i = 0; sketch->members[n] && i < node->input_count; i++) {
      if (size->type == OB_SIZE_ATTRIBUTE || node->inputs[i] != size->owner) continue;
      for (size_t o = 0; o < node->output_count; o++) {
        size_t count = ob_shape_count(&sketch->tensors[node->outputs[o]].shape);
        if (count > stake) stake = count;
      }
      size_t count = ob_shape_count(&sketch->tensors[size->owner].shape);
      if (count > stake) stake = count;
    }
  }
  return stake;
}

// The largest size above `cap` that is worth a try, and not among those `passed`.
static bool next_size(const ob_sketch *sketch, int64_t cap, const ob_buffer *passed,
                      ob_size *out_size) {
  ob_arena scratch = {0};
  size_t count;
  const ob_size *sizes = ob_sizes_list(sketch, OB_ABSENT, &scratch, &count);
  *out_size = (ob_size){.value = cap};
  for (const ob_size *size = sizes; size < sizes + count; size++) {
    bool is_passed = size->value <= out_size->value || stake_of(sketch, size) <= SMALL_TENSOR;
    for (size_t i = 0; !is_passed && i < passed->size / sizeof *size; i++)
      is_passed = ob_size_is_same(size, (const ob_size *)passed->data + i);
    if (!is_passed) *out_size = *size;
  }
  ob_arena_clear(&scratch);
  return out_size->value > cap;
}

// Where `least` itself does not fit, a divisor of the size keeps groups and blocks whole.
static ob_sketch *resized_near(ob_sketch *sketch, const ob_size *size, int64_t least,
                               const ob_focus *focus) {
  enum { MOST_VALUES = 4 };
  int tried = 0;
  for (int64_t value = least; value < size->value && tried < MOST_VALUES; value++) {
    if (value > least && size->value % value) continue;
    tried++;
    for (int moves_equals = 0; moves_equals <= 1; moves_equals++) {
      ob_sketch *resized = ob_sketch_resized(sketch, size, value, moves_equals, focus);
      if (resized) return resized;
    }
  }
  return NULL;
}

// NULL if no size can be cut down to `cap`.
static ob_sketch *capped(ob_sketch *best, int64_t cap, const ob_focus *focus) {
  ob_sketch *sketch = best;
  ob_buffer passed = {0};
  size_t steps = 0;
  for (ob_size size; next_size(sketch, cap, &passed, &size);) {
    ob_buffer_append(&passed, &size, sizeof size);
    ob_sketch *resized = resized_near(sketch, &size, cap, focus);
    if (resized) sketch = resized, steps++;
  }
  ob_buffer_clear(&passed);
  if (!steps) return NULL;
  sketch->absorbed = steps - 1;
  return sketch;
}

// A sum of fewer terms overflows only if they are larger. Noise may grow, while it still fits fp16.
static void amplify(ob_sketch *sketch, const ob_sketch *before, size_t input) {
  const ob_tensor *now = sketch->tensors, *old = before->tensors;
  int32_t output = sketch->outputs[0];
  if (sketch->sources[input] != OB_FROM_NOISE || !ob_dtype_is_float(now[input].dtype)) return;
  double factor =
      (double)(ob_shape_count(&old[input].shape) * ob_shape_count(&now[output].shape)) /
      fmax(1, (double)(ob_shape_count(&now[input].shape) * ob_shape_count(&old[output].shape)));
  for (size_t s = 0; s < sketch->sample_count; s++) {
    ob_array values = ob_array_copy(&sketch->arena, &sketch->samples[s][input]);
    double largest = 1;
    for (size_t i = 0; i < ob_array_count(&values); i++)
      largest = fmax(largest, fabs(ob_array_real(&values, i)));
    double gain = fmax(1, fmin(factor, ob_fp16.max / 2 / largest));
    for (size_t i = 0; i < ob_array_count(&values); i++)
      ob_array_set_real(&values, i, gain * ob_array_real(&values, i));
    ob_sketch_set_array(sketch, input, s, values);
  }
}

static bool try_resized(ob_reduction *reduction, ob_sketch *sketch) {
  bool overflows = strcmp(reduction->finding->cause, "fp16-overflow") == 0;
  for (size_t i = 0; sketch && overflows && i < sketch->input_count; i++)
    amplify(sketch, reduction->best, (size_t)sketch->inputs[i]);
  return sketch && ob_reduction_try(reduction, sketch);
}

// Sizes that changed with one that failed would only repeat that try.
static void pass_changed(const ob_sketch *before, const ob_sketch *after, ob_buffer *passed) {
  ob_arena scratch = {0};
  size_t count;
  const ob_size *sizes = ob_sizes_list(before, OB_ABSENT, &scratch, &count);
  for (const ob_size *size = sizes; size < sizes + count; size++)
    if (size->type == OB_SIZE_AXIS &&
        after->tensors[size->owner].shape.dims[size->position] != size->value)
      ob_buffer_append(passed, size, sizeof *size);
  ob_arena_clear(&scratch);
}

// A size that will not go down to a quarter is tried at a half.
static void shrink_each(ob_reduction *reduction) {
  enum { LONG = 32 };
  ob_buffer passed = {0}, tried = {0};
  for (ob_size size; next_size(reduction->best, 2, &passed, &size);) {
    ob_focus focus = focus_of(&reduction->evidence);
    bool has_shrunk = false;
    tried.size = 0;
    for (int64_t share = size.value >= LONG ? 4 : 2; !has_shrunk && share > 1; share /= 2) {
      ob_sketch *sketch =
          resized_near(reduction->best, &size, (size.value + share - 1) / share, &focus);
      if (sketch) pass_changed(reduction->best, sketch, &tried);
      has_shrunk = try_resized(reduction, sketch);
    }
    if (has_shrunk) continue;
    ob_buffer_append(&passed, &size, sizeof size);
    ob_buffer_append(&passed, tried.data, tried.size);
  }
  ob_buffer_clear(&passed);
  ob_buffer_clear(&tried);
}

bool ob_reduce_sizes(ob_reduction *reduction) {
  ob_sketch *start = reduction->best, *probe = ob_sketch_fork(start);
  bool is_known = ob_sketch_infer(probe) == OB_ABSENT;
  ob_sketch_destroy(probe);
  if (!is_known) return false;
  ob_focus focus = focus_of(&reduction->evidence);
  for (int64_t cap = LEAST_CAP; cap <= MOST_CAP && reduction->best == start; cap *= 2) {
    if (try_resized(reduction, capped(start, cap, &focus)) && cap == LEAST_CAP) return true;
  }
  shrink_each(reduction);
  return reduction->best != start;
}
