// Tensors that someone else captured: an .npz, a folder of .npy or .pb files, or a vendor's dump.
#pragma once

#include "data/align/align.h"
#include "data/grid.h"
#include "data/samples.h"

typedef struct ob_dump ob_dump;

typedef struct ob_dump_options {
  const char *map, *format; // the user's map= and format=, or NULL
  ob_samples *samples;      // the user's inputs, or NULL. Alignment needs them if the dump has none
} ob_dump_options;

// Matches the entries to the tensors of one graph. Fails if one has the wrong size or type.
OB_MUST_USE ob_error *ob_dump_open(const char *path, const ob_model *model, size_t graph,
                                   const ob_dump_options *options, ob_dump **out_dump);
void ob_dump_close(ob_dump *dump); // accepts NULL

size_t ob_dump_sample_count(const ob_dump *dump);      // at least 1
bool ob_dump_has(const ob_dump *dump, int32_t tensor); // in every sample
const char *ob_dump_label(const ob_dump *dump, size_t sample, ob_arena *arena);

// Sets out_values[t], in the tensor's own type and layout, for each tensor t that the dump has.
OB_MUST_USE ob_error *ob_dump_read(ob_dump *dump, size_t sample, ob_arena *arena,
                                   ob_array *out_values);

OB_MUST_USE ob_error *ob_dump_read_tensor(ob_dump *dump, size_t sample, int32_t tensor,
                                          ob_arena *arena, ob_array *out_values);

// The grid that a float tensor's values lie on, over all samples, and how text has rounded them.
// For a tensor that the dump has. The dump owns the result, and finds it on the first call.
OB_MUST_USE ob_error *ob_dump_grid(ob_dump *dump, int32_t tensor, const ob_value_grid **out_grid);

// What became of each layer of a dump that had to be aligned.
typedef struct ob_alignment {
  const char *format, *title;
  const char *note; // what the reader chose or left out, or NULL
  const ob_dumped *layers;
  const ob_placing *placings;
  size_t count;
} ob_alignment;

const ob_alignment *ob_dump_alignment(const ob_dump *dump); // NULL if names and shapes were enough

// For the report: how many entries matched, and which did not.
const char *ob_dump_describe(const ob_dump *dump, ob_arena *arena);
