#include "analysis/quant/quant.h"

#include "cli/page.h"
#include "report/terminal.h"

typedef struct settings {
  const char *const *labels;
  size_t label_count;
  size_t effort;
  size_t max_flips;
} settings;

static const settings defaults = {.effort = 1, .max_flips = SIZE_MAX};

static const ob_option own_options[] = {
    {"labels", 0, OB_OPTION_LIST, offsetof(settings, labels), "PATH",
     "each sample's class, or the classes' names; give it twice for both"},
    {"effort", 0, OB_OPTION_POSITIVE, offsetof(settings, effort), "N",
     "spend N times as much on trying layers and cures"},
    {"max-flips", 0, OB_OPTION_COUNT, offsetof(settings, max_flips), "N",
     "exit 1 if more predictions than this change"},
};

static ob_error *report(const ob_options *options, ob_views *views, int *out_status) {
  const settings *own = options->own;
  ob_quant_options quant = {
      .models = {[OB_ROLE_REF] = options->operands[0], [OB_ROLE_TARGET] = options->operands[1]},
      .signature = options->signature,
      .samples = options->samples,
      .labels = own->labels,
      .label_count = own->label_count,
      .effort = own->effort,
      .progress = ob_progress,
      .inspect = views ? ob_views_add_quant : NULL,
      .context = views,
  };
  ob_quant_record record;
  OB_TRY(ob_quant_study(&quant, options->arena, &record));
  if (ob_command_prints_text(options)) ob_quant_print(stdout, &record, options->verbose);
  if (record.verdict == OB_VERDICT_FAULT || record.predictions_flipped > own->max_flips)
    *out_status = OB_EXIT_FAIL;
  else
    *out_status = record.verdict == OB_VERDICT_INCONCLUSIVE ? OB_EXIT_INCONCLUSIVE : OB_EXIT_PASS;
  return ob_command_write_json(options, ob_quant_json(&record));
}

static ob_error *run_quant(const ob_options *options, int *out_status) {
  ob_views *views = ob_command_begin_page(options);
  ob_views_set_budget(views, options->memory);
  return ob_command_end_page(options, views, report(options, views, out_status));
}

const ob_command ob_command_quant = {
    "quant",
    "FLOAT_MODEL QUANT_MODEL",
    "find where quantisation loses accuracy, and what would restore it",
    run_quant,
    OB_TAKES_SAMPLES | OB_TAKES_ENTRY | OB_TAKES_RUNTIME | OB_TAKES_OUTPUT | OB_TAKES_REPORTS |
        OB_TAKES_NODE_DATA,
    .min_operands = 2,
    .max_operands = 2,
    .needs = "a float model and its quantised form",
    OB_OWN_OPTIONS(own_options, defaults),
    .examples = {{"see what quantisation costs on your own samples",
                  "float.tflite int8.tflite -i samples.npy"},
                 {"with labelled pictures, and write a page",
                  "float.tflite int8.tflite -i photos/ --labels labels.txt --html quant.html"}},
};
