// No op's rules for shapes are written here. Where the oracle refuses an op, the op's other sizes
// are changed in proportion, the fewest first, until it accepts.
#include "analysis/reduce/resize.h"

#include <string.h>

enum { MOST_FOLLOWERS = 9, MOST_CHANGES = 256 };

// Operands that state sizes, as opposed to axes or positions.
static const struct {
  const char *kind;
  size_t operand;
} size_operands[] = {
    {"reshape", 1},
    {"broadcast_to", 1},
    {"fill", 0},
    {"split_v", 1},
    {"slice", 2},
    {"transpose_conv", 3},
    {"resize_bilinear", 1},
    {"resize_nearest_neighbor", 1},
    {"resize", 3},
    {"conv_3d_transpose", 3},
};
static const char *const size_attributes[] = {"groups", "new_shape", "window", "kernel_shape"};

bool ob_size_is_same(const ob_size *a, const ob_size *b) {
  return a->type == b->type && a->owner == b->owner && a->attribute == b->attribute &&
         a->position == b->position;
}

static void add_size(ob_buffer *list, ob_size size) {
  const ob_size *known = (const ob_size *)list->data;
  for (size_t i = 0; i < list->size / sizeof size; i++)
    if (ob_size_is_same(&known[i], &size)) return;
  if (size.value > 1 && size.value <= OB_MAX_ELEMENTS) ob_buffer_append(list, &size, sizeof size);
}

static bool states_sizes(const ob_node *node, int32_t tensor) {
  for (size_t i = 0; i < OB_COUNT(size_operands); i++)
    if (strcmp(node->kind, size_operands[i].kind) == 0 &&
        ob_operand_tensor(node, size_operands[i].operand) == tensor)
      return true;
  return false;
}

static void list_node(const ob_sketch *sketch, int32_t index, ob_buffer *list) {
  const ob_node *node = &sketch->nodes[index];
  for (size_t i = 0; i < node->input_count; i++) {
    int32_t t = node->inputs[i];
    if (t == OB_ABSENT || sketch->is_made[t]) continue;
    const ob_tensor *tensor = &sketch->tensors[t];
    ob_array values = ob_tensor_array(tensor);
    if (!ob_dtype_is_numeric(tensor->dtype) || tensor->quant.block_size) continue;
    if (states_sizes(node, t) && values.data && ob_dtype_is_integer(values.dtype))
      for (size_t at = 0; at < ob_array_count(&values) && at < OB_MAX_RANK; at++)
        add_size(list, (ob_size){OB_SIZE_ENTRY, t, 0, at, ob_array_integer(&values, at)});
    for (int axis = 0; !ob_node_is_shaped_by(node, t) && axis < tensor->shape.rank; axis++)
      add_size(list, (ob_size){OB_SIZE_AXIS, t, 0, (size_t)axis, tensor->shape.dims[axis]});
  }
  for (size_t a = 0; a < node->attribute_count; a++)
    for (size_t i = 0; i < OB_COUNT(size_attributes); i++) {
      const ob_attribute *attribute = &node->attributes[a];
      if (strcmp(attribute->name, size_attributes[i]) != 0) continue;
      for (size_t at = 0; attribute->type == OB_ATTRIBUTE_INTEGERS && at < attribute->count; at++)
        add_size(list, (ob_size){OB_SIZE_ATTRIBUTE, index, a, at, attribute->integers[at]});
    }
}

ob_size *ob_sizes_list(const ob_sketch *sketch, int32_t node, ob_arena *arena, size_t *out_count) {
  ob_buffer list = {0};
  for (size_t n = 0; n < sketch->origin->graph->node_count; n++)
    if (sketch->members[n] && (node == OB_ABSENT || node == (int32_t)n))
      list_node(sketch, (int32_t)n, &list);
  *out_count = list.size / sizeof(ob_size);
  return (ob_size *)ob_buffer_finish(&list, arena);
}

// An axis as long as one of the output's is taken to lead to it; an input's, to the same axis.
static size_t first_kept(const ob_tensor *tensor, int axis, int64_t length, const ob_focus *focus) {
  int64_t old = tensor->shape.dims[axis];
  int match = -1;
  for (int a = 0; a < focus->shape.rank; a++)
    if (focus->shape.dims[a] == old && (match < 0 || a == axis)) match = a;
  if (!tensor->data && tensor->shape.rank == focus->shape.rank) match = axis;
  if (match < 0 || !focus->shape.dims[match]) return 0;
  int64_t first = focus->position.dims[match] * old / focus->shape.dims[match] - length / 2;
  first -= first % 2; // so that strides and pairs fall as they did
  return (size_t)(first < 0 ? 0 : first > old - length ? old - length : first);
}

