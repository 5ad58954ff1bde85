#include "data/samples.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "data/assign.h"
#include "data/generate.h"
#include "data/names.h"
#include "data/sizes.h"
#include "formats/model.h"
#include "oracle/machine.h"

enum {
  DEFAULT_ENUMERATED = 256, // an input space up to this size is run whole by default
  MAX_NUMBERED = 1 << 24,   // up to this size, no sample comes twice before all have come
  MAX_TRIED_TRIPS = 8,
  INNER_PER_INPUT = 20, // elements of inner tensors for each of the inputs', where none is stated
  MAX_CHOSEN_ELEMENTS = 1 << 18, // in an input whose size nobody gave
};

struct ob_samples {
  const ob_model *model;
  size_t graph;
  size_t input_count;
  ob_arena arena;
  ob_feed *feeds; // one with no samples stands for a generated input
  ob_shape *shapes;
  ob_domain *domains;
  uint64_t seed;
  size_t count;
  uint64_t space;  // if not 0, the number of all possible samples, which are taken in turn
  uint64_t stride; // through that space
};

static ob_error *start_feeds(ob_samples *samples) {
  const ob_graph *graph = &samples->model->graphs[samples->graph];
  for (size_t i = 0; i < samples->input_count; i++) {
    const ob_tensor *tensor = &graph->tensors[graph->inputs[i]];
    ob_feed *feed = &samples->feeds[i];
    feed->tensor = tensor;
    feed->name = ob_names_call(samples->model, samples->graph, graph->inputs[i], &samples->arena);
    feed->pattern = ob_tensor_is_dynamic(tensor) ? tensor->signature : tensor->shape;
    feed->lacks_rank = tensor->is_shapeless;
    for (int axis = 0; !samples->graph && axis < feed->pattern.rank; axis++)
      feed->dim_names[axis] = ob_model_dim_name(samples->model, graph->inputs[i], axis);
    if (!ob_dtype_is_numeric(tensor->dtype))
      return ob_error_hint(
          ob_fail(OB_ERROR_UNSUPPORTED, "input %s does not hold real numbers", feed->name),
          "export the model from where its text or complex values have become numbers");
    OB_TRY(ob_error_context(ob_sample_shape_check(&tensor->shape), "input %s", feed->name));
  }
  return NULL;
}

static bool fill_shapes(ob_samples *samples, int64_t length, bool is_for_all) {
  return ob_sizes_fill(samples->feeds, samples->input_count, length, is_for_all, samples->shapes);
}

static ob_error *find_domains(ob_samples *samples) {
  for (size_t i = 0; i < samples->input_count; i++)
    OB_TRY(ob_error_context(ob_sample_shape_check(&samples->shapes[i]), "input %s",
                            samples->feeds[i].name));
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

static ob_error *settle_shapes(ob_samples *samples, bool may_grow) {
  for (const ob_feed *feed = samples->feeds; feed < samples->feeds + samples->input_count; feed++)
    if (feed->lacks_rank) return ob_feed_needs_shape(feed);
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

static ob_error *plan_images(ob_samples *samples, const ob_sample_options *options) {
  bool has_images = false;
  for (size_t i = 0; i < samples->input_count; i++) {
    ob_feed *feed = &samples->feeds[i];
    if (!feed->image_count) continue;
    has_images = true;
    OB_TRY(ob_image_plan_for(feed->tensor, &feed->layout, &samples->domains[i], &feed->pattern,
                             options, &feed->image_plan));
  }
  if (has_images || !(options->mean || options->scale || options->channels)) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s is for images, and no input comes from one",
                               options->mean    ? "--mean"
                               : options->scale ? "--scale"
                                                : "--channels"),
                       "leave it out, or give images with -i");
}

// The feed with the most samples; NULL if all inputs are generated.
static const ob_feed *longest_feed(const ob_samples *samples) {
  const ob_feed *longest = NULL;
  for (size_t i = 0; i < samples->input_count; i++)
    if (samples->feeds[i].samples > (longest ? longest->samples : 0)) longest = &samples->feeds[i];
  return longest;
}

