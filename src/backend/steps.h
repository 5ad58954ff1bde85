// The `node` and `kernel` fields of a runner's answers, matched to the model's nodes.
#pragma once

#include "backend/backend.h"

typedef struct ob_steps {
  struct ob_step *latest;
  size_t count, text_size;
} ob_steps;

// False if the field is malformed, or past the limits. `text` must last as long as the arena.
OB_MUST_USE bool ob_steps_add(ob_steps *steps, ob_arena *arena, const char *text);

// Sets `placed`. `graph` is the one that the session runs.
void ob_steps_place(const ob_steps *nodes, const ob_model *model, size_t graph, ob_arena *arena,
                    ob_session_info *info);

// Sets `kernels`. Their own placement stands in if `loaded` gave none, or left some of them out.
void ob_steps_count_kernels(const ob_steps *kernels, const ob_model *model, size_t graph,
                            ob_arena *arena, ob_session_info *info);
