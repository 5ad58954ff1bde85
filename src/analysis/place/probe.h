// Asks a backend about single nodes, with cut models that hold one node of each kind.
#pragma once

#include "analysis/place/inquest.h"

// Probes the suspects first, and others only while the beliefs don't give the backend's counts.
// `inputs` is one sample, for the shapes of the inner tensors.
void ob_probe(ob_inquest *inquest, const ob_live_options *options,
              const ob_session_options *session, const ob_array *inputs);
