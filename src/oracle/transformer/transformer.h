// The kernels of this family, for its table.
#pragma once

#include "oracle/kernel.h"

ob_error *ob_plain_attention(ob_call *call);
ob_error *ob_multi_head_attention(ob_call *call);
ob_error *ob_projected_attention(ob_call *call);
ob_error *ob_group_query_attention(ob_call *call);
ob_error *ob_flex_attention(ob_call *call);
ob_error *ob_linear_attention(ob_call *call);
ob_error *ob_rotary_embedding(ob_call *call);
