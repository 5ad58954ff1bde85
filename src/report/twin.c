#include "report/twin.h"

#include "base/text.h"
#include "graph/graph.h"
#include "report/terminal.h"

enum { MOST_NAMED = 4 };

static const char *const standing_names[] = {"constant", "unaligned", "inside", "aligned",
                                             "differs"};

static void print_tally(FILE *stream, const char *label, const char *what, const size_t *counts,
                        ob_arena *arena) {
  size_t paired = counts[OB_STANDING_ALIGNED] + counts[OB_STANDING_DIFFERS];
  ob_buffer text = {0};
  ob_buffer_printf(&text, "%zu of %zu %s", paired,
                   paired + counts[OB_STANDING_INSIDE] + counts[OB_STANDING_UNALIGNED], what);
  if (counts[OB_STANDING_INSIDE])
    ob_buffer_printf(&text, "; %zu more judged with the next one", counts[OB_STANDING_INSIDE]);
  if (counts[OB_STANDING_UNALIGNED])
    ob_buffer_printf(&text, "; %zu not aligned", counts[OB_STANDING_UNALIGNED]);
  ob_print_field(stream, label, ob_buffer_finish(&text, arena));
}

static void print_ports(FILE *stream, const ob_twin_port_record *ports, size_t count,
                        const char *what, bool verbose, ob_arena *arena) {
  for (const ob_twin_port_record *port = ports; port < ports + count; port++)
    if (port->other && (verbose || port->is_reordered))
      ob_print_field(stream, "",
                     ob_arena_format(arena, "%s %s is its %s, %s%s", what, port->name, port->other,
                                     ob_shape_text(arena, &port->other_shape),
                                     port->is_reordered ? ", in another layout" : ""));
}

static void print_layers(FILE *stream, const ob_twin_record *twin, ob_arena *arena) {
  fprintf(stream, "\n  %5s  %-10s %-16s %s\n", "op", "status", "shape", "twin's layer");
  for (const ob_twin_layer_record *layer = twin->layers; layer < twin->layers + twin->layer_count;
       layer++)
    fprintf(stream, "  %5s  %-10s %-16s %s\n",
            layer->op == OB_ABSENT ? "-" : ob_arena_format(arena, "%d", layer->op),
            standing_names[layer->standing], ob_shape_text(arena, &layer->shape),
            ob_text_printable(arena, layer->name));
}

void ob_twin_record_print(FILE *stream, const ob_record *record, const ob_twin_record *twin,
                          bool verbose) {
  ob_arena arena = {0};
  size_t ops[OB_STANDINGS] = {0}, layers[OB_STANDINGS] = {0};
  ob_buffer strays = {0};
  for (size_t n = 0; n < record->op_count; n++) ops[twin->ops[n].standing]++;
  for (size_t i = 0; i < twin->layer_count; i++) {
    size_t seen = ++layers[twin->layers[i].standing];
    if (twin->layers[i].standing == OB_STANDING_UNALIGNED && seen <= MOST_NAMED + 1)
      ob_buffer_printf(&strays, "%s%s", seen > 1 ? ", " : "not aligned: ",
                       seen > MOST_NAMED ? "and more (--verbose lists all)" : twin->layers[i].name);
  }
  if (verbose) fputc('\n', stream);
  print_tally(stream, "aligned",
              ob_arena_format(&arena, "ops, on %zu sample%s", twin->samples_judged,
                              ob_plural(twin->samples_judged)),
              ops, &arena);
  print_tally(stream, "", ob_arena_format(&arena, "layers of %s", twin->label), layers, &arena);
  if (strays.size) ob_print_field(stream, "", ob_buffer_finish(&strays, &arena));
  print_ports(stream, twin->inputs, record->input_count, "input", verbose, &arena);
  print_ports(stream, twin->outputs, record->output_count, "output", verbose, &arena);
  if (verbose) print_layers(stream, twin, &arena);
  ob_arena_clear(&arena);
}

static json_t *shape_json(const ob_shape *shape) {
  json_t *dims = json_array();
  for (int axis = 0; axis < shape->rank; axis++)
    json_array_append_new(dims, json_integer(shape->dims[axis]));
  return dims;
}

static json_t *ports_json(const ob_twin_port_record *ports, size_t count) {
  json_t *list = json_array();
  for (const ob_twin_port_record *port = ports; port < ports + count; port++)
    json_array_append_new(list,
                          json_pack("{so so so sb}", "name", ob_json_text(port->name), "twin",
                                    ob_json_text(port->other), "twin_shape",
                                    port->other ? shape_json(&port->other_shape) : json_null(),
                                    "reordered", port->is_reordered));
  return list;
}

json_t *ob_twin_record_json(const ob_record *record, const ob_twin_record *twin) {
  json_t *ops = json_array(), *layers = json_array();
  for (size_t n = 0; n < record->op_count; n++)
    json_array_append_new(ops, json_pack("{sI so ss so}", "index", (json_int_t)n, "op",
                                         ob_json_text(record->ops[n].op), "status",
                                         standing_names[twin->ops[n].standing], "layer",
                                         ob_json_text(twin->ops[n].layer)));
  for (const ob_twin_layer_record *layer = twin->layers; layer < twin->layers + twin->layer_count;
       layer++)
    json_array_append_new(
        layers, json_pack("{so so so ss so}", "name", ob_json_text(layer->name), "kind",
                          ob_json_text(layer->kind), "shape", shape_json(&layer->shape), "status",
                          standing_names[layer->standing], "op_index",
                          layer->op == OB_ABSENT ? json_null() : json_integer(layer->op)));
  return json_pack("{so sI so so so so}", "file", ob_json_text(twin->label), "samples_judged",
                   (json_int_t)twin->samples_judged, "inputs",
                   ports_json(twin->inputs, record->input_count), "outputs",
                   ports_json(twin->outputs, record->output_count), "ops", ops, "layers", layers);
}
