// Dumps of every vendor, with their layer lists and mapping files; console logs too.
#include "data/dump.h"
#include "parcel.h"

enum { MAX_SAMPLES = 3 };

static void read_dump(fuzz_parcel *parcel, ob_dump *dump) {
  size_t tensors = parcel->model->graphs->tensor_count, samples = ob_dump_sample_count(dump);
  ob_array *values = OB_NEW(&parcel->arena, ob_array, tensors);
  ob_dump_describe(dump, &parcel->arena);
  for (size_t i = 0; i < samples && i < MAX_SAMPLES; i++) {
    ob_dump_label(dump, i, &parcel->arena);
    if (!fuzz_passes(ob_dump_read(dump, i, &parcel->arena, values))) return;
    for (size_t t = 0; t < tensors; t++) fuzz_touch_array(&values[t]);
  }
  const ob_value_grid *grid;
  for (int32_t t = 0; t < (int32_t)tensors; t++)
    if (ob_dump_has(dump, t)) fuzz_passes(ob_dump_grid(dump, t, &grid));
}

static void try_dump(fuzz_parcel *parcel, const char *path, bool also_diffs) {
  const char *input = fuzz_parcel_path(parcel, "in.npy");
  ob_sample_options given = {&input, input != NULL};
  ob_dump_options options = {fuzz_parcel_path(parcel, "map"), fuzz_parcel_text(parcel, "format")};
  if (input && !fuzz_passes(ob_samples_open(parcel->model, 0, &given, &options.samples))) return;
  ob_dump *dump;
  bool opens = fuzz_passes(ob_dump_open(path, parcel->model, 0, &options, &dump));
  if (opens) {
    read_dump(parcel, dump);
    ob_dump_close(dump);
  }
  ob_samples_close(options.samples);
  if (opens && also_diffs)
    fuzz_diff(parcel->model_path,
              ob_arena_format(&parcel->arena, "dump:%s%s%s", path, options.map ? ",map=" : "",
                              options.map ? options.map : ""),
              "oracle", &given);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char *const names[] = {"dump", "dump.npz", "dump.json", "console"};
  ob_bytes input = {data, size};
  fuzz_parcel parcel = fuzz_parcel_open(input);
  fuzz_parcel_write(&parcel);
  fuzz_use_small_limits(true);
  for (size_t i = 0; i < OB_COUNT(names); i++) {
    const char *path = fuzz_parcel_path(&parcel, names[i]);
    if (path) try_dump(&parcel, path, fuzz_is_chosen(input, 8));
  }
  fuzz_parcel_close(&parcel);
  return 0;
}
