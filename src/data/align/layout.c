#include "data/align/layout.h"

#include <math.h>
#include <string.h>

const char *const ob_layout_names[] = {"same", "channels-last", "channels-first"};

ob_shape ob_layout_shape(const ob_shape *shape, ob_layout layout) {
  ob_shape moved = *shape;
  int others = shape->rank - 1, turn = layout == OB_LAYOUT_CHANNELS_LAST ? 1 : others - 1;
  for (int i = 0; layout != OB_LAYOUT_SAME && i < others; i++)
    moved.dims[1 + i] = shape->dims[1 + (i + turn) % others];
  return moved;
}

ob_transposition ob_layout_transposition(const ob_shape *shape, ob_layout layout) {
  if (layout == OB_LAYOUT_SAME || shape->rank < 3) return (ob_transposition){1, 1};
  int split = layout == OB_LAYOUT_CHANNELS_LAST ? 2 : shape->rank - 1;
  return (ob_transposition){ob_shape_span(shape, 1, split),
                            ob_shape_span(shape, split, shape->rank)};
}

bool ob_layout_is_idle(const ob_shape *shape, ob_layout layout) {
  ob_transposition moves = ob_layout_transposition(shape, layout);
  return moves.rows <= 1 || moves.columns <= 1;
}

ob_shape ob_shape_squeezed(const ob_shape *shape) {
  ob_shape rest = {0};
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] != 1) rest.dims[rest.rank++] = shape->dims[axis];
  return rest;
}

bool ob_layout_explains(const ob_shape *shape, ob_layout layout, const ob_shape *stated) {
  ob_shape moved = ob_layout_shape(shape, layout), ours = ob_shape_squeezed(&moved),
           theirs = ob_shape_squeezed(stated);
  return ob_shape_equal(&ours, &theirs);
}

ob_dtype ob_other_sign(ob_dtype dtype) {
  switch (dtype) {
    case OB_INT8: return OB_UINT8;
    case OB_UINT8: return OB_INT8;
    case OB_INT16: return OB_UINT16;
    case OB_UINT16: return OB_INT16;
    default: return dtype;
  }
}

ob_array ob_layer_view(const ob_dumped *layer, const ob_array *loaded, ob_dtype dtype) {
  ob_array view = *loaded;
  if (layer->content == OB_CONTENT_BYTES)
    view = (ob_array){
        dtype, {1, {(int64_t)(ob_array_size(loaded) / ob_dtypes[dtype].size)}}, loaded->data};
  else if (dtype == ob_other_sign(loaded->dtype))
    view.dtype = dtype;
  return view;
}

static bool is_storable(const ob_dumped *layer, const ob_reading *reading, double value,
                        double stored, ob_dtype dtype) {
  double slack = 1e-3 + 2 * reading->gain *
                            (layer->text_error + fabs(value) * (layer->text_relative_error +
                                                                2 * ob_float_roundoff(&ob_fp32)));
  bool is_exact = reading->gain == 1 && stored == rint(stored);
  return (is_exact || (fabs(stored - rint(stored)) <= slack && slack < 0.5)) &&
         rint(stored) >= (double)ob_dtypes[dtype].min &&
         rint(stored) <= (double)ob_dtypes[dtype].max;
}

ob_error *ob_placing_read(const ob_placing *placing, const ob_dumped *layer, const ob_array *loaded,
                          ob_dtype dtype, ob_arena *arena, ob_array *out_values) {
  const ob_reading *reading = &placing->reading;
  ob_array view = ob_layer_view(layer, loaded, reading->dtype);
  size_t count = ob_shape_count(&placing->shape), size = ob_dtypes[dtype].size;
  if (ob_array_count(&view) != count)
    return ob_fail(OB_ERROR_DATA, "it has %zu values, not %zu", ob_array_count(&view), count);
  *out_values = ob_array_create(arena, dtype, &placing->shape);
  ob_transposition moves = ob_layout_transposition(&placing->shape, reading->layout);
  bool is_copy = view.dtype == dtype && reading->gain == 1 && reading->zero == 0;
  for (size_t i = 0; i < count; i++) {
    size_t from = ob_transposed_index(moves, i);
    if (is_copy) {
      memcpy((char *)out_values->data + i * size, (const char *)view.data + from * size, size);
      continue;
    }
    double value = ob_array_real(&view, from), stored = (value - reading->zero) * reading->gain;
    if (!ob_dtype_is_float(dtype) && !is_storable(layer, reading, value, stored, dtype))
      return ob_fail(OB_ERROR_DATA, "its value %.9g at element %zu is not on the %s tensor's grid",
                     value, from, ob_dtypes[dtype].name);
    ob_array_set_real(out_values, i, stored);
  }
  return NULL;
}