static ob_error *count_given(ob_samples *samples, const ob_feed *longest, size_t wanted) {
  for (size_t i = 0; i < samples->input_count; i++) {
    const ob_feed *feed = &samples->feeds[i];
    if (feed->samples > 1 && feed->samples != longest->samples)
      return ob_error_hint(ob_fail(OB_ERROR_DATA, "input %s has %zu samples, but input %s has %zu",
                                   longest->name, longest->samples, feed->name, feed->samples),
                           "give each input the same number of samples, or one to use in all");
  }
  samples->count = wanted && wanted < longest->samples ? wanted : longest->samples;
  return NULL;
}

static size_t default_count(const ob_samples *samples) {
  double elements = 0, fed = 0;
  bool lacks_shapes = false;
  for (size_t i = 0; i < samples->input_count; i++) {
    fed += (double)ob_shape_count(&samples->shapes[i]);
    const ob_shape *stored = &samples->feeds[i].tensor->shape;
    if (ob_shape_count(&samples->shapes[i]) > ob_shape_count(stored)) return 8; // sizes are stale
  }
  for (size_t g = 0; g < samples->model->graph_count; g++) {
    const ob_graph *graph = &samples->model->graphs[g];
    for (size_t t = 0; t < graph->tensor_count; t++) {
      elements += (double)ob_shape_count(&graph->tensors[t].shape);
      lacks_shapes |= graph->tensors[t].is_shapeless;
    }
  }
  if (lacks_shapes) elements += INNER_PER_INPUT * fed;
  return elements <= 250e3 ? 32 : elements <= 1e6 ? 16 : 8;
}

static bool are_coprime(uint64_t a, uint64_t b) {
  return b ? are_coprime(b, a % b) : a == 1;
}

static void count_generated(ob_samples *samples, size_t wanted) {
  double space = 1;
  for (size_t i = 0; i < samples->input_count; i++)
    space *= ob_generate_space(&samples->domains[i], &samples->shapes[i]);
  samples->count = wanted ? wanted : default_count(samples);
  if (!(space >= 1 && space <= MAX_NUMBERED)) return;
  samples->space = (uint64_t)space;
  if (!wanted && space <= DEFAULT_ENUMERATED &&
      (samples->space > samples->count || !ob_model_has_state(samples->model)))
    samples->count = samples->space;
  // Steps of the golden ratio spread a few samples evenly.
  samples->stride = samples->count < samples->space ? (uint64_t)(space * 0.6180339887) : 1;
  while (!are_coprime(samples->space, samples->stride)) samples->stride++;
}

static ob_error *prepare(ob_samples *samples, const ob_sample_options *options) {
  OB_TRY(start_feeds(samples));
  OB_TRY(
      ob_assign_inputs(samples->model, samples->graph, options, &samples->arena, samples->feeds));
  OB_TRY(settle_shapes(samples, !options->keeps_stored_shapes));
  for (size_t i = 0; i < samples->input_count; i++)
    if (samples->domains[i].counts_trips && !samples->feeds[i].samples)
      limit_trips(samples, &samples->domains[i]);
  OB_TRY(plan_images(samples, options));
  const ob_feed *longest = longest_feed(samples);
  if (!longest) {
    count_generated(samples, options->samples);
    return NULL;
  }
  OB_TRY(count_given(samples, longest, options->samples));
  // Bad values should show before any runtime is started.
  ob_arena scratch = {0};
  ob_error *error =
      ob_samples_read(samples, 0, &scratch, OB_NEW(&scratch, ob_array, samples->input_count));
  ob_arena_clear(&scratch);
  return error;
}

ob_error *ob_samples_open(const ob_model *model, size_t graph, const ob_sample_options *options,
                          ob_samples **out_samples) {
  size_t input_count = model->graphs[graph].input_count;
  ob_samples *samples = ob_alloc(1, sizeof *samples);
  *samples = (ob_samples){model, graph, input_count, .seed = options->seed};
  samples->feeds = OB_NEW(&samples->arena, ob_feed, input_count);
  samples->shapes = OB_NEW(&samples->arena, ob_shape, input_count);
  samples->domains = OB_NEW(&samples->arena, ob_domain, input_count);
  ob_error *error = prepare(samples, options);
  if (error) ob_samples_close(samples);
  *out_samples = error ? NULL : samples;
  return error;
}

void ob_samples_close(ob_samples *samples) {
  if (!samples) return;
  for (size_t i = 0; i < samples->input_count; i++) ob_feed_clear(&samples->feeds[i]);
  ob_arena_clear(&samples->arena);
  free(samples);
}

