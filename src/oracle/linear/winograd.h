// Winograd's F(2x2, 3x3) to F(6x6, 3x3) compute a tile of outputs from transforms of the whole
// tile of inputs. So an output errs by inputs outside its own window, times the transforms' gain.
#pragma once

#include "oracle/linear/weighted.h"

bool ob_winograd_suits(const ob_geometry *op);

// Adds the variance of each output's error, in units of the squared roundoff, for up to F(4x4).
// The channels must be last.
void ob_winograd_add_variances(const ob_geometry *op, const double *input, const double *weights,
                               double *variances);

// Offers it as a rule for a float op whose output 0 is defined. It takes the call's memo.
void ob_winograd_offer(ob_call *call, const ob_geometry *op, const ob_real_operands *operands);
