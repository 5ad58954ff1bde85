// From rows to a survey.
#pragma once

#include "report/survey.h"

// A row of which nothing is known yet.
ob_survey_row ob_survey_blank_row(void);

// Groups the rows by device and model, and picks the fastest one without an objection.
ob_survey_table ob_survey_pick(const ob_survey_row *rows, size_t count, ob_arena *arena);
