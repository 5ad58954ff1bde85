#include "report/node_data.h"

#include <math.h>

#include "base/text.h"
#include "report/json_read.h"
#include "report/json_value.h"

static const char green[] = "#b7e1c1", yellow[] = "#fce8a6", red[] = "#d93025", grey[] = "#d0d0d0";

typedef struct painter {
  json_t *results;
  const char **keys; // per op
  size_t op_count;
  ob_arena arena;
} painter;

// Model Explorer knows a node by its index where the format has indices. Elsewhere it takes the
// node's name or "node", and numbers repeats in the file's order; tensors' names match nothing.
static void choose_keys(painter *job, const ob_model *model, const ob_graph *graph) {
  size_t *by_place = OB_NEW(&job->arena, size_t, graph->node_count);
  for (size_t n = 0; n < graph->node_count; n++)
    by_place[graph->file_indices ? (size_t)graph->file_indices[n] : n] = n;
  json_t *repeats = json_object(); // per key that is taken, the last number put after it
  for (size_t place = 0; place < graph->node_count; place++) {
    const char *own = graph->nodes[by_place[place]].name;
    const char *name = model->index_prefix ? ob_arena_format(&job->arena, "%zu", place)
                                           : ob_text_utf8(&job->arena, own ? own : "node");
    const char *key = name;
    while (json_object_get(repeats, key)) {
      json_t *number = json_object_get(repeats, name);
      json_integer_set(number, json_integer_value(number) + 1);
      key = ob_arena_format(&job->arena, "%s_%zu", name, ob_index_of(number));
    }
    json_object_set_new(repeats, key, json_integer(0));
    job->keys[by_place[place]] = key;
  }
  json_decref(repeats);
}

static const char *graph_key(const ob_model *model, size_t graph, ob_arena *arena) {
  const char *name = model->graphs[graph].name;
  const ob_signature *signature = ob_model_signature(model, graph);
  if (name && *name) return ob_text_utf8(arena, name);
  if (!model->index_prefix) return "<main>";
  if (signature) return ob_text_utf8(arena, signature->name);
  return graph ? ob_arena_format(arena, "subgraph_%zu", graph) : "main";
}

// Takes the value.
static void paint(painter *job, size_t op, json_t *value, const char *colour) {
  json_t *result = json_pack("{so ss}", "value", value, "bgColor", colour);
  if (op < job->op_count) json_object_set(job->results, job->keys[op], result);
  json_decref(result);
}

static void paint_faults(painter *job, const json_t *record) {
  size_t i;
  const json_t *finding;
  json_array_foreach(json_object_get(record, "findings"), i, finding) {
    if (!ob_text_is(finding, "severity", "fault")) continue;
    const char *value =
        ob_arena_format(&job->arena, "fault: %s%s", ob_text_at(finding, "cause"),
                        ob_text_is(finding, "side", "ref") ? " (of the reference)" : "");
    paint(job, ob_index_at(finding, "op_index"), json_string(value), red);
  }
}

static const char *paint_diff(painter *job, const json_t *record) {
  size_t i;
  const json_t *op;
  json_array_foreach(json_object_get(record, "ops"), i, op) {
    paint(job, i, ob_json_text(ob_text_at(op, "status")),
          ob_text_is(op, "status", "exact")      ? green
          : ob_text_is(op, "status", "rounding") ? yellow
          : ob_text_is(op, "status", "fault")    ? red
                                                 : grey);
  }
  paint_faults(job, record);
  return ob_arena_format(&job->arena, "opblame diff on %s: %s",
                         ob_text_at(json_object_get(record, "target"), "backend"),
                         ob_text_at(record, "verdict"));
}

// A layer without loss has no finite figure, and stays unpainted.
static const char *paint_quant(painter *job, const json_t *record) {
  enum { POOR_DB = 10, FAIR_DB = 20 };
  size_t i;
  const json_t *layer;
  json_array_foreach(json_object_get(record, "layers"), i, layer) {
    const json_t *figure = json_object_get(layer, "local_sqnr_db");
    double db = round(json_number_value(figure) * 10) / 10;
    if (json_is_number(figure))
      paint(job, ob_index_at(layer, "op_index"), ob_json_real(db),
            db < POOR_DB   ? red
            : db < FAIR_DB ? yellow
                           : green);
  }
  return "opblame quant: each layer's own SQNR in dB";
}

// Of a log's runs, the last.
static const char *paint_place(painter *job, const json_t *record) {
  const json_t *runs = json_object_get(record, "runs"), *op;
  if (json_array_size(runs)) record = json_array_get(runs, json_array_size(runs) - 1);
  size_t i;
  json_array_foreach(json_object_get(record, "ops"), i, op) {
    const char *cause = ob_text_at(op, "cause");
    paint(job, ob_index_at(op, "index"),
          json_sprintf("%s%s%s", ob_text_at(op, "where"), *cause ? ": " : "", cause),
          ob_text_is(op, "where", "delegate") ? green
          : ob_text_is(op, "where", "cpu")    ? yellow
                                              : grey);
  }
  return ob_arena_format(&job->arena, "opblame place: %s", ob_text_at(record, "verdict"));
}

json_t *ob_node_data_json(const json_t *record, const ob_model *model, size_t graph) {
  painter job = {json_object(), .op_count = model->graphs[graph].node_count};
  job.keys = OB_NEW(&job.arena, const char *, job.op_count);
  choose_keys(&job, model, &model->graphs[graph]);
  const char *name = ob_text_is(record, "command", "quant")   ? paint_quant(&job, record)
                     : ob_text_is(record, "command", "place") ? paint_place(&job, record)
                                                              : paint_diff(&job, record);
  json_t *json = json_pack("{so so}", "name", ob_json_text(name), "results", job.results);
  // Bare results go to whichever graph is on show, and those of a model share their keys. A node
  // that is called "results" would make bare results look like those of a graph of that name.
  if (model->graph_count > 1 || json_object_get(job.results, "results"))
    json = json_pack("{so}", graph_key(model, graph, &job.arena), json);
  ob_arena_clear(&job.arena);
  return json;
}
