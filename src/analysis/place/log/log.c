// Scans a log for messages, and decides where each run ends.
#include "analysis/place/log/log.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "analysis/place/log/parser.h"

enum { MAX_LOG_BYTES = 256 << 20, MAX_RUNS = 10000, MAX_QUOTED_RUNS = 64 };

typedef struct scanner {
  ob_log_parser parser;
  bool is_one_run;
  size_t line;
  bool *is_seen; // per message, in this run
  bool is_closed;
  ob_buffer runs;
} scanner;

static void begin_run(scanner *scan) {
  ob_log_parser *parser = &scan->parser;
  *parser = (ob_log_parser){parser->arena, parser->text, parser->match, parser->device,
                            .rows_stated = -1};
  parser->run = (ob_log_run){.times = {-1, -1, -1, -1, -1, -1, -1, -1, -1},
                             .allows_fp16 = -1,
                             .disables_cpu = -1,
                             .max_partitions = -1};
  memset(scan->is_seen, 0, ob_log_message_count);
  scan->is_closed = false;
}

// Fills in what one number of a delegate's says about its others.
static void complete_counts(ob_log_delegate *delegate) {
  if (delegate->has_failed || !delegate->delegated || !delegate->partitions)
    delegate->extent = OB_EXTENT_NONE;
  if (!delegate->extent && delegate->delegated > 0)
    delegate->extent = delegate->subsets == 1 || delegate->delegated == delegate->offered
                           ? OB_EXTENT_ALL
                           : OB_EXTENT_PART;
  if (delegate->extent == OB_EXTENT_NONE) delegate->delegated = delegate->partitions = 0;
  if (delegate->extent == OB_EXTENT_ALL) {
    delegate->partitions = 1;
    if (delegate->offered < 0) delegate->offered = delegate->delegated;
  }
  // Subsets alternate, so only an even count, or one, says how many are the delegate's.
  if (delegate->partitions < 0 && delegate->subsets > 0 && delegate->subsets % 2 == 0)
    delegate->partitions = delegate->subsets / 2;
}

// Replies in a thread quote single lines of a run that came before.
static bool is_quotation(const scanner *scan, const ob_log_run *run) {
  const ob_log_delegate *own = ob_log_main_delegate(run);
  if (run->model || run->times.init >= 0 || !own) return false;
  const ob_log_run *earlier = (const ob_log_run *)scan->runs.data;
  size_t count = scan->runs.size / sizeof *run;
  for (size_t i = count > MAX_QUOTED_RUNS ? count - MAX_QUOTED_RUNS : 0; i < count; i++) {
    const ob_log_delegate *other = ob_log_main_delegate(&earlier[i]);
    if (earlier[i].model && other && strcmp(own->name, other->name) == 0 &&
        (!own->extent || own->extent == other->extent))
      return true;
  }
  return false;
}

static void end_run(scanner *scan) {
  ob_log_parser *parser = &scan->parser;
  ob_log_run *run = &parser->run;
  ob_log_finish_rows(parser);
  run->refusal_count = parser->refusals.size / sizeof *run->refusals;
  run->refusals = (ob_log_refusal *)ob_buffer_finish(&parser->refusals, parser->arena);
  for (size_t i = 0; i < run->delegate_count; i++) complete_counts(&run->delegates[i]);
  const ob_log_delegate *asked = ob_log_main_delegate(run);
  if (parser->is_dynamic_in_doubt && !ob_log_is_on_cpu(asked->name) && !asked->has_failed)
    run->dynamic = NULL;
  bool tells_something =
      run->delegate_count || run->times.average >= 0 || run->missing_op || run->dynamic;
  if (tells_something && !is_quotation(scan, run)) ob_buffer_append(&scan->runs, run, sizeof *run);
}

