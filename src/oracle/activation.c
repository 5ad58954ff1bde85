#include "oracle/activation.h"

#include <string.h>

#include "oracle/fixed_point.h"
#include "oracle/kernel.h"

static const struct {
  const char *name;
  ob_activation activation;
} activations[] = {
    {"none", {-INFINITY, INFINITY}},
    {"relu", {0, INFINITY}},
    {"relu6", {0, 6}},
    {"relu_n1_to_1", {-1, 1}},
    {"tanh", {-INFINITY, INFINITY, true}},
};

ob_error *ob_activation_of(const ob_node *node, ob_activation *out_activation) {
  const char *name = ob_node_text(node, "activation", "none");
  if (strcmp(name, "clamp") == 0) {
    *out_activation = (ob_activation){ob_node_real(node, "activation_low", -INFINITY),
                                      ob_node_real(node, "activation_high", INFINITY)};
    OB_REQUIRE(out_activation->low <= out_activation->high, "its clamp is empty");
    return NULL;
  }
  for (size_t i = 0; i < OB_COUNT(activations); i++) {
    if (strcmp(name, activations[i].name) != 0) continue;
    *out_activation = activations[i].activation;
    return NULL;
  }
  return ob_fail(OB_ERROR_UNSUPPORTED, "the fused activation %s", name);
}

double ob_activation_apply(const ob_activation *activation, double value) {
  if (activation->is_tanh) return tanh(value);
  return value < activation->low    ? activation->low
         : value > activation->high ? activation->high
                                    : value;
}

static int64_t stored_bound(double bound, const ob_tensor *output, bool ties_even) {
  float steps = (float)bound / ob_scale(&output->quant);
  double zero = (double)ob_zero_point(&output->quant);
  double stored = ties_even ? nearbyintf(steps + (float)zero) : zero + roundf(steps);
  return ob_clamp(ob_whole(stored), ob_dtypes[output->dtype].min, ob_dtypes[output->dtype].max);
}

void ob_activation_range(const ob_activation *activation, const ob_tensor *output, bool ties_even,
                         int64_t *out_low, int64_t *out_high) {
  *out_low = stored_bound(activation->low, output, ties_even);
  *out_high = stored_bound(activation->high, output, ties_even);
}
