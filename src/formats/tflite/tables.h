// Writes the tables of an edited graph, and the buffers and op codes that they refer to.
#pragma once

#include "formats/tflite/edit.h"
#include "formats/tflite/flat_writer.h"
#include "formats/tflite/schema.h"

typedef struct ob_tflite_tables {
  ob_flat_writer writer;
  ob_flat_list old_buffers, old_opcodes; // those that keep their indices
  const bool *drops_buffer;              // NULL, or by old buffer
  ob_buffer buffers, opcodes;            // the new ones so far
} ob_tflite_tables;

// Fills a graph's cells for its tensors, inputs, outputs and ops.
void ob_tflite_put_graph(ob_tflite_tables *tables, const ob_flat_cells *cells,
                         const ob_tflite_edit *edit);

uint32_t ob_tflite_add_buffer(ob_tflite_tables *tables, ob_bytes data); // gives its index

// Fills the model's cells for buffers and op codes. It comes last, and frees the lists.
void ob_tflite_put_shared(ob_tflite_tables *tables, const ob_flat_cells *cells);

bool ob_tflite_is_still_true(const ob_tflite_edit *edit, const char *metadata);
