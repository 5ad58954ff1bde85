// The part of a diff's record for a dump that a vendor's tool has quantised, and its renderings.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "report/record.h"

typedef struct ob_layer_record {
  int32_t op_index; // the one that the others are fused into, or the last
  const char *op, *tensor;
  ob_status status;
  int bits; // 0 if it has no grid
  double step;
  const char *weights; // how they are quantised; NULL if it has none
  bool moves_bias, is_equalised;
  double error, threshold; // in real units, of the value that takes most of its allowance
  double used;             // the same share, or that of a channel or of the whole layer
  double clipped;          // the share of its values
  double local_sqnr, sqnr; // in dB: against its own recomputation, and against the float model
} ob_layer_record;

typedef enum ob_bit_choice {
  OB_AS_DUMPED,
  OB_WIDE_ACTIVATIONS,
  OB_ALL_WIDE,
  OB_WIDE_UNCLIPPED,
  OB_BIT_CHOICES
} ob_bit_choice;

typedef struct ob_vendor_record {
  ob_layer_record *layers;
  size_t layer_count;
  int bits;                    // the fewest of any layer
  double sqnr[OB_BIT_CHOICES]; // of the outputs, in dB
  const char *answer;          // to whether more bits would help; or NULL
  bool helps, is_measured;     // the latter: on a second dump
} ob_vendor_record;

// "off by 0.031 where 0.052 is allowed (61% used); step 0.027, 8 bits; ..."
const char *ob_layer_text(const ob_layer_record *layer, ob_arena *arena);

// These do nothing for a record without such a dump.
void ob_vendor_print(FILE *stream, const ob_record *record, bool verbose);
void ob_vendor_add_json(json_t *report, const ob_record *record);
