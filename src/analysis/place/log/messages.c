// The messages of benchmark_model, TensorFlow Lite, LiteRT and their delegates, from 2020 on.
#include <ctype.h>
#include <string.h>

#include "analysis/place/log/parser.h"

enum { MAX_LIST_LINES = 4096, MAX_NNAPI_REFUSALS = 256, MAX_REASON = 1024 };

// By a part of a delegate's type or name, first match first.
static const struct {
  const char *part, *name;
} known_delegates[] = {
    {"nnapi", "NNAPI"},
    {"xnnpack", "XNNPACK"},
    {"ynnpack", "YNNPACK"},
    {"LITERT_CL", "LiteRT GPU"},
    {"LITERT_WEBGPU", "LiteRT GPU"},
    {"LITERT_METAL", "LiteRT GPU"},
    {"LITERT_OPENGL", "LiteRT GPU"},
    {"LITERT_VULKAN", "LiteRT GPU"},
    {"ML_DRIFT", "LiteRT GPU"},
    {"gpu", "GPU"},
    {"metal", "GPU"},
    {"flex", "Flex"},
    {"hexagon", "Hexagon"},
    {"coreml", "CoreML"},
};

static const char *known_name(const char *text) {
  for (size_t i = 0; i < OB_COUNT(known_delegates); i++)
    if (strcasestr(text, known_delegates[i].part)) return known_delegates[i].name;
  return NULL;
}

const char *ob_log_delegate_of_type(const char *type) {
  if (!strcasestr(type, "delegate") && !strstr(type, "LITERT_") && !strstr(type, "ML_DRIFT"))
    return NULL;
  return known_name(type) ? known_name(type) : type;
}

static bool is_vendors(const char *name) {
  return !known_name(name);
}

// The tool calls a vendor's delegate EXTERNAL, and the runtime by its type. Both GPU delegates
// call themselves GPU.
ob_log_delegate *ob_log_find_delegate(ob_log_parser *parser, const char *name) {
  ob_log_run *run = &parser->run;
  for (ob_log_delegate *known = run->delegates; known < run->delegates + run->delegate_count;
       known++) {
    if (strcmp(known->name, name) == 0 || (is_vendors(name) && is_vendors(known->name)))
      return known;
    if (!strstr(name, "GPU") || !strstr(known->name, "GPU")) continue;
    known->name = "LiteRT GPU";
    return known;
  }
  if (run->delegate_count == OB_LOG_MAX_DELEGATES) return &run->delegates[run->delegate_count - 1];
  run->delegates[run->delegate_count] = (ob_log_delegate){name, OB_EXTENT_UNTOLD, -1, -1, -1, -1};
  return &run->delegates[run->delegate_count++];
}

static const char *text_at(const ob_log_parser *parser, size_t field) {
  return ob_log_words(parser->match.fields[field].start, parser->match.fields[field].end,
                      parser->arena);
}

// A name or a path, which has a line end in it only if it was wrapped.
static const char *name_at(const ob_log_parser *parser, size_t field) {
  const char *at = parser->match.fields[field].start, *end = parser->match.fields[field].end;
  char *name = OB_NEW(parser->arena, char, (size_t)(end - at) + 1), *out = name;
  for (; at < end; at++)
    if (*at != '\n') *out++ = *at;
  return ob_log_words(name, out, parser->arena);
}

static double number_at(const ob_log_parser *parser, size_t field) {
  return parser->match.fields[field].number;
}

static int64_t count_at(const ob_log_parser *parser, size_t field) {
  return (int64_t)number_at(parser, field);
}

static void *field_of(ob_log_parser *parser, const ob_log_message *message) {
  return (char *)&parser->run + message->value;
}

static ob_log_delegate *delegate_of(ob_log_parser *parser, const ob_log_message *message,
                                    size_t field) {
  const char *name = message->delegate ? message->delegate : name_at(parser, field);
  return ob_log_find_delegate(parser, known_name(name) ? known_name(name) : name);
}

