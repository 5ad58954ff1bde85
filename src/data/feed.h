// The files that give one input its samples.
#pragma once

#include "data/image.h"
#include "data/npy.h"

// Start it as {0}, with `tensor`, `name` and `pattern` set.
typedef struct ob_feed {
  const ob_tensor *tensor;
  const char *name;
  ob_shape pattern;                   // -1 until --shape or the first file decides a dimension
  const char *shaped_by;              // what decided, or NULL
  bool lacks_rank;                    // the model states no shape, and nothing has decided one yet
  bool keeps_stored_shape;            // where an array allows it, since a backend can't resize
  const char *dim_names[OB_MAX_RANK]; // the model's, or NULL
  size_t samples;
  ob_buffer files;
  ob_tally sources; // the paths that the user named
  ob_tally ignored;
  size_t image_count;
  ob_image_layout layout;
  ob_image_plan image_plan; // set it before reading, if there are images
  unsigned treatments;
  size_t most_clipped; // in one of the samples read so far
  ob_reader reader;
  ob_npy_window window;
  ob_array last; // reading a sample twice must not rewind an archive
  size_t last_index;
} ob_feed;

// An .npy, a .pb, a raw file or an image. Checks its type and shape. `entry` must outlive the feed.
OB_MUST_USE ob_error *ob_feed_add(ob_feed *feed, const ob_entry *entry, ob_arena *arena);
OB_MUST_USE ob_error *ob_feed_needs_shape(const ob_feed *feed); // the error, if it lacks a rank
void ob_feed_clear(ob_feed *feed);

OB_MUST_USE ob_error *ob_feed_read(ob_feed *feed, size_t index, ob_arena *arena,
                                   ob_array *out_array);
const char *ob_feed_label(const ob_feed *feed, size_t index, ob_arena *arena);
void ob_feed_describe(const ob_feed *feed, ob_arena *arena, ob_buffer *text);
