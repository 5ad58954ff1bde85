// opblame inspect: what a model holds. The text is a rendering of the JSON record.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "cli/command.h"
#include "formats/model.h"
#include "oracle/op.h"

static json_t *dims_json(const ob_shape *shape) {
  json_t *dims = json_array();
  for (int axis = 0; axis < shape->rank; axis++)
    json_array_append_new(dims, json_integer(shape->dims[axis]));
  return dims;
}

static json_t *indices_json(const int32_t *indices, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) json_array_append_new(list, json_integer(indices[i]));
  return list;
}

static json_t *quant_json(const ob_quant *quant) {
  if (quant->count == 0) return json_null();
  if (quant->count == 1)
    return json_pack("{sf sI}", "scale", (double)quant->scales[0], "zero_point",
                     (json_int_t)quant->zero_points[0]);
  return json_pack("{sI si sI}", "scales", (json_int_t)quant->count, "axis", quant->axis,
                   "block_size", (json_int_t)quant->block_size);
}

static json_t *dim_names_json(const ob_model *model, const ob_graph *graph, size_t index) {
  json_t *names = json_array();
  for (int axis = 0; axis < graph->tensors[index].signature.rank; axis++) {
    const char *name =
        graph == model->graphs ? ob_model_dim_name(model, (int32_t)index, axis) : NULL;
    json_array_append_new(names, name ? ob_json_text(name) : json_null());
  }
  return names;
}

static json_t *tensor_json(const ob_model *model, const ob_graph *graph, size_t index) {
  const ob_tensor *tensor = &graph->tensors[index];
  return json_pack("{sI so ss si so so so so sb}", "index", (json_int_t)index, "name",
                   ob_json_text(tensor->name), "dtype", ob_dtypes[tensor->dtype].name, "bits",
                   tensor->bits ? tensor->bits : 8 * (int)ob_dtypes[tensor->dtype].size, "shape",
                   tensor->is_shapeless ? json_null() : dims_json(&tensor->shape),
                   "shape_signature",
                   tensor->is_shapeless ? json_null() : dims_json(&tensor->signature), "dim_names",
                   dim_names_json(model, graph, index), "quantization", quant_json(&tensor->quant),
                   "constant", tensor->data != NULL);
}

static json_t *tensors_json(const ob_model *model, const ob_graph *graph, const int32_t *indices,
                            size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++)
    json_array_append_new(list, tensor_json(model, graph, indices ? (size_t)indices[i] : i));
  return list;
}

static json_t *attribute_json(const ob_attribute *attribute) {
  if (attribute->type == OB_ATTRIBUTE_TEXT) return ob_json_text(attribute->text);
  if (attribute->type == OB_ATTRIBUTE_REAL) return ob_json_real(attribute->real);
  if (attribute->type == OB_ATTRIBUTE_TENSOR)
    return json_pack("{ss so}", "dtype", ob_dtypes[attribute->tensor->dtype].name, "shape",
                     dims_json(&attribute->tensor->shape));
  if (attribute->type == OB_ATTRIBUTE_INTEGERS && attribute->count == 1)
    return json_integer(attribute->integers[0]);
  json_t *list = json_array();
  for (size_t i = 0; i < attribute->count; i++)
    json_array_append_new(
        list, attribute->type == OB_ATTRIBUTE_REALS   ? ob_json_real(attribute->reals[i])
              : attribute->type == OB_ATTRIBUTE_TEXTS ? ob_json_text(attribute->texts[i])
                                                      : json_integer(attribute->integers[i]));
  return list;
}

static json_t *node_json(ob_arena *arena, const ob_node *node, size_t index) {
  json_t *attributes = json_object();
  for (size_t i = 0; i < node->attribute_count; i++)
    json_object_set_new(attributes, ob_text_utf8(arena, node->attributes[i].name),
                        attribute_json(&node->attributes[i]));
  return json_pack("{sI so so ss so so so so}", "index", (json_int_t)index, "name",
                   node->name ? ob_json_text(node->name) : json_null(), "op",
                   ob_json_text(node->op), "kind", node->kind, "inputs",
                   indices_json(node->inputs, node->input_count), "outputs",
                   indices_json(node->outputs, node->output_count), "callees",
                   indices_json(node->callees, node->callee_count), "attributes", attributes);
}

