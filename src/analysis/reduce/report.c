// REPORT.md: what a vendor needs, about the reduced model alone.
#include <inttypes.h>
#include <string.h>

#include "analysis/cause.h"
#include "analysis/reduce/reduction.h"
#include "base/text.h"

enum { MOST_LISTED_VALUES = 16, MOST_LISTED_OPS = 32 };

typedef struct page {
  const ob_reduction *reduction;
  const ob_evidence *evidence;
  const ob_graph *graph;
  ob_buffer *text;
  ob_arena arena;
} page;

#define WRITE(page, ...) ob_buffer_printf((page)->text, __VA_ARGS__)

// For a line of an indented block.
static const char *plain(page *out, const char *text) {
  return ob_text_printable(&out->arena, text);
}

// For a sentence or a table's cell.
static const char *escaped(page *out, const char *text) {
  ob_buffer safe = {0};
  for (const char *letter = plain(out, text); *letter; letter++)
    ob_buffer_printf(&safe, "%s%c", strchr("\\`*_[]<>|&#~@", *letter) ? "\\" : "", *letter);
  return ob_buffer_finish(&safe, &out->arena);
}

static void write_block(page *out, const char *lines) {
  while (*lines) {
    int length = (int)strcspn(lines, "\n");
    WRITE(out, "    %s\n", plain(out, ob_arena_format(&out->arena, "%.*s", length, lines)));
    lines += length + (lines[length] != '\0');
  }
  WRITE(out, "\n");
}

static void write_summary(page *out) {
  const ob_reduction *reduction = out->reduction;
  const ob_evidence *evidence = out->evidence;
  const ob_finding *finding = evidence->finding ? evidence->finding : reduction->finding;
  const char *runtime = *evidence->runtime ? evidence->runtime : "Recorded tensors";
  WRITE(out, "# %s%s%s: %s%s%s\n\n", escaped(out, runtime), *evidence->version ? " " : "",
        escaped(out, evidence->version), finding->cause, finding->op ? " in " : "",
        escaped(out, finding->op ? finding->op : ""));
  const ob_cause *cause = ob_cause_named(finding->cause);
  if (cause && cause->what) WRITE(out, "%s\n\n", escaped(out, cause->what));
  WRITE(out, "**%s:** %s.\n\n",
        finding->confidence == OB_UNKNOWN  ? "Observed"
        : finding->confidence == OB_PROVEN ? "Mechanism (proven)"
                                           : "Mechanism (likely)",
        escaped(out, evidence->failure ? evidence->failure->message : finding->message));
  if (!evidence->finding && !evidence->failure)
    WRITE(out,
          "That was found on the whole recorded run; this cut alone is too little for it.\n\n");
  if (evidence->failure && evidence->failure->log) write_block(out, evidence->failure->log);
  if (reduction->backend.dump_path)
    WRITE(out,
          "This case was cut from recorded tensors. opblame could not re-run it on the backend, "
          "so it is not known to fail on its own, and its sizes and values are the original "
          "ones.\n\n");
}

// Folders say who the user is, and what they work on.
static const char *settings_text(page *out, ob_recipe recipe) {
  ob_buffer text = {0};
  ob_buffer_printf(&text, "%s", recipe.title);
  for (const ob_recipe_setting *at = recipe.settings; at < recipe.settings + recipe.setting_count;
       at++)
    ob_buffer_printf(&text, ", %s=%s", at->key, at->is_path ? basename(at->value) : at->value);
  return ob_buffer_finish(&text, &out->arena);
}

static const char *launcher_text(page *out, ob_recipe recipe) {
  ob_buffer text = {0};
  for (const char *const *word = recipe.launcher; word && *word; word++)
    ob_buffer_printf(&text, "%s%s", text.size ? " " : "", **word == '/' ? basename(*word) : *word);
  return ob_buffer_finish(&text, &out->arena);
}

static void write_row(page *out, const char *label, const char *value) {
  if (value && *value) WRITE(out, "| %s | %s |\n", label, escaped(out, value));
}

