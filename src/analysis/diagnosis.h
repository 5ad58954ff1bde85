// Naming a kernel defect: which hypothesis reproduces the wrong bytes of a faulty unit.
#pragma once

#include "analysis/cause.h"
#include "analysis/unit.h"
#include "report/record.h"

// One sample on which the unit is wrong. Both arrays have an entry per tensor of the graph.
typedef struct ob_exhibit {
  ob_array *values; // constants, and the backend's own values of all that the unit reads
  ob_array *actual; // the head's captured outputs; NULL data elsewhere
} ob_exhibit;

typedef struct ob_case {
  const ob_model *model;
  size_t graph;
  ob_unit unit;
  const ob_exhibit *exhibits; // at least one, each from another sample; the worst first
  size_t exhibit_count;
  const ob_float_format *declared; // the backend's own word on its precision, or NULL
  const ob_profile *profile;       // how its sound ops round, or NULL

  // NULL if the backend is not at hand. Runs the unit alone on it, on `exhibit->values`, and sets
  // `exhibit->actual`, in `arena`. The first call costs a build. False if it can't run.
  bool (*probe)(void *context, ob_arena *arena, ob_exhibit *exhibit);
  void *probe_context;
} ob_case;

typedef struct ob_diagnosis {
  const ob_cause *cause; // NULL if no hypothesis fits
  ob_confidence confidence;
  int32_t node;           // the unit's node that has the defect
  const char *mechanism;  // "runs with stride 1x1 in place of 2x2"
  const char **also_fits; // codes of other causes that give the same bytes
  size_t also_fits_count;
  // No defect of another member of the group gives these bytes, so `node` alone is to blame.
  bool is_one_op;
  bool holds_old_values; // what is wrong was not written at all
  bool has_trigger;
  int32_t trigger; // another node, without which the fault does not show
  ob_residue residue;
} ob_diagnosis;

// The diagnosis lives in `arena`.
ob_diagnosis ob_diagnose(const ob_case *faulty, ob_arena *arena);

// The kernel defects, for `opblame explain`.
size_t ob_defect_count(void);
const ob_cause *ob_defect_cause(size_t index);
