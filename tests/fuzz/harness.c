#include "harness.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>

#include "backend/device/device.h"
#include "oracle/limits.h"
#include "oracle/machine.h"
#include "report/json.h"
#include "report/text.h"

enum { SMALL_ELEMENTS = 1 << 13, SMALL_TERMS = 1 << 21, SMALL_TRIPS = 64 };

// libFuzzer stops if it sees no coverage, and these are all that a build without clang has.
__attribute__((used, section("__libfuzzer_extra_counters"),
               aligned(64))) static uint8_t outcomes[64];

const char *fuzz_allowed_program;
static bool has_small_limits, is_fuzzing;
static size_t trips;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  ob_device_info_here(); // it asks a shell, once
  is_fuzzing = true;
  return 0;
}

bool fuzz_passes(ob_error *error) {
  if (error && !*error->message) abort();
  outcomes[error ? 1 + strlen(error->message) % (sizeof outcomes - 1) : 0] = 1;
  bool passes = !error;
  ob_error_destroy(error);
  return passes;
}

void fuzz_touch(ob_bytes bytes) {
  if (bytes.size) fwrite(bytes.data, 1, bytes.size, fuzz_sink());
}

void fuzz_touch_array(const ob_array *array) {
  if (array->data) fuzz_touch((ob_bytes){array->data, ob_array_size(array)});
}

bool fuzz_is_chosen(ob_bytes input, unsigned count) {
  size_t sum = 0;
  for (size_t i = 0; i < input.size; i++) sum += input.data[i];
  return sum % count == 0;
}

FILE *fuzz_sink(void) {
  static FILE *sink;
  if (!sink) sink = fopen("/dev/null", "we");
  return sink;
}

static void ignore_progress(const char *stage, size_t done, size_t total) {
  (void)stage, (void)done, (void)total;
}

void fuzz_diff(const char *model, const char *on, const char *ref,
               const ob_sample_options *samples) {
  ob_diff_options options = {.model = model,
                             .backends = {[OB_ROLE_TARGET] = on, [OB_ROLE_REF] = ref},
                             .samples = *samples,
                             .max_judged = 2,
                             .threads = 1,
                             .timeout = 10,
                             .progress = ignore_progress};
  ob_arena arena = {0};
  ob_record record;
  if (fuzz_passes(ob_diff(&options, &arena, &record))) {
    ob_record_print(fuzz_sink(), &record, true);
    json_decref(ob_record_json(&record));
  }
  ob_arena_clear(&arena);
}

void fuzz_use_small_limits(bool is_on) {
  has_small_limits = is_on;
  trips = 0;
}

// The linker's --wrap puts these in front of the functions that they are named after.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(ob_shape_check) __wrap_ob_shape_check, __real_ob_shape_check;
__typeof__(ob_machine_count_trip) __wrap_ob_machine_count_trip, __real_ob_machine_count_trip;
__typeof__(ob_limit_work) __wrap_ob_limit_work, __real_ob_limit_work;
__typeof__(posix_spawnp) __wrap_posix_spawnp, __real_posix_spawnp;

ob_error *__wrap_ob_shape_check(const ob_shape *shape) {
  OB_TRY(__real_ob_shape_check(shape));
  size_t count = 1;
  for (int i = 0; i < shape->rank; i++) count *= shape->dims[i] ? (size_t)shape->dims[i] : 1;
  OB_REQUIRE(!has_small_limits || count <= SMALL_ELEMENTS, "a tensor is too large to fuzz");
  return NULL;
}

ob_error *__wrap_ob_limit_work(double terms) {
  OB_REQUIRE(!has_small_limits || terms <= SMALL_TERMS, "an op is too long to fuzz");
  return __real_ob_limit_work(terms);
}

ob_error *__wrap_ob_machine_count_trip(ob_machine *machine) {
  OB_REQUIRE(!has_small_limits || ++trips <= SMALL_TRIPS, "a loop is too long to fuzz");
  return __real_ob_machine_count_trip(machine);
}

int __wrap_posix_spawnp(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const words[],
                        char *const environment[]) {
  bool is_guard = strcmp(program, "/bin/sh") == 0; // it ends a runner's group with us
  bool is_allowed =
      fuzz_allowed_program && (is_guard || strcmp(program, fuzz_allowed_program) == 0);
  if (is_fuzzing && !is_allowed) abort();
  return __real_posix_spawnp(pid, program, actions, attributes, words, environment);
}

void __ubsan_handle_pointer_overflow_abort(void *place, uintptr_t base, uintptr_t result);
__typeof__(__ubsan_handle_pointer_overflow_abort) __wrap___ubsan_handle_pointer_overflow;

// NULL + 0 ends our loops over empty lists, and C2y defines it.
void __wrap___ubsan_handle_pointer_overflow(void *place, uintptr_t base, uintptr_t result) {
  if (base || result) __ubsan_handle_pointer_overflow_abort(place, base, result);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
