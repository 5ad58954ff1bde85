// The classic interface has no call that tells what runs where. A delegate that takes no op gets
// to see each graph's execution plan, and can read it again after the real delegates.
#pragma once

#include "classic_delegates.h"

tflite_delegate *probe_delegate(void); // to be applied before any other
placement probe_placement(const job *task, const delegation *chosen);

// Sets aside the interpreter probed so far, which must stay alive and unallocated. The two
// functions below then serve its kernels to another one, as an op resolver.
void probe_keep_kernels(void);
const tflite_registration *probe_find_builtin(void *unused, int code, int version);
const tflite_registration *probe_find_custom(void *unused, const char *name, int version);
