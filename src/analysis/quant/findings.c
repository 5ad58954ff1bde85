// The list of findings, and the verdict that follows from it.
#include <math.h>
#include <stdlib.h>

#include "analysis/quant/study.h"
#include "base/text.h"

// Outputs with less have more noise than can be called rounding without looking further.
static const double USABLE_DB = 10;

ob_quant_finding *ob_study_add_finding(ob_study *study, ob_severity severity,
                                       const ob_cause *cause) {
  ob_quant_finding *found = ob_buffer_extend(&study->findings, sizeof *found);
  found->finding =
      (ob_finding){severity, cause ? cause->code : NULL, cause ? OB_LIKELY : OB_UNKNOWN,
                   .remedy = cause ? cause->remedy : NULL};
  return found;
}

void ob_study_place_finding(ob_study *study, const ob_layer *layer, ob_finding *finding) {
  const ob_region *region = &layer->region;
  finding->tensor = ob_subject_name(&study->quantised, layer->tensor, study->report);
  if (!region->node_count) return;
  finding->ops =
      ob_arena_copy(study->report, region->nodes, region->node_count * sizeof *region->nodes);
  finding->op_count = region->node_count;
  finding->main_op = layer->main_node;
  finding->op =
      ob_arena_format(study->report, "%s", study->quantised.graph->nodes[layer->main_node].op);
}

void ob_study_note(ob_study *study, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = ob_vformat(format, arguments);
  va_end(arguments);
  ob_study_add_finding(study, OB_SEVERITY_NOTE, NULL)->finding.message =
      ob_arena_format(study->report, "%s", text);
  free(text);
}

static int64_t place_of(const ob_finding *finding) {
  return finding->op_count ? finding->main_op : finding->cause ? -1 : INT32_MAX;
}

static void sort_findings(ob_study *study) {
  ob_quant_record *record = study->record;
  ob_quant_finding *all = ob_arena_alloc(study->report, study->findings.size + 1, 1);
  record->findings = all;
  for (size_t at = 0; at < study->findings.size; at += sizeof *all) {
    const ob_quant_finding *next = (const ob_quant_finding *)(study->findings.data + at);
    size_t i = record->finding_count++;
    for (; i > 0; i--) {
      const ob_finding *before = &all[i - 1].finding;
      if (before->severity != next->finding.severity ? before->severity < next->finding.severity
                                                     : place_of(before) <= place_of(&next->finding))
        break;
      all[i] = all[i - 1];
    }
    all[i] = *next;
  }
}

static void add_notes(ob_study *study) {
  const ob_quant_record *record = study->record;
  for (ob_role role = 0; role < OB_ROLES; role++) {
    size_t count = record->unaligned_count[role];
    if (count)
      ob_study_note(study, "%zu op%s of the %s model had no tensor to align, from op %d (%s) on",
                    count, ob_plural(count), role == OB_ROLE_REF ? "float" : "quantised",
                    record->unaligned[role][0].op_index, record->unaligned[role][0].op);
  }
  if (study->real.scheme != OB_SCHEME_FLOAT)
    ob_study_note(study, "the float model has %s weights itself; what they lost is not counted",
                  study->real.scheme == OB_SCHEME_HALF ? "16-bit" : "quantised");
  if (ob_model_has_state(study->quantised.model))
    ob_study_note(study, "the model has state; each sample starts from its first one");
}

static void describe_outputs(const ob_quant_record *record, ob_buffer *text) {
  if (record->labelled)
    ob_buffer_printf(text, "accuracy goes from %.1f%% to %.1f%%, and ",
                     100.0 * (double)record->correct[OB_ROLE_REF] / (double)record->labelled,
                     100.0 * (double)record->correct[OB_ROLE_TARGET] / (double)record->labelled);
  ob_buffer_printf(text, "the outputs keep %.1f dB", record->sqnr);
}

static const ob_quant_finding *worst_fault(const ob_quant_record *record, size_t *out_count) {
  const ob_quant_finding *worst = NULL;
  *out_count = 0;
  for (size_t i = 0; i < record->finding_count; i++) {
    const ob_quant_finding *found = &record->findings[i];
    if (found->finding.severity != OB_SEVERITY_FAULT) continue;
    ++*out_count;
    if (!worst || found->figures[0].value > worst->figures[0].value) worst = found;
  }
  return worst;
}

// A twentieth of the labelled samples, and more than a few.
static bool loses_accuracy(const ob_quant_record *record) {
  double lost = (double)record->correct[OB_ROLE_REF] - (double)record->correct[OB_ROLE_TARGET];
  return lost >= fmax(5, (double)record->labelled / 20);
}

static ob_verdict judge(const ob_study *study, ob_buffer *text) {
  const ob_quant_record *record = study->record;
  size_t faults;
  const ob_quant_finding *worst = worst_fault(record, &faults);
  if (worst) {
    const ob_finding *finding = &worst->finding;
    if (finding->op_count)
      ob_buffer_printf(text, "%s at op %d (%s)", finding->cause, finding->main_op, finding->op);
    else
      ob_buffer_printf(text, "%s at input %s", finding->cause, finding->tensor);
    ob_buffer_printf(text, " costs %.1f dB", worst->figures[0].value);
    if (faults > 1) ob_buffer_printf(text, ", the worst of %zu faults", faults);
    return OB_VERDICT_FAULT;
  }
  const char *doubt = NULL;
  if (study->is_stranger)
    doubt = "the two models have the same layers but unrelated weights, so one was not converted "
            "from the other";
  else if (isnan(record->sqnr) || study->has_uncompared_outputs)
    doubt = "not every output could be compared";
  else if (study->has_doubt)
    doubt = "some ranges don't suit the generated inputs, and only real ones (-i) can judge them";
  else if (record->scores_sqnr < USABLE_DB || loses_accuracy(record))
    doubt = study->is_retrained ? "the two models' weights differ too much to judge the rounding"
            : study->options->samples.input_count
                ? "much is lost, and no single cause was proven"
                : "much is lost, but on generated inputs; give real ones with -i";
  ob_buffer_printf(text, "%s", doubt ? doubt : "no bad range or scale spoils the result");
  if (doubt) return OB_VERDICT_INCONCLUSIVE;
  bool is_equal = !study->has_resized_outputs;
  for (size_t l = 0; l < study->layer_count; l++)
    is_equal &= study->layers[l].sums.whole.noise == 0;
  for (size_t i = 0; i < record->output_count; i++)
    is_equal &= record->outputs[i].max_abs_diff == 0;
  return is_equal ? OB_VERDICT_IDENTICAL : OB_VERDICT_ROUNDING;
}

void ob_study_conclude(ob_study *study) {
  ob_quant_record *record = study->record;
  add_notes(study);
  sort_findings(study);
  ob_buffer text = {0};
  record->verdict = judge(study, &text);
  if (!isnan(record->sqnr)) {
    ob_buffer_printf(&text, "; ");
    describe_outputs(record, &text);
  }
  record->summary = ob_buffer_finish(&text, study->report);
}
