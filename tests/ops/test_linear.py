"""Convolutions, matrix products and pools against the real kernels."""

from dataclasses import replace

import numpy as np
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
from support.op_cases import LITERT, Case, Operand, check, judge, output, seeded
from support.program import RUNTIMES, assert_sound
from support.runners import classic_library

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


def on_thresholds(maker):
    """Accumulators so close to a tie that the last bits of the multiplier decide."""

    def make(rng):
        case = maker(rng)
        while not getattr(case.inputs[-1], "is_constant", False) or case.outputs[0].shape[-1] < 8:
            case = maker(rng)
        x = next(o for o in case.inputs if not o.is_constant)
        bias, result = case.inputs[-1], case.outputs[0]
        x.values[...] = x.zero_point
        result.scale = np.float32(np.max(bias.scale) * rng.uniform(2e6, 4e6))
        result.zero_point = 0
        ties = rng.integers(60, 120, bias.shape) + 0.5
        multipliers = np.float64(x.scale) * np.float64(case.inputs[1].scale) / result.scale
        bias.values[...] = np.round(ties / multipliers) + rng.integers(-6, 7, bias.shape)
        case.fields["fusedActivationFunction"] = 0
        return case

    make.__name__ = f"{maker.__name__} on thresholds"
    return make


def matmul_on_a_threshold(rng):
    """It has no bias, so the scale is fitted to the accumulator."""
    left, right = (
        Operand(rng.integers(100, 128, shape, "int8"), np.float32(rng.uniform(0.01, 0.1)))
        for shape in [(1, 2000), (2000, 1)]
    )
    total = (left.reals() @ right.reals()).item()
    accumulator = total / left.scale / right.scale
    first_rounding = 2 ** np.floor(np.log2(100.5 / accumulator))
    result = output((1, 1), "int8", np.float32(total / (100.5 - first_rounding)))
    return Case("BATCH_MATMUL", [left, right], [result], "BatchMatMulOptions")


def threshold_cases():
    ops = [cases.conv_2d, cases.grouped_conv_2d, cases.depthwise_conv_2d, cases.transpose_conv]
    makers = [maker for op in [*ops, cases.fully_connected] for maker in typed(op, [INT8, UINT8])]
    makers += typed(cases.conv_2d, [INT16_BIAS32]) + typed(cases.fully_connected, [INT16_BIAS32])
    return seeded(map(on_thresholds, makers), count=12) + seeded([matmul_on_a_threshold], 40)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_profiles_form_the_multiplier_as_their_runtimes_do(runtime, tmp_path):
    check(threshold_cases(), runtime, tmp_path)


def test_the_classic_librarys_rules_are_offered(tmp_path):
    ops = [cases.conv_2d, cases.depthwise_conv_2d, cases.transpose_conv, cases.fully_connected]
    makers = [maker for op in ops for maker in typed(op, [INT8, UINT8])]
    chosen = threshold_cases() + seeded(makers + typed(cases.batch_matmul, [INT8]), count=8)
    report = judge(chosen, f"litert:cpu,lib={classic_library()}", tmp_path)
    assert_sound(report)
    fits = [op["target"]["fits"] for op in report["ops"]]
    assert all(fits)
    assert any(all("f32-product" in rule for rule in rules) for rules in fits)
