#include "oracle/sequence/gate_functions.h"

#include <math.h>
#include <strings.h>

typedef ob_estimate gate_curve(const ob_estimator *estimator, ob_estimate x, double alpha,
                               double beta);

struct ob_gate_curve {
  const char *name;
  gate_curve *apply;
  int parameter_count;
  double alpha, beta; // the defaults; NaN where no current op of the name gives one
};

// `value` is a function of `x` that is nowhere steeper than `slope`, and rounds at `magnitude`.
static ob_estimate mapped(const ob_estimator *estimator, ob_estimate x, double value, double slope,
                          double magnitude) {
  return ob_estimate_blur(estimator, (ob_estimate){value, x.scale * slope, x.slack * slope},
                          magnitude, 0);
}

#define CURVE(name)                                                                                \
  static ob_estimate name(const ob_estimator *estimator, ob_estimate x,                            \
                          __attribute__((unused)) double alpha,                                    \
                          __attribute__((unused)) double beta)

CURVE(sigmoid) {
  return ob_estimate_logistic(estimator, x, 0);
}

CURVE(plain_tanh) {
  return ob_estimate_tanh(estimator, x, 0);
}

CURVE(affine) {
  return mapped(estimator, x, alpha * x.value + beta, fabs(alpha),
                fabs(alpha * x.value) + fabs(beta));
}

CURVE(leaky_relu) {
  double value = x.value < 0 ? alpha * x.value : x.value;
  return mapped(estimator, x, value, fmax(1, fabs(alpha)), fabs(value));
}

// Within rounding of the threshold, either side of the jump is right.
CURVE(thresholded_relu) {
  double error = estimator->terms * ob_float_roundoff(&ob_fp32) * x.scale + x.slack;
  return ob_estimate_blur(estimator, (ob_estimate){x.value < alpha ? 0 : x.value, x.scale, x.slack},
                          0, fabs(x.value - alpha) <= error ? fabs(alpha) : 0);
}

CURVE(scaled_tanh) {
  return affine(estimator, ob_estimate_tanh(estimator, affine(estimator, x, beta, 0), 0), alpha, 0);
}

CURVE(hard_sigmoid) {
  return ob_estimate_clamp(affine(estimator, x, alpha, beta), 0, 1);
}

CURVE(elu) {
  return mapped(estimator, x, x.value < 0 ? alpha * expm1(x.value) : x.value, fmax(1, fabs(alpha)),
                fabs(alpha));
}

CURVE(softsign) {
  double value = x.value / (1 + fabs(x.value));
  return mapped(estimator, x, value, 1, fabs(value));
}

CURVE(softplus) {
  double value = fmax(x.value, 0) + log1p(exp(-fabs(x.value)));
  return mapped(estimator, x, value, 1, 1 + value);
}

static const struct ob_gate_curve curves[] = {
    {"sigmoid", sigmoid},
    {"tanh", plain_tanh},
    {"relu", leaky_relu},
    {"affine", affine, 2, NAN, NAN},
    {"leakyrelu", leaky_relu, 1, 0.01F},
    {"thresholdedrelu", thresholded_relu, 1, 1},
    {"scaledtanh", scaled_tanh, 2, NAN, NAN},
    {"hardsigmoid", hard_sigmoid, 2, 0.2F, 0.5},
    {"elu", elu, 1, 1},
    {"softsign", softsign},
    {"softplus", softplus},
};

static void take_next(const ob_node *node, const char *name, size_t *taken, double *value) {
  const ob_attribute *list = ob_node_attribute(node, name);
  if (list && list->type == OB_ATTRIBUTE_REALS && *taken < list->count)
    *value = list->reals[(*taken)++];
}

ob_error *ob_gate_functions_read(const ob_node *node, const char *const *defaults, size_t count,
                                 size_t directions, ob_gate_function *out_functions) {
  const ob_attribute *names = ob_node_attribute(node, "activations");
  bool is_named = names && names->type == OB_ATTRIBUTE_TEXTS && names->count;
  OB_REQUIRE(!is_named || names->count >= count * directions, "it names too few activations");
  size_t alphas = 0, betas = 0;
  for (size_t i = 0; i < count * directions; i++) {
    const char *name = is_named ? names->texts[i] : defaults[i % count];
    size_t row = 0;
    while (row < OB_COUNT(curves) && strcasecmp(curves[row].name, name) != 0) row++;
    if (row == OB_COUNT(curves)) return ob_fail(OB_ERROR_UNSUPPORTED, "the activation %s", name);
    ob_gate_function *function = &out_functions[i];
    *function = (ob_gate_function){&curves[row], curves[row].alpha, curves[row].beta};
    if (curves[row].parameter_count > 0)
      take_next(node, "activation_alpha", &alphas, &function->alpha);
    if (curves[row].parameter_count > 1)
      take_next(node, "activation_beta", &betas, &function->beta);
    if (isnan(function->alpha) || isnan(function->beta))
      return ob_fail(OB_ERROR_UNSUPPORTED, "the activation %s without its alpha and beta", name);
  }
  return NULL;
}

ob_estimate ob_gate_function_apply(const ob_estimator *estimator, const ob_gate_function *function,
                                   ob_estimate x) {
  return function->curve->apply(estimator, x, function->alpha, function->beta);
}

bool ob_gate_function_squashes(const ob_gate_function *function) {
  gate_curve *apply = function->curve->apply;
  return apply == sigmoid || apply == plain_tanh || apply == hard_sigmoid || apply == softsign;
}
