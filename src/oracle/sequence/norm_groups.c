// Which elements each normalisation takes together, and their gains and shifts.
#include <math.h>
#include <string.h>

#include "oracle/limits.h"
#include "oracle/movement/remap.h"
#include "oracle/sequence/norm.h"

const char *const ob_norm_kinds[] = {
    "layer_norm",         "rms_norm",         "group_norm", "instance_norm",
    "mean_variance_norm", "embed_layer_norm", NULL};

typedef struct decoder {
  const ob_node *node;
  const ob_operand *inputs;
  size_t input_count;
  ob_arena *arena;
  ob_norm *norm;
} decoder;

static const ob_operand *optional(const decoder *from, size_t input) {
  return input < from->input_count && from->inputs[input].array.data ? &from->inputs[input] : NULL;
}

static double *reals_of(const decoder *from, const ob_operand *operand) {
  return ob_dequantize(from->arena, &operand->array, &operand->quant);
}

// An operand's values, taken to have the shape `own`, repeated to the shape `whole`.
static ob_error *spread(const decoder *from, size_t input, const ob_shape *own,
                        const ob_shape *whole, const double **out_values) {
  const ob_operand *operand = optional(from, input);
  if (!operand) return NULL;
  if (!own) own = &operand->array.shape;
  bool fits = own->rank <= whole->rank && ob_shape_count(own) == ob_array_count(&operand->array);
  for (int i = 1; fits && i <= own->rank; i++)
    fits =
        own->dims[own->rank - i] == 1 || own->dims[own->rank - i] == whole->dims[whole->rank - i];
  OB_REQUIRE(fits, "operand %zu does not fit its input", input);
  ob_remap map = ob_remap_broadcast(own, whole);
  ob_array all = ob_array_create(from->arena, OB_FLOAT64, whole);
  ob_remap_apply(&map, &(ob_array){OB_FLOAT64, *own, reals_of(from, operand)}, &all);
  *out_values = all.data;
  return NULL;
}

// Groups run over the axes of `view` that are set in `axes`.
static void group_over(const decoder *from, const ob_shape *view, unsigned axes) {
  ob_norm *norm = from->norm;
  int order[OB_MAX_RANK], placed = 0;
  bool is_in_order = true;
  norm->group_count = norm->group_size = 1;
  for (unsigned inside = 0; inside < 2; inside++)
    for (int axis = 0; axis < view->rank; axis++) {
      if ((axes >> axis & 1) != inside) continue;
      *(inside ? &norm->group_size : &norm->group_count) *= (size_t)view->dims[axis];
      is_in_order &= axis == placed;
      order[placed++] = axis;
    }
  if (is_in_order) return;
  ob_array places = ob_array_create(from->arena, OB_UINT32, view);
  ob_array members = ob_array_create(from->arena, OB_UINT32, view);
  for (size_t i = 0, count = ob_shape_count(view); i < count; i++)
    ((uint32_t *)places.data)[i] = (uint32_t)i;
  ob_remap map = ob_remap_transpose(view, order);
  ob_remap_apply(&map, &places, &members);
  norm->members = members.data;
}

static ob_error *add_operand(const decoder *from, size_t input) {
  ob_norm *norm = from->norm;
  const double *more = NULL;
  OB_TRY(spread(from, input, NULL, &norm->shape, &more));
  if (!more) return NULL;
  size_t count = ob_shape_count(&norm->shape);
  double *sums = OB_NEW(from->arena, double, count), *sizes = OB_NEW(from->arena, double, count);
  for (size_t i = 0; i < count; i++) {
    sums[i] = norm->values[i] + more[i];
    sizes[i] = (norm->addends ? norm->addends[i] : fabs(norm->values[i])) + fabs(more[i]);
  }
  norm->values = sums;
  norm->addends = sizes;
  return NULL;
}

static ob_error *decode_trailing(const decoder *from) {
  ob_norm *norm = from->norm;
  int first = 0;
  OB_TRY(ob_resolve_axis(ob_node_integer(from->node, "axis", -1), norm->shape.rank, &first));
  group_over(from, &norm->shape, ~0U << first);
  norm->statistics_shape = norm->shape;
  for (int axis = first; axis < norm->shape.rank; axis++) norm->statistics_shape.dims[axis] = 1;
  OB_TRY(spread(from, OB_NORM_GAIN, NULL, &norm->shape, &norm->gains));
  return spread(from, OB_NORM_SHIFT, NULL, &norm->shape, &norm->shifts);
}

// Gains and shifts are per channel, or per group.
static ob_error *decode_channels(const decoder *from, bool is_instance) {
  ob_norm *norm = from->norm;
  const ob_shape *shape = &norm->shape;
  OB_REQUIRE(shape->rank >= 2, "its input has no channels");
  bool is_last = ob_node_integer(from->node, "channels_last", 0) != 0;
  int64_t channels = shape->dims[is_last ? shape->rank - 1 : 1];
  int64_t groups = is_instance ? channels : ob_node_integer(from->node, "groups", 0);
  OB_REQUIRE(groups > 0 && groups <= channels && channels % groups == 0,
             "its groups don't divide its channels");
  int64_t places = (int64_t)ob_shape_span(shape, 2 - is_last, shape->rank - is_last);
  ob_shape view = {4, {shape->dims[0], groups, channels / groups, places}};
  if (is_last) view = (ob_shape){4, {shape->dims[0], places, groups, channels / groups}};
  group_over(from, &view, is_last ? 1 << 1 | 1 << 3 : 1 << 2 | 1 << 3);
  for (size_t input = OB_NORM_GAIN; input <= OB_NORM_SHIFT; input++) {
    const ob_operand *operand = optional(from, input);
    bool is_per_group = operand && ob_array_count(&operand->array) == (size_t)groups;
    ob_shape own = {is_last ? 2 : 3, {groups, is_per_group ? 1 : channels / groups, 1}};
    OB_TRY(spread(from, input, &own, &view, input == OB_NORM_GAIN ? &norm->gains : &norm->shifts));
  }
  norm->has_swish = ob_node_integer(from->node, "swish", 0) != 0;
  return NULL;
}

