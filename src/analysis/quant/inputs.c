// One set of inputs for two models. The files are read for each; where that gives the same values
// but for rounding, they were real ones. Otherwise they are the quantised model's own.
#include <math.h>
#include <string.h>

#include "analysis/quant/study.h"
#include "oracle/limits.h"

ob_error *ob_study_unrelated(const ob_study *study, ob_error *why) {
  return ob_error_hint(ob_error_context(why, "%s is not a quantised form of %s",
                                        study->quantised.path, study->real.path),
                       "give the float model that it was converted from, with the same weights");
}

static const ob_tensor *input_of(const ob_subject *subject, size_t position) {
  return &subject->graph->tensors[subject->graph->inputs[position]];
}

static const char *port_name(const ob_subject *subject, size_t position) {
  const char *name = ob_signature_port_name(
      ob_model_signature(subject->model, subject->graph_index), subject->graph->inputs[position]);
  return name ? name : input_of(subject, position)->name;
}

static int affinity(const ob_study *study, size_t own, size_t other) {
  const ob_tensor *a = input_of(&study->quantised, own), *b = input_of(&study->real, other);
  bool is_named = strcmp(port_name(&study->quantised, own), port_name(&study->real, other)) == 0;
  return 16 * (ob_shape_count(&a->shape) == ob_shape_count(&b->shape)) +
         8 * (is_named || strcmp(a->name, b->name) == 0) +
         4 * (strstr(a->name, b->name) || strstr(b->name, a->name)) +
         2 * ob_shape_equal(&a->shape, &b->shape) + (own == other);
}

static void pair_inputs(ob_study *study) {
  size_t count = study->quantised.graph->input_count;
  bool *is_taken = OB_NEW(&study->arena, bool, count);
  study->inputs = OB_NEW(&study->arena, ob_pairing, count);
  for (size_t own = 0; own < count; own++) {
    size_t best = count;
    for (size_t other = 0; other < count; other++)
      if (!is_taken[other] &&
          (best == count || affinity(study, own, other) > affinity(study, own, best)))
        best = other;
    is_taken[best] = true;
    study->inputs[own] = (ob_pairing){(int32_t)own, (int32_t)best};
  }
}

// NAME=VALUE may name an input as either model does.
static const char *const *renamed(ob_study *study, ob_role role, const char *const *given,
                                  size_t count) {
  const char **words = OB_NEW(&study->arena, const char *, count);
  const ob_subject *subjects[] = {&study->quantised, &study->real};
  for (size_t w = 0; w < count; w++) {
    words[w] = given[w];
    for (size_t i = 0; i < study->quantised.graph->input_count; i++) {
      size_t positions[] = {i, (size_t)study->inputs[i].partner};
      const char *names[] = {input_of(subjects[!role], positions[!role])->name,
                             port_name(subjects[!role], positions[!role])};
      for (size_t n = 0; n < OB_COUNT(names); n++) {
        size_t length = strlen(names[n]);
        if (length && strncmp(given[w], names[n], length) == 0 && given[w][length] == '=')
          words[w] = ob_arena_format(&study->arena, "%s%s",
                                     port_name(subjects[role], positions[role]), given[w] + length);
      }
    }
  }
  return words;
}

static ob_error *open_for(ob_study *study, ob_role role) {
  const ob_subject *subject = role == OB_ROLE_REF ? &study->real : &study->quantised;
  OB_TRY(ob_limit_stated(subject->graph));
  ob_sample_options options = study->options->samples;
  options.inputs = renamed(study, role, options.inputs, options.input_count);
  options.shapes = renamed(study, role, options.shapes, options.shape_count);
  return ob_samples_open(subject->model, subject->graph_index, &options, &study->samples[role]);
}

static void close_for(ob_study *study, ob_role role) {
  ob_samples_close(study->samples[role]);
  study->samples[role] = NULL;
}

