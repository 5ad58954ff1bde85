// Changing where the window of a convolution or a pool lies, and what it finds past the border.
#pragma once

#include "analysis/defects/sums.h"

typedef enum ob_border_kind {
  OB_BORDER_USUAL, // zeros for a convolution; a pool leaves these cells out
  OB_BORDER_VALUE,
  OB_BORDER_EDGE,      // aaa|abc
  OB_BORDER_REFLECT,   // cb|abc
  OB_BORDER_SYMMETRIC, // ba|abc
  OB_BORDER_WRAP,      // bc|abc
} ob_border_kind;

typedef struct ob_border {
  ob_border_kind kind;
  double value; // as stored
} ob_border;

// Makes an axis read `count` positions from `start` on, which may lie outside it.
void ob_axis_extend(ob_axis_map *axis, int64_t start, int64_t count, ob_border_kind border,
                    ob_arena *arena);

// How far the windows reach past the end of the input; negative if they leave some of it unread.
int64_t ob_window_overhang(const ob_window_axis *axis);

bool ob_site_has_padding(const ob_site *site);

// Rewrites the op as one without padding, on an input that is padded and cropped so that the
// windows lie as `window` says. Only a pool's window may change its size.
bool ob_site_set_window(ob_site *site, const ob_window *window, ob_border border);

// The same, with the op's own window.
bool ob_site_pad_explicitly(ob_site *site, ob_border border);