static void write_environment(page *out) {
  const ob_reduction *reduction = out->reduction;
  const ob_evidence *evidence = out->evidence;
  ob_recipe recipe = ob_reduction_recipe(reduction, &out->arena);
  WRITE(out, "## Environment\n\n| | |\n|---|---|\n");
  write_row(out, "Runtime", evidence->runtime);
  write_row(out, "Version", evidence->version);
  write_row(out, "Interface", evidence->binding);
  write_row(out, "Backend", settings_text(out, recipe));
  write_row(out, "Device", evidence->device);
  write_row(out, "Started with", launcher_text(out, recipe));
  write_row(out, "Lowest optimisation level that showed it in the original",
            reduction->finding->lowest_level);
  write_row(out, "Cured in the original by", reduction->finding->cure);
  size_t count;
  const ob_version *versions = ob_model_versions(evidence->model, &count);
  for (size_t i = 0; i < count; i++)
    WRITE(out, "| Model's %s | %" PRId64 " |\n", escaped(out, versions[i].name),
          versions[i].number);
  WRITE(out, "| Reduced by | opblame " OB_VERSION " |\n\n");
}

static void write_values(page *out, const ob_array *array, size_t first) {
  size_t count = ob_array_count(array);
  for (size_t i = first; i < count && i < first + MOST_LISTED_VALUES; i++)
    WRITE(out, ob_dtype_is_float(array->dtype) ? " %.7g" : " %.0f", ob_array_real(array, i));
  if (count > first + MOST_LISTED_VALUES) WRITE(out, " ...");
}

static void write_tensor(page *out, const char *role, int32_t index) {
  if (index == OB_ABSENT) return;
  const ob_tensor *tensor = &out->graph->tensors[index];
  WRITE(out, "      %s %s: %s %s", role,
        plain(out, ob_case_port_name(out->evidence->model, index, &out->arena)),
        ob_dtypes[tensor->dtype].name,
        tensor->is_shapeless ? "" : ob_shape_text(&out->arena, &tensor->shape));
  if (tensor->quant.count == 1)
    WRITE(out, ", scale %g, zero point %" PRId64, tensor->quant.scales[0],
          tensor->quant.zero_points[0]);
  if (tensor->quant.count > 1)
    WRITE(out, ", %zu scales along axis %d", tensor->quant.count, tensor->quant.axis);
  if (tensor->is_state) WRITE(out, ", state");
  ob_array values = ob_tensor_array(tensor);
  if (values.data) WRITE(out, ", constant");
  if (values.data && ob_dtype_is_numeric(values.dtype) &&
      ob_array_count(&values) <= MOST_LISTED_VALUES / 2)
    write_values(out, &values, 0);
  for (size_t o = 0; o < out->graph->output_count; o++)
    if (out->graph->outputs[o] == index) WRITE(out, ", an output of the model");
  WRITE(out, "\n");
}

static void write_attribute(page *out, const ob_attribute *attribute) {
  WRITE(out, "      %s =", plain(out, attribute->name));
  if (attribute->type == OB_ATTRIBUTE_TEXT) WRITE(out, " %s", plain(out, attribute->text));
  if (attribute->type == OB_ATTRIBUTE_REAL) WRITE(out, " %g", attribute->real);
  if (attribute->type == OB_ATTRIBUTE_TENSOR) WRITE(out, " a tensor");
  for (size_t i = 0; i < attribute->count && i < MOST_LISTED_VALUES; i++) {
    if (attribute->type == OB_ATTRIBUTE_INTEGERS) WRITE(out, " %" PRId64, attribute->integers[i]);
    if (attribute->type == OB_ATTRIBUTE_REALS) WRITE(out, " %g", attribute->reals[i]);
    if (attribute->type == OB_ATTRIBUTE_TEXTS) WRITE(out, " %s", plain(out, attribute->texts[i]));
  }
  WRITE(out, "\n");
}

static void write_model(page *out) {
  const ob_model *model = out->evidence->model;
  size_t count = out->graph->node_count;
  WRITE(out, "## Model\n\n`model.%s` has %zu op%s in %zu bytes.\n\n", model->format, count,
        ob_plural(count), model->bytes.size);
  for (size_t n = 0; n < count && n < MOST_LISTED_OPS; n++) {
    const ob_node *node = &out->graph->nodes[n];
    WRITE(out, "    op %zu: %s, version %d\n", n, plain(out, node->op), node->version);
    size_t stated;
    const ob_attribute *attributes = ob_model_stated_attributes(model, n, &out->arena, &stated);
    for (size_t i = 0; i < stated; i++) write_attribute(out, &attributes[i]);
    for (size_t i = 0; i < node->input_count; i++) write_tensor(out, "reads ", node->inputs[i]);
    for (size_t i = 0; i < node->output_count; i++) write_tensor(out, "writes", node->outputs[i]);
  }
  WRITE(out, "\n");
}

