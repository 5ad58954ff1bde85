// The walk that follows an input's values through a model, for domain.c.
#pragma once

#include <string.h>

#include "data/domain.h"

// A tensor whose real values are gain * x + offset, for some of the input's values x.
typedef struct ob_reach {
  bool is_reached;
  double gain, offset;
} ob_reach;

// What the walk has learnt so far. Ranges are in the input's real values.
typedef struct ob_survey {
  const ob_model *model;
  const ob_graph *entry;
  const ob_shape *shapes;
  const ob_tensor *input;
  double low, high;
  double expected_low, expected_high;
  bool is_divisor, is_looped;
  int calls;
  const int32_t *producers; // by tensor of the graph being walked
  ob_domain domain;
} ob_survey;

// One operand of one op, reached by the input's values.
typedef struct ob_use {
  const ob_graph *graph;
  const ob_node *node;
  size_t input;   // its position in the node
  size_t operand; // of the node's kind; SIZE_MAX if it is none
  ob_reach reach;
} ob_use;

static inline bool ob_is_kind(const ob_node *node, const char *kind) {
  return strcmp(node->kind, kind) == 0;
}

// survey.c
void ob_survey_walk(ob_survey *found, const ob_graph *graph, int32_t start, ob_reach path);

// readers.c: what each op asks of the values that reach it.
void ob_survey_note(ob_survey *found, const ob_use *at);
void ob_survey_demand(ob_survey *found, const ob_use *at, ob_role role, double low, double high);
void ob_survey_expect(ob_survey *found, double low, double high);
void ob_survey_fix(ob_survey *found, int64_t value, const char *meaning); // only this one will do

const ob_tensor *ob_use_operand(const ob_use *at, size_t operand); // NULL if it is absent
bool ob_is_plain_integer(const ob_tensor *tensor);
void ob_real_range(const ob_tensor *tensor, double *out_low, double *out_high); // if quantised
// The mean real value of a constant with one value, or one per colour.
bool ob_small_constant(const ob_tensor *tensor, double *out_value);
