// Finds which tensor of a model each layer of another run is, and how to read its values as that
// tensor's. Layers are named arrays from anywhere: a vendor's files, or another framework's hooks.
//
// The graph is walked in order, and each tensor is recomputed from the layers matched before it, so
// a faulty layer spoils no later match.
#pragma once

#include "graph/graph.h"

typedef enum ob_content {
  OB_CONTENT_TYPED,    // values of `dtype`
  OB_CONTENT_SIGNLESS, // integers as wide as `dtype`, which may be signed or not
  OB_CONTENT_BYTES,    // of an unknown type; `dtype` is uint8
} ob_content;

// How a layer's axes lie, compared with its tensor's.
typedef enum ob_layout {
  OB_LAYOUT_SAME,
  OB_LAYOUT_CHANNELS_LAST,  // the tensor's second axis comes last: NHWC for NCHW
  OB_LAYOUT_CHANNELS_FIRST, // its last axis comes second
  OB_LAYOUTS,
} ob_layout;

// What the user says of a layer (mapping.h).
typedef struct ob_directive {
  bool is_given;
  int32_t tensor; // OB_ABSENT: ignore the layer
  bool has_layout, has_sign, is_signed;
  ob_layout layout;
  double step, zero_point; // the step is 0 if it is not given
} ob_directive;

// Start it as {0}; only `label`, `dtype` and `shape` are needed.
typedef struct ob_dumped {
  const char *label; // unique; for messages and mapping files
  const char *alias; // a shorter one, or NULL
  const char *name;  // of the tensor or the op that it claims to be, or NULL
  const char *stem;  // a name that it may have been derived from: only a hint. Or NULL
  bool has_tensor;   // it states its tensor's index, which is then not doubted
  int32_t tensor;
  bool may_be_input;
  ob_content content;
  ob_dtype dtype;
  ob_shape shape;
  bool is_flat;        // the shape is only a count
  const char *problem; // why it has no usable values. With a shape of rank 0 it is missing
  double text_error, text_relative_error; // as in grid.h
  ob_directive directive;
} ob_dumped;

// tensor's stored value = (layer's value - zero) * gain
typedef struct ob_reading {
  ob_dtype dtype; // of the layer's values
  ob_layout layout;
  double gain, zero;
  bool is_fitted; // the layer has bare integers for a float tensor, and the gain is their step
} ob_reading;

typedef enum ob_fate {
  OB_MATCHED_BY_MAP,
  OB_MATCHED_BY_NAME,
  OB_MATCHED_AS_FUSED, // it has the name of an earlier op of a fused layer
  OB_MATCHED_BY_VALUES,
  OB_MATCHED_BY_ORDER, // its values are off, but its place and shape or the later layers tell
  OB_UNUSED_IGNORED,   // by the user, or as a constant
  OB_UNUSED_COPY,      // of a matched layer
  OB_UNUSED_INSERTED,  // like no tensor
  OB_GAP_AMBIGUOUS,    // with a gap, a run can't pass
  OB_GAP_MISMATCH,
  OB_GAP_MISSING,
} ob_fate;

extern const char *const ob_fate_names[], *const ob_layout_names[];

static inline bool ob_fate_is_match(ob_fate outcome) {
  return outcome <= OB_MATCHED_BY_ORDER;
}

static inline bool ob_fate_is_gap(ob_fate outcome) {
  return outcome >= OB_GAP_AMBIGUOUS;
}

typedef struct ob_placing {
  ob_fate outcome;
  int32_t tensor;     // that it is, copies or should have been; or OB_ABSENT
  const char *remark; // why it is a gap, or what later layers changed in its reading; or NULL
  ob_shape shape;     // matches: the tensor's
  ob_reading reading;
  double misfit; // its distance from the recomputed tensor, over that one's spread; NAN if unknown
} ob_placing;

typedef struct ob_align_request {
  const ob_model *model;
  size_t graph;
  const ob_dumped *layers;
  size_t layer_count;
  size_t sample_count;
  bool is_ordered;     // the layers are in the order in which they ran
  bool has_one_layout; // all pictures lie alike, so one that doesn't is wrong
  bool is_literal;     // types and layouts are the model's own

  // A layer's values on one sample. Any numeric type will do for typed content.
  ob_error *(*load)(void *context, size_t layer, size_t sample, ob_arena *arena, ob_array *out);
  // One array per input of the graph, with NULL data where it is not known. It may be NULL itself.
  // Where a layer holds an input, that layer's values are used.
  ob_error *(*inputs)(void *context, size_t sample, ob_arena *arena, ob_array *out_inputs);
  void *context;
} ob_align_request;

// Gives a placing for each layer. Without the inputs, only names can be matched.
OB_MUST_USE ob_error *ob_align(const ob_align_request *request, ob_arena *arena,
                               ob_placing **out_placings);

// A matched layer's values as its tensor's. Fails if an integer tensor can't hold them.
OB_MUST_USE ob_error *ob_placing_read(const ob_placing *placing, const ob_dumped *layer,
                                      const ob_array *loaded, ob_dtype dtype, ob_arena *arena,
                                      ob_array *out_values);
