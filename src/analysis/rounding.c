// Findings for sound units: which rule each side used, where the two differ.
#include <string.h>

#include "analysis/findings.h"
#include "analysis/groups.h"
#include "analysis/vendor/findings.h"

// Fewer values than this, zeros and saturated ones aside, could fit a wrong rule by chance.
enum { FEWEST_VALUES_FOR_PROOF = 8 };

// Among many rules one will happen to round a value or two the odd way, as a float sum may have.
enum { FEWEST_WITNESSES_FOR_A_FOREIGN_RULE = 4 };

// How one side computes a unit.
typedef struct ob_account {
  const ob_ledger *ledger;          // NULL for the oracle as the reference
  const ob_hypothesis *explanation; // NULL if no one hypothesis holds on every sample
  bool gives_bytes;
  bool is_foreign; // the side has a profile, which does not use that rule
} ob_account;

static ob_account account_from(const ob_ledger *ledger, const ob_profile *profile) {
  const ob_hypothesis *explanation = ob_ledger_explain(ledger, profile);
  return (ob_account){ledger, explanation, explanation && explanation->fit == OB_FIT_BITS,
                      profile && explanation != ob_ledger_way_of(ledger, profile)};
}

static bool share_a_rule(const ob_ledger *a, const ob_ledger *b) {
  for (const ob_hypothesis *left = a->hypotheses; left < a->hypotheses + a->hypothesis_count;
       left++)
    for (const ob_hypothesis *right = b->hypotheses; right < b->hypotheses + b->hypothesis_count;
         right++)
      if (left->fit == OB_FIT_BITS && right->fit == OB_FIT_BITS &&
          left->choice.rule == right->choice.rule && left->choice.profile == right->choice.profile)
        return true;
  return false;
}

static bool is_definition(const ob_account *account) {
  return account->explanation && account->explanation->choice.rule == &ob_rule_definition;
}

static ob_arithmetic cause_of(const ob_account *account) {
  if (!account->ledger)
    return account->explanation ? account->explanation->cause : OB_REQUANT_ROUNDING;
  if (account->ledger->has_ties && !account->gives_bytes) return OB_SELECTION_TIE;
  return account->explanation && !is_definition(account) ? account->explanation->cause
                                                         : account->ledger->cause;
}

static bool is_only_bounded(const ob_account *account) {
  return !account->explanation || (is_definition(account) && !account->gives_bytes);
}

static const char *phrase_of(const ob_account *account) {
  return is_only_bounded(account) ? ob_arithmetic_causes[cause_of(account)].within_bound
                                  : account->explanation->phrase;
}

static ob_confidence confidence_of(const ob_comparison *comparison, const ob_account *account) {
  if (!account->ledger) return OB_PROVEN;
  const ob_ledger *ledger = account->ledger;
  if (!account->explanation || account->explanation->is_envelope) return OB_LIKELY;
  if (account->is_foreign && account->gives_bytes && !is_definition(account) &&
      ledger->total.differing < FEWEST_WITNESSES_FOR_A_FOREIGN_RULE)
    return OB_LIKELY;
  if (!is_only_bounded(account))
    return ledger->total.informative >= FEWEST_VALUES_FOR_PROOF ? OB_PROVEN : OB_LIKELY;
  // Integers need every byte, and a region's bound does not tell which of its ops is the source.
  const ob_graph *graph = comparison->graph;
  bool is_float =
      ob_dtype_is_float(graph->tensors[graph->nodes[ob_unit_head(&ledger->unit)].outputs[0]].dtype);
  ob_arithmetic cause = cause_of(account);
  return ob_arithmetic_causes[cause].bound_is_proof && (is_float || cause == OB_SELECTION_TIE)
             ? OB_PROVEN
             : OB_LIKELY;
}

static ob_finding *report(ob_comparison *comparison, const ob_ledger *ledger,
                          const ob_account accounts[OB_ROLES]) {
  const ob_account *target = &accounts[OB_ROLE_TARGET], *ref = &accounts[OB_ROLE_REF];
  bool is_refs =
      (is_definition(target) && target->gives_bytes) ||
      (cause_of(ref) == OB_REDUCED_PRECISION && cause_of(target) != OB_REDUCED_PRECISION);
  ob_role side = is_refs ? OB_ROLE_REF : OB_ROLE_TARGET;
  ob_finding *finding = ob_finding_for_ledger(comparison, OB_SEVERITY_ROUNDING,
                                              &comparison->sides[side], ledger, OB_STATUS_ROUNDING);
  const ob_cause *cause = &ob_arithmetic_causes[cause_of(&accounts[side])];
  finding->cause = cause->code;
  finding->remedy = cause->remedy;
  finding->confidence = OB_PROVEN;
  const char *labels[OB_ROLES], *phrases[OB_ROLES];
  for (ob_role role = 0; role < OB_ROLES; role++) {
    const ob_account *account = &accounts[role];
    ob_confidence confidence = confidence_of(comparison, account);
    if (confidence < finding->confidence) finding->confidence = confidence;
    finding->rules[role] = is_only_bounded(account) ? NULL : account->explanation->name;
    labels[role] = comparison->record->sides[role].label;
    phrases[role] = phrase_of(account);
  }
  if (strcmp(phrases[OB_ROLE_TARGET], phrases[OB_ROLE_REF]) == 0)
    finding->mechanism = OB_SAY(comparison, "each side %s", phrases[OB_ROLE_TARGET]);
  else if (!ref->ledger && is_definition(ref))
    finding->mechanism =
        OB_SAY(comparison, "%s %s", labels[OB_ROLE_TARGET], phrases[OB_ROLE_TARGET]);
  else
    finding->mechanism = OB_SAY(comparison, "%s %s; %s %s", labels[OB_ROLE_TARGET],
                                phrases[OB_ROLE_TARGET], labels[OB_ROLE_REF], phrases[OB_ROLE_REF]);
  finding->message = finding->mechanism;
  return finding;
}