static ob_array crop(const ob_array *array, int axis, size_t first, int64_t length,
                     ob_arena *arena) {
  ob_shape shape = array->shape;
  shape.dims[axis] = length;
  ob_array part = ob_array_create(arena, array->dtype, &shape);
  size_t inner = ob_shape_span(&shape, axis + 1, shape.rank) * ob_dtypes[array->dtype].size;
  for (size_t row = 0; row < ob_shape_span(&shape, 0, axis); row++)
    memcpy((char *)part.data + row * (size_t)length * inner,
           (const char *)array->data + (row * (size_t)array->shape.dims[axis] + first) * inner,
           (size_t)length * inner);
  return part;
}

static void set_axis(ob_sketch *sketch, size_t index, int axis, int64_t length,
                     const ob_focus *focus) {
  ob_tensor *tensor = &sketch->tensors[index];
  size_t first = first_kept(tensor, axis, length, focus);
  if (tensor->quant.count > 1 && tensor->quant.axis == axis) {
    tensor->quant.count = (size_t)length;
    tensor->quant.scales += first;
    tensor->quant.zero_points += first;
  }
  for (size_t s = 0; !tensor->is_state && s < ob_sketch_array_count(sketch, index); s++) {
    ob_array array = ob_sketch_array(sketch, index, s);
    ob_sketch_set_array(sketch, index, s, crop(&array, axis, first, length, &sketch->arena));
  }
  tensor->shape.dims[axis] = length;
}

static void set_attribute(ob_sketch *sketch, int32_t index, size_t attribute, size_t position,
                          int64_t value) {
  ob_node *node = &sketch->nodes[index];
  if (node->attributes[attribute].integers[position] == value) return;
  ob_attribute *attributes =
      ob_arena_copy(&sketch->arena, node->attributes, node->attribute_count * sizeof *attributes);
  int64_t *integers = ob_arena_copy(&sketch->arena, attributes[attribute].integers,
                                    attributes[attribute].count * sizeof *integers);
  integers[position] = value;
  attributes[attribute].integers = integers;
  node->attributes = attributes;
}

typedef struct change {
  ob_size size;
  int64_t value;
} change;

typedef struct plan {
  ob_sketch *base;
  const ob_focus *focus;
  change changes[MOST_CHANGES];
  size_t count;
} plan;

static ob_sketch *carry_out(const plan *work) {
  ob_sketch *sketch = ob_sketch_fork(work->base);
  for (const change *each = work->changes; each < work->changes + work->count; each++) {
    const ob_size *size = &each->size;
    if (size->type == OB_SIZE_AXIS) {
      set_axis(sketch, (size_t)size->owner, (int)size->position, each->value, work->focus);
    } else if (size->type == OB_SIZE_ATTRIBUTE) {
      set_attribute(sketch, size->owner, size->attribute, size->position, each->value);
    } else {
      ob_array old = ob_tensor_array(&sketch->tensors[size->owner]);
      ob_array values = ob_array_copy(&sketch->arena, &old);
      if (size->position < ob_array_count(&values))
        ob_array_set_integer(&values, size->position, each->value);
      ob_sketch_set_array(sketch, (size_t)size->owner, 0, values);
    }
  }
  return sketch;
}

static bool is_planned(const plan *work, const ob_size *size) {
  for (size_t i = 0; i < work->count; i++)
    if (ob_size_is_same(&work->changes[i].size, size)) return true;
  return false;
}

