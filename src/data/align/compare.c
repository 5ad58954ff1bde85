// Tries each way to read a layer as a tensor: its type, its layout and its scale.
#include <math.h>
#include <stdlib.h>

#include "data/align/matcher.h"
#include "data/align/pairs.h"

// A reading that departs from the dump's habits must fit this much better.
#define UNUSUAL 1.6
// A few values that are this near, with nothing fitted, are no chance.
#define EXACT 1e-5
// Nor are so many that fit well, though they have few levels, as after a layer that is constant.
enum { MANY = 64 };

typedef struct trial {
  ob_matcher *matcher;
  int32_t layer, tensor;
  const ob_dumped *described;
  const ob_tensor *declared;
  ob_shape shape;
  size_t limit;
  ob_pairs pairs;
  ob_likeness best;
  double best_score;
} trial;

static bool is_stranger(size_t departing, size_t all) {
  return 3 * departing <= all;
}

void ob_habits_add(ob_habits *habits, const ob_tensor *tensor, const ob_seat *seat) {
  const ob_reading *reading = &seat->fit.reading;
  if (!(seat->fit.misfit < OB_GOOD) || !seat->fit.is_telling) return;
  if (seat->shape.rank > 3 && !ob_layout_is_idle(&seat->shape, OB_LAYOUT_CHANNELS_LAST))
    habits->layouts[reading->layout]++;
  habits->dtypes[reading->dtype]++;
  habits->fitted += reading->is_fitted;
  habits->offset += reading->is_fitted && reading->zero != 0;
  bool is_stored = tensor->quant.count && reading->gain == 1;
  habits->stored += is_stored;
  habits->shifted += is_stored && reading->zero != 0;
}

static ob_layout usual_layout(const ob_matcher *matcher, unsigned allowed) {
  const ob_habits *habits = &matcher->habits;
  ob_layout usual = allowed >> matcher->presumed & 1 ? matcher->presumed : OB_LAYOUTS;
  for (ob_layout layout = 0; layout < OB_LAYOUTS; layout++)
    if (allowed >> layout & 1 &&
        (usual == OB_LAYOUTS || habits->layouts[layout] > habits->layouts[usual]))
      usual = layout;
  return usual;
}

unsigned ob_matcher_layouts(const ob_matcher *matcher, int32_t layer, const ob_shape *shape) {
  const ob_dumped *described = &matcher->request->layers[layer];
  if (described->directive.has_layout) return 1U << described->directive.layout;
  unsigned allowed = 0;
  for (ob_layout layout = 0; layout < (matcher->request->is_literal ? 1 : OB_LAYOUTS); layout++)
    if (described->is_flat || ob_layout_explains(shape, layout, &described->shape))
      allowed |= 1U << (ob_layout_is_idle(shape, layout) ? OB_LAYOUT_SAME : layout);
  if (shape->rank == 3 && allowed >> OB_LAYOUT_CHANNELS_LAST & 1) // the two are then the same
    allowed &= ~(1U << OB_LAYOUT_CHANNELS_FIRST);
  if (allowed && matcher->knows_habits && matcher->request->has_one_layout && shape->rank > 3) {
    ob_layout usual = usual_layout(matcher, allowed);
    if (matcher->habits.layouts[usual]) return 1U << usual;
  }
  return allowed;
}

static bool holds(const ob_dumped *layer, size_t count, ob_dtype dtype) {
  size_t own = ob_shape_count(&layer->shape);
  return own == count * (layer->content == OB_CONTENT_BYTES ? ob_dtypes[dtype].size : 1);
}

bool ob_matcher_sizes_agree(const ob_matcher *matcher, int32_t layer, int32_t tensor) {
  const ob_dumped *described = &matcher->request->layers[layer];
  ob_shape shape;
  if (!ob_matcher_shape(matcher, tensor, described, &shape)) return false;
  size_t count = ob_shape_count(&shape);
  return holds(described, count, OB_INT8) || holds(described, count, OB_INT16) ||
         holds(described, count, OB_FLOAT32) ||
         holds(described, count, matcher->graph->tensors[tensor].dtype);
}

// Spreads the places over the samples and, by a prime stride, over all axes.
static void gather(trial *at, ob_dtype dtype, ob_layout layout) {
  ob_matcher *matcher = at->matcher;
  size_t count = ob_shape_count(&at->shape), each = at->limit / matcher->samples;
  uint64_t stride = count <= each ? 1 : 2654435761U;
  ob_transposition moves = ob_layout_transposition(&at->shape, layout);
  ob_pairs *pairs = &at->pairs;
  pairs->count = pairs->lopsided = 0;
  for (size_t s = 0; s < matcher->samples; s++) {
    const ob_array *expected = &matcher->values[s][at->tensor],
                   *loaded = ob_matcher_load(matcher, at->layer, s);
    if (!loaded || (expected->data && ob_array_count(expected) != count)) continue;
    ob_array view = ob_layer_view(at->described, loaded, dtype);
    for (size_t i = 0; ob_array_count(&view) == count && i < count && i < each; i++) {
      size_t index = (size_t)(i * stride % count);
      double found = ob_array_real(&view, ob_transposed_index(moves, index));
      double wanted = expected->data ? ob_array_real(expected, index) : 0;
      pairs->lopsided += !isfinite(found) != !isfinite(wanted);
      if (!isfinite(found) || !isfinite(wanted)) continue;
      pairs->found[pairs->count] = found;
      pairs->expected[pairs->count++] = wanted;
    }
  }
}

