#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "backend/device/address.h"
#include "backend/table.h"
#include "backend/words.h"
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
  ob_backend_spec dump = parse("dump:/a,b=c,format=tidl,map=/d,e");
  assert_string_equal(dump.label, "dump:/a,b=c");
  assert_string_equal(dump.dump_format, "tidl");
  assert_string_equal(dump.dump_map, "/d,e");
  assert_string_equal(parse("exec:/a,b/me@sshd/run,mode=x").variant, "/a,b/me@sshd/run");
  ob_backend_spec spec = parse("litert:external,delegate=/a,b/c=d@e.so,units=1,2,via=c");
  assert_string_equal(ob_backend_value(&spec, "delegate"), "/a,b/c=d@e.so");
  assert_string_equal(ob_backend_value(&spec, "units"), "1,2");
  assert_int_equal(spec.setting_count, 2);
  assert_string_equal(spec.settings[1].key, "units");
}

static const char *settings_text(const ob_backend_spec *spec) {
  ob_buffer text = {0};
  ob_buffer_printf(&text, "%s", spec->runner_variant);
  for (size_t i = 0; i < spec->setting_count; i++)
    ob_buffer_printf(&text, " %s=%s", spec->settings[i].key, spec->settings[i].value);
  if (spec->precision) ob_buffer_printf(&text, " (%s)", spec->precision->name);
  if (spec->is_accelerator) ob_buffer_printf(&text, " accelerator");
  return ob_buffer_finish(&text, &arena);
}

static void specs_are_put_in_the_runtimes_words(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"ort", "CPUExecutionProvider"},
      {"ort:CPU,precision=fp32,session.a=1,via=c", "CPUExecutionProvider session.a=1"},
      {"ort:cuda", "CUDAExecutionProvider (tf32) accelerator"},
      {"ort:cuda,precision=fp32", "CUDAExecutionProvider use_tf32=0 accelerator"},
      {"ort:CUDAExecutionProvider,use_tf32=False",
       "CUDAExecutionProvider use_tf32=False accelerator"},
      {"ort:trt,trt_fp16_enable=True",
       "TensorrtExecutionProvider trt_fp16_enable=True (fp16) accelerator"},
      {"ort:AcmeExecutionProvider,precision=low",
       "AcmeExecutionProvider precision=low accelerator"},
      {"openvino,precision=fp32", "CPU INFERENCE_PRECISION_HINT=f32"},
      {"openvino:gpu.1,num_streams=2", "GPU.1 NUM_STREAMS=2 accelerator"},
      {"openvino:hetero:npu,cpu,precision=bf16",
       "HETERO:NPU,CPU INFERENCE_PRECISION_HINT=bf16 accelerator"},
      {"openvino:auto", "AUTO"},
      {"openvino:CPUU", "CPUU accelerator"},
      {"ort:cuda,precision=fp32,use_tf32=1",
       "CUDAExecutionProvider use_tf32=0 use_tf32=1 (tf32) accelerator"},
  };
  for (size_t i = 0; i < OB_COUNT(cases); i++) {
    ob_backend_spec spec = parse(cases[i][0]);
    assert_string_equal(settings_text(&spec), cases[i][1]);
  }
  assert_string_equal(parse("ort,opt=none").profile, "ort");
  assert_null(parse("ort:cuda").profile);
}

static void levels_and_cures_can_be_applied(void **state) {
  (void)state;
  ob_backend_spec spec = parse("ort,opt=extended,lib=/a,b.so"), changed;
  assert_true(spec.has_optimiser && spec.levels.count == 4 && spec.levels.current == 2);
  assert_null(
      ob_backend_with_option(&arena, &spec, spec.levels.key, spec.levels.values[0], &changed));
  assert_string_equal(changed.text, "ort,lib=/a,b.so,opt=none");
  assert_false(changed.has_optimiser);
  assert_int_equal(parse("ort").levels.current, 3);
  assert_null(parse("openvino").levels.key);

  static const char *const curable[] = {"ort", "ort:cuda", "openvino:AUTO:GPU,CPU", "litert:gpu"};
  for (size_t i = 0; i < OB_COUNT(curable); i++) {
    spec = parse(curable[i]);
    assert_true(spec.cure_count > 0);
    for (const ob_backend_cure *cure = spec.cures; cure < spec.cures + spec.cure_count; cure++) {
      assert_null(ob_backend_with_option(&arena, &spec, cure->key, cure->value, &changed));
      assert_true(changed.cure_count < spec.cure_count);
    }
  }
}

