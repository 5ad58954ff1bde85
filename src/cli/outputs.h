// The guard on every command's outputs. It runs when the options are parsed, ahead of long work.
#pragma once

#include "base/memory.h"

typedef struct ob_output {
  const char *option, *path;
  bool is_folder; // the command makes it, and checks it itself
} ob_output;

// A word of the command line. It may name what is read, as a whole or as a part of it, as in
// NAME=PATH and dump:PATH,map=PATH.
typedef struct ob_source_word {
  const char *text;
  bool may_be_folder;
} ob_source_word;

bool ob_output_is_stdout(const ob_output *output);

// Fails if an output can't be written, if two are one file or both stdout, or if one would replace
// a file that `words` name, or the external weights of a model among those.
OB_MUST_USE ob_error *ob_outputs_check(const ob_output *outputs, size_t count,
                                       const ob_source_word *words, size_t word_count,
                                       ob_arena *arena);
