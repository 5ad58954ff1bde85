#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

enum { MAX_THREADS = 1024 };

typedef enum value_type { FLAG, TEXT, LIST, COUNT, POSITIVE, SEED, SECONDS } value_type;

typedef struct option_row {
  const char *name;
  char letter;
  unsigned group;
  value_type type;
  size_t field; // a LIST's count follows its pointer
  const char *placeholder;
  const char *help;
} option_row;

#define FIELD(name) offsetof(ob_options, name)

// clang-format off
static const option_row rows[] = {
    {"on", 0, OB_TAKES_RUN, TEXT, FIELD(on), "BACKEND", "the backend under test"},
    {"ref", 0, OB_TAKES_RUN, TEXT, FIELD(ref), "BACKEND", "what to compare it with (oracle)"},
    {"input", 'i', OB_TAKES_RUN, LIST, FIELD(samples.inputs), "[NAME=]PATH",
     ".npy, .npz, raw, an image or a folder; repeatable"},
    {"samples", 0, OB_TAKES_RUN, POSITIVE, FIELD(samples.samples), "N",
     "how many inputs to generate, or to take from the files"},
    {"seed", 0, OB_TAKES_RUN, SEED, FIELD(samples.seed), "N", "for generated inputs (0)"},
    {"shape", 0, OB_TAKES_RUN, LIST, FIELD(samples.shapes), "[NAME=]1x3x8x8",
     "an input's shape; repeatable"},
    {"mean", 0, OB_TAKES_RUN, TEXT, FIELD(samples.mean), "M[,M,M]",
     "for images: real = (pixel - mean) * scale"},
    {"scale", 0, OB_TAKES_RUN, TEXT, FIELD(samples.scale), "S[,S,S]", "see --mean"},
    {"channels", 0, OB_TAKES_RUN, TEXT, FIELD(samples.channels), "rgb|bgr",
     "for images: the model's channel order (rgb)"},
    {"signature", 0, OB_TAKES_RUN, TEXT, FIELD(signature), "NAME",
     "which entry of the model to run (the first)"},
    {"exact", 0, OB_TAKES_RUN, FLAG, FIELD(exact), NULL, "exit 1 on any differing bit"},
    {"max-flips", 0, OB_TAKES_RUN, COUNT, FIELD(max_flips), "N",
     "exit 1 if more predictions than this flip"},
    {"max-judged", 0, OB_TAKES_RUN, POSITIVE, FIELD(max_judged), "N",
     "the most samples to judge op by op (128)"},
    {"threads", 0, OB_TAKES_RUN, POSITIVE, FIELD(threads), "N",
     "for runtimes (1) and the oracle (all cores)"},
    {"timeout", 0, OB_TAKES_RUN, SECONDS, FIELD(timeout), "SECONDS",
     "the longest wait for one answer of a runtime (300)"},
    {"json", 0, OB_TAKES_OUTPUT, TEXT, FIELD(json), "PATH", "write the report as JSON; - is stdout"},
    {"verbose", 'v', OB_TAKES_OUTPUT, FLAG, FIELD(verbose), NULL,
     "list every op, and show what runtimes print"},
};
// clang-format on

enum { FIRST_ROW_CODE = 256 };

static ob_error *bad_value(const option_row *row, const char *wanted, const char *value) {
  return ob_fail(OB_ERROR_USAGE, "--%s takes %s, not '%s'", row->name, wanted, value);
}

static ob_error *store_number(const option_row *row, const char *value, void *field) {
  char *end;
  errno = 0;
  if (row->type == SECONDS) {
    double seconds = strtod(value, &end);
    if (*end || !(seconds > 0) || !isfinite(seconds))
      return bad_value(row, "a number of seconds above 0", value);
    *(double *)field = seconds;
    return NULL;
  }
  unsigned long long number = strtoull(value, &end, 10);
  if (end == value || *end || errno || strchr(value, '-') || (row->type == POSITIVE && !number))
    return bad_value(row, row->type == POSITIVE ? "a whole number above 0" : "a whole number",
                     value);
  if (row->type == SEED)
    *(uint64_t *)field = number;
  else
    *(size_t *)field = (size_t)number;
  return NULL;
}

