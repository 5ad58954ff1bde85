#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "backend/table.h"
#include "oracle/profile.h"

static ob_arena arena;

static ob_backend_spec parse(const char *text) {
  ob_backend_spec spec;
  ob_error *error = ob_backend_parse(&arena, text, &spec);
  if (error) fail_msg("%s: %s", text, error->message);
  return spec;
}

static void names_give_labels_and_profiles(void **state) {
  (void)state;
  assert_string_equal(parse("litert").label, "litert:xnnpack");
  assert_string_equal(parse("litert,via=c").profile, "xnnpack");
  assert_string_equal(parse("tflm").label, "tflm");
  assert_true(parse("oracle").is_oracle);
  assert_null(parse("oracle").profile);
  assert_string_equal(parse("oracle:tflm-single").profile, "tflm-single");
  assert_false(parse("litert:xnnpack").is_accelerator);
  assert_true(parse("litert:external,delegate=/a.so").is_accelerator);
  for (size_t i = 0; i < ob_backend_count; i++)
    if (ob_backends[i].profile) assert_non_null(ob_profile_find(ob_backends[i].profile));
}

static void paths_may_hold_commas_and_at_signs(void **state) {
  (void)state;
  assert_string_equal(parse("dump:/a,b=c@adb").dump_path, "/a,b=c@adb");
  assert_string_equal(parse("exec:/a,b/me@sshd/run,mode=x").variant, "/a,b/me@sshd/run");
  ob_backend_spec spec = parse("litert:external,delegate=/a,b/c=d@e.so,units=1,2,via=c");
  assert_string_equal(ob_backend_value(&spec, "delegate"), "/a,b/c=d@e.so");
  assert_string_equal(ob_backend_value(&spec, "units"), "1,2");
  assert_true(ob_backend_forwards(&spec, "units"));
  assert_false(ob_backend_forwards(&spec, "via"));
}

static void mistakes_are_named_with_a_way_out(void **state) {
  (void)state;
  static const char *const cases[][3] = {
      {"", "unknown backend ''", "litert:ref"},
      {"litret", "unknown backend 'litret'", "did you mean litert:xnnpack?"},
      {"TFLM", "unknown backend", "did you mean tflm?"},
      {"xnnpack", "unknown backend", "did you mean litert:xnnpack?"},
      {"litert:reference", "unknown variant 'reference'", "did you mean litert:ref?"},
      {"tflm:cmsis", "unknown variant", "tflm"},
      {"oracle:xnpack", "unknown profile", "did you mean xnnpack?"},
      {"oracle,via=c", "unknown option 'via'", "no options"},
      {"litert:cpu,vai=c", "unknown option 'vai'", "via, lib, python"},
      {"litert:cpu,via=java", "unknown binding 'java'", "via=c, via=python"},
      {"litert:cpu,via", "not key=value", "via=c"},
      {"litert:cpu,", "not key=value", "via=c"},
      {"litert:cpu,via=c,via=c", "twice", "keep one"},
      {"litert:cpu,via=python,lib=/a.so", "rule out", "via=c"},
      {"tflm,via=c", "no C library", "leave out"},
      {"litert:external", "delegate= is missing", "delegate=LIB"},
      {"exec", "needs a path", "exec:PROGRAM"},
      {"dump:", "needs a path", "dump:PATH"},
      {"litert:nnapi", "litert:nnapi is not built yet", "dump:PATH"},
      {"litert:gpu,precision=fp8", "unknown precision 'fp8'", "fp16, fp32"},
      {"litert:npu,devise=cpu", "unknown option", "did you mean device?"},
      {"ort:cuda", "ort is not built yet", "opblame backends"},
      {"torch:model.py", "torch is not built yet", "opblame backends"},
      {"litert:cpu,via=c@ssh://board", "(@ssh) is not built yet", "exec:"},
      {"litert@adb", "(@adb) is not built yet", "exec:"},
      {"tflm@board", "unknown place '@board'", "leave it out"},
  };
  for (size_t i = 0; i < OB_COUNT(cases); i++) {
    ob_backend_spec spec;
    ob_error *error = ob_backend_parse(&arena, cases[i][0], &spec);
    if (!error || error->code != OB_ERROR_USAGE || !strstr(error->message, cases[i][1]) ||
        !strstr(error->hint, cases[i][2]))
      fail_msg("%s: %s; %s", cases[i][0], error ? error->message : "", error ? error->hint : "");
    ob_error_destroy(error);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(names_give_labels_and_profiles),
      cmocka_unit_test(paths_may_hold_commas_and_at_signs),
      cmocka_unit_test(mistakes_are_named_with_a_way_out),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  ob_arena_clear(&arena);
  return failures;
}
