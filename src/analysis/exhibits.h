// The samples that a ledger keeps of a faulty unit, for naming the defect later.
#pragma once

#include "analysis/diagnosis.h"
#include "analysis/trial.h"

enum { OB_MAX_EXHIBITS = 4 };

// Start it as {0}. It holds the worst sample first, then the earliest others.
typedef struct ob_exhibits {
  ob_exhibit items[OB_MAX_EXHIBITS];
  ob_array *outputs[OB_MAX_EXHIBITS]; // per tensor: the graph's outputs on the same sample
  ob_arena arenas[OB_MAX_EXHIBITS];
  size_t count;
} ob_exhibits;

void ob_exhibits_add(ob_exhibits *exhibits, const ob_trial *trial, bool is_worst);
void ob_exhibits_clear(ob_exhibits *exhibits);
