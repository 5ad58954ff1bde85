// Reads a trace (docs/traces.md): its manifest, and its arrays a row at a time.
#pragma once

#include <jansson.h>

#include "graph/graph.h"

enum { OB_TRACE_FORMAT = 1 };
#define OB_TRACE_MANIFEST "opblame_trace"

typedef struct ob_trace ob_trace;
typedef struct ob_trace_stack ob_trace_stack; // lives as long as its trace

// Whether the path is an archive with a manifest, whatever its extension.
bool ob_trace_is(const char *path);

// Refuses a newer format. The file may be removed once it is open. Errors call it `name`.
OB_MUST_USE ob_error *ob_trace_open(const char *path, const char *name, ob_trace **out_trace);
void ob_trace_close(ob_trace *trace); // accepts NULL

json_t *ob_trace_manifest(const ob_trace *trace); // an object, borrowed
OB_MUST_USE OB_NONNULL OB_PRINTF(2) ob_error *ob_trace_damaged(const ob_trace *trace,
                                                               const char *format, ...);

bool ob_trace_has(const ob_trace *trace, const char *array);

// Fails unless the array is there, holds this type, and has at least `rows` rows.
OB_MUST_USE ob_error *ob_trace_find(ob_trace *trace, const char *array, ob_dtype dtype, size_t rows,
                                    ob_trace_stack **out_stack);
const ob_shape *ob_trace_shape(const ob_trace_stack *stack, size_t row);
OB_MUST_USE ob_error *ob_trace_read(ob_trace *trace, const ob_trace_stack *stack, size_t row,
                                    ob_arena *arena, ob_array *out_array);

// The manifest's "model" for a graph of this model. The caller releases it.
json_t *ob_trace_describe_model(const ob_model *model, size_t graph, const char *path);

// Refuses a trace of another model, or of another of its graphs.
OB_MUST_USE ob_error *ob_trace_check_model(const ob_trace *trace, const ob_model *model,
                                           size_t graph);

// How a manifest names a tensor: by its index, or by its name where the format has no indices.
json_t *ob_trace_tensor_id(const ob_model *model, size_t graph, int32_t tensor);

// The SHA-256 of the pieces, end to end, in hex. The caller releases it.
json_t *ob_trace_digest(const ob_bytes *pieces, size_t count);
