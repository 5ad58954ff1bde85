"""Movers, reductions and resizing, against real kernels and against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from support import movement_cases as movers
from support import reduction_cases as folds
from support.op_cases import (
    Case,
    Operand,
    check,
    constant,
    judge,
    judge_values,
    pack,
    seeded,
)
from support.program import RUNTIMES, assert_sound, diff
from support.runners import classic_library

GROUPS = {
    "movers": (movers.STATIC_MOVERS, 8),
    "folds": (folds.FOLDS, 30),
    "rounded": (folds.ROUNDED, 30),
}


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("group", GROUPS)
def test_profiles_match_runtimes(group, runtime, tmp_path):
    for case, op in check(seeded(*GROUPS[group]), runtime, tmp_path):
        if case.op != "RESIZE_NEAREST_NEIGHBOR":  # another pixel is any distance away
            assert op["target"]["allowance_used"] <= 1, case.describe()


@pytest.mark.parametrize("runtime", ["litert:ref", "litert:cpu"])
def test_shapes_that_depend_on_the_data(runtime, tmp_path):
    check(seeded(movers.DYNAMIC_MOVERS, 8), runtime, tmp_path)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_large_and_empty_tensors(runtime, tmp_path):
    check(seeded(folds.EXTREMES, 6), runtime, tmp_path)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_nan_and_infinity_raise_no_alarm(runtime, tmp_path):
    cases = [case for case in seeded(folds.NON_FINITE, 12) if runtime in case.runtimes]
    judged = statuses(judge(cases, runtime, tmp_path))
    assert "fault" not in judged
    assert judged.count("unchecked") < len(judged) / 2  # where every output is unspecified


def test_the_single_rounding_profile_is_within_bounds(tmp_path):
    cases = seeded([folds.mean, folds.total, folds.bilinear, folds.quantized_cumsum], 20)
    cases = [case for case in cases if case.outputs[0].scale is not None]
    model, inputs = pack(cases, tmp_path)
    for case, op in zip(cases, diff(model, "oracle:tflm-single", "-i", inputs)["ops"], strict=True):
        assert {"single-rounding", "10-bit-step-up"} & {*op["target"]["fits"]}, case.describe()
        assert op["target"]["allowance_used"] <= 1, case.describe()


def runs_on_classic(case):
    """2.17 crashes on a mean over five axes, and lacks some forms of four other ops."""
    if case.op == "EMBEDDING_LOOKUP":
        return np.size(case.inputs[1].scale) == 1
    if case.op == "MEAN":
        return case.inputs[1].values.size <= 4
    if case.op in ("SUM", "DYNAMIC_UPDATE_SLICE"):
        return case.outputs[0].values.dtype != "int16"
    return "litert:cpu" in case.runtimes and case.op != "SPARSE_TO_DENSE"


@pytest.mark.parametrize("runtime", ["litert:cpu", "litert:xnnpack"])
def test_the_classic_library_is_sound(runtime, tmp_path):
    cases = seeded(movers.STATIC_MOVERS, 3) + seeded(folds.FOLDS + folds.ROUNDED, 12)
    backend = f"{runtime},lib={classic_library()}"
    assert_sound(judge(list(filter(runs_on_classic, cases)), backend, tmp_path))


def test_threads_regroup_the_channels_of_a_mean(tmp_path):
    assert_sound(judge(seeded([folds.image_mean], 30), "litert:cpu", tmp_path, "--threads", 3))


def with_known_values():
    cases = seeded(movers.STATIC_MOVERS + movers.DYNAMIC_MOVERS + folds.FOLDS, 4)
    return [c for c in cases if c.op not in ("MEAN", "SUM") or c.outputs[0].scale is None]


def statuses(report):
    return [op["status"] for op in report["ops"]]


def test_definitions_match_numpy(tmp_path):
    assert_sound(judge_values(with_known_values(), tmp_path))


def test_one_wrong_element_is_a_fault(tmp_path):
    cases = [case for case in with_known_values() if not case.op.startswith("ARG_")]
    for case in cases:
        values = case.outputs[0].values.copy()
        at = np.argmin(np.abs(values.astype(float)))
        values.flat[at] = (
            values.flat[at] * 1.01 + 0.01 if values.dtype.kind == "f" else values.flat[at] ^ True
        )
        case.outputs = [replace(case.outputs[0], values=values), *case.outputs[1:]]
    judged = zip(cases, statuses(judge_values(cases, tmp_path)), strict=True)
    assert [case.describe() for case, status in judged if status != "fault"] == []


def quantized(values, scale=1.0, zero_point=0, dtype="int8"):
    return Operand(np.array(values, dtype), scale, zero_point)


def unequal_parameters():
    makers = [movers.reshape, movers.transpose, movers.slice_of, movers.gather, folds.bilinear]
    cases = [case for case in seeded(makers, 12) if case.outputs[0].values.dtype == "int8"]
    return [folds.with_other_parameters(np.random.default_rng(0), case) for case in cases]


@pytest.mark.parametrize("runtime", ["litert:cpu", "tflm"])
def test_copying_between_unequal_parameters_is_no_alarm(runtime, tmp_path):
    joined = folds.rescaling_concatenation(np.random.default_rng(0), "int16")
    check([*unequal_parameters(), replace(joined, runtimes=RUNTIMES)], runtime, tmp_path)


def test_rescaling_between_unequal_parameters_is_no_alarm(tmp_path):
    x = quantized(range(-60, 60, 3), 0.5, 3)
    rescaled = np.pad(np.round(x.reals() / 1.3), 2) - 7
    cases = [
        Case("PAD", [x, constant([[2, 2]])], [quantized(rescaled + error, 1.3, -7)])
        for error in (0, 1)
    ]
    report = judge_values(cases, tmp_path)
    assert statuses(report) == ["rounding", "fault"]
    assert report["ops"][0]["target"]["rule"] == "on-real-values"


def test_a_skipped_rescale_in_concatenation_is_a_fault(tmp_path):
    parts = [quantized(range(50), scale, 0, "uint8") for scale in (1, 2)]
    copied = quantized([*range(50)] * 2, 1, 0, "uint8")
    case = Case("CONCATENATION", parts, [copied], "ConcatenationOptions")
    assert statuses(judge_values([case], tmp_path)) == ["fault"]


def test_any_of_equal_values_may_be_selected(tmp_path):
    x = Operand(np.float32([1, 7, 7, 3, 7]))

    def arg_max(index):
        y = Operand(np.asarray(index, "int32"))
        return Case("ARG_MAX", [x, constant(0)], [y], "ArgMaxOptions", {"outputType": 2})

    def top_two(*order):
        return Case(
            "TOPK_V2", [x, constant(2)], [Operand(np.float32([7, 7])), Operand(np.int32(order))]
        )

    report = judge_values([arg_max(4), top_two(4, 1)], tmp_path)
    assert statuses(report) == ["rounding"] * 2
    assert {finding["cause"] for finding in report["findings"]} == {"selection-tie"}
    wrong = [arg_max(3), arg_max(5), arg_max(-1), top_two(1, 1), top_two(1, 3)]
    assert statuses(judge_values(wrong, tmp_path)) == ["fault"] * len(wrong)


def resized_row(op, row, values, convention="plain"):
    x = replace(row, values=row.values.reshape(1, 1, -1, 1))
    case = folds.resizing(op, x, (1, len(values)), convention, [])
    return replace(case, outputs=[movers.holding(x, np.reshape(values, (1, 1, -1, 1)))])


def test_nearest_may_differ_only_where_the_position_is_rounded(tmp_path):
    row = Operand(np.float32([10, 20]))
    results = {
        (10, 10, 10, 20, 20, 20): "exact",
        (10, 10, 10, 10, 20, 20): "rounding",  # 3 * (1/3) may fall short of 1
        (10, 10, 20, 20, 20, 20): "fault",
        (10, 10, 10, 20): "fault",  # 2 * (1/2) may not
    }
    cases = [resized_row("RESIZE_NEAREST_NEIGHBOR", row, values) for values in results]
    assert statuses(judge_values(cases, tmp_path)) == list(results.values())


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_another_bilinear_convention_is_a_fault(dtype, tmp_path):
    row = movers.tensor(np.random.default_rng(1), (33,), [dtype])
    at = np.arange(257)
    positions = {
        "plain": at * 33 / 257,
        "corners": at * 32 / 256,
        "centres": (at + 0.5) * 33 / 257 - 0.5,
    }
    cases, expected = [], []
    for declared in positions:
        for used, places in positions.items():
            values = np.interp(places, range(33), row.values)
            values = values if dtype == "float32" else np.round(values)
            cases.append(resized_row("RESIZE_BILINEAR", row, values, declared))
            expected.append(declared != used)
    assert [status == "fault" for status in statuses(judge_values(cases, tmp_path))] == expected


@pytest.mark.parametrize("keep_dims", [False, True])
def test_a_mean_two_steps_off_is_a_fault(keep_dims, tmp_path):
    rng = np.random.default_rng(2)
    x = movers.tensor(rng, (1, 7, 7, 64), ["int8"])
    case = folds.reduction(rng, "MEAN", np.mean, x, [], [1, 2], keep_dims)
    y = case.outputs[0]
    right = np.round(x.reals().mean((1, 2), keepdims=keep_dims) / y.scale) + y.zero_point
    cases = [
        replace(case, outputs=[movers.holding(y, np.clip(right + off, -128, 127))])
        for off in (0, 2)
    ]
    assert [status == "fault" for status in statuses(judge_values(cases, tmp_path))] == [
        False,
        True,
    ]


PIXELS = quantized([[[[1], [2]]]], 1.0, -5)  # real values 6 and 7
# Each case's output holds the right values, worked out by hand.
FLAT_ROWS = quantized(np.repeat([10, 90], 7).reshape(1, 2, 7, 1))
DEFECTS = {
    "a bilinear step runs past the end of a row": (
        "litert:cpu",
        Case(
            "RESIZE_BILINEAR",
            [FLAT_ROWS, constant([1, 196])],
            [quantized(np.full((1, 1, 196, 1), 10))],
            "ResizeBilinearOptions",
        ),
    ),
    "space_to_batch pads with stored 0": (
        "tflm",
        Case(
            "SPACE_TO_BATCH_ND",
            [PIXELS, constant([1, 2]), constant([[0, 0], [1, 1]])],
            [movers.holding(PIXELS, np.reshape([-5, 2, 1, -5], (2, 1, 2, 1)))],
        ),
    ),
    "cumsum starts from the zero point": (
        "tflm",
        Case(
            "CUMSUM",
            [PIXELS, constant(2)],
            [movers.holding(PIXELS, [[[[1], [8]]]])],
            "CumsumOptions",
        ),
    ),
    "a product of one factor is not rescaled": (
        "litert:cpu",
        Case(
            "REDUCE_PROD",
            [PIXELS, constant([3])],
            [quantized([[[15, 17]]], 0.5, 3)],
            "ReducerOptions",
        ),
    ),
    "concatenation drops its activation": (
        "litert:xnnpack,via=python",
        Case(
            "CONCATENATION",
            [Operand(np.float32([1, -2])), Operand(np.float32([3, -4]))],
            [Operand(np.float32([1, 0, 3, 0]))],
            "ConcatenationOptions",
            {"fusedActivationFunction": 1},
        ),
    ),
}


@pytest.mark.parametrize("defect", DEFECTS)
def test_real_defects_are_faults(defect, tmp_path):
    runtime, case = DEFECTS[defect]
    assert statuses(judge_values([case], tmp_path)) == ["exact"]
    assert statuses(judge([case], runtime, tmp_path)) == ["fault"]
