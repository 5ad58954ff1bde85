// The values of layers and of tensors during an alignment.
#include <stdlib.h>
#include <string.h>

#include "data/align/matcher.h"
#include "data/shapes.h"

const ob_array *ob_matcher_load(ob_matcher *matcher, int32_t layer, size_t sample) {
  const ob_align_request *request = matcher->request;
  ob_array *loaded = &matcher->standings[layer].loaded[sample];
  if (!loaded->data && !matcher->error)
    matcher->error =
        request->load(request->context, (size_t)layer, sample, &matcher->arena, loaded);
  return matcher->error ? NULL : loaded;
}

// Values are replaced many times, so each has its own block.
static void keep(ob_array *slot, const ob_array *value) {
  free(slot->data);
  *slot = *value;
  if (!value->data) return;
  slot->data = ob_alloc(ob_array_size(value) + 1, 1);
  memcpy(slot->data, value->data, ob_array_size(value));
}

static bool is_kept(const ob_matcher *matcher, int32_t tensor) {
  return tensor != OB_ABSENT && !matcher->graph->tensors[tensor].is_state &&
         !matcher->graph->tensors[tensor].data;
}

void ob_matcher_free_values(ob_matcher *matcher) {
  for (size_t s = 0; s < matcher->samples; s++)
    for (size_t t = 0; t < matcher->graph->tensor_count; t++)
      if (is_kept(matcher, (int32_t)t)) free(matcher->values[s][t].data);
}

const int32_t *ob_matcher_results(const ob_matcher *matcher, int node, size_t *out_count) {
  const ob_graph *graph = matcher->graph;
  *out_count = node == OB_INPUT_NODE ? graph->input_count : graph->nodes[node].output_count;
  return node == OB_INPUT_NODE ? graph->inputs : graph->nodes[node].outputs;
}

bool ob_matcher_spend(ob_matcher *matcher, size_t steps) {
  if (matcher->spare_steps < steps) return false;
  matcher->spare_steps -= steps;
  return true;
}

static void compute_sample(ob_matcher *matcher, int node, size_t sample) {
  size_t count;
  const int32_t *results = ob_matcher_results(matcher, node, &count);
  ob_array *values = matcher->values[sample];
  ob_arena scratch = {0};
  ob_array *before = OB_NEW(&scratch, ob_array, count), *after = OB_NEW(&scratch, ob_array, count);
  for (size_t i = 0; i < count; i++)
    if (results[i] != OB_ABSENT) before[i] = values[results[i]];
  ob_error *error = node == OB_INPUT_NODE
                        ? NULL
                        : ob_machine_step(matcher->machine, matcher->request->graph, (size_t)node,
                                          (ob_choice){0}, NULL, values, &scratch);
  for (size_t i = 0; !error && i < count; i++)
    if (results[i] != OB_ABSENT)
      after[i] = (node == OB_INPUT_NODE ? matcher->given[sample] : values)[results[i]];
  for (size_t i = 0; i < count; i++)
    if (results[i] != OB_ABSENT) values[results[i]] = before[i];
  for (size_t i = 0; i < count; i++)
    if (is_kept(matcher, results[i]) && matcher->seats[results[i]].layer == OB_ABSENT)
      keep(&values[results[i]], &after[i]);
  ob_error_destroy(error); // the results are then unknown, and only names can match them
  ob_arena_clear(&scratch);
}

void ob_matcher_compute(ob_matcher *matcher, int node) {
  for (size_t sample = 0; sample < matcher->samples; sample++)
    compute_sample(matcher, node, sample);
}

// Fills a dynamic shape from a layer's, whose leading axes of size 1 may be padding.
static bool fill_pattern(const ob_shape *pattern, const ob_dumped *layer, ob_shape *out_shape) {
  ob_shape stated = layer->shape;
  while (stated.rank > pattern->rank && stated.dims[0] == 1)
    memmove(stated.dims, stated.dims + 1, (size_t)--stated.rank * sizeof *stated.dims);
  static const ob_layout inverses[] = {OB_LAYOUT_SAME, OB_LAYOUT_CHANNELS_FIRST,
                                       OB_LAYOUT_CHANNELS_LAST};
  for (ob_layout layout = 0; layout < OB_LAYOUTS; layout++) {
    ob_shape moved = ob_layout_shape(pattern, layout);
    ob_fit fit;
    if (!ob_shape_fit(&stated, &moved, 1, &fit) || fit.samples != 1) continue;
    *out_shape = ob_layout_shape(&fit.shape, inverses[layout]);
    return true;
  }
  return false;
}

bool ob_matcher_shape(const ob_matcher *matcher, int32_t tensor, const ob_dumped *layer,
                      ob_shape *out_shape) {
  const ob_tensor *declared = &matcher->graph->tensors[tensor];
  const ob_array *value = &matcher->values[0][tensor];
  *out_shape = value->data ? value->shape : declared->shape;
  if (value->data) return true;
  if (declared->is_shapeless) {
    *out_shape = layer->shape;
    return !layer->is_flat;
  }
  if (ob_tensor_is_dynamic(declared) && layer->content != OB_CONTENT_BYTES)
    fill_pattern(&declared->signature, layer, out_shape);
  return true;
}

ob_error *ob_matcher_adopt(ob_matcher *matcher, int32_t tensor) {
  const ob_seat *seat = &matcher->seats[tensor];
  ob_placing placing = {.shape = seat->shape, .reading = seat->fit.reading};
  ob_arena scratch = {0};
  ob_array read[OB_ALIGN_SAMPLES] = {0};
  ob_error *error = NULL;
  for (size_t s = 0; !error && s < matcher->samples; s++) {
    const ob_array *loaded = ob_matcher_load(matcher, seat->layer, s);
    if (loaded)
      error = ob_placing_read(&placing, &matcher->request->layers[seat->layer], loaded,
                              matcher->graph->tensors[tensor].dtype, &scratch, &read[s]);
  }
  for (size_t s = 0; !error && s < matcher->samples; s++)
    keep(&matcher->values[s][tensor], &read[s]);
  ob_arena_clear(&scratch);
  return error;
}
