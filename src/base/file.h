// Whole files in and out.
#pragma once

#include "base/memory.h"

// Maps a regular file read-only. An empty file gives size 0.
OB_MUST_USE ob_error *ob_file_map(const char *path, ob_bytes *out_bytes);
void ob_file_unmap(ob_bytes *bytes);

// Writes the file whole or not at all.
OB_MUST_USE ob_error *ob_file_write(const char *path, const void *data, size_t size);
OB_MUST_USE ob_error *ob_file_write_pieces(const char *path, const ob_bytes *pieces, size_t count);

bool ob_file_is_same(const char *a, const char *b);
