// Options of the backend that cure the user's own model.
#include <string.h>

#include "analysis/fix/repair.h"

enum { MOST_SETTINGS = 16 };

// `option` is key=value, or several with commas between.
static ob_error *vary_backend(ob_repair *repair, const char *option, ob_backend_spec *out_spec) {
  *out_spec = repair->spec;
  for (char *rest = ob_arena_format(repair->arena, "%s", option); rest;) {
    char *value = strsep(&rest, ","), *key = strsep(&value, "=");
    ob_backend_spec base = *out_spec;
    OB_TRY(ob_backend_with_option(repair->arena, &base, key, value ? value : "", out_spec));
  }
  return NULL;
}

static const char *in_code(const ob_repair *repair, const char *option) {
  for (size_t i = 0; i < repair->spec.cure_count; i++) {
    const ob_backend_cure *cure = &repair->spec.cures[i];
    if (strstr(option, ob_arena_format(repair->arena, "%s=%s", cure->key, cure->value)))
      return cure->in_code;
  }
  return NULL;
}

ob_fix_setting *ob_repair_add_setting(ob_repair *repair, const char *option) {
  ob_fix_record *record = repair->record;
  if (!record->settings) record->settings = OB_NEW(repair->arena, ob_fix_setting, MOST_SETTINGS);
  for (size_t i = 0; i < record->setting_count; i++)
    if (strcmp(record->settings[i].option, option) == 0) return NULL;
  if (record->setting_count == MOST_SETTINGS || !ob_repair_has_time(repair)) return NULL;
  ob_fix_setting *setting = &record->settings[record->setting_count++];
  *setting = (ob_fix_setting){option, .latency = -1};
  return setting;
}

ob_error *ob_repair_try_backend(ob_repair *repair, const ob_setting_trial *trial, bool *out_cures) {
  ob_fix_setting *setting = ob_repair_add_setting(repair, trial->option);
  if (!setting) return NULL;
  setting->in_code = trial->in_code;
  ob_stage stage = repair->original;
  stage.may_delegate_less = trial->may_delegate_less;
  OB_TRY(ob_repair_diff(repair, NULL, trial->spec->text, NULL, repair->arena, &stage.diff,
                        &setting->objection));
  if (!setting->objection) setting->objection = ob_repair_objection(repair, &stage);
  if (setting->objection) return NULL;
  setting->latency = ob_repair_latency(repair, trial->spec, stage.model);
  *out_cures = true;
  return NULL;
}

static ob_error *try_setting(ob_repair *repair, const char *option, bool *out_cures) {
  ob_backend_spec spec;
  OB_TRY(vary_backend(repair, option, &spec));
  return ob_repair_try_backend(repair, &(ob_setting_trial){option, in_code(repair, option), &spec},
                               out_cures);
}

// Stops at the first that works: those that diff saw to help, then the backend's own for the
// causes, and then ever less optimisation.
ob_error *ob_repair_try_settings(ob_repair *repair, bool *out_cures) {
  const ob_record *diff = &repair->original.diff;
  const ob_backend_spec *spec = &repair->spec;
  const ob_finding *end = diff->findings + diff->finding_count;
  size_t level = spec->levels.key ? spec->levels.current : 0;
  for (const ob_finding *finding = diff->findings; finding < end && !*out_cures; finding++)
    if (ob_finding_is_fault(finding) && finding->cure)
      OB_TRY(try_setting(repair, finding->cure, out_cures));
  for (const ob_finding *finding = diff->findings; finding < end; finding++) {
    if (!ob_finding_is_fault(finding)) continue;
    for (size_t i = 0; i < spec->cure_count && !*out_cures; i++)
      if (strcmp(spec->cures[i].cause, finding->cause) == 0)
        OB_TRY(try_setting(
            repair,
            ob_arena_format(repair->arena, "%s=%s", spec->cures[i].key, spec->cures[i].value),
            out_cures));
    for (size_t i = 0; finding->lowest_level && i < level; i++)
      if (strcmp(spec->levels.values[i], finding->lowest_level) == 0) level = i;
  }
  while (!*out_cures && level--)
    OB_TRY(try_setting(
        repair,
        ob_arena_format(repair->arena, "%s=%s", spec->levels.key, spec->levels.values[level]),
        out_cures));
  return NULL;
}
