#include "analysis/solo.h"

#include <math.h>

static bool all_agree(const int32_t *tensors, size_t count, const ob_graph *graph,
                      const ob_array *a, const ob_array *b) {
  for (size_t i = 0; i < count; i++) {
    int32_t t = tensors[i];
    if (t == OB_ABSENT || graph->tensors[t].data) continue;
    if (!a[t].data || !b[t].data || !ob_same_bytes(&a[t], &b[t])) return false;
  }
  return true;
}

static double largest_difference(const ob_node *node, const ob_array *a, const ob_array *b) {
  double largest = 0;
  for (size_t i = 0; i < node->output_count; i++) {
    int32_t t = node->outputs[i];
    if (t == OB_ABSENT || !a[t].data || !b[t].data) continue;
    if (ob_array_count(&a[t]) != ob_array_count(&b[t])) return INFINITY;
    for (size_t at = 0; at < ob_array_count(&a[t]); at++)
      largest = fmax(largest, fabs(ob_array_real(&a[t], at) - ob_array_real(&b[t], at)));
  }
  return largest;
}

// `host` runs the op on the inputs that it had on the other side, `seen`.
static ob_error *compare_one(ob_comparison *comparison, ob_side *host, size_t index,
                             const ob_array *seen, const ob_array *hosts_own, ob_arena *arena) {
  const ob_graph *graph = comparison->graph;
  const ob_node *node = &graph->nodes[index];
  ob_solo *solo = &host->solos[index];
  const ob_array *replayed = hosts_own;
  bool same_inputs =
      hosts_own && all_agree(node->inputs, node->input_count, graph, seen, hosts_own);
  if (!same_inputs &&
      !(hosts_own && comparison->outputs_agree[index] && ob_node_has_effects(graph, node))) {
    if (!host->session || ob_node_has_effects(graph, node))
      return ob_fail(OB_ERROR_UNSUPPORTED, "its inputs differ between the sides");
    if (!solo->cut.session)
      OB_TRY(ob_cut_open(comparison, host, &(ob_unit){&comparison->node_indices[index], 1},
                         OB_CUT_WINDOW, seen, &solo->cut));
    ob_array *values;
    OB_TRY(ob_cut_run(comparison, &solo->cut, seen, arena, &values));
    replayed = values;
  }
  if (node->output_count && all_agree(node->outputs, node->output_count, graph, seen, replayed))
    solo->samples_agreeing++;
  else
    solo->doubt = ob_arena_format(comparison->arena,
                                  "on the same inputs the two sides differ by up to %.3g, and "
                                  "there is no bound to hold that to",
                                  largest_difference(node, seen, replayed));
  return NULL;
}

void ob_solos_compare(ob_comparison *comparison, const ob_array *const captured[OB_ROLES]) {
  const ob_side *ref = &comparison->sides[OB_ROLE_REF];
  ob_role host_role = ref->session && !ref->playback ? OB_ROLE_REF : OB_ROLE_TARGET,
          seen_role = ob_other_role(host_role);
  ob_side *host = &comparison->sides[host_role];
  const ob_judge *judge = comparison->sides[seen_role].judge;
  if (host->spec.is_oracle || !judge || !captured[seen_role]) return;
  for (size_t i = 0; i < judge->ledger_count; i++) {
    const ob_ledger *ledger = &judge->ledgers[i];
    if (!ledger->lacks_op) continue;
    if (!host->solos)
      host->solos = OB_NEW(comparison->arena, ob_solo, comparison->graph->node_count);
    size_t node = (size_t)ob_unit_head(&ledger->unit);
    if (host->solos[node].doubt) continue;
    ob_arena scratch = {0};
    ob_error *error =
        compare_one(comparison, host, node, captured[seen_role], captured[host_role], &scratch);
    if (error)
      host->solos[node].doubt = ob_arena_format(
          comparison->arena, "it can't be run alone on %s: %s", host->spec.label, error->message);
    ob_error_destroy(error);
    ob_arena_clear(&scratch);
  }
}

void ob_solos_close(const ob_comparison *comparison, ob_side *side) {
  for (size_t n = 0; n < comparison->graph->node_count; n++) ob_cut_close(&side->solos[n].cut);
}

const ob_solo *ob_solo_of(const ob_comparison *comparison, int32_t node) {
  for (const ob_side *side = comparison->sides; side < comparison->sides + OB_ROLES; side++)
    if (side->solos && (side->solos[node].samples_agreeing || side->solos[node].doubt))
      return &side->solos[node];
  return NULL;
}
