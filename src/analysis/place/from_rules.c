// Placement from the static rules alone.
#include "analysis/place/inquest.h"

ob_error *ob_place_by_rules(const ob_place_subject *subject, const ob_rules *rules, ob_arena *arena,
                            ob_placement *out_placement) {
  OB_TRY(ob_rules_check_model(rules->delegate, subject->model));
  ob_inquest inquest =
      ob_inquest_open(subject, true, rules->delegate->title, OB_FROM_RULES, arena, out_placement);
  inquest.is_accelerator = rules->delegate->is_accelerator;
  ob_inquest_apply_rules(&inquest, rules);
  if (!rules->delegate->takes_dynamic_tensors) ob_inquest_blame_dynamic(&inquest, NULL);
  ob_inquest_conclude(&inquest);
  return NULL;
}
