// A candidate: some of the model's nodes, with other shapes and values. It has the indices of the
// user's model, which the oracle can run as it is, and becomes a file only to be tried.
#pragma once

#include "analysis/comparison.h"
#include "formats/edit.h"

// Where a tensor's values, or its scales, come from.
typedef enum ob_source { OB_FROM_ORIGINAL, OB_FROM_ROUNDING, OB_FROM_NOISE } ob_source;

// What a case keeps of its surroundings, because a runtime may go by it.
typedef struct ob_context {
  bool gives_shared;  // a result that other ops read too is an output
  bool keeps_dynamic; // dimensions that the file leaves open stay so
  bool keeps_names;   // and metadata
} ob_context;

typedef struct ob_sketch {
  const ob_comparison *origin;
  bool *members; // per node
  ob_context context;
  bool keeps_unread; // a result that the model leaves unread stays so
  ob_node *nodes;
  ob_tensor *tensors; // with their real shapes
  ob_source *sources, *scale_sources;
  ob_array **samples; // each has a value per tensor, of which only the inputs' count
  size_t sample_count;

  // Set by ob_sketch_wire.
  bool *is_used, *is_made; // per tensor, by a member
  int32_t *inputs, *outputs;
  size_t input_count, output_count, member_count;

  ob_model model; // a view with these nodes and tensors
  ob_arena arena;
  struct ob_sketch *parent; // has the values that it shares
  size_t absorbed;          // so many of its nearest ancestors go with it
} ob_sketch;

// Has no members yet. `samples` must outlive it.
ob_sketch *ob_sketch_create(const ob_comparison *origin, ob_array **samples, size_t sample_count);
ob_sketch *ob_sketch_fork(ob_sketch *parent);
void ob_sketch_destroy(ob_sketch *sketch); // with the ancestors that it has absorbed; accepts NULL

// After a change of members: adds those that give what can't be fed, drops those whose constants
// nothing reads, and finds the inputs and outputs.
void ob_sketch_wire(ob_sketch *sketch);

// Whether the tensor is a constant or an input, so that its values can be chosen.
bool ob_sketch_has_values(const ob_sketch *sketch, size_t tensor);

// Whether it is a constant that was one number in the model too, such as an exponent.
bool ob_sketch_is_number(const ob_sketch *sketch, size_t tensor);

// A constant has one array, and an input has one per sample.
size_t ob_sketch_array_count(const ob_sketch *sketch, size_t tensor);
ob_array ob_sketch_array(const ob_sketch *sketch, size_t tensor, size_t sample);
void ob_sketch_set_array(ob_sketch *sketch, size_t tensor, size_t sample, ob_array array);

// Sets the shapes of the members' results. Returns the first member that the oracle can't compute,
// or OB_ABSENT.
int32_t ob_sketch_infer(ob_sketch *sketch);

// The elements of all its tensors, in one sample.
size_t ob_sketch_weight(const ob_sketch *sketch);

OB_MUST_USE ob_error *ob_sketch_build(const ob_sketch *sketch, ob_model **out_model);

// Whether the tensor's values decide the shapes of the node's results.
bool ob_node_is_shaped_by(const ob_node *node, int32_t tensor);
