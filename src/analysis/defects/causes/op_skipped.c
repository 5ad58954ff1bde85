#include "analysis/defects/causes/causes.h"
#include "oracle/simulated.h"

enum { STORED, REAL };

static ob_interval copy_element(ob_site *site, size_t index) {
  const ob_operand *source = &site->inputs[site->guess->operand];
  if (index >= ob_array_count(&source->array)) return (ob_interval){0, 0};
  double value = ob_array_real(&source->array, index);
  const ob_dtype_info *type = &ob_dtypes[site->stated->dtype];
  // A copy into another type keeps its bits; it does not saturate.
  if (site->guess->variant == STORED && ob_site_is_integer(site))
    return type->size < 8
               ? ob_interval_wrapped((ob_interval){value, 0}, 8 * (int)type->size, type->min < 0)
               : (ob_interval){value, 0};
  if (site->guess->variant == REAL)
    value = (value - (double)ob_zero_point(&source->quant)) * ob_scale(&source->quant);
  return ob_site_interval(site, value, 0, 3);
}

static bool skip(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->compute = copy_element;
  return true;
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  for (size_t i = 0; i < site->node.input_count; i++) {
    if (!ob_site_is_data(site, i) || (i && ob_site_has_weights(site))) continue;
    const ob_operand *source = &site->inputs[i];
    // Inside a group, a lost clamp is an activation, and a lost constant an epsilon or a bias.
    bool is_part = site->follows_op &&
                   (ob_site_is_clamp(site) ||
                    (ob_site_is(site, "add") && i < 2 &&
                     ob_array_count(&site->inputs[1 - i].array) < ob_array_count(&source->array)));
    bool has_other_size = ob_array_count(&source->array) != ob_shape_count(&site->shape);
    ob_guess guess = {skip, i, STORED,
                      .is_far_fetched = is_part || has_other_size ||
                                        (source->array.dtype != site->stated->dtype &&
                                         !ob_node_is_simulated(&site->node))};
    const char *name = ob_site_operand_name(site, i);
    ob_propose(inquiry, guess, "does nothing: its result is a copy of %s", name);
    guess.variant = REAL;
    if (source->quant.count == 1)
      ob_propose(inquiry, guess, "does nothing: its result is %s, rescaled", name);
  }
}

const ob_defect ob_defect_op_skipped = {
    {"op-skipped",
     "look for an optimisation that takes this op for a no-op, and turn it off" OB_OR_KEEP_OFF,
     "The op is not run: its output is a copy of one of its inputs.",
     "The output equals that input, as stored or after a change of scale, and the op's definition "
     "gives something else."},
    propose};