static void write_results(page *out) {
  const ob_evidence *evidence = out->evidence;
  const ob_reduction *reduction = out->reduction;
  WRITE(out, "## Expected and actual\n\n");
  if (evidence->failure) {
    WRITE(out, "The model should run. It does not, so `actual.npz` is empty.\n\n");
    return;
  }
  const ob_run *run = &evidence->runs[evidence->worst_run];
  size_t port = evidence->worst_output;
  const ob_array *sides[] = {&run->expected[port], &run->actual[port]};
  const char *name =
      escaped(out, ob_case_port_name(evidence->model, out->graph->outputs[port], &out->arena));
  if (reduction->finding->severity == OB_SEVERITY_ROUNDING)
    WRITE(out, "This is a difference in rounding, and no defect. `expected.npz` is from %s.\n",
          escaped(out, settings_text(out, ob_backend_recipe(&reduction->reference, &out->arena))));
  else if (evidence->is_quantised_by_vendor)
    WRITE(
        out,
        "`expected.npz` follows the ops' definitions in floating point. The device quantises, "
        "so only the values that are furthest beyond what that explains are counted and judged.\n");
  else
    WRITE(out, "`expected.npz` follows the ops' definitions, and `allowed.npz` has how far "
               "rounding may move each value.\n");
  if (!ob_shape_equal(&sides[0]->shape, &sides[1]->shape)) {
    WRITE(out, "Output %s should have the shape %s, and has %s.\n\n", name,
          ob_shape_text(&out->arena, &sides[0]->shape),
          ob_shape_text(&out->arena, &sides[1]->shape));
    return;
  }
  size_t first = evidence->worst_index - evidence->worst_index % MOST_LISTED_VALUES;
  WRITE(out,
        "%zu of %zu values are off. Output %s in sample %zu, as stored, from element %zu on:\n",
        evidence->wrong, evidence->compared, name, evidence->worst_run, first);
  for (size_t i = 0; i < OB_COUNT(sides); i++) {
    WRITE(out, "\n    %s", i ? "actual  " : "expected");
    write_values(out, sides[i], first);
  }
  WRITE(out, "\n\n");
}

static void write_steps(page *out) {
  size_t count = out->evidence->run_count;
  WRITE(out, "## To reproduce\n\n    python repro.py\n\n"
             "It needs NumPy and the runtime. It prints `FAULT PRESENT` and exits 1 while the "
             "fault is there, and exits 0 once it is gone.\n"
             "Where Python can't reach the backend, `python repro.py OUTPUTS.npz` judges outputs "
             "from elsewhere. `python repro.py KEY=VALUE` changes an option of the backend, such "
             "as a library's path.\n");
  if (out->reduction->backend.place)
    WRITE(out, "It was found on the device above, so run it there.\n");
  if (count > 1)
    WRITE(out, "The arrays are stacks of %zu samples, to be run in order in one session.\n", count);
  WRITE(out,
        "The inputs are also there for the runtime's own tools; add the backend's options:\n\n");
  write_block(out, ob_model_tool_commands(out->evidence->model, &out->arena));
}

static void write_list(page *out, const char *heading, json_t *list) {
  if (json_array_size(list)) WRITE(out, "\n%s\n\n", heading);
  for (size_t i = 0; i < json_array_size(list); i++)
    WRITE(out, "- %s\n", json_string_value(json_array_get(list, i)));
  json_decref(list);
}

void ob_case_report(const ob_reduction *reduction, bool is_complete, ob_buffer *text) {
  page out = {reduction, &reduction->evidence, &reduction->evidence.model->graphs[0], text};
  write_summary(&out);
  write_environment(&out);
  write_model(&out);
  write_results(&out);
  write_steps(&out);
  WRITE(&out, "## What this case has of the original\n");
  if (!is_complete) WRITE(&out, "\nThe search was stopped early, so a smaller case may exist.\n");
  write_list(&out, "Replaced:", ob_case_replaced(reduction));
  write_list(&out, "Remaining:", ob_case_remains(reduction));
  ob_arena_clear(&out.arena);
}
