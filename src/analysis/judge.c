#include "analysis/judge.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/vendor/vendor.h"
#include "base/spill.h"

// Faults past these are located, but not named.
enum { MOST_EXHIBITED_UNITS = 128 };

// One sample on its way through the units.
typedef struct ob_hearing {
  ob_judge *judge;
  const ob_graph *graph;
  size_t sample;
  const ob_array *results;
  bool is_chained;  // units read each other's results
  ob_array *values; // what the backend had before the current unit
  bool *assumed;    // per tensor: the value is the oracle's guess at hidden state
  ob_arena arena;
} ob_hearing;

// Variables that a loop or a branch updates out of sight drift away from the oracle's copies.
static bool hides_state(const ob_model *model, const ob_graph *graph) {
  bool calls = false;
  for (size_t n = 0; n < graph->node_count; n++)
    calls |= graph->nodes[n].callee_count && graph->nodes[n].output_count;
  return calls && ob_model_has_state(model);
}

ob_judge *ob_judge_create(const ob_judge_options *options) {
  ob_judge *judge = ob_alloc(1, sizeof *judge);
  const ob_graph *graph = &options->model->graphs[options->graph];
  judge->options = *options;
  judge->options.state_is_assumed |= hides_state(options->model, graph);
  const ob_model *folded = ob_folds_apply(options->folds, options->model, options->graph,
                                          options->captured, &judge->arena);
  judge->machine = ob_machine_create_beside(options->machine, folded, NULL);
  const ob_unit *cores = ob_units_plan(&folded->graphs[options->graph], options->captured,
                                       options->included, &judge->arena, &judge->ledger_count);
  const ob_unit *units = ob_units_plan(graph, options->captured, options->included, &judge->arena,
                                       &judge->ledger_count);
  judge->ledgers = OB_NEW(&judge->arena, ob_ledger, judge->ledger_count);
  for (size_t i = 0; i < judge->ledger_count; i++)
    judge->ledgers[i] = (ob_ledger){units[i], folded, cores[i]};
  return judge;
}

void ob_judge_destroy(ob_judge *judge) {
  if (!judge) return;
  for (size_t i = 0; i < judge->ledger_count; i++) ob_exhibits_clear(&judge->ledgers[i].exhibits);
  ob_vendor_destroy(judge->vendor);
  ob_machine_destroy(judge->machine);
  ob_arena_clear(&judge->arena);
  free(judge);
}

static bool reads_assumed_state(const ob_hearing *hearing, const ob_unit *unit) {
  bool doubtful = false, all_assumed = hearing->judge->options.state_is_assumed;
  for (size_t member = 0; member < unit->node_count; member++) {
    const ob_node *node = &hearing->graph->nodes[unit->nodes[member]];
    doubtful |=
        all_assumed && (ob_node_has_effects(hearing->graph, node) ||
                        (node->callee_count && ob_model_has_state(hearing->judge->options.model)));
    for (size_t i = 0; i < node->input_count; i++) {
      int32_t tensor = node->inputs[i];
      if (tensor == OB_ABSENT) continue;
      bool is_state = hearing->graph->tensors[tensor].is_state;
      doubtful |= hearing->assumed[tensor] ||
                  (is_state && (all_assumed || !hearing->judge->options.captured[tensor]));
    }
  }
  return doubtful;
}

// Runs the unit on the judge's own machine, so that its variables follow the backend's.
static void apply_effects(ob_hearing *hearing, const ob_unit *unit) {
  const ob_judge *judge = hearing->judge;
  ob_error *error = NULL;
  for (size_t i = 0; !error && i < unit->node_count; i++)
    error = ob_machine_step(judge->machine, judge->options.graph, (size_t)unit->nodes[i],
                            (ob_choice){NULL, judge->options.profile}, NULL, hearing->values,
                            &hearing->arena);
  ob_error_destroy(error); // the trial met it too, and the ledger has it
}

