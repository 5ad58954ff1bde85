#include "analysis/twin/likeness.h"

#include <math.h>

#include "base/random.h"

enum { MOST_REORDERED_AXES = 6, PROBES = 512 };

static const float largest_mask = -9999;

ob_reorder ob_reorder_usual(const ob_shape *shape, ob_layout layout) {
  ob_shape axes = {shape->rank};
  for (int axis = 0; axis < shape->rank; axis++) axes.dims[axis] = axis;
  axes = ob_layout_shape(&axes, layout);
  ob_reorder reorder = {*shape};
  for (int axis = 0; axis < shape->rank; axis++) reorder.order[axis] = (int)axes.dims[axis];
  return reorder;
}

static void swap(int *a, int *b) {
  int kept = *a;
  *a = *b;
  *b = kept;
}

bool ob_reorder_next(ob_reorder *reorder) {
  int *order = reorder->order, last = reorder->view.rank - 1, pivot = last - 1, larger = last;
  while (pivot >= 0 && order[pivot] > order[pivot + 1]) pivot--;
  if (pivot < 0 || reorder->view.rank > MOST_REORDERED_AXES) return false;
  while (order[larger] < order[pivot]) larger--;
  swap(&order[pivot], &order[larger]);
  for (int low = pivot + 1, high = last; low < high; low++, high--) swap(&order[low], &order[high]);
  return true;
}

bool ob_reorder_moves(const ob_reorder *reorder) {
  int latest = -1;
  for (int axis = 0; axis < reorder->view.rank; axis++) {
    if (reorder->view.dims[reorder->order[axis]] == 1) continue;
    if (reorder->order[axis] < latest) return true;
    latest = reorder->order[axis];
  }
  return false;
}

ob_shape ob_reorder_shape(const ob_reorder *reorder) {
  ob_shape shape = {reorder->view.rank};
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] = reorder->view.dims[reorder->order[axis]];
  return shape;
}

// A reorder, ready to tell where each element comes from.
typedef struct ob_route {
  int rank;
  uint32_t dims[OB_MAX_RANK], strides[OB_MAX_RANK];
} ob_route;

static ob_route route_of(const ob_reorder *reorder) {
  ob_route route = {ob_reorder_moves(reorder) ? reorder->view.rank : 0};
  for (int axis = 0; axis < route.rank; axis++) {
    int source = reorder->order[axis];
    route.dims[axis] = (uint32_t)reorder->view.dims[source];
    route.strides[axis] = (uint32_t)ob_shape_span(&reorder->view, source + 1, route.rank);
  }
  return route;
}

static size_t source_of(const ob_route *route, size_t index) {
  if (!route->rank) return index;
  uint32_t source = 0, rest = (uint32_t)index;
  for (int axis = route->rank - 1; axis >= 0; axis--) {
    source += rest % route->dims[axis] * route->strides[axis];
    rest /= route->dims[axis];
  }
  return source;
}

static bool quant_fits(const ob_quant *quant, const ob_shape *shape) {
  return quant->count <= 1 || (!quant->block_size && quant->axis < shape->rank &&
                               (size_t)shape->dims[quant->axis] == quant->count);
}

ob_array ob_reorder_into(const ob_reorder *reorder, const ob_array *reals, ob_dtype dtype,
                         const ob_quant *quant, const ob_shape *shape, ob_arena *arena) {
  ob_route route = route_of(reorder);
  bool is_quantised = quant && quant->count && quant_fits(quant, shape);
  if (!route.rank && reals->dtype == dtype && !is_quantised)
    return (ob_array){dtype, *shape, reals->data};
  ob_array result = ob_array_create(arena, dtype, shape);
  for (size_t i = 0, count = ob_array_count(&result); i < count; i++) {
    double value = ob_array_real(reals, source_of(&route, i));
    if (is_quantised) {
      size_t channel = ob_quant_channel(quant, shape, i);
      value = round(value / quant->scales[channel]) + (double)quant->zero_points[channel];
    }
    ob_array_set_real(&result, i, value);
  }
  return result;
}

ob_array ob_array_as_reals(const ob_array *array, const ob_quant *quant, ob_arena *arena) {
  if (!quant->count || !array->data) return *array;
  if (!quant_fits(quant, &array->shape)) return (ob_array){0};
  return (ob_array){OB_FLOAT64, array->shape, ob_dequantize(arena, array, quant)};
}