static json_t *graph_json(const ob_options *options, const ob_model *model, const ob_graph *graph) {
  json_t *state = json_array();
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (graph->tensors[t].is_state || graph->tensors[t].dtype == OB_RESOURCE)
      json_array_append_new(state, tensor_json(model, graph, t));
  json_t *json =
      json_pack("{so sI sI so so so}", "name", ob_json_text(graph->name), "op_count",
                (json_int_t)graph->node_count, "tensor_count", (json_int_t)graph->tensor_count,
                "inputs", tensors_json(model, graph, graph->inputs, graph->input_count), "outputs",
                tensors_json(model, graph, graph->outputs, graph->output_count), "state", state);
  json_object_set_new(json, "entry", json_false());
  if (!options->verbose) return json;
  json_t *ops = json_array();
  for (size_t n = 0; n < graph->node_count; n++)
    json_array_append_new(ops, node_json(options->arena, &graph->nodes[n], n));
  json_object_set_new(json, "ops", ops);
  json_object_set_new(json, "tensors", tensors_json(model, graph, NULL, graph->tensor_count));
  return json;
}

static json_t *ports_json(const ob_port *ports, size_t count) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++)
    json_array_append_new(
        list, json_pack("{so si}", "name", ob_json_text(ports[i].name), "tensor", ports[i].tensor));
  return list;
}

static json_t *signature_json(const ob_signature *signature) {
  return json_pack("{so sI so so}", "name", ob_json_text(signature->name), "graph",
                   (json_int_t)signature->graph, "inputs",
                   ports_json(signature->inputs, signature->input_count), "outputs",
                   ports_json(signature->outputs, signature->output_count));
}

static void count_op(json_t *counts, const char *op) {
  json_object_set_new(counts, op,
                      json_integer(json_integer_value(json_object_get(counts, op)) + 1));
}

static json_t *versions_json(const ob_model *model) {
  size_t count;
  const ob_version *versions = ob_model_versions(model, &count);
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++)
    json_array_append_new(list, json_pack("{so sI}", "name", ob_json_text(versions[i].name),
                                          "version", (json_int_t)versions[i].number));
  return list;
}

static json_t *sized_json(const char *name, ob_bytes bytes) {
  return json_pack("{so sI}", "name", ob_json_text(name), "bytes", (json_int_t)bytes.size);
}

static json_t *model_json(const ob_options *options, const ob_model *model) {
  json_t *graphs = json_array(), *signatures = json_array(), *metadata = json_array();
  json_t *counts = json_object(), *lacking = json_object();
  for (const ob_graph *graph = model->graphs; graph < model->graphs + model->graph_count; graph++) {
    json_array_append_new(graphs, graph_json(options, model, graph));
    for (size_t n = 0; n < graph->node_count; n++) {
      const char *op = ob_text_utf8(options->arena, graph->nodes[n].op);
      count_op(counts, op);
      if (!ob_op_find(graph->nodes[n].kind)) count_op(lacking, op);
    }
  }
  json_object_set_new(json_array_get(graphs, 0), "entry", json_true());
  for (size_t i = 0; i < model->signature_count; i++) {
    json_array_append_new(signatures, signature_json(&model->signatures[i]));
    json_object_set_new(json_array_get(graphs, model->signatures[i].graph), "entry", json_true());
  }
  for (size_t i = 0; i < model->metadata_count; i++)
    json_array_append_new(metadata, sized_json(model->metadata[i].name, model->metadata[i].value));
  json_t *sidecars = json_array();
  for (size_t i = 0; i < model->sidecar_count; i++)
    json_array_append_new(sidecars, sized_json(model->sidecars[i].name, model->sidecars[i].bytes));
  return ob_json_report(
      "inspect",
      json_pack("{so ss sI so so so so so so so so}", "model", ob_json_text(options->model),
                "format", model->format, "bytes", (json_int_t)model->bytes.size, "description",
                ob_json_text(model->description), "versions", versions_json(model), "external_data",
                sidecars, "graphs", graphs, "signatures", signatures, "metadata", metadata,
                "op_counts", counts, "oracle_lacks", lacking));
}

