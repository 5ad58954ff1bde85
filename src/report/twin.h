// How two files of one network were aligned: the part of a diff's report that only they have.
#pragma once

#include <stdio.h>

#include "report/json_value.h"
#include "report/record.h"

// From least to most telling.
typedef enum ob_standing {
  OB_STANDING_CONSTANT,  // it does not depend on the inputs' values, or no output depends on it
  OB_STANDING_UNALIGNED, // nothing vouches for it
  OB_STANDING_INSIDE,    // it has no counterpart, but leads to something that has
  OB_STANDING_ALIGNED,
  OB_STANDING_DIFFERS,
  OB_STANDINGS,
} ob_standing;

typedef struct ob_twin_op_record {
  ob_standing standing;
  const char *layer; // that has its result, or NULL
} ob_twin_op_record;

typedef struct ob_twin_layer_record {
  const char *name, *kind;
  ob_shape shape;
  ob_standing standing;
  int32_t op; // that gives its values, or OB_ABSENT
} ob_twin_layer_record;

// An input or output of the model, and the twin's.
typedef struct ob_twin_port_record {
  const char *name;
  const char *other; // NULL if it has none
  ob_shape other_shape;
  bool is_reordered;
} ob_twin_port_record;

typedef struct ob_twin_record {
  const char *label;
  size_t samples_judged;
  ob_twin_op_record *ops; // as many as the diff's
  ob_twin_layer_record *layers;
  size_t layer_count;
  ob_twin_port_record *inputs, *outputs; // as many as the diff's
} ob_twin_record;

// Goes on from ob_record_print.
void ob_twin_record_print(FILE *stream, const ob_record *record, const ob_twin_record *twin,
                          bool verbose);
json_t *ob_twin_record_json(const ob_record *record, const ob_twin_record *twin); // caller releases
