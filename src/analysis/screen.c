#include "analysis/screen.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct ob_output_watch {
  uint64_t last[OB_ROLES];
  bool has_run[OB_ROLES], has_changed[OB_ROLES];
};

static bool has_output(const ob_side *side, int32_t tensor) {
  return !side->dump || ob_dump_has(side->dump, tensor);
}

void ob_screen_begin(ob_comparison *comparison) {
  const ob_graph *graph = comparison->graph;
  ob_record *record = comparison->record;
  comparison->screened = OB_NEW(comparison->arena, ob_screened, comparison->sample_count);
  comparison->watches = OB_NEW(comparison->arena, struct ob_output_watch, graph->output_count);
  record->outputs = OB_NEW(comparison->arena, ob_output_record, graph->output_count);
  record->output_count = graph->output_count;
  record->flips = OB_NEW(comparison->arena, ob_flip, OB_MAX_FLIPS);
  for (size_t i = 0; i < graph->output_count; i++) {
    int32_t tensor = graph->outputs[i];
    record->outputs[i].name = ob_tensor_label(comparison, tensor);
    record->outputs[i].is_quantised = graph->tensors[tensor].quant.count > 0;
  }
}

static bool is_on_both_sides(const ob_comparison *comparison, size_t output) {
  int32_t tensor = comparison->graph->outputs[output];
  return has_output(&comparison->sides[OB_ROLE_TARGET], tensor) &&
         has_output(&comparison->sides[OB_ROLE_REF], tensor);
}

uint64_t ob_screen_hash(const ob_comparison *comparison, const ob_array *outputs) {
  uint64_t hash = 0;
  for (size_t i = 0; i < comparison->graph->output_count; i++)
    if (outputs[i].data && is_on_both_sides(comparison, i)) hash = ob_hash_array(hash, &outputs[i]);
  return hash;
}

// Scores are one vector, or a batch of them. Maps, boxes and images have no single prediction.
static size_t class_count(const ob_array *array) {
  const ob_shape *shape = &array->shape;
  size_t count = ob_array_count(array);
  for (int axis = 0; axis < shape->rank; axis++)
    if ((size_t)shape->dims[axis] == count) return count;
  return shape->rank == 2 ? (size_t)shape->dims[1] : 0;
}

static size_t top_index(const ob_array *array, size_t first, size_t count) {
  size_t top = first;
  for (size_t i = first + 1; i < first + count; i++)
    if (ob_array_real(array, i) > ob_array_real(array, top)) top = i;
  return top;
}

// Fills the place and the classes of the first flip, if there is one.
static bool prediction_flips(const ob_array *ref, const ob_array *target, ob_flip *out_flip) {
  size_t classes = class_count(ref), count = ob_array_count(ref);
  if (classes < 2 || count != ob_array_count(target)) return false;
  for (size_t first = 0; first < count; first += classes) {
    size_t ref_top = top_index(ref, first, classes), target_top = top_index(target, first, classes);
    if (ref_top == target_top) continue;
    *out_flip = (ob_flip){.first = first, .classes = {target_top - first, ref_top - first}};
    out_flip->leads[OB_ROLE_TARGET] =
        ob_array_real(target, target_top) - ob_array_real(target, ref_top);
    out_flip->leads[OB_ROLE_REF] = ob_array_real(ref, ref_top) - ob_array_real(ref, target_top);
    return true;
  }
  return false;
}

bool ob_screen_flips(const ob_comparison *comparison, const ob_array *a, const ob_array *b) {
  for (size_t i = 0; i < comparison->graph->output_count; i++)
    if (a[i].data && b[i].data && prediction_flips(&a[i], &b[i], &(ob_flip){0})) return true;
  return false;
}

// Returns the largest difference relative to the largest value.
static double measure_difference(const ob_array *a, const ob_array *b, ob_output_record *output) {
  if (ob_array_count(a) != ob_array_count(b)) return INFINITY;
  double largest = 0, size = 0;
  bool non_finite = false;
  for (size_t i = 0, count = ob_array_count(a); i < count; i++) {
    double left = ob_array_real(a, i), right = ob_array_real(b, i);
    if (isfinite(left) && isfinite(right)) {
      largest = fmax(largest, fabs(left - right));
      size = fmax(size, fmax(fabs(left), fabs(right)));
    } else {
      non_finite |= left != right && !(isnan(left) && isnan(right));
    }
  }
  output->max_abs_diff = fmax(output->max_abs_diff, largest);
  output->samples_non_finite += non_finite;
  if (output->is_quantised) size = (double)ob_dtypes[a->dtype].max;
  return non_finite ? INFINITY : size > 0 ? largest / size : 0;
}