size_t ob_samples_count(const ob_samples *samples) {
  return samples->count;
}

const ob_shape *ob_samples_shapes(const ob_samples *samples) {
  return samples->shapes;
}

static ob_array blank(const ob_samples *samples, size_t input, ob_arena *arena) {
  return ob_array_create(arena, samples->feeds[input].tensor->dtype, &samples->shapes[input]);
}

static ob_array generate(const ob_samples *samples, uint64_t seed, size_t input, size_t index,
                         ob_arena *arena) {
  ob_random random = {seed};
  ob_array array = blank(samples, input, arena);
  ob_generate(&samples->domains[input], ob_random_bits(&random) + input, index, &array);
  return array;
}

static uint64_t number_of(const ob_samples *samples, size_t index) {
  ob_random random = {samples->seed};
  uint64_t start = samples->count < samples->space ? ob_random_bits(&random) % samples->space : 0;
  return (start + index % samples->space * samples->stride) % samples->space;
}

ob_error *ob_samples_read(ob_samples *samples, size_t index, ob_arena *arena,
                          ob_array *out_inputs) {
  uint64_t number = samples->space ? number_of(samples, index) : 0;
  for (size_t i = 0; i < samples->input_count; i++) {
    ob_feed *feed = &samples->feeds[i];
    if (feed->samples) {
      OB_TRY(ob_feed_read(feed, feed->samples > 1 ? index : 0, arena, &out_inputs[i]));
    } else if (samples->space) {
      out_inputs[i] = blank(samples, i, arena);
      number = ob_generate_numbered(&samples->domains[i], number, &out_inputs[i]);
    } else {
      out_inputs[i] = generate(samples, samples->seed, i, index, arena);
    }
  }
  return NULL;
}

void ob_samples_invent(const ob_samples *samples, size_t index, ob_arena *arena,
                       ob_array *out_inputs) {
  for (size_t i = 0; i < samples->input_count; i++) {
    // The user's own shapes and axes are the only ones known to go with the other inputs.
    const ob_array *given = &samples->feeds[i].last;
    bool is_kept = given->data && samples->domains[i].role == OB_ROLE_SETTING;
    out_inputs[i] =
        is_kept ? ob_array_copy(arena, given) : generate(samples, ~samples->seed, i, index, arena);
  }
}

const char *ob_samples_label(const ob_samples *samples, size_t index, ob_arena *arena) {
  const ob_feed *longest = longest_feed(samples);
  return longest ? ob_feed_label(longest, index, arena)
                 : ob_arena_format(arena, "generated[%zu]", index);
}

static void describe_generated(const ob_samples *samples, size_t input, ob_arena *arena,
                               ob_buffer *text) {
  const char *values = ob_generate_describe(&samples->domains[input], arena);
  if (samples->space && samples->count >= samples->space)
    ob_buffer_printf(text, "generated: all %" PRIu64 " possible inputs, %s", samples->space,
                     values);
  else
    ob_buffer_printf(text, "%sgenerated with seed %" PRIu64 ": %s",
                     longest_feed(samples) ? "not given, so " : "", samples->seed, values);
  const ob_feed *feed = &samples->feeds[input];
  bool has_open_length = false; // an open batch that stays 1 is not worth a word
  for (int axis = 1; axis < feed->pattern.rank; axis++)
    has_open_length |= feed->pattern.dims[axis] < 0;
  if (has_open_length ||
      (!feed->shaped_by && !ob_shape_equal(&samples->shapes[input], &feed->tensor->shape)))
    ob_buffer_printf(text, "; its shape %s was set to %s (--shape chooses another)",
                     ob_shape_text(arena, &feed->pattern),
                     ob_shape_text(arena, &samples->shapes[input]));
}

const char *ob_samples_describe(const ob_samples *samples, size_t input, ob_arena *arena) {
  const ob_feed *feed = &samples->feeds[input];
  ob_buffer text = {0};
  if (feed->samples)
    ob_feed_describe(feed, arena, &text);
  else
    describe_generated(samples, input, arena, &text);
  if (feed->samples > samples->count)
    ob_buffer_printf(&text, "; only the first %zu used", samples->count);
  if (feed->samples == 1 && samples->count > 1) ob_buffer_printf(&text, "; the same in every run");
  return ob_buffer_finish(&text, arena);
}
