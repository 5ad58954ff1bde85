// Opens libLiteRt.so, and compiles a model for the hardware that the variant names.
#pragma once

#include "compiled_model_abi.h"
#include "driver.h"

#define LITERT_DECLARE(result, name, ...) result (*name)(__VA_ARGS__);

extern struct litert_functions { LITERT_FUNCTIONS(LITERT_DECLARE) } litert;

typedef struct litert_build {
  void *environment, *model, *compiled;
  bool is_accelerated;     // more than the CPU was asked for
  bool wants_host_buffers; // rather than the kind that the compiled model asks for
} litert_build;

bool litert_open(void *library, const char *path, const char **out_version);
bool litert_compile(const job *task, litert_build *out_build, placement *out_placement);

// Turns a status other than success into a refusal of the model.
bool litert_accepted(int status);
