// Execution providers. ONNX Runtime has several ways to add one to a session.
#pragma once

#include "ort_abi.h"

#define ORT_CPU_PROVIDER "CPUExecutionProvider"

// Registers the job's plugin=, if it has one. Returns why that failed, or NULL.
const char *ort_register_plugin(const job *task);

// Adds the job's provider, with its options. Returns why it can't, or NULL.
const char *ort_add_provider(const job *task, void *session_options);

bool ort_is_session_key(const char *key);
