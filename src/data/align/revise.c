// What files don't state about a layer is first fitted to its own op. That would hide an op whose
// result later ops read otherwise, and would give a faulty layer a meaningless scale. So the
// layers that read it have the last word.
#include <math.h>
#include <string.h>

#include "data/align/matcher.h"

enum { MAX_REGION = 16, MAX_SOURCES = 8, OCTAVES = 10, REFINEMENTS = 24 };

// The ops between matched tensors and one whose layer is being chosen.
typedef struct region {
  ob_matcher *matcher;
  int32_t tensor, layer;
  int nodes[MAX_REGION]; // in execution order
  int32_t sources[MAX_SOURCES];
  size_t node_count, source_count;
} region;

static bool trace(region *part, int32_t tensor) {
  ob_matcher *matcher = part->matcher;
  if (tensor == OB_ABSENT || !matcher->is_live[tensor] || matcher->marks[tensor] == matcher->mark)
    return true;
  matcher->marks[tensor] = matcher->mark;
  int node = matcher->producers[tensor];
  if (matcher->seats[tensor].layer != OB_ABSENT) {
    if (part->source_count < MAX_SOURCES && node >= matcher->floor)
      part->sources[part->source_count++] = tensor;
    return true;
  }
  if (node == OB_INPUT_NODE) return true;
  if (part->node_count == MAX_REGION) return false;
  size_t at = part->node_count++;
  for (; at > 0 && part->nodes[at - 1] > node; at--) part->nodes[at] = part->nodes[at - 1];
  part->nodes[at] = node;
  const ob_node *op = &matcher->graph->nodes[node];
  for (size_t i = 0; i < op->input_count; i++)
    if (!trace(part, op->inputs[i])) return false;
  return true;
}

static void read_as(region *part, int32_t source, ob_reading reading) {
  ob_matcher *matcher = part->matcher;
  matcher->seats[source].fit.reading = reading;
  ob_error_destroy(ob_matcher_adopt(matcher, source)); // these readings keep integers storable
  for (size_t i = 0; i < part->node_count; i++) ob_matcher_compute(matcher, part->nodes[i]);
}

static double misfit_with(region *part, int32_t source, ob_reading reading) {
  ob_matcher *matcher = part->matcher;
  if (!ob_matcher_spend(matcher, part->node_count)) return INFINITY;
  read_as(part, source, reading);
  ob_likeness fit;
  if (part->layer == OB_ABSENT)
    ob_matcher_search(matcher, part->tensor, false, &fit);
  else
    fit = ob_matcher_compare(matcher, part->layer, part->tensor, OB_GLANCE * 4);
  return fit.is_telling && !isnan(fit.misfit) ? fit.misfit : INFINITY;
}

static double misfit_at(region *part, int32_t source, ob_reading reading, double octaves) {
  reading.gain *= exp2(octaves);
  return misfit_with(part, source, reading);
}

// A golden-section search, within `reach` octaves. A best gain at the edge is none: the reader then
// only wants its other operands to vanish.
static double tune_gain(region *part, int32_t source, double reach, ob_reading *reading) {
  double centre = 0, lowest = misfit_at(part, source, *reading, 0), own = lowest;
  for (int octave = -(int)reach; octave <= (int)reach; octave++) {
    double misfit = octave ? misfit_at(part, source, *reading, octave) : own;
    if (misfit < 0.99 * lowest) lowest = misfit, centre = octave;
  }
  if (isinf(lowest) || fabs(centre) >= OCTAVES) return own;
  const double golden = 0.381966;
  double low = centre - fmin(reach, 1), high = centre + fmin(reach, 1);
  for (int round = 0; round < REFINEMENTS; round++) {
    bool goes_up = high - centre > centre - low;
    double probe = centre + golden * ((goes_up ? high : low) - centre);
    double misfit = misfit_at(part, source, *reading, probe);
    if (misfit < lowest) {
      *(goes_up ? &low : &high) = centre;
      centre = probe;
      lowest = misfit;
    } else {
      *(goes_up ? &high : &low) = probe;
    }
  }
  if (lowest > 0.7 * own) return own;
  reading->gain *= exp2(centre);
  return lowest;
}

// How far its own op leaves a fitted gain in doubt, in octaves.
static double doubt_of(const ob_seat *seat) {
  if (!seat->fit.reading.is_fitted || seat->fit.keeps_step || seat->fit.misfit < OB_CLOSE) return 0;
  return seat->fit.misfit < OB_GOOD ? log2(1 + seat->fit.misfit) : OCTAVES;
}

