// The part of LiteRT's CompiledModel interface (LiteRt*) that the runner uses. Handles are opaque,
// and every function that returns an int returns a status, where 0 is success.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct litert_layout {
  unsigned rank : 7;
  unsigned has_strides : 1;
  int32_t dims[8];
  uint32_t strides[8];
} litert_layout;

typedef struct litert_tensor_type {
  int element_type;
  litert_layout layout;
} litert_tensor_type;

typedef struct litert_environment_option {
  int tag;
  struct {
    int type;
    union {
      const char *text;
      int64_t integer;
    };
  } value;
} litert_environment_option;

enum {
  LITERT_OPTION_COMPILER_FOLDER = 0,
  LITERT_OPTION_DISPATCH_FOLDER = 1,
  LITERT_OPTION_LIBRARY_FOLDER = 22,
  LITERT_OPTION_ACCELERATORS = 24,
};
enum { LITERT_VALUE_INTEGER = 2, LITERT_VALUE_TEXT = 8 };
enum { LITERT_CPU = 1, LITERT_GPU = 2, LITERT_NPU = 4 };
enum { LITERT_HOST_MEMORY = 1 };
enum { LITERT_LOCK_READ, LITERT_LOCK_WRITE };

#define LITERT_FUNCTIONS(X)                                                                        \
  X(int, GetRuntimeAbiVersion, const char **)                                                      \
  X(int, CreateEnvironment, int, const litert_environment_option *, void **)                       \
  X(void, EnvironmentHasGpuEnvironment, void *, bool *)                                            \
  X(int, CreateModelFromBuffer, void *, const void *, size_t, void **)                             \
  X(int, CreateOptions, void **)                                                                   \
  X(int, SetOptionsHardwareAccelerators, void *, int)                                              \
  X(int, CreateOpaqueOptions, const char *, void *, void (*)(void *), void **)                     \
  X(int, AddOpaqueOptions, void *, void *)                                                         \
  X(int, CreateCompiledModel, void *, void *, void *, void **)                                     \
  X(int, GetNumModelSignatures, void *, size_t *)                                                  \
  X(int, GetModelSignature, void *, size_t, void **)                                               \
  X(int, GetSignatureKey, void *, const char **)                                                   \
  X(int, GetNumSignatureInputs, void *, size_t *)                                                  \
  X(int, GetNumSignatureOutputs, void *, size_t *)                                                 \
  X(int, GetSignatureInputName, void *, size_t, const char **)                                     \
  X(int, GetSignatureOutputName, void *, size_t, const char **)                                    \
  X(int, GetCompiledModelInputTensorLayout, void *, size_t, size_t, litert_layout *)               \
  X(int, GetCompiledModelOutputTensorLayouts, void *, size_t, size_t, litert_layout *, bool)       \
  X(int, CompiledModelResizeInputTensorNonStrict, void *, size_t, size_t, const int32_t *, size_t) \
  X(int, GetCompiledModelInputBufferRequirements, void *, size_t, size_t, void **)                 \
  X(int, GetCompiledModelOutputBufferRequirements, void *, size_t, size_t, void **)                \
  X(int, CreateManagedTensorBufferFromRequirements, void *, const litert_tensor_type *, void *,    \
    void **)                                                                                       \
  X(int, CreateManagedTensorBuffer, void *, int, const litert_tensor_type *, size_t, void **)      \
  X(void, DestroyTensorBuffer, void *)                                                             \
  X(int, LockTensorBuffer, void *, void **, int)                                                   \
  X(int, UnlockTensorBuffer, void *)                                                               \
  X(int, RunCompiledModel, void *, size_t, size_t, void **, size_t, void **)                       \
  X(int, CompiledModelGetDelegationMetrics, void *, void **)                                       \
  X(int, GetDelegationMetricsTotalNodeCount, void *, int32_t *)                                    \
  X(int, GetNumDelegationMetricsAccelerators, void *, size_t *)                                    \
  X(int, GetDelegationMetricsAccelerator, void *, size_t, void **)                                 \
  X(int, GetAcceleratorDelegationMetricsHardwareType, void *, int *)                               \
  X(int, GetAcceleratorDelegationMetricsDelegatedNodeCount, void *, int32_t *)                     \
  X(int, GetAcceleratorDelegationMetricsPartitionCount, void *, int32_t *)
