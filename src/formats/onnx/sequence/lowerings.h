// What the sequence and transformer tables share.
#pragma once

#include "formats/onnx/lower.h"

// States an option that the file leaves at its default, so that hypotheses can vary it.
void ob_lower_default_real(ob_lowering *lowering, const char *name, double fallback);

void ob_lower_layer_norm(ob_lowering *lowering);
void ob_lower_skip_layer_norm(ob_lowering *lowering);
void ob_lower_skip_rms_norm(ob_lowering *lowering);
void ob_lower_embed_layer_norm(ob_lowering *lowering);
void ob_lower_batch_norm(ob_lowering *lowering);
void ob_lower_instance_norm(ob_lowering *lowering);
void ob_lower_group_norm(ob_lowering *lowering);
void ob_lower_fused_group_norm(ob_lowering *lowering);
void ob_lower_mean_variance_norm(ob_lowering *lowering);
void ob_lower_lp_norm(ob_lowering *lowering);
void ob_lower_lrn(ob_lowering *lowering);
