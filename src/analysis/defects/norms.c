#include "analysis/defects/norms.h"

enum { OWN_ROUNDINGS = 8 };

typedef struct normalizer {
  const ob_norm *norm;
  ob_moments_of *moments_of;
  size_t *groups;      // per element
  ob_moments *moments; // per group; each is worked out when it is first needed
  double *sizes;       // the mean magnitude of a group's values
  bool *is_known;
  double *values;
} normalizer;

bool ob_site_is_norm(const ob_site *site) {
  return ob_site_is_one_of(site, ob_norm_kinds);
}

ob_norm *ob_norm_of(const ob_site *site) {
  if (!ob_site_is_norm(site) || site->target != 0) return NULL;
  ob_norm *norm = OB_NEW(site->arena, ob_norm, 1);
  ob_error *error =
      ob_norm_decode(&site->node, site->inputs, site->node.input_count, site->arena, norm);
  bool is_decoded = !error && ob_shape_count(&norm->shape) == ob_shape_count(&site->shape);
  ob_error_destroy(error);
  return is_decoded ? norm : NULL;
}

ob_moments ob_true_moments(const ob_norm *norm, const double *values, size_t count,
                           double divisor) {
  ob_moments moments = {0};
  for (size_t i = 0; norm->is_centred && i < count; i++) moments.mean += values[i] / divisor;
  for (size_t i = 0; i < count; i++)
    moments.variance += (values[i] - moments.mean) * (values[i] - moments.mean) / divisor;
  return moments;
}

static ob_interval normalized(ob_site *site, size_t index) {
  normalizer *state = site->context;
  const ob_norm *norm = state->norm;
  size_t group = state->groups[index];
  if (!state->is_known[group]) {
    for (size_t i = 0; i < norm->group_size; i++) {
      state->values[i] = norm->values[ob_norm_member(norm, group, i)];
      state->sizes[group] += fabs(state->values[i]) / (double)norm->group_size;
    }
    state->moments[group] = state->moments_of(site, norm, group, state->values);
    state->is_known[group] = true;
  }
  ob_moments moments = state->moments[group];
  double real = ob_norm_apply(norm, index, moments.mean, moments.variance);
  if (!isfinite(real)) return (ob_interval){real, ob_site_is_integer(site) ? INFINITY : 0};
  double gain =
      (norm->gains ? fabs(norm->gains[index]) : 1) / sqrt(moments.variance + norm->epsilon);
  double scale = gain * (fabs(norm->values[index]) + state->sizes[group]) +
                 (norm->shifts ? fabs(norm->shifts[index]) : 0);
  return ob_site_interval(site, real, scale,
                          OWN_ROUNDINGS + (moments.are_exact ? 0 : (double)norm->group_size));
}

bool ob_site_normalize_with(ob_site *site, const ob_norm *norm, ob_moments_of *moments_of) {
  if (!norm) return false;
  ob_arena *arena = site->arena;
  size_t groups = norm->group_count;
  normalizer state = {norm,
                      moments_of,
                      OB_NEW(arena, size_t, groups * norm->group_size),
                      OB_NEW(arena, ob_moments, groups),
                      OB_NEW(arena, double, groups),
                      OB_NEW(arena, bool, groups),
                      OB_NEW(arena, double, norm->group_size)};
  for (size_t group = 0; group < groups; group++)
    for (size_t i = 0; i < norm->group_size; i++)
      state.groups[ob_norm_member(norm, group, i)] = group;
  site->context = ob_arena_copy(arena, &state, sizeof state);
  site->compute = normalized;
  site->is_edited = true;
  return true;
}
