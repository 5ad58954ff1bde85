// Greedy non-maximum suppression, one pick at a time. It can make the picks itself, or say which
// ones a sound implementation could make, given equal scores and rounding.
#pragma once

#include "base/memory.h"

#define OB_CONTEST_ROUNDOFF 0x1p-24 // runtimes suppress in float32
enum { OB_MAX_PICKS = 1 << 20 };

typedef struct ob_box {
  double corners[4]; // low y, low x, high y, high x
  double error;      // of any corner
} ob_box;

typedef struct ob_candidate {
  size_t box;
  size_t group; // only candidates of one group suppress each other
  double score, error;
  bool is_out;     // by exact arithmetic
  bool may_be_out; // in some sound implementation
  bool must_be_out;
} ob_candidate;

typedef struct ob_contest {
  const ob_box *boxes;
  ob_candidate *candidates; // room for all that are entered
  size_t count;
  double min_score;
  double max_overlap; // intersection over union
  bool is_strict;     // reaching either threshold already puts a candidate out
  double sigma;       // if positive, a pick multiplies scores by exp(-overlap^2 / (2 sigma))
  size_t group_limit; // of picks
} ob_contest;

// Among equal scores, the one entered first wins.
void ob_contest_enter(ob_contest *contest, size_t box, size_t group, double score, double error);

// The most picks that the candidates allow, and what making them costs, for ob_limit_work.
size_t ob_contest_most_picks(const ob_contest *contest, size_t limit);
double ob_contest_terms(const ob_contest *contest, size_t limit);

ob_candidate *ob_contest_find(const ob_contest *contest, int64_t box); // NULL if not entered

// The next pick by exact arithmetic; NULL if none is left.
ob_candidate *ob_contest_leader(const ob_contest *contest);

// The score that the next pick must be able to reach; -infinity if the contest may end here.
double ob_contest_bar(const ob_contest *contest);
bool ob_candidate_may_win(const ob_candidate *candidate, double bar);

// `group_picks` counts the picks of its group, this one included.
void ob_contest_pick(ob_contest *contest, ob_candidate *winner, size_t group_picks);