static size_t list_readings(const ob_matcher *matcher, int32_t source, ob_reading *out_readings) {
  const ob_seat *seat = &matcher->seats[source];
  const ob_dumped *layer = &matcher->request->layers[seat->layer];
  ob_reading now = seat->fit.reading;
  size_t count = 0;
  // An op with a step of its own got that for the type that its values fit, so a reader that takes
  // the other type is itself wrong.
  bool has_own_type = seat->fit.misfit < OB_GOOD && !seat->fit.keeps_step &&
                      matcher->producers[source] != OB_INPUT_NODE &&
                      !strstr(matcher->graph->nodes[matcher->producers[source]].kind, "max_pool");
  if (now.is_fitted && !has_own_type && layer->content != OB_CONTENT_TYPED &&
      !layer->directive.has_sign) {
    out_readings[count] = now;
    out_readings[count++].dtype = ob_other_sign(now.dtype);
  }
  bool may_be_pixels =
      now.dtype == OB_UINT8 || (now.dtype == OB_INT32 && now.zero > 0 && now.zero <= UINT8_MAX);
  if (now.is_fitted && may_be_pixels && matcher->producers[source] == OB_INPUT_NODE &&
      layer->directive.step == 0)
    out_readings[count++] = (ob_reading){now.dtype, now.layout, 1, 0, true}; // raw pixels
  // A layer may return to the usual layout; a reader that wants another one is itself wrong.
  unsigned allowed = ob_matcher_layouts(matcher, seat->layer, &seat->shape);
  const size_t *votes = matcher->habits.layouts;
  for (ob_layout layout = 0; layout < OB_LAYOUTS; layout++) {
    if (!(allowed >> layout & 1) || layout == now.layout) continue;
    if (matcher->producers[source] != OB_INPUT_NODE && votes[layout] <= votes[now.layout]) continue;
    out_readings[count] = now;
    out_readings[count++].layout = layout;
  }
  return count;
}

typedef struct revision {
  int32_t source; // or OB_ABSENT
  ob_reading reading;
  double misfit;
} revision;

static void try_source(region *part, int32_t source, double misfit, revision *best) {
  ob_matcher *matcher = part->matcher;
  const ob_seat *seat = &matcher->seats[source];
  ob_reading now = seat->fit.reading, readings[2 + OB_LAYOUTS] = {now};
  double doubt = part->layer == OB_ABSENT && seat->fit.misfit < OB_GOOD ? 0 : doubt_of(seat);
  size_t count = 1 + (misfit > OB_CLOSE ? list_readings(matcher, source, readings + 1) : 0);
  if (seat->is_confirmed || (count == 1 && doubt == 0)) return;
  for (size_t i = doubt == 0; i < count; i++) {
    double found = doubt > 0 ? tune_gain(part, source, doubt, &readings[i])
                             : misfit_with(part, source, readings[i]);
    if (found < best->misfit && found < (i ? 0.5 : 0.7) * misfit)
      *best = (revision){source, readings[i], found};
  }
  read_as(part, source, now);
}

static bool is_unrevised(const ob_seat *seat) {
  return seat->fit.reading.dtype == seat->first_reading.dtype &&
         seat->fit.reading.layout == seat->first_reading.layout;
}

bool ob_matcher_revise(ob_matcher *matcher, int32_t tensor, int32_t layer, double misfit) {
  region part = {matcher, tensor, layer};
  matcher->mark++;
  if (isnan(misfit) || !trace(&part, tensor)) return false;
  bool is_changed = false;
  for (size_t round = 0; round < part.source_count && misfit > 1e-6; round++) {
    revision best = {OB_ABSENT, .misfit = OB_GOOD};
    for (size_t i = 0; i < part.source_count; i++)
      try_source(&part, part.sources[i], misfit, &best);
    if (best.source == OB_ABSENT) break;
    read_as(&part, best.source, best.reading);
    misfit = best.misfit;
    is_changed = true;
  }
  // With its own op and one reader agreed, a reader that disagrees is the odd one out.
  for (size_t i = 0; i < part.source_count && misfit < OB_CLOSE; i++)
    matcher->seats[part.sources[i]].is_confirmed = is_unrevised(&matcher->seats[part.sources[i]]);
  return is_changed;
}
