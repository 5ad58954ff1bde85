#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/backend.h"
#include "base/choices.h"
#include "cli/outputs.h"

enum { MAX_THREADS = 1024, FIRST_SLOT_CODE = 256 };

#define FIELD(name) offsetof(ob_options, name)

// clang-format off
static const struct {
  unsigned group;
  ob_option option;
} shared[] = {
    {OB_TAKES_ON, {"on", 0, OB_OPTION_TEXT, FIELD(on), "BACKEND", "the backend under test"}},
    {OB_TAKES_REF, {"ref", 0, OB_OPTION_TEXT, FIELD(ref), "BACKEND",
                    "what to compare it with (oracle)"}},
    {OB_RUNS_BACKENDS, {"launcher", 0, OB_OPTION_TEXT, FIELD(launcher), "'CMD ARGS'",
                        "start the runner of --on through this, such as an emulator"}},
    {OB_TAKES_REF, {"ref-launcher", 0, OB_OPTION_TEXT, FIELD(ref_launcher), "'CMD ARGS'",
                    "the same for --ref"}},
    {OB_TAKES_SAMPLES, {"input", 'i', OB_OPTION_LIST, FIELD(samples.inputs), "[NAME=]PATH",
                        ".npy, .npz, .pb, raw, an image or a folder; repeatable"}},
    {OB_TAKES_SAMPLES, {"samples", 0, OB_OPTION_POSITIVE, FIELD(samples.samples), "N",
                        "how many inputs to generate, or to take from the files"}},
    {OB_TAKES_SAMPLES, {"seed", 0, OB_OPTION_SEED, FIELD(samples.seed), "N",
                        "for generated inputs (0)"}},
    {OB_TAKES_SAMPLES, {"mean", 0, OB_OPTION_TEXT, FIELD(samples.mean), "M[,M,M]",
                        "for images: real = (pixel - mean) * scale"}},
    {OB_TAKES_SAMPLES, {"scale", 0, OB_OPTION_TEXT, FIELD(samples.scale), "S[,S,S]", "see --mean"}},
    {OB_TAKES_SAMPLES, {"channels", 0, OB_OPTION_TEXT, FIELD(samples.channels), "rgb|bgr",
                        "for images: the model's channel order (rgb)"}},
    {OB_TAKES_ENTRY, {"shape", 0, OB_OPTION_LIST, FIELD(samples.shapes), "[NAME=]1x3x8x8",
                      "an input's shape; repeatable"}},
    {OB_TAKES_ENTRY, {"signature", 0, OB_OPTION_TEXT, FIELD(signature), "NAME",
                      "which entry of the model to run (the first)"}},
    {OB_TAKES_REF, {"max-judged", 0, OB_OPTION_POSITIVE, FIELD(max_judged), "N",
                    "the most samples to judge op by op (128)"}},
    {OB_TAKES_RUNTIME, {"threads", 0, OB_OPTION_POSITIVE, FIELD(threads), "N",
                        "for runtimes (1) and the oracle (all cores)"}},
    {OB_TAKES_RUNTIME, {"memory", 0, OB_OPTION_POSITIVE, FIELD(memory), "MB",
                        "capture at most this much at a time (256)"}},
    {OB_TAKES_RUNTIME, {"timeout", 0, OB_OPTION_SECONDS, FIELD(timeout), "SECONDS",
                        "the longest wait for one answer of a runtime (300)"}},
    {OB_TAKES_OUTPUT, {"json", 0, OB_OPTION_OUTPUT, FIELD(json), "PATH",
                       "write the report as JSON; - is stdout"}},
    {OB_TAKES_REPORTS, {"html", 0, OB_OPTION_OUTPUT, FIELD(html), "PATH",
                        "write one offline page; for diff and quant it holds tensor data"}},
    {OB_TAKES_REPORTS, {"html-no-tensors", 0, OB_OPTION_FLAG, FIELD(html_no_tensors), NULL,
                        "leave tensor data and samples' pictures out of the page"}},
    {OB_TAKES_REPORTS, {"junit", 0, OB_OPTION_OUTPUT, FIELD(junit), "PATH",
                        "write the result as JUnit XML, for CI"}},
    {OB_TAKES_NODE_DATA, {"node-data", 0, OB_OPTION_OUTPUT, FIELD(node_data), "PATH",
                          "write each op's result as node data for Model Explorer"}},
    {OB_TAKES_OUTPUT, {"verbose", 'v', OB_OPTION_FLAG, FIELD(verbose), NULL,
                       "say more: every op, and what runtimes print"}},
};
// clang-format on