ob_samples *ob_study_samples(const ob_study *study) {
  return study->samples[study->samples[OB_ROLE_TARGET] ? OB_ROLE_TARGET : OB_ROLE_REF];
}

// The shape that `tensor` takes for the values that another model takes in `given`.
static bool fit_shape(const ob_tensor *tensor, const ob_shape *given, ob_shape *out_shape) {
  const ob_shape *pattern = ob_tensor_is_dynamic(tensor) ? &tensor->signature : &tensor->shape;
  bool fits = pattern->rank == given->rank;
  for (int axis = 0; fits && axis < given->rank; axis++)
    fits = pattern->dims[axis] < 0 || pattern->dims[axis] == given->dims[axis];
  *out_shape = fits || tensor->is_shapeless ? *given : tensor->shape;
  return ob_shape_count(out_shape) == ob_shape_count(given);
}

static ob_error *match_shapes(ob_study *study) {
  size_t count = study->quantised.graph->input_count;
  bool is_own = study->samples[OB_ROLE_TARGET] != NULL;
  const ob_shape *given = ob_samples_shapes(ob_study_samples(study));
  study->float_shapes = OB_NEW(&study->arena, ob_shape, count);
  for (size_t i = 0; i < count; i++) {
    ob_pairing *pair = &study->inputs[i];
    const ob_tensor *own = input_of(&study->quantised, i);
    const ob_tensor *other = input_of(&study->real, (size_t)pair->partner);
    ob_shape shape = given[is_own ? pair->tensor : pair->partner], *real = &study->float_shapes[i];
    *real = shape;
    if (!(is_own ? fit_shape(other, &shape, real) : fit_shape(own, real, &shape)))
      return ob_study_unrelated(study, ob_fail(OB_ERROR_DATA,
                                               "its input %s is %s, and the float model's %s is %s",
                                               own->name, ob_shape_text(&study->arena, &shape),
                                               other->name, ob_shape_text(&study->arena, real)));
    if (!ob_shape_equal(real, &shape)) ob_turn_between(real, &shape, 1, &pair->turn);
  }
  return NULL;
}

// Whole numbers outside an input's range are stored values of some other type, not real ones.
static bool looks_stored(ob_study *study) {
  ob_arena scratch = {0};
  size_t count = study->quantised.graph->input_count;
  ob_array *inputs = OB_NEW(&scratch, ob_array, count);
  ob_error *error = ob_samples_read(study->samples[OB_ROLE_REF], 0, &scratch, inputs);
  bool is_stored = error != NULL;
  for (size_t i = 0; !is_stored && i < count; i++) {
    ob_grid grid;
    if (!ob_subject_grid(&study->quantised, study->quantised.graph->inputs[i], &grid)) continue;
    const ob_array *array = &inputs[study->inputs[i].partner];
    bool is_whole = true, is_outside = false;
    for (size_t at = 0; at < ob_array_count(array); at++) {
      double value = ob_array_real(array, at);
      is_whole &= value == round(value);
      is_outside |= value < grid.low - grid.step || value > grid.high + grid.step;
    }
    is_stored = is_whole && is_outside;
  }
  ob_error_destroy(error);
  ob_arena_clear(&scratch);
  return is_stored;
}

static bool rounds_inputs(const ob_study *study) {
  for (size_t i = 0; i < study->quantised.graph->input_count; i++)
    if (input_of(&study->quantised, i)->dtype !=
        input_of(&study->real, (size_t)study->inputs[i].partner)->dtype)
      return true;
  return false;
}

