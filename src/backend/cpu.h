// The ways to keep ops off an accelerator or a delegate.
#pragma once

#include "backend/backend.h"

// The backend that runs what this one leaves, in the same installation and place. False if this one
// is the CPU's already, or is not a known runtime.
bool ob_backend_cpu_counterpart(ob_arena *arena, const ob_backend_spec *spec,
                                ob_backend_spec *out_spec);

// The option that leaves these nodes on the CPU. False if the runtime has none, or can't name them.
bool ob_backend_cpu_switch(ob_arena *arena, const ob_backend_spec *spec, const ob_graph *graph,
                           const bool *is_held, ob_backend_cure *out_option);
