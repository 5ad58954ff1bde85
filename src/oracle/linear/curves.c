#include "oracle/linear/curves.h"

#include <math.h>
#include <string.h>

// Polynomial versions are good to a few roundings of 1 or of the argument, not of the result.
enum { CURVE_ROUNDINGS = 8 };

static double logistic(double x, const double *p) {
  (void)p;
  return 1 / (1 + exp(-x));
}

static double swish(double x, const double *p) {
  return x * logistic(x, p);
}

static double scaled_tanh(double x, const double *p) {
  return p[0] * tanh(p[1] * x);
}

static double leaky_relu(double x, const double *p) {
  return x < 0 ? p[0] * x : x;
}

static double hard_sigmoid(double x, const double *p) {
  double line = p[0] * x + p[1];
  return line < 0 ? 0 : line > 1 ? 1 : line;
}

static double hard_swish(double x, const double *p) {
  return x * hard_sigmoid(x, p);
}

static double selu(double x, const double *p) {
  return p[1] * (x < 0 ? p[0] * expm1(x) : x);
}

static double softplus(double x, const double *p) {
  return p[0] * (fmax(p[1] * x, 0) + log1p(exp(-fabs(p[1] * x))));
}

static double softsign(double x, const double *p) {
  (void)p;
  return x / (1 + fabs(x));
}

static const struct curve {
  const char *name;
  double (*function)(double x, const double *parameters);
  double defaults[2];
} curves[] = {
    {"logistic", logistic},
    {"swish", swish},
    {"tanh", scaled_tanh, {1, 1}},
    {"leaky_relu", leaky_relu, {0.01F}},
    {"hard_sigmoid", hard_sigmoid, {0.2F, 0.5}},
    {"hard_swish", hard_swish, {1 / 6.0, 0.5}},
    {"elu", selu, {1, 1}},
    {"selu", selu, {1.67326319217681884765625, 1.05070102214813232421875}},
    {"softplus", softplus, {1, 1}},
    {"softsign", softsign},
};

bool ob_has_curve(const ob_node *node) {
  return ob_node_attribute(node, "curve") != NULL;
}

ob_error *ob_apply_curve(ob_call *call) {
  if (!ob_has_curve(call->node)) return NULL;
  const char *name = ob_node_text(call->node, "curve", "");
  const struct curve *curve = curves;
  while (strcmp(curve->name, name) != 0)
    if (++curve == curves + OB_COUNT(curves))
      return ob_fail(OB_ERROR_UNSUPPORTED, "the fused activation %s", name);
  const ob_attribute *given = ob_node_attribute(call->node, "curve_parameters");
  double p[2];
  for (size_t i = 0; i < OB_COUNT(p); i++)
    p[i] = given && given->reals && i < given->count ? given->reals[i] : curve->defaults[i];
  // No curve is steeper than this; hard_swish reaches 1.5.
  double slope = 1.5 * fmax(1, fabs(p[0])) * fmax(1, fabs(p[1]));
  ob_result *result = &call->outputs[0];
  for (size_t i = 0, count = ob_array_count(&result->array); i < count; i++) {
    double own = CURVE_ROUNDINGS * (1 + fabs(result->reals[i])) / result->terms;
    result->reals[i] = curve->function(result->reals[i], p);
    result->error_scale[i] = slope * (result->error_scale[i] + own);
    if (result->slack) result->slack[i] *= slope;
  }
  return NULL;
}
