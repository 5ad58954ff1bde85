#include "data/settle.h"

#include <math.h>

#include "data/sizes.h"
#include "oracle/machine.h"

enum {
  MAX_CHOSEN_ELEMENTS = 1 << 18, // in an input whose size nobody gave
  MAX_TRIED_TRIPS = 8,
  MAX_OPEN_SIZES = 2048, // each is compared with all the others
};

static bool fill_shapes(ob_samples *samples, int64_t length, bool is_for_all) {
  return ob_sizes_fill(samples->feeds, samples->input_count, length, is_for_all, samples->shapes);
}

static ob_error *find_domains(ob_samples *samples) {
  size_t generated = 0;
  for (size_t i = 0; i < samples->input_count; i++) {
    OB_TRY(ob_error_context(ob_sample_shape_check(&samples->shapes[i]), "input %s",
                            samples->feeds[i].name));
    if (!samples->feeds[i].samples) generated += ob_shape_count(&samples->shapes[i]);
  }
  if (generated > OB_MAX_SAMPLE_ELEMENTS)
    return ob_error_hint(
        ob_fail(OB_ERROR_DATA, "the inputs to generate are past the limit of 2^28 elements in all"),
        "use smaller shapes, or give the inputs with -i");
  for (size_t i = 0; i < samples->input_count; i++)
    samples->domains[i] = ob_domain_of(samples->model, samples->graph, samples->shapes, i);
  return NULL;
}

static bool is_small(const ob_samples *samples) {
  for (size_t i = 0; i < samples->input_count; i++) {
    double elements = 1;
    for (int axis = 0; axis < samples->shapes[i].rank; axis++)
      elements *= (double)samples->shapes[i].dims[axis];
    bool is_chosen = !ob_shape_equal(&samples->shapes[i], &samples->feeds[i].pattern);
    if (is_chosen && elements > MAX_CHOSEN_ELEMENTS) return false;
  }
  return true;
}

static ob_error *try_run(ob_samples *samples, bool *out_is_empty) {
  ob_arena scratch = {0};
  ob_array *inputs = OB_NEW(&scratch, ob_array, samples->input_count);
  ob_array *outputs =
      OB_NEW(&scratch, ob_array, samples->model->graphs[samples->graph].output_count);
  ob_samples_invent(samples, 0, &scratch, inputs);
  ob_machine *machine = ob_machine_create(samples->model, NULL);
  ob_error *error = ob_machine_run(machine, samples->graph, inputs, NULL, &scratch, outputs);
  for (size_t i = 0; !error && i < samples->model->graphs[samples->graph].output_count; i++)
    *out_is_empty |= ob_array_count(&outputs[i]) == 0;
  ob_machine_destroy(machine);
  ob_arena_clear(&scratch);
  return error;
}

static ob_error *try_shapes(ob_samples *samples, bool *out_is_empty) {
  OB_TRY(find_domains(samples));
  for (size_t i = 0; i < samples->input_count; i++) { // sizes must go with the user's settings
    ob_feed *feed = &samples->feeds[i];
    if (!feed->samples || feed->image_count || samples->domains[i].role != OB_ROLE_SETTING)
      continue;
    ob_array first;
    OB_TRY(ob_feed_read(feed, 0, &samples->arena, &first));
  }
  return try_run(samples, out_is_empty);
}

typedef enum outcome { RUNS, FAILS, UNKNOWN } outcome;

static outcome outcome_of(ob_error *error, bool is_empty) {
  outcome result = error && error->code == OB_ERROR_UNSUPPORTED ? UNKNOWN
                   : error || is_empty                          ? FAILS
                                                                : RUNS;
  ob_error_destroy(error);
  return result;
}

static bool takes_sample_rate(ob_samples *samples) {
  fill_shapes(samples, 1, true);
  if (outcome_of(find_domains(samples), false) != RUNS) return false;
  for (size_t i = 0; i < samples->input_count; i++)
    if (samples->domains[i].meaning && samples->domains[i].setting[0] == OB_SPEECH_RATE)
      return true;
  return false;
}