static bool is_ordinary(float value) {
  return value > largest_mask && value < INFINITY;
}

ob_digest ob_digest_of(const ob_array *reals, ob_arena *arena) {
  if (!reals->data || !ob_dtype_is_numeric(reals->dtype)) return (ob_digest){0};
  ob_array floats =
      ob_reorder_into(&(ob_reorder){0}, reals, OB_FLOAT32, NULL, &reals->shape, arena);
  ob_digest digest = {reals->shape, floats.data, ob_array_count(reals)};
  double sum = 0, squares = 0, count = 0;
  for (size_t i = 0; i < digest.count; i++)
    if (is_ordinary(digest.values[i])) sum += digest.values[i], count++;
  if (count == 0) return digest;
  digest.mean = sum / count;
  for (size_t i = 0; i < digest.count; i++)
    if (is_ordinary(digest.values[i]))
      squares += (digest.values[i] - digest.mean) * (digest.values[i] - digest.mean);
  digest.deviation = sqrt(squares / count);
  digest.rms = hypot(digest.mean, digest.deviation);
  return digest;
}

static double unit_of(const ob_digest *digest) {
  return digest->deviation > 0 ? digest->deviation : digest->rms > 0 ? digest->rms : 1;
}

bool ob_digests_agree(const ob_digest *a, const ob_digest *b, double tolerance) {
  double reach = tolerance * unit_of(b);
  return a->values && b->values && a->count == b->count && fabs(a->mean - b->mean) <= reach &&
         fabs(a->deviation - b->deviation) <= reach;
}

static double gap(float a, float b, double unit) {
  if (is_ordinary(a) && is_ordinary(b)) return ((double)a - b) / unit;
  if (a == b || (isnan(a) && isnan(b))) return 0;
  return isfinite(a) && isfinite(b) ? ((double)a - b) / fmaxf(fabsf(a), fabsf(b)) : 1;
}

double ob_digest_distance(const ob_digest *from, const ob_reorder *reorder, const ob_digest *to) {
  ob_route route = route_of(reorder);
  double squares = 0, unit = unit_of(to);
  for (size_t i = 0; i < to->count; i++) {
    double error = gap(from->values[source_of(&route, i)], to->values[i], unit);
    squares += error * error;
  }
  return to->count ? sqrt(squares / (double)to->count) : 0;
}

static double probe(const ob_digest *from, const ob_reorder *reorder, const ob_digest *to,
                    double limit) {
  ob_route route = route_of(reorder);
  ob_random random = {0};
  size_t probes = to->count < PROBES ? to->count : PROBES;
  double squares = 0, unit = unit_of(to), most = limit * limit * (double)probes;
  for (size_t n = 0; n < probes; n++) {
    size_t i = probes < to->count ? ob_random_bits(&random) % to->count : n;
    double error = gap(from->values[source_of(&route, i)], to->values[i], unit);
    squares += error * error;
    if (squares > most) return INFINITY;
  }
  return probes ? sqrt(squares / (double)probes) : 0;
}

static ob_reorder inverse_of(const ob_reorder *reorder) {
  ob_reorder inverse = {ob_reorder_shape(reorder)};
  for (int axis = 0; axis < inverse.view.rank; axis++) inverse.order[reorder->order[axis]] = axis;
  return inverse;
}

// Either array may be a flattening of the other's axes, so the axes of both are tried.
double ob_digest_reorder(const ob_digest *from, const ob_digest *to, double limit,
                         ob_reorder *out_reorder) {
  *out_reorder = (ob_reorder){0};
  double best = probe(from, out_reorder, to, limit);
  for (int is_inverse = 0; is_inverse <= 1; is_inverse++) {
    ob_shape axes = ob_shape_squeezed(is_inverse ? &to->shape : &from->shape);
    for (ob_reorder order = ob_reorder_usual(&axes, OB_LAYOUT_SAME); ob_reorder_next(&order);) {
      ob_reorder tried = is_inverse ? inverse_of(&order) : order;
      double distance = probe(from, &tried, to, fmin(best, limit));
      if (!(distance < best)) continue;
      best = distance;
      *out_reorder = tried;
    }
  }
  return best;
}
