// A stand-in for libneuralnetworks.so at Android 10's level. It computes nothing.
//   NNAPI_DRIVER  the name of a device besides nnapi-reference. It takes a model only in fp16
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// NOLINTBEGIN(readability-identifier-naming,misc-unused-parameters): the signatures are Android's
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

static bool allows_fp16;
static uint32_t op_count;

#define IGNORED(name)                                                                              \
  int ANeuralNetworks##name(void) {                                                                \
    return 0;                                                                                      \
  }
#define CREATES(name, ...)                                                                         \
  int ANeuralNetworks##name(__VA_ARGS__ void **out) {                                              \
    *out = &op_count;                                                                              \
    return 0;                                                                                      \
  }

IGNORED(Memory_createFromFd)
IGNORED(Memory_free)
IGNORED(Model_free)
IGNORED(Model_finish)
IGNORED(Model_addOperand)
IGNORED(Model_setOperandValue)
IGNORED(Model_identifyInputsAndOutputs)
IGNORED(Compilation_free)
IGNORED(Compilation_finish)
IGNORED(Execution_free)
IGNORED(Execution_setInputFromMemory)
IGNORED(Execution_setOutputFromMemory)
IGNORED(Execution_compute)
CREATES(Compilation_create, void *model, )
CREATES(Compilation_createForDevices, void *model, void *devices, uint32_t count, )
CREATES(Execution_create, void *compilation, )

int ANeuralNetworksModel_create(void **out_model) {
  op_count = 0;
  *out_model = &op_count;
  return 0;
}

int ANeuralNetworksModel_addOperation(void) {
  op_count++;
  return 0;
}

int ANeuralNetworksModel_relaxComputationFloat32toFloat16(void *model, bool allow) {
  allows_fp16 = allow;
  return 0;
}

int ANeuralNetworksCompilation_setPreference(void *compilation, int32_t preference) {
  fprintf(stderr, "preference %d\n", preference);
  return 0;
}

int ANeuralNetworksModel_getSupportedOperationsForDevices(void *model, void *devices,
                                                          uint32_t count, bool *out_taken) {
  for (uint32_t i = 0; i < op_count; i++) out_taken[i] = allows_fp16;
  return 0;
}

int ANeuralNetworks_getDeviceCount(uint32_t *out_count) {
  *out_count = getenv("NNAPI_DRIVER") ? 2 : 1;
  return 0;
}

int ANeuralNetworks_getDevice(uint32_t index, const char **out_device) {
  *out_device = index ? getenv("NNAPI_DRIVER") : "nnapi-reference";
  return 0;
}

int ANeuralNetworksDevice_getName(const char *device, const char **out_name) {
  *out_name = device;
  return 0;
}

int ANeuralNetworksDevice_getFeatureLevel(const char *device, int64_t *out_level) {
  *out_level = 29;
  return 0;
}
// NOLINTEND(readability-identifier-naming,misc-unused-parameters)
