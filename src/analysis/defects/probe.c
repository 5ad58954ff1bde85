#include "analysis/defects/probe.h"

static bool run(ob_inquiry *inquiry, ob_exhibit *exhibit) {
  const ob_case *faulty = inquiry->lab.faulty;
  return faulty->probe && faulty->probe(faulty->probe_context, &inquiry->lab.arena, exhibit);
}

bool ob_probe_shows_fault(ob_inquiry *inquiry) {
  const ob_lab *lab = &inquiry->lab;
  ob_exhibit again = {lab->faulty->exhibits[0].values};
  if (!run(inquiry, &again)) return false;
  const ob_node *head = &lab->graph->nodes[ob_unit_head(&lab->faulty->unit)];
  const ob_array *actual = &again.actual[head->outputs[lab->target]];
  const ob_scene *scene = inquiry->scenes[0];
  if (!actual->data || !ob_shape_equal(&actual->shape, &scene->actual->shape)) return false;
  for (size_t i = 0; i < scene->count; i++) {
    ob_interval earlier = {ob_array_real(scene->actual, i), 2 * scene->correct[i].radius};
    if (!ob_is_within(earlier, actual, i)) return false;
  }
  return true;
}

// Rounds alternate between the values' own range and a wider one around zero. Plain integers may
// be shapes or indices, so they stay.
static ob_array generate(const ob_tensor *tensor, const ob_array *seen, unsigned round,
                         ob_random *random, ob_arena *arena) {
  const ob_dtype_info *type = &ob_dtypes[seen->dtype];
  if (!type->format && !tensor->quant.count) return *seen;
  size_t count = ob_array_count(seen);
  double low = INFINITY, high = -INFINITY;
  for (size_t i = 0; i < count; i++) {
    double value = ob_array_real(seen, i);
    if (!isfinite(value)) continue;
    low = fmin(low, value);
    high = fmax(high, value);
  }
  if (round % 2 == 0 || !(low < high)) {
    double reach = low <= high ? fmax(2 * fmax(-low, high), 1) : 1;
    low = type->format ? -reach : (double)type->min;
    high = type->format ? reach : (double)type->max;
  }
  // Sums of evenly spread values hardly vary, so every third input fills only a part of the range.
  if (round % 3 == 2) high = low + (high - low) * (0.25 + ob_random_unit(random) / 2);
  ob_array made = ob_array_create(arena, seen->dtype, &seen->shape);
  for (size_t i = 0; i < count; i++)
    ob_array_set_real(&made, i, low + (high - low) * ob_random_unit(random));
  return made;
}

static ob_scene *generate_scene(ob_inquiry *inquiry, unsigned round) {
  ob_lab *lab = &inquiry->lab;
  const ob_array *seen = lab->faulty->exhibits[0].values;
  ob_exhibit exhibit = {ob_arena_copy(&lab->arena, seen, lab->graph->tensor_count * sizeof *seen)};
  ob_random random = {round};
  for (size_t t = 0; t < lab->graph->tensor_count; t++)
    if (seen[t].data && !lab->graph->tensors[t].data)
      exhibit.values[t] = generate(&lab->graph->tensors[t], &seen[t], round, &random, &lab->arena);
  return run(inquiry, &exhibit) ? ob_lab_scene(lab, &exhibit) : NULL;
}

size_t ob_probe_more_scenes(ob_inquiry *inquiry) {
  enum { FIRST_ROUND = 60 }; // apart from those that test candidates
  size_t had = inquiry->scene_count;
  for (unsigned round = 0; round < OB_MAX_SCENES - OB_MAX_EXHIBITS; round++) {
    ob_scene *scene = generate_scene(inquiry, FIRST_ROUND + round);
    bool is_wrong = false;
    for (size_t i = 0; scene && scene->correct && i < scene->count; i++)
      is_wrong |= !ob_is_within(scene->correct[i], scene->actual, i);
    if (is_wrong) inquiry->scenes[inquiry->scene_count++] = scene;
  }
  return inquiry->scene_count - had;
}

void ob_probe_candidates(ob_inquiry *inquiry, unsigned round) {
  ob_lab *lab = &inquiry->lab;
  ob_scene *scene = generate_scene(inquiry, round);
  if (!scene) return;
  ob_evidence found[OB_MAX_CANDIDATES] = {0};
  bool shows_defect = false;
  for (size_t i = 0; i < inquiry->candidate_count; i++) {
    const ob_candidate *candidate = &inquiry->candidates[i];
    if (candidate->is_refuted) continue;
    found[i] = ob_evidence_for(lab, scene, candidate->member, &candidate->guess);
    shows_defect |= found[i].fits && found[i].witnesses;
  }
  for (size_t i = 0; shows_defect && i < inquiry->candidate_count; i++) {
    inquiry->candidates[i].is_refuted = !found[i].fits;
    if (found[i].fits) ob_evidence_add(&inquiry->candidates[i].evidence, &found[i]);
  }
}
