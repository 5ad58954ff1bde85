#include <math.h>

#include "report/json.h"
#include "report/quant.h"

static json_t *count_json(size_t count) {
  return json_integer((json_int_t)count);
}

static json_t *share_json(size_t part, size_t whole) {
  return ob_json_real(whole ? (double)part / (double)whole : NAN);
}

static json_t *layer_json(const ob_layer_record *layer) {
  json_t *ops = json_array();
  for (size_t i = 0; i < layer->op_count; i++)
    json_array_append_new(ops, json_integer(layer->ops[i]));
  return json_pack(
      "{si so so so so ss so so so so so}", "op_index", layer->op_index, "op",
      ob_json_text(layer->op), "op_indices", ops, "tensor", ob_json_text(layer->tensor),
      "float_tensor", ob_json_text(layer->float_tensor), "aligned_by", layer->aligned_by, "sqnr_db",
      ob_json_real(layer->sqnr), "local_sqnr_db", ob_json_real(layer->local_sqnr),
      "weights_sqnr_db", ob_json_real(layer->weights_sqnr), "activations_sqnr_db",
      ob_json_real(layer->activations_sqnr), "clipped_fraction", ob_json_real(layer->clipped));
}

static json_t *ports_json(const ob_port_record *ports, size_t count) {
  json_t *list = json_array();
  for (const ob_port_record *port = ports; port < ports + count; port++) {
    json_t *json = json_pack("{so so so}", "name", ob_json_text(port->name), "float_name",
                             ob_json_text(port->float_name), "sqnr_db", ob_json_real(port->sqnr));
    json_object_update_new(
        json, port->source ? json_pack("{so}", "source", ob_json_text(port->source))
                           : json_pack("{so so}", "max_abs_diff", ob_json_real(port->max_abs_diff),
                                       "top1_flips", count_json(port->flips)));
    json_array_append_new(list, json);
  }
  return list;
}

static json_t *finding_json(const ob_quant_finding *found) {
  json_t *json = ob_finding_json(&found->finding), *figures = json_object();
  for (size_t i = 0; i < OB_MAX_FIGURES && found->figures[i].name; i++)
    json_object_set_new(figures, found->figures[i].name, ob_json_real(found->figures[i].value));
  json_object_set_new(json, "figures", figures);
  return json;
}

static json_t *rank_json(const ob_quant_record *record, const ob_rank_record *rank) {
  const ob_layer_record *layer = &record->layers[rank->layer];
  return json_pack("{si so so so so so}", "op_index", layer->op_index, "op",
                   ob_json_text(layer->op), "tensor", ob_json_text(layer->tensor), "gain_db",
                   ob_json_real(rank->float_gain), "gain_16_bit_db", ob_json_real(rank->wide_gain),
                   "joint_gain_db", ob_json_real(rank->joint_gain));
}

static json_t *unaligned_json(const ob_quant_record *record, ob_role role) {
  json_t *list = json_array();
  for (size_t i = 0; i < record->unaligned_count[role]; i++) {
    const ob_unaligned *op = &record->unaligned[role][i];
    json_array_append_new(list,
                          json_pack("{si so so}", "op_index", op->op_index, "op",
                                    ob_json_text(op->op), "tensor", ob_json_text(op->tensor)));
  }
  return list;
}

static json_t *flip_json(const ob_quant_flip *flip) {
  return json_pack("{so so so so so so}", "sample", count_json(flip->sample), "label",
                   ob_json_text(flip->label), "float", count_json(flip->classes[OB_ROLE_REF]),
                   "quantized", count_json(flip->classes[OB_ROLE_TARGET]), "float_name",
                   ob_json_text(flip->names[OB_ROLE_REF]), "quantized_name",
                   ob_json_text(flip->names[OB_ROLE_TARGET]));
}

static json_t *accuracy_json(const ob_quant_record *record) {
  if (!record->labelled) return json_null();
  return json_pack("{so so so}", "labelled", count_json(record->labelled), "float",
                   share_json(record->correct[OB_ROLE_REF], record->labelled), "quantized",
                   share_json(record->correct[OB_ROLE_TARGET], record->labelled));
}

json_t *ob_quant_json(const ob_quant_record *record) {
  json_t *findings = json_array(), *ranking = json_array(), *layers = json_array();
  json_t *flips = json_array();
  for (size_t i = 0; i < record->finding_count; i++)
    json_array_append_new(findings, finding_json(&record->findings[i]));
  for (size_t i = 0; i < record->rank_count; i++)
    json_array_append_new(ranking, rank_json(record, &record->ranking[i]));
  for (size_t i = 0; i < record->layer_count; i++)
    json_array_append_new(layers, layer_json(&record->layers[i]));
  for (size_t i = 0; i < record->flip_count; i++)
    json_array_append_new(flips, flip_json(&record->flips[i]));
  json_t *json = ob_json_report(
      "quant", json_pack("{ss so so so so so so}", "verdict", ob_verdict_names[record->verdict],
                         "summary", ob_json_text(record->summary), "float_model",
                         ob_json_text(record->models[OB_ROLE_REF]), "model",
                         ob_json_text(record->models[OB_ROLE_TARGET]), "samples",
                         count_json(record->samples), "sqnr_db", ob_json_real(record->sqnr),
                         "scores_sqnr_db", ob_json_real(record->scores_sqnr)));
  json_object_update_new(
      json,
      json_pack("{so so so so so so}", "agreement",
                share_json(record->predictions - record->predictions_flipped, record->predictions),
                "accuracy", accuracy_json(record), "inputs",
                ports_json(record->inputs, record->input_count), "outputs",
                ports_json(record->outputs, record->output_count), "findings", findings, "flips",
                flips));
  json_object_update_new(
      json, json_pack("{so s{so so so} so s{so so}}", "ranking", ranking, "trials", "samples",
                      count_json(record->samples_tried), "layers", count_json(record->rank_count),
                      "layers_with_loss", count_json(record->rankable), "layers", layers,
                      "unaligned", "float", unaligned_json(record, OB_ROLE_REF), "quantized",
                      unaligned_json(record, OB_ROLE_TARGET)));
  return json;
}