static void hear_unit(ob_hearing *hearing, ob_ledger *ledger) {
  ob_judge *judge = hearing->judge;
  const ob_node *head = &hearing->graph->nodes[ob_unit_head(&ledger->unit)];
  ob_array *actual = OB_NEW(&hearing->arena, ob_array, head->output_count);
  for (size_t i = 0; i < head->output_count; i++)
    if (head->outputs[i] != OB_ABSENT && judge->options.captured[head->outputs[i]])
      actual[i] = hearing->results[head->outputs[i]];

  bool is_ours = hearing->sample >= judge->options.sample_count;
  if (is_ours && !ledger->suspect_samples &&
      !ob_ledger_saw_last(ledger, actual, head->output_count))
    return;
  ledger->keeps_worst = is_ours;
  ob_trial trial = {judge->machine,  judge->options.graph,    &ledger->core,
                    hearing->values, judge->options.declared, judge->printing};
  bool had_exhibits = ledger->exhibits.count > 0;
  ledger->keeps_no_exhibits = !had_exhibits && judge->exhibited >= MOST_EXHIBITED_UNITS;
  ob_ledger_try(ledger, &trial, actual, hearing->sample,
                reads_assumed_state(hearing, &ledger->unit), &judge->arena);
  judge->exhibited += !had_exhibits && ledger->exhibits.count;

  bool has_effects = ob_node_has_effects(hearing->graph, head) ||
                     (head->callee_count && ob_model_has_state(judge->options.model));
  if (has_effects) apply_effects(hearing, &ledger->core);
  for (size_t i = 0; hearing->is_chained && i < head->output_count; i++) {
    int32_t tensor = head->outputs[i];
    if (actual[i].data)
      hearing->values[tensor] = actual[i];
    else if (has_effects && tensor != OB_ABSENT)
      hearing->assumed[tensor] = ob_dtype_is_numeric(hearing->graph->tensors[tensor].dtype);
  }
}

static ob_hearing begin_hearing(ob_judge *judge, size_t sample, const ob_array *inputs,
                                const ob_array *results) {
  const ob_graph *graph = &judge->options.model->graphs[judge->options.graph];
  ob_hearing hearing = {judge, graph, sample, results, inputs == results};
  hearing.values = ob_machine_values(judge->machine, judge->options.graph, &hearing.arena);
  hearing.assumed = OB_NEW(&hearing.arena, bool, graph->tensor_count);
  for (size_t t = 0; t < graph->tensor_count; t++)
    if (judge->options.captured[t] && !graph->tensors[t].is_state && !graph->tensors[t].data)
      hearing.values[t] = inputs[t];
  for (size_t i = 0; i < graph->input_count; i++) // even one that the file marks as state
    if (judge->options.captured[graph->inputs[i]])
      hearing.values[graph->inputs[i]] = inputs[graph->inputs[i]];
  return hearing;
}

void ob_judge_regroup(ob_judge *judge, ob_ledger *ledger, const ob_unit *unit, size_t sample,
                      const ob_array *captured) {
  judge->exhibited -= ledger->exhibits.count > 0;
  ob_exhibits_clear(&ledger->exhibits);
  *ledger = (ob_ledger){*unit, judge->options.model, *unit, true};
  ob_hearing hearing = begin_hearing(judge, sample, captured, captured);

  hear_unit(&hearing, ledger);
  ob_arena_clear(&hearing.arena);
}

void ob_judge_apart(ob_judge *judge, size_t sample, const ob_array *inputs,
                    const ob_array *results) {
  ob_hearing hearing = begin_hearing(judge, sample, inputs, results);
  for (size_t i = 0; i < judge->ledger_count; i++) {
    hear_unit(&hearing, &judge->ledgers[i]);
    ob_spill_evict();
  }
  ob_machine_keep_state(judge->machine, judge->options.graph, hearing.values);
  ob_arena_clear(&hearing.arena);
}

