// One of the two models, ready to be run in the oracle, whole or in part.
#pragma once

#include "analysis/quant/reals.h"
#include "oracle/machine.h"

// How much of a model is quantised, from least to most.
typedef enum ob_scheme {
  OB_SCHEME_FLOAT,
  OB_SCHEME_HALF,
  OB_SCHEME_WEIGHTS,
  OB_SCHEME_INTEGER,
} ob_scheme;

typedef struct ob_subject {
  const char *path;
  const ob_model *model;
  size_t graph_index;
  const ob_graph *graph;
  ob_machine *machine; // never run itself: its forks start from the first state
  ob_scheme scheme;
  bool has_variables;
  bool *is_constant_node;
  double *costs; // per node: about how many operations it takes, after ob_subject_measure

  // Per tensor.
  const int32_t *producers;
  int32_t *sole_readers; // OB_ABSENT if there are none or several, or it is an output
  int32_t *first_readers, *last_readers; // OB_ABSENT if there are none
  bool *is_constant, *is_output;
  ob_array *start;  // before a run: constants, what follows from them, and the first state
  ob_quant *quants; // of varying tensors, wherever the file states it

  bool *node_marks, *tensor_marks; // for ob_region_behind; false between its calls
} ob_subject;

// Close it whether or not this fails.
OB_MUST_USE ob_error *ob_subject_prepare(ob_subject *subject, const char *path,
                                         const ob_model *model, size_t graph, ob_arena *arena);
void ob_subject_close(ob_subject *subject); // accepts {0}
void ob_subject_measure(ob_subject *subject, const ob_array *values, ob_arena *arena);

// Every tensor's value, from the first state, with the arithmetic of the format's own runtime.
OB_MUST_USE ob_error *ob_subject_run(const ob_subject *subject, const ob_array *inputs,
                                     ob_arena *arena, ob_array **out_values);
ob_array *ob_subject_copy_values(const ob_subject *subject, const ob_array *values,
                                 ob_arena *arena);

// One node, from the first state: as its runtime computes it, or as it is defined.
OB_MUST_USE ob_error *ob_subject_step(const ob_subject *subject, ob_machine *machine, int32_t node,
                                      bool is_as_defined, ob_array *values, ob_arena *arena);

// Whether a tensor changes from sample to sample, and is neither absent nor state.
bool ob_subject_varies(const ob_subject *subject, int32_t tensor);
bool ob_subject_is_real(const ob_subject *subject, int32_t tensor); // a float, or quantised

// The node that computes a tensor, unless it can't be run again alone. Otherwise OB_ABSENT.
int32_t ob_subject_source(const ob_subject *subject, int32_t tensor);

// The same before any change of shape, or NULL.
const ob_node *ob_subject_origin(const ob_subject *subject, int32_t tensor);

// The values that a tensor can hold; false unless it has one scale.
bool ob_subject_grid(const ob_subject *subject, int32_t tensor, ob_grid *out_grid);

ob_array ob_subject_reals(const ob_subject *subject, const ob_array *values, int32_t tensor,
                          ob_arena *arena);
const char *ob_subject_name(const ob_subject *subject, int32_t tensor, ob_arena *arena);
