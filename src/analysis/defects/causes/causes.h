// What the file of each kernel defect needs. Its row is in table.c.
#pragma once

#include "analysis/defects/inquiry.h"
#include "analysis/defects/norms.h"
#include "analysis/defects/sums.h"

// Whether the op only moves its input's values, and puts a border around them.
static inline bool ob_site_adds_border(const ob_site *site) {
  return ob_site_is_pad(site) || ob_site_is(site, "space_to_batch_nd");
}

// The remedy of a defect that no change to the model avoids.
#define OB_KEEP_OFF "keep this op off that backend, and send its maker this report"
#define OB_OR_KEEP_OFF "; or " OB_KEEP_OFF
