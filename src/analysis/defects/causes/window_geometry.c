#include <inttypes.h>
#include <string.h>

#include "analysis/defects/causes/causes.h"
#include "analysis/defects/windows.h"

typedef enum change {
  OTHER_SIDE,
  ALL_AFTER,
  ALL_BEFORE,
  SWAPPED_PADS,
  PADS_AS_PAIRS,
  UNDILATED_PADS,
  NO_STRIDE,
  NO_DILATION,
  SWAPPED_STRIDES,
  SWAPPED_DILATIONS,
  SWAPPED_SIZES,
  ONE_SHORT,
  ONE_SHORT_BEFORE,
  ONE_LONG,
  ONE_EARLY,
  ONE_LATE,
  CHANGE_COUNT,
} change;

static const char *const phrases[] = {
    [OTHER_SIDE] = "pads or crops on the other side",
    [ALL_AFTER] = "puts no padding before the input",
    [ALL_BEFORE] = "puts all padding before the input",
    [SWAPPED_PADS] = "swaps its vertical and horizontal padding",
    [PADS_AS_PAIRS] = "reads its pads as a pair for each axis",
    [UNDILATED_PADS] = "pads as if it had no dilation",
    [NO_STRIDE] = "ignores its stride and runs with stride 1",
    [NO_DILATION] = "ignores its dilation",
    [SWAPPED_STRIDES] = "swaps its strides",
    [SWAPPED_DILATIONS] = "swaps its dilations",
    [SWAPPED_SIZES] = "swaps the height and the width of its window",
    [ONE_SHORT] = "ends its window one short",
    [ONE_SHORT_BEFORE] = "leaves out the first cell of its window",
    [ONE_LONG] = "makes its window one too long",
    [ONE_EARLY] = "places its window one too early",
    [ONE_LATE] = "places its window one too late",
};

// What the padding is after a change of stride, dilation or size.
enum { PAD_KEPT, PAD_RECOMPUTED, PAD_DROPPED, PAD_WAYS };

enum { ALL_AXES = -1 };

// A transposed window is an ordinary one from its output to its input.
static int64_t total_padding(ob_window_axis axis, bool is_transposed, bool keeps_outputs) {
  if (is_transposed)
    axis = (ob_window_axis){axis.output, axis.input, axis.size, axis.stride, axis.dilation};
  if (!keeps_outputs) axis.output = (axis.input + axis.stride - 1) / axis.stride;
  return ob_window_overhang(&axis) + axis.pad;
}

static void change_axis(change how, const ob_window *window, int a, bool is_stated,
                        ob_window_axis *axis) {
  const ob_window_axis *other = &window->axes[a == 0 ? 0 : 3 - a];
  int64_t total = total_padding(*axis, window->is_transposed, true);
  switch (how) {
    case OTHER_SIDE: axis->pad = is_stated ? axis->pad_after : total - axis->pad; break;
    case ALL_AFTER: axis->pad = 0; break;
    case ALL_BEFORE: axis->pad = total > 0 ? total : 0; break;
    case SWAPPED_PADS: axis->pad = axis->input > 1 ? other->pad : 0; break;
    case PADS_AS_PAIRS: axis->pad = a == 2 && is_stated ? other->pad_after : axis->pad; break;
    case UNDILATED_PADS:
      total -= (axis->size - 1) * (axis->dilation - 1);
      if (axis->dilation > 1) axis->pad = total > 0 ? total / 2 : 0;
      break;
    case NO_STRIDE: axis->stride = 1; break;
    case NO_DILATION: axis->dilation = 1; break;
    case SWAPPED_STRIDES: axis->stride = other->stride; break;
    case SWAPPED_DILATIONS: axis->dilation = other->dilation; break;
    case SWAPPED_SIZES: axis->size = other->size; break;
    case ONE_SHORT: axis->size -= axis->size > 1; break;
    case ONE_SHORT_BEFORE:
      axis->pad -= axis->size > 1 ? axis->dilation : 0, axis->size -= axis->size > 1;
      break;
    case ONE_LONG: axis->size += axis->input > 1; break;
    case ONE_EARLY: axis->pad += axis->input > 1; break;
    default: axis->pad -= axis->input > 1;
  }
}

