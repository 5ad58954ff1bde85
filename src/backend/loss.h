// Why a conversation with a runner broke off: its own doing, or someone else's.
#pragma once

#include "backend/job.h"

// Ends the job. `violation` is how the runner broke the protocol, or NULL. `activity` completes the
// message: "while loading the model".
OB_MUST_USE __attribute__((returns_nonnull)) ob_error *
ob_explain_loss(ob_job *job, const char *violation, double timeout, const char *activity);
