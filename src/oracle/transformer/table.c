#include "oracle/transformer/transformer.h"

enum { TOTAL_LENGTH = 1 << 6 };

const ob_op ob_transformer_ops[] = {
    {"attention", ob_plain_attention, 3, 1, OB_ACCUMULATION_ORDER},
    {"multi_head_attention", ob_multi_head_attention, 1, 1, OB_ACCUMULATION_ORDER},
    {"projected_attention", ob_projected_attention, 2, 1, OB_ACCUMULATION_ORDER},
    {"group_query_attention", ob_group_query_attention, 1, 1, OB_ACCUMULATION_ORDER,
     .shape_inputs = TOTAL_LENGTH},
    {"flex_attention", ob_flex_attention, 3, 1, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE},
    {"linear_attention", ob_linear_attention, 3, 1, OB_ACCUMULATION_ORDER, OB_OP_COMPOSITE},
    {"rotary_embedding", ob_rotary_embedding, 3, 1, OB_ACCUMULATION_ORDER},
    {0},
};
