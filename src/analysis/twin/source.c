#include "analysis/twin/source.h"

#include "analysis/twin/traits.h"

static ob_error *open_model(const ob_comparison *comparison, const char *path, ob_twin *twin) {
  OB_TRY(ob_model_open(path, &twin->model));
  const char *signature = twin->model->signature_count > 1 ? comparison->options->signature : NULL;
  OB_TRY(ob_error_context(ob_model_pick_graph(twin->model, signature, &twin->graph), "%s", path));
  twin->label = path;
  twin->precision = ob_graph_short_format(&twin->model->graphs[twin->graph]);
  twin->is_quantised = ob_graph_is_quantised(&twin->model->graphs[twin->graph]);
  return NULL;
}

ob_error *ob_twin_open(const ob_comparison *comparison, const char *other, const char *module,
                       ob_twin *out_twin) {
  ob_twin *twin = out_twin;
  *twin = (ob_twin){0};
  if (other) {
    OB_TRY(open_model(comparison, other, twin));
  } else {
    OB_TRY(ob_torch_open(module, comparison->options->threads, comparison->options->timeout,
                         comparison->arena, &twin->info, &twin->torch));
    twin->label = twin->info.label;
    twin->precision = twin->info.precision;
    twin->is_quantised = twin->info.is_quantised;
  }
  const ob_float_format *own = ob_graph_short_format(comparison->graph);
  if (own && (!twin->precision || own->digits < twin->precision->digits)) twin->precision = own;
  twin->is_quantised |= ob_graph_is_quantised(comparison->graph);
  return NULL;
}

void ob_twin_close(ob_twin *twin) {
  ob_torch_close(twin->torch);
  ob_model_close(twin->model);
}

const char *ob_port_name(const ob_model *model, size_t graph, int32_t tensor) {
  const char *name = ob_signature_port_name(ob_model_signature(model, graph), tensor);
  return name ? name : model->graphs[graph].tensors[tensor].name;
}

ob_array *ob_twin_inputs(const ob_comparison *comparison, const ob_twin *twin, ob_sample *sample) {
  const ob_graph *graph = comparison->graph;
  ob_array *inputs = OB_NEW(&sample->arena, ob_array, graph->input_count);
  for (size_t i = 0; i < graph->input_count; i++) {
    const ob_inlet *inlet = &twin->feed[i];
    const ob_tensor *own = &graph->tensors[graph->inputs[inlet->input]];
    ob_array reals = ob_array_as_reals(&sample->inputs[inlet->input], &own->quant, &sample->arena);
    if (!reals.data) reals = sample->inputs[inlet->input];
    bool is_real = own->quant.count || ob_dtype_is_float(own->dtype);
    ob_tensor taken = {.dtype = is_real && own->dtype != OB_FLOAT64 ? OB_FLOAT32 : own->dtype};
    if (twin->model) {
      const ob_graph *other = &twin->model->graphs[twin->graph];
      taken = other->tensors[other->inputs[i]];
    }
    inputs[i] = ob_reorder_into(&inlet->reorder, &reals, taken.dtype, &taken.quant, &inlet->shape,
                                &sample->arena);
  }
  return inputs;
}

// A model file's tensors, on their way to being layers.
typedef struct ob_listing {
  const ob_twin *twin;
  const ob_array *values;
  int32_t *layer_of; // per tensor
  ob_layer *items;
  size_t count;
  ob_arena *arena;
} ob_listing;

static void list_tensor(ob_listing *listing, int32_t tensor, ob_layer layer) {
  const ob_model *model = listing->twin->model;
  const ob_tensor *own = &model->graphs[listing->twin->graph].tensors[tensor];
  layer.name = *own->name ? own->name : ob_arena_format(listing->arena, "tensor %d", tensor);
  layer.array = ob_array_as_reals(&listing->values[tensor], &own->quant, listing->arena);
  listing->layer_of[tensor] = (int32_t)listing->count;
  listing->items[listing->count++] = layer;
}

