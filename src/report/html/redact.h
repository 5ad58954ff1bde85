#pragma once

#include "report/json_value.h"

// A copy of a report without the values of tensors, for --html-no-tensors. The caller releases it.
json_t *ob_report_redacted(const json_t *report);