static bool is_known(const trial *at) {
  return at->matcher->values[0][at->tensor].data != NULL;
}

// A penalty of INFINITY admits a reading only if it is good.
static void offer(trial *at, ob_reading reading, double penalty, bool keeps_step) {
  double misfit = is_known(at) ? ob_pairs_misfit(&at->pairs, reading.gain, reading.zero) : NAN;
  if (isinf(penalty) && !(misfit < OB_GOOD)) return;
  double score = (isnan(misfit) ? 1 : misfit + 1e-9) * (isinf(penalty) ? UNUSUAL : penalty);
  if (score >= at->best_score) return;
  at->best_score = score;
  double unlikeness = ob_pairs_unlikeness(&at->pairs);
  bool is_no_chance = (misfit < EXACT && unlikeness < 1) ||
                      (at->pairs.count >= MANY && misfit < OB_GOOD && unlikeness < OB_CLOSE);
  bool is_telling =
      ob_pairs_are_telling(&at->pairs, reading.is_fitted) || (is_no_chance && !reading.is_fitted);
  at->best = (ob_likeness){reading, misfit, unlikeness, is_telling, false, keeps_step};
}

static bool are_stored(const ob_pairs *pairs, ob_dtype dtype, double shift) {
  for (size_t i = 0; i < pairs->count; i++) {
    double value = pairs->found[i] - shift;
    if (value != rint(value) || value < (double)ob_dtypes[dtype].min ||
        value > (double)ob_dtypes[dtype].max)
      return false;
  }
  return true;
}

// A quantised tensor has the model's grid, so nothing is fitted.
static void offer_quantised(trial *at, ob_reading reading, double penalty) {
  const ob_matcher *matcher = at->matcher;
  const ob_quant *quant = &at->declared->quant;
  ob_dtype own = at->declared->dtype, other = ob_other_sign(own);
  bool shifts = !is_stranger(matcher->habits.shifted, matcher->habits.stored);
  bool is_open = !matcher->knows_habits || matcher->habits.stored < 3;
  if (are_stored(&at->pairs, own, 0) && reading.dtype != (other == own ? OB_OPAQUE : other) &&
      (is_open ||
       !is_stranger(matcher->habits.stored - matcher->habits.shifted, matcher->habits.stored)))
    offer(at, reading, shifts ? penalty * UNUSUAL : penalty, false);
  reading.zero = (double)(ob_dtypes[other].min - ob_dtypes[own].min);
  if (other != own && reading.dtype != own && (shifts || is_open) &&
      !matcher->request->is_literal && are_stored(&at->pairs, own, reading.zero))
    offer(at, reading, shifts ? penalty : penalty * UNUSUAL, false);
  if (quant->count != 1 || !(quant->scales[0] > 0) || matcher->request->is_literal) return;
  reading.gain = 1.0 / quant->scales[0];
  reading.zero = -(double)quant->zero_points[0] * quant->scales[0];
  if (ob_dtype_is_float(reading.dtype)) offer(at, reading, penalty * 1.01, false);
}

static bool offer_operand_step(trial *at, ob_reading reading, double penalty) {
  const ob_matcher *matcher = at->matcher;
  int32_t node = matcher->producers[at->tensor];
  int32_t operand = node < 0 ? OB_ABSENT : ob_operand_tensor(&matcher->graph->nodes[node], 0);
  if (operand == OB_ABSENT || matcher->seats[operand].layer == OB_ABSENT) return false;
  const ob_reading *inherited = &matcher->seats[operand].fit.reading;
  reading.gain = inherited->gain;
  reading.zero = inherited->zero;
  if (!inherited->is_fitted || !ob_pairs_keep_step(&at->pairs, &reading)) return false;
  // A step that is a few percent off leaves the small integers as they are, too.
  ob_reading own = reading;
  ob_pairs_fit_step(&at->pairs, reading.zero != 0, &own);
  double misfit = ob_pairs_misfit(&at->pairs, own.gain, own.zero);
  if (misfit < OB_CLOSE && misfit < 0.9 * ob_pairs_misfit(&at->pairs, reading.gain, reading.zero))
    return false;
  offer(at, reading, penalty, true);
  return true;
}