// An app has no mark between its models, but a delegate takes each main graph only once.
static bool builds_again(const scanner *scan, const ob_log_message *message) {
  const ob_log_parser *parser = &scan->parser;
  const ob_log_run *run = &parser->run;
  ob_log_match match = parser->match, rest;
  if (run->is_benchmark && !scan->is_closed) return false;
  // Accelerators are created before any delegate is applied.
  for (size_t i = 0; message->delegate && i < run->delegate_count; i++)
    if (run->delegates[i].subsets >= 0) return true;
  if (message->delegate) return run->lists_all_refusals || scan->is_closed;
  if (ob_log_matches(" for subgraph %n", match.end, &rest) && rest.fields[0].number > 0)
    return false;
  size_t field = 1 + message->value;
  const char *type =
      ob_log_words(match.fields[field].start, match.fields[field].end, parser->arena);
  const char *name = ob_log_delegate_of_type(type);
  for (size_t i = 0; i < run->delegate_count; i++) {
    const char *other = run->delegates[i].name;
    // XNNPACK comes last.
    if (run->delegates[i].subsets >= 0 &&
        (strcmp(other, name ? name : type) == 0 || strcmp(other, "XNNPACK") == 0))
      return true;
  }
  return false;
}

// The GPU lists what it refuses once for each graph, so after a model with control flow a list is
// taken to be that of a called graph.
static bool lists_again(const scanner *scan) {
  const ob_log_parser *parser = &scan->parser;
  const ob_log_run *run = &parser->run;
  if (run->is_benchmark) return scan->is_closed;
  bool is_applied = run->lists_all_refusals;
  for (const ob_log_delegate *one = run->delegates; one < run->delegates + run->delegate_count;
       one++) {
    if (one->subsets >= 0 && strcmp(one->name, "XNNPACK") == 0) return true;
    is_applied |= strstr(one->name, "GPU") && (one->subsets >= 0 || one->partitions >= 0);
  }
  const ob_log_refusal *refusals = (const ob_log_refusal *)parser->refusals.data;
  for (size_t i = 0; i < parser->refusals.size / sizeof *refusals; i++)
    if (strcmp(refusals[i].op, "WHILE") == 0 || strcmp(refusals[i].op, "IF") == 0 ||
        strcmp(refusals[i].op, "CALL_ONCE") == 0)
      return false;
  return is_applied;
}

static bool starts_run(const scanner *scan, const ob_log_message *message) {
  unsigned flags = message->flags;
  return (flags & OB_MESSAGE_STARTS) || ((flags & OB_MESSAGE_OPENS) && scan->is_closed) ||
         ((flags & OB_MESSAGE_ONCE) && scan->is_seen[message - ob_log_messages]) ||
         ((flags & OB_MESSAGE_FAILS) && scan->parser.run.times.average >= 0) ||
         ((flags & OB_MESSAGE_LISTS) && lists_again(scan)) ||
         ((flags & OB_MESSAGE_BUILDS) && builds_again(scan, message));
}

static void take_message(scanner *scan, const ob_log_message *message) {
  ob_log_parser *parser = &scan->parser;
  if (!scan->is_one_run && starts_run(scan, message)) {
    end_run(scan);
    begin_run(scan);
  }
  if (message->take) message->take(parser, message);
  if (!parser->run.line &&
      ((message->flags & ~(unsigned)OB_MESSAGE_WHOLE_LINE) || parser->run.delegate_count)) {
    parser->run.line = scan->line;
    parser->run.device = parser->device;
  }
  scan->is_seen[message - ob_log_messages] = true;
  scan->is_closed |= (message->flags & OB_MESSAGE_CLOSES) != 0;
  parser->run.is_benchmark |= (message->flags & (OB_MESSAGE_OPENS | OB_MESSAGE_CLOSES)) != 0;
}

static const ob_log_message *message_at(const char *at, bool starts_line, ob_log_match *out_match) {
  for (const ob_log_message *message = ob_log_messages;
       message < ob_log_messages + ob_log_message_count; message++)
    if ((*message->pattern | ' ') == (*at | ' ') &&
        (starts_line || !(message->flags & OB_MESSAGE_WHOLE_LINE)) &&
        ob_log_matches(message->pattern, at, out_match))
      return message;
  return NULL;
}

