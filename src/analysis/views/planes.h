// A tensor of any rank as a stack of flat pictures.
#pragma once

#include "graph/graph.h"

typedef enum ob_channel_place {
  OB_CHANNELS_UNKNOWN,
  OB_CHANNELS_FIRST,
  OB_CHANNELS_LAST,
} ob_channel_place;

// Per tensor: where the convolutions and pools around it have their channels.
ob_channel_place *ob_channel_places(const ob_graph *graph, ob_arena *arena);

// A vector is one plane of one row.
typedef struct ob_planes {
  size_t batches, channels, height, width; // a plane for each channel of each batch entry
  bool is_interleaved;                     // the channels are the last axis
  bool has_channels;                       // or else the planes are just the leading axes' slices
} ob_planes;

// The shape must have elements.
ob_planes ob_planes_of(const ob_shape *shape, ob_channel_place place);

static inline size_t ob_plane_count(const ob_planes *planes) {
  return planes->batches * planes->channels;
}

static inline size_t ob_plane_element(const ob_planes *planes, size_t plane, size_t row,
                                      size_t column) {
  size_t area = planes->height * planes->width, at = row * planes->width + column;
  if (!planes->is_interleaved) return plane * area + at;
  return (plane / planes->channels * area + at) * planes->channels + plane % planes->channels;
}
