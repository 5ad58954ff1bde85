// The fields of the protocol's `load` message.
#pragma once

#include "backend/backend.h"
#include "backend/wire.h"

void ob_put_load_request(ob_wire *wire, const ob_backend_spec *spec, const ob_model *model,
                         const ob_session_options *options);
