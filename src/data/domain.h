// Which values an input may take, judged by the ops that read it.
#pragma once

#include "graph/graph.h"

enum { OB_SPEECH_RATE = 16000 };

typedef enum ob_role {
  OB_ROLE_VALUES,
  OB_ROLE_MASK,     // ones and zeros
  OB_ROLE_INDICES,  // every value in the range is as good as another
  OB_ROLE_SEGMENTS, // indices that rise from 0 in steps of 0 or 1
  OB_ROLE_SETTING,  // a shape, an axis or the like: only `setting` is known to work
} ob_role;

// All in the input's stored values, so in steps where it is quantised.
typedef struct ob_domain {
  ob_role role;
  double low, high;  // the range to draw from
  double zero;       // real 0
  double gap;        // values stay this far from `zero`
  bool is_expected;  // the model itself shows that it was made for this range
  bool is_unbounded; // floats beyond the range are valid too
  bool is_complete;  // the whole numbers in the range are all the values worth feeding
  bool counts_trips; // of a loop, which may not work for all of the range
  int64_t setting[2 * OB_MAX_RANK];
  const char *meaning; // why the setting is one number, if it is
  const char *reader;  // the op that decided the role or narrowed the range, or NULL
} ob_domain;

// `shapes` has the shape of each input of the graph.
ob_domain ob_domain_of(const ob_model *model, size_t graph, const ob_shape *shapes, size_t input);
