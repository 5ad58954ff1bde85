// A live side's model with every tensor exposed: normally in one piece, or in as many as the
// budget of memory, or thousands of ops, take. Where a piece does not build or run it is halved,
// down to single ops. The pieces are run one after another.
#pragma once

#include "analysis/cut.h"

typedef struct ob_piece {
  ob_unit nodes;
  ob_cut cut;
  bool is_left_out; // the oracle stands in for it
  ob_error *error;  // why, unless that was known beforehand
} ob_piece;

typedef struct ob_pieces {
  ob_piece *items;
  size_t count;
  bool *captured; // per tensor
  bool *included; // per node: the side runs it
  ob_side *side;
  size_t size;           // of a sample's values, in bytes
  bool is_batched;       // that is past the budget (batches.h),
  bool is_rebuilt;       // and so far past it that only one piece is built at a time
  bool has_open_shapes;  // a piece is built again when the shapes that it reads change
  ob_error *first_error; // why a piece was halved, or a sample has no values
  bool is_broken;        // a piece has failed since
} ob_pieces;

// Builds the pieces by running them on `values`, which has the constants and one sample's inputs,
// and returns that run's values, or NULL if no op ran. `left_out` may have no nodes; of nodes with
// gaps between them, those after the last gap are left out.
ob_array *ob_pieces_build(const ob_comparison *comparison, ob_side *side, const ob_unit *left_out,
                          ob_array *values, ob_arena *arena, ob_pieces *out_pieces);
void ob_pieces_close(ob_pieces *pieces);

// NULL once a piece has failed.
ob_array *ob_pieces_run(const ob_comparison *comparison, ob_pieces *pieces, ob_array *values,
                        ob_arena *arena);
