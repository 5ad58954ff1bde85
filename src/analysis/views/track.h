// One side's way through the network: a station for each result that it shows.
#pragma once

#include "analysis/unit.h"
#include "analysis/views/plate.h"
#include "analysis/views/views.h"

// Bytes of pictures in a page, apart from the samples'.
enum { OB_PICTURE_BYTES = 2400000 };

typedef struct ob_station {
  int32_t op; // the main one of `unit`
  ob_unit unit;
  int32_t tensor;
  ob_status status;
  bool is_real;           // the plates have real values, even if the tensor is quantised
  ob_plate local;         // against the unit's right result on the side's own inputs
  ob_plate accumulated;   // against the reference's own run
  const char *hypothesis; // that leaves the local plate's residue
  double allowance;       // of the worst value; 0 if it is not known
  bool is_hidden;         // these ops run otherwise while tensors are exposed
  bool is_excused;        // it is wrong only while tensors are exposed
  double used;            // the share of its allowance that a fault takes; otherwise 0
} ob_station;

static inline bool ob_station_has_residue(const ob_station *station, const ob_residue *residue) {
  return residue->values && residue->tensor == station->tensor &&
         residue->count == ob_array_count(&station->local.actual);
}

typedef struct ob_track {
  const char *name; // "target", "ref" or "twin"
  const ob_graph *graph;
  const char *sample;
  ob_station *stations;
  size_t count;
} ob_track;

// Measures every station, and pictures as many as `bytes` allow: faults first, then the ops that
// differ most, but none whose drawing would pass the views' budget. A plate with no values, or too
// few to compare, counts as missing.
void ob_views_add_track(ob_views *views, const ob_track *track, size_t bytes);

// A small picture of the input that looks most like one. False once there is no more room.
bool ob_views_add_sample(ob_views *views, size_t sample, const ob_graph *graph,
                         const ob_array *inputs, const char *channel_order);
