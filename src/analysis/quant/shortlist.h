// The tensors of the float model that another one's could be, without a look at all of them.
#pragma once

#include "analysis/quant/subject.h"

enum { OB_SHORTLIST = 256 };

typedef struct ob_shortlists ob_shortlists;

// `values` are those of one run.
ob_shortlists *ob_shortlists_create(const ob_subject *subject, const ob_array *values,
                                    ob_arena *arena);

// Lists the varying real tensors with as many values as `reals` has. If they are too many, it takes
// those computed nearest to `node`, and those whose values are nearest in size; some may repeat.
size_t ob_shortlist(const ob_shortlists *lists, const ob_array *reals, int32_t node,
                    int32_t out_tensors[OB_SHORTLIST]);
