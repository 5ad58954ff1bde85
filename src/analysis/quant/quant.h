// `opblame quant`: where a quantised model loses against its float original (docs/quant.md).
#pragma once

#include "data/samples.h"
#include "report/quant.h"

struct ob_study;

typedef struct ob_quant_options {
  const char *models[OB_ROLES]; // the float one is the reference
  const char *signature;
  ob_sample_options samples;
  const char *const *labels;
  size_t label_count;
  size_t effort; // multiplies the budget for trials
  void (*progress)(const char *stage, size_t done, size_t total);
  // NULL, or called with the finished study, while its models and samples are open.
  ob_error *(*inspect)(struct ob_study *study, void *context);
  void *context;
} ob_quant_options;

OB_MUST_USE ob_error *ob_quant_study(const ob_quant_options *options, ob_arena *arena,
                                     ob_quant_record *out_record);
