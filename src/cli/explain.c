#include <string.h>

#include "analysis/cause.h"
#include "base/choices.h"
#include "cli/command.h"
#include "report/terminal.h"

static json_t *cause_json(const ob_cause *cause, const char *kind) {
  return json_pack("{ss ss ss ss ss}", "cause", cause->code, "kind", kind, "what", cause->what,
                   "proof", cause->proof, "remedy", cause->remedy);
}

static void print_cause(const ob_cause *cause, const char *kind) {
  printf("%s (%s)\n", cause->code, kind);
  ob_print_field(stdout, "what", cause->what);
  ob_print_field(stdout, "proof", cause->proof);
  ob_print_field(stdout, "next", cause->remedy);
}

static void print_codes(void) {
  ob_buffer codes = {0};
  const char *kind, *next_kind;
  for (size_t i = 0; ob_cause_at(i, &kind); i++) {
    ob_buffer_printf(&codes, "%s%s", codes.size ? ", " : "", ob_cause_at(i, &kind)->code);
    if (ob_cause_at(i + 1, &next_kind) && strcmp(kind, next_kind) == 0) continue;
    printf("%s\n", kind);
    ob_print_field(stdout, "", ob_buffer_text(&codes));
    ob_buffer_clear(&codes);
  }
}

// As people type it: any letter case, and a space or an underscore for the hyphen.
static bool is_spelling_of(const char *typed, const char *code) {
  for (; *typed && *code; typed++, code++)
    if (*code == '-' ? !strchr("-_ ", *typed) : strncasecmp(typed, code, 1) != 0) return false;
  return !*typed && !*code;
}

static const char *code_at(size_t index) {
  const char *kind;
  const ob_cause *cause = ob_cause_at(index, &kind);
  return cause ? cause->code : NULL;
}

static const struct {
  const char *name, *meaning;
} verdicts[] = {
    {"identical", "every compared bit is equal"},
    {"rounding", "the sides differ, and every op is within what its arithmetic allows"},
    {"fault", "something is wrong beyond rounding"},
    {"fallback", "an accelerator was asked for, and ran nothing"},
    {"inconclusive", "a difference could not be judged, or nothing was compared"},
};

// A part of a code, such as "overflow", suggests all that have it.
static ob_error *unknown_cause(const char *wanted, ob_arena *arena) {
  for (size_t i = 0; i < OB_COUNT(verdicts); i++)
    if (is_spelling_of(wanted, verdicts[i].name))
      return ob_error_hint(ob_fail(OB_ERROR_USAGE, "%s is a verdict, not a cause: %s",
                                   verdicts[i].name, verdicts[i].meaning),
                           "name the cause that the report gives; opblame explain lists them");
  ob_choices near = {.typed = wanted};
  ob_buffer wider = {0};
  for (size_t i = 0; code_at(i); i++) {
    ob_choices_consider(&near, code_at(i), code_at(i));
    if (strlen(wanted) > 2 && strcasestr(code_at(i), wanted))
      ob_buffer_printf(&wider, "%s%s", wider.size ? " or " : "", code_at(i));
  }
  const char *meant = wider.size ? ob_buffer_finish(&wider, arena) : near.nearest;
  ob_error *error = ob_fail(OB_ERROR_USAGE, "there is no cause '%s'", wanted);
  return meant ? ob_error_hint(error, "did you mean %s? opblame explain lists them", meant)
               : ob_error_hint(error, "opblame explain lists them");
}

static ob_error *run_explain(const ob_options *options, int *out_status) {
  *out_status = OB_EXIT_PASS;
  const char *wanted = options->operand_count ? options->operands[0] : NULL;
  json_t *causes = json_array();
  const char *kind;
  const ob_cause *cause;
  for (size_t i = 0; (cause = ob_cause_at(i, &kind)); i++) {
    if (wanted && !is_spelling_of(wanted, cause->code)) continue;
    json_array_append_new(causes, cause_json(cause, kind));
    if (wanted && ob_command_prints_text(options)) print_cause(cause, kind);
  }
  if (!json_array_size(causes)) {
    json_decref(causes);
    return unknown_cause(wanted, options->arena);
  }
  if (!wanted && ob_command_prints_text(options)) print_codes();
  return ob_command_write_json(options,
                               ob_json_report("explain", json_pack("{so}", "causes", causes)));
}

const ob_command ob_command_explain = {
    "explain",
    "[CAUSE]",
    "say what a cause is, how it is proven, and what to do",
    run_explain,
    OB_TAKES_OUTPUT,
    .max_operands = 1,
    .operand_at = code_at,
    .examples = {{"list the causes", ""}, {"read about one", "signedness"}},
};