// Tries each set of the node's sizes, times `over / under`. On success they stay in the plan.
static ob_sketch *follow(plan *work, int32_t node, int64_t over, int64_t under,
                         int32_t *out_failed) {
  ob_arena scratch = {0};
  size_t listed, count = 0, planned = work->count;
  const ob_size *sizes = ob_sizes_list(work->base, node, &scratch, &listed);
  change followers[MOST_FOLLOWERS];
  for (int is_multiple = 0; is_multiple <= 1; is_multiple++)
    for (size_t i = 0; i < listed && count < MOST_FOLLOWERS && planned + count < MOST_CHANGES; i++)
      if ((sizes[i].value != under) == is_multiple && sizes[i].value * over % under == 0 &&
          !is_planned(work, &sizes[i]))
        followers[count++] = (change){sizes[i], sizes[i].value * over / under};
  ob_arena_clear(&scratch);
  for (size_t taken = 1; taken <= count; taken++)
    for (unsigned set = 1; set < 1U << count; set++) {
      if ((size_t)__builtin_popcount(set) != taken) continue;
      for (size_t i = 0; i < count; i++)
        if (set >> i & 1) work->changes[work->count++] = followers[i];
      ob_sketch *sketch = carry_out(work);
      *out_failed = ob_sketch_infer(sketch);
      if (*out_failed == OB_ABSENT || *out_failed > node) return sketch;
      ob_sketch_destroy(sketch);
      work->count = planned;
    }
  return NULL;
}

// An option that the oracle has no use for must still be true.
static void restate_options(ob_sketch *sketch, int32_t index) {
  const ob_node *node = &sketch->nodes[index];
  if (!node->output_count || ob_node_input(node, 0) == OB_ABSENT) return;
  const ob_shape *in = &sketch->tensors[node->inputs[0]].shape;
  const ob_shape *out = &sketch->tensors[node->outputs[0]].shape;
  for (size_t a = 0; a < node->attribute_count; a++) {
    const char *name = node->attributes[a].name;
    if (strcmp(name, "new_shape") == 0 && node->attributes[a].count == (size_t)out->rank)
      for (int axis = 0; axis < out->rank; axis++)
        if (node->attributes[a].integers[axis] > 0)
          set_attribute(sketch, index, a, (size_t)axis, out->dims[axis]);
    if (strcmp(name, "depth_multiplier") == 0 && in->rank == 4 && out->rank == 4 && in->dims[3])
      set_attribute(sketch, index, a, 0, out->dims[3] / in->dims[3]);
  }
}

// Past a stride or a padding, an op's input has shrunk by another share than the size did.
static ob_sketch *repair(plan *work, const ob_sketch *broken, int32_t *failed) {
  int32_t node = *failed, input = ob_node_input(&broken->nodes[node], 0);
  ob_sketch *sketch = follow(work, node, work->changes->value, work->changes->size.value, failed);
  if (sketch || input == OB_ABSENT || !broken->is_made[input]) return sketch;
  int64_t now = (int64_t)ob_shape_count(&broken->tensors[input].shape);
  int64_t before = (int64_t)ob_shape_count(&work->base->tensors[input].shape);
  return now && now < before ? follow(work, node, now, before, failed) : NULL;
}

static bool is_whole(const ob_sketch *sketch) {
  for (size_t t = 0; t < sketch->origin->graph->tensor_count; t++) {
    const ob_tensor *tensor = &sketch->tensors[t];
    if (!sketch->is_made[t]) continue;
    if (!ob_shape_count(&tensor->shape) && ob_shape_count(&sketch->parent->tensors[t].shape))
      return false;
    if (tensor->quant.count > 1 &&
        !ob_shape_equal(&tensor->shape, &sketch->parent->tensors[t].shape))
      return false;
  }
  return true;
}

ob_sketch *ob_sketch_resized(ob_sketch *sketch, const ob_size *size, int64_t value,
                             bool moves_equals, const ob_focus *focus) {
  plan work = {sketch, focus, {{*size, value}}, 1};
  ob_arena scratch = {0};
  size_t count = 0;
  const ob_size *sizes = moves_equals ? ob_sizes_list(sketch, OB_ABSENT, &scratch, &count) : NULL;
  for (size_t i = 0; i < count && work.count < MOST_CHANGES; i++)
    if (sizes[i].value == size->value && !is_planned(&work, &sizes[i]))
      work.changes[work.count++] = (change){sizes[i], value};
  ob_arena_clear(&scratch);
  ob_sketch *resized = carry_out(&work);
  for (int32_t failed = ob_sketch_infer(resized); resized && failed != OB_ABSENT;) {
    ob_sketch *broken = resized;
    resized = repair(&work, broken, &failed);
    ob_sketch_destroy(broken);
  }
  for (size_t n = 0; resized && n < sketch->origin->graph->node_count; n++)
    if (resized->members[n]) restate_options(resized, (int32_t)n);
  if (resized && is_whole(resized) && ob_sketch_weight(resized) < ob_sketch_weight(sketch))
    return resized;
  ob_sketch_destroy(resized);
  return NULL;
}
