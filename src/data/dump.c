#include "data/dump.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "data/dump_items.h"
#include "data/trace_console.h"

typedef struct census {
  size_t matched;
  size_t gaps;  // but for missing layers, which matching by names tells of too
  size_t moved; // layers in another layout
  bool has_inputs;
} census;

static census count_layers(const ob_dump *dump, const ob_dump_options *options) {
  census counted = {.has_inputs = true};
  for (size_t t = 0; t < dump->graph->tensor_count; t++)
    counted.matched += ob_dump_has(dump, (int32_t)t);
  for (size_t i = 0; i < dump->graph->input_count; i++)
    counted.has_inputs &= ob_dump_has(dump, dump->graph->inputs[i]) ||
                          (options->samples && ob_samples_is_given(options->samples, i));
  const ob_alignment *alignment = ob_dump_alignment(dump);
  for (size_t i = 0; alignment && i < alignment->count; i++)
    counted.moved += alignment->placings[i].reading.layout != OB_LAYOUT_SAME;
  for (size_t i = 0; alignment && i < alignment->count; i++)
    counted.gaps += ob_fate_is_gap(alignment->placings[i].outcome) &&
                    alignment->placings[i].outcome != OB_GAP_MISSING;
  return counted;
}

static ob_error *align(ob_dump *dump, const ob_dump_options *options) {
  if (!dump->detection.format)
    OB_TRY(ob_dump_detect(&dump->root, "plain", &dump->arena, &dump->detection));
  return ob_recording_open(&dump->detection, dump->model, dump->graph_index, options,
                           &dump->recording);
}

// Takes the error of matching by names, or NULL. Alignment replaces that if it finds more.
static ob_error *try_alignment(ob_dump *dump, const ob_dump_options *options, ob_error *error) {
  size_t by_name = error ? 0 : count_layers(dump, options).matched;
  bool has_misfits = error && dump->group_count;
  ob_error_destroy(align(dump, options));
  census found = dump->recording ? count_layers(dump, options) : (census){0};
  // One array in another shape shows no convention, and may be just wrong.
  bool is_better = has_misfits
                       ? found.has_inputs && found.matched && !found.gaps && found.moved != 1
                       : found.matched > by_name || found.gaps;
  if (is_better && (error || ob_recording_sample_count(dump->recording) == dump->samples)) {
    ob_error_destroy(error);
    return NULL;
  }
  ob_recording_close(dump->recording);
  dump->recording = NULL;
  return error;
}

static ob_error *load(ob_dump *dump, const char *path, const ob_dump_options *options) {
  OB_TRY(ob_entry_at(path, &dump->arena, &dump->root));
  OB_TRY(ob_dump_detect(&dump->root, options->format, &dump->arena, &dump->detection));
  if (dump->detection.format || options->map) return align(dump, options);
  ob_error *error = ob_dump_match_names(dump);
  return (error ? dump->needs_alignment : dump->unmatched.count > 0)
             ? try_alignment(dump, options, error)
             : error;
}

ob_error *ob_dump_open(const char *path, const ob_model *model, size_t graph,
                       const ob_dump_options *options, ob_dump **out_dump) {
  if (ob_console_log_is(path)) return ob_console_log_open(path, model, graph, options, out_dump);
  ob_dump *dump = ob_alloc(1, sizeof *dump);
  *dump = (ob_dump){model, graph, &model->graphs[graph]};
  dump->presence = OB_NEW(&dump->arena, size_t, dump->graph->tensor_count);
  dump->windows = OB_NEW(&dump->arena, ob_npy_window, dump->graph->tensor_count);
  dump->grids = OB_NEW(&dump->arena, ob_value_grid *, dump->graph->tensor_count);
  ob_error *error = load(dump, path, options);
  if (error) ob_dump_close(dump);
  *out_dump = error ? NULL : dump;
  return error;
}

void ob_dump_close(ob_dump *dump) {
  if (!dump) return;
  ob_recording_close(dump->recording);
  ob_inner_shapes_clear(&dump->inner);
  for (size_t t = 0; t < dump->graph->tensor_count; t++) ob_npy_window_clear(&dump->windows[t]);
  ob_reader_close(&dump->reader);
  ob_buffer_clear(&dump->found);
  ob_arena_clear(&dump->arena);
  free(dump);
}

size_t ob_dump_sample_count(const ob_dump *dump) {
  return dump->recording ? ob_recording_sample_count(dump->recording) : dump->samples;
}

bool ob_dump_has(const ob_dump *dump, int32_t tensor) {
  if (dump->recording) return ob_recording_has(dump->recording, tensor);
  return tensor != OB_ABSENT && dump->presence[tensor] == dump->group_count;
}