static const char *text_of(ob_arena *arena, const json_t *object, const char *key) {
  return ob_text_printable(arena, json_string_value(json_object_get(object, key)));
}

static long long number_of(const json_t *object, const char *key) {
  return json_integer_value(json_object_get(object, key));
}

static void print_type(ob_arena *arena, const json_t *tensor) {
  const json_t *dims = json_object_get(tensor, "shape_signature");
  ob_shape shape = {(int)json_array_size(dims)};
  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] = json_integer_value(json_array_get(dims, (size_t)axis));
  printf("%s %s", text_of(arena, tensor, "dtype"),
         json_is_null(dims) ? "of no stated shape" : ob_shape_text(arena, &shape));
  const char *separator = " (";
  for (int axis = 0; axis < shape.rank; axis++) {
    const json_t *name = json_array_get(json_object_get(tensor, "dim_names"), (size_t)axis);
    if (!json_is_string(name)) continue;
    printf("%saxis %d: %s", separator, axis, ob_text_printable(arena, json_string_value(name)));
    separator = ", ";
  }
  if (*separator == ',') putchar(')');
}

static void print_tensors(ob_arena *arena, const char *label, const json_t *tensors) {
  for (size_t i = 0; i < json_array_size(tensors); i++) {
    const json_t *tensor = json_array_get(tensors, i);
    const json_t *quant = json_object_get(tensor, "quantization");
    const json_t *scale = json_object_get(quant, "scale");
    printf("  %-10s%s (t%lld): ", label, text_of(arena, tensor, "name"),
           number_of(tensor, "index"));
    print_type(arena, tensor);
    if (scale)
      printf(", scale %.9g, zero point %lld", json_real_value(scale),
             number_of(quant, "zero_point"));
    else if (json_is_object(quant))
      printf(", %lld scales along axis %lld", number_of(quant, "scales"), number_of(quant, "axis"));
    putchar('\n');
  }
}

static void print_value(ob_arena *arena, const char *label, const json_t *value) {
  char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
  printf(" %s=%s", ob_text_printable(arena, label), ob_text_printable(arena, text));
  free(text);
}

static void print_op(ob_arena *arena, const json_t *op, const json_t *tensors) {
  const json_t *outputs = json_object_get(op, "outputs"), *value;
  printf("  op %-7lld%s", number_of(op, "index"), text_of(arena, op, "op"));
  print_value(arena, "in", json_object_get(op, "inputs"));
  print_value(arena, "out", outputs);
  if (json_array_size(json_object_get(op, "callees")))
    print_value(arena, "graphs", json_object_get(op, "callees"));
  const char *name;
  json_object_foreach(json_object_get(op, "attributes"), name, value)
      print_value(arena, name, value);
  for (size_t i = 0; i < json_array_size(outputs); i++) {
    fputs(i ? ", " : " -> ", stdout);
    print_type(arena,
               json_array_get(tensors, (size_t)json_integer_value(json_array_get(outputs, i))));
  }
  putchar('\n');
}

static void print_graph(ob_arena *arena, const json_t *graph, size_t index) {
  const char *name = text_of(arena, graph, "name");
  size_t op_count = (size_t)number_of(graph, "op_count");
  size_t tensor_count = (size_t)number_of(graph, "tensor_count");
  printf("graph %-6zu%s%s%zu op%s, %zu tensor%s\n", index, name, *name ? ": " : "", op_count,
         ob_plural(op_count), tensor_count, ob_plural(tensor_count));
  const json_t *ops = json_object_get(graph, "ops");
  if (!ops && json_is_false(json_object_get(graph, "entry"))) return;
  print_tensors(arena, "input", json_object_get(graph, "inputs"));
  print_tensors(arena, "output", json_object_get(graph, "outputs"));
  print_tensors(arena, "state", json_object_get(graph, "state"));
  for (size_t n = 0; n < json_array_size(ops); n++)
    print_op(arena, json_array_get(ops, n), json_object_get(graph, "tensors"));
}

