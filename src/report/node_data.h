// A record of diff, quant or place as Model Explorer's node data (docs/neighbours.md).
#pragma once

#include <jansson.h>

#include "graph/graph.h"

// `graph` is the one that the record is about. The caller releases the result.
json_t *ob_node_data_json(const json_t *record, const ob_model *model, size_t graph);
