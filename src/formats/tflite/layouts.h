// What each slot of the schema's tables holds, for the code that moves or copies them.
#pragma once

#include "formats/tflite/flat_writer.h"

extern const ob_flat_layout ob_tflite_model_layout, ob_tflite_graph_layout, ob_tflite_tensor_layout,
    ob_tflite_signature_layout;
