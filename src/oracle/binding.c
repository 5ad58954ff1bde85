#include "oracle/binding.h"

#include <math.h>

// A link's scales and zero points as the node's inputs hold them. Either may be NULL.
typedef struct ob_parameters {
  const ob_array *scales, *zero_points;
  const ob_array *larger; // of the two
} ob_parameters;

static const ob_array *input_value(const ob_node *node, int position, const ob_array *values) {
  int32_t tensor = ob_node_input(node, position);
  return tensor == OB_ABSENT ? NULL : &values[tensor];
}

static ob_error *find_parameters(const ob_node *node, const ob_link *link, const ob_array *values,
                                 ob_parameters *out) {
  *out = (ob_parameters){input_value(node, link->scale, values),
                         input_value(node, link->zero_point, values)};
  const ob_array *both[] = {out->scales, out->zero_points};
  for (size_t i = 0; i < OB_COUNT(both); i++) {
    if (!both[i]) continue;
    OB_REQUIRE(both[i]->data && ob_dtype_is_numeric(both[i]->dtype) && ob_array_count(both[i]),
               "a scale or a zero point has no value");
    size_t count = ob_array_count(both[i]), most = out->larger ? ob_array_count(out->larger) : 1;
    OB_REQUIRE(count == 1 || most == 1 || count == most, "%zu scales don't fit %zu zero points",
               most, count);
    if (!out->larger || count > most) out->larger = both[i];
  }
  return NULL;
}

// Which parameter the quantisation's entry `index` takes, for blocks along any axis.
static size_t block_of(const ob_shape *shape, int axis, int64_t block_size, size_t index) {
  size_t inner = ob_shape_span(shape, axis + 1, shape->rank), length = (size_t)shape->dims[axis];
  size_t size = (size_t)block_size, blocks = (length + size - 1) / size;
  return (index / inner / length * blocks + index / inner % length / size) * inner + index % inner;
}

// Sets the count, the axis and the block size. Blocks that are not runs get an entry per element.
static ob_error *lay_out(const ob_link *link, const ob_shape *shape, size_t count, ob_quant *quant,
                         bool *out_is_spread) {
  *quant = (ob_quant){count};
  *out_is_spread = false;
  if (count == 1) return NULL;
  quant->axis = link->axis < 0 ? link->axis + shape->rank : link->axis;
  OB_REQUIRE(quant->axis >= 0 && quant->axis < shape->rank,
             "the quantisation's axis is %d, for a rank of %d", link->axis, shape->rank);
  int64_t length = shape->dims[quant->axis], size = link->block_size;
  if (size <= 0) {
    if (count == (size_t)length) return NULL;
    return ob_fail(OB_ERROR_UNSUPPORTED, "%zu scales for an axis of %zu", count, (size_t)length);
  }
  if (size > length) size = length;
  OB_REQUIRE(length && count == ob_shape_count(shape) / (size_t)length *
                                    (size_t)((length + size - 1) / size),
             "%zu scales don't fit the blocks", count);
  *out_is_spread = length % size || ob_shape_span(shape, quant->axis + 1, shape->rank) > 1;
  quant->block_size = *out_is_spread ? 1 : (size_t)size;
  if (*out_is_spread) quant->count = ob_shape_count(shape);
  return NULL;
}

static ob_error *bind_quant(const ob_node *node, const ob_link *link, const ob_array *values,
                            const ob_shape *shape, ob_arena *arena, const ob_tensor **tensor) {
  ob_parameters given;
  OB_TRY(find_parameters(node, link, values, &given));
  if (!given.larger || (*tensor)->dtype == OB_OPAQUE) return NULL;
  if (!ob_dtype_is_integer((*tensor)->dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "quantised values of type %s",
                   ob_dtypes[(*tensor)->dtype].name);
  ob_tensor *bound = ob_arena_copy(arena, *tensor, sizeof *bound);
  bool is_spread;
  OB_TRY(lay_out(link, shape, ob_array_count(given.larger), &bound->quant, &is_spread));
  float *scales = OB_NEW(arena, float, bound->quant.count);
  int64_t *zero_points = OB_NEW(arena, int64_t, bound->quant.count);
  for (size_t i = 0; i < bound->quant.count; i++) {
    size_t at = is_spread ? block_of(shape, bound->quant.axis, link->block_size, i) : i;
    double scale =
        given.scales ? ob_array_real(given.scales, at % ob_array_count(given.scales)) : 1;
    if (!(fabs(scale) <= ob_fp32.max) || (scale < 0 && !link->takes_negative_scales))
      return ob_fail(OB_ERROR_UNSUPPORTED, "a scale of %g", scale);
    scales[i] = (float)scale;
    if (given.zero_points)
      zero_points[i] = ob_array_integer(given.zero_points, at % ob_array_count(given.zero_points));
  }
  bound->quant.scales = scales;
  bound->quant.zero_points = zero_points;
  *tensor = bound;
  return NULL;
}

static ob_operand plain_operand(const ob_graph *graph, const ob_node *node, size_t index,
                                const ob_array *values, ob_arena *arena) {
  const ob_tensor *constant = node->operands ? node->operands[index].constant : NULL;
  if (constant) return (ob_operand){ob_tensor_array(constant), constant->quant, constant};
  int32_t source = ob_operand_tensor(node, index);
  if (source == OB_ABSENT) return (ob_operand){0};
  const ob_tensor *tensor = &graph->tensors[source];
  ob_operand operand = {values[source], tensor->quant, tensor};
  if (!operand.array.data && ob_array_count(&operand.array) == 0)
    operand.array = ob_array_create(arena, tensor->dtype, &tensor->shape);
  return operand;
}

ob_error *ob_bind(const ob_graph *graph, const ob_node *node, const ob_array *values,
                  ob_arena *arena, ob_bound_node *out_bound) {
  size_t count = ob_operand_count(node);
  ob_operand *operands = OB_NEW(arena, ob_operand, count);
  const ob_tensor **results = OB_NEW(arena, const ob_tensor *, node->output_count);
  *out_bound = (ob_bound_node){operands, count, results};
  for (size_t i = 0; i < count; i++) operands[i] = plain_operand(graph, node, i, values, arena);
  for (size_t i = 0; node->operands && i < count; i++) {
    if (!operands[i].array.data) continue;
    OB_TRY(bind_quant(node, &node->operands[i], values, &operands[i].array.shape, arena,
                      &operands[i].tensor));
    operands[i].quant = operands[i].tensor->quant;
  }
  // Only elementwise ops give a result a parameter per index, so it has the first operand's shape.
  const ob_shape *shape = count ? &operands[0].array.shape : &(const ob_shape){0};
  for (size_t i = 0; i < node->output_count; i++) {
    OB_REQUIRE(node->outputs[i] != OB_ABSENT, "output %zu is absent", i);
    results[i] = &graph->tensors[node->outputs[i]];
    if (node->results)
      OB_TRY(bind_quant(node, &node->results[i], values, shape, arena, &results[i]));
  }
  return NULL;
}

ob_node ob_bound_as_node(const ob_node *node, const ob_bound_node *bound, ob_arena *arena) {
  int32_t *inputs = OB_NEW(arena, int32_t, bound->operand_count);
  for (size_t i = 0; i < bound->operand_count; i++) inputs[i] = ob_operand_tensor(node, i);
  ob_node plain = *node;
  plain.inputs = inputs;
  plain.input_count = bound->operand_count;
  plain.operands = plain.results = NULL;
  return plain;
}
