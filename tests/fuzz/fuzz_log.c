// Logs, alone and beside a model; the text of --rules and of a backend.
#include "analysis/place/place.h"
#include "parcel.h"

static void place_log(ob_bytes text, const ob_place_subject *subject, const ob_rules *rules,
                      ob_arena *arena) {
  ob_log log = ob_log_parse(text, arena);
  ob_placement *runs;
  if (!log.run_count || !fuzz_passes(ob_place_log(&log, subject, rules, arena, &runs))) return;
  for (size_t i = 0; i < log.run_count; i++) ob_placement_print(fuzz_sink(), &runs[i], true);
  json_decref(ob_log_placements_json(runs, log.run_count));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  ob_bytes input = {data, size};
  fuzz_parcel parcel = fuzz_parcel_open(input);
  const char *typed = fuzz_parcel_text(&parcel, "rules");
  ob_rules rules = {0};
  if (typed && !fuzz_passes(ob_rules_parse(typed, &rules))) rules = (ob_rules){0};
  ob_place_subject subject = {fuzz_is_chosen(input, 3) ? NULL : parcel.model};
  place_log(input, &subject, &rules, &parcel.arena);

  ob_backend_spec spec;
  typed = fuzz_parcel_text(&parcel, "backend");
  if (typed) fuzz_passes(ob_backend_parse(&parcel.arena, typed, &spec));
  fuzz_parcel_close(&parcel);
  return 0;
}
