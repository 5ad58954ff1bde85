// Weighs what rules predict against what a backend tells, node by node. Its steps, in order: open,
// hear, predict, perhaps probe, conclude.
#pragma once

#include "analysis/cause.h"
#include "analysis/place/place.h"

// Whether the delegate would take a node, partitions aside.
typedef struct ob_belief {
  unsigned source;        // 0 if nothing is known
  ob_objection objection; // none if it would
  ob_objection by_rules;
  bool is_proven;    // the backend said so of this very node,
  bool is_probed;    // or of a cut model with one of its kind
  bool is_own_words; // the reason is the backend's
  bool is_listed;    // the backend refuses some nodes of this op
  bool is_unpacker;  // it only unpacks weights, and goes where the delegate's habit sends it
  bool is_taken;     // predicted, with the cap on partitions
  ob_where seen;     // where the backend says that it runs
} ob_belief;

typedef struct ob_inquest {
  ob_arena *arena;
  const ob_model *model; // NULL for a log alone
  ob_rules rules;
  bool is_accelerator;
  const char *driver; // for sentences
  const char *driver_remedy;
  ob_placement *placement; // its counts are those told, until the inquest is concluded
  ob_belief *beliefs;      // one for each of the placement's ops
  size_t *starts;          // per graph: its first op; SIZE_MAX if it is not looked at
  ob_log_extent extent;    // what a log says in place of counts
  bool lists_all_refusals;
  bool tells_each_node;
  bool is_settled; // one finding tells why nothing was delegated
  bool fits;       // the last prediction is all that was told
  int64_t predicted, predicted_partitions;
  size_t limit; // on partitions, in that prediction
  ob_buffer findings;
} ob_inquest;

#define OB_TELL(inquest, ...) ob_arena_format((inquest)->arena, __VA_ARGS__)

// The counts start as not told.
ob_inquest ob_inquest_open(const ob_place_subject *subject, bool with_callees, const char *backend,
                           unsigned source, ob_arena *arena, ob_placement *out_placement);
void ob_inquest_apply_rules(ob_inquest *inquest, const ob_rules *rules);

// Nothing tells a driver's level, so this prefers one that gives what was told.
void ob_inquest_fit_level(ob_inquest *inquest, int lowest);

// Takes a runtime's words: its list of refused ops, or why it took nothing at all.
void ob_inquest_hear(ob_inquest *inquest, const ob_log_run *run);
ob_objection ob_inquest_quote(const ob_inquest *inquest, size_t op, const char *words);

bool ob_inquest_predict(ob_inquest *inquest);
void ob_inquest_conclude(ob_inquest *inquest);

// Parts of concluding: a finding for each reason that nodes have; and all findings, in order, into
// the placement.
void ob_inquest_group_findings(ob_inquest *inquest);
void ob_inquest_finish_findings(ob_inquest *inquest);

const ob_node *ob_inquest_node(const ob_inquest *inquest, size_t op);

// The pointer holds until the next finding is added. Without a `cause` it is a note.
ob_finding *ob_inquest_find(ob_inquest *inquest, const ob_cause *cause, ob_confidence confidence,
                            unsigned source, const char *message);
// The same, for the one reason why the delegate took nothing.
ob_finding *ob_inquest_settle(ob_inquest *inquest, const ob_cause *cause, ob_confidence confidence,
                              unsigned source, const char *message);
static inline void ob_finding_also_fits(ob_finding *finding, const ob_cause *cause) {
  finding->also_fits = (const char **)&cause->code;
  finding->also_fits_count = 1;
}

// Settles on a dynamic tensor if the model has one, or if the runtime's `words` say so.
void ob_inquest_blame_dynamic(ob_inquest *inquest, const char *words);
