#include "report/junit.h"

#include "base/text.h"
#include "report/json_read.h"

typedef enum outcome { PASSED, FAILED, UNDECIDED, SKIPPED, OUTCOMES } outcome;

static const char *const elements[] = {"system-out", "failure", "error", "skipped"};

typedef struct suite {
  const char *name;
  ob_buffer cases;
  size_t counts[OUTCOMES];
  ob_arena arena;
} suite;

// XML can't hold control characters, U+FFFE or U+FFFF even as references: they become \xNN.
static const char *escaped(ob_arena *arena, const char *text) {
  ob_buffer xml = {0};
  for (const char *at = ob_text_printable(arena, text); *at; at++) {
    if (strncmp(at, "\xef\xbf", 2) == 0 && (at[2] == '\xbe' || at[2] == '\xbf')) {
      ob_buffer_printf(&xml, "\\xef\\xbf\\x%02x", (unsigned char)at[2]);
      at += 2;
    } else if (strchr("&<>\"'", *at)) {
      ob_buffer_printf(&xml, "&#%d;", *at);
    } else {
      ob_buffer_append(&xml, at, 1);
    }
  }
  return ob_buffer_finish(&xml, arena);
}

typedef struct test_case {
  const char *name;
  outcome result;
  const char *type, *message;
  const char *advice; // or NULL
} test_case;

static void add_case(suite *all, test_case test) {
  ob_arena *arena = &all->arena;
  const char *element = elements[test.result], *message = escaped(arena, test.message);
  all->counts[test.result]++;
  ob_buffer_printf(&all->cases, "    <testcase classname=\"%s\" name=\"%s\">\n      <%s",
                   escaped(arena, all->name), escaped(arena, test.name), element);
  if (test.result != PASSED) ob_buffer_printf(&all->cases, " message=\"%s\"", message);
  if (test.result == FAILED || test.result == UNDECIDED)
    ob_buffer_printf(&all->cases, " type=\"%s\"", escaped(arena, test.type));
  ob_buffer_printf(&all->cases, ">%s", message);
  if (test.advice && *test.advice)
    ob_buffer_printf(&all->cases, "\nnext: %s", escaped(arena, test.advice));
  ob_buffer_printf(&all->cases, "</%s>\n    </testcase>\n", element);
}

// Only a verdict that is known to be good passes.
static outcome outcome_of(const char *verdict) {
  static const struct {
    const char *verdict;
    outcome result;
  } known[] = {
      {"identical", PASSED},    {"rounding", PASSED},     {"exact", PASSED},
      {"delegated", PASSED},    {"partial", PASSED},      {"cpu", PASSED},
      {"fault", FAILED},        {"fallback", FAILED},     {"unchecked", SKIPPED},
      {"unsupported", SKIPPED}, {"unavailable", SKIPPED},
  };
  for (size_t i = 0; i < OB_COUNT(known); i++)
    if (strcmp(verdict, known[i].verdict) == 0) return known[i].result;
  return UNDECIDED;
}

static void add_verdict(suite *all, const char *name, const json_t *record, bool has_failed) {
  test_case test = {name, .type = ob_text_at(record, "verdict")};
  test.result = outcome_of(test.type);
  test.message = ob_arena_format(&all->arena, "%s: %s", test.type, ob_text_at(record, "summary"));
  if (test.result == PASSED && has_failed) {
    test.result = FAILED;
    test.advice = "nothing is faulty, but this is more than --exact or --max-flips allows";
  }
  add_case(all, test);
}

static test_case fault_case(suite *all, const char *name, const json_t *finding) {
  const char *cause = ob_text_at(finding, "cause");
  return (test_case){name, FAILED, cause,
                     ob_arena_format(&all->arena, "%s (%s%s): %s", cause,
                                     ob_text_at(finding, "confidence"),
                                     ob_text_is(finding, "side", "ref") ? ", in the reference" : "",
                                     ob_text_at(finding, "message")),
                     ob_text_at(finding, "remedy")};
}

