#include "analysis/quant/suspects.h"

#include <math.h>
#include <stdlib.h>

#include "analysis/quant/roles.h"
#include "analysis/quant/weights.h"
#include "base/text.h"

// A layer of 8 bits that is used well has 35 to 45 dB.
static const double FINE_DB = 60, POOR_WEIGHTS_DB = 35, POOR_DB = 30, VERY_POOR_DB = 20,
                    USABLE_DB = 10;
static const double WASTEFUL = 6; // times the range that the values use
enum { FEW_STEPS = 64, VERY_FEW_STEPS = 16, ENOUGH_PER_SLICE = 8 };

typedef struct ob_lineup {
  ob_study *study;
  ob_suspect *suspects;
  size_t count, retrained;
} ob_lineup;

static double steps_of(const ob_grid *grid) {
  return round((grid->high - grid->low) / grid->step);
}

static void check_clipping(ob_lineup *lineup, size_t index, const ob_grid *grid) {
  ob_arena *arena = lineup->study->report;
  const ob_layer_sums *sums = &lineup->study->layers[index].sums;
  double sqnr = ob_decibels(sums->local.signal, sums->clipping), share = sums->clipped / sums->seen;
  if (!sums->clipped || sqnr >= POOR_DB ||
      sums->clipping < 3 * (sums->activations - sums->clipping))
    return;
  ob_grid wider =
      ob_grid_spanning(fmin(grid->low, sums->low), fmax(grid->high, sums->high), steps_of(grid));
  lineup->suspects[lineup->count++] = (ob_suspect){
      OB_LOSS_CLIPPING,
      sqnr,
      {index, .has_grid = true, .grid = wider},
      ob_arena_format(arena,
                      "%.3g%% of its values lie outside its range of %.4g to %.4g; they "
                      "span %.4g to %.4g",
                      100 * share, grid->low, grid->high, sums->low, sums->high),
      "Widening the range",
      ob_arena_format(arena, "give it the range %.4g to %.4g: %s", wider.low, wider.high,
                      ob_loss_causes[OB_LOSS_CLIPPING].remedy),
      {{"clipped_fraction", share},
       {"range_min", grid->low},
       {"range_max", grid->high},
       {"seen_min", sums->low},
       {"seen_max", sums->high}}};
}

typedef struct ob_collapse {
  int axis;
  size_t collapsed, varying;
} ob_collapse;

// Along the axis where the largest share of the slices that vary has at most two levels.
static ob_collapse find_collapse(const ob_layer_sums *sums, const ob_grid *grid) {
  ob_collapse worst = {0, 0, 1};
  for (size_t a = 0; a < OB_SLICED_AXES; a++) {
    const ob_slices *slices = &sums->slices[a];
    ob_collapse found = {slices->axis};
    for (size_t i = 0; slices->values >= ENOUGH_PER_SLICE && i < slices->count; i++) {
      if (!(slices->high[i] > slices->low[i])) continue;
      found.varying++;
      found.collapsed += rint(slices->high[i] / grid->step) - rint(slices->low[i] / grid->step) < 2;
    }
    if (found.collapsed * worst.varying > worst.collapsed * found.varying) worst = found;
  }
  return worst;
}

static void check_collapse(ob_lineup *lineup, size_t index, const ob_grid *grid) {
  ob_study *study = lineup->study;
  const ob_layer *layer = &study->layers[index];
  const ob_layer_sums *sums = &layer->sums;
  const ob_node *node =
      layer->main_node == OB_ABSENT ? NULL : &study->quantised.graph->nodes[layer->main_node];
  // Their range is fixed, and most of their values are rightly near its ends.
  bool is_fixed = node && (ob_kind_is(node, "softmax") || ob_kind_is(node, "logistic")) &&
                  grid->high < WASTEFUL;
  // Pools have to keep their input's scale, however small their results are.
  for (size_t i = 0; node && ob_kind_is(node, "average_pool_2d") && i < layer->region.input_count;
       i++)
    is_fixed |= ob_quant_equal(&study->quantised.quants[layer->region.inputs[i]],
                               &study->quantised.quants[layer->tensor]);
  double rounding = sums->activations - sums->clipping, used = sums->high - sums->low;
  if (is_fixed || !(rounding > 0) || !(used > 0)) return;
  double sqnr = ob_decibels(sums->local.signal, rounding);
  ob_collapse collapse = find_collapse(sums, grid);
  bool is_wasteful = grid->high - grid->low >= WASTEFUL * used && sqnr < POOR_DB;
  if (!is_wasteful && 8 * collapse.collapsed < collapse.varying) return;
  ob_suspect *suspect = &lineup->suspects[lineup->count++];
  *suspect = (ob_suspect){OB_LOSS_RANGE_COLLAPSE,
                          sqnr,
                          {index, .has_grid = true},
                          .figures = {{"levels_used", floor(used / grid->step) + 1},
                                      {"slices_collapsed", (double)collapse.collapsed},
                                      {"range_min", grid->low},
                                      {"range_max", grid->high},
                                      {"seen_min", sums->low},
                                      {"seen_max", sums->high}}};
  if (is_wasteful) {
    size_t levels = (size_t)(used / grid->step) + 1;
    suspect->cure.grid = ob_grid_spanning(sums->low, sums->high, steps_of(grid));
    suspect->sign = ob_arena_format(
        study->report,
        "its values span %.4g to %.4g, only %zu level%s of its range of %.4g to %.4g", sums->low,
        sums->high, levels, ob_plural(levels), grid->low, grid->high);
    suspect->tried = "Narrowing the range";
    suspect->remedy =
        ob_arena_format(study->report,
                        "give it a range near %.4g to %.4g: calibrate without outliers or by "
                        "percentiles, and don't let it share a scale with larger values",
                        sums->low, sums->high);
    return;
  }
  suspect->cure.grid = (ob_grid){grid->low, grid->high, grid->step / (UINT8_MAX + 1)};
  suspect->sign =
      ob_arena_format(study->report,
                      "%zu of its %zu slices along axis %d are left with one or two levels, at a "
                      "step of %.4g",
                      collapse.collapsed, collapse.varying, collapse.axis, grid->step);
  suspect->tried = "Giving it 8 more bits";
  suspect->remedy = "keep it in 16 bits, or bring its channels to similar ranges: equalise them, "
                    "or split values of different kinds into tensors of their own";
}

