// Fourier transforms, windows and mel filters.
#include "formats/onnx/linear/lowerings.h"

enum { AXIS_IS_AN_INPUT = 20, HAMMING_HAS_COEFFICIENTS = 29 };

void ob_lower_dft(ob_lowering *lowering) {
  if (lowering->opset < AXIS_IS_AN_INPUT)
    ob_lower_set_integer(lowering, "axis", ob_node_integer(lowering->node, "axis", 1));
}

void ob_lower_filter_bank(ob_lowering *lowering) {
  ob_lower_set_type_code(lowering, 0,
                         ob_node_integer(lowering->node, "output_datatype", OB_ONNX_FLOAT));
}

static void lower_cosines(ob_lowering *lowering, double constant, double first, double second) {
  const double coefficients[] = {constant, -first, second};
  ob_lower_filter_bank(lowering);
  ob_lower_set(
      lowering,
      (ob_attribute){"coefficients", OB_ATTRIBUTE_REALS, .count = OB_COUNT(coefficients),
                     .reals = ob_arena_copy(lowering->arena, coefficients, sizeof coefficients)});
}

void ob_lower_hann_window(ob_lowering *lowering) {
  lower_cosines(lowering, 0.5, 0.5, 0);
}

void ob_lower_hamming_window(ob_lowering *lowering) {
  if (lowering->opset < HAMMING_HAS_COEFFICIENTS)
    lower_cosines(lowering, 25 / 46.0, 21 / 46.0, 0);
  else
    lower_cosines(lowering, ob_node_real(lowering->node, "alpha", 0.54F),
                  ob_node_real(lowering->node, "beta", 0.46F), 0);
}

void ob_lower_blackman_window(ob_lowering *lowering) {
  lower_cosines(lowering, 0.42, 0.5, 0.08);
}