static void print_ports(ob_arena *arena, const char *label, const json_t *ports) {
  for (size_t i = 0; i < json_array_size(ports); i++) {
    const json_t *port = json_array_get(ports, i);
    printf("  %-10s%s (t%lld)\n", label, text_of(arena, port, "name"), number_of(port, "tensor"));
  }
}

static void print_counts(ob_arena *arena, const char *label, json_t *counts, const char *if_none) {
  enum { INDENT = 12, WIDTH = 100 };
  int column = printf("%-*s", INDENT, label);
  const char *op, *separator = "";
  const json_t *count;
  json_object_foreach(counts, op, count) {
    const char *item =
        ob_arena_format(arena, "%lld %s", json_integer_value(count), ob_text_printable(arena, op));
    if (*separator && (size_t)column + strlen(item) + 3 > WIDTH)
      column = printf(",\n%*s%s", INDENT, "", item) - 2;
    else
      column += printf("%s%s", separator, item);
    separator = ", ";
  }
  puts(*separator ? "" : if_none);
}

static void print_model(ob_arena *arena, const json_t *json) {
  const char *description = text_of(arena, json, "description");
  printf("model       %s: %s, %lld bytes\n", text_of(arena, json, "model"),
         text_of(arena, json, "format"), number_of(json, "bytes"));
  if (*description) printf("description %s\n", description);
  size_t i;
  const json_t *item;
  const json_t *versions = json_object_get(json, "versions");
  json_array_foreach(versions, i, item) {
    printf("%s%s %lld%s", i ? ", " : "versions    ", text_of(arena, item, "name"),
           number_of(item, "version"), i + 1 == json_array_size(versions) ? "\n" : "");
  }
  json_array_foreach(json_object_get(json, "external_data"), i, item) {
    printf("data file   %s: %lld bytes\n", text_of(arena, item, "name"), number_of(item, "bytes"));
  }
  json_array_foreach(json_object_get(json, "graphs"), i, item) print_graph(arena, item, i);
  json_array_foreach(json_object_get(json, "signatures"), i, item) {
    printf("signature   %s: graph %lld\n", text_of(arena, item, "name"), number_of(item, "graph"));
    print_ports(arena, "input", json_object_get(item, "inputs"));
    print_ports(arena, "output", json_object_get(item, "outputs"));
  }
  json_array_foreach(json_object_get(json, "metadata"), i, item) printf(
      "metadata    %s: %lld bytes\n", text_of(arena, item, "name"), number_of(item, "bytes"));
  print_counts(arena, "ops", json_object_get(json, "op_counts"), "none");
  json_t *lacking = json_object_get(json, "oracle_lacks");
  print_counts(arena, json_object_size(lacking) ? "no oracle" : "oracle", lacking,
               "knows every kind of op here");
}

static ob_error *run_inspect(const ob_options *options, int *out_status) {
  ob_model *model;
  OB_TRY(ob_model_open(options->model, &model));
  json_t *json = model_json(options, model);
  ob_model_close(model);
  if (ob_command_prints_text(options)) print_model(options->arena, json);
  *out_status = OB_EXIT_PASS;
  return ob_command_write_json(options, json);
}

const ob_command ob_command_inspect = {
    "inspect",
    "MODEL",
    "show a model's inputs, outputs and ops",
    run_inspect,
    OB_TAKES_OUTPUT,
    .min_operands = 1,
    .max_operands = 1,
    .needs = "a model file",
    .examples = {{"list inputs, outputs and ops", "model.tflite"},
                 {"the same for a script", "model.onnx --json -"}},
};