static ob_error *store(const option_row *row, const char *value, int argc, ob_options *options) {
  void *field = (char *)options + row->field;
  if (row->type == FLAG) {
    *(bool *)field = true;
  } else if (row->type == TEXT) {
    if (*(const char **)field) return ob_fail(OB_ERROR_USAGE, "--%s is given twice", row->name);
    *(const char **)field = value;
  } else if (row->type == LIST) {
    const char ***items = field;
    size_t *count = (size_t *)(items + 1);
    if (!*items) *items = OB_NEW(options->arena, const char *, (size_t)argc);
    (*items)[(*count)++] = value;
  } else {
    return store_number(row, value, field);
  }
  return NULL;
}

static const option_row *row_for(int code, unsigned groups) {
  for (size_t i = 0; i < OB_COUNT(rows); i++)
    if ((code == rows[i].letter || code == FIRST_ROW_CODE + (int)i) && (rows[i].group & groups))
      return &rows[i];
  return NULL;
}

static ob_error *check_output_path(const ob_options *options) {
  if (!options->json || !ob_command_prints_text(options)) return NULL;
  bool is_source = options->model && ob_file_is_same(options->json, options->model);
  for (size_t i = 0; i < options->samples.input_count; i++) {
    const char *input = options->samples.inputs[i], *named = strchr(input, '=');
    is_source |= ob_file_is_same(options->json, input) ||
                 (named && ob_file_is_same(options->json, named + 1));
  }
  const char *const backends[] = {options->on, options->ref};
  for (size_t i = 0; i < OB_COUNT(backends); i++) {
    const char *path = backends[i] ? strchr(backends[i], ':') : NULL;
    is_source |= path && ob_file_is_same(options->json, path + 1);
  }
  return is_source ? ob_fail(OB_ERROR_USAGE, "--json would overwrite %s, which this command reads",
                             options->json)
                   : NULL;
}

static ob_error *take_operands(int argc, char **argv, unsigned groups, ob_options *options) {
  if (groups & OB_TAKES_MODEL) {
    if (optind == argc) return ob_fail(OB_ERROR_USAGE, "%s needs a model file", argv[0]);
    options->model = argv[optind++];
  }
  if ((groups & OB_TAKES_CAUSE) && optind < argc) options->cause = argv[optind++];
  if (optind < argc) return ob_fail(OB_ERROR_USAGE, "unexpected argument '%s'", argv[optind]);
  if (options->threads > MAX_THREADS)
    return ob_fail(OB_ERROR_USAGE, "--threads is past the limit of %d", MAX_THREADS);
  return check_output_path(options);
}

ob_error *ob_options_parse(int argc, char **argv, unsigned groups, ob_options *options,
                           bool *out_wants_help) {
  struct option known[OB_COUNT(rows) + 2] = {{"help", no_argument, NULL, 'h'}};
  for (size_t i = 0; i < OB_COUNT(rows); i++)
    known[i + 1] =
        (struct option){rows[i].name, rows[i].type == FLAG ? no_argument : required_argument, NULL,
                        FIRST_ROW_CODE + (int)i};
  options->timeout = 300;
  options->max_judged = 128;
  options->max_flips = SIZE_MAX;
  for (int code, at = -1; (code = getopt_long(argc, argv, ":hvi:", known, &at)) != -1; at = -1) {
    *out_wants_help = code == 'h';
    if (*out_wants_help) return NULL;
    if (code == ':') return ob_fail(OB_ERROR_USAGE, "%s needs a value", argv[optind - 1]);
    const option_row *row = row_for(code, groups);
    if (!row && at >= 0)
      return ob_fail(OB_ERROR_USAGE, "%s has no option --%s", argv[0], known[at].name);
    if (!row) return ob_fail(OB_ERROR_USAGE, "%s has no option %s", argv[0], argv[optind - 1]);
    OB_TRY(store(row, optarg, argc, options));
  }
  return take_operands(argc, argv, groups, options);
}

void ob_options_print_help(FILE *stream, unsigned groups) {
  for (size_t i = 0; i < OB_COUNT(rows); i++) {
    const option_row *row = &rows[i];
    if (!(row->group & groups)) continue;
    int width = row->letter ? fprintf(stream, "  -%c, ", row->letter) : fprintf(stream, "      ");
    width += fprintf(stream, "--%s %s", row->name, row->placeholder ? row->placeholder : "");
    fprintf(stream, "%*s%s\n", 30 - width, "", row->help);
  }
}
