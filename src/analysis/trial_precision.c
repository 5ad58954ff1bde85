// Whether a shorter float format explains a unit's result.
#include "analysis/trial_parts.h"

static ob_fit fit_with_rounded_operands(ob_trial *trial, const ob_precision *precision) {
  ob_rerun rerun = ob_rerun_begin(trial);
  size_t head = trial->unit->node_count - 1;
  const ob_node *node = trial->call.node;
  bool in_range = true, has_floats = false;
  for (size_t i = 0; i < trial->call.input_count; i++) {
    int32_t tensor = ob_operand_tensor(node, i);
    if (tensor == OB_ABSENT) continue;
    ob_array *value = &trial->values[tensor];
    *value = trial->call.inputs[i].array;
    has_floats |= value->dtype == OB_FLOAT32;
    in_range &= ob_precision_round(precision->operands, &rerun.arena, value);
  }
  ob_fit fit = OB_FIT_NONE;
  if (in_range && has_floats) {
    ob_call call = {.arena = &rerun.arena, .wants_bounds = true};
    ob_result *results = NULL;
    ob_error *error = ob_rerun_compute(&rerun, head, (ob_choice){0}, &call, &results);
    if (!error)
      fit = ob_trial_compare(trial, &call, results, (ob_tolerance){NULL, precision->result}, NULL)
                .fit;
    ob_error_destroy(error);
  }
  ob_rerun_end(&rerun);
  return fit;
}

// A file that keeps an op's result or a varying operand in a short format declares that format: a
// backend may compute in it, or hand the op more digits than the captured tensor has.
static bool file_declares(const ob_call *call, const ob_float_format *format) {
  bool found = false;
  for (size_t i = 0; i < call->output_count; i++)
    found |= ob_dtypes[call->outputs[i].tensor->dtype].format == format;
  for (size_t i = 0; i < call->input_count; i++) {
    const ob_tensor *tensor = call->inputs[i].tensor;
    found |= tensor && !tensor->data && ob_dtypes[tensor->dtype].format == format;
  }
  return found;
}

ob_fit ob_trial_precision(ob_trial *trial, const ob_precision *precision) {
  if (precision->needs_short_tensors && !file_declares(&trial->call, precision->arithmetic))
    return OB_FIT_NONE;
  const ob_float_format *declared =
      precision->needs_short_tensors ? precision->arithmetic : trial->declared;
  for (size_t i = 0; i < trial->call.output_count; i++)
    if (trial->actual[i].data &&
        !ob_precision_is_shown(precision, declared, &trial->expected[i].array, &trial->actual[i]))
      return OB_FIT_NONE;
  if (!trial->is_local)
    return precision->arithmetic ? ob_trial_spread(trial, precision->arithmetic).fit : OB_FIT_NONE;
  if (precision->operands) return fit_with_rounded_operands(trial, precision);
  ob_tolerance tolerance = {precision->arithmetic, precision->result};
  return ob_trial_compare(trial, &trial->call, trial->expected, tolerance, NULL).fit;
}
