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
  return ob_scene_is_like(inquiry->scenes[0], &again.actual[head->outputs[lab->target]]);
}

static ob_array shuffled(const ob_array *seen, ob_random *random, ob_arena *arena) {
  ob_array made = ob_array_copy(arena, seen);
  for (size_t i = 1, count = ob_array_count(seen); i < count; i++) {
    size_t other = ob_random_bits(random) % (i + 1);
    ob_copy_elements(&made, i, &made, other, other != i);
    ob_copy_elements(&made, other, seen, i, 1);
  }
  return made;
}

// From the values' own range, or a wider one around zero. Sums of evenly spread values hardly vary,
// so most rounds fill only a part of it.
static ob_array generate(const ob_array *seen, unsigned round, ob_random *random, ob_arena *arena) {
  const ob_dtype_info *type = &ob_dtypes[seen->dtype];
  size_t count = ob_array_count(seen);
  double low = INFINITY, high = -INFINITY;
  for (size_t i = 0; i < count; i++) {
    double value = ob_array_real(seen, i);
    if (!isfinite(value)) continue;
    low = fmin(low, value);
    high = fmax(high, value);
  }
  enum { WIDE, OWN, PART_OF_WIDE, PART_OF_OWN, BOTH_ENDS, ONE_END };
  unsigned style = round % OB_MAX_PROBES;
  if ((style != OWN && style != PART_OF_OWN) || !(low < high)) {
    double reach = low <= high ? fmax(2 * fmax(-low, high), 1) : 1;
    low = type->format ? -fmin(reach, type->format->max) : (double)type->min;
    high = type->format ? -low : (double)type->max;
  }
  double width = style >= BOTH_ENDS      ? 0.2
                 : style >= PART_OF_WIDE ? 0.25 + ob_random_unit(random) / 2
                                         : 1;
  ob_array made = ob_array_create(arena, seen->dtype, &seen->shape);
  for (size_t i = 0; i < count; i++) {
    double share = width * ob_random_unit(random);
    if (style == ONE_END || (style == BOTH_ENDS && ob_random_unit(random) < 0.5)) share = 1 - share;
    ob_array_set_real(&made, i, low * (1 - share) + high * share);
  }
  return made;
}

// Only what the ops work on changes: scales, shapes and indices stay. Plain integers may become
// those later in a group, and in one op they keep their values, lest one be a divisor of 0.
static ob_exhibit generate_inputs(ob_inquiry *inquiry, unsigned round) {
  ob_lab *lab = &inquiry->lab;
  const ob_array *seen = lab->faulty->exhibits[0].values;
  ob_exhibit exhibit = {ob_arena_copy(&lab->arena, seen, lab->graph->tensor_count * sizeof *seen)};
  ob_random random = {round};
  for (size_t member = 0; member < lab->faulty->unit.node_count; member++) {
    ob_site site = ob_lab_site(lab, inquiry->scenes[0], member, &lab->arena);
    for (size_t i = 0; i < site.node.input_count; i++) {
      int32_t t = site.node.inputs[i];
      if (t == OB_ABSENT || !seen[t].data || lab->graph->tensors[t].data ||
          !ob_site_is_data(&site, i))
        continue;
      if (site.inputs[i].quant.count || ob_dtype_is_float(seen[t].dtype))
        exhibit.values[t] = generate(&seen[t], round, &random, &lab->arena);
      else if (lab->faulty->unit.node_count == 1)
        exhibit.values[t] = shuffled(&seen[t], &random, &lab->arena);
    }
  }
  return exhibit;
}

static ob_scene *generate_scene(ob_inquiry *inquiry, unsigned round) {
  ob_exhibit exhibit = generate_inputs(inquiry, round);
  return run(inquiry, &exhibit) ? ob_lab_scene(&inquiry->lab, &exhibit) : NULL;
}

// No backend runs it, so the first sample's result stands in, for its shape.
static ob_scene *imagine_scene(ob_inquiry *inquiry, unsigned round) {
  if (!inquiry->imagined[round]) {
    ob_exhibit exhibit = generate_inputs(inquiry, round);
    exhibit.actual = inquiry->lab.faulty->exhibits[0].actual;
    inquiry->imagined[round] = ob_lab_scene(&inquiry->lab, &exhibit);
  }
  return inquiry->imagined[round];
}

static bool are_apart(ob_interval a, ob_interval b) {
  if (isinf(a.radius) || isinf(b.radius) || (isnan(a.centre) && isnan(b.centre))) return false;
  return a.centre != b.centre && !(fabs(a.centre - b.centre) <= a.radius + b.radius);
}

bool ob_probe_separates(ob_inquiry *inquiry, unsigned round, const ob_candidate *a,
                        const ob_candidate *b) {
  ob_lab *lab = &inquiry->lab;
  ob_scene *scene = imagine_scene(inquiry, round);
  if (!scene->correct) return false;
  ob_arena scratch = {0};
  const ob_interval *first =
      ob_lab_predict(lab, scene, a->member, &a->guess, NULL, scene->count, &scratch);
  const ob_interval *second =
      ob_lab_predict(lab, scene, b->member, &b->guess, NULL, scene->count, &scratch);
  bool separates = false;
  for (size_t i = 0; first && second && i < scene->count && !separates; i++) {
    ob_interval widened = {first[i].centre,
                           first[i].radius + (lab->is_local ? 0 : scene->correct[i].radius)};
    separates = are_apart(widened, second[i]);
  }
  ob_arena_clear(&scratch);
  return separates;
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
