// What a cause's file sees: the suspected op, and a place to hand in hypotheses about it.
#pragma once

#include "analysis/defects/evidence.h"
#include "analysis/exhibits.h"

typedef struct ob_inquiry ob_inquiry;

typedef struct ob_defect {
  ob_cause cause;
  // Hands in every hypothesis that makes sense for `site`, the op on the worst sample.
  void (*propose)(ob_inquiry *inquiry, const ob_site *site);
  bool yields; // to any cause that does not
} ob_defect;

// A hypothesis that fits every exhibit.
typedef struct ob_candidate {
  const ob_defect *defect;
  size_t member;
  ob_guess guess;
  const char *mechanism;
  ob_evidence evidence;
  bool is_refuted; // by a later input
} ob_candidate;

enum { OB_MAX_PROBES = 6 };
enum { OB_MAX_SPOTS = 512, OB_MAX_CANDIDATES = 64, OB_MAX_SCENES = OB_MAX_EXHIBITS + 12 };

struct ob_inquiry {
  ob_lab lab;
  const ob_exhibit *exhibits[OB_MAX_SCENES]; // no two with the same inputs
  ob_scene *scenes[OB_MAX_SCENES];           // each is made when it is first needed
  size_t scene_count;
  ob_scene *imagined[OB_MAX_PROBES]; // the probes' inputs, without the backend's results
  // Elements of the first scene on which hypotheses are screened and fitted: two wrong ones, two
  // right ones, and so on.
  size_t spots[OB_MAX_SPOTS];
  size_t spot_count;
  const ob_defect *defect; // whose turn it is
  size_t member;
  ob_candidate candidates[OB_MAX_CANDIDATES];
  size_t candidate_count;
};

// False if there is nothing to work on. Close its lab either way.
bool ob_inquiry_open(ob_inquiry *inquiry, const ob_case *faulty);
ob_scene *ob_inquiry_scene(ob_inquiry *inquiry, size_t index);

// Whether the time for the search is spent, or the cause whose turn it is needs no more proposals.
bool ob_inquiry_is_spent(const ob_inquiry *inquiry);
bool ob_inquiry_is_done(const ob_inquiry *inquiry);

// Whether `count` hypotheses, each of which recomputes the op, are a small part of that time.
bool ob_inquiry_affords(const ob_inquiry *inquiry, const ob_site *site, size_t count);

// Tests a hypothesis, and keeps it if it fits. The text completes "the op ...". Whatever
// `guess.data` points to must live as long as the lab's arena.
OB_PRINTF(3) bool ob_propose(ob_inquiry *inquiry, ob_guess guess, const char *mechanism, ...);

// Moves `guess->value` from where it starts to the value that fits best. False unless the value
// from half of the spots predicts the other half.
bool ob_fit_integer(ob_inquiry *inquiry, ob_guess *guess);
bool ob_fit_real(ob_inquiry *inquiry, ob_guess *guess);
