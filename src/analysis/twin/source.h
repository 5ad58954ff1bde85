// The twin: the other file of the network, and how the model's inputs are handed to it.
#pragma once

#include "analysis/comparison.h"
#include "analysis/twin/likeness.h"
#include "backend/torch.h"

// Where one input of the twin comes from.
typedef struct ob_inlet {
  size_t input; // of the model
  ob_reorder reorder;
  ob_shape shape;
} ob_inlet;

typedef struct ob_twin {
  const char *label;
  ob_torch *torch; // a module has these,
  ob_torch_info info;
  ob_model *model; // and a model file these. The oracle runs it, so no kernel's defect comes in
  size_t graph;
  const char *gap; // why the oracle could not run all of it, or NULL

  const ob_float_format *precision; // the shortest float format of either file; NULL: float32
  bool is_quantised;                // either file
  const ob_inlet *feed;             // per input of the twin
} ob_twin;

// `other` is a model's path, or NULL for the module that `module` names. Close it in any case.
OB_MUST_USE ob_error *ob_twin_open(const ob_comparison *comparison, const char *other,
                                   const char *module, ob_twin *out_twin);
void ob_twin_close(ob_twin *twin);

// The ways in which the inputs could fit, the most likely first. There is at least one.
OB_MUST_USE ob_error *ob_twin_feeds(const ob_comparison *comparison, const ob_twin *twin,
                                    const ob_inlet ***out_feeds, size_t *out_count);

// In the sample's arena.
ob_array *ob_twin_inputs(const ob_comparison *comparison, const ob_twin *twin, ob_sample *sample);

// Each run of a model file starts from its initial state.
OB_MUST_USE ob_error *ob_twin_run(const ob_comparison *comparison, ob_twin *twin, ob_sample *sample,
                                  ob_arena *arena, ob_layers *out_layers);

// What users call an input or output: its name in the signature, or else the tensor's.
const char *ob_port_name(const ob_model *model, size_t graph, int32_t tensor);

// Whether two names are one, but for what converters add: "serving_default_x:0" is "x".
bool ob_port_names_agree(const char *a, const char *b);
