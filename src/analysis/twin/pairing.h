// A comparison of two files in progress.
#pragma once

#include "analysis/twin/regions.h"
#include "data/trace_writer.h"

// Which of the twin's outputs is one of the model's.
typedef struct ob_outlet {
  size_t result; // or SIZE_MAX
  ob_view view;
  double distance; // the largest over the judged samples, with both files run from their inputs
} ob_outlet;

typedef struct ob_pairing {
  ob_comparison comparison; // of the target's outputs with the twin's; it judges nothing itself
  ob_twin twin;
  ob_regions regions;
  ob_twin_record *record;
  ob_outlet *outlets;        // per output of the model
  const char *spare_results; // the names of the twin's outputs that the model lacks, or NULL
  const char *crossed_name;  // of an output that the twin has too, for other values; or NULL

  bool is_strict; // pairs need a smaller distance than usual

  // For a model file on a runtime.
  ob_backend_spec ref;
  ob_session *session;
  const char *scratch;
  ob_npz_writer *inputs; // as the twin takes them
  ob_npz_member **stacks;
} ob_pairing;

// Notes how the outputs and layers are aligned on this sample.
void ob_pairing_note_outputs(ob_pairing *pairing, const ob_walk *walk);
void ob_pairing_note_layers(ob_pairing *pairing, const ob_walk *walk);

// Adds what was found to the record of the target's own diff, and gives the verdict on both.
// `ref` is the record of the twin's diff on its runtime, or NULL.
void ob_pairing_conclude(ob_pairing *pairing, const ob_record *ref, ob_record *record);
