// What ONNX Runtime runs where.
#pragma once

#include "ort_abi.h"

// Makes a session record the two things below.
void ort_ask_for_placement(void *session_options);

// The providers' shares, after the basic optimisations. Releases before 1.24 don't tell.
void ort_read_placement(const void *session, placement *out_placement);

// The kernels after all fusions show only in a profile, which ends with the first run.
void ort_hold_profile(void); // before the scratch folder goes
void ort_read_kernels(void *session, step_list *out_kernels);
