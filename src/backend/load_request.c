#include "backend/load_request.h"

#include <stdlib.h>
#include <string.h>

#include "backend/table.h"
#include "formats/model.h"

static void put_callees(ob_wire *wire, const ob_model *model, size_t entry) {
  bool *is_reached = ob_alloc(model->graph_count, sizeof *is_reached);
  size_t *queue = ob_alloc(model->graph_count, sizeof *queue);
  size_t queued = 0;
  queue[queued++] = entry;
  for (size_t next = 0; next < queued; next++) {
    const ob_graph *graph = &model->graphs[queue[next]];
    for (size_t i = 0; i < graph->node_count; i++) {
      for (size_t j = 0; j < graph->nodes[i].callee_count; j++) {
        size_t callee = (size_t)graph->nodes[i].callees[j];
        if (is_reached[callee]) continue;
        is_reached[callee] = true;
        queue[queued++] = callee;
        ob_wire_put_text(wire, "callee", "%zu", callee);
      }
    }
  }
  free(queue);
  free(is_reached);
}

static size_t working_memory(const ob_model *model) {
  size_t size = 0;
  for (size_t i = 0; i < model->graph_count; i++) {
    for (size_t j = 0; j < model->graphs[i].tensor_count; j++) {
      ob_array array = ob_tensor_array(&model->graphs[i].tensors[j]);
      if (!array.data) size += ob_array_size(&array);
    }
  }
  return size;
}

static void put_port(ob_wire *wire, const char *field, const ob_tensor *tensor,
                     const ob_shape *shape, const char *name) {
  ob_wire_put_type(wire, field, tensor->dtype, shape ? shape : &tensor->shape);
  ob_wire_put_text(wire, "name", "%s", name ? name : "");
  ob_wire_put_text(wire, "tensor", "%s", tensor->name);
}

// Runtimes refuse a link that leaves the folder, as those in a download cache do.
static bool holds_its_sidecars(const ob_model *model) {
  bool is_inside = model->folder != NULL;
  for (size_t i = 0; i < model->sidecar_count && is_inside; i++) {
    char *path = ob_format("%s/%s", model->folder, model->sidecars[i].name),
         *real = realpath(path, NULL);
    is_inside = real && strncmp(real, path, strlen(model->folder) + 1) == 0;
    free(real);
    free(path);
  }
  return is_inside;
}

static void put_sidecars(ob_wire *wire, const ob_backend_spec *spec, const ob_model *model) {
  if (model->sidecar_count && spec->shares_files && holds_its_sidecars(model)) {
    ob_wire_put_text(wire, "folder", "%s", model->folder);
    return;
  }
  for (size_t i = 0; i < model->sidecar_count; i++) {
    ob_wire_put_text(wire, "sidecar", "%s", model->sidecars[i].name);
    ob_wire_open_value(wire, "data", model->sidecars[i].bytes.size);
    ob_model_stream_part(model, model->sidecars[i].bytes, ob_wire_put_piece, wire);
    ob_wire_close_value(wire);
  }
}

// By tensor, for inputs or for outputs: a tensor can be both, under two names.
static const char **name_ports(const ob_graph *graph, const ob_port *ports, size_t count) {
  const char **names = ob_alloc(graph->tensor_count, sizeof *names);
  while (count--) names[ports[count].tensor] = ports[count].name;
  return names;
}

static void put_ports(ob_wire *wire, const ob_graph *graph, const ob_signature *signature,
                      const ob_shape *input_shapes) {
  const char **names =
      signature ? name_ports(graph, signature->inputs, signature->input_count) : NULL;
  for (size_t i = 0; i < graph->input_count; i++) {
    const ob_tensor *tensor = &graph->tensors[graph->inputs[i]];
    put_port(wire, "input", tensor, input_shapes ? &input_shapes[i] : NULL,
             names ? names[graph->inputs[i]] : tensor->name);
  }
  free((void *)names);
  names = signature ? name_ports(graph, signature->outputs, signature->output_count) : NULL;
  for (size_t i = 0; i < graph->output_count; i++) {
    const ob_tensor *tensor = &graph->tensors[graph->outputs[i]];
    put_port(wire, "output", tensor, NULL, names ? names[graph->outputs[i]] : tensor->name);
  }
  free((void *)names);
}

void ob_put_load_request(ob_wire *wire, const ob_backend_spec *spec, const ob_model *model,
                         const ob_session_options *options) {
  ob_wire_put_text(wire, "format", "%s", model->format);
  ob_wire_open_value(wire, "model", model->bytes.size);
  ob_model_stream(model, ob_wire_put_piece, wire);
  ob_wire_close_value(wire);
  put_sidecars(wire, spec, model);
  if (spec->runner_variant) ob_wire_put_text(wire, "variant", "%s", spec->runner_variant);
  for (size_t i = 0; i < spec->setting_count; i++)
    ob_wire_put_text(wire, "option", "%s=%s", spec->settings[i].key, spec->settings[i].value);
  ob_wire_put_text(wire, "threads", "%d", options->threads > 0 ? options->threads : 1);
  ob_wire_put_text(wire, "memory", "%zu", working_memory(model));
  size_t node_count = 0;
  for (size_t i = 0; i < model->graph_count; i++) node_count += model->graphs[i].node_count;
  ob_wire_put_text(wire, "nodes", "%zu", node_count);
  if (ob_model_has_state(model)) ob_wire_put_text(wire, "stateful", "1");
  ob_wire_put_text(wire, "graph", "%zu", options->graph);
  put_callees(wire, model, options->graph);

  const ob_graph *graph = &model->graphs[options->graph];
  const ob_signature *signature = ob_model_signature(model, options->graph);
  bool is_resized = options->has_dynamic_outputs;
  for (size_t i = 0; i < graph->input_count && options->input_shapes; i++)
    is_resized |=
        !ob_shape_equal(&options->input_shapes[i], &graph->tensors[graph->inputs[i]].shape);
  if (is_resized) ob_wire_put_text(wire, "resized", "1");
  if (signature) ob_wire_put_text(wire, "signature", "%s", signature->name);
  put_ports(wire, graph, signature, options->input_shapes);
}
