// What can be told from a model about whether a binding will run it, without spending a build.
#pragma once

#include "backend/backend.h"

// Completes "CompiledModel ...", or is NULL. It errs towards an obstacle: that only costs the
// start of a slower binding.
const char *ob_compiled_model_obstacle(const ob_model *model, const ob_session_options *options);

// OpenVINO keeps only one of the outputs that share a name.
const char *ob_openvino_refusal(const ob_graph *graph);