static void list_node(ob_listing *listing, const ob_graph *graph, size_t index) {
  const ob_node *node = &graph->nodes[index];
  int32_t *sources = OB_NEW(listing->arena, int32_t, node->input_count);
  ob_layer layer = {.kind = ob_arena_format(listing->arena, "op %zu, %s", index,
                                            ob_node_describe(node, listing->arena)),
                    .sources = sources};
  for (size_t i = 0; i < node->input_count; i++)
    if (node->inputs[i] != OB_ABSENT && listing->layer_of[node->inputs[i]] != OB_ABSENT)
      sources[layer.source_count++] = listing->layer_of[node->inputs[i]];
  for (size_t i = 0; i < node->output_count; i++) {
    int32_t tensor = node->outputs[i];
    if (tensor != OB_ABSENT && listing->layer_of[tensor] == OB_ABSENT &&
        !graph->tensors[tensor].is_state && !graph->tensors[tensor].is_unnamed_result)
      list_tensor(listing, tensor, layer);
  }
}

static ob_layers run_model(const ob_comparison *comparison, ob_twin *twin, const ob_array *inputs,
                           ob_arena *arena) {
  const ob_graph *graph = &twin->model->graphs[twin->graph];
  const ob_origin *origins = ob_tensor_origins(graph, arena);
  ob_machine *machine = ob_machine_create(twin->model, NULL);
  ob_array *values = ob_machine_values(machine, twin->graph, arena);
  ob_listing listing = {twin, values, OB_NEW(arena, int32_t, graph->tensor_count),
                        OB_NEW(arena, ob_layer, graph->tensor_count + graph->input_count),
                        .arena = arena};
  for (size_t t = 0; t < graph->tensor_count; t++) listing.layer_of[t] = OB_ABSENT;
  for (size_t i = 0; i < graph->input_count; i++) {
    values[graph->inputs[i]] = inputs[i];
    list_tensor(&listing, graph->inputs[i], (ob_layer){.kind = "input"});
  }
  for (size_t n = 0; n < graph->node_count; n++) {
    ob_error *error = ob_step_from_start(machine, twin->graph, n, values, arena);
    if (error && !twin->gap) twin->gap = ob_arena_format(comparison->arena, "%s", error->message);
    ob_error_destroy(error);
    if (ob_node_varies(&graph->nodes[n], origins)) list_node(&listing, graph, n);
  }
  ob_layer_result *results = OB_NEW(arena, ob_layer_result, graph->output_count);
  for (size_t i = 0; i < graph->output_count; i++) {
    int32_t tensor = graph->outputs[i];
    if (listing.layer_of[tensor] == OB_ABSENT) {
      values[tensor] = values[tensor].data ? ob_array_copy(arena, &values[tensor]) : (ob_array){0};
      list_tensor(&listing, tensor, (ob_layer){.kind = "constant"});
    }
    results[i] =
        (ob_layer_result){ob_port_name(twin->model, twin->graph, tensor), listing.layer_of[tensor]};
  }
  ob_machine_destroy(machine);
  return (ob_layers){listing.items, listing.count, graph->input_count, results,
                     graph->output_count};
}

ob_error *ob_twin_run(const ob_comparison *comparison, ob_twin *twin, ob_sample *sample,
                      ob_arena *arena, ob_layers *out_layers) {
  const ob_graph *graph = comparison->graph;
  const ob_array *inputs = ob_twin_inputs(comparison, twin, sample);
  if (twin->model) {
    *out_layers = run_model(comparison, twin, inputs, arena);
    return NULL;
  }
  const char **names = OB_NEW(arena, const char *, graph->input_count);
  for (size_t i = 0; i < graph->input_count; i++)
    names[i] = ob_port_name(comparison->model, comparison->graph_index,
                            graph->inputs[twin->feed[i].input]);
  return ob_torch_run(twin->torch, names, inputs, graph->input_count, arena, out_layers);
}
