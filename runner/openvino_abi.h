// The part of OpenVINO's C interface that we use. Functions return 0 for success.
#pragma once

#include "driver.h"

typedef struct ov_shape {
  int64_t rank, *dims;
} ov_shape;

typedef struct ov_range {
  int64_t min, max; // -1 is no limit
} ov_range;

typedef struct ov_partial_shape {
  ov_range rank, *dims;
} ov_partial_shape;

typedef struct ov_version {
  const char *build, *description;
} ov_version;

typedef struct ov_devices {
  char **names;
  size_t count;
} ov_devices;

typedef struct ov_profile {
  struct ov_kernel {
    int status;
    int64_t real_time, cpu_time;
    const char *name, *implementation, *op;
  } * kernels;
  size_t count;
} ov_profile;

#define OV_FUNCTIONS(X)                                                                            \
  X(int, get_openvino_version, ov_version *)                                                       \
  X(const char *, get_last_err_msg, void)                                                          \
  X(int, core_create, void **)                                                                     \
  X(int, core_get_available_devices, const void *, ov_devices *)                                   \
  X(int, core_get_property, const void *, const char *, const char *, char **)                     \
  X(int, core_read_model, const void *, const char *, const char *, void **)                       \
  X(int, core_read_model_from_memory_buffer, const void *, const void *, size_t, const void *,     \
    void **)                                                                                       \
  X(int, core_compile_model, const void *, const void *, const char *, size_t, void **, ...)       \
  X(int, model_inputs_size, const void *, size_t *)                                                \
  X(int, model_outputs_size, const void *, size_t *)                                               \
  X(int, model_const_input_by_index, const void *, size_t, void **)                                \
  X(int, model_const_input_by_name, const void *, const char *, void **)                           \
  X(int, model_const_output_by_name, const void *, const char *, void **)                          \
  X(int, model_reshape_by_port_indexes, const void *, const size_t *, const ov_partial_shape *,    \
    size_t)                                                                                        \
  X(int, port_get_any_name, const void *, char **)                                                 \
  X(int, port_get_partial_shape, const void *, ov_partial_shape *)                                 \
  X(int, compiled_model_get_property, const void *, const char *, char **)                         \
  X(int, compiled_model_create_infer_request, const void *, void **)                               \
  X(int, infer_request_set_input_tensor_by_index, void *, size_t, const void *)                    \
  X(int, infer_request_get_output_tensor_by_index, const void *, size_t, void **)                  \
  X(int, infer_request_get_tensor, const void *, const char *, void **)                            \
  X(int, infer_request_infer, void *)                                                              \
  X(int, infer_request_get_profiling_info, const void *, ov_profile *)                             \
  X(int, tensor_create, int, ov_shape, void **)                                                    \
  X(int, tensor_get_element_type, const void *, int *)                                             \
  X(int, tensor_get_shape, const void *, ov_shape *)                                               \
  X(int, tensor_get_size, const void *, size_t *)                                                  \
  X(int, tensor_get_byte_size, const void *, size_t *)                                             \
  X(int, tensor_data, const void *, void **)                                                       \
  X(int, shape_free, ov_shape *)                                                                   \
  X(void, partial_shape_free, ov_partial_shape *)                                                  \
  X(void, tensor_free, void *)                                                                     \
  X(void, infer_request_free, void *)                                                              \
  X(void, compiled_model_free, void *)                                                             \
  X(void, output_const_port_free, void *)

#define OV_DECLARE(result, name, ...) result (*name)(__VA_ARGS__);

extern struct ov_library {
  OV_FUNCTIONS(OV_DECLARE)
  void *core;
} ov;

bool ov_open(void *library, const char *path, const char **out_version);

int ov_type_code(const element_type *type);
const element_type *ov_find_type(int code); // NULL if we have no such type

// The message of the call that has just failed, without its trail of source files.
const char *ov_problem(void);

// Turns a status into a failure, as "OpenVINO <what>: <message>".
bool ov_check(int status, failure_kind kind, const char *what);
