// A live side's model with every tensor exposed: normally in one piece. Where a piece does not
// build or run it is halved, down to single ops, and the pieces are run one after another.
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
  bool *captured;        // per tensor
  bool *included;        // per node: the side runs it
  ob_error *first_error; // why there is more than one piece, or a sample has no values
  bool is_broken;        // a piece has failed since
} ob_pieces;

// Builds the pieces by running them on `values`, which has the constants and one sample's inputs,
// and returns that run's values, or NULL if no op ran. `left_out` may have no nodes.
ob_array *ob_pieces_build(const ob_comparison *comparison, ob_side *side, const ob_unit *left_out,
                          ob_array *values, ob_arena *arena, ob_pieces *out_pieces);
void ob_pieces_close(ob_pieces *pieces);

// NULL once a piece has failed.
ob_array *ob_pieces_run(const ob_comparison *comparison, ob_pieces *pieces, ob_array *values,
                        ob_arena *arena);
