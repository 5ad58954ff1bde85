// The ways in which two programs prepare one picture differently, and the search for the one that
// turns a given input into another.
#pragma once

#include "data/grid.h"
#include "graph/quant.h"

enum { OB_MAX_PREPARED_CHANNELS = 4 };

// An input in stored units, and how far its own rounding may have moved a value.
typedef struct ob_prepared {
  ob_array values;
  const ob_value_grid *grid; // or NULL
} ob_prepared;

// Applied in this order.
typedef struct ob_preparation {
  bool swaps_red_and_blue, mirrors, turns_over, transposes;
  int relays;          // 1: written with the channels at the other end; -1: the reverse
  double threshold;    // a value from here on moves by `above`, and any other by `below`:
  double below, above; // the other signedness
  size_t gain_count;   // 0, 1, or one for each channel
  double gains[OB_MAX_PREPARED_CHANNELS], offsets[OB_MAX_PREPARED_CHANNELS];
} ob_preparation;

// Whether it gives every value of `found`, but for quantisation. {0} changes nothing.
bool ob_preparation_gives(const ob_preparation *how, const ob_prepared *given,
                          const ob_prepared *found);

// The simplest one that does, if any.
bool ob_preparation_find(const ob_prepared *given, const ob_prepared *found,
                         ob_preparation *out_how);

// Sets the `index`th way to move a picture's values, from 0, which moves none. False if the shape
// doesn't allow that one.
enum { OB_PREPARED_GEOMETRIES = 48 };
bool ob_preparation_set_geometry(const ob_array *given, unsigned index, ob_preparation *how);

size_t ob_preparation_channels(const ob_array *given); // 1 unless it is a picture
ob_array ob_preparation_apply(const ob_preparation *how, const ob_array *given, ob_arena *arena);

// "red and blue swapped, and mirrored left to right"
const char *ob_preparation_text(const ob_preparation *how, const ob_shape *shape,
                                const ob_quant *quant, ob_arena *arena);
