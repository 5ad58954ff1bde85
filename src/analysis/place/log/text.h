// A log's text, rid of what its transport added, and the patterns that find messages in it.
#pragma once

#include "base/memory.h"

// Starts a logcat line of a tag that is not the runtime's.
#define OB_FOREIGN_LINE '\v'

// UTF-8 with the same lines, without colours, quotation marks and the prefixes of loggers.
const char *ob_log_clean(ob_bytes bytes, ob_arena *arena);

enum { OB_MAX_FIELDS = 6 };

typedef struct ob_log_match {
  const char *start, *end;
  struct {
    const char *start, *end;
    double number;
  } fields[OB_MAX_FIELDS];
} ob_log_match;

// Whether a message starts at `at`. Letter case does not count, a space stands for any white
// space, and a line may be wrapped anywhere. Fields: %n is a number, %w one word, %W one that
// starts with a capital, %t any text up to what follows it in the pattern, and %l the rest of the
// line.
bool ob_log_matches(const char *pattern, const char *at, ob_log_match *out_match);

// One line, without white space at its ends.
const char *ob_log_words(const char *start, const char *end, ob_arena *arena);
