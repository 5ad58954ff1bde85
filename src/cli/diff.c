#include "analysis/diff.h"

#include "analysis/twin/twin_diff.h"
#include "backend/torch.h"
#include "base/text.h"
#include "cli/diff_options.h"
#include "cli/page.h"
#include "report/json.h"
#include "report/terminal.h"
#include "report/text.h"

typedef struct diff_choices {
  bool exact;
  size_t max_flips;
  const char *ref_model;
  const char *const *labels;
  size_t label_count;
} diff_choices;

static const diff_choices defaults = {.max_flips = SIZE_MAX};

static const ob_option own_options[] = {
    {"exact", 0, OB_OPTION_FLAG, offsetof(diff_choices, exact), NULL,
     "exit 1 on any differing bit"},
    {"max-flips", 0, OB_OPTION_COUNT, offsetof(diff_choices, max_flips), "N",
     "exit 1 if more predictions than this flip"},
    {"ref-model", 0, OB_OPTION_TEXT, offsetof(diff_choices, ref_model), "OTHER",
     "another file of the same network, which runs on --ref"},
    {"labels", 0, OB_OPTION_LIST, offsetof(diff_choices, labels), "PATH",
     "the classes' names, or each sample's class, for the flips; give it twice for both"},
};

static int exit_status(const ob_record *record, const diff_choices *given) {
  switch (record->verdict) {
    case OB_VERDICT_IDENTICAL: return OB_EXIT_PASS;
    case OB_VERDICT_ROUNDING:
      return given->exact || record->samples_flipped > given->max_flips ? OB_EXIT_FAIL
                                                                        : OB_EXIT_PASS;
    case OB_VERDICT_INCONCLUSIVE: return OB_EXIT_INCONCLUSIVE;
    default: return OB_EXIT_FAIL;
  }
}

// A sound verdict that still fails would look like a mistake.
static void say_why_it_fails(const ob_record *record, const diff_choices *given, ob_arena *arena) {
  ob_print_field(
      stdout, "failed",
      given->exact
          ? ob_arena_format(arena,
                            "--exact allows no rounding; the outputs differ on %zu of %zu sample%s",
                            record->samples_differing, record->samples, ob_plural(record->samples))
          : ob_arena_format(
                arena, "--max-flips allows %zu, and the prediction flips on %zu sample%s",
                given->max_flips, record->samples_flipped, ob_plural(record->samples_flipped)));
}

static ob_error *report(const ob_options *options, ob_views *views, int *out_status) {
  if (!options->on)
    return ob_error_hint(
        ob_fail(OB_ERROR_USAGE, "diff needs a backend to test"),
        "add --on BACKEND, such as --on litert:xnnpack; opblame backends lists them");
  ob_diff_options diff = ob_command_diff_options(options);
  const diff_choices *own = options->own;
  diff.labels = own->labels;
  diff.label_count = own->label_count;
  diff.views = views;
  bool has_module = ob_torch_is_named(diff.backends[OB_ROLE_REF]);
  if (has_module && own->ref_model)
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "--ref-model and --ref torch: each name a twin"),
                         "keep one of them");
  ob_record record;
  ob_twin_record twin = {0};
  OB_TRY(has_module || own->ref_model
             ? ob_twin_diff(&diff, own->ref_model, options->arena, &record, &twin)
             : ob_diff(&diff, options->arena, &record));
  *out_status = exit_status(&record, own);
  if (ob_command_prints_text(options)) {
    ob_record_print(stdout, &record, options->verbose);
    if (twin.label) ob_twin_record_print(stdout, &record, &twin, options->verbose);
    if (record.verdict == OB_VERDICT_ROUNDING && *out_status == OB_EXIT_FAIL)
      say_why_it_fails(&record, own, options->arena);
  }
  if (views) ob_views_add_words(views, &record);
  json_t *json = ob_record_json(&record);
  if (twin.label) json_object_set_new(json, "twin", ob_twin_record_json(&record, &twin));
  return ob_command_write_json(options, json);
}

static ob_error *run_diff(const ob_options *options, int *out_status) {
  ob_views *views = ob_command_begin_page(options);
  ob_views_set_budget(views, options->memory);
  return ob_command_end_page(options, views, report(options, views, out_status));
}

const ob_command ob_command_diff = {
    "diff",
    "MODEL --on BACKEND [--ref BACKEND] [--ref-model OTHER]",
    "find the op where two backends part, and why",
    run_diff,
    OB_TAKES_ON | OB_TAKES_REF | OB_TAKES_SAMPLES | OB_TAKES_ENTRY | OB_TAKES_RUNTIME |
        OB_TAKES_OUTPUT | OB_TAKES_REPORTS | OB_TAKES_NODE_DATA,
    .min_operands = 1,
    .max_operands = 1,
    .needs = "a model file",
    OB_OWN_OPTIONS(own_options, defaults),
    .examples = {{"check a runtime against the built-in oracle",
                  "model.tflite --on litert:xnnpack"},
                 {"compare two runtimes on your own samples, and write a page",
                  "model.tflite --on litert:xnnpack --ref tflm -i samples.npy --html report.html"},
                 {"check a board's NPU over ssh",
                  "model.tflite --on litert:external,delegate=libvx_delegate.so@ssh://root@board"},
                 {"judge the tensors that a vendor's tool dumped", "model.onnx --on dump:layers/"}},
};
