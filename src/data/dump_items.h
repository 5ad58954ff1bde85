// The arrays of a dump, once dump.c has matched them to tensors: their types, shapes and values.
#pragma once

#include "data/dump.h"
#include "data/inner_shapes.h"
#include "data/names.h"
#include "data/npy.h"
#include "data/vendor/recording.h"

// An array in the dump.
typedef struct ob_dump_item {
  const ob_entry *entry;
  const char *path;   // its keys from below the dump, joined by '/'
  const char *prefix; // the part of the path that names its sample
  ob_match match;
  int32_t tensor;
  ob_npy npy;
  ob_shape shape; // of one sample
} ob_dump_item;

// The items with one prefix: one sample, or stacks of several.
typedef struct ob_dump_group {
  ob_dump_item *items;
  size_t item_count;
  size_t first, samples;
} ob_dump_group;

struct ob_dump {
  const ob_model *model;
  size_t graph_index;
  const ob_graph *graph;
  ob_arena arena;
  const ob_names *names;
  ob_inner_shapes inner; // for the inputs of some sample
  ob_entry root;
  ob_buffer found; // items
  ob_dump_group *groups;
  size_t group_count, samples;
  size_t *presence; // per tensor, the groups that have it
  ob_tally unmatched;
  bool has_constants; // they are not used, since the model has its own
  ob_reader reader;
  ob_npy_window *windows; // per tensor
  bool needs_alignment;   // names, types or shapes are not the model's

  ob_detection detection;
  ob_recording *recording; // if it is not NULL, it stands in for the items
  ob_value_grid **grids;   // per tensor, once they are found
};

static inline const char *ob_dump_name(const ob_dump *dump, int32_t tensor, ob_arena *arena) {
  return ob_names_call(dump->model, dump->graph_index, tensor, arena);
}

// Matches arrays by their names alone (dump_names.c).
OB_MUST_USE ob_error *ob_dump_match_names(ob_dump *dump);
const char *ob_dump_describe_names(const ob_dump *dump, ob_arena *arena);

// Opens a group's items, and sets their shapes and its number of samples. `is_doubtful` is scratch
// space: a false for each tensor.
OB_MUST_USE ob_error *ob_dump_fit_group(ob_dump *dump, ob_dump_group *into, bool *is_doubtful);

// `out_value` has the tensor's type, the entry's shape, and room.
OB_MUST_USE ob_error *ob_dump_read_item(ob_dump *dump, const ob_dump_group *holder,
                                        const ob_dump_item *entry, size_t sample, ob_arena *scratch,
                                        ob_array *out_value);
