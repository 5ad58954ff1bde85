#include "analysis/pieces.h"

#include "analysis/batches.h"
#include "analysis/drafts.h"
#include "analysis/shapes.h"

// Enough to isolate two ops among a thousand. A backend that fails more often runs no cut at all.
enum { MOST_FAILURES = 22, MOST_FAILURES_IN_A_ROW = 13 };

// A runtime holds on to the results of every piece that it has built.
enum { MOST_BATCHES_BUILT = 4 };

// Runtimes take time by the square of a model's outputs. But each piece is a process.
enum { MOST_OPS_IN_A_PIECE = 2048, MOST_PIECES_FOR_THAT = 32 };

typedef struct ob_assembly {
  const ob_comparison *comparison;
  ob_side *side;
  ob_pieces *pieces;
  ob_array *values;
  ob_arena *arena;
  const size_t *reaches; // per node: the last one that must be in its piece
  size_t failures, failures_in_a_row;
  bool any_ran;
} ob_assembly;

static void stand_in(const ob_comparison *comparison, const ob_unit *nodes, ob_array *values,
                     ob_arena *arena) {
  ob_machine *machine = ob_machine_fork(comparison->machine);
  for (size_t n = 0; n < (size_t)nodes->nodes[0]; n++) // no piece gives the weights
    if (comparison->decoders[n])
      ob_step_or_zeros(machine, comparison->graph_index, n, values, arena);
  for (size_t i = 0; i < nodes->node_count; i++)
    ob_step_or_zeros(machine, comparison->graph_index, (size_t)nodes->nodes[i], values, arena);
  ob_machine_destroy(machine);
}

static void leave_out(ob_assembly *assembly, const ob_unit *nodes, ob_error *error) {
  const ob_comparison *comparison = assembly->comparison;
  ob_pieces *pieces = assembly->pieces;
  pieces->items[pieces->count++] = (ob_piece){*nodes, .is_left_out = true, .error = error};
  stand_in(comparison, nodes, assembly->values, assembly->arena);
  for (size_t i = 0; i < nodes->node_count; i++) {
    const ob_node *node = &comparison->graph->nodes[nodes->nodes[i]];
    for (size_t j = 0; j < node->output_count && !comparison->decoders[nodes->nodes[i]]; j++)
      if (node->outputs[j] != OB_ABSENT) pieces->captured[node->outputs[j]] = true;
  }
}

static ob_error *run_cut(const ob_comparison *comparison, const ob_pieces *pieces, ob_cut *cut,
                         ob_array *values, ob_arena *arena) {
  return pieces->is_batched ? ob_batch_run(comparison, cut, values, arena)
                            : ob_cut_run_in_place(comparison, cut, values, arena);
}

// A piece is built for its inputs' shapes, and the data can decide those.
static bool has_open_shapes(const ob_comparison *comparison, const ob_cut *cut) {
  for (size_t i = 0; cut->session && i < cut->rewrite.input_count; i++)
    if (comparison->shapes[cut->rewrite.inputs[i]].rank < 0) return true;
  return false;
}

static bool is_outgrown(const ob_comparison *comparison, const ob_cut *cut,
                        const ob_array *values) {
  for (size_t i = 0; cut->session && i < cut->rewrite.input_count; i++) {
    int32_t tensor = cut->rewrite.inputs[i];
    if (comparison->shapes[tensor].rank < 0 &&
        !ob_shape_equal(&values[tensor].shape, &cut->input_shapes[i]))
      return !comparison->has_state; // a new session would lose it
  }
  return false;
}

static ob_error *try_piece(ob_assembly *assembly, ob_draft *draft) {
  const ob_unit *nodes = &draft->nodes;
  const ob_comparison *comparison = assembly->comparison;
  ob_pieces *pieces = assembly->pieces;
  ob_cut cut;
  ob_error *error = ob_draft_open(comparison, assembly->side, draft, assembly->values, &cut);
  if (!error) error = run_cut(comparison, pieces, &cut, assembly->values, assembly->arena);
  if (error) {
    ob_cut_close(&cut);
    return error;
  }
  assembly->any_ran |= cut.session != NULL;
  pieces->has_open_shapes |= has_open_shapes(comparison, &cut);
  for (size_t i = 0; i < cut.result_count; i++) pieces->captured[cut.results[i]] = true;
  for (size_t i = 0; i < nodes->node_count; i++) pieces->included[nodes->nodes[i]] = true;
  if (pieces->is_rebuilt) ob_cut_close(&cut);
  pieces->items[pieces->count++] = (ob_piece){*nodes, cut};
  return NULL;
}

static void assemble(ob_assembly *assembly, ob_draft *draft) {
  ob_unit nodes = draft->nodes;
  if (!nodes.node_count) return;
  if (assembly->failures >= MOST_FAILURES ||
      assembly->failures_in_a_row >= MOST_FAILURES_IN_A_ROW) {
    leave_out(assembly, &nodes, NULL);
    return;
  }
  ob_error *error = try_piece(assembly, draft);
  assembly->failures_in_a_row = error ? assembly->failures_in_a_row + 1 : 0;
  if (!error) return;
  assembly->failures++;
  if (!assembly->pieces->first_error)
    assembly->pieces->first_error =
        ob_error_log(ob_fail(error->code, "%s", error->message), error->log);
  // Ops that share variables can't be parted.
  if (nodes.node_count == 1 || assembly->comparison->has_state) {
    leave_out(assembly, &nodes, error);
    return;
  }
  ob_error_destroy(error);
  size_t half = nodes.node_count / 2;
  assemble(assembly, &(ob_draft){{nodes.nodes, half}});
  assemble(assembly, &(ob_draft){{nodes.nodes + half, nodes.node_count - half}});
}

