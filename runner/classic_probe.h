// The classic interface has no call that tells what runs where. A delegate that takes no op gets
// to see each graph's execution plan, and can read it again after the real delegates.
#pragma once

#include "classic_abi.h"
#include "driver.h"

tflite_delegate *probe_delegate(void); // to be applied before any other
placement probe_placement(const job *task);
