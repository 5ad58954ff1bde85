// Times a session's runs.
#pragma once

#include "backend/backend.h"
#include "report/survey.h"

// Runs the inputs `warmup` times and then `runs` times, and sets the row's times. They are the
// runner's own, unless it tells none.
OB_MUST_USE ob_error *ob_time_session(ob_session *session, const ob_array *inputs,
                                      size_t output_count, size_t warmup, size_t runs,
                                      ob_survey_row *row);