// Where the inputs are ruined already, the layer's signal says nothing about its weights.
static bool has_usable_inputs(const ob_study *study, const ob_layer *layer) {
  for (size_t i = 0; i < layer->region.input_count; i++) {
    const ob_power *whole = &study->layers[study->layer_of[layer->region.inputs[i]]].sums.whole;
    if (ob_decibels(whole->signal, whole->noise) < USABLE_DB) return false;
  }
  return true;
}

static void check_weights(ob_lineup *lineup, size_t index) {
  ob_study *study = lineup->study;
  const ob_layer *layer = &study->layers[index];
  double sqnr = ob_decibels(layer->sums.local.signal, layer->sums.weights);
  if (layer->sums.is_unsplit || sqnr >= FINE_DB || layer->main_node == OB_ABSENT) return;
  ob_weights_view view = {.cure = {index, true}};
  bool is_known = ob_weights_examine(study, index, &view);
  if (!is_known && !ob_kind_is(&study->quantised.graph->nodes[layer->main_node], "packed_matmul"))
    return;
  lineup->retrained += view.is_retrained && sqnr < POOR_WEIGHTS_DB;
  // Small channels can be lost unseen beside large ones, until a later layer scales them up.
  double few_steps = sqnr < POOR_WEIGHTS_DB ? FEW_STEPS : VERY_FEW_STEPS;
  bool is_coarse = is_known && (view.quartile_peak < few_steps || view.saturated >= OB_SATURATED);
  if (view.is_retrained ||
      (!is_coarse && (sqnr >= VERY_POOR_DB || !has_usable_inputs(study, layer))))
    return;
  if (!is_coarse) view.cure.weights = NULL; // a scale for each channel would change little
  ob_buffer sign = {0};
  ob_buffer_printf(&sign, "its weights alone leave it %.1f dB", sqnr);
  if (view.saturated >= OB_SATURATED)
    ob_buffer_printf(&sign, ": %.3g%% of them are at the ends of their range",
                     100 * view.saturated);
  else if (is_coarse && view.channels > 1)
    ob_buffer_printf(&sign,
                     ": %zu channels have %zu scale%s, and a quarter of them stay within "
                     "%.0f steps of zero",
                     view.channels, view.scales, ob_plural(view.scales), view.quartile_peak);
  else if (is_coarse)
    ob_buffer_printf(&sign, ": they stay within %.0f steps of zero", view.quartile_peak);
  ob_suspect *suspect = &lineup->suspects[lineup->count++];
  *suspect = (ob_suspect){
      OB_LOSS_WEIGHTS,
      sqnr,
      view.cure,
      ob_buffer_finish(&sign, study->report),
      view.cure.weights ? "Giving each channel its own 8-bit scale" : "Taking the float weights",
      view.cure.weights
          ? ob_loss_causes[OB_LOSS_WEIGHTS].remedy
          : "give these weights more bits or finer scales, or keep the layer in float",
      {{"weights_sqnr_db", sqnr},
       {is_known ? "channels" : NULL, (double)view.channels},
       {"scales", (double)view.scales},
       {"channels_vanished", (double)view.vanished}}};
}

static int worst_first(const void *a, const void *b) {
  const ob_suspect *left = a, *right = b;
  if (left->sqnr != right->sqnr) return left->sqnr < right->sqnr ? -1 : 1;
  if (left->cure.layer != right->cure.layer) return left->cure.layer < right->cure.layer ? -1 : 1;
  return (int)left->loss - (int)right->loss;
}

ob_suspect *ob_suspects_find(ob_study *study, size_t *out_count) {
  ob_lineup lineup = {study, OB_NEW(&study->arena, ob_suspect, OB_LOSS_COUNT * study->layer_count)};
  for (size_t l = 0; l < study->layer_count; l++) {
    if (!study->layers[l].sums.has_local) continue;
    check_weights(&lineup, l);
    ob_grid grid;
    if (!ob_subject_grid(&study->quantised, study->layers[l].tensor, &grid)) continue;
    size_t before = lineup.count;
    check_clipping(&lineup, l, &grid);
    if (lineup.count == before) check_collapse(&lineup, l, &grid);
  }
  if (lineup.retrained)
    ob_study_note(study,
                  "the weights of %zu layer%s differ from the float model's by more than rounding, "
                  "as after quantisation-aware training; their figures include that difference",
                  lineup.retrained, ob_plural(lineup.retrained));
  study->is_retrained = lineup.retrained > 0;
  qsort(lineup.suspects, lineup.count, sizeof *lineup.suspects, worst_first);
  *out_count = lineup.count;
  return lineup.suspects;
}