// No op answers for an output that is an input, a constant or an earlier output.
static void check_plain_copies(const ob_comparison *comparison, ob_side *side, ob_sample *sample) {
  const ob_array *values = ob_sample_ends(comparison, sample, side->role);
  for (size_t i = 0; i < comparison->graph->output_count && !side->miscopied; i++) {
    int32_t tensor = comparison->graph->outputs[i];
    const ob_array *output = &sample->outputs[side->role][i];
    if (output->data && output->data != values[tensor].data &&
        !ob_same_bytes(output, &values[tensor]))
      side->miscopied = comparison->record->outputs[i].name;
  }
}

void ob_screen_sample(ob_comparison *comparison, ob_sample *sample) {
  ob_record *record = comparison->record;
  ob_screened *screened = &comparison->screened[sample->index];
  for (ob_role role = 0; role < OB_ROLES; role++) {
    screened->hashes[role] = ob_screen_hash(comparison, sample->outputs[role]);
    check_plain_copies(comparison, &comparison->sides[role], sample);
  }
  for (size_t i = 0; i < record->output_count; i++) {
    const ob_array *target = &sample->outputs[OB_ROLE_TARGET][i],
                   *ref = &sample->outputs[OB_ROLE_REF][i];
    if (!target->data || !ref->data) continue;
    ob_output_record *output = &record->outputs[i];
    output->is_compared = screened->is_compared = true;
    if (ob_same_bytes(target, ref)) continue;
    screened->differs = true;
    output->samples_differing++;
    screened->distance = fmaxf(screened->distance, (float)measure_difference(target, ref, output));
    ob_flip flip;
    if (!prediction_flips(ref, target, &flip)) continue;
    output->top1_flips++;
    if (!screened->flips && record->flip_count < OB_MAX_FLIPS) {
      flip.sample = sample->index;
      flip.label = ob_sample_label(comparison, sample->index);
      flip.output = i;
      record->flips[record->flip_count++] = flip;
    }
    screened->flips = true;
  }
  record->samples++;
  record->samples_differing += screened->differs;
  record->samples_flipped += screened->flips;
  ob_screen_watch(comparison, sample);
}

void ob_screen_watch(ob_comparison *comparison, const ob_sample *sample) {
  for (size_t i = 0; i < comparison->graph->output_count; i++)
    for (ob_role role = 0; role < OB_ROLES; role++) {
      struct ob_output_watch *watch = &comparison->watches[i];
      if (!sample->outputs[role][i].data || watch->has_changed[role]) continue;
      uint64_t hash = ob_hash_array(0, &sample->outputs[role][i]);
      watch->has_changed[role] = watch->has_run[role] && hash != watch->last[role];
      watch->has_run[role] = true;
      watch->last[role] = hash;
    }
}

bool ob_screen_is_frozen(const ob_comparison *comparison, ob_role role, size_t output) {
  const struct ob_output_watch *watch = &comparison->watches[output];
  return watch->has_run[role] && !watch->has_changed[role] &&
         watch->has_changed[ob_other_role(role)];
}

static int compare_samples(const void *left, const void *right, void *screened) {
  size_t first = *(const size_t *)left, second = *(const size_t *)right;
  const ob_screened *a = (const ob_screened *)screened + first,
                    *b = (const ob_screened *)screened + second;
  if (a->flips != b->flips) return a->flips ? -1 : 1;
  if (a->distance != b->distance) return a->distance > b->distance ? -1 : 1;
  if (a->differs != b->differs) return a->differs ? -1 : 1;
  // Equal ones come in a fixed shuffle, so that the first few are not all from one end of the set.
  uint64_t order_a = ob_random_bits(&(ob_random){first}),
           order_b = ob_random_bits(&(ob_random){second});
  return (order_a > order_b) - (order_a < order_b);
}

size_t *ob_screen_ranking(const ob_comparison *comparison) {
  size_t count = comparison->record->samples;
  size_t *ranking = OB_NEW(comparison->arena, size_t, count);
  for (size_t i = 0; i < count; i++) ranking[i] = i;
  qsort_r(ranking, count, sizeof *ranking, compare_samples, comparison->screened);
  return ranking;
}
