// Inputs of every kind (.npy, .npz, .pb, raw, images, folders), their options, and labels.
#include "analysis/quant/labels.h"
#include "parcel.h"

enum { MAX_SAMPLES = 4, MAX_LABELLED = 64, CLASSES = 3 };

static const char *const input_names[] = {"in",     "in.npy", "in.npz",  "in.pb",
                                          "in.bin", "in.png", "in.json", "more.npy"};
static const char *const label_names[] = {"labels", "names"};

static const char **find_paths(fuzz_parcel *parcel, const char *const *names, size_t count,
                               size_t *out_count) {
  const char **paths = OB_NEW(&parcel->arena, const char *, count + 1);
  *out_count = 0;
  for (size_t i = 0; i < count; i++)
    if ((paths[*out_count] = fuzz_parcel_path(parcel, names[i]))) ++*out_count;
  return paths;
}

static void read_samples(fuzz_parcel *parcel, ob_samples *samples) {
  size_t count = ob_samples_count(samples), ports = parcel->model->graphs->input_count;
  ob_array *inputs = OB_NEW(&parcel->arena, ob_array, ports);
  for (size_t i = 0; i < count && i < MAX_SAMPLES; i++) {
    size_t index = i % 2 ? count - i : i;
    ob_samples_label(samples, index, &parcel->arena);
    if (!fuzz_passes(ob_samples_read(samples, index, &parcel->arena, inputs))) return;
    for (size_t port = 0; port < ports; port++) fuzz_touch_array(&inputs[port]);
  }
  for (size_t port = 0; port < ports; port++) ob_samples_describe(samples, port, &parcel->arena);
}

static void read_labels(fuzz_parcel *parcel, const ob_samples *samples) {
  size_t count;
  const char **paths = find_paths(parcel, label_names, OB_COUNT(label_names), &count);
  ob_labels labels = {samples, CLASSES, 1 + (fuzz_parcel_text(parcel, "rows") != NULL)};
  if (count && ob_samples_count(samples) <= MAX_LABELLED)
    fuzz_passes(ob_labels_read(&labels, paths, count, &parcel->arena));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_parcel parcel = fuzz_parcel_open((ob_bytes){data, size});
  fuzz_parcel_write(&parcel);
  const char *shape = fuzz_parcel_text(&parcel, "shape");
  ob_sample_options options = {.shapes = &shape,
                               .shape_count = shape != NULL,
                               .mean = fuzz_parcel_text(&parcel, "mean"),
                               .scale = fuzz_parcel_text(&parcel, "scale"),
                               .channels = fuzz_parcel_text(&parcel, "channels")};
  options.inputs = find_paths(&parcel, input_names, OB_COUNT(input_names), &options.input_count);
  ob_samples *samples;
  fuzz_use_small_limits(true);
  if (fuzz_passes(ob_samples_open(parcel.model, 0, &options, &samples))) {
    read_samples(&parcel, samples);
    read_labels(&parcel, samples);
    ob_samples_close(samples);
  }
  fuzz_parcel_close(&parcel);
  return 0;
}