static bool is_main(const ob_log_parser *parser, const ob_log_delegate *delegate) {
  return delegate == ob_log_main_delegate(&parser->run);
}

static const ob_log_delegate *seen_delegate(const ob_log_parser *parser, const char *name) {
  for (size_t i = 0; i < parser->run.delegate_count; i++)
    if (strcmp(parser->run.delegates[i].name, name) == 0) return &parser->run.delegates[i];
  return NULL;
}

// The first message of its kind, whole.
static void keep_words(const ob_log_parser *parser, const char **field) {
  if (!*field) *field = ob_log_words(parser->match.start, parser->match.end, parser->arena);
}

#define TAKER(name)                                                                                \
  static void name(ob_log_parser *parser, __attribute__((unused)) const ob_log_message *message)

TAKER(take_name) {
  const char *name = name_at(parser, 0), **field = field_of(parser, message);
  if (*name && !*field) *field = name;
}

TAKER(take_count) {
  *(int64_t *)field_of(parser, message) = count_at(parser, 0);
}

TAKER(take_giving_up) {
  parser->run.has_failed = true;
}

TAKER(take_milliseconds) {
  *(double *)field_of(parser, message) = number_at(parser, 0);
}

TAKER(take_words) {
  if (!message->delegate || is_main(parser, delegate_of(parser, message, 0)))
    keep_words(parser, field_of(parser, message));
}

// It names no delegate. The default one is created just before it is applied, after all others.
TAKER(take_dynamic) {
  if (!parser->run.dynamic) parser->is_dynamic_in_doubt = seen_delegate(parser, "XNNPACK");
  keep_words(parser, &parser->run.dynamic);
}

TAKER(take_device) {
  const char *device = name_at(parser, 0);
  if (*device) parser->device = device;
}

// Older Androids add no version, and then the words could as well be about a network.
TAKER(take_driver) {
  char *name = (char *)name_at(parser, 0);
  size_t length = strcspn(name, " :");
  bool has_version = strncmp(name + length, " (version", 9) == 0;
  if (!length || !(has_version || (!name[length] && seen_delegate(parser, "NNAPI")))) return;
  name[length] = '\0';
  const char *known = parser->run.drivers;
  if (known && (strstr(known, name) || strlen(known) > MAX_REASON)) return;
  parser->run.drivers = known ? ob_arena_format(parser->arena, "%s,%s", known, name) : name;
}

TAKER(take_request) {
  if (count_at(parser, 0)) delegate_of(parser, message, 0);
}

TAKER(take_library) {
  if (*name_at(parser, 0)) delegate_of(parser, message, 0);
}

TAKER(take_creation) {
  delegate_of(parser, message, 0)->is_created = true;
}

TAKER(take_extent) {
  ob_log_delegate *delegate = delegate_of(parser, message, 0);
  delegate->extent = (ob_log_extent)message->value;
  if (strstr(message->pattern, "%n")) delegate->partitions = count_at(parser, 1);
}

TAKER(take_failure) {
  delegate_of(parser, message, 0)->has_failed = true;
}

// `value` says whether it was while the model was built. The runtime then undoes the delegate, but
// a cutting from a log often ends before it says so.
TAKER(take_error) {
  const char *name =
      message->delegate ? message->delegate : ob_log_delegate_of_type(text_at(parser, 1));
  if (!name) return;
  ob_log_delegate *delegate = ob_log_find_delegate(parser, name);
  delegate->has_failed |= message->value;
  if (is_main(parser, delegate)) keep_words(parser, &parser->run.failure);
}

// It undoes every delegate so far.
TAKER(take_restoration) {
  for (size_t i = 0; i < parser->run.delegate_count; i++)
    parser->run.delegates[i].has_failed = true;
}