// One tool has written all of a dump, so its first and last results speak for the others.
static ob_printing printing_of(const ob_judge *judge) {
  const ob_graph *graph = &judge->options.model->graphs[judge->options.graph];
  ob_printing printing = {0};
  for (size_t end = 0; end < 2 && end < judge->ledger_count; end++) {
    const ob_node *head =
        &graph->nodes[ob_unit_head(&judge->ledgers[end ? judge->ledger_count - 1 : 0].unit)];
    int32_t tensor = head->output_count ? head->outputs[0] : OB_ABSENT;
    if (tensor == OB_ABSENT || graph->tensors[tensor].dtype != OB_FLOAT32 ||
        !ob_dump_has(judge->options.dump, tensor))
      continue;
    const ob_value_grid *grid = NULL;
    ob_error *error = ob_dump_grid(judge->options.dump, tensor, &grid);
    if (!error)
      printing = (ob_printing){fmax(printing.error, grid->text_error),
                               fmax(printing.share, grid->text_relative_error)};
    ob_error_destroy(error); // reading that sample reports it
  }
  return printing;
}

void ob_judge_sample(ob_judge *judge, size_t sample, const ob_array *captured) {
  ob_judge_options *options = &judge->options;
  if (options->dump) { // the first sample decides
    judge->vendor = ob_vendor_create(options->model, options->graph, options->dump,
                                     options->captured, captured);
    judge->printing = printing_of(judge);
    options->dump = NULL;
    for (size_t i = 0; i < judge->ledger_count; i++) judge->ledgers[i].vendor = judge->vendor;
  }
  if (judge->vendor) ob_vendor_hear(judge->vendor, captured);
  ob_judge_apart(judge, sample, captured, captured);
}

ob_status ob_judge_status(const ob_judge *judge) {
  ob_status worst = OB_STATUS_EXACT;
  for (size_t i = 0; i < judge->ledger_count; i++) {
    ob_status status = ob_ledger_status(&judge->ledgers[i]);
    if (status > worst) worst = status;
  }
  return worst;
}

const ob_profile *ob_judge_best_profile(const ob_judge *judge, const ob_profile *expected) {
  size_t units[sizeof(unsigned) * CHAR_BIT] = {0}; // by the place of the profile's bit
  for (size_t i = 0; i < judge->ledger_count; i++)
    for (unsigned bits = ob_ledger_profiles(&judge->ledgers[i]); bits; bits &= bits - 1)
      units[__builtin_ctz(bits)]++;
  const ob_profile *best = expected;
  for (size_t i = 0; i < ob_profile_count; i++)
    if (units[__builtin_ctz(ob_profiles[i].bit)] > units[__builtin_ctz(ob_profile_bit(best))])
      best = &ob_profiles[i];
  return best;
}

unsigned ob_judge_profiles(const ob_judge *judge) {
  unsigned profiles = judge->ledger_count && ob_judge_status(judge) <= OB_STATUS_ROUNDING ? ~0u : 0;
  for (size_t i = 0; i < judge->ledger_count; i++)
    profiles &= ob_ledger_profiles(&judge->ledgers[i]);
  return profiles;
}

bool ob_judge_choices(const ob_judge *judge, const ob_profile *preferred, ob_choice *out_choices) {
  const ob_graph *graph = &judge->options.model->graphs[judge->options.graph];
  for (size_t n = 0; n < graph->node_count; n++) out_choices[n] = (ob_choice){NULL, preferred};
  bool complete = ob_judge_status(judge) <= OB_STATUS_ROUNDING;
  for (size_t i = 0; i < judge->ledger_count; i++) {
    const ob_ledger *ledger = &judge->ledgers[i];
    const ob_hypothesis *explanation = ob_ledger_explain(ledger, preferred);
    bool gives_bytes = explanation && explanation->fit == OB_FIT_BITS;
    complete &= gives_bytes;
    for (size_t member = 0; gives_bytes && member < ledger->unit.node_count; member++)
      out_choices[ledger->unit.nodes[member]] = explanation->choice;
  }
  return complete;
}