static void places_are_taken_apart(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"litert:cpu@ssh://board", "- board -"},
      {"litert:cpu,lib=/a@b/c.so@ssh://me@corp.example@10.0.0.2:2222/",
       "me@corp.example 10.0.0.2 2222"},
      {"litert:cpu@ssh://root@[fe80::1%usb0]:22,via=c", "root fe80::1%usb0 22"},
      {"litert:cpu@adb", "- - -"},
      {"litert:cpu@adb://10.0.0.2:5555", "- 10.0.0.2:5555 -"},
      {"litert:cpu@adb://adb-R5 (2)._adb-tls-connect._tcp", "- adb-R5 (2)._adb-tls-connect._tcp -"},
  };
  for (size_t i = 0; i < OB_COUNT(cases); i++) {
    ob_backend_spec typed = parse(cases[i][0]), spec;
    assert_null(ob_backend_with_option(&arena, &typed, "via", "c", &spec));
    const ob_address *at = spec.address;
    assert_string_equal(ob_arena_format(&arena, "%s %s %s", at->user ? at->user : "-",
                                        at->host ? at->host : "-", at->port ? at->port : "-"),
                        cases[i][1]);
    assert_string_equal(spec.label, "litert:cpu");
    assert_false(spec.shares_files);
    assert_ptr_equal(spec.interruption, typed.interruption);
  }
}

static void a_launcher_keeps_its_words(void **state) {
  (void)state;
  const char *text;
  assert_null(ob_backend_add_launcher(&arena, "ort@adb",
                                      " run -cpu A,b=off 'c d' \"e\\\"$f\" '' g@adb h\\\\", &text));
  ob_backend_spec typed = parse(text), spec;
  assert_null(ob_backend_with_option(&arena, &typed, "opt", "none", &spec));
  static const char *const words[] = {"run", "-cpu", "A,b=off", "c d", "e\"$f", "", "g@adb", "h\\"};
  assert_int_equal(ob_words_count(spec.launcher), OB_COUNT(words));
  for (size_t i = 0; i < OB_COUNT(words); i++) assert_string_equal(spec.launcher[i], words[i]);
  assert_string_equal(spec.place, "adb");
  assert_int_equal(spec.levels.current, 0);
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
      {"litert:nnapi,max_partitions=all", "takes a count", "max_partitions=3"},
      {"litert:nnapi,via=python", "rule out", "via=c"},
      {"litert:gpu,precision=fp8", "unknown precision 'fp8'", "fp16, fp32"},
      {"litert:npu,devise=cpu", "unknown option", "did you mean device?"},
      {"ort:cudaa", "unknown provider 'cudaa'", "did you mean cuda?"},
      {"ort:", "unknown provider ''", "cpu, cuda"},
      {"ort,plugin=/a.so", "name of its provider", "ort:PROVIDER"},
      {"ort,opt=3", "unknown opt '3'", "none, basic, extended, all"},
      {"ort,otp=none", "unknown option 'otp'", "opt, precision"},
      {"ort:cuda,precision=fp16", "unknown precision 'fp16'", "tf32, fp32"},
      {"openvino:gpuu", "unknown device", "did you mean GPU?"},
      {"openvino,precison=fp32", "unknown option", "did you mean precision?"},
      {"torch:model.py", "only a reference for diff", "--ref torch:"},
      {"tflm@board", "unknown place '@board'", "@ssh://"},
      {"litert@ssh", "no such kind of place", "@ssh://"},
      {"litert@ssh:board", "no such kind of place", "@ssh://"},
      {"litert@ssh://", "host name is empty", "HOST"},
      {"litert@ssh://-Fconfig", "can't start with '-'", "HOST"},
      {"litert@ssh://-v@board", "user name can't start with '-'", "USER"},
      {"litert@ssh://my board", "can't hold ' '", "~/.ssh/config"},
      {"litert@ssh://$(true)", "can't hold '$'", "~/.ssh/config"},
      {"litert@ssh://a;b@board", "user name can't hold ';'", "USER"},
      {"litert@ssh://board/opt", "can't hold '/'", "HOST"},
      {"litert@ssh://board:65536", "port '65536'", "PORT"},
      {"litert@ssh://fe80::1", "port ':1'", "brackets"},
      {"litert@adb://-d", "serial can't start with '-'", "SERIAL"},
      {"oracle@adb", "runs only here", "leave out @adb"},
      {"litert,launcher=qemu 'a", "open quote", "--launcher"},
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
      cmocka_unit_test(specs_are_put_in_the_runtimes_words),
      cmocka_unit_test(levels_and_cures_can_be_applied),
      cmocka_unit_test(places_are_taken_apart),
      cmocka_unit_test(a_launcher_keeps_its_words),
      cmocka_unit_test(mistakes_are_named_with_a_way_out),
  };
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  ob_arena_clear(&arena);
  return failures;
}