static int locate_sample(const void *sample, const void *candidate) {
  size_t index = *(const size_t *)sample;
  const ob_dump_group *each = candidate;
  return index < each->first ? -1 : index - each->first >= each->samples;
}

static const ob_dump_group *group_of(const ob_dump *dump, size_t sample) {
  return bsearch(&sample, dump->groups, dump->group_count, sizeof(ob_dump_group), locate_sample);
}

const char *ob_dump_label(const ob_dump *dump, size_t sample, ob_arena *arena) {
  if (dump->recording)
    return ob_arena_format(arena, "%s", ob_recording_label(dump->recording, sample));
  const ob_dump_group *holder = group_of(dump, sample);
  const char *name = *holder->items->prefix ? holder->items->prefix : dump->root.name;
  if (holder->samples == 1) return ob_arena_format(arena, "%s", name);
  return ob_arena_format(arena, "%s[%zu]", name, sample - holder->first);
}

static int locate_tensor(const void *tensor, const void *item) {
  return *(const int32_t *)tensor - ((const ob_dump_item *)item)->tensor;
}

ob_error *ob_dump_read_tensor(ob_dump *dump, size_t sample, int32_t tensor, ob_arena *arena,
                              ob_array *out_values) {
  if (dump->recording) return ob_recording_read(dump->recording, sample, tensor, arena, out_values);
  const ob_dump_group *holder = group_of(dump, sample);
  const ob_dump_item *item =
      bsearch(&tensor, holder->items, holder->item_count, sizeof *item, locate_tensor);
  *out_values = ob_array_create(arena, dump->graph->tensors[tensor].dtype, &item->shape);
  ob_arena scratch = {0};
  ob_error *error = ob_dump_read_item(dump, holder, item, sample, &scratch, out_values);
  ob_arena_clear(&scratch);
  return error;
}

ob_error *ob_dump_read(ob_dump *dump, size_t sample, ob_arena *arena, ob_array *out_values) {
  for (int32_t t = 0; t < (int32_t)dump->graph->tensor_count; t++)
    if (ob_dump_has(dump, t)) OB_TRY(ob_dump_read_tensor(dump, sample, t, arena, &out_values[t]));
  return NULL;
}

typedef struct tensor_source {
  ob_dump *dump;
  int32_t tensor;
} tensor_source;

static ob_error *read_source(void *context, size_t sample, ob_arena *arena, ob_array *out) {
  const tensor_source *source = context;
  return ob_dump_read_tensor(source->dump, sample, source->tensor, arena, out);
}

// Integers that were printed have no width, so they get the narrowest that holds them.
static void narrow(ob_value_grid *grid) {
  double low = grid->lowest / *grid->steps + *grid->zero_points,
         high = grid->highest / *grid->steps + *grid->zero_points;
  grid->is_signed = low < -0.5;
  grid->bits = high - fmin(low, 0) < UINT8_MAX + 0.5 ? 8 : 16;
}

ob_error *ob_dump_grid(ob_dump *dump, int32_t tensor, const ob_value_grid **out_grid) {
  *out_grid = dump->grids[tensor];
  if (*out_grid) return NULL;
  ob_value_grid *grid = OB_NEW(&dump->arena, ob_value_grid, 1);
  tensor_source source = {dump, tensor};
  size_t samples = ob_dump_sample_count(dump);
  if (dump->recording) OB_TRY(ob_recording_grid(dump->recording, tensor, grid));
  if (grid->bits) OB_TRY(ob_grid_confirm(read_source, &source, samples, grid));
  if (grid->bits > 16) narrow(grid);
  if (!grid->bits && ob_dtype_is_float(dump->graph->tensors[tensor].dtype))
    OB_TRY(ob_grid_infer(read_source, &source, samples, &dump->arena, grid));
  *out_grid = dump->grids[tensor] = grid;
  return NULL;
}

const ob_alignment *ob_dump_alignment(const ob_dump *dump) {
  return dump->recording ? ob_recording_alignment(dump->recording) : NULL;
}

const char *ob_dump_describe(const ob_dump *dump, ob_arena *arena) {
  const ob_alignment *alignment = ob_dump_alignment(dump);
  if (!alignment) return ob_dump_describe_names(dump, arena);
  size_t samples = ob_dump_sample_count(dump);
  return ob_arena_format(arena, "%s, %zu of %zu layer%s matched in %zu sample%s%s%s",
                         alignment->title, count_layers(dump, &(ob_dump_options){0}).matched,
                         alignment->count, ob_plural(alignment->count), samples, ob_plural(samples),
                         alignment->note ? "; " : "", alignment->note ? alignment->note : "");
}
