// The causes of quantisation loss.
#pragma once

#include "analysis/cause.h"

typedef enum ob_loss {
  OB_LOSS_CLIPPING,
  OB_LOSS_RANGE_COLLAPSE,
  OB_LOSS_WEIGHTS,
  OB_LOSS_FLOAT_ISLAND,
  OB_LOSS_COUNT,
} ob_loss;

extern const ob_cause ob_loss_causes[OB_LOSS_COUNT];
