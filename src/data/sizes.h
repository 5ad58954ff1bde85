// Sizes for the dynamic dimensions that the user has left open.
#pragma once

#include "data/feed.h"

// Fills in every open size: dimensions of one name are equal, a batch is 1, and others get `length`
// where the file has only a stand-in. Unless `is_for_all`, only the first input that needs a length
// gets it, and other unnamed dimensions are taken for batches. Returns whether `length` was used.
bool ob_sizes_fill(const ob_feed *feeds, size_t count, int64_t length, bool is_for_all,
                   ob_shape *out_shapes);

bool ob_sizes_are_colours(const ob_feed *feed, int axis);

// Whether each dynamic dimension of `feed` has the name of one of `leader`.
bool ob_sizes_follow(const ob_feed *feed, const ob_feed *leader);