// A test for each op that the record gives a status, with its first fault; and one for each other
// fault.
static void add_ops_and_faults(suite *all, const json_t *record) {
  const json_t *ops = json_object_get(record, "ops"), *finding;
  size_t count = ob_text_is(record, "command", "diff") ? json_array_size(ops) : 0, f;
  const json_t **faults = OB_NEW(&all->arena, const json_t *, count);
  json_array_foreach(json_object_get(record, "findings"), f, finding) {
    if (!ob_text_is(finding, "severity", "fault")) continue;
    size_t main_op = ob_index_at(finding, "op_index");
    if (main_op >= count || faults[main_op])
      add_case(all, fault_case(all, ob_arena_format(&all->arena, "finding %zu", f + 1), finding));
    for (size_t i = 0; i < ob_group_size(finding); i++) {
      size_t op = ob_group_op(finding, i);
      if (op < count && !faults[op] &&
          (op == main_op || ob_text_is(json_array_get(ops, op), "status", "fault")))
        faults[op] = finding;
    }
  }
  for (size_t i = 0; i < count; i++) {
    const json_t *op = json_array_get(ops, i);
    const char *status = ob_text_at(op, "status"), *tensor = ob_text_at(op, "tensor");
    const char *name = ob_arena_format(&all->arena, "op %zu %s%s%s", i, ob_text_at(op, "op"),
                                       *tensor ? " " : "", tensor);
    add_case(all, faults[i] ? fault_case(all, name, faults[i])
                            : (test_case){name, outcome_of(status), status, status});
  }
}

static void add_runs(suite *all, const json_t *runs) {
  size_t i;
  const json_t *run;
  json_array_foreach(runs, i, run) {
    add_verdict(all, ob_arena_format(&all->arena, "run %zu", i + 1), run, false);
  }
}

static const char *survey_subject(suite *all, const json_t *row) {
  const char *place = ob_text_at(row, "place");
  return ob_arena_format(&all->arena, "%s on %s%s%s", ob_text_at(row, "model"),
                         ob_text_at(row, "device"), *place ? " at " : "", place);
}

static void add_survey(suite *all, const json_t *record) {
  size_t i;
  const json_t *row;
  json_array_foreach(json_object_get(record, "picks"), i, row) {
    const char *name = ob_arena_format(&all->arena, "%s: pick", survey_subject(all, row));
    const char *backend = ob_text_at(row, "backend"), *verdict = ob_text_at(row, "verdict");
    add_case(all, *backend ? (test_case){name, outcome_of(verdict), verdict,
                                         ob_arena_format(&all->arena, "%s: %s", verdict, backend)}
                           : (test_case){name, FAILED, "no-pick", "no backend can be picked"});
  }
  json_array_foreach(json_object_get(record, "results"), i, row) {
    const char *verdict = ob_text_at(row, "verdict"), *note = ob_text_at(row, "note");
    add_case(all,
             (test_case){ob_arena_format(&all->arena, "%s: %s", survey_subject(all, row),
                                         ob_text_at(row, "backend")),
                         outcome_of(verdict), verdict,
                         ob_arena_format(&all->arena, "%s%s%s", verdict, *note ? ": " : "", note)});
  }
}

static void add_record(suite *all, const ob_junit_run *run) {
  const json_t *record = run->record;
  if (ob_text_is(record, "command", "survey")) {
    add_survey(all, record);
    return;
  }
  if (json_array_size(json_object_get(record, "runs")))
    add_runs(all, json_object_get(record, "runs"));
  else
    add_verdict(all, "verdict", record, run->has_failed);
  add_ops_and_faults(all, record);
}

static const char *suite_name(const ob_junit_run *run, ob_arena *arena) {
  const json_t *target = json_object_get(run->record, "target");
  const char *backend = ob_text_at(target ? target : run->record, "backend");
  const char *subject = run->subject && !json_object_get(run->record, "picks") ? run->subject : "";
  return ob_arena_format(arena, "opblame %s%s%s%s%s", run->command, *subject ? " " : "", subject,
                         *backend ? " on " : "", backend);
}

void ob_junit_render(const ob_junit_run *run, ob_buffer *text) {
  suite all = {0};
  all.name = suite_name(run, &all.arena);
  if (run->record) add_record(&all, run);
  if (run->error)
    add_case(&all, (test_case){run->record ? "completion" : "verdict", UNDECIDED, "error",
                               run->error->message, run->error->hint});
  const size_t *counts = all.counts;
  const char *totals =
      ob_arena_format(&all.arena, "name=\"%s\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\"",
                      escaped(&all.arena, all.name),
                      counts[PASSED] + counts[FAILED] + counts[UNDECIDED] + counts[SKIPPED],
                      counts[FAILED], counts[UNDECIDED]);
  ob_buffer_printf(text,
                   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n"
                   "  <testsuite %s skipped=\"%zu\">\n%s  </testsuite>\n</testsuites>\n",
                   totals, totals, counts[SKIPPED], ob_buffer_text(&all.cases));
  ob_buffer_clear(&all.cases);
  ob_arena_clear(&all.arena);
}
