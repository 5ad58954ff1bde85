// A diff's record as JSON (docs/report.md).
#pragma once

#include "report/json_value.h"
#include "report/record.h"

json_t *ob_record_json(const ob_record *record); // the caller releases it