// An option of this command, and where its value goes.
typedef struct slot {
  const ob_option *option;
  void *field;
} slot;

// They end with a NULL option.
static slot *list_slots(const ob_command *command, ob_options *options) {
  slot *slots = OB_NEW(options->arena, slot, OB_COUNT(shared) + command->option_count + 1),
       *next = slots;
  for (size_t i = 0; i < OB_COUNT(shared); i++)
    if (shared[i].group & command->groups)
      *next++ = (slot){&shared[i].option, (char *)options + shared[i].option.field};
  if (!command->option_count) return slots;
  char *own = ob_arena_copy(options->arena, command->defaults, command->defaults_size);
  options->own = own;
  for (size_t i = 0; i < command->option_count; i++)
    *next++ = (slot){&command->options[i], own + command->options[i].field};
  return slots;
}

static ob_error *bad_value(const ob_option *option, const char *wanted, const char *value) {
  return ob_fail(OB_ERROR_USAGE, "--%s takes %s, not '%s'", option->name, wanted, value);
}

static ob_error *store_number(const ob_option *option, const char *value, void *field) {
  char *end;
  errno = 0;
  if (option->type == OB_OPTION_SECONDS) {
    double seconds = strtod(value, &end);
    if (*end || !(seconds > 0) || !isfinite(seconds))
      return bad_value(option, "a number of seconds above 0", value);
    *(double *)field = seconds;
    return NULL;
  }
  bool is_positive = option->type == OB_OPTION_POSITIVE;
  unsigned long long number = strtoull(value, &end, 10);
  if (end == value || *end || errno || strchr(value, '-') || (is_positive && !number))
    return bad_value(option, is_positive ? "a whole number above 0" : "a whole number", value);
  if (option->type == OB_OPTION_SEED)
    *(uint64_t *)field = number;
  else
    *(size_t *)field = (size_t)number;
  return NULL;
}

static ob_error *store(const slot *place, const char *value, int argc, ob_arena *arena) {
  const ob_option *option = place->option;
  if (option->type == OB_OPTION_FLAG) {
    *(bool *)place->field = true;
  } else if (option->type == OB_OPTION_TEXT || option->type == OB_OPTION_OUTPUT ||
             option->type == OB_OPTION_FOLDER) {
    const char **text = place->field;
    if (*text) return ob_fail(OB_ERROR_USAGE, "--%s is given twice", option->name);
    *text = value;
  } else if (option->type == OB_OPTION_LIST) {
    const char ***items = place->field;
    size_t *count = (size_t *)(items + 1);
    if (!*items) *items = OB_NEW(arena, const char *, (size_t)argc);
    (*items)[(*count)++] = value;
  } else {
    return store_number(option, value, place->field);
  }
  return NULL;
}

// A folder that happens to be called like a backend is not read.
static ob_source_word source_word(const ob_option *option, const char *value) {
  return (ob_source_word){value, ob_option_takes(option, "PATH") ||
                                     ob_option_takes(option, "FOLDER") ||
                                     strncmp(value, "dump:", 5) == 0};
}

