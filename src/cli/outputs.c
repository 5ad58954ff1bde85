#include "cli/outputs.h"

#include <errno.h>
#include <fts.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

static bool holds(const char *folder, const char *path) {
  FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
  bool is_inside = false;
  for (const FTSENT *entry; walk && !is_inside && (entry = fts_read(walk));)
    is_inside = entry->fts_info == FTS_F && ob_file_is_same(entry->fts_path, path);
  if (walk) fts_close(walk);
  return is_inside;
}

// As a program or as an option's value, such as lib=PATH.
static bool is_named_in(const char *backend, const char *path, ob_arena *arena) {
  for (const char *at = strpbrk(backend, ":="); at; at = strpbrk(at + 1, ":="))
    if (ob_file_is_same(path, ob_arena_format(arena, "%.*s", (int)strcspn(at + 1, ",@"), at + 1)))
      return true;
  return false;
}

ob_error *ob_spare_sources(const ob_options *options, const char *const *words, size_t word_count,
                           const char *path) {
  if (!path || strcmp(path, "-") == 0 || access(path, F_OK) != 0) return NULL;
  bool is_source = false;
  for (size_t i = 0; i < options->samples.input_count; i++) {
    const char *input = options->samples.inputs[i], *named = strchr(input, '=');
    is_source |= holds(input, path) || (named && holds(named + 1, path));
  }
  for (size_t i = 0; i < options->operand_count; i++)
    is_source |= holds(options->operands[i], path);
  for (size_t i = 0; i < word_count; i++)
    is_source |= holds(words[i], path) || is_named_in(words[i], path, options->arena);
  if (!is_source) return NULL;
  return ob_error_hint(
      ob_fail(OB_ERROR_USAGE, "that would overwrite %s, which this command reads", path),
      "write it elsewhere");
}

static const char *folder_of(const char *path, ob_arena *arena) {
  return ob_arena_format(arena, "%.*s.", (int)(basename(path) - path), path);
}

ob_error *ob_output_check_folder(const char *path, ob_arena *arena) {
  if (!path || strcmp(path, "-") == 0 || access(path, W_OK) == 0 ||
      access(folder_of(path, arena), W_OK) == 0)
    return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_IO, "can't write %s: %s", path, strerror(errno)),
                       "check the path");
}

ob_error *ob_outputs_differ(const char *first, const char *second, ob_arena *arena) {
  if (!first || !second || strcmp(basename(first), basename(second)) != 0 ||
      !ob_file_is_same(folder_of(first, arena), folder_of(second, arena)))
    return NULL;
  return ob_error_hint(ob_fail(OB_ERROR_USAGE, "two outputs would both go to %s", first),
                       "give each its own path");
}
