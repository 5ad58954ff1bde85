// Finds tensors by the names that users and their tools give them.
#pragma once

#include "graph/graph.h"

typedef struct ob_names ob_names;

typedef struct ob_match {
  int32_t named;    // by its name, else its signature name, else either one flattened; or OB_ABSENT
  int32_t rival;    // another that the name fits as well, or OB_ABSENT
  int32_t numbered; // by the model's index prefix and its index, or OB_ABSENT
} ob_match;

// Over these tensors of the graph. It lives in the arena.
const ob_names *ob_names_create(const ob_model *model, size_t graph, const int32_t *tensors,
                                size_t count, ob_arena *arena);

// Over all tensors, and an op's own name stands for its first result where no tensor has it.
const ob_names *ob_names_of_layers(const ob_model *model, size_t graph, ob_arena *arena);

// A file's name may have been flattened, so there "a_b" has "a/b" as a rival.
ob_match ob_names_find(const ob_names *names, const char *text, bool is_file_name);

// A name that finds the tensor, for messages.
const char *ob_names_call(const ob_model *model, size_t graph, int32_t tensor, ob_arena *arena);
