#include "cli/outputs.h"

#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/model.h"

bool ob_output_is_stdout(const ob_output *output) {
  return !output->is_folder && strcmp(output->path, "-") == 0;
}

// Opening a large model takes a while, and no exporter names its weights as our reports are named.
static bool has_weights_in(const char *source, const char *path, ob_arena *arena) {
  struct stat status;
  if (fnmatch("*.@(json|html|xml)", path, FNM_EXTMATCH) == 0 || stat(source, &status) != 0 ||
      !S_ISREG(status.st_mode))
    return false;
  ob_model *model = NULL;
  ob_error_destroy(ob_model_open(source, &model));
  bool has = false;
  for (size_t i = 0; model && i < model->sidecar_count; i++)
    has |= ob_file_is_same(ob_arena_format(arena, "%s/%s", model->folder, model->sidecars[i].name),
                           path);
  ob_model_close(model);
  return has;
}

static bool holds(const char *source, bool may_be_folder, const char *path, ob_arena *arena) {
  if (ob_file_is_same(source, path) || has_weights_in(source, path, arena)) return true;
  // No folder's pages or XML are read, so an earlier run's report there may be replaced.
  if (!may_be_folder || !*source || fnmatch("*.@(html|xml)", path, FNM_EXTMATCH) == 0) return false;
  FTS *walk = fts_open((char *[]){(char *)source, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
  bool is_inside = false;
  for (const FTSENT *entry; walk && !is_inside && (entry = fts_read(walk));)
    is_inside = entry->fts_info == FTS_F && ob_file_is_same(entry->fts_path, path);
  if (walk) fts_close(walk);
  return is_inside;
}

static bool names_file(ob_source_word word, const char *path, ob_arena *arena) {
  char *text = ob_arena_format(arena, "%s", word.text);
  bool is_named = false;
  for (char *start = text; *start && !is_named; start++) {
    if (start > text && !strchr("=:", start[-1])) continue;
    is_named = holds(start, word.may_be_folder, path, arena);
    for (char *end = start; !is_named && (end = strpbrk(end, ",@#")); end++) {
      char separator = *end;
      *end = '\0';
      is_named = holds(start, word.may_be_folder, path, arena);
      *end = separator;
    }
  }
  return is_named;
}

static ob_error *spare_sources(const ob_output *output, const ob_source_word *words,
                               size_t word_count, ob_arena *arena) {
  if (access(output->path, F_OK) != 0) return NULL;
  for (size_t i = 0; i < word_count; i++)
    if (names_file(words[i], output->path, arena))
      return ob_error_hint(ob_fail(OB_ERROR_USAGE,
                                   "--%s would overwrite %s, which this command reads",
                                   output->option, output->path),
                           "write it elsewhere");
  return NULL;
}

static const char *folder_of(const char *path, ob_arena *arena) {
  return ob_arena_format(arena, "%.*s.", (int)(basename(path) - path), path);
}

static ob_error *check_writable(const ob_output *output, ob_arena *arena) {
  const char *path = output->path;
  struct stat status;
  if (!*path || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
    return ob_error_hint(ob_fail(OB_ERROR_USAGE, "--%s needs a file to write, not '%s': it is %s",
                                 output->option, path, *path ? "a folder" : "empty"),
                         "give the name of a file");
  if (access(path, W_OK) == 0 || access(folder_of(path, arena), W_OK) == 0) return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_IO, "can't write %s: %s", path, strerror(errno)),
                       "check the path");
}

static bool is_one_place(const ob_output *first, const ob_output *second, ob_arena *arena) {
  if (ob_output_is_stdout(first) || ob_output_is_stdout(second))
    return ob_output_is_stdout(first) && ob_output_is_stdout(second);
  return ob_file_is_same(first->path, second->path) ||
         (strcmp(basename(first->path), basename(second->path)) == 0 &&
          ob_file_is_same(folder_of(first->path, arena), folder_of(second->path, arena)));
}

static bool lies_in(const ob_output *file, const ob_output *folder) {
  size_t length = strlen(folder->path);
  return folder->is_folder && length && strncmp(file->path, folder->path, length) == 0 &&
         (folder->path[length - 1] == '/' || file->path[length] == '/');
}

ob_error *ob_outputs_check(const ob_output *outputs, size_t count, const ob_source_word *words,
                           size_t word_count, ob_arena *arena) {
  for (const ob_output *output = outputs; output < outputs + count; output++) {
    bool is_made_later = output->is_folder;
    for (const ob_output *other = outputs; other < outputs + count; other++) {
      is_made_later |= lies_in(output, other);
      if (other < output && is_one_place(other, output, arena))
        return ob_error_hint(ob_fail(OB_ERROR_USAGE, "--%s and --%s would both go to %s",
                                     other->option, output->option, output->path),
                             "give each its own path");
    }
    if (ob_output_is_stdout(output)) continue;
    OB_TRY(spare_sources(output, words, word_count, arena));
    if (!is_made_later) OB_TRY(check_writable(output, arena));
  }
  return NULL;
}