// At 1x1 most of a convolution's weights meet only padding, so take a size that the oracle can run.
static outcome search_lengths(ob_samples *samples) {
  static const int64_t lengths[] = {512, 32, 64, 128, 224, 256, 1024, 16, 8, 4, 2, 16000, 384, 512};
  if (!fill_shapes(samples, 1, true)) return FAILS;
  ob_shape *tried = OB_NEW(&samples->arena, ob_shape, samples->input_count);
  // The first is for speech, which comes in windows of 32 ms.
  for (size_t i = !takes_sample_rate(samples); i < OB_COUNT(lengths); i++)
    for (int is_for_all = 1; is_for_all >= 0; is_for_all--) {
      fill_shapes(samples, lengths[i], is_for_all);
      bool is_new = false, is_empty = false;
      for (size_t k = 0; k < samples->input_count; k++) {
        is_new |= !ob_shape_equal(&tried[k], &samples->shapes[k]);
        tried[k] = samples->shapes[k];
      }
      if (!is_new || !is_small(samples)) continue;
      ob_error *error = try_shapes(samples, &is_empty);
      outcome result = outcome_of(error, is_empty);
      if (result != FAILS) return result;
    }
  return FAILS;
}

// Without the oracle's word, a named dimension gets a usual size. Others have the one stored.
static bool guess_lengths(ob_samples *samples) {
  int64_t length = 0;
  for (const ob_feed *feed = samples->feeds; feed < samples->feeds + samples->input_count; feed++)
    for (int axis = 1; axis < feed->pattern.rank; axis++)
      if (feed->dim_names[axis] && feed->pattern.dims[axis] < 0 && !length)
        length = feed->pattern.rank == 4 ? 224 : 32;
  return length && fill_shapes(samples, length, true) && is_small(samples);
}

// A loop's body may fail past some trip, as when it walks along a table.
static void limit_trips(ob_samples *samples, ob_domain *domain) {
  double low = domain->low, high = domain->high;
  for (int trips = (int)fmin(high, MAX_TRIED_TRIPS); trips >= low && trips > 0; trips--) {
    bool is_empty = false;
    domain->low = domain->high = trips;
    ob_error *error = try_run(samples, &is_empty);
    outcome result = outcome_of(error, is_empty);
    if (result == RUNS) high = trips;
    if (result != FAILS) break;
  }
  domain->low = low, domain->high = high;
}

static ob_error *check_patterns(const ob_samples *samples) {
  size_t open = 0;
  for (const ob_feed *feed = samples->feeds; feed < samples->feeds + samples->input_count; feed++) {
    if (feed->lacks_rank) return ob_feed_needs_shape(feed);
    for (int axis = 0; axis < feed->pattern.rank; axis++) open += feed->pattern.dims[axis] < 0;
  }
  if (open <= MAX_OPEN_SIZES) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_DATA,
                               "the inputs' %zu dynamic sizes are past the limit of %d", open,
                               MAX_OPEN_SIZES),
                       "give the inputs with -i");
}

static ob_error *settle_shapes(ob_samples *samples, bool may_grow) {
  OB_TRY(check_patterns(samples));
  outcome searched = may_grow ? search_lengths(samples) : FAILS;
  if (searched == RUNS) return NULL;
  if (searched == UNKNOWN && guess_lengths(samples)) return find_domains(samples);
  bool is_empty = false;
  if (fill_shapes(samples, 1, true) && !may_grow) ob_error_destroy(try_shapes(samples, &is_empty));
  if (is_empty)
    return ob_error_hint(
        ob_fail(OB_ERROR_UNSUPPORTED,
                "a backend can't resize inputs, and with the 1 that the file stores "
                "for a dynamic size, an output is empty"),
        "export the model with a fixed input shape");
  return find_domains(samples);
}

ob_error *ob_samples_settle(ob_samples *samples, bool may_grow) {
  OB_TRY(settle_shapes(samples, may_grow));
  for (size_t i = 0; i < samples->input_count; i++)
    if (samples->domains[i].counts_trips && !samples->feeds[i].samples)
      limit_trips(samples, &samples->domains[i]);
  return NULL;
}
