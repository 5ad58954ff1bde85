// The structs through which TensorFlow Lite talks to delegates. It only ever appends to them, so
// those that it allocates are declared up to the last field that we use.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct tflite_context tflite_context;
typedef struct tflite_delegate tflite_delegate;

typedef struct tflite_integers {
  int size;
  int data[];
} tflite_integers;

typedef struct tflite_node {
  tflite_integers *inputs, *outputs, *intermediates, *temporaries;
  void *user_data;
  void *builtin_data; // a tflite_partition, if the node is a delegate's
  const void *custom_data;
  int custom_data_size;
  tflite_delegate *delegate;
} tflite_node;

typedef struct tflite_partition {
  tflite_delegate *delegate;
  tflite_integers *replaced_nodes;
} tflite_partition;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the layout is the library's
typedef struct tflite_registration {
  void *(*init)(tflite_context *context, const char *buffer, size_t size);
  void (*free)(tflite_context *context, void *data);
  int (*prepare)(tflite_context *context, tflite_node *node);
  int (*invoke)(tflite_context *context, tflite_node *node);
  void *profiling_string;
  int32_t builtin_code;
  const char *custom_name;
  int version;
  void *external, *async_kernel;
  uint64_t inplace_operator;
} tflite_registration;

struct tflite_context {
  size_t tensor_count;
  int (*get_plan)(tflite_context *context, tflite_integers **out_plan);
  void *tensors, *implementation, *resize_tensor, *report_error, *add_tensors;
  int (*get_node)(tflite_context *context, int index, tflite_node **out_node,
                  tflite_registration **out_registration);
  int (*replace_nodes)(tflite_context *context, tflite_registration registration,
                       const tflite_integers *nodes, tflite_delegate *delegate);
};

enum { TFLITE_DELEGATE_ALLOWS_DYNAMIC_TENSORS = 1 };

struct tflite_delegate {
  void *data;
  int (*prepare)(tflite_context *context, tflite_delegate *delegate);
  void *buffer_functions[3];
  int64_t flags;
  void *reserved[8];
};
