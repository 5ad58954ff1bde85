#include "analysis/views/planes.h"

#include <string.h>

enum { MOST_COLOURS = 4 };

static ob_channel_place place_stated_by(const ob_node *node) {
  if (!strstr(node->kind, "conv") && !strstr(node->kind, "pool")) return OB_CHANNELS_UNKNOWN;
  return ob_node_integer(node, "channels_first", 0) ? OB_CHANNELS_FIRST : OB_CHANNELS_LAST;
}

static bool keeps_layout(const ob_node *node) {
  return strcmp(node->kind, "transpose") != 0 && strcmp(node->kind, "reshape") != 0;
}

// Gives the node's varying operands and results what any one of them is known to have.
static void spread(const ob_graph *graph, const ob_node *node, ob_channel_place *places) {
  if (!keeps_layout(node)) return;
  ob_channel_place known = place_stated_by(node);
  size_t count = node->input_count + node->output_count;
  for (int is_giving = 0; is_giving <= 1; is_giving++)
    for (size_t i = 0; i < count; i++) {
      int32_t t = i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
      if (t == OB_ABSENT || graph->tensors[t].data) continue;
      if (!known) known = places[t];
      if (is_giving && !places[t]) places[t] = known;
    }
}

ob_channel_place *ob_channel_places(const ob_graph *graph, ob_arena *arena) {
  ob_channel_place *places = OB_NEW(arena, ob_channel_place, graph->tensor_count);
  for (size_t n = 0; n < graph->node_count; n++) spread(graph, &graph->nodes[n], places);
  for (size_t n = graph->node_count; n--;) spread(graph, &graph->nodes[n], places);
  return places;
}

// With nothing but its shape to go by, a picture is square, or has few channels.
static ob_channel_place likely_place(const ob_shape *shape) {
  const int64_t *last = &shape->dims[shape->rank - 1];
  if (last[0] == last[-1]) return OB_CHANNELS_FIRST;
  if (last[-1] == last[-2] || last[0] <= MOST_COLOURS) return OB_CHANNELS_LAST;
  return OB_CHANNELS_FIRST;
}

static ob_planes slices_of(const ob_shape *shape) {
  ob_shape long_axes = {0};
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] > 1) long_axes.dims[long_axes.rank++] = shape->dims[axis];
  int rank = long_axes.rank;
  if (rank < 2) return (ob_planes){1, 1, 1, ob_shape_count(shape)};
  return (ob_planes){ob_shape_span(&long_axes, 0, rank - 2), 1, (size_t)long_axes.dims[rank - 2],
                     (size_t)long_axes.dims[rank - 1]};
}

ob_planes ob_planes_of(const ob_shape *shape, ob_channel_place place) {
  int rank = shape->rank;
  bool is_bare_picture = rank == 3 && shape->dims[0] > 1 && shape->dims[2] <= MOST_COLOURS;
  if (rank < 4 && !is_bare_picture) return slices_of(shape);
  bool is_last = is_bare_picture || (place ? place : likely_place(shape)) == OB_CHANNELS_LAST;
  int first = is_bare_picture ? 0 : is_last ? 1 : 2, last = is_last ? rank - 2 : rank - 1;
  ob_planes planes = {is_bare_picture ? 1 : (size_t)shape->dims[0],
                      (size_t)shape->dims[is_last ? rank - 1 : 1],
                      ob_shape_span(shape, first, last),
                      (size_t)shape->dims[last],
                      is_last,
                      true};
  // A channel that is one line says more beside the others than alone.
  return planes.height > 1 && planes.width > 1 ? planes : slices_of(shape);
}
