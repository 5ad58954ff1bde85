// A diff's record as JSON (docs/report.md).
#pragma once

#include "report/json_value.h"
#include "report/record.h"

// The caller releases these.
json_t *ob_record_json(const ob_record *record);
json_t *ob_finding_json(const ob_finding *finding);
