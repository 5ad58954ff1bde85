#include "data/samples.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "data/assign.h"
#include "data/generate.h"
#include "data/names.h"
#include "data/settle.h"
#include "formats/model.h"

enum {
  MAX_INPUTS = 8192,        // each is followed through the whole graph
  DEFAULT_ENUMERATED = 256, // an input space up to this size is run whole by default
  MAX_NUMBERED = 1 << 24,   // up to this size, no sample comes twice before all have come
  INNER_PER_INPUT = 20, // elements of inner tensors for each of the inputs', where none is stated
};

static ob_error *start_feeds(ob_samples *samples, bool keeps_stored_shapes) {
  const ob_graph *graph = &samples->model->graphs[samples->graph];
  for (size_t i = 0; i < samples->input_count; i++) {
    const ob_tensor *tensor = &graph->tensors[graph->inputs[i]];
    ob_feed *feed = &samples->feeds[i];
    feed->tensor = tensor;
    feed->name = ob_names_call(samples->model, samples->graph, graph->inputs[i], &samples->arena);
    feed->pattern = ob_tensor_is_dynamic(tensor) ? tensor->signature : tensor->shape;
    feed->lacks_rank = tensor->is_shapeless;
    feed->keeps_stored_shape = keeps_stored_shapes && !tensor->is_shapeless;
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
  OB_TRY(start_feeds(samples, options->keeps_stored_shapes));
  OB_TRY(
      ob_assign_inputs(samples->model, samples->graph, options, &samples->arena, samples->feeds));
  OB_TRY(ob_samples_settle(samples, !options->keeps_stored_shapes));
  OB_TRY(plan_images(samples, options));
  const ob_feed *longest = longest_feed(samples);
  if (!longest) {
    count_generated(samples, options->samples);
    return ob_sample_count_check(samples->count);
  }
  OB_TRY(count_given(samples, longest, options->samples));
  OB_TRY(ob_sample_count_check(samples->count));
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
  *out_samples = NULL;
  if (input_count > MAX_INPUTS)
    return ob_error_hint(ob_fail(OB_ERROR_DATA, "the model's %zu inputs are past the limit of %d",
                                 input_count, MAX_INPUTS),
                         "export it with its weights as constants, not as inputs");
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

bool ob_samples_is_given(const ob_samples *samples, size_t input) {
  return samples->feeds[input].samples > 0;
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
