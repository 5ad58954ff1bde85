#include "oracle/sequence/contest.h"

#include <math.h>

static void put_out(ob_candidate *candidate) {
  candidate->is_out = candidate->may_be_out = candidate->must_be_out = true;
}

static void apply_min_score(const ob_contest *contest, ob_candidate *candidate) {
  double margin =
      candidate->score == contest->min_score ? 0 : candidate->score - contest->min_score;
  bool is_out = contest->is_strict ? !(margin > 0) : !(margin >= 0);
  bool is_close = fabs(margin) < candidate->error;
  candidate->is_out |= is_out;
  candidate->may_be_out |= is_out || is_close;
  candidate->must_be_out |= is_out && !is_close;
}

void ob_contest_enter(ob_contest *contest, size_t box, size_t group, double score, double error) {
  ob_candidate candidate = {box, group, score, error};
  apply_min_score(contest, &candidate);
  if (!candidate.must_be_out) contest->candidates[contest->count++] = candidate;
}

size_t ob_contest_most_picks(const ob_contest *contest, size_t limit) {
  return limit < contest->count ? limit : contest->count;
}

// Each pick meets every candidate.
double ob_contest_terms(const ob_contest *contest, size_t limit) {
  enum { TERMS_PER_OVERLAP = 16 };
  return TERMS_PER_OVERLAP * (double)contest->count * (double)ob_contest_most_picks(contest, limit);
}

ob_candidate *ob_contest_find(const ob_contest *contest, int64_t box) {
  for (size_t i = 0; i < contest->count; i++)
    if ((int64_t)contest->candidates[i].box == box) return &contest->candidates[i];
  return NULL;
}

ob_candidate *ob_contest_leader(const ob_contest *contest) {
  ob_candidate *leader = NULL;
  for (size_t i = 0; i < contest->count; i++) {
    ob_candidate *candidate = &contest->candidates[i];
    if (!candidate->is_out && (!leader || candidate->score > leader->score)) leader = candidate;
  }
  return leader;
}

double ob_contest_bar(const ob_contest *contest) {
  double bar = -INFINITY;
  for (size_t i = 0; i < contest->count; i++) {
    const ob_candidate *candidate = &contest->candidates[i];
    if (!candidate->may_be_out) bar = fmax(bar, candidate->score - candidate->error);
  }
  return bar;
}

bool ob_candidate_may_win(const ob_candidate *candidate, double bar) {
  return !candidate->must_be_out && candidate->score + candidate->error >= bar;
}

// Intersection over union; 0 if a box is empty. Corners off by e move each of the three areas by
// at most d = 2e (height + width + 2e), and so the ratio by 4d / union. Forming it rounds 16 times.
static double overlap_of(const ob_box *first, const ob_box *second, double *out_error) {
  const double *a = first->corners, *b = second->corners;
  double area_a = (a[2] - a[0]) * (a[3] - a[1]), area_b = (b[2] - b[0]) * (b[3] - b[1]);
  double height = fmin(a[2], b[2]) - fmax(a[0], b[0]), width = fmin(a[3], b[3]) - fmax(a[1], b[1]);
  double blur = 2 * fmax(first->error, second->error);
  *out_error = 0;
  if (!(area_a > 0 && area_b > 0 && height >= -blur && width >= -blur)) return 0;
  double shared = fmax(height, 0) * fmax(width, 0), total = area_a + area_b - shared;
  double sides = fmax(a[2] - a[0], b[2] - b[0]) + fmax(a[3] - a[1], b[3] - b[1]);
  *out_error = (4 * blur * (sides + blur) + 16 * OB_CONTEST_ROUNDOFF * shared) / total;
  return shared / total;
}

static void decay(const ob_contest *contest, ob_candidate *rival, double overlap, double error) {
  double exponent = overlap * overlap / (2 * contest->sigma), factor = exp(-exponent);
  double relative = overlap * error / contest->sigma + 4 * OB_CONTEST_ROUNDOFF * (1 + exponent);
  rival->score *= factor;
  rival->error = rival->error * factor + fabs(rival->score) * relative;
  apply_min_score(contest, rival);
}

void ob_contest_pick(ob_contest *contest, ob_candidate *winner, size_t group_picks) {
  put_out(winner);
  for (size_t i = 0; i < contest->count; i++) {
    ob_candidate *rival = &contest->candidates[i];
    if (rival->group != winner->group || rival->must_be_out) continue;
    if (group_picks >= contest->group_limit) {
      put_out(rival);
      continue;
    }
    double error;
    double overlap = overlap_of(&contest->boxes[winner->box], &contest->boxes[rival->box], &error);
    double excess = overlap - contest->max_overlap;
    rival->is_out |= contest->is_strict ? excess >= 0 : excess > 0;
    rival->may_be_out |= rival->is_out || excess > -error;
    rival->must_be_out |= excess > error;
    if (contest->sigma > 0 && overlap > 0) decay(contest, rival, overlap, error);
  }
}
