// Writes an .npz whose arrays grow a row at a time, in any order. Rows wait in a file without a
// name, so memory stays flat and nothing is left behind.
#pragma once

#include "graph/array.h"

typedef struct ob_npz_writer ob_npz_writer;
typedef struct ob_npz_member ob_npz_member; // lives as long as its writer

// The rows wait in the folder of `path`, which is not written yet.
OB_MUST_USE ob_error *ob_npz_begin(const char *path, ob_npz_writer **out_writer);
void ob_npz_end(ob_npz_writer *writer); // accepts NULL

// An array with a row per append. Rows of differing shapes are laid end to end instead, and
// NAME.shapes lists them. A stack without rows is left out.
ob_npz_member *ob_npz_stack(ob_npz_writer *writer, const char *name);
OB_MUST_USE ob_error *ob_npz_append(ob_npz_writer *writer, ob_npz_member *stack,
                                    const ob_array *row);

// An array as it is. Putting it into `*member` again replaces it; start that as NULL.
OB_MUST_USE ob_error *ob_npz_put(ob_npz_writer *writer, const char *name, const ob_array *array,
                                 ob_npz_member **member);

// Writes the archive whole or not at all, even on an interrupt. The writer can go on afterwards.
OB_MUST_USE ob_error *ob_npz_save(ob_npz_writer *writer);

// Lends `use` the archive so far, under a path that is gone once it returns.
typedef ob_error *ob_npz_use(const char *path, void *context);
OB_MUST_USE ob_error *ob_npz_lend(ob_npz_writer *writer, ob_npz_use *use, void *context);

// A type that NumPy lacks is stored as unsigned integers of its size.
ob_dtype ob_npz_stored_type(ob_dtype dtype);

ob_bytes ob_npy_header(const ob_array *array,
                       ob_arena *arena); // what precedes its bytes in an .npy
