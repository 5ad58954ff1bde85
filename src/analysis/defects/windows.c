#include "analysis/defects/windows.h"

#include "oracle/fixed_point.h"

enum { OUTPUT_SHAPE = 3 };            // a transposed convolution's operand
static const double MOST_GROWTH = 64; // of an input by its padding

static int64_t modulo(int64_t value, int64_t period) {
  return (value % period + period) % period;
}

static int64_t fold_back(int64_t at, int64_t size, ob_border_kind border) {
  if (border == OB_BORDER_WRAP) return modulo(at, size);
  if (border == OB_BORDER_EDGE || size == 1) return ob_clamp(at, 0, size - 1);
  int64_t repeats_edge = border == OB_BORDER_SYMMETRIC, period = 2 * (size - 1 + repeats_edge);
  at = modulo(at, period);
  return at < size ? at : period - repeats_edge - at;
}

void ob_axis_extend(ob_axis_map *axis, int64_t start, int64_t count, ob_border_kind border,
                    ob_arena *arena) {
  axis->start = start;
  axis->count = count;
  if (border == OB_BORDER_USUAL || border == OB_BORDER_VALUE) return;
  int64_t *positions = OB_NEW(arena, int64_t, (size_t)count);
  for (int64_t i = 0; i < count; i++) positions[i] = fold_back(start + i, axis->size, border);
  axis->positions = positions;
}

static int64_t extent(const ob_window_axis *axis, int64_t windows) {
  return (windows - 1) * axis->stride + (axis->size - 1) * axis->dilation + 1;
}

int64_t ob_window_overhang(const ob_window_axis *axis) {
  return extent(axis, axis->output) - axis->pad - axis->input;
}

bool ob_site_has_padding(const ob_site *site) {
  const ob_sums *sums = ob_sums_decode(site);
  bool has_padding = false;
  for (int a = 0; sums && sums->has_window && !sums->window.is_transposed && a < OB_WINDOW_AXES;
       a++)
    has_padding |= sums->window.axes[a].pad > 0 || ob_window_overhang(&sums->window.axes[a]) > 0;
  return has_padding;
}

// How many cells of a window count toward an average.
static int64_t counted_cells(const ob_window_axis *axis, int64_t output, bool counts_padding) {
  int64_t first = counts_padding ? -axis->pad : 0,
          end = axis->input + (counts_padding ? axis->pad_after : 0);
  int64_t cells = 0;
  for (int64_t tap = 0; tap < axis->size; tap++) {
    int64_t at = output * axis->stride + tap * axis->dilation - axis->pad;
    cells += at >= first && at < end;
  }
  return cells;
}

// All cells now count toward an average's divisor, so each result is made up for that.
static void leave_out_padding(ob_site *site, const ob_sums *sums, const ob_window *window) {
  size_t count = ob_shape_count(&site->shape);
  double *factors = OB_NEW(site->arena, double, count);
  for (size_t i = 0; i < count; i++) {
    int64_t pixel = (int64_t)ob_geometry_locate(&sums->geometry, i).pixel;
    factors[i] = 1;
    for (int a = OB_WINDOW_AXES - 1; a >= 0; pixel /= window->axes[a--].output) {
      const ob_window_axis *axis = &window->axes[a];
      int64_t cells = counted_cells(axis, pixel % axis->output, sums->geometry.counts_padding);
      factors[i] *= cells ? (double)axis->size / (double)cells : 0;
    }
    if (sums->statistic == OB_ROOT_MEAN_SQUARE) factors[i] = sqrt(factors[i]);
  }
  ob_site_scale_result(site, factors);
}

// It computes all that the input reaches, and the result is cut from that.
static bool crop_transposed(ob_site *site, const ob_window_axis *axes, int first, int spatial) {
  ob_shape whole = site->shape;
  for (int i = 0; i < spatial; i++) {
    int64_t needed = axes[i].pad + axes[i].output, reached = extent(&axes[i], axes[i].input);
    whole.dims[first + i] = needed > reached ? needed : reached;
    if ((double)whole.dims[first + i] > MOST_GROWTH * (double)axes[i].output) return false;
  }
  ob_array lengths = ob_array_create(site->arena, OB_INT32, &(ob_shape){1, {whole.rank}});
  for (int axis = 0; axis < whole.rank; axis++)
    ob_array_set_integer(&lengths, (size_t)axis, whole.dims[axis]);
  site->inputs[OUTPUT_SHAPE] = (ob_operand){lengths};
  site->node.input_count = OUTPUT_SHAPE + 1;
  site->output.shape = whole;
  ob_remap map = ob_remap_identity(&whole);
  for (int i = 0; i < spatial; i++)
    ob_axis_extend(&map.axes[first + i], axes[i].pad, axes[i].output, OB_BORDER_USUAL, site->arena);
  return ob_site_move_result(site, &whole, &map, ob_site_zero(site));
}

bool ob_site_set_window(ob_site *site, const ob_window *window, ob_border border) {
  const ob_sums *sums = ob_sums_decode(site);
  if (!sums || !sums->has_window) return false;
  const ob_operand *input = &site->inputs[0];
  int spatial = sums->geometry.spatial_rank, first = sums->geometry.first_spatial_axis;
  const ob_window_axis *axes = &window->axes[OB_WINDOW_AXES - spatial];
  int64_t strides[OB_WINDOW_AXES], dilations[OB_WINDOW_AXES], sizes[OB_WINDOW_AXES];
  double growth = 1;
  for (int i = 0; i < spatial; i++) {
    strides[i] = axes[i].stride;
    dilations[i] = axes[i].dilation;
    sizes[i] = axes[i].size;
    growth *= (double)extent(&axes[i], axes[i].output) / (double)axes[i].input;
  }
  ob_site_set_text(site, "padding", "valid");
  if (sums->geometry.form == OB_FORM_POOL) ob_site_set_integer(site, "ceil_mode", 0);
  ob_site_set_integers(site, "strides", strides, (size_t)spatial);
  ob_site_set_integers(site, "dilations", dilations, (size_t)spatial);
  ob_site_set_integers(site, "window", sizes, (size_t)spatial);
  if (window->is_transposed) return crop_transposed(site, axes, first, spatial);
  if (growth > MOST_GROWTH) return false;

  ob_remap map = ob_remap_identity(&input->array.shape);
  bool is_padded = false;
  for (int i = 0; i < spatial; i++) {
    ob_axis_extend(&map.axes[first + i], -axes[i].pad, extent(&axes[i], axes[i].output),
                   border.kind, site->arena);
    is_padded |= axes[i].pad > 0 || ob_window_overhang(&axes[i]) > 0;
  }
  if (border.kind == OB_BORDER_USUAL) {
    bool is_maximum = sums->statistic == OB_LARGEST;
    border.value = is_maximum ? -INFINITY : (double)ob_zero_point(&input->quant);
    if (is_padded && ob_sums_divide(sums)) leave_out_padding(site, sums, window);
  }
  ob_site_move_operand(site, 0, &map, border.value);
  return true;
}

bool ob_site_pad_explicitly(ob_site *site, ob_border border) {
  const ob_sums *sums = ob_sums_decode(site);
  return sums && ob_site_set_window(site, &sums->window, border);
}
