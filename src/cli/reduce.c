#include "analysis/reduce/reduce.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/temporary.h"
#include "base/text.h"
#include "cli/diff_options.h"
#include "cli/supervise.h"
#include "data/entries.h"
#include "report/json_read.h"
#include "report/terminal.h"

typedef struct wishes {
  const char *folder;
  size_t finding;
  double budget;
  bool keeps_values;
} wishes;

static const wishes no_wishes = {0};

static const ob_option reduce_options[] = {
    {"output", 'o', OB_OPTION_FOLDER, offsetof(wishes, folder), "DIR",
     "a new or empty folder for the case"},
    {"finding", 0, OB_OPTION_POSITIVE, offsetof(wishes, finding), "N",
     "diff's Nth finding, from 1 (the first fault)"},
    {"budget", 0, OB_OPTION_SECONDS, offsetof(wishes, budget), "SECONDS",
     "then write the best case so far, as on an interrupt"},
    {"keep-values", 0, OB_OPTION_FLAG, offsetof(wishes, keeps_values), NULL,
     "don't replace weights and inputs with noise"},
};

static ob_error *unusable(const char *path, const char *problem) {
  return ob_error_hint(ob_fail(OB_ERROR_USAGE, "can't write the case to %s: %s", path, problem),
                       "name a new folder, inside one that you can write to");
}

// The case is moved into place at the end, so the workspace lies beside a new folder, and inside
// one that exists: that may be a mounted volume or the current folder, which can't be replaced.
static ob_error *make_workspace(const char *given, ob_arena *arena, bool *out_exists,
                                const char **out_workspace) {
  DIR *existing = opendir(given);
  if (!existing && (errno != ENOENT || !*given)) return unusable(given, strerror(errno));
  size_t entries = 0;
  while (existing && readdir(existing)) entries++;
  if (existing) closedir(existing);
  if (entries > 2) return unusable(given, "it is not empty");
  *out_exists = existing != NULL;
  int length = (int)strlen(given);
  while (length && given[length - 1] == '/') length--;
  char *workspace = ob_arena_format(arena, "%.*s%s.XXXXXX", length, given, existing ? "/work" : "");
  *out_workspace = workspace;
  ob_temporary_note(workspace);
  ob_error *error = mkdtemp(workspace) ? NULL : unusable(given, strerror(errno));
  if (error) ob_temporary_forget(workspace);
  return error;
}

static ob_error *move_contents(const char *from, const char *folder, ob_arena *arena) {
  ob_entry root, *entries;
  size_t count;
  OB_TRY(ob_entry_at(from, arena, &root));
  OB_TRY(ob_entry_list(&root, arena, &entries, &count));
  // A search takes minutes, in which the user may have put something there.
  for (const ob_entry *entry = entries; entry < entries + count; entry++)
    if (lstat(ob_arena_format(arena, "%s/%s", folder, entry->name), &(struct stat){0}) == 0)
      return unusable(folder, "it is not empty");
  for (const ob_entry *entry = entries; entry < entries + count; entry++)
    if (rename(entry->path, ob_arena_format(arena, "%s/%s", folder, entry->name)) != 0)
      return unusable(folder, strerror(errno));
  return NULL;
}

static ob_error *deliver(const char *from, const char *folder, bool exists, ob_arena *arena) {
  if (exists) return move_contents(from, folder, arena);
  return rename(from, folder) == 0 ? NULL : unusable(folder, strerror(errno));
}

static ob_error *search(void *options) {
  return ob_reduce_model(options);
}

static bool has_result(void *options) {
  json_t *summary = ob_reduce_latest(((const ob_reduce_options *)options)->workspace);
  json_decref(summary);
  return summary != NULL;
}

static void print_list(const char *label, const json_t *list, const char *separator,
                       ob_arena *arena) {
  ob_buffer text = {0};
  for (size_t i = 0; i < json_array_size(list); i++)
    ob_buffer_printf(&text, "%s%s", i ? separator : "", json_string_value(json_array_get(list, i)));
  const char *line = ob_buffer_finish(&text, arena);
  if (*line) ob_print_field(stdout, label, line);
}

