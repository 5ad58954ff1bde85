// ONNX Runtime's C interface is one table of functions, to which each release appends.
#pragma once

#include "driver.h"

typedef struct ort_status ort_status; // NULL is success
typedef const char *const *ort_texts;

// Slot, the release 1.N that brought it, result, name and parameters.
#define ORT_FUNCTIONS(X)                                                                           \
  X(1, 1, int, GetErrorCode, const ort_status *)                                                   \
  X(2, 1, const char *, GetErrorMessage, const ort_status *)                                       \
  X(3, 1, ort_status *, CreateEnv, int, const char *, void **)                                     \
  X(6, 1, ort_status *, DisableTelemetryEvents, const void *)                                      \
  X(8, 1, ort_status *, CreateSessionFromArray, const void *, const void *, size_t, const void *,  \
    void **)                                                                                       \
  X(9, 1, ort_status *, Run, void *, const void *, ort_texts, void *const *, size_t, ort_texts,    \
    size_t, void **)                                                                               \
  X(10, 1, ort_status *, CreateSessionOptions, void **)                                            \
  X(14, 1, ort_status *, EnableProfiling, void *, const char *)                                    \
  X(23, 1, ort_status *, SetSessionGraphOptimizationLevel, void *, int)                            \
  X(24, 1, ort_status *, SetIntraOpNumThreads, void *, int)                                        \
  X(49, 1, ort_status *, CreateTensorWithDataAsOrtValue, const void *, const void *, size_t,       \
    const int64_t *, size_t, int, void **)                                                         \
  X(51, 1, ort_status *, GetTensorMutableData, void *, void **)                                    \
  X(60, 1, ort_status *, GetTensorElementType, const void *, int *)                                \
  X(61, 1, ort_status *, GetDimensionsCount, const void *, size_t *)                               \
  X(62, 1, ort_status *, GetDimensions, const void *, int64_t *, size_t)                           \
  X(65, 1, ort_status *, GetTensorTypeAndShape, const void *, void **)                             \
  X(69, 1, ort_status *, CreateCpuMemoryInfo, int, int, void **)                                   \
  X(78, 1, ort_status *, GetAllocatorWithDefaultOptions, void **)                                  \
  X(93, 1, void, ReleaseStatus, ort_status *)                                                      \
  X(95, 1, void, ReleaseSession, void *)                                                           \
  X(96, 1, void, ReleaseValue, void *)                                                             \
  X(99, 1, void, ReleaseTensorTypeAndShapeInfo, void *)                                            \
  X(110, 2, ort_status *, SessionEndProfiling, void *, void *, char **)                            \
  X(125, 4, ort_status *, GetAvailableProviders, char ***, int *)                                  \
  X(130, 5, ort_status *, AddSessionConfigEntry, void *, const char *, const char *)               \
  X(216, 12, ort_status *, AppendExecutionProvider, void *, const char *, ort_texts, ort_texts,    \
    size_t)                                                                                        \
  X(228, 14, ort_status *, RegisterCustomOpsLibrary_V2, void *, const char *)                      \
  X(301, 22, ort_status *, RegisterExecutionProviderLibrary, void *, const char *, const char *)   \
  X(303, 22, ort_status *, GetEpDevices, const void *, const void *const **, size_t *)             \
  X(304, 22, ort_status *, AppendExecutionProvider_V2, void *, void *, const void *const *,        \
    size_t, ort_texts, ort_texts, size_t)                                                          \
  X(312, 22, const char *, EpDevice_EpName, const void *)                                          \
  X(407, 24, ort_status *, Session_GetEpGraphAssignmentInfo, const void *, const void *const **,   \
    size_t *)                                                                                      \
  X(408, 24, ort_status *, EpAssignedSubgraph_GetEpName, const void *, const char **)              \
  X(409, 24, ort_status *, EpAssignedSubgraph_GetNodes, const void *, const void *const **,        \
    size_t *)                                                                                      \
  X(410, 24, ort_status *, EpAssignedNode_GetName, const void *, const char **)                    \
  X(412, 24, ort_status *, EpAssignedNode_GetOperatorType, const void *, const char **)

enum { ORT_OLDEST_RELEASE = 5, ORT_NEWEST_RELEASE = 24 };
enum { ORT_LOG_WARNINGS = 2, ORT_NOT_IMPLEMENTED = 9 };

#define ORT_DECLARE(slot, since, result, name, ...) result (*name)(__VA_ARGS__);

// A function is NULL if the library is older than it.
extern struct ort_library {
  ORT_FUNCTIONS(ORT_DECLARE)
  void *handle, *environment;
  int release;
} ort;

bool ort_open(void *library, const char *path, const char **out_version);

// Sets a function pointer from the table, unless the library is older than `since`.
bool ort_bind(size_t slot, int since, void *out_function);

// Releases a status, and returns its message, or NULL for success.
const char *ort_problem(ort_status *status);

// Turns a status into a failure, as "ONNX Runtime <what>: <message>".
bool ort_check(ort_status *status, failure_kind kind, const char *what);