static ob_window changed(const ob_site *site, const ob_window *window, const ob_guess *guess) {
  const char *padding = ob_node_text(&site->node, "padding", "same");
  bool is_lower = strcmp(padding, "same_lower") == 0, is_stated = strcmp(padding, "explicit") == 0;
  ob_window made = *window;
  for (int a = 0; a < OB_WINDOW_AXES; a++) {
    if (guess->axis != ALL_AXES && guess->axis != a) continue;
    ob_window_axis *axis = &made.axes[a];
    change_axis(guess->variant, window, a, is_stated, axis);
    if (guess->operand != PAD_KEPT && strcmp(padding, "valid") != 0) {
      int64_t total = total_padding(*axis, window->is_transposed, guess->operand == PAD_DROPPED);
      axis->pad = total > 0 ? (total + is_lower) / 2 : 0;
    }
    axis->pad_after += window->axes[a].pad - axis->pad;
  }
  return made;
}

// A convolution's window is its weights' shape, so the taps that it loses become zeros.
static bool shorten_weights(ob_site *site, const ob_sums *sums, ob_window *window) {
  ob_array *weights = ob_site_own_values(site, OB_WEIGHTS);

  for (size_t i = 0, count = ob_array_count(weights); i < count; i++) {
    int64_t tap = (int64_t)ob_sums_weight_tap(sums, i);
    bool is_lost = false;
    for (int a = OB_WINDOW_AXES - 1; a >= 0; tap /= sums->window.axes[a--].size) {
      int64_t size = sums->window.axes[a].size;
      is_lost |= window->axes[a].size < size &&
                 tap % size == (site->guess->variant == ONE_SHORT ? size - 1 : 0);
    }
    if (is_lost) ob_sums_drop_weight(sums, weights, i);
  }
  if (site->guess->operand == PAD_KEPT) return true;
  for (int a = 0; a < OB_WINDOW_AXES; a++) window->axes[a].size = sums->window.axes[a].size;
  return ob_site_set_window(site, window, (ob_border){0});
}

static ob_interval keep_divisor(ob_site *site, size_t index) {
  ob_sums *sums = site->context;
  ob_sums_gather(sums, index);
  ob_subtotal subtotal = ob_subtotal_all(sums);
  subtotal.count = (size_t)site->guess->value;
  return ob_sums_interval(site, sums, subtotal);
}

static bool move_window(ob_site *site, const ob_guess *guess) {
  const ob_sums *sums = ob_sums_decode(site);
  if (!sums) return false;
  ob_window window = changed(site, &sums->window, guess);
  if (sums->weights && (guess->variant == ONE_SHORT || guess->variant == ONE_SHORT_BEFORE))
    return shorten_weights(site, sums, &window);
  if (guess->value == 0) return ob_site_set_window(site, &window, (ob_border){0});
  double zero = (double)ob_zero_point(&sums->input->quant);
  return ob_site_set_window(site, &window, (ob_border){OB_BORDER_VALUE, zero}) &&
         ob_site_sum_with(site, keep_divisor);
}

static bool count_padding(ob_site *site, const ob_guess *guess) {
  (void)guess;
  double zero = (double)ob_zero_point(&site->inputs[0].quant);
  return ob_site_pad_explicitly(site, (ob_border){OB_BORDER_VALUE, zero});
}

static bool swap_divisor(ob_site *site, const ob_guess *guess) {
  ob_site_set_integer(site, "count_include_pad", guess->variant);
  return true;
}

static bool applies(const ob_sums *sums, change how, size_t pad_way) {
  if (sums->weights && (how == SWAPPED_SIZES || how == ONE_LONG)) return false;
  return pad_way == PAD_KEPT || (how >= NO_STRIDE && how <= ONE_LONG && how != ONE_SHORT_BEFORE);
}