// Bare integers for a float tensor.
static void offer_fitted(trial *at, ob_reading reading, double penalty) {
  const ob_directive *directive = &at->described->directive;
  const ob_habits *habits = &at->matcher->habits;
  reading.is_fitted = true;
  if (directive->step > 0) {
    reading.gain = directive->step;
    reading.zero = directive->zero_point;
    offer(at, reading, penalty, true);
    return;
  }
  if (!is_known(at) && at->described->content == OB_CONTENT_TYPED &&
      at->matcher->producers[at->tensor] == OB_INPUT_NODE)
    offer(at, reading, penalty, false);
  if (!is_known(at) || offer_operand_step(at, reading, penalty)) return;
  if (ob_pairs_misfit(&at->pairs, 1, 0) < 1e-6) offer(at, reading, penalty / 2, true);
  bool has_offsets = !is_stranger(habits->offset, habits->fitted);
  ob_pairs_fit_step(&at->pairs, false, &reading);
  offer(at, reading, penalty, false);
  bool is_input = at->matcher->producers[at->tensor] == OB_INPUT_NODE;
  if (at->matcher->knows_habits && habits->fitted >= 3 && !has_offsets && !is_input) return;
  ob_pairs_fit_step(&at->pairs, true, &reading);
  offer(at, reading, penalty * (has_offsets ? 1.05 : UNUSUAL), false);
}

static void offer_scales(trial *at, ob_dtype dtype, ob_layout layout, double penalty) {
  ob_reading reading = {dtype, layout, 1, 0};
  gather(at, dtype, layout);
  if (at->declared->quant.count)
    offer_quantised(at, reading, penalty);
  else if (ob_dtype_is_float(at->declared->dtype) && !ob_dtype_is_float(dtype))
    offer_fitted(at, reading, penalty);
  else
    offer(at, reading, penalty, false);
}

// 0 if the layer can't have the type. A file that was cut short has the size of a narrower one.
static double type_penalty(const trial *at, ob_dtype dtype) {
  const ob_dumped *layer = at->described;
  ob_dtype own = at->declared->dtype, other = ob_other_sign(dtype);
  if (!holds(layer, ob_shape_count(&at->shape), dtype)) return 0;
  if (at->matcher->request->is_literal) return dtype == own && dtype == layer->dtype;
  if (layer->content == OB_CONTENT_TYPED)
    return dtype == layer->dtype || (dtype == own && other == layer->dtype);
  if (layer->directive.has_sign && other != dtype &&
      layer->directive.is_signed != (ob_dtypes[dtype].min < 0))
    return 0;
  if (layer->content == OB_CONTENT_SIGNLESS) return dtype == layer->dtype || other == layer->dtype;
  if (dtype == own || (other == own && at->declared->quant.count)) return 1;
  // Nothing can be recomputed for an input, but its real values must lie on its grid.
  if (dtype == OB_FLOAT32 && at->declared->quant.count && !is_known(at)) return 1.01;
  if (dtype != OB_FLOAT32 && dtype != OB_FLOAT16 && other == dtype) return 0;
  const size_t *seen = at->matcher->habits.dtypes;
  return seen[dtype] || seen[other] || layer->directive.step > 0 ? 1.01 : INFINITY;
}

ob_likeness ob_matcher_compare(ob_matcher *matcher, int32_t layer, int32_t tensor, size_t limit) {
  trial at = {matcher,
              layer,
              tensor,
              &matcher->request->layers[layer],
              &matcher->graph->tensors[tensor],
              .limit = limit,
              .best = {.misfit = INFINITY, .unlikeness = 1},
              .best_score = INFINITY};
  if (!ob_matcher_sizes_agree(matcher, layer, tensor)) return at.best;
  ob_matcher_shape(matcher, tensor, at.described, &at.shape);
  size_t room = ob_shape_count(&at.shape) * matcher->samples;
  if (room > limit) room = limit;
  at.pairs.found = ob_alloc(2 * room + 1, sizeof(double));
  at.pairs.expected = at.pairs.found + room;
  unsigned allowed = ob_matcher_layouts(matcher, layer, &at.shape);
  ob_layout usual = usual_layout(matcher, allowed);
  for (ob_dtype dtype = OB_BOOL; dtype <= OB_FLOAT64; dtype++) {
    double penalty = type_penalty(&at, dtype);
    for (ob_layout layout = 0; penalty > 0 && layout < OB_LAYOUTS; layout++)
      if (allowed >> layout & 1)
        offer_scales(&at, dtype, layout, layout == usual ? penalty : penalty * UNUSUAL);
    // Another shape with as many values: only they can show that it is a mere reshape.
    if (penalty > 0 && !allowed) offer_scales(&at, dtype, OB_LAYOUT_SAME, INFINITY);
  }
  free(at.pairs.found);
  at.best.had_layouts = (allowed & (allowed - 1)) != 0;
  return at.best;
}
