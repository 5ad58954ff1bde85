#include "analysis/defects/inquiry.h"

#include <stdlib.h>

enum { SCREEN_SPOTS = 64, MOST_OF_A_CAUSE = 3 };

// In the estimated nanoseconds of ob_lab's `work`.
static const double BUDGET = 8e9, SMALL_WORK = 3e8;

// Up to OB_MAX_SPOTS of the wrong or of the right elements, evenly at random and in random order.
static size_t draw(const ob_scene *scene, bool wrong_ones, size_t *out_drawn) {
  ob_random random = {1};
  size_t seen = 0;
  for (size_t i = 0; i < scene->count; i++) {
    ob_interval correct = scene->correct[i];
    if (isinf(correct.radius) || ob_is_within(correct, scene->actual, i) == wrong_ones) continue;
    size_t slot = ob_random_bits(&random) % (seen + 1);
    if (seen < OB_MAX_SPOTS && slot < seen) out_drawn[seen] = out_drawn[slot];
    if (slot < OB_MAX_SPOTS) out_drawn[slot] = i;
    seen++;
  }
  return seen < OB_MAX_SPOTS ? seen : OB_MAX_SPOTS;
}

static bool choose_spots(ob_inquiry *inquiry, const ob_scene *scene) {
  size_t wrong[OB_MAX_SPOTS], right[OB_MAX_SPOTS];
  size_t wrong_left = draw(scene, true, wrong), right_left = draw(scene, false, right);
  if (!wrong_left) return false;
  while (inquiry->spot_count < OB_MAX_SPOTS && wrong_left + right_left) {
    bool takes_wrong = wrong_left && (!right_left || inquiry->spot_count % 4 < 2);
    inquiry->spots[inquiry->spot_count++] = takes_wrong ? wrong[--wrong_left] : right[--right_left];
  }
  return true;
}

static bool has_same_inputs(const ob_graph *graph, const ob_exhibit *a, const ob_exhibit *b) {
  for (size_t t = 0; t < graph->tensor_count; t++) {
    const ob_array *first = &a->values[t], *second = &b->values[t];
    if (first->data != second->data &&
        (!first->data || !second->data || !ob_array_equal(first, second)))
      return false;
  }
  return true;
}

bool ob_inquiry_open(ob_inquiry *inquiry, const ob_case *faulty) {
  if (!ob_lab_open(&inquiry->lab, faulty)) return false;
  for (size_t i = 0; i < faulty->exhibit_count && inquiry->scene_count < OB_MAX_EXHIBITS; i++) {
    bool is_new = true;
    for (size_t seen = 0; seen < inquiry->scene_count; seen++)
      is_new &= !has_same_inputs(inquiry->lab.graph, inquiry->exhibits[seen], &faulty->exhibits[i]);
    if (is_new) inquiry->exhibits[inquiry->scene_count++] = &faulty->exhibits[i];
  }
  const ob_scene *first = ob_inquiry_scene(inquiry, 0);
  return first->correct && choose_spots(inquiry, first);
}

ob_scene *ob_inquiry_scene(ob_inquiry *inquiry, size_t index) {
  if (!inquiry->scenes[index])
    inquiry->scenes[index] = ob_lab_scene(&inquiry->lab, inquiry->exhibits[index]);
  return inquiry->scenes[index];
}

bool ob_inquiry_is_spent(const ob_inquiry *inquiry) {
  return inquiry->lab.work > BUDGET || inquiry->candidate_count == OB_MAX_CANDIDATES;
}

bool ob_inquiry_is_done(const ob_inquiry *inquiry) {
  size_t found = 0;
  for (size_t i = 0; i < inquiry->candidate_count; i++) {
    const ob_candidate *candidate = &inquiry->candidates[i];
    if (candidate->defect != inquiry->defect || candidate->member != inquiry->member) continue;
    // A weak fit may yet be told from its kin by another input.
    if (ob_evidence_confidence(&candidate->evidence, &candidate->guess) == OB_PROVEN &&
        !candidate->guess.is_far_fetched && !candidate->evidence.misses_bytes)
      return true;
    found++;
  }
  return found >= MOST_OF_A_CAUSE || ob_inquiry_is_spent(inquiry);
}

bool ob_inquiry_affords(const ob_inquiry *inquiry, const ob_site *site, size_t count) {
  size_t members = inquiry->lab.faulty->unit.node_count;
  return (double)(count * members * (members - inquiry->member)) * ob_site_cost(site) <= SMALL_WORK;
}

// It passes if it is within the bound, or if it removes most of the error: rules and groups can
// take a result past the definition's bound.
static bool passes_screen(ob_inquiry *inquiry, const ob_guess *guess) {
  ob_scene *scene = inquiry->scenes[0];
  size_t count = inquiry->spot_count < SCREEN_SPOTS ? inquiry->spot_count : SCREEN_SPOTS;
  ob_arena scratch = {0};
  const ob_interval *intervals =
      ob_lab_predict(&inquiry->lab, scene, inquiry->member, guess, inquiry->spots, count, &scratch);
  double before = 0, after = 0;
  size_t wild_before = 0, wild_after = 0; // misses between a number and NaN or infinity
  bool is_within = intervals != NULL;
  for (size_t s = 0; intervals && s < count; s++) {
    size_t index = inquiry->spots[s];
    double old_miss = ob_miss(scene->correct[index], scene->actual, index);
    bool is_open = isinf(intervals[s].radius);
    double miss = !is_open              ? ob_miss(intervals[s], scene->actual, index)
                  : guess->is_signature ? 0
                                        : old_miss;
    double spread = inquiry->lab.is_local ? 0 : scene->correct[index].radius;
    is_within &= is_open || miss <= 1.25 * intervals[s].radius + spread;
    wild_before += isinf(old_miss) != 0;
    wild_after += isinf(miss) != 0;
    if (isinf(old_miss) || isinf(miss)) continue;
    before += old_miss;
    after += miss;
  }
  ob_arena_clear(&scratch);
  if (is_within) return wild_after < wild_before || after < 0.95 * before;
  if (!intervals || wild_after * 4 > wild_before) return false;
  return after < (wild_before ? 2 : 0.25) * before;
}

bool ob_propose(ob_inquiry *inquiry, ob_guess guess, const char *mechanism, ...) {
  if (ob_inquiry_is_done(inquiry) || !passes_screen(inquiry, &guess)) return false;
  ob_lab *lab = &inquiry->lab;
  double work = lab->work;
  ob_evidence total = ob_evidence_for(lab, inquiry->scenes[0], inquiry->member, &guess);
  for (size_t i = 1; total.fits && i < inquiry->scene_count; i++) {
    ob_evidence more = ob_evidence_for(lab, ob_inquiry_scene(inquiry, i), inquiry->member, &guess);
    ob_evidence_add(&total, &more);
  }
  if (!total.fits) return false;
  // Confirming a fit must not use up the time of its rivals.
  lab->work = work + fmin(lab->work - work, BUDGET / 16);

  va_list arguments;
  va_start(arguments, mechanism);
  char *text = ob_vformat(mechanism, arguments);
  va_end(arguments);
  inquiry->candidates[inquiry->candidate_count++] = (ob_candidate){
      inquiry->defect, inquiry->member, guess, ob_arena_format(&lab->arena, "%s", text), total};
  free(text);
  return true;
}
