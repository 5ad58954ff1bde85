// The lowerings of norms.c, for table.c.
#pragma once

#include "formats/onnx/lower.h"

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
