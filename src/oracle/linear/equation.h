// An equation in Einstein's notation, such as "bij,bjk->bik", matched with its operands' shapes.
#pragma once

#include "oracle/kernel.h"

// Letters in the order of their codes, then the axes that an ellipsis stands for.
enum { OB_LETTERS = 52, OB_LABELS = OB_LETTERS + OB_MAX_RANK };

typedef struct ob_subscripts {
  int count;
  int labels[OB_MAX_RANK];
} ob_subscripts;

typedef struct ob_equation {
  ob_subscripts *inputs; // one per operand
  ob_subscripts output;
  size_t lengths[OB_LABELS]; // an operand's axis of 1 is broadcast to these
} ob_equation;

// Reads the node's `equation`.
OB_MUST_USE ob_error *ob_equation_of(const ob_call *call, ob_equation *out_equation);