static ob_error *open_samples(ob_study *study) {
  const ob_sample_options *options = &study->options->samples;
  ob_error *error = open_for(study, OB_ROLE_TARGET);
  if (!options->input_count || (!error && !rounds_inputs(study))) return error;
  ob_error *float_error = open_for(study, OB_ROLE_REF);
  if (float_error && error && !rounds_inputs(study)) {
    ob_error_destroy(error);
    return float_error;
  }
  ob_error_destroy(float_error);
  if (!study->samples[OB_ROLE_REF] || (error && looks_stored(study))) return error;
  if (error || options->mean || options->scale)
    close_for(study, OB_ROLE_TARGET);
  else if (ob_samples_count(study->samples[OB_ROLE_REF]) !=
           ob_samples_count(study->samples[OB_ROLE_TARGET]))
    close_for(study, OB_ROLE_REF);
  ob_error_destroy(error);
  return NULL;
}

ob_error *ob_study_open_inputs(ob_study *study) {
  size_t count = study->quantised.graph->input_count;
  if (count != study->real.graph->input_count)
    return ob_study_unrelated(study, ob_fail(OB_ERROR_DATA, "they have %zu and %zu inputs", count,
                                             study->real.graph->input_count));
  pair_inputs(study);
  OB_TRY(open_samples(study));
  study->record->samples = ob_samples_count(ob_study_samples(study));
  return match_shapes(study);
}

static bool is_within_a_step(const ob_array *a, const ob_array *b) {
  bool is_close = true;
  for (size_t i = 0, count = ob_array_count(a); is_close && i < count; i++)
    is_close = fabs(ob_array_real(a, i) - ob_array_real(b, i)) <= 1;
  return is_close;
}

// Fills in whichever of the two is missing, or has been read in the wrong units.
static void reconcile(const ob_study *study, size_t input, ob_array *real, ob_array *own,
                      ob_arena *arena) {
  const ob_pairing *pair = &study->inputs[input];
  const ob_tensor *tensor = input_of(&study->quantised, input);
  const ob_tensor *partner = input_of(&study->real, (size_t)pair->partner);
  const ob_quant none = {0},
                 *quant = &study->quantised.quants[study->quantised.graph->inputs[input]];
  const ob_shape *float_shape = &study->float_shapes[input];
  if (!own->data) fit_shape(tensor, float_shape, &own->shape);
  if (tensor->dtype == partner->dtype && !pair->turn.rows) {
    if (!own->data) *own = (ob_array){tensor->dtype, own->shape, real->data};
    *real = (ob_array){partner->dtype, *float_shape, own->data};
    return;
  }
  if (!ob_dtype_is_float(partner->dtype)) quant = &none;
  if (real->data && ob_shape_equal(&real->shape, float_shape)) {
    ob_array reals = ob_reals_of(real, &none, arena);
    reals = ob_reals_turn(&reals, pair->turn, &own->shape, arena);
    ob_array stored = ob_reals_store(&reals, tensor->dtype, quant, arena);
    if (!own->data) *own = stored;
    if (is_within_a_step(&stored, own)) return;
  }
  ob_array reals = ob_reals_of(own, quant, arena);
  reals = ob_reals_turn(&reals, ob_turn_back(pair->turn), float_shape, arena);
  *real = ob_reals_store(&reals, partner->dtype, &none, arena);
}

ob_error *ob_study_run(ob_study *study, size_t sample, ob_arena *arena, ob_runs *out_runs) {
  size_t count = study->quantised.graph->input_count;
  ob_array *inputs[OB_ROLES];
  for (ob_role role = 0; role < OB_ROLES; role++) {
    inputs[role] = OB_NEW(arena, ob_array, count);
    if (study->samples[role])
      OB_TRY(ob_samples_read(study->samples[role], sample, arena, inputs[role]));
  }
  for (size_t i = 0; i < count; i++)
    reconcile(study, i, &inputs[OB_ROLE_REF][study->inputs[i].partner], &inputs[OB_ROLE_TARGET][i],
              arena);
  OB_TRY(ob_subject_run(&study->real, inputs[OB_ROLE_REF], arena, &out_runs->real));
  return ob_subject_run(&study->quantised, inputs[OB_ROLE_TARGET], arena, &out_runs->quantised);
}