// The first count is the main graph's. `value` is 1 if the message tells the nodes offered.
TAKER(take_replacement) {
  ob_log_match rest;
  if (ob_log_matches(" for subgraph %n", parser->match.end, &rest) && rest.fields[0].number > 0)
    return;
  ob_log_delegate *delegate = delegate_of(parser, message, 1 + message->value);
  if (delegate->subsets >= 0) return;
  delegate->delegated = count_at(parser, 0);
  delegate->subsets = count_at(parser, 2 + message->value);
  if (message->value) delegate->offered = count_at(parser, 1);
}

TAKER(take_helper_counts) {
  const char *start = parser->match.start;
  for (int i = 0; i < 64 && start > parser->text && start[-1] != '\n'; i++) start--;
  const char *name = ob_log_words(start, parser->match.start, parser->arena);
  ob_log_delegate *delegate = ob_log_find_delegate(parser, known_name(name) ? known_name(name)
                                                           : *name          ? name
                                                                            : "EXTERNAL");
  if (delegate->offered >= 0) return;
  delegate->delegated = count_at(parser, 0);
  delegate->offered = count_at(parser, 1);
}

TAKER(take_kernels) {
  ob_log_delegate *delegate = delegate_of(parser, message, 0);
  if (delegate->partitions >= 0) return;
  delegate->partitions = count_at(parser, 0);
  if (!delegate->partitions) delegate->extent = OB_EXTENT_NONE;
}

static void add_refusal(ob_log_parser *parser, const char *op, const char *reason) {
  ob_buffer_append(&parser->refusals, &(ob_log_refusal){op, reason}, sizeof(ob_log_refusal));
}

// There is a line for each node, which does not say for which.
TAKER(take_nnapi_refusal) {
  const ob_log_refusal *known = (const ob_log_refusal *)parser->refusals.data;
  size_t count = parser->refusals.size / sizeof *known;
  if (!is_main(parser, delegate_of(parser, message, 0)) || count >= MAX_NNAPI_REFUSALS) return;
  const char *op = name_at(parser, 0), *reason = text_at(parser, 2);
  for (size_t i = 0; i < count; i++)
    if (strcmp(known[i].op, op) == 0 && strcmp(known[i].reason, reason) == 0) return;
  add_refusal(parser, op, reason);
}

static bool take_gpu_counts(ob_log_parser *parser, const char *line) {
  ob_log_match match;
  bool takes_some =
      ob_log_matches("%n operations will run on the GPU, and the remaining %n", line, &match);
  if (!takes_some && !ob_log_matches("No operations will run on the GPU, and all %n", line, &match))
    return false;
  ob_log_delegate *delegate = ob_log_find_delegate(parser, "GPU");
  if (delegate->offered >= 0) return true;
  delegate->delegated = takes_some ? (int64_t)match.fields[0].number : 0;
  delegate->offered = delegate->delegated + (int64_t)match.fields[takes_some].number;
  return true;
}

