// The samples that a ledger keeps of a faulty unit, for naming the defect later.
#pragma once

#include "analysis/diagnosis.h"
#include "analysis/trial.h"

enum { OB_MAX_EXHIBITS = 4 };

// Start it as {0}. It holds the worst sample first, then the earliest others.
typedef struct ob_exhibits {
  struct ob_kept_exhibit *kept[OB_MAX_EXHIBITS];
  size_t count;
} ob_exhibits;

void ob_exhibits_add(ob_exhibits *exhibits, const ob_trial *trial, bool is_worst);
void ob_exhibits_clear(ob_exhibits *exhibits);

// All `count` of them. Their tables have an entry per tensor, so they are made only for a while, in
// `arena`; the values stay the exhibits' own.
const ob_exhibit *ob_exhibits_spread(const ob_exhibits *exhibits, ob_arena *arena);

// What one of the graph's outputs was on an exhibit's sample. NULL data unless the unit makes an
// output itself.
ob_array ob_exhibits_output(const ob_exhibits *exhibits, size_t index, int32_t tensor);
