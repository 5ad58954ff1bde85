#include "analysis/survey/survey.h"

#include "backend/backend.h"
#include "cli/diff_options.h"
#include "cli/page.h"

enum { MAX_RUNS = 1000000 };

typedef struct survey_options {
  const char *const *backends;
  size_t backend_count;
  const char *const *logs;
  size_t log_count;
  size_t runs, warmup, max_flips;
  const char *csv;
} survey_options;

static const survey_options defaults = {.runs = 30, .warmup = 3, .max_flips = SIZE_MAX};

#define OWN(name) offsetof(survey_options, name)

static const ob_option own_options[] = {
    {"on", 0, OB_OPTION_LIST, OWN(backends), "BACKEND", "a backend to try; repeatable"},
    {"logs", 0, OB_OPTION_LIST, OWN(logs), "FOLDER",
     "read benchmark_model or logcat logs instead; repeatable"},
    {"runs", 0, OB_OPTION_POSITIVE, OWN(runs), "N", "timed runs (30)"},
    {"warmup", 0, OB_OPTION_COUNT, OWN(warmup), "N", "runs before those (3)"},
    {"max-flips", 0, OB_OPTION_COUNT, OWN(max_flips), "N",
     "pick no backend that flips more predictions"},
    {"csv", 0, OB_OPTION_OUTPUT, OWN(csv), "PATH", "write the table as CSV; - is stdout"},
};

static ob_error *check_usage(const ob_options *options, const survey_options *own) {
  if (own->log_count && (own->backend_count || options->operand_count))
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "--logs goes with neither a model nor --on"),
                         "run survey once for each");
  if (!own->log_count && !options->operand_count)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "survey needs models and backends, or logs"),
                         "write survey MODEL... --on BACKEND --on ..., or survey --logs FOLDER");
  if (!own->backend_count && own->max_flips != SIZE_MAX)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "logs have no predictions for --max-flips"),
                         "leave it out, or run the models with --on");
  if (own->runs > MAX_RUNS || own->warmup > MAX_RUNS)
    return ob_fail(OB_ERROR_USAGE, "--runs or --warmup is past the limit of %d", MAX_RUNS);
  if (options->ref) OB_TRY(ob_backend_parse(options->arena, options->ref, &(ob_backend_spec){0}));
  return NULL;
}

static ob_error *gather(const ob_options *options, const survey_options *own,
                        ob_survey_table *out_survey) {
  if (own->log_count) return ob_survey_logs(own->logs, own->log_count, options->arena, out_survey);
  if (!own->backend_count)
    return ob_error_hint(
        ob_survey_logs(options->operands, options->operand_count, options->arena, out_survey),
        "without --on these are read as logs; to run a model, add --on BACKEND");
  ob_survey_options live = {ob_command_diff_options(options),
                            options->operands,
                            own->backends,
                            options->operand_count,
                            own->backend_count,
                            own->warmup,
                            own->runs,
                            own->max_flips};
  *out_survey = ob_survey_live(&live, options->arena);
  return NULL;
}

static int exit_status(const ob_survey_table *survey) {
  bool is_complete = true, has_verdict = survey->is_from_logs;
  for (size_t g = 0; g < survey->group_count; g++) {
    const ob_survey_group *group = &survey->groups[g];
    is_complete &= group->pick != NULL;
    for (size_t i = 0; i < group->row_count; i++) {
      is_complete &= group->rows[i].verdict != OB_SURVEY_ERROR;
      has_verdict |= group->rows[i].verdict <= OB_SURVEY_INCONCLUSIVE;
    }
  }
  return is_complete ? OB_EXIT_PASS : has_verdict ? OB_EXIT_FAIL : OB_EXIT_ERROR;
}

static ob_error *write_csv(const char *path, const ob_survey_table *survey) {
  ob_buffer text = {0};
  ob_survey_csv(survey, &text);
  ob_error *error = ob_command_write(path, &text);
  ob_buffer_clear(&text);
  return error;
}

static ob_error *run_survey(const ob_options *options, int *out_status) {
  const survey_options *own = options->own;
  OB_TRY(check_usage(options, own));
  ob_survey_table survey;
  OB_TRY(gather(options, own, &survey));
  if (ob_command_prints_text(options)) ob_survey_print(stdout, &survey);
  OB_TRY(ob_command_write_json(options, ob_survey_json(&survey)));
  OB_TRY(ob_command_end_page(options, ob_command_begin_page(options), NULL));
  if (own->csv) OB_TRY(write_csv(own->csv, &survey));
  *out_status = exit_status(&survey);
  if (*out_status != OB_EXIT_ERROR) return NULL;
  return ob_fail(OB_ERROR_USAGE, "no model ran on any backend: %s", survey.groups->rows->objection);
}

const ob_command ob_command_survey = {
    "survey",
    "MODEL... --on BACKEND --on ... | --logs FOLDER",
    "pick the fastest correct backend for each device and model",
    run_survey,
    OB_TAKES_REF | OB_TAKES_SAMPLES | OB_TAKES_ENTRY | OB_TAKES_RUNTIME | OB_TAKES_OUTPUT |
        OB_TAKES_REPORTS,
    .max_operands = SIZE_MAX,
    OB_OWN_OPTIONS(own_options, defaults),
    .examples = {{"compare backends here", "model.tflite --on litert:cpu --on litert:xnnpack"},
                 {"compare a phone's, and write a table",
                  "model.tflite --on litert:xnnpack@adb --on litert:gpu@adb --csv phone.csv"},
                 {"compare the logs of many devices", "--logs logs/"}},
};