// Per node: the ledger that it heads, or else the last one that holds it.
static const ob_ledger **index_ledgers(const ob_comparison *comparison, const ob_judge *judge) {
  const ob_ledger **index =
      OB_NEW(comparison->arena, const ob_ledger *, comparison->graph->node_count);
  for (const ob_ledger *ledger = judge->ledgers; ledger < judge->ledgers + judge->ledger_count;
       ledger++)
    for (size_t i = 0; i < ledger->unit.node_count; i++)
      if (!index[ledger->unit.nodes[i]] || ledger->unit.nodes[i] == ob_unit_head(&ledger->unit))
        index[ledger->unit.nodes[i]] = ledger;
  return index;
}

static bool is_sound(const ob_ledger *ledger) {
  // A vendor's layers have their own findings.
  return ledger && !ledger->layer && ob_ledger_status(ledger) <= OB_STATUS_ROUNDING;
}

// The other side's account of a unit, when that side is judged too. False if the two agree, or
// if the other side has worse to answer for.
static bool counterpart(const ob_comparison *comparison, const ob_ledger *ledger,
                        const ob_ledger *const *others, const ob_profile *profile,
                        ob_account *out_account) {
  int32_t head = ob_unit_head(&ledger->unit);
  if (!is_sound(others[head]) ||
      (comparison->outputs_agree[head] && !comparison->record->samples_differing))
    return false;
  unsigned profiles = ~0u;
  const ob_ledger *telling = others[head];
  for (size_t i = 0; i < ledger->unit.node_count; i++) {
    const ob_ledger *other = others[ledger->unit.nodes[i]];
    if (!is_sound(other)) return false;
    profiles &= ob_ledger_profiles(other);
    if (ob_ledger_status(telling) == OB_STATUS_EXACT) telling = other;
  }
  bool is_twin = others[head]->unit.node_count == ledger->unit.node_count &&
                 ob_unit_head(&others[head]->unit) == head;
  if ((profiles & ob_ledger_profiles(ledger)) ||
      (is_twin && (comparison->outputs_agree[head] || share_a_rule(ledger, others[head]))))
    return false;
  *out_account = account_from(telling, profile);
  return true;
}

// A folded group is what really runs, so it answers for its ops. Marks them. It is compared with
// the exact result, since the other side's groups were fed other values.
static void report_groups(ob_comparison *comparison, const ob_side *side, bool *is_reported) {
  const ob_judge *judge = ob_groups_judge_of(side);
  const ob_profile *profile = ob_side_profile(side);
  for (size_t i = 0; judge && i < judge->ledger_count; i++) {
    const ob_ledger *ledger = &judge->ledgers[i];
    int32_t head = ob_unit_head(&ledger->unit);
    if (!ob_ledger_is_folded(comparison, ledger, head)) continue;
    for (size_t member = 0; member < ledger->unit.node_count; member++)
      is_reported[ledger->unit.nodes[member]] = true;
    if (ob_ledger_status(ledger) != OB_STATUS_ROUNDING ||
        comparison->record->ops[head].status == OB_STATUS_FAULT)
      continue;
    ob_account accounts[OB_ROLES];
    accounts[side->role] = account_from(ledger, profile);
    accounts[ob_other_role(side->role)] = (ob_account){NULL, ob_ledger_way_of(ledger, NULL), true};
    report(comparison, ledger, accounts)->is_grouped = side->role == OB_ROLE_TARGET;
  }
}

void ob_find_rounding(ob_comparison *comparison) {
  const ob_side *target = &comparison->sides[OB_ROLE_TARGET],
                *ref = &comparison->sides[OB_ROLE_REF];
  ob_find_vendor_quantization(comparison);
  if (!target->judge || (!ref->judge && !ob_side_is_standard(ref))) return;
  bool *is_reported = OB_NEW(comparison->arena, bool, comparison->graph->node_count);
  if (comparison->record->samples_differing || ob_side_is_standard(ref)) {
    report_groups(comparison, target, is_reported);
    if (!ob_groups_judge_of(target)) report_groups(comparison, ref, is_reported);
  }
  // The side with fewer tensors decides the units.
  ob_role lead = ref->judge && ref->judge->ledger_count < target->judge->ledger_count
                     ? OB_ROLE_REF
                     : OB_ROLE_TARGET;
  const ob_side *leader = &comparison->sides[lead],
                *other = &comparison->sides[ob_other_role(lead)];
  const ob_profile *lead_profile = ob_side_profile(leader), *other_profile = ob_side_profile(other);
  const ob_ledger *const *others = other->judge ? index_ledgers(comparison, other->judge) : NULL;
  for (size_t i = 0; i < leader->judge->ledger_count; i++) {
    const ob_ledger *ledger = &leader->judge->ledgers[i];
    if (!is_sound(ledger) || is_reported[ob_unit_head(&ledger->unit)] ||
        comparison->record->ops[ob_unit_head(&ledger->unit)].status == OB_STATUS_FAULT)
      continue;
    ob_account accounts[OB_ROLES];
    accounts[lead] = account_from(ledger, lead_profile);
    if (others) {
      if (!counterpart(comparison, ledger, others, other_profile, &accounts[other->role])) continue;
    } else {
      if (ob_ledger_profiles(ledger) & ob_profile_bit(other_profile)) continue;
      accounts[other->role] = (ob_account){NULL, ob_ledger_way_of(ledger, other_profile), true};
    }
    report(comparison, ledger, accounts);
  }
}