// "OP: reason", or "CUSTOM name: reason". Gives where the reason starts, or NULL.
static const char *read_refused_op(const char *line, const char **out_op, ob_arena *arena) {
  static const char capitals[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  bool is_named = strncmp(line, "CUSTOM ", 7) == 0 || strncmp(line, "DELEGATE ", 9) == 0;
  const char *op = is_named ? strchr(line, ' ') + 1 : line;
  size_t length = is_named ? strcspn(op, ":\n") : strspn(op, capitals);
  if (length < 2 || op[length] != ':' || !isalpha((unsigned char)*op)) return NULL;
  *out_op = ob_log_words(op, op + length, arena);
  return op + length + 1;
}

static const char *next_line(const char *at) {
  at = strchrnul(at, '\n');
  return at + (*at != 0);
}

// A list that was cut off has no sure end, so only its unbroken lines are taken.
TAKER(take_gpu_list) {
  const char *first = next_line(parser->match.end), *end = first;
  bool is_wanted = is_main(parser, ob_log_find_delegate(parser, "GPU")), is_whole = false;
  for (int i = 0;
       *end && i < MAX_LIST_LINES && !ob_log_matches(message->pattern, end, &(ob_log_match){0});
       i++) {
    if ((is_whole = take_gpu_counts(parser, end))) break;
    end = next_line(end);
  }
  if (is_whole) parser->match.end = end;
  if (!is_wanted || parser->refusals.size) return; // the second is a called graph's
  for (const char *line = first, *op; line < end; line = next_line(line)) {
    const char *reason = read_refused_op(line, &op, parser->arena);
    if (reason) {
      add_refusal(parser, op, ob_log_words(reason, strchrnul(reason, '\n'), parser->arena));
    } else if (*line != OB_FOREIGN_LINE && *line != '\n') {
      if (!is_whole) break;
      if (!parser->refusals.size) continue;
      ob_log_refusal *last = (ob_log_refusal *)(parser->refusals.data + parser->refusals.size) - 1;
      if (strlen(last->reason) < MAX_REASON)
        last->reason = ob_arena_format(parser->arena, "%s %s", last->reason,
                                       ob_log_words(line, strchrnul(line, '\n'), parser->arena));
    }
  }
  parser->run.lists_all_refusals = is_whole;
}

TAKER(take_timings) {
  ob_run_times *times = &parser->run.times;
  times->init = number_at(parser, 0) / 1000;
  times->average = number_at(parser, 3) / 1000;
  ob_log_match warmup; // "nan" if there was none
  if (!ob_log_matches("%n", name_at(parser, 2), &warmup)) return;
  times->first = number_at(parser, 1) / 1000;
  times->warmup = warmup.fields[0].number / 1000;
}

// The warm-up has such a line too, and so has each profile, after the timings.
TAKER(take_statistics) {
  ob_run_times *times = &parser->run.times;
  if (times->average >= 0) return;
  times->runs = number_at(parser, 0);
  times->min = number_at(parser, 3) / 1000;
  times->max = number_at(parser, 4) / 1000;
  times->median = times->deviation = -1;
  ob_log_match more;
  if (!ob_log_matches(" std=%n", parser->match.end, &more)) return;
  times->deviation = more.fields[0].number / 1000;
  if (ob_log_matches(" p5=%n median=%n", more.end, &more))
    times->median = more.fields[1].number / 1000;
}

// The same line, for one run, or for runs that all took equally long.
TAKER(take_one_time) {
  ob_run_times *times = &parser->run.times;
  if (times->average >= 0) return;
  times->runs = number_at(parser, 0);
  times->min = times->max = times->median = number_at(parser, 1) / 1000;
  times->deviation = 0;
}

TAKER(take_average) {
  parser->run.times.average = number_at(parser, 0);
  parser->run.times.runs = number_at(parser, 1);
}

TAKER(take_profile) {
  parser->is_in_operator_profile = parser->reads_rows = message->value;
}

TAKER(take_graph) {
  parser->reads_rows = parser->is_in_operator_profile && message->value;
}

TAKER(take_row_count) {
  if (parser->reads_rows && parser->rows_stated < 0) parser->rows_stated = count_at(parser, 0);
}

#define RUN(field) offsetof(ob_log_run, field)
#define OPENS OB_MESSAGE_OPENS
#define CLOSES OB_MESSAGE_CLOSES
#define ONCE OB_MESSAGE_ONCE
#define BUILDS OB_MESSAGE_BUILDS
#define FAILS OB_MESSAGE_FAILS
#define GRAPH_WILL "delegate, and the model graph will be "

// clang-format off
const ob_log_message ob_log_messages[] = {
    {"STARTING!", OB_MESSAGE_STARTS | OPENS},
    {"Graph: [%t]", OPENS | ONCE, take_name, RUN(model)},
    {"Loaded model %l", OB_MESSAGE_WHOLE_LINE | OPENS | ONCE, take_name, RUN(model)},
    {"Loading model from: %l", OPENS | ONCE, take_name, RUN(model)},
    {"Initialized TensorFlow Lite runtime", ONCE},
    {"Unconsumed cmdline flags: %l", 0, take_name, RUN(ignored_flags)},
    {"Benchmarking failed", CLOSES, take_giving_up},

    {"ro.product.model]: [%t]", 0, take_device},
    {"ro.product.model=%l", 0, take_device},
    {"Build fingerprint: '%t'", 0, take_device},
    {"Device: %l", OB_MESSAGE_WHOLE_LINE, take_device},

    {"Use NNAPI : [%n]", OPENS, take_request, .delegate = "NNAPI"},
    {"Use gpu : [%n]", OPENS, take_request, .delegate = "GPU"},
    {"Use xnnpack : [%n]", OPENS, take_request, .delegate = "XNNPACK"},
    {"Use ynnpack: [%n]", OPENS, take_request, .delegate = "YNNPACK"},
    {"Use Hexagon : [%n]", OPENS, take_request, .delegate = "Hexagon"},
    {"Use CoreML: [%n]", OPENS, take_request, .delegate = "CoreML"},
    {"External delegate path : [%t]", OPENS, take_library, .delegate = "EXTERNAL"},
    {"NNAPI accelerators available: [%t]", OPENS, take_name, RUN(drivers)},
    {"Found interface %l", 0, take_driver},
    {"NNAPI accelerator name: [%t]", OPENS, take_name, RUN(chosen_driver)},
    {"Allow fp16 in NNAPI: [%n]", OPENS, take_count, RUN(allows_fp16)},
    {"Disable NNAPI cpu: [%n]", OPENS, take_count, RUN(disables_cpu)},
    {"Max number of delegated partitions: [%n]", OPENS, take_count, RUN(max_partitions)},

    {"Created TensorFlow Lite delegate for NNAPI", BUILDS, take_creation, .delegate = "NNAPI"},
    {"Created TensorFlow Lite delegate for GPU", BUILDS, take_creation, .delegate = "GPU"},
    {"Created TensorFlow Lite delegate for Metal", 0, take_creation, .delegate = "GPU"},
    {"Created TensorFlow Lite XNNPACK delegate", 0, take_creation, .delegate = "XNNPACK"},
    {"NNAPI delegate created", OPENS, take_creation, .delegate = "NNAPI"},
    {"GPU delegate created", OPENS, take_creation, .delegate = "GPU"},
    {"XNNPACK delegate created", OPENS, take_creation, .delegate = "XNNPACK"},
    {"Hexagon delegate created", OPENS, take_creation, .delegate = "Hexagon"},
    {"EXTERNAL delegate created", OPENS, take_creation, .delegate = "EXTERNAL"},
    {"STABLE_DELEGATE delegate created", OPENS, take_creation, .delegate = "STABLE_DELEGATE"},
    {"Initializing WebGPU-based API from", 0, take_creation, .delegate = "LiteRT GPU"},
    {"Initializing OpenCL-based API from", 0, take_creation, .delegate = "LiteRT GPU"},
    {"Created LiteRT GpuEnvironment", 0, take_creation, .delegate = "LiteRT GPU"},

    {"applied %w " GRAPH_WILL "completely executed", OPENS, take_extent, OB_EXTENT_ALL},
    {"applied %w " GRAPH_WILL "partially executed by the delegate w/ %n delegate kernels", OPENS,
     take_extent, OB_EXTENT_PART},
    {"applied %w " GRAPH_WILL "partially executed", OPENS, take_extent, OB_EXTENT_PART},
    {"Though %t delegate is explicitly applied, the model graph will not be", OPENS, take_extent,
     OB_EXTENT_NONE},
    {"Though %t delegate is applied, the model graph will not be", OPENS, take_extent,
     OB_EXTENT_NONE},
    {"Failed to apply %W delegate.", FAILS, take_failure},
    {"Restored original execution plan after", 0, take_restoration},
    {"Restored previous execution plan after", 0, take_restoration},
    {"Replacing %n node(s) with delegate (%t) node, yielding %n partitions", BUILDS,
     take_replacement},
    {"Replacing %n out of %n node(s) with delegate (%t) node, yielding %n partitions", BUILDS,
     take_replacement, 1},
    {"delegate: %n nodes delegated out of %n nodes with %n partitions", 0, take_helper_counts},
    {"Created %n GPU delegate kernels", 0, take_kernels, .delegate = "GPU"},
    {"Following operations are not supported by GPU delegate", OB_MESSAGE_LISTS, take_gpu_list},
    {"Operator %t (v%n) refused by NNAPI delegate: %l", 0, take_nnapi_refusal, 0, "NNAPI"},

    {"NNAPI acceleration is unsupported on this platform", 0, take_words, RUN(absence), "NNAPI"},
    {"Could not find the specified NNAPI accelerator: %t}", 0, take_words, RUN(absence), "NNAPI"},
    {"GPU acceleration is unsupported on this platform", 0, take_words, RUN(absence), "GPU"},
    {"The GPU delegate compile options are only supported %l", 0, take_words, RUN(absence), "GPU"},
    {"Could not create Hexagon delegate%l", 0, take_words, RUN(absence), "Hexagon"},
    {"Unable to load external delegate from %l", 0, take_words, RUN(absence), "EXTERNAL"},
    {"Failed to load stable ABI delegate %l", 0, take_words, RUN(absence), "STABLE_DELEGATE"},
    {"Attempting to use a delegate that only supports static-sized tensors with a graph that has "
     "dynamic-sized tensors%l", 0, take_dynamic},
    {"NN API returned error %l", 0, take_words, RUN(driver_error), "NNAPI"},
    {"TfLiteGpuDelegate Init: %l", FAILS, take_error, true, "GPU"},
    {"TfLiteGpuDelegate Prepare: %l", FAILS, take_error, true, "GPU"},
    {"TfLiteGpuDelegate Invoke: %l", 0, take_error, false, "GPU"},
    {"Node number %n (%t) failed to prepare", FAILS, take_error, true},
    {"Node number %n (%t) failed to invoke", 0, take_error, false},
    {"Encountered unresolved custom op: %l", 0, take_words, RUN(missing_op)},
    {"Select TensorFlow op(s), included in the given model, is(are) not supported", 0, take_words,
     RUN(missing_op)},
    {"Didn't find op for builtin opcode '%t' version '%n'", 0, take_words, RUN(missing_op)},

    {"Initialized session in %n ms", 0, take_milliseconds, RUN(times.init)},
    {"count=%n first=%n curr=%n min=%n max=%n avg=%n", 0, take_statistics},
    {"count=%n curr=%n", 0, take_one_time},
    {"Inference timings in us: Init: %n, First inference: %n, Warmup (avg): %t, Inference (avg): %n",
     CLOSES | ONCE, take_timings},
    {"Model initialization: %n ms", ONCE, take_milliseconds, RUN(times.init)},
    {"Warmup (first): %n ms", 0, take_milliseconds, RUN(times.first)},
    {"Warmup (avg): %n ms", 0, take_milliseconds, RUN(times.warmup)},
    {"Inference (avg): %n ms (%n runs)", CLOSES, take_average},
    {"Inference (min): %n ms", 0, take_milliseconds, RUN(times.min)},
    {"Inference (max): %n ms", 0, take_milliseconds, RUN(times.max)},

    {"Profiling Info for Benchmark Initialization", 0, take_profile, false},
    {"Operator-wise Profiling Info for Regular Benchmark Runs", 0, take_profile, true},
    {"Primary graph", 0, take_graph, true},
    {"Subgraph (index:", 0, take_graph, false},
    {"Delegate internal:", 0, take_graph, false},
    {"Number of nodes executed: %n", 0, take_row_count},
};
// clang-format on

const size_t ob_log_message_count = OB_COUNT(ob_log_messages);
