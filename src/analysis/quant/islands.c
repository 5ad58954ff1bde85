// Float ops in a model whose activations are otherwise integers.
#include "analysis/folding.h"
#include "analysis/quant/roles.h"
#include "analysis/quant/study.h"
#include "base/text.h"
#include "data/entries.h"

typedef struct ob_chart {
  const ob_subject *subject;
  bool *is_integral; // per tensor: a float that a runtime can keep as integers
  int32_t *islands;  // per node: an earlier one of its island, itself, or OB_ABSENT
  int32_t *next;     // per node: the next one of its island, or OB_ABSENT
} ob_chart;

static bool is_varying_float(const ob_subject *subject, int32_t tensor) {
  return ob_subject_varies(subject, tensor) &&
         ob_dtype_is_float(subject->graph->tensors[tensor].dtype);
}

static bool has_float_weights(const ob_subject *subject, const ob_node *node) {
  int32_t weights = ob_kind_is_weighted(node) ? ob_operand_tensor(node, 1) : OB_ABSENT;
  if (weights == OB_ABSENT || !subject->is_constant[weights]) return false;
  for (int32_t source; (source = subject->producers[weights]) != OB_ABSENT;) {
    const ob_node *step = &subject->graph->nodes[source];
    if (ob_kind_decodes(step)) return false;
    if ((weights = ob_node_input(step, 0)) == OB_ABSENT) break;
  }
  return true;
}

// A model can state an integer op as a float one between dequantize and quantize nodes.
static bool is_stated_integer(const ob_chart *chart, const ob_node *node) {
  const ob_subject *subject = chart->subject;
  for (size_t i = 0; i < node->input_count; i++)
    if (is_varying_float(subject, node->inputs[i]) && !chart->is_integral[node->inputs[i]])
      return false;
  if (ob_kind_is_weighted(node)) return !has_float_weights(subject, node);
  if (ob_kind_moves(node)) return true;
  for (int32_t reader; (reader = subject->sole_readers[node->outputs[0]]) != OB_ABSENT;) {
    node = &subject->graph->nodes[reader];
    if (ob_node_encodes(node)) return true;
    if (!ob_kind_clamps(node) && !ob_kind_moves(node)) break;
  }
  return false;
}

static int32_t island_of(ob_chart *chart, int32_t node) {
  int32_t *islands = chart->islands;
  if (node == OB_ABSENT || islands[node] == OB_ABSENT) return OB_ABSENT;
  while (islands[node] != node) {
    islands[node] = islands[islands[node]];
    node = islands[node];
  }
  return node;
}

static void chart_node(ob_chart *chart, int32_t index) {
  const ob_subject *subject = chart->subject;
  const ob_node *node = &subject->graph->nodes[index];
  chart->islands[index] = OB_ABSENT;
  if (!node->output_count || !is_varying_float(subject, node->outputs[0])) return;
  if (ob_node_decodes(node) || (!ob_kind_converts(node) && is_stated_integer(chart, node))) {
    for (size_t i = 0; i < node->output_count; i++) chart->is_integral[node->outputs[i]] = true;
    return;
  }
  if (ob_kind_converts(node)) return;
  chart->islands[index] = index;
  for (size_t i = 0; i < node->input_count; i++) {
    int32_t other = island_of(chart, ob_subject_source(subject, node->inputs[i]));
    int32_t own = island_of(chart, index);
    if (other != OB_ABSENT) chart->islands[other > own ? other : own] = other > own ? own : other;
  }
}

static void report_island(ob_study *study, const ob_chart *chart, int32_t first, double all_work) {
  const ob_subject *subject = chart->subject;
  ob_buffer ops = {0};
  ob_tally names = {0};
  int32_t main_op = OB_ABSENT;
  double work = 0;
  bool is_tail = false;
  for (int32_t n = first; n != OB_ABSENT; n = chart->next[n]) {
    const ob_node *node = &subject->graph->nodes[n];
    ob_buffer_append(&ops, &n, sizeof n);
    ob_tally_add(&names, node->op);
    work += subject->costs[n];
    is_tail |= subject->is_output[node->outputs[0]];
    if (main_op == OB_ABSENT && !ob_kind_moves(node)) main_op = n;
  }
  if (main_op != OB_ABSENT) {
    const ob_node *node = &subject->graph->nodes[main_op];
    ob_quant_finding *found =
        ob_study_add_finding(study, OB_SEVERITY_NOTE, &ob_loss_causes[OB_LOSS_FLOAT_ISLAND]);
    ob_finding *finding = &found->finding;
    finding->ops = ob_arena_copy(study->report, ops.data, ops.size);
    finding->op_count = names.count;
    finding->main_op = main_op;
    finding->op = ob_arena_format(study->report, "%s", node->op);
    finding->tensor = ob_subject_name(subject, node->outputs[0], study->report);
    finding->message = ob_arena_format(
        study->report,
        "%s still float: %s (%s). An integer accelerator leaves that to the CPU and others may "
        "use fp16, so results can differ by device",
        is_tail ? "the model's tail is" : "part of the model is",
        ob_ops_text(&study->arena, finding->ops, names.count),
        ob_tally_text(&names, &study->arena));
    found->figures[0] = (ob_figure){"ops", (double)names.count};
    found->figures[1] = (ob_figure){"work_fraction", all_work > 0 ? work / all_work : 0};
  }
  ob_buffer_clear(&ops);
}

void ob_study_find_islands(ob_study *study) {
  const ob_subject *subject = &study->quantised;
  if (subject->scheme != OB_SCHEME_INTEGER) return;
  int32_t count = (int32_t)subject->graph->node_count;
  ob_chart chart = {subject, OB_NEW(&study->arena, bool, subject->graph->tensor_count),
                    OB_NEW(&study->arena, int32_t, subject->graph->node_count),
                    OB_NEW(&study->arena, int32_t, subject->graph->node_count)};
  double all_work = 0;
  for (int32_t n = 0; n < count; n++) {
    chart_node(&chart, n);
    chart.next[n] = OB_ABSENT;
    all_work += subject->costs[n];
  }
  for (int32_t n = count; n-- > 0;) {
    int32_t first = island_of(&chart, n);
    if (first == OB_ABSENT || first == n) continue;
    chart.next[n] = chart.next[first];
    chart.next[first] = n;
  }
  for (int32_t n = 0; n < count; n++)
    if (chart.islands[n] == n) report_island(study, &chart, n, all_work);
}
