// Normalisations by a group's mean and variance, with statistics that a hypothesis supplies.
#pragma once

#include "analysis/defects/site.h"
#include "oracle/sequence/norm.h"

typedef struct ob_moments {
  double mean, variance;
  bool are_exact; // they are the backend's very floats, with no error of summation left
} ob_moments;

// `values` are those of the group, in order.
typedef ob_moments ob_moments_of(const ob_site *site, const ob_norm *norm, size_t group,
                                 const double *values);

bool ob_site_is_norm(const ob_site *site);

// NULL unless the site predicts the first output of a normalisation.
ob_norm *ob_norm_of(const ob_site *site);

// The true ones of the first `count` values, with the sums divided by `divisor`.
ob_moments ob_true_moments(const ob_norm *norm, const double *values, size_t count, double divisor);

// Makes the site's result the normalisation with these moments. False if `norm` is NULL.
bool ob_site_normalize_with(ob_site *site, const ob_norm *norm, ob_moments_of *moments_of);