static void propose_windows(ob_inquiry *inquiry, const ob_site *site, const ob_sums *sums) {
  static const char *const along[] = {"", " in depth", " vertically", " horizontally"};
  bool is_average = ob_sums_divide(sums), counts = sums->geometry.counts_padding;
  if (is_average) {
    ob_propose(inquiry, (ob_guess){swap_divisor, .variant = !counts}, "%s the average's divisor",
               counts ? "leaves the padding out of" : "counts the padding toward");
    ob_propose(inquiry, (ob_guess){count_padding},
               "divides by its whole window, even past the input's end");
  }
  ob_window *tried = OB_NEW(site->arena, ob_window, 1 + 4 * PAD_WAYS * CHANGE_COUNT);
  size_t tried_count = 0;
  tried[tried_count++] = sums->window;
  for (int axis = ALL_AXES; axis < OB_WINDOW_AXES; axis++)
    for (int how = 0; how < CHANGE_COUNT; how++)
      for (size_t pad_way = 0; pad_way < PAD_WAYS; pad_way++) {
        ob_guess guess = {move_window, pad_way, how, axis};
        ob_window window = changed(site, &sums->window, &guess);
        bool is_new = applies(sums, how, pad_way);
        for (size_t i = 0; i < tried_count; i++)
          is_new &= memcmp(tried[i].axes, window.axes, sizeof window.axes) != 0;
        if (!is_new) continue;
        tried[tried_count++] = window;
        // A lost row of weights is as well the tail of a sum, and a moved window a shift.
        bool is_short = how == ONE_SHORT || how == ONE_SHORT_BEFORE;
        bool is_tail =
            axis == 1 || sums->window.axes[1].size == 1 || sums->window.axes[2].size == 1;
        guess.is_far_fetched = how >= ONE_EARLY || (is_short && sums->weights && is_tail);
        ob_propose(inquiry, guess, "%s%s", phrases[how], along[1 + axis]);
        guess.value = (double)sums->taps;
        guess.is_far_fetched = axis == 1;
        if (is_average && is_short)
          ob_propose(inquiry, guess, "%s%s, but divides by the whole", phrases[how],
                     along[1 + axis]);
      }
}

// `variant` is the side that loses a channel; with 0, an even window leans the other way.
static bool move_channels(ob_site *site, const ob_guess *guess) {
  int64_t before = ob_node_integer(&site->node, "radius", 0);
  int64_t after = ob_node_integer(&site->node, "radius_after", before);
  ob_site_set_integer(site, "radius", guess->variant ? before - (guess->variant < 0) : after);
  ob_site_set_integer(site, "radius_after", guess->variant ? after - (guess->variant > 0) : before);
  return true;
}

// An operand of pairs holds the amounts before and after each axis.
static bool move_amounts(ob_site *site, const ob_guess *guess) {
  ob_array *pairs = ob_site_own_values(site, guess->operand);
  for (size_t i = 0; i + 1 < ob_array_count(pairs); i += 2) {
    if (guess->axis != ALL_AXES && (size_t)guess->axis != i / 2) continue;
    double before = ob_array_real(pairs, i), after = ob_array_real(pairs, i + 1);
    double moved = guess->variant == OTHER_SIDE  ? after
                   : guess->variant == ALL_AFTER ? 0
                                                 : before + after;
    ob_array_set_real(pairs, i, moved);
    ob_array_set_real(pairs, i + 1, before + after - moved);
  }
  return true;
}

static bool slice_without_stride(ob_site *site, const ob_guess *guess) {
  (void)guess;
  ob_array *strides = ob_site_own_values(site, 3);
  for (size_t i = 0; i < ob_array_count(strides); i++)
    ob_array_set_integer(strides, i, ob_array_integer(strides, i) < 0 ? -1 : 1);
  return true;
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  const ob_sums *sums = ob_sums_decode(site);
  if (sums && sums->has_window) propose_windows(inquiry, site, sums);
  for (int side = 1; side >= -1 && ob_site_is(site, "local_response_normalization"); side--)
    ob_propose(inquiry, (ob_guess){move_channels, .variant = side}, "%s",
               side > 0 ? "leaves the last channel out of its window"
               : side   ? "leaves the first channel out of its window"
                        : "puts the odd channel of its window on the other side");
  if (ob_site_is(site, "strided_slice"))
    ob_propose(inquiry, (ob_guess){slice_without_stride}, "%s", phrases[NO_STRIDE]);
  size_t pairs = ob_site_is_pad(site) ? 1
                 : ob_site_is(site, "space_to_batch_nd") || ob_site_is(site, "batch_to_space_nd")
                     ? 2
                     : 0;
  for (int how = OTHER_SIDE; pairs && how <= ALL_BEFORE; how++)
    for (int axis = ALL_AXES; axis < site->shape.rank; axis++)
      ob_propose(inquiry,
                 (ob_guess){move_amounts, pairs, how, axis,
                            .is_far_fetched = how != OTHER_SIDE && axis != ALL_AXES},
                 "%s", phrases[how]);
}

const ob_defect ob_defect_window_geometry = {
    {"window-geometry",
     "spell the geometry out with other ops, such as PAD before a VALID window or STRIDED_SLICE "
     "for a stride" OB_OR_KEEP_OFF,
     "The window of a convolution, a pool or a normalisation lies in the wrong place, or has the "
     "wrong size or divisor.",
     "The op reproduces the output with its padding on the other side, its stride or dilation "
     "ignored, its window one off, or the average's other divisor."},
    propose};
