#include "report/vendor.h"

#include <math.h>

#include "report/json_value.h"
#include "report/terminal.h"

enum { MOST_LAYERS = 3 };

const char *ob_layer_text(const ob_layer_record *layer, ob_arena *arena) {
  ob_buffer text = {0};
  ob_buffer_printf(&text, "off by %.3g where %.3g is allowed", layer->error, layer->threshold);
  if (layer->used <= 1) ob_buffer_printf(&text, " (%.0f%% used)", ceil(100 * layer->used));
  if (layer->bits) ob_buffer_printf(&text, "; %d bits, step %.3g", layer->bits, layer->step);
  if (layer->weights) ob_buffer_printf(&text, "; weights %s", layer->weights);
  if (layer->moves_bias) ob_buffer_printf(&text, "; bias adjusted");
  if (layer->is_equalised) ob_buffer_printf(&text, "; equalised with the next layer");
  if (layer->clipped > 0 && layer->status != OB_STATUS_FAULT)
    ob_buffer_printf(&text, "; %.2g%% clipped", 100 * layer->clipped);
  return ob_buffer_finish(&text, arena);
}

// Whether it is among those that take most of their allowance.
static bool is_close(const ob_vendor_record *vendor, const ob_layer_record *layer) {
  size_t closer = 0;
  for (const ob_layer_record *other = vendor->layers; other < vendor->layers + vendor->layer_count;
       other++)
    closer += other->used > layer->used || (other->used == layer->used && other < layer);
  return closer < MOST_LAYERS;
}

static void print_layers(FILE *stream, const ob_vendor_record *vendor, const char *side,
                         bool verbose, ob_arena *arena) {
  ob_print_field(stream, "limits",
                 ob_arena_format(arena, "each layer of %s has its own threshold%s", side,
                                 verbose || vendor->layer_count <= MOST_LAYERS
                                     ? ":"
                                     : "; these use most of theirs (--verbose lists all):"));
  for (const ob_layer_record *layer = vendor->layers; layer < vendor->layers + vendor->layer_count;
       layer++)
    if (verbose || is_close(vendor, layer))
      ob_print_field(stream, "",
                     ob_arena_format(arena, "op %d (%s): %s", layer->op_index, layer->op,
                                     ob_layer_text(layer, arena)));
}

void ob_vendor_print(FILE *stream, const ob_record *record, bool verbose) {
  ob_arena arena = {0};
  for (ob_role role = 0; role < OB_ROLES; role++) {
    const ob_vendor_record *vendor = record->vendors[role];
    if (!vendor || (role == OB_ROLE_REF && record->vendors[OB_ROLE_TARGET] && !verbose)) continue;
    print_layers(stream, vendor, record->sides[role].label, verbose, &arena);
  }
  // A fault's own message has the answer, and of two dumps it is the narrower one's that counts.
  const ob_vendor_record *asked = record->vendors[OB_ROLE_TARGET],
                         *ref = record->vendors[OB_ROLE_REF];
  if (!asked || (ref && ref->is_measured)) asked = ref;
  if (asked && asked->answer && record->verdict != OB_VERDICT_FAULT)
    ob_print_field(stream, "bits", asked->answer);
  ob_arena_clear(&arena);
}

static json_t *layer_json(const ob_layer_record *layer) {
  return json_pack("{si so so ss so so so sb sb so so so so so so}", "op_index", layer->op_index,
                   "op", ob_json_text(layer->op), "tensor", ob_json_text(layer->tensor), "status",
                   ob_status_names[layer->status], "bits",
                   layer->bits ? json_integer(layer->bits) : json_null(), "step",
                   ob_json_real(layer->bits ? layer->step : NAN), "weights",
                   ob_json_text(layer->weights), "bias_adjusted", layer->moves_bias, "equalised",
                   layer->is_equalised, "error", ob_json_real(layer->error), "threshold",
                   ob_json_real(layer->threshold), "allowance_used", ob_json_real(layer->used),
                   "clipped_fraction", ob_json_real(layer->clipped), "local_sqnr_db",
                   ob_json_real(layer->local_sqnr), "sqnr_db", ob_json_real(layer->sqnr));
}

static json_t *vendor_json(const ob_vendor_record *vendor) {
  static const char *const choices[OB_BIT_CHOICES] = {"as_dumped", "activations_16", "all_16",
                                                      "all_16_unclipped"};
  json_t *layers = json_array(), *sqnr = json_object();
  for (size_t i = 0; i < vendor->layer_count; i++)
    json_array_append_new(layers, layer_json(&vendor->layers[i]));
  for (size_t i = 0; i < OB_BIT_CHOICES; i++)
    json_object_set_new(sqnr, choices[i], ob_json_real(vendor->sqnr[i]));
  return json_pack("{so so so so}", "more_bits_help",
                   vendor->answer ? json_boolean(vendor->helps) : json_null(), "answer",
                   ob_json_text(vendor->answer), "sqnr_db", sqnr, "layers", layers);
}

void ob_vendor_add_json(json_t *report, const ob_record *record) {
  if (!record->vendors[OB_ROLE_TARGET] && !record->vendors[OB_ROLE_REF]) return;
  json_t *sides = json_object();
  for (ob_role role = 0; role < OB_ROLES; role++)
    if (record->vendors[role])
      json_object_set_new(sides, ob_role_names[role], vendor_json(record->vendors[role]));
  json_object_set_new(report, "vendor_quantization", sides);
}