static ob_error *check_outputs(const slot *slots, int argc, ob_options *options) {
  if (options->html_no_tensors && !options->html)
    return ob_fail(OB_ERROR_USAGE, "--html-no-tensors goes with --html PATH");
  ob_output *outputs = OB_NEW(options->arena, ob_output, (size_t)argc);
  ob_source_word *words = OB_NEW(options->arena, ob_source_word, (size_t)argc);
  size_t output_count = 0, word_count = 0;
  for (size_t i = 0; i < options->operand_count; i++)
    words[word_count++] = (ob_source_word){options->operands[i], true};
  for (const slot *place = slots; place->option; place++) {
    ob_option_type type = place->option->type;
    const char **text = place->field, ***items = place->field;
    if (type == OB_OPTION_TEXT && *text) words[word_count++] = source_word(place->option, *text);
    for (size_t i = 0; type == OB_OPTION_LIST && i < *(size_t *)(items + 1); i++)
      words[word_count++] = source_word(place->option, (*items)[i]);
    if ((type == OB_OPTION_OUTPUT || type == OB_OPTION_FOLDER) && *text)
      outputs[output_count++] = (ob_output){place->option->name, *text, type == OB_OPTION_FOLDER};
  }
  for (size_t i = 0; i < output_count; i++)
    options->is_stdout_taken |= ob_output_is_stdout(&outputs[i]);
  return ob_outputs_check(outputs, output_count, words, word_count, options->arena);
}

// Puts the launcher into each backend that the option of this name gives.
static ob_error *apply_launcher(const slot *slots, const char *name, const char *launcher,
                                ob_arena *arena) {
  if (!launcher) return NULL;
  const char **backends = NULL;
  size_t count = 0;
  for (const slot *place = slots; place->option; place++) {
    if (strcmp(place->option->name, name) != 0) continue;
    const char **text = place->field, ***items = place->field;
    bool is_list = place->option->type == OB_OPTION_LIST;
    backends = is_list ? *items : text;
    count = is_list ? *(size_t *)(items + 1) : *text != NULL;
  }
  if (!count) return ob_fail(OB_ERROR_USAGE, "a launcher is given for --%s, but no backend", name);
  for (size_t i = 0; i < count; i++)
    OB_TRY(ob_backend_add_launcher(arena, backends[i], launcher, &backends[i]));
  return NULL;
}

static ob_error *take_operands(const ob_command *command, char **words, size_t count,
                               ob_options *options) {
  if (count < command->min_operands)
    return ob_fail(OB_ERROR_USAGE, "%s needs %s", command->name, command->needs);
  if (count > command->max_operands) {
    const char *extra = words[command->max_operands];
    ob_error *error = ob_fail(OB_ERROR_USAGE, "unexpected argument '%s'", extra);
    if (!(command->groups & OB_TAKES_SAMPLES) || access(extra, F_OK) != 0) return error;
    return ob_error_hint(error,
                         "inputs go after -i, one each; two models go to opblame diff MODEL "
                         "--ref-model OTHER, or a float and a quantised one to opblame quant");
  }
  options->operands = (const char *const *)words;
  options->operand_count = count;
  options->model = count ? words[0] : NULL;
  return NULL;
}

// Gives the long options and the letters as getopt_long takes them.
static struct option *describe_slots(const slot *slots, ob_arena *arena, const char **out_letters) {
  size_t count = 0;
  while (slots[count].option) count++;
  struct option *known = OB_NEW(arena, struct option, count + 2);
  known[count] = (struct option){"help", no_argument, NULL, 'h'};
  ob_buffer letters = {0};
  ob_buffer_printf(&letters, ":h");
  for (size_t i = 0; i < count; i++) {
    const ob_option *option = slots[i].option;
    bool is_flag = option->type == OB_OPTION_FLAG;
    known[i] = (struct option){option->name, is_flag ? no_argument : required_argument, NULL,
                               FIRST_SLOT_CODE + (int)i};
    if (option->letter) ob_buffer_printf(&letters, "%c%s", option->letter, is_flag ? "" : ":");
  }
  *out_letters = ob_buffer_finish(&letters, arena);
  return known;
}

static const char *name_in(const char *word, ob_arena *arena) {
  word += strspn(word, "-");
  return ob_arena_format(arena, "%.*s", (int)strcspn(word, "="), word);
}

static ob_error *suggest(ob_error *error, const ob_command *command, const char *name) {
  return ob_error_hint(error, "did you mean --%s? See opblame %s --help", name, command->name);
}

