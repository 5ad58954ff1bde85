#include "oracle/profile.h"

#include <string.h>

#include "base/error.h"

const ob_profile ob_profiles[] = {
    {"ref", OB_REF, NULL, "LiteRT", "LiteRT's reference kernels",
     "kernel_mode=\"reference\", or OpResolverType.BUILTIN_REF"},
    {"cpu", OB_CPU, NULL, "LiteRT", "LiteRT's builtin kernels on x86-64",
     "kernel_mode=\"builtin\", or OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES"},
    {"xnnpack", OB_XNN, &ob_profiles[1], "LiteRT", "XNNPACK on x86-64", "LiteRT's default"},
    {"tflm", OB_TFLM, NULL, "TFLM", "TFLM's default build", "without -DTFLITE_SINGLE_ROUNDING"},
    {"tflm-single", OB_TFLM_SINGLE, &ob_profiles[3], "TFLM", "TFLM's single-rounding build",
     "-DTFLITE_SINGLE_ROUNDING=1"},
    {"ort", OB_ORT, NULL, "ONNX Runtime", "ONNX Runtime's CPU provider on x86-64",
     "ONNX Runtime's default"},
    {"cpu-arm", OB_CPU_ARM, &ob_profiles[1], "LiteRT on Arm",
     "LiteRT's builtin kernels on 64-bit Arm",
     "kernel_mode=\"builtin\", or OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES"},
};
const size_t ob_profile_count = OB_COUNT(ob_profiles);

const ob_profile *ob_profile_find(const char *name) {
  for (size_t i = 0; name && i < ob_profile_count; i++)
    if (strcmp(ob_profiles[i].name, name) == 0) return &ob_profiles[i];
  return NULL;
}
