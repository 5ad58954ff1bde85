// Rotary position embedding as an op of its own.
#include "oracle/transformer/heads.h"

enum { INPUT, COSINES, SINES, POSITIONS };

// Without positions, the tables have a row per token. A single position is that of the first token.
static ob_error *read_rows(const ob_call *call, const ob_heads *heads, ob_rotation *rotation) {
  const ob_operand *positions = ob_call_optional(call, POSITIONS);
  const ob_shape *tables = &rotation->cosines->array.shape;
  size_t tokens = heads->batches * heads->length;
  size_t given =
      positions ? ob_array_count(&positions->array) : ob_shape_span(tables, 0, tables->rank - 1);
  bool is_start = positions && given == 1 && positions->array.shape.rank < 2;
  OB_REQUIRE(is_start || given == tokens || given == heads->length,
             "its positions don't fit its input");
  int64_t *stated = NULL, *rows = OB_NEW(call->arena, int64_t, tokens);
  if (positions) OB_TRY(ob_read_lengths(call, positions, given, 0, INT32_MAX, &stated));
  for (size_t token = 0; token < tokens; token++)
    rows[token] = !stated    ? (int64_t)(token % given)
                  : is_start ? stated[0] + (int64_t)(token % heads->length)
                             : stated[token % given];
  rotation->rows = rows;
  return NULL;
}

static ob_error *compute_rotary_embedding(ob_call *call) {
  const ob_shape *shape = &call->inputs[INPUT].array.shape;
  const ob_shape *tables = &call->inputs[COSINES].array.shape;
  OB_REQUIRE(shape->rank >= 3 && tables->rank >= 2 && tables->dims[tables->rank - 1] > 0,
             "it needs an input of rank 3 or 4, and tables of angles");
  int64_t count = ob_node_integer(call->node, "num_heads", 0);
  int64_t turned = ob_node_integer(call->node, "rotary_embedding_dim", 0);
  OB_REQUIRE(turned >= 0 && turned % 2 == 0, "it turns an odd number of features");
  if (count == 0) count = shape->dims[2] / tables->dims[tables->rank - 1] / 2;
  ob_heads heads;
  OB_TRY(ob_heads_read(call, &call->inputs[INPUT], count, &heads));
  ob_rotation rotation = {&call->inputs[COSINES], &call->inputs[SINES], (size_t)turned / 2,
                          ob_node_integer(call->node, "interleaved", 0) != 0};
  OB_TRY(read_rows(call, &heads, &rotation));
  OB_TRY(ob_heads_rotate(call, &rotation, &heads));
  return ob_heads_deliver(call, 0, &heads, shape->rank == 3);
}

const ob_op ob_rotary_ops[] = {
    {"rotary_embedding", compute_rotary_embedding, 3, 1, OB_ACCUMULATION_ORDER},
    {0},
};
