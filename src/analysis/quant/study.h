// What the steps of `quant` share. quant.c has their order.
#pragma once

#include "analysis/quant/causes.h"
#include "analysis/quant/labels.h"
#include "analysis/quant/quant.h"
#include "analysis/quant/region.h"
#include "analysis/quant/relaxed.h"

// The lowest and highest value of each slice along one axis.
typedef struct ob_slices {
  int axis;
  size_t count;
  float *low, *high;
  size_t values; // seen of each
} ob_slices;

enum { OB_SLICED_AXES = 2 };

// Sums over all samples.
typedef struct ob_layer_sums {
  ob_power whole;                  // against the float model's own run
  ob_power local;                  // against the float layer, on this layer's inputs
  double weights, activations;     // the two parts of the local noise
  double clipping;                 // the part of the latter that lies outside the range
  bool has_local;                  // the float layer ran on them
  bool is_unsplit;                 // the layer has no form without rounding
  double low, high, seen, clipped; // the float model's values
  ob_slices slices[OB_SLICED_AXES];
} ob_layer_sums;

// A tensor of the quantised model that has a partner in the float model, with the nodes that
// compute each from earlier such tensors. An input is a layer without nodes.
typedef struct ob_layer {
  int32_t tensor, partner;
  ob_turn turn; // from the partner's layout
  const char *aligned_by;
  ob_region region, float_region;
  const size_t *sources; // per input of `float_region`: the layer that stands in for it
  int32_t main_node;     // OB_ABSENT for an input
  ob_layer_sums sums;
} ob_layer;

// A tensor of each model, or an input or an output by its position.
typedef struct ob_pairing {
  int32_t tensor, partner;
  ob_turn turn;
} ob_pairing;

// A part of the results whose noise counts by its own size. Of each `period` values of the float
// tensor, it has `length` from `first` on; a period of 0 means all.
typedef struct ob_gauge {
  ob_pairing pair;
  size_t first, length, period;
} ob_gauge;

typedef struct ob_study {
  const ob_quant_options *options;
  ob_arena arena;   // the study's own
  ob_arena *report; // the record's
  ob_quant_record *record;
  ob_subject real, quantised;
  ob_relaxed relaxed;

  ob_samples *samples[OB_ROLES]; // the same files, read for each model; one may be NULL
  ob_pairing *inputs;            // positions, in the quantised model's order
  ob_shape *float_shapes;        // likewise
  ob_labels labels;

  ob_layer *layers;
  size_t layer_count;
  int32_t *layer_of; // per tensor of the quantised model, or OB_ABSENT
  ob_pairing *outputs;
  size_t output_count, predicting_output;
  ob_gauge *gauges; // first those of the scores, then those of the outputs themselves
  size_t score_count, gauge_count;
  ob_buffer findings;
  bool is_stranger;  // the same architecture, with unrelated weights
  bool is_retrained; // some weights differ by more than their rounding
  bool has_doubt;    // a loss was seen that generated inputs can't settle
  bool has_uncompared_outputs;
  bool has_resized_outputs; // on some sample, the two models give different numbers of values
} ob_study;

// Every tensor of both models on one sample.
typedef struct ob_runs {
  ob_array *real, *quantised;
} ob_runs;

// inputs.c
OB_MUST_USE ob_error *ob_study_open_inputs(ob_study *study);
OB_MUST_USE ob_error *ob_study_run(ob_study *study, size_t sample, ob_arena *arena,
                                   ob_runs *out_runs);
ob_samples *ob_study_samples(const ob_study *study);
OB_MUST_USE ob_error *ob_study_unrelated(const ob_study *study, ob_error *why);

// align.c: sets each layer's tensors and its own region.
OB_MUST_USE ob_error *ob_study_align(ob_study *study, const ob_runs *runs, size_t run_count);

// layers.c
void ob_study_plan_layers(ob_study *study);
int32_t ob_region_main_node(const ob_subject *subject, const ob_region *region);
void ob_study_record_layers(ob_study *study);
// The float layer on the quantised model's `values`, in its layout. `real` has the float model's
// values, which are changed meanwhile.
OB_MUST_USE ob_error *ob_layer_in_float(const ob_study *study, const ob_layer *layer,
                                        const ob_array *values, ob_array *real, ob_arena *arena,
                                        ob_array *out_reals);

// outputs.c
void ob_study_plan_outputs(ob_study *study, const ob_runs *runs);
void ob_study_gauge(const ob_study *study, const ob_array *real, const ob_array *quantised,
                    ob_power *powers);
double ob_gauges_noise(const ob_power *powers, size_t count); // their mean share of the signal

// predictions.c
OB_MUST_USE ob_error *ob_study_open_labels(ob_study *study, const ob_runs *runs);
void ob_study_predict(ob_study *study, size_t sample, const ob_runs *runs);

// measure.c
OB_MUST_USE ob_error *ob_study_measure(ob_study *study);

// islands.c
void ob_study_find_islands(ob_study *study);

// findings.c
ob_quant_finding *ob_study_add_finding(ob_study *study, ob_severity severity,
                                       const ob_cause *cause);
void ob_study_place_finding(ob_study *study, const ob_layer *layer, ob_finding *finding);
OB_PRINTF(2) void ob_study_note(ob_study *study, const char *format, ...);
void ob_study_conclude(ob_study *study);
