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

// Sets `out_cures` if it cures the model, and else leaves it.
static ob_error *try_setting(ob_repair *repair, const char *option, bool *out_cures) {
  ob_fix_record *record = repair->record;
  for (size_t i = 0; i < record->setting_count; i++)
    if (strcmp(record->settings[i].option, option) == 0) return NULL;
  if (record->setting_count == MOST_SETTINGS || !ob_repair_has_time(repair)) return NULL;
  ob_fix_setting *setting = &record->settings[record->setting_count++];
  *setting = (ob_fix_setting){option, in_code(repair, option), .latency = -1};
  ob_backend_spec spec;
  ob_stage stage = repair->original;
  OB_TRY(vary_backend(repair, option, &spec));
  OB_TRY(ob_repair_diff(repair, NULL, spec.text, &stage.diff, &setting->objection));
  if (!setting->objection) setting->objection = ob_repair_objection(repair, &stage);
  if (setting->objection) return NULL;
  setting->latency = ob_repair_latency(repair, &spec, stage.model);
  *out_cures = true;
  return NULL;
}

// Stops at the first that works: those that diff saw to help, then the backend's own for the
// causes, and then ever less optimisation.
ob_error *ob_repair_try_settings(ob_repair *repair) {
  const ob_record *diff = &repair->original.diff;
  const ob_backend_spec *spec = &repair->spec;
  const ob_finding *end = diff->findings + diff->finding_count;
  repair->record->settings = OB_NEW(repair->arena, ob_fix_setting, MOST_SETTINGS);
  bool is_cured = false;
  size_t level = spec->levels.key ? spec->levels.current : 0;
  for (const ob_finding *finding = diff->findings; finding < end && !is_cured; finding++)
    if (ob_finding_is_fault(finding) && finding->cure)
      OB_TRY(try_setting(repair, finding->cure, &is_cured));
  for (const ob_finding *finding = diff->findings; finding < end; finding++) {
    if (!ob_finding_is_fault(finding)) continue;
    for (size_t i = 0; i < spec->cure_count && !is_cured; i++)
      if (strcmp(spec->cures[i].cause, finding->cause) == 0)
        OB_TRY(try_setting(
            repair,
            ob_arena_format(repair->arena, "%s=%s", spec->cures[i].key, spec->cures[i].value),
            &is_cured));
    for (size_t i = 0; finding->lowest_level && i < level; i++)
      if (strcmp(spec->levels.values[i], finding->lowest_level) == 0) level = i;
  }
  while (!is_cured && level--)
    OB_TRY(try_setting(
        repair,
        ob_arena_format(repair->arena, "%s=%s", spec->levels.key, spec->levels.values[level]),
        &is_cured));
  return NULL;
}
