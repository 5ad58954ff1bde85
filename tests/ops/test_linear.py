"""Convolutions, matrix products and pools against the real kernels."""

from dataclasses import replace

import pytest
from support import linear_cases as cases
from support.linear_cases import (
    FLOAT,
    INT4,
    INT8,
    INT16,
    INT16_BIAS32,
    INT16_WEIGHTS,
    UINT8,
    typed,
)
from support.op_cases import LITERT, check, seeded
from support.program import RUNTIMES

COMMON = [FLOAT, INT8, UINT8, INT16]

FAMILIES = {
    "convolutions": [
        *typed(cases.conv_2d, [*COMMON, INT16_BIAS32, INT4]),
        *typed(cases.grouped_conv_2d, [*COMMON, INT16_BIAS32]),
        *typed(cases.depthwise_conv_2d, [*COMMON, INT4]),
        *typed(cases.conv_3d, [FLOAT]),
    ],
    "transposed": [
        *typed(cases.transpose_conv, [*COMMON, replace(INT16_BIAS32, runtimes=LITERT)]),
        *typed(cases.conv_3d_transpose, [FLOAT]),
    ],
    "matrices": [
        *typed(cases.fully_connected, [*COMMON, INT16_BIAS32, INT16_WEIGHTS, INT4]),
        *typed(cases.batch_matmul, [FLOAT, INT8, INT16, INT16_WEIGHTS]),
    ],
    "pools": [
        *typed(cases.average_pool_2d, COMMON),
        *typed(cases.max_pool_2d, COMMON),
        *typed(cases.l2_pool_2d, [FLOAT]),
    ],
}


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("family", FAMILIES)
def test_profiles_match_their_runtimes(family, runtime, tmp_path):
    check(seeded(FAMILIES[family], count=15), runtime, tmp_path)
