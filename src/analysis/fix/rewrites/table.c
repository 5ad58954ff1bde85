#include "analysis/fix/rewrites/table.h"

#include <string.h>

#include "analysis/place/rules/demand.h"

extern const ob_rewrite_rule ob_rewrite_dead_ops, ob_rewrite_output_copy, ob_rewrite_zero_point,
    ob_rewrite_unsigned_weights, ob_rewrite_split_weights, ob_rewrite_flatten, ob_rewrite_stride,
    ob_rewrite_padding, ob_rewrite_crop, ob_rewrite_unfuse, ob_rewrite_broadcast, ob_rewrite_rank,
    ob_rewrite_rescale, ob_rewrite_requantize, ob_rewrite_power, ob_rewrite_slopes,
    ob_rewrite_arithmetic, ob_rewrite_reshapes, ob_rewrite_pieces, ob_rewrite_borders,
    ob_rewrite_scan, ob_rewrite_layer_norm, ob_rewrite_response_norm, ob_rewrite_log_softmax,
    ob_rewrite_float_product, ob_rewrite_barrier, ob_rewrite_signed_power, ob_rewrite_in_float;

const ob_rewrite_rule *const ob_rewrite_rules[] = {
    &ob_rewrite_dead_ops,
    &ob_rewrite_output_copy,
    &ob_rewrite_zero_point,
    &ob_rewrite_unsigned_weights,
    &ob_rewrite_split_weights,
    &ob_rewrite_flatten,
    &ob_rewrite_stride,
    &ob_rewrite_padding,
    &ob_rewrite_crop,
    &ob_rewrite_unfuse,
    &ob_rewrite_broadcast,
    &ob_rewrite_rank,
    &ob_rewrite_rescale,
    &ob_rewrite_requantize,
    &ob_rewrite_power,
    &ob_rewrite_slopes,
    &ob_rewrite_arithmetic,
    &ob_rewrite_reshapes,
    &ob_rewrite_pieces,
    &ob_rewrite_borders,
    &ob_rewrite_scan,
    &ob_rewrite_layer_norm,
    &ob_rewrite_response_norm,
    &ob_rewrite_log_softmax,
    &ob_rewrite_float_product,
    &ob_rewrite_signed_power,
    &ob_rewrite_barrier,
    &ob_rewrite_in_float,
    NULL,
};

static bool is_candidate(const ob_rewrite_rule *rule, const ob_node *node) {
  return rule->is_for_whole_graph ||
         (node->input_count && node->output_count && node->outputs[0] != OB_ABSENT &&
          (!rule->kinds || ob_names_include(rule->kinds, node->kind)));
}

static bool run_rule(const ob_rewrite_rule *rule, ob_patch *patch, int32_t node) {
  ob_patch_visit(patch, node);
  return rule->apply(patch) && !patch->has_failed;
}

// A rewrite may give up halfway, so it is first tried on an edit of its own.
bool ob_rewrite_apply(const ob_model *model, size_t graph, const ob_rewrite_rule *rule,
                      ob_patch *patch, int32_t node) {
  if (node < 0 || (size_t)node >= patch->graph->node_count || patch->is_touched[node] ||
      !is_candidate(rule, &patch->graph->nodes[node]))
    return false;
  ob_patch trial = ob_patch_start(patch, model, graph, patch->variant);
  memcpy(trial.is_touched, patch->is_touched, patch->graph->node_count * sizeof(bool));
  bool fits = run_rule(rule, &trial, node);
  ob_edit_destroy(trial.edit);
  return fits && run_rule(rule, patch, node);
}
