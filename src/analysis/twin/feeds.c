// Lists the ways in which the model's inputs could be the twin's: which is which, and in what
// layout.
#include <string.h>

#include "analysis/twin/source.h"

enum { MOST_FEEDS = 48, MOST_LAYOUTS = 6, MOST_STEPS = 1 << 16 };

typedef struct ob_feeding {
  const ob_comparison *comparison;
  const ob_twin *twin;
  ob_inlet *feed; // the one being made
  bool *is_used;  // per input of the model
  size_t *named;  // per input of the twin: the model's of that name, or SIZE_MAX
  const ob_inlet **feeds;
  size_t count, steps;
} ob_feeding;

static size_t bare_name(const char **name) {
  static const char prefix[] = "serving_default_";
  if (strncmp(*name, prefix, strlen(prefix)) == 0) *name += strlen(prefix);
  size_t length = strlen(*name);
  return length > 2 && strcmp(*name + length - 2, ":0") == 0 ? length - 2 : length;
}

bool ob_port_names_agree(const char *a, const char *b) {
  size_t length = bare_name(&a);
  return length && length == bare_name(&b) && memcmp(a, b, length) == 0;
}

static const ob_tensor *twin_input(const ob_twin *twin, size_t index) {
  const ob_graph *graph = &twin->model->graphs[twin->graph];
  return &graph->tensors[graph->inputs[index]];
}

static bool takes_shape(const ob_tensor *tensor, const ob_shape *shape) {
  if (tensor->is_shapeless) return true;
  bool fits = tensor->signature.rank == shape->rank;
  for (int axis = 0; fits && axis < shape->rank; axis++)
    fits = tensor->signature.dims[axis] < 0 || tensor->signature.dims[axis] == shape->dims[axis];
  return fits;
}

static size_t offer(ob_inlet *inlets, size_t count, ob_inlet inlet) {
  for (size_t i = 0; i < count; i++)
    if (ob_shape_equal(&inlets[i].shape, &inlet.shape) &&
        (memcmp(inlets[i].reorder.order, inlet.reorder.order, sizeof inlet.reorder.order) == 0 ||
         (!ob_reorder_moves(&inlets[i].reorder) && !ob_reorder_moves(&inlet.reorder))))
      return count;
  if (count < MOST_LAYOUTS) inlets[count++] = inlet;
  return count;
}

// The usual layouts that fit; failing those any other, and then the same values in another shape.
static size_t list_layouts(const ob_feeding *feeding, size_t input, size_t port, ob_inlet *inlets) {
  const ob_shape *shape = &feeding->comparison->input_shapes[input];
  const ob_tensor *taker = feeding->twin->model ? twin_input(feeding->twin, port) : NULL;
  if (taker && !ob_dtype_is_numeric(taker->dtype)) return 0;
  size_t count = 0;
  // A module states no shapes, and never wants its channels last.
  static const ob_layout layouts[] = {OB_LAYOUT_SAME, OB_LAYOUT_CHANNELS_FIRST,
                                      OB_LAYOUT_CHANNELS_LAST};
  for (size_t i = 0; i < OB_COUNT(layouts) - !taker; i++) {
    ob_reorder reorder = ob_reorder_usual(shape, layouts[i]);
    ob_inlet inlet = {input, reorder, ob_reorder_shape(&reorder)};
    if (!taker || takes_shape(taker, &inlet.shape)) count = offer(inlets, count, inlet);
  }
  if (count || !taker || ob_shape_count(&taker->shape) != ob_shape_count(shape)) return count;
  ob_shape axes = ob_shape_squeezed(shape), wanted = ob_shape_squeezed(&taker->shape);
  ob_reorder reorder = ob_reorder_usual(&axes, OB_LAYOUT_SAME);
  do {
    ob_shape reordered = ob_reorder_shape(&reorder);
    if (ob_shape_equal(&reordered, &wanted))
      count = offer(inlets, count, (ob_inlet){input, reorder, taker->shape});
  } while (ob_reorder_next(&reorder));
  return count ? count : offer(inlets, 0, (ob_inlet){input, .shape = taker->shape});
}

