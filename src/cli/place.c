#include "analysis/place/place.h"

#include "cli/page.h"
#include "formats/model.h"
#include "report/terminal.h"

typedef struct place_options {
  const char *rules, *log;
  size_t max_probes;
} place_options;

static const place_options defaults = {.max_probes = OB_DEFAULT_PROBES};

static const ob_option own_options[] = {
    {"rules", 0, OB_OPTION_TEXT, offsetof(place_options, rules), "RULES",
     "nnapi[:API_LEVEL], gpu, litert-gpu or xnnpack; [,partitions=N]"},
    {"log", 0, OB_OPTION_TEXT, offsetof(place_options, log), "FILE",
     "benchmark_model's output or logcat, amid any text; - is stdin"},
    {"max-probes", 0, OB_OPTION_COUNT, offsetof(place_options, max_probes), "N",
     "the most cut models to build on a backend (64)"},
};

static int exit_status(ob_place_verdict verdict) {
  if (verdict == OB_PLACED_UNTOLD) return OB_EXIT_INCONCLUSIVE;
  return verdict == OB_PLACED_FALLBACK ? OB_EXIT_FAIL : OB_EXIT_PASS;
}

static ob_error *check_usage(const ob_options *options, const place_options *own) {
  if (!options->on && !own->rules && !own->log)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "place needs a backend, rules or a log"),
                         "add --on BACKEND, --rules RULES or --log FILE");
  if (options->on && (own->rules || own->log))
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "--on goes with neither --rules nor --log"),
                         "run place once for each");
  if (!own->log && !options->model)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "place needs a model file"),
                         "only --log works without one");
  if (!options->on && (options->samples.shape_count || options->samples.input_count))
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s works only with --on",
                                 options->samples.shape_count ? "--shape" : "-i"),
                         "leave it out: rules and logs go by the shapes in the file");
  return NULL;
}

static ob_error *report_log(const ob_options *options, const char *path,
                            const ob_place_subject *subject, const ob_rules *rules,
                            int *out_status) {
  ob_log log;
  OB_TRY(ob_log_read(path, options->arena, &log));
  if (!log.run_count)
    return ob_error_hint(ob_fail(OB_ERROR_DATA,
                                 "%s has no lines of benchmark_model, TensorFlow Lite or LiteRT",
                                 path),
                         "save the tool's stdout and stderr (2>&1), or adb logcat -d -s tflite");
  ob_placement *runs;
  OB_TRY(ob_place_log(&log, subject, rules, options->arena, &runs));
  for (size_t i = 0; i < log.run_count && ob_command_prints_text(options); i++) {
    if (i) putchar('\n');
    ob_placement_print(stdout, &runs[i], options->verbose);
  }
  *out_status = exit_status(ob_placements_verdict(runs, log.run_count));
  return ob_command_write_json(options, ob_log_placements_json(runs, log.run_count));
}

static ob_error *ask_backend(const ob_options *options, size_t max_probes,
                             const ob_place_subject *subject, ob_placement *out_placement) {
  ob_backend_spec spec;
  OB_TRY(ob_backend_parse(options->arena, options->on, &spec));
  ob_live_options live = {&spec,
                          options->samples,
                          (int)options->threads,
                          options->timeout,
                          options->verbose,
                          max_probes,
                          options->verbose ? NULL : ob_progress};
  return ob_place_live(subject, &live, options->arena, out_placement);
}

static ob_error *report(const ob_options *options, const ob_model *model, ob_views *views,
                        int *out_status) {
  const place_options *own = options->own;
  ob_place_subject subject = {model, 0, options->model};
  if (model) OB_TRY(ob_model_pick_graph(model, options->signature, &subject.graph));
  if (model && views) ob_views_add_graph(views, &model->graphs[subject.graph]);
  ob_rules rules = {0};
  if (own->rules) OB_TRY(ob_rules_parse(own->rules, &rules));
  if (own->log) return report_log(options, own->log, &subject, &rules, out_status);
  ob_placement placement;
  OB_TRY(options->on ? ask_backend(options, own->max_probes, &subject, &placement)
                     : ob_place_by_rules(&subject, &rules, options->arena, &placement));
  if (ob_command_prints_text(options)) ob_placement_print(stdout, &placement, options->verbose);
  *out_status = exit_status(placement.verdict);
  return ob_command_write_json(options, ob_placement_json(&placement));
}

static ob_error *run_place(const ob_options *options, int *out_status) {
  OB_TRY(check_usage(options, options->own));
  ob_model *model = NULL;
  if (options->model) OB_TRY(ob_model_open(options->model, &model));
  ob_views *views = ob_command_begin_page(options);
  ob_error *error = ob_command_end_page(options, views, report(options, model, views, out_status));
  ob_model_close(model);
  return error;
}

const ob_command ob_command_place = {
    "place",
    "MODEL --on BACKEND | MODEL --rules RULES | [MODEL] --log FILE",
    "say what runs on an accelerator, and why not the rest",
    run_place,
    OB_TAKES_ON | OB_TAKES_SAMPLES | OB_TAKES_ENTRY | OB_TAKES_RUNTIME | OB_TAKES_OUTPUT |
        OB_TAKES_REPORTS | OB_TAKES_NODE_DATA,
    .max_operands = 1,
    OB_OWN_OPTIONS(own_options, defaults),
    .examples = {{"ask a runtime", "model.tflite --on litert:xnnpack"},
                 {"predict it without a device", "model.tflite --rules nnapi:29"},
                 {"read a phone's log", "model.tflite --log logcat.txt"}},
};
