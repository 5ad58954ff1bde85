// Running a faulty unit in the oracle, with a hypothesis applied to one of its ops.
#pragma once

#include "analysis/defects/forecast.h"
#include "analysis/defects/levels.h"
#include "analysis/diagnosis.h"
#include "analysis/trial.h"

// One sample, with what the unit should give on it.
typedef struct ob_scene {
  ob_array *values; // the exhibit's, and the unit's inner results
  const ob_array *actual;
  size_t count;         // of its elements
  ob_interval *correct; // NULL if the oracle can't compute it
  const bool *repeats;  // per element, or NULL: see levels.h
  ob_interval *memo[2];
  ob_interval *best_forecast; // NULL, or room where ob_evidence_for leaves the one that fits
} ob_scene;

typedef struct ob_lab {
  const ob_case *faulty;
  const ob_graph *graph;
  ob_arena arena;
  ob_machine *machine;
  const bool *decoders;          // per node
  size_t target;                 // the head's output that is to be explained
  const ob_float_format *format; // the shorter format that the backend computes in, or NULL
  const ob_rule *float_rule;     // that a float head's sound elements follow, or NULL
  bool is_local;                 // only the head rounds
  const ob_rule *rules[OB_MAX_TRIAL_RULES];
  size_t rule_count;
  ob_levels levels;
  double work; // estimated nanoseconds so far
} ob_lab;

// False if the oracle can't compute the unit. Close the lab either way.
bool ob_lab_open(ob_lab *lab, const ob_case *faulty);
void ob_lab_close(ob_lab *lab);

ob_scene *ob_lab_scene(ob_lab *lab, const ob_exhibit *exhibit);

// Whether another result for the scene's inputs is the scene's own, but for rounding.
bool ob_scene_is_like(const ob_scene *scene, const ob_array *other);

// One op of the unit as it is defined, on a scene's values.
ob_site ob_lab_site(ob_lab *lab, const ob_scene *scene, size_t member, ob_arena *arena);

typedef struct ob_supposal {
  ob_lab *lab;
  ob_scene *scene;
  size_t member;         // of the unit, that has the defect
  const ob_guess *guess; // or NULL
  ob_choice choice;      // for the ops before the head; {0} is the backend's profile
  ob_random *jitter;
  int lean;
  ob_arena arena;
  ob_site head; // ready to be forecast
} ob_supposal;

// Runs the ops before the head. Clear the arena afterwards, whether or not it succeeds.
bool ob_supposal_run(ob_supposal *supposal);

// The head's intervals under a hypothesis, as ob_site_forecast gives them; NULL if it does not
// apply.
ob_interval *ob_lab_predict(ob_lab *lab, ob_scene *scene, size_t member, const ob_guess *guess,
                            const size_t *spots, size_t count, ob_arena *arena);

// Widens the head's `intervals` by the spread of runs in which every inner result moves within its
// bound.
void ob_supposal_widen(const ob_supposal *like, ob_interval *intervals);
