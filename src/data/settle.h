// Settles the shapes and domains of a run's inputs, by trying them in the oracle. For samples.c.
#pragma once

#include "data/feed.h"

struct ob_samples {
  const ob_model *model;
  size_t graph;
  size_t input_count;
  ob_arena arena;
  ob_feed *feeds; // one with no samples stands for a generated input
  ob_shape *shapes;
  ob_domain *domains;
  uint64_t seed;
  size_t count;
  uint64_t space;  // if not 0, the number of all possible samples, which are taken in turn
  uint64_t stride; // through that space
};

// Fills `shapes` and `domains` from `feeds`. Unless `may_grow`, a size that nobody gave stays 1.
OB_MUST_USE ob_error *ob_samples_settle(ob_samples *samples, bool may_grow);
