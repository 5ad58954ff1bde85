// Polygraphy's JSON files of inputs and outputs, whose arrays are .npy files in base64.
#pragma once

#include "data/entries.h"
#include "graph/array.h"

bool ob_polygraphy_is(const char *path);

// Splits PATH#RUNNER, if PATH is Polygraphy's and no file has that whole name. Returns the runner,
// or NULL.
const char *ob_polygraphy_split_runner(char *path);

// Appends an entry for each array, as of an archive: "NAME", or "SAMPLE/NAME" if the file holds
// several samples. Their contents are put in `arena`.
OB_MUST_USE ob_error *ob_polygraphy_list(const ob_entry *file, ob_arena *arena, ob_buffer *entries);

// One array as Polygraphy writes it. The caller releases it.
struct json_t *ob_polygraphy_array(const ob_array *array);
