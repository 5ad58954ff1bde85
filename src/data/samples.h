// The inputs of a run: the user's files, or generated values. Samples are read one at a time.
#pragma once

#include "graph/graph.h"

typedef struct ob_sample_options {
  const char *const *inputs; // each -i [NAME=]PATH
  size_t input_count;
  const char *const *shapes; // each --shape [NAME=]1x3x224x224
  size_t shape_count;
  size_t samples; // --samples: how many to generate, or to take from the files; 0 if not given
  uint64_t seed;
  const char *mean;         // --mean, one number or one per channel; or NULL
  const char *scale;        // --scale, likewise: real = (pixel - mean) * scale
  const char *channels;     // --channels rgb|bgr; or NULL
  bool keeps_stored_shapes; // for a backend that can't resize: a size that nobody gave stays 1
} ob_sample_options;

typedef struct ob_samples ob_samples;

// There is at least one sample. `model` must outlive the result.
OB_MUST_USE ob_error *ob_samples_open(const ob_model *model, size_t graph,
                                      const ob_sample_options *options, ob_samples **out_samples);
void ob_samples_close(ob_samples *samples); // accepts NULL

bool ob_samples_is_given(const ob_samples *samples, size_t input); // and not generated
size_t ob_samples_count(const ob_samples *samples);
const ob_shape *ob_samples_shapes(const ob_samples *samples); // per input; the same in all samples

// One array per input of the graph, of the input's own type. Any order; always the same values.
OB_MUST_USE ob_error *ob_samples_read(ob_samples *samples, size_t index, ob_arena *arena,
                                      ob_array *out_inputs);

// Generated inputs of the same shapes, for when a check needs one more sample than the user gave.
void ob_samples_invent(const ob_samples *samples, size_t index, ob_arena *arena,
                       ob_array *out_inputs);

const char *ob_samples_label(const ob_samples *samples, size_t index, ob_arena *arena); // "cat.jpg"

// For the report: where one input's values come from, and what was done to them.
const char *ob_samples_describe(const ob_samples *samples, size_t input, ob_arena *arena);