static ob_log scan_text(ob_bytes bytes, bool is_one_run, ob_arena *arena) {
  ob_arena scratch = {0};
  const char *text = ob_log_clean(bytes, &scratch), *taken_to = text;
  scanner scan = {{arena, text}, is_one_run, 1, OB_NEW(&scratch, bool, ob_log_message_count)};
  begin_run(&scan);
  for (const char *at = text; *at && scan.runs.size / sizeof(ob_log_run) <= MAX_RUNS;
       scan.line += *at++ == '\n') {
    bool starts_line = at == text || at[-1] == '\n';
    if (at < taken_to || !isalpha((unsigned char)*at) ||
        (!starts_line && isalpha((unsigned char)at[-1])))
      continue;
    if (starts_line && scan.parser.reads_rows) ob_log_take_row(&scan.parser, at);
    const ob_log_message *message = message_at(at, starts_line, &scan.parser.match);
    if (!message) continue;
    take_message(&scan, message);
    taken_to = scan.parser.match.end;
  }
  end_run(&scan);
  ob_log log = {.run_count = scan.runs.size / sizeof(ob_log_run)};
  if (is_one_run && !log.run_count)
    ob_buffer_append(&scan.runs, &scan.parser.run, sizeof(ob_log_run));
  log.runs = (ob_log_run *)ob_buffer_finish(&scan.runs, arena);
  ob_arena_clear(&scratch);
  return log;
}

ob_log ob_log_parse(ob_bytes bytes, ob_arena *arena) {
  return scan_text(bytes, false, arena);
}

ob_log_run ob_log_parse_session(const char *text, ob_arena *arena) {
  return *scan_text((ob_bytes){(const uint8_t *)text, strlen(text)}, true, arena).runs;
}

// It may be a pipe from adb.
static ob_error *read_whole(const char *path, ob_buffer *bytes) {
  FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
  char block[1 << 16];
  while (file && !feof(file) && !ferror(file) && bytes->size <= MAX_LOG_BYTES)
    ob_buffer_append(bytes, block, fread(block, 1, sizeof block, file));
  ob_error *error = !file || ferror(file)
                        ? ob_fail(OB_ERROR_IO, "can't read %s: %s", path, strerror(errno))
                        : NULL;
  if (file && file != stdin) fclose(file);
  return ob_error_hint(error, "name a text file that holds the log, or - for stdin");
}

ob_error *ob_log_read(const char *path, ob_arena *arena, ob_log *out_log) {
  ob_buffer bytes = {0};
  ob_error *error = read_whole(path, &bytes);
  bool is_too_long = bytes.size > MAX_LOG_BYTES;
  if (!error && !is_too_long) *out_log = ob_log_parse((ob_bytes){bytes.data, bytes.size}, arena);
  ob_buffer_clear(&bytes);
  if (error || (!is_too_long && out_log->run_count <= MAX_RUNS)) return error;
  return ob_error_hint(ob_fail(OB_ERROR_DATA, "%s is past the limit of %d MiB or %d runs", path,
                               MAX_LOG_BYTES >> 20, MAX_RUNS),
                       "cut it down; adb logcat -d -s tflite keeps the lines that matter");
}

bool ob_log_is_on_cpu(const char *name) {
  return strcmp(name, "XNNPACK") == 0 || strcmp(name, "YNNPACK") == 0;
}

const ob_log_delegate *ob_log_main_delegate(const ob_log_run *run) {
  const ob_log_delegate *cpu = NULL;
  for (const ob_log_delegate *one = run->delegates; one < run->delegates + run->delegate_count;
       one++) {
    if (strcmp(one->name, "Flex") == 0) continue;
    if (!ob_log_is_on_cpu(one->name)) return one;
    if (!cpu) cpu = one;
  }
  return cpu;
}