static void extend(ob_feeding *feeding, size_t port) {
  const ob_comparison *comparison = feeding->comparison;
  size_t inputs = comparison->graph->input_count, named = port < inputs ? feeding->named[port] : 0;
  if (port == inputs) {
    feeding->feeds[feeding->count++] =
        ob_arena_copy(comparison->arena, feeding->feed, inputs * sizeof *feeding->feed);
    return;
  }
  for (size_t input = 0; input < inputs; input++) {
    if (named == SIZE_MAX ? feeding->is_used[input] : input != named) continue;
    ob_inlet inlets[MOST_LAYOUTS];
    size_t count = list_layouts(feeding, input, port, inlets);
    feeding->is_used[input] = true;
    for (size_t i = 0; i < count && feeding->count < MOST_FEEDS && feeding->steps++ < MOST_STEPS;
         i++) {
      feeding->feed[port] = inlets[i];
      extend(feeding, port + 1);
    }
    feeding->is_used[input] = input == named;
  }
}

// A module's runner binds names itself.
static void pair_names(ob_feeding *feeding) {
  const ob_comparison *comparison = feeding->comparison;
  const ob_twin *twin = feeding->twin;
  for (size_t port = 0; port < comparison->graph->input_count; port++) {
    feeding->named[port] = SIZE_MAX;
    for (size_t i = 0; twin->model && i < comparison->graph->input_count; i++) {
      ob_inlet inlets[MOST_LAYOUTS];
      if (feeding->is_used[i] ||
          !ob_port_names_agree(
              ob_port_name(twin->model, twin->graph, twin->model->graphs[twin->graph].inputs[port]),
              ob_port_name(comparison->model, comparison->graph_index,
                           comparison->graph->inputs[i])) ||
          !list_layouts(feeding, i, port, inlets))
        continue;
      feeding->named[port] = i;
      feeding->is_used[i] = true;
      break;
    }
  }
}

static ob_error *fail_misfit(const ob_comparison *comparison, const ob_twin *twin) {
  ob_arena *arena = comparison->arena;
  ob_buffer own = {0}, other = {0};
  for (size_t i = 0; i < comparison->graph->input_count; i++)
    ob_buffer_printf(&own, "%s%s", i ? ", " : "",
                     ob_shape_text(arena, &comparison->input_shapes[i]));
  for (size_t i = 0; i < twin->model->graphs[twin->graph].input_count; i++)
    ob_buffer_printf(&other, "%s%s", i ? ", " : "",
                     ob_shape_text(arena, &twin_input(twin, i)->signature));
  return ob_error_hint(
      ob_fail(OB_ERROR_USAGE,
              "the inputs of %s (%s) are not those of %s (%s) in any order or layout",
              comparison->options->model, ob_buffer_finish(&own, arena), twin->label,
              ob_buffer_finish(&other, arena)),
      "check that both are files of one network; --shape sets a dynamic size");
}

ob_error *ob_twin_feeds(const ob_comparison *comparison, const ob_twin *twin,
                        const ob_inlet ***out_feeds, size_t *out_count) {
  ob_arena *arena = comparison->arena;
  size_t inputs = comparison->graph->input_count;
  if (twin->model && twin->model->graphs[twin->graph].input_count != inputs)
    return fail_misfit(comparison, twin);
  ob_feeding feeding = {comparison,
                        twin,
                        OB_NEW(arena, ob_inlet, inputs),
                        OB_NEW(arena, bool, inputs),
                        OB_NEW(arena, size_t, inputs),
                        OB_NEW(arena, const ob_inlet *, MOST_FEEDS)};
  pair_names(&feeding);
  extend(&feeding, 0);
  *out_feeds = feeding.feeds;
  *out_count = feeding.count;
  return feeding.count || !twin->model ? NULL : fail_misfit(comparison, twin);
}
