// Tensors that someone else captured: an .npz, or a folder of .npy or .pb files.
#pragma once

#include "graph/graph.h"

typedef struct ob_dump ob_dump;

// Matches the entries to the tensors of one graph. Fails if one has the wrong size or type.
OB_MUST_USE ob_error *ob_dump_open(const char *path, const ob_model *model, size_t graph,
                                   ob_dump **out_dump);
void ob_dump_close(ob_dump *dump); // accepts NULL

size_t ob_dump_sample_count(const ob_dump *dump);      // at least 1
bool ob_dump_has(const ob_dump *dump, int32_t tensor); // in every sample
const char *ob_dump_label(const ob_dump *dump, size_t sample, ob_arena *arena);

// Sets out_values[t], in the tensor's own type, for each tensor t that the dump has.
OB_MUST_USE ob_error *ob_dump_read(ob_dump *dump, size_t sample, ob_arena *arena,
                                   ob_array *out_values);

// For the report: how many entries matched, and which did not.
const char *ob_dump_describe(const ob_dump *dump, ob_arena *arena);
