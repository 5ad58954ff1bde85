// A stand-in for the classic GPU delegate, linked with negating_delegate.c. It prints its options.
#include <stdint.h>
#include <stdio.h>

typedef struct gpu_options {
  int32_t allows_precision_loss, usage, priorities[3];
  int64_t flags;
  int32_t max_partitions;
  const char *cache_folder, *model_token;
} gpu_options;

// NOLINTBEGIN(readability-identifier-naming): the names are TensorFlow Lite's
void *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                    void (*report_error)(const char *));
gpu_options TfLiteGpuDelegateOptionsV2Default(void);
void *TfLiteGpuDelegateV2Create(const gpu_options *options);

gpu_options TfLiteGpuDelegateOptionsV2Default(void) {
  return (gpu_options){-1, 0, {1, 0, 0}, 1, 1};
}

void *TfLiteGpuDelegateV2Create(const gpu_options *options) {
  fprintf(stderr, "loss %d, priority %d, flags %d\n", options->allows_precision_loss,
          options->priorities[0], (int)options->flags);
  return tflite_plugin_create_delegate(NULL, NULL, 0, NULL);
}
// NOLINTEND(readability-identifier-naming)
