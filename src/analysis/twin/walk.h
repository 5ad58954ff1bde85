// One sample's alignment: the oracle runs the model, and its tensors are paired with the twin's
// layers by their values. Where the two part, it goes on from the twin's values (resume.c).
#pragma once

#include "analysis/twin/source.h"
#include "analysis/twin/traits.h"

// A layer, as a tensor would hold it.
typedef struct ob_view {
  int32_t layer; // or OB_ABSENT
  ob_reorder reorder;
  ob_shape shape;
} ob_view;

typedef struct ob_pair {
  ob_view view;
  double distance; // of the tensor as the oracle computed it
  bool is_adopted; // it was further off than the tolerance, and its readers get the twin's values
  ob_view onward;  // the twin has further layers here: the one that the tensor's readers expect
} ob_pair;

typedef struct ob_walk {
  const ob_comparison *comparison;
  const ob_twin *twin;
  const ob_graph *graph;
  const ob_origin *origins;
  double tolerance; // the distance up to which a tensor is a layer
  ob_machine *machine;
  ob_arena arena, *node_arenas;

  // Per tensor.
  ob_array *computed;
  ob_digest *digests; // of `computed`
  ob_array *values;   // what its readers get
  ob_pair *pairs;
  ob_array *unaided; // per output: from the inputs alone

  // Per layer.
  ob_layers layers;
  ob_digest *layer_digests;
  int32_t *originals; // the first layer with the same values, in whatever order
  bool *is_claimed;   // of an original: some tensor is paired with it
} ob_walk;

double ob_walk_tolerance(const ob_float_format *precision); // NULL is float32

void ob_walk_begin(ob_walk *walk, const ob_comparison *comparison, const ob_twin *twin,
                   ob_sample *sample);
void ob_walk_end(ob_walk *walk);

// Pairs the tensors that are within the tolerance of a layer. It can be called again with other
// layers, until ob_walk_resume.
void ob_walk_match(ob_walk *walk, const ob_layers *layers);

// Finds the layers of the tensors that are further off, and of all that follow them.
void ob_walk_resume(ob_walk *walk);

// The rest is for resume.c and regions.c.

// Runs on from a tensor whose pair has been set to be adopted, or given an onward layer.
void ob_walk_adopt(ob_walk *walk, int32_t tensor);
void ob_walk_count_claims(ob_walk *walk);

// The nearest layer within the tolerance; OB_ABSENT if there is none.
ob_pair ob_walk_find(const ob_walk *walk, int32_t tensor, const ob_digest *digest);

ob_array ob_walk_view(const ob_walk *walk, int32_t tensor, const ob_view *view, ob_arena *arena);
ob_digest ob_walk_digest(const ob_walk *walk, int32_t tensor, const ob_array *value,
                         ob_arena *arena);

// The first of the twin's outputs that has a layer's values, or SIZE_MAX.
size_t ob_walk_result_of(const ob_walk *walk, int32_t layer);

// Per layer: a paired layer is it, or follows from it.
bool *ob_walk_explained_layers(const ob_walk *walk, ob_arena *arena);

static inline bool ob_walk_is_paired(const ob_walk *walk, int32_t tensor) {
  return walk->pairs[tensor].view.layer != OB_ABSENT;
}

static inline bool ob_walk_is_claimed(const ob_walk *walk, int32_t layer) {
  return walk->is_claimed[walk->originals[layer]];
}

// The layer that a paired tensor's readers get.
static inline const ob_view *ob_pair_passed_on(const ob_pair *pair) {
  return pair->onward.layer != OB_ABSENT ? &pair->onward : &pair->view;
}