static ob_error *decode_axes(const decoder *from) {
  const ob_attribute *stated = ob_node_attribute(from->node, "axes");
  unsigned axes = stated && stated->count ? 0 : ~0U;
  for (size_t i = 0; stated && i < stated->count; i++) {
    int axis = 0;
    OB_TRY(ob_resolve_axis(ob_node_integer_at(from->node, "axes", i, 0), from->norm->shape.rank,
                           &axis));
    axes |= 1U << axis;
  }
  group_over(from, &from->norm->shape, axes);
  from->norm->adds_epsilon_to_root = true;
  return NULL;
}

// The operands after the words' row numbers, the gain and the shift.
enum { WORD_TABLE = 3, POSITIONS, POSITION_TABLE, SEGMENTS, SEGMENT_TABLE };

// Without `rows`, a token takes the row of its place in the sequence.
static ob_error *add_rows(const decoder *from, const ob_operand *rows, const ob_operand *table,
                          double *sums, double *sizes) {
  const ob_shape *shape = &from->norm->shape;
  size_t length = (size_t)shape->dims[1], width = (size_t)shape->dims[2];
  size_t tokens = ob_shape_span(shape, 0, 2), given = rows ? ob_array_count(&rows->array) : length;
  OB_REQUIRE(table && table->array.shape.rank == 2 &&
                 table->array.shape.dims[1] == shape->dims[2] &&
                 (given == tokens || given == length),
             "a table or its row numbers don't fit its input");
  if (!ob_dtype_is_float(table->array.dtype))
    return ob_fail(OB_ERROR_UNSUPPORTED, "tables that are not float");
  for (size_t token = 0; token < tokens; token++) {
    int64_t row = rows ? ob_array_integer(&rows->array, token % given) : (int64_t)(token % length);
    OB_REQUIRE(row >= 0 && row < table->array.shape.dims[0], "a row number is outside its table");
    for (size_t i = 0; i < width; i++) {
      double value = ob_array_real(&table->array, (size_t)row * width + i);
      sums[token * width + i] += value;
      sizes[token * width + i] += fabs(value);
    }
  }
  return NULL;
}

static ob_error *decode_embedding(const decoder *from) {
  ob_norm *norm = from->norm;
  const ob_operand *words = optional(from, WORD_TABLE);
  OB_REQUIRE(norm->shape.rank == 2 && words && words->array.shape.rank == 2,
             "it needs a batch of sequences, and a table of words");
  norm->shape.dims[norm->shape.rank++] = words->array.shape.dims[1];
  const ob_call call = {
      .inputs = from->inputs, .input_count = from->input_count, .arena = from->arena};
  OB_TRY(ob_limit_result(&call, &norm->shape));
  double *sums = OB_NEW(from->arena, double, ob_shape_count(&norm->shape));
  double *sizes = OB_NEW(from->arena, double, ob_shape_count(&norm->shape));
  OB_TRY(add_rows(from, &from->inputs[0], words, sums, sizes));
  OB_TRY(add_rows(from, optional(from, POSITIONS), optional(from, POSITION_TABLE), sums, sizes));
  if (optional(from, SEGMENTS))
    OB_TRY(add_rows(from, optional(from, SEGMENTS), optional(from, SEGMENT_TABLE), sums, sizes));
  norm->values = sums;
  norm->addends = sizes;
  return decode_trailing(from);
}

ob_error *ob_norm_decode(const ob_node *node, const ob_operand *inputs, size_t input_count,
                         ob_arena *arena, ob_norm *out_norm) {
  const decoder *from = &(decoder){node, inputs, input_count, arena, out_norm};
  OB_REQUIRE(optional(from, OB_NORM_INPUT), "it has no input");
  for (size_t i = 0; i < input_count; i++)
    OB_REQUIRE(!optional(from, i) || ob_dtype_is_numeric(inputs[i].array.dtype),
               "operand %zu is not numeric", i);
  *out_norm = (ob_norm){.shape = inputs[0].array.shape,
                        .values = reals_of(from, &inputs[0]),
                        .is_centred = strcmp(node->kind, "rms_norm") != 0,
                        .epsilon = ob_node_real(node, "epsilon", 0)};
  if (strcmp(node->kind, "embed_layer_norm") == 0) return decode_embedding(from);
  if (strcmp(node->kind, "mean_variance_norm") == 0) return decode_axes(from);
  bool is_instance = strcmp(node->kind, "instance_norm") == 0;
  if (is_instance || strcmp(node->kind, "group_norm") == 0)
    return decode_channels(from, is_instance);
  OB_TRY(add_operand(from, OB_NORM_RESIDUAL));
  OB_TRY(add_operand(from, OB_NORM_BIAS));
  return decode_trailing(from);
}
