#include "analysis/defects/causes/causes.h"
#include "analysis/defects/windows.h"

// Its amounts, in operand 2, are for the axes after the batch.
static bool pad_before_blocks(ob_site *site, ob_border border) {
  ob_remap map = ob_remap_identity(&site->inputs[0].array.shape);
  ob_array *amounts = ob_site_own_values(site, 2);
  for (size_t i = 0; i + 1 < ob_array_count(amounts) && (int)(i / 2) + 1 < map.rank; i += 2) {
    int axis = (int)(i / 2) + 1;
    int64_t before = ob_array_integer(amounts, i), after = ob_array_integer(amounts, i + 1);
    ob_axis_extend(&map.axes[axis], -before,
                   before + site->inputs[0].array.shape.dims[axis] + after, border.kind,
                   site->arena);
    ob_array_set_integer(amounts, i, 0);
    ob_array_set_integer(amounts, i + 1, 0);
  }
  ob_site_move_operand(site, 0, &map, border.value);
  return true;
}

static bool fill_border(ob_site *site, const ob_guess *guess) {
  ob_border border = {guess->variant, guess->value};
  if (ob_site_is(site, "space_to_batch_nd")) return pad_before_blocks(site, border);
  if (!ob_site_is_pad(site)) return ob_site_pad_explicitly(site, border);
  ob_remap map = ob_remap_identity(&site->inputs[0].array.shape);
  for (int axis = 0; axis < map.rank; axis++)
    ob_axis_extend(&map.axes[axis], -ob_array_integer(&site->inputs[1].array, 2 * (size_t)axis),
                   site->shape.dims[axis], border.kind, site->arena);
  ob_site_move_operand(site, 0, &map, border.value);
  ob_site_become_copy(site);
  return true;
}

static bool fill_with_smallest(ob_site *site, const ob_guess *guess) {
  const ob_array *input = &site->inputs[0].array;
  double least = INFINITY;
  for (size_t i = 0, count = ob_array_count(input); i < count; i++)
    least = fmin(least, ob_array_real(input, i));
  return fill_border(site, &(ob_guess){.variant = guess->variant, .value = least});
}

static void propose_values(ob_inquiry *inquiry, const ob_site *site) {
  const ob_operand *input = &site->inputs[0];
  const ob_dtype_info *type = &ob_dtypes[input->array.dtype];
  double zero = (double)ob_zero_point(&input->quant);
  const struct {
    const char *name;
    double value;
  } fills[] = {
      {input->quant.count ? "the zero point" : "zeros", zero},
      {"a stored 0, not with the zero point", 0},
      {"the lowest value of its type", type->format ? -type->format->max : (double)type->min},
      {"the highest value of its type", type->format ? type->format->max : (double)type->max},
      {"minus infinity", type->format ? -INFINITY : zero},
      {"the lowest value of fp16", type->format ? -ob_fp16.max : zero},
      {"the output's zero point", ob_site_zero(site)},
  };
  // Zeros that count toward an average are its other divisor.
  bool is_average = ob_site_is(site, "average_pool_2d") || ob_site_is(site, "l2_pool_2d");
  ob_guess guess = {fill_border, .variant = OB_BORDER_VALUE};
  for (size_t i = 0; i < OB_COUNT(fills); i++) {
    guess.value = fills[i].value;
    guess.is_far_fetched = is_average && i == 0;
    if (i == 0 || guess.value != zero) ob_propose(inquiry, guess, "pads with %s", fills[i].name);
  }
  ob_propose(inquiry, (ob_guess){fill_with_smallest, .variant = OB_BORDER_VALUE},
             "pads with the input's smallest value");
  // A maximum only feels a value that is above some of the input's.
  guess.value = ob_site_is(site, "max_pool_2d") ? ob_array_real(&input->array, 0) : zero;
  if (type->format && guess.value == 0) guess.value = 1;
  if ((type->format ? ob_fit_real : ob_fit_integer)(inquiry, &guess) && guess.value != zero)
    ob_propose(inquiry, guess, "pads with %.6g", guess.value);
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  if (!ob_site_is_data(site, 0) || (!ob_site_adds_border(site) && !ob_site_has_padding(site)))
    return;
  propose_values(inquiry, site);
  static const char *const names[] = {[OB_BORDER_EDGE] = "repeating the edge",
                                      [OB_BORDER_REFLECT] = "mirroring",
                                      [OB_BORDER_SYMMETRIC] = "mirroring, the edge included",
                                      [OB_BORDER_WRAP] = "wrapping around"};
  for (int kind = OB_BORDER_EDGE; kind <= OB_BORDER_WRAP; kind++) {
    // For an op that only pads, a mirror is another mode, and so an attribute.
    bool is_mode =
        ob_site_is(site, "mirror_pad") || (ob_site_is_pad(site) && kind != OB_BORDER_EDGE);
    ob_propose(inquiry, (ob_guess){fill_border, .variant = kind, .is_far_fetched = is_mode},
               "pads by %s", names[kind]);
  }
}

const ob_defect ob_defect_padding_value = {
    {"padding-value",
     "pad with an op of its own, and keep the backend from folding it into the next" OB_OR_KEEP_OFF,
     "The border of a convolution, a pool or a pad is filled with the wrong value.",
     "The op reproduces the output when it pads with a stored 0, the zero point, an end of the "
     "type's range, a fitted value, the edge or a mirror image."},
    propose};
