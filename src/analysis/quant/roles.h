// What a node does, as far as quantisation cares.
#pragma once

#include "graph/graph.h"

bool ob_kind_is(const ob_node *node, const char *kind);

bool ob_kind_encodes(const ob_node *node); // real values to stored ones, by fixed parameters
bool ob_kind_decodes(const ob_node *node);
bool ob_kind_converts(const ob_node *node); // either of them, on the fly too, or a cast
bool ob_kind_reshapes(const ob_node *node); // keeps every value in its place
bool ob_kind_moves(const ob_node *node);    // only copies or selects values
bool ob_kind_clamps(const ob_node *node);
bool ob_kind_is_affine(const ob_node *node); // adds or multiplies element by element
bool ob_kind_is_weighted(const ob_node *node);

// The axis of a node's weights that counts its output channels, or -1 if that is not known.
int ob_weights_axis(const ob_node *node, int rank);
