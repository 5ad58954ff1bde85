#include <string.h>

#include "analysis/defects/causes/causes.h"

typedef struct clamp {
  const char *name;
  double low, high;
} clamp;

static const clamp clamps[] = {
    {"none", -INFINITY, INFINITY}, {"relu", 0, INFINITY}, {"relu6", 0, 6},
    {"relu_n1_to_1", -1, 1},       {"relu_0_to_1", 0, 1}, {"an upper limit of 6", -INFINITY, 6},
};
enum { FUSABLE_CLAMPS = 4 };

enum { IN_REAL_UNITS, IN_STORED_UNITS, AS_TANH };

static bool fuse_other(ob_site *site, const ob_guess *guess) {
  ob_site_set_text(site, "activation", guess->data);
  return true;
}

static bool become_other(ob_site *site, const ob_guess *guess) {
  ob_site_become_copy(site);
  if (guess->data) ob_site_set_kind(site, guess->data);
  return true;
}

static bool lose_limit(ob_site *site, const ob_guess *guess) {
  *ob_site_edit(site, guess->operand) = (ob_operand){0};
  return true;
}

static ob_interval apply_other(const ob_site *site, size_t index, ob_interval interval) {
  (void)index;
  double scale = ob_scale(&site->stated->quant), zero = ob_site_zero(site);
  if (site->guess->variant == AS_TANH) {
    ob_interval bent = ob_site_interval(site, tanh((interval.centre - zero) * scale), 0, 16);
    return (ob_interval){bent.centre, fmax(bent.radius, interval.radius)};
  }
  const clamp *other = site->guess->data;
  if (site->guess->variant == IN_STORED_UNITS)
    return ob_site_clamped(site, interval, other->low, other->high);
  if (ob_site_is_integer(site)) interval.radius = fmax(interval.radius, 0.501);
  return ob_site_clamped(site, interval, other->low / scale + zero, other->high / scale + zero);
}

static bool clamp_afterwards(ob_site *site, const ob_guess *guess) {
  (void)guess;
  site->is_unclamped = true;
  site->finish = apply_other;
  return true;
}

static void propose(ob_inquiry *inquiry, const ob_site *site) {
  const char *own = ob_node_text(&site->node, "activation", NULL);
  bool is_clamp = ob_site_is_clamp(site) || ob_site_is(site, "leaky_relu");
  if (ob_site_is_clamp(site) && site->follows_op)
    ob_propose(inquiry, (ob_guess){become_other}, "is lost");
  for (size_t i = 1; ob_site_is(site, "clip") && i < site->node.input_count; i++)
    ob_propose(inquiry, (ob_guess){lose_limit, i}, "loses its %s limit",
               i == 1 ? "lower" : "upper");
  for (size_t i = 0; i < OB_COUNT(clamps); i++) {
    const clamp *other = &clamps[i];
    if (own && strcmp(own, other->name) == 0) continue;
    if (is_clamp && strncmp(other->name, "relu", 4) == 0)
      ob_propose(inquiry,
                 (ob_guess){become_other, .data = other->name,
                            .is_far_fetched = ob_site_is(site, "leaky_relu")},
                 "runs as %s", other->name);
    else if (own && i == 0)
      ob_propose(inquiry, (ob_guess){fuse_other, .data = "none"}, "loses its fused %s", own);
    else if (own && i < FUSABLE_CLAMPS)
      ob_propose(inquiry, (ob_guess){fuse_other, .data = other->name},
                 "applies %s, where the model's activation is %s", other->name, own);
    else if (i > 0)
      ob_propose(inquiry, (ob_guess){clamp_afterwards, .data = other, .is_far_fetched = !own},
                 "applies %s, where the model's activation is %s", other->name, own ? own : "none");
  }
  if (!own) return;
  ob_propose(inquiry, (ob_guess){clamp_afterwards, .variant = AS_TANH},
             "applies tanh, where the model's activation is %s", own);
  for (size_t i = 1; site->stated->quant.count && i < FUSABLE_CLAMPS; i++)
    if (strcmp(own, clamps[i].name) == 0)
      ob_propose(inquiry,
                 (ob_guess){clamp_afterwards, .variant = IN_STORED_UNITS, .data = &clamps[i],
                            .is_far_fetched = true},
                 "applies %s to the stored integers, not to the real values", own);
}

const ob_defect ob_defect_activation = {
    {"activation", "give the activation an op of its own, so that it is not fused" OB_OR_KEEP_OFF,
     "The clamp that is fused into the op is lost, or another one takes its place.",
     "The op with no activation, or with each other one, reproduces the output."},
    propose};
