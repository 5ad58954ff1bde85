// The NNAPI delegate takes nothing, and says nothing, when there is no device. So we look too.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "classic_delegates.h"

static const char reference_device[] = "nnapi-reference";
static const char *const preferences[] = {"low_power", "fast_single_answer", "sustained_speed"};

typedef struct nnapi_options {
  int preference;
  const char *accelerator, *cache_folder, *model_token;
  int disallows_cpu, allows_fp16, max_partitions;
  void *rest[32];
} nnapi_options;

static void look_for_devices(const nnapi_options *options, delegation *plan) {
  void *nnapi = dlopen("libneuralnetworks.so", RTLD_LAZY);
  if (!nnapi) {
    plan->absence = format_line("this device has no NNAPI: %s", dlerror());
    return;
  }
  int (*count_devices)(uint32_t *), (*get_device)(uint32_t, void **);
  int (*get_name)(const void *, const char **);
  const symbol symbols[] = {{"ANeuralNetworks_getDeviceCount", &count_devices},
                            {"ANeuralNetworks_getDevice", &get_device},
                            {"ANeuralNetworksDevice_getName", &get_name}};
  uint32_t count = 0;
  if (bind_symbols(nnapi, symbols, COUNT(symbols)) || count_devices(&count) != 0) {
    plan->note =
        "this NNAPI does not name its devices, so ops that it takes may run on its CPU code";
    return;
  }
  const char *names = "";
  bool has_device = false;
  for (uint32_t i = 0; i < count; i++) {
    void *device;
    const char *name;
    if (get_device(i, &device) != 0 || get_name(device, &name) != 0) continue;
    names = format_line("%s%s%s", names, *names ? ", " : "", name);
    has_device |= options->accelerator ? strcmp(name, options->accelerator) == 0
                                       : strcmp(name, reference_device) != 0;
  }
  if (!has_device)
    plan->absence = format_line("NNAPI has no %s here; its devices are: %s",
                                options->accelerator ? options->accelerator : "accelerator",
                                *names ? names : "none");
  else if (!options->accelerator && !options->disallows_cpu)
    plan->note = format_line("NNAPI's devices are %s; with cpu_fallback=yes, ops that it takes may "
                             "run on its own CPU code",
                             names);
  else
    plan->note = format_line("NNAPI's devices are %s", names);
}

bool create_nnapi(const job *task, delegation *plan) {
  nnapi_options (*default_options)(void);
  tflite_delegate *(*create)(const nnapi_options *options);
  const symbol symbols[] = {{"TfLiteNnapiDelegateOptionsDefault", &default_options},
                            {"TfLiteNnapiDelegateCreate", &create}};
  if (bind_symbols(plan->library, symbols, COUNT(symbols)))
    return fail(FAILURE_MISSING, "%s does not export the NNAPI delegate", plan->library_path) ||
           fail_hint("name a library that has TfLiteNnapiDelegateCreate with lib=");
  nnapi_options options = default_options();
  options.accelerator = job_option(task, "accelerator", NULL);
  options.disallows_cpu = strcmp(job_option(task, "cpu_fallback", "no"), "no") == 0;
  options.allows_fp16 = strcmp(job_option(task, "precision", "fp32"), "fp16") == 0;
  const char *limit = job_option(task, "max_partitions", NULL);
  if (limit) options.max_partitions = (int)strtol(limit, NULL, 10);
  for (size_t i = 0; i < COUNT(preferences); i++)
    if (strcmp(job_option(task, "preference", ""), preferences[i]) == 0)
      options.preference = (int)i;
  plan->precision = options.allows_fp16 ? "fp16" : NULL;

  look_for_devices(&options, plan);
  // With a name that it can't find, the delegate would fail the whole model.
  if (plan->absence && options.accelerator) return true;
  plan->delegate = create(&options);
  return plan->delegate || fail(FAILURE_MISSING, "the NNAPI delegate does not start") ||
         fail_see_log();
}
