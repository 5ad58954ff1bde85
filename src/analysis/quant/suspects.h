// Layers that show the signs of a cause, each with the cure that would prove it.
#pragma once

#include "analysis/quant/trials.h"

typedef struct ob_suspect {
  ob_loss loss;
  double sqnr; // of the layer, by this noise alone
  ob_treatment cure;
  const char *sign;  // what is wrong, in figures
  const char *tried; // the cure, as the subject of a sentence
  const char *remedy;
  ob_figure figures[OB_MAX_FIGURES - 3];
} ob_suspect;

// The worst first.
ob_suspect *ob_suspects_find(ob_study *study, size_t *out_count);
