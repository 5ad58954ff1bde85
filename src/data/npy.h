// NumPy's .npy format, read one sample at a time. A raw file is the same without a header.
// ONNX's .pb tensors are read through the same calls.
#pragma once

#include "data/entries.h"
#include "graph/array.h"

// The most elements in one sample of an input, or in one dumped tensor.
#define OB_MAX_SAMPLE_ELEMENTS (INT64_C(1) << 28)

typedef struct ob_npy {
  const ob_entry *entry;
  ob_dtype dtype;
  ob_shape shape; // a stack may be past OB_MAX_ELEMENTS
  bool is_big_endian;
  bool is_fortran;
  uint64_t data_offset;
} ob_npy;

// Neighbouring samples of a stack in Fortran order, where each is spread over the whole file.
// Start it as {0}.
typedef struct ob_npy_window {
  const ob_entry *entry;
  size_t first, count;
  uint8_t *data;
} ob_npy_window;

// Checks the header, and that the data is all there.
OB_MUST_USE ob_error *ob_npy_open(ob_reader *reader, const ob_entry *entry, ob_npy *out_npy);
OB_MUST_USE ob_error *ob_npy_has_magic(ob_reader *reader, const ob_entry *entry, bool *out_has);

// Fills `out_data`, in row-major order, with one of `parts` equal parts: 1, or the first dimension.
OB_MUST_USE ob_error *ob_npy_read(ob_reader *reader, ob_npy_window *window, const ob_npy *npy,
                                  size_t part, size_t parts, void *out_data);
void ob_npy_window_clear(ob_npy_window *window);

OB_MUST_USE ob_error *ob_sample_shape_check(const ob_shape *shape);
OB_MUST_USE ob_error *ob_sample_count_check(size_t count); // a run keeps a record of each
