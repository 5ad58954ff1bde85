// Profiles: the runtimes whose arithmetic the oracle can imitate bit for bit.
#pragma once

#include <stddef.h>

// Bits, for saying who uses a rule. A profile that uses no rule of an op takes its parent's, and
// failing that the op's definition.
enum {
  OB_REF = 1 << 0,         // LiteRT's reference kernels
  OB_CPU = 1 << 1,         // LiteRT's optimised kernels on x86-64
  OB_XNN = 1 << 2,         // XNNPACK on x86-64; parent OB_CPU, which runs what it declines
  OB_TFLM = 1 << 3,        // TensorFlow Lite Micro's portable kernels
  OB_TFLM_SINGLE = 1 << 4, // the same built with TFLITE_SINGLE_ROUNDING; parent OB_TFLM
  OB_ORT = 1 << 5,         // ONNX Runtime's CPU provider on x86-64
  OB_CPU_ARM = 1 << 6,     // LiteRT's optimised kernels on 64-bit Arm; parent OB_CPU
};

typedef struct ob_profile {
  const char *name;
  unsigned bit;
  const struct ob_profile *parent;
  const char *runtime;     // profiles of one runtime can replace each other in a user's program
  const char *description; // "LiteRT's reference kernels"
  const char *selection;   // how a user of that runtime gets it
} ob_profile;

extern const ob_profile ob_profiles[];
extern const size_t ob_profile_count;

const ob_profile *ob_profile_find(const char *name); // NULL if there is none, or `name` is NULL