static ob_error *unknown_option(const ob_command *command, const struct option *known,
                                const char *word, ob_arena *arena) {
  ob_choices near = {.typed = name_in(word, arena)};
  for (; known->name; known++) ob_choices_consider(&near, known->name, known->name);
  ob_error *error = ob_fail(OB_ERROR_USAGE, "%s has no option %.*s", command->name,
                            (int)strcspn(word, "="), word);
  return near.nearest ? suggest(error, command, near.nearest) : error;
}

// To getopt, -html is -h and more letters: a script would get the help, and exit status 0.
static ob_error *check_dashes(const ob_command *command, const struct option *known, char **words,
                              ob_arena *arena) {
  for (; *words && strcmp(*words, "--") != 0; words++) {
    if ((*words)[0] != '-' || (*words)[1] == '-') continue;
    const char *name = name_in(*words, arena);
    for (const struct option *option = known; option->name; option++)
      if (strcmp(name, option->name) == 0 || (name[0] == 'h' && name[1]))
        return unknown_option(command, known, *words, arena);
  }
  return NULL;
}

// getopt takes the start of a name too, which a later option could make ambiguous in a script.
static ob_error *check_spelling(const ob_command *command, const char *name, char **argv,
                                ob_arena *arena) {
  const char *typed = name_in(argv[optind - 1 - (optarg == argv[optind - 1])], arena);
  if (strcmp(typed, name) == 0) return NULL;
  return suggest(ob_fail(OB_ERROR_USAGE, "%s has no option --%s", command->name, typed), command,
                 name);
}

// `word` is the one that getopt has last passed.
static ob_error *rejected(const ob_command *command, const struct option *known, const char *word,
                          ob_arena *arena) {
  if (optopt >= FIRST_SLOT_CODE || optopt == 'h')
    return ob_fail(OB_ERROR_USAGE, "--%s takes no value", name_in(word, arena));
  if (optopt) return ob_fail(OB_ERROR_USAGE, "%s has no option -%c", command->name, optopt);
  return unknown_option(command, known, word, arena);
}

ob_error *ob_options_parse(const ob_command *command, int argc, char **argv, ob_options *options,
                           bool *out_wants_help) {
  options->timeout = 300;
  options->max_judged = 128;
  const slot *slots = list_slots(command, options);
  const char *letters;
  const struct option *known = describe_slots(slots, options->arena, &letters);
  OB_TRY(check_dashes(command, known, argv, options->arena));
  for (int code, row = -1; (code = getopt_long(argc, argv, letters, known, &row)) != -1; row = -1) {
    if (row >= 0) OB_TRY(check_spelling(command, known[row].name, argv, options->arena));
    *out_wants_help = code == 'h';
    if (*out_wants_help) return NULL;
    if (code == ':') return ob_fail(OB_ERROR_USAGE, "%s needs a value", argv[optind - 1]);
    const slot *place = slots;
    while (place->option && code != place->option->letter &&
           code != FIRST_SLOT_CODE + (int)(place - slots))
      place++;
    if (!place->option) return rejected(command, known, argv[optind - 1], options->arena);
    OB_TRY(store(place, optarg, argc, options->arena));
  }
  OB_TRY(take_operands(command, argv + optind, (size_t)(argc - optind), options));
  if (options->threads > MAX_THREADS)
    return ob_fail(OB_ERROR_USAGE, "--threads is past the limit of %d", MAX_THREADS);
  OB_TRY(check_outputs(slots, argc, options));
  OB_TRY(apply_launcher(slots, "on", options->launcher, options->arena));
  return apply_launcher(slots, "ref", options->ref_launcher, options->arena);
}

const ob_option *const *ob_options_list(const ob_command *command, ob_arena *arena) {
  const slot *slots = list_slots(command, &(ob_options){arena});
  const ob_option **list =
      OB_NEW(arena, const ob_option *, OB_COUNT(shared) + command->option_count + 1);
  for (size_t i = 0; slots[i].option; i++) list[i] = slots[i].option;
  return list;
}

bool ob_option_takes(const ob_option *option, const char *kind) {
  return option->placeholder && strstr(option->placeholder, kind);
}
