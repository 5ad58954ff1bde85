// Quantisation that is defined as a division in a float format, rounded with ties to even.
#pragma once

#include "oracle/pointwise/elements.h"

// The format of the division: that of the type named by the attribute "precision", or float32.
const ob_float_format *ob_division_format(const ob_node *node);

// x / scale as that format computes it. A quotient past the format's range stays as it is.
double ob_divide_in(const ob_float_format *format, double x, double scale);

// Sets output 0 to the definition, from floats or plain integers. Scales may be negative.
OB_MUST_USE ob_error *ob_quantize_to_even(ob_call *call);