// A tensor that no cut can give, such as a list or a 4-bit one, ties its readers to its source.
static const size_t *find_reaches(const ob_comparison *comparison, ob_arena *arena) {
  const ob_graph *graph = comparison->graph;
  size_t *reaches = OB_NEW(arena, size_t, graph->node_count);
  for (size_t n = 0; n < graph->node_count; n++) {
    reaches[n] = n;
    for (size_t i = 0; i < graph->nodes[n].input_count; i++) {
      int32_t tensor = graph->nodes[n].inputs[i];
      int32_t source = tensor == OB_ABSENT ? OB_ABSENT : comparison->producers[tensor];
      if (source != OB_ABSENT && !comparison->decoders[source] &&
          !ob_cut_can_give(&graph->tensors[tensor]))
        reaches[source] = n;
    }
  }
  return reaches;
}

static ob_unit next_piece(const ob_assembly *assembly, const ob_unit *rest, size_t most_ops) {
  if (assembly->comparison->has_state) return *rest;
  ob_unit piece = assembly->pieces->is_batched ? ob_batch_next(assembly->comparison, rest) : *rest;
  if (piece.node_count > most_ops) piece.node_count = most_ops;
  for (size_t i = 0; i < piece.node_count; i++) {
    size_t needed = assembly->reaches[piece.nodes[i]] + 1 - (size_t)piece.nodes[0];
    if (needed > piece.node_count && needed <= rest->node_count) piece.node_count = needed;
  }
  return piece;
}

static void assemble_span(ob_assembly *assembly, size_t first, size_t end) {
  ob_unit rest = {assembly->comparison->node_indices + first, end - first};
  size_t most_ops = rest.node_count / MOST_PIECES_FOR_THAT + 1;
  if (most_ops < MOST_OPS_IN_A_PIECE) most_ops = MOST_OPS_IN_A_PIECE;
  while (rest.node_count) {
    bool is_wary = assembly->pieces->is_batched || assembly->failures;
    ob_draft drafts[OB_MOST_DRAFTS];
    size_t count = 0;
    while (rest.node_count && count < (is_wary ? 1 : ob_drafts_at_once(assembly->side))) {
      ob_unit piece = next_piece(assembly, &rest, most_ops);
      drafts[count++] = (ob_draft){piece};
      rest = (ob_unit){rest.nodes + piece.node_count, rest.node_count - piece.node_count};
    }
    if (count > 1) ob_drafts_make(assembly->comparison, assembly->side, drafts, count);
    for (size_t i = 0; i < count; i++) {
      assemble(assembly, &drafts[i]);
      ob_draft_clear(&drafts[i]);
    }
  }
}

ob_array *ob_pieces_build(const ob_comparison *comparison, ob_side *side, const ob_unit *left_out,
                          ob_array *values, ob_arena *arena, ob_pieces *out_pieces) {
  const ob_graph *graph = comparison->graph;
  *out_pieces = (ob_pieces){OB_NEW(comparison->arena, ob_piece, graph->node_count + 1)};
  out_pieces->captured = OB_NEW(comparison->arena, bool, graph->tensor_count);
  out_pieces->included = OB_NEW(comparison->arena, bool, graph->node_count);
  for (size_t i = 0; i < graph->input_count; i++) out_pieces->captured[graph->inputs[i]] = true;
  out_pieces->side = side;
  out_pieces->size =
      ob_batch_size(comparison, &(ob_unit){comparison->node_indices, graph->node_count});
  out_pieces->is_batched = out_pieces->size > ob_batch_budget(comparison);
  out_pieces->is_rebuilt =
      !comparison->has_state && out_pieces->size > MOST_BATCHES_BUILT * ob_batch_budget(comparison);
  ob_assembly assembly = {comparison, side,  out_pieces,
                          values,     arena, find_reaches(comparison, arena)};
  size_t end = left_out->node_count ? (size_t)ob_unit_head(left_out) + 1 : graph->node_count;
  size_t first = end;
  for (size_t i = left_out->node_count; i-- > 0 && (size_t)left_out->nodes[i] + 1 == first;)
    first--;
  assemble_span(&assembly, 0, first);
  if (first < end)
    leave_out(&assembly, &(ob_unit){comparison->node_indices + first, end - first}, NULL);
  assemble_span(&assembly, end, graph->node_count);
  return assembly.any_ran ? assembly.values : NULL;
}

void ob_pieces_close(ob_pieces *pieces) {
  for (size_t i = 0; i < pieces->count; i++) {
    ob_cut_close(&pieces->items[i].cut);
    ob_error_destroy(pieces->items[i].error);
  }
  ob_error_destroy(pieces->first_error);
}

ob_array *ob_pieces_run(const ob_comparison *comparison, ob_pieces *pieces, ob_array *values,
                        ob_arena *arena) {
  for (ob_piece *piece = pieces->items; piece < pieces->items + pieces->count && !pieces->is_broken;
       piece++) {
    if (piece->is_left_out) {
      stand_in(comparison, &piece->nodes, values, arena);
      continue;
    }
    ob_error *error = NULL;
    if (pieces->is_rebuilt || is_outgrown(comparison, &piece->cut, values)) {
      ob_cut_close(&piece->cut);
      error =
          ob_cut_open(comparison, pieces->side, &piece->nodes, OB_CUT_EXPOSED, values, &piece->cut);
    }
    if (!error) error = run_cut(comparison, pieces, &piece->cut, values, arena);
    if (pieces->is_rebuilt) ob_cut_close(&piece->cut);
    pieces->is_broken = error != NULL;
    if (pieces->first_error)
      ob_error_destroy(error);
    else
      pieces->first_error = error;
  }
  return pieces->is_broken ? NULL : values;
}
