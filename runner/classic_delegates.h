// The delegates of a classic library, one for each variant.
#pragma once

#include "classic_abi.h"
#include "driver.h"

typedef struct delegation {
  void *library;
  const char *library_path;

  tflite_delegate *delegate; // may be NULL
  bool is_plain;             // not even the library's default delegate is wanted
  const char *precision;     // a lower one that the delegate may use, or NULL
  const char *absence;       // why it will take nothing, or NULL
  const char *note;
} delegation;

// Both fill in all but the library.
bool create_delegate(const job *task, delegation *plan);
bool create_nnapi(const job *task, delegation *plan);
