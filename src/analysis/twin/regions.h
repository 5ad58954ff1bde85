// Judges each region between aligned tensors, on the twin's own values of its inputs. So a region
// that only inherits a difference agrees.
#pragma once

#include "analysis/twin/walk.h"
#include "report/twin.h"

// What the samples have shown at one tensor. Its strings are in the record's arena.
typedef struct ob_parting {
  size_t samples; // on which the region that ends here differs. The rest is from the first of them
  ob_unit unit;
  const char *layer;  // the twin's
  const char *layers; // all that the twin has in the region, with their kinds
  bool has_wrong_shape;
  bool has_no_layer; // the twin has nothing in the region
  ob_error_shape error;
  ob_diagnosis by_channel; // see channels.h
  ob_exhibits exhibits;

  // The twin has further layers here, before what reads the tensor.
  const char *extra_layer, *extra_layers;
} ob_parting;

typedef struct ob_regions {
  ob_parting **partings;  // per tensor, or NULL
  ob_twin_op_record *ops; // the most telling over the samples
  const char *doubt;      // why the first aligned region that could not be judged was not, or NULL
  bool *is_doubted;       // per node: it lies in such a region
  bool has_agreement;     // some heavy op agrees
  size_t parted_samples;
} ob_regions;

void ob_regions_begin(ob_regions *regions, const ob_comparison *comparison);
void ob_regions_end(ob_regions *regions, const ob_comparison *comparison);

// Adds a sample. A pair that turns out to be a mere resemblance is taken out of the walk.
void ob_regions_judge(ob_regions *regions, ob_walk *walk, size_t sample);

// The most heavy ops in one region that differs.
size_t ob_regions_widest_parting(const ob_regions *regions, const ob_graph *graph);
