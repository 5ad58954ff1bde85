// One side of a diff on the sample that is shown, with the oracle beside it.
#pragma once

#include "analysis/comparison.h"
#include "analysis/views/shelf.h"
#include "analysis/views/track.h"

typedef struct ob_tour {
  const ob_comparison *comparison;
  const ob_side *side;
  ob_sample *sample;
  const ob_array *captured;  // per tensor; NULL if the side no longer runs
  const ob_array *reference; // per tensor: the other side's own run
  const ob_choice *choices;  // per node: how the other side rounds
  const ob_profile *profile; // how this side does
  bool *has_station;         // per node
  ob_shelf *shelf;           // of the results that are made for this side
  bool has_pictures;
  ob_track track;
  ob_buffer stations;
} ob_tour;

// stations.c. `captured` has each side's tensors, or NULL.
void ob_tour_side(ob_views *views, const ob_comparison *comparison, ob_sample *sample, ob_role role,
                  const ob_array *const captured[OB_ROLES], size_t bytes);

// The rest is tour.c's. Results with no arena of their own are on the shelf.

// With the side's state as it is before the sample. The caller destroys it.
ob_machine *ob_tour_machine(const ob_tour *tour, const ob_model *model);

// A value per tensor: the machine's constants and state, and otherwise what is `known`.
ob_array *ob_tour_values(const ob_tour *tour, ob_machine *machine, const ob_array *known,
                         ob_arena *arena);

bool ob_tour_step(const ob_tour *tour, ob_machine *machine, int32_t node, ob_choice choice,
                  ob_array *values, ob_arena *arena); // false if the oracle can't

// The other side's tensors where it has `shown` them, and else the oracle's, rounding as it does.
const ob_array *ob_tour_reference(const ob_tour *tour, const ob_array *shown);

// The unit's result from `values`, which are left as they were; NULL data if the oracle has none.
// With a NULL `choice` it rounds as the other side does.
ob_array ob_tour_recompute(const ob_tour *tour, const ob_machine *start, const ob_unit *unit,
                           int32_t tensor, ob_array *values, const ob_choice *choice);