static void print_case(const json_t *summary, ob_arena *arena) {
  const json_t *before = json_object_get(summary, "original"),
               *after = json_object_get(summary, "reduced");
  const json_t *finding = json_array_get(json_object_get(summary, "findings"), 0);
  const char *folder = ob_text_printable(arena, ob_text_at(summary, "folder"));
  size_t ops = ob_index_at(before, "ops"), builds = ob_index_at(summary, "builds");
  printf("reduced: %s, from %zu op%s in %zu bytes to %zu in %zu, with %zu build%s\n",
         ob_text_at(finding, "cause"), ops, ob_plural(ops), ob_index_at(before, "bytes"),
         ob_index_at(after, "ops"), ob_index_at(after, "bytes"), builds, ob_plural(builds));
  print_list("ops", json_object_get(summary, "reduced_ops"), ", ", arena);
  print_list("replaced", json_object_get(summary, "replaced"), "; ", arena);
  print_list("remains", json_object_get(summary, "remains"), "; ", arena);
  if (json_is_false(json_object_get(summary, "rerun")))
    ob_print_field(stdout, "note",
                   "it was cut from recorded tensors, and opblame could not re-run it");
  if (json_is_false(json_object_get(summary, "complete")))
    ob_print_field(stdout, "note", "the search was stopped early; this is the best case so far");
  ob_print_field(stdout, "next",
                 ob_arena_format(arena, "read %s/REPORT.md, and send the folder", folder));
}

static ob_error *conclude(const ob_options *options, json_t *summary, int *out_status) {
  bool is_written = json_object_get(summary, "folder");
  *out_status = is_written ? OB_EXIT_PASS : OB_EXIT_FAIL;
  if (ob_command_prints_text(options) && is_written) {
    print_case(summary, options->arena);
  } else if (ob_command_prints_text(options)) {
    printf("nothing written: %s\n", ob_text_at(summary, "message"));
    ob_print_field(stdout, "next", ob_text_at(summary, "hint"));
  }
  json_t *json = ob_json_report("reduce", json_pack("{so}", "model", ob_json_text(options->model)));
  json_object_update(json, summary);
  return ob_command_write_json(options, json);
}

static ob_error *run_reduce(const ob_options *options, int *out_status) {
  const wishes *wish = options->own;
  if (!options->on || !wish->folder)
    return ob_error_hint(
        ob_fail(OB_ERROR_USAGE, "reduce needs %s",
                options->on ? "a folder for the case" : "the backend that has the fault"),
        "write it as in opblame reduce model.tflite --on litert:gpu -o case");
  ob_reduce_options reduce = {ob_command_diff_options(options), wish->finding, wish->keeps_values};
  bool exists = false;
  OB_TRY(make_workspace(wish->folder, options->arena, &exists, &reduce.workspace));
  ob_ending ending;
  ob_error *error = ob_supervise(
      &(ob_supervised){search, has_result, &reduce, wish->budget, options->threads}, &ending);
  reduce.diff.progress(NULL, 0, 0);
  json_t *summary = ob_reduce_latest(reduce.workspace);
  if (json_object_get(summary, "folder")) {
    const char *written =
        ob_arena_format(options->arena, "%s/%s", reduce.workspace, ob_text_at(summary, "folder"));
    json_object_set_new(summary, "folder", ob_json_text(wish->folder));
    ob_error *undelivered = deliver(written, wish->folder, exists, options->arena);
    if (undelivered) ob_error_destroy(error);
    error = undelivered
                ? undelivered
                : ob_error_context(error, "the best case so far is in %s, but", wish->folder);
  }
  ob_remove_tree(reduce.workspace);
  ob_temporary_forget(reduce.workspace);
  if (!summary)
    summary = json_pack("{ss ss}", "message", "interrupted before a first case was found", "hint",
                        "--budget SECONDS waits for one, and then ends in time");
  if (!error) error = conclude(options, summary, out_status);
  json_decref(summary);
  return error;
}

const ob_command ob_command_reduce = {
    "reduce",
    "MODEL --on BACKEND -o DIR",
    "make the smallest model and input that still fail",
    run_reduce,
    OB_TAKES_ON | OB_TAKES_REF | OB_TAKES_SAMPLES | OB_TAKES_ENTRY | OB_TAKES_RUNTIME |
        OB_TAKES_OUTPUT,
    .min_operands = 1,
    .max_operands = 1,
    .needs = "a model file",
    OB_OWN_OPTIONS(reduce_options, no_wishes),
    .examples = {{"make a case to send to the vendor", "model.tflite --on litert:gpu -o case"},
                 {"for diff's second finding, in five minutes",
                  "model.tflite --on litert:gpu -o case --finding 2 --budget 300"}},
};
