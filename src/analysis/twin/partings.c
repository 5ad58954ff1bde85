#include "analysis/twin/partings.h"

#include <string.h>

#include "analysis/findings.h"
#include "analysis/twin/channels.h"
#include "base/text.h"

// Further ones are located, but not named.
enum { MOST_DIAGNOSED = 16 };

static const char remedy[] =
    "correct the export or conversion of this layer, or check that both files come from the same "
    "weights; no runtime is at fault";

// Samples can be aligned differently, and then a larger region holds the one that says more.
static bool holds_another(const ob_pairing *pairing, const ob_parting *parting) {
  const ob_graph *graph = pairing->comparison.graph;
  for (size_t member = 0; member < parting->unit.node_count; member++) {
    const ob_node *node = &graph->nodes[parting->unit.nodes[member]];
    for (size_t i = 0; i < node->output_count; i++) {
      const ob_parting *other =
          node->outputs[i] == OB_ABSENT ? NULL : pairing->regions.partings[node->outputs[i]];
      if (other == parting) break;
      if (other && other->samples) return true;
    }
  }
  return false;
}

static ob_diagnosis diagnose(const ob_pairing *pairing, const ob_parting *parting, size_t found) {
  const ob_comparison *comparison = &pairing->comparison;
  if (parting->has_wrong_shape) return (ob_diagnosis){&ob_cause_shape, OB_PROVEN};
  ob_diagnosis diagnosis = {0};
  ob_arena scratch = {0};
  if (found < MOST_DIAGNOSED && parting->exhibits.count && parting->error.outside)
    diagnosis = ob_diagnose(&(ob_case){comparison->model, comparison->graph_index, parting->unit,
                                       ob_exhibits_spread(&parting->exhibits, &scratch),
                                       parting->exhibits.count, pairing->twin.precision},
                            comparison->arena);
  ob_arena_clear(&scratch);
  if (diagnosis.cause && (diagnosis.confidence == OB_PROVEN || !parting->by_channel.cause))
    return diagnosis;
  return parting->by_channel.cause ? parting->by_channel : (ob_diagnosis){&ob_cause_unknown};
}

// Of a region's ops, the likeliest to matter: a heavy one, or else one that changes values.
static int32_t main_op_of(const ob_graph *graph, const ob_finding *finding) {
  int32_t best = finding->ops[finding->op_count - 1];
  for (size_t i = finding->op_count; i--;)
    if (ob_node_is_heavy(&graph->nodes[finding->ops[i]])) best = finding->ops[i];
  return best;
}

static const char *describe(ob_pairing *pairing, const ob_parting *parting,
                            const ob_diagnosis *diagnosis, const ob_finding *finding) {
  ob_comparison *comparison = &pairing->comparison;
  const char *label = pairing->twin.label;
  ob_buffer text = {0};
  ob_buffer_printf(
      &text, "the two files differ here. The model has %s",
      ob_node_describe(&comparison->graph->nodes[finding->main_op], comparison->arena));
  if (finding->op_count > 1)
    ob_buffer_printf(&text, " and %zu more op%s", finding->op_count - 1,
                     ob_plural(finding->op_count - 1));
  if (parting->has_no_layer)
    ob_buffer_printf(&text, "; %s has no such step after %s", label, parting->layer);
  else
    ob_buffer_printf(&text, "; %s has %s", label, parting->layers);
  if (diagnosis->mechanism && !parting->has_no_layer)
    ob_buffer_printf(&text, ". Compared with the model's op, that %s", diagnosis->mechanism);
  ob_buffer_printf(&text, ". From the same layer inputs, in %s, %s",
                   ob_sample_label(comparison, parting->error.sample), parting->error.description);
  return ob_buffer_finish(&text, comparison->arena);
}

static void blame_region(ob_pairing *pairing, const ob_parting *parting, size_t found) {
  ob_comparison *comparison = &pairing->comparison;
  ob_diagnosis diagnosis = diagnose(pairing, parting, found);
  bool is_pinned = diagnosis.confidence == OB_PROVEN && diagnosis.is_one_op;
  ob_unit blamed = is_pinned ? (ob_unit){&diagnosis.node, 1} : parting->unit;
  ob_finding *finding =
      ob_finding_for_unit(comparison, OB_SEVERITY_FAULT, OB_ROLE_TARGET, &blamed, OB_STATUS_FAULT);
  finding->main_op = main_op_of(comparison->graph, finding);
  finding->op = comparison->record->ops[finding->main_op].op;
  finding->cause = diagnosis.cause->code;
  finding->confidence = diagnosis.confidence;
  finding->also_fits = diagnosis.also_fits;
  finding->also_fits_count = diagnosis.also_fits_count;
  finding->residue = diagnosis.residue;
  finding->twin_layer = parting->layer;
  finding->remedy = remedy;
  finding->message = describe(pairing, parting, &diagnosis, finding);
  if (parting->error.outside) finding->error = &parting->error;
}

// The op that is named is the one after which, or for an input before which, the layers are
// missing.
static bool blame_gap(ob_pairing *pairing, int32_t tensor, const ob_parting *parting) {
  ob_comparison *comparison = &pairing->comparison;
  int32_t producer = comparison->producers[tensor],
          node = producer != OB_ABSENT ? producer : ob_first_reader(comparison->graph, tensor, 0);
  if (node == OB_ABSENT) return false;
  ob_finding *finding = ob_finding_for_unit(comparison, OB_SEVERITY_FAULT, OB_ROLE_TARGET,
                                            &(ob_unit){&node, 1}, OB_STATUS_FAULT);
  finding->cause = ob_cause_named("op-skipped")->code;
  finding->confidence = OB_PROVEN;
  finding->twin_layer = parting->extra_layer;
  finding->tensor = ob_tensor_label(comparison, tensor);
  finding->remedy = producer != OB_ABSENT
                        ? remedy
                        : "export that step too, or apply it to the inputs before the model";
  finding->message =
      OB_SAY(comparison,
             "the two files differ here. Both have %s %s, but %s goes on with %s, which the model "
             "lacks",
             producer != OB_ABSENT ? "this op's result," : "the input", finding->tensor,
             pairing->twin.label, parting->extra_layers);
  return true;
}

size_t ob_find_partings(ob_pairing *pairing) {
  ob_comparison *comparison = &pairing->comparison;
  const ob_graph *graph = comparison->graph;
  ob_parting *const *partings = pairing->regions.partings;
  size_t found = 0;
  for (const ob_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
    for (size_t i = 0; i < node->output_count; i++) {
      const ob_parting *parting = node->outputs[i] == OB_ABSENT ? NULL : partings[node->outputs[i]];
      if (!parting || !parting->samples || holds_another(pairing, parting)) continue;
      comparison->options->progress("explaining", found, 0);
      blame_region(pairing, parting, found++);
    }
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (partings[t] && partings[t]->extra_layer)
      found += blame_gap(pairing, (int32_t)t, partings[t]);
  comparison->options->progress(NULL, 0, 0);
  return found;
}
