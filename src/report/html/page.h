// A command's report as one HTML file that needs nothing else (docs/html.md).
#pragma once

#include "base/memory.h"
#include "report/json_value.h"

// `report` is what --json writes, and `views` what analysis/views has gathered. Neither is changed.
void ob_page_write(const json_t *report, const json_t *views, ob_buffer *page);
