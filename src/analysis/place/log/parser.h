// What the log's scanner shares with its table of messages.
#pragma once

#include "analysis/place/log/log.h"
#include "analysis/place/log/text.h"

typedef struct ob_log_parser {
  ob_arena *arena;
  const char *text;
  ob_log_match match; // of the message being taken; a taker may move its end on
  const char *device; // the last one named, which holds for the runs that follow
  ob_log_run run;
  ob_buffer rows, refusals; // of this run
  bool reads_rows, is_in_operator_profile;
  bool is_dynamic_in_doubt; // the words on dynamic tensors may be about the default delegate
  int64_t rows_stated;
} ob_log_parser;

// How a message bears on where runs begin and end.
enum {
  OB_MESSAGE_OPENS = 1 << 0,  // comes early in a run of the tool
  OB_MESSAGE_CLOSES = 1 << 1, // comes late
  OB_MESSAGE_ONCE = 1 << 2,   // so a second one belongs to the next run
  OB_MESSAGE_BUILDS = 1 << 3, // in an app's log, a repeat of it means that a model is built anew
  OB_MESSAGE_LISTS = 1 << 4,  // likewise, but it comes before the delegate is applied
  OB_MESSAGE_FAILS = 1 << 5,  // so it is not about a run that has been timed
  OB_MESSAGE_STARTS = 1 << 6,
  OB_MESSAGE_WHOLE_LINE = 1 << 7,
};

typedef struct ob_log_message ob_log_message;
struct ob_log_message {
  const char *pattern;
  unsigned flags;
  void (*take)(ob_log_parser *parser, const ob_log_message *message); // or NULL
  size_t value; // mostly an offset in ob_log_run
  const char *delegate;
};

extern const ob_log_message ob_log_messages[];
extern const size_t ob_log_message_count;

// Takes a row of a profile if one starts at `line`.
void ob_log_take_row(ob_log_parser *parser, const char *line);

// Moves the rows into the run, and adds what they tell about its delegates.
void ob_log_finish_rows(ob_log_parser *parser);

// The run's entry for a delegate, which is added if it is new.
ob_log_delegate *ob_log_find_delegate(ob_log_parser *parser, const char *name);
