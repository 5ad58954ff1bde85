"""The bounds for fp16 and for Winograd, against kernels written in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from support.linear_cases import VALID
from support.op_cases import Case, Operand, constant, judge_values
from support.program import assert_sound

DEPTHS = [3, 24, 200, 1500]
ROOT_2 = 2**0.5
POINTS = [(1, -1), (1, -1, 2, -2), (1, -1, 0.5, -0.5), (ROOT_2 / 2, -ROOT_2 / 2, ROOT_2, -ROOT_2)]
SIX_OUTPUTS = (1, -1, 2, -2, 0.5, -0.5)


def operands(signs, depth):
    rng = np.random.default_rng(depth)
    x, weights = rng.normal(size=(40, depth)), rng.normal(size=(48, depth)) / depth**0.5
    if signs != "mixed":
        x = np.abs(x)
    if signs in ("positive", "halves", "waves"):
        periods = {"positive": 0.5, "halves": 1, "waves": 4}[signs]
        weights = np.abs(weights) * np.sign(
            np.sin((np.arange(depth) + 0.5) / depth * 2 * np.pi * periods)
        )
    bias = rng.normal(size=48) * (30 if signs == "large bias" else 0.15)
    return x, weights, bias


def one_by_one_in_fp16(x, weights, bias):
    x, weights = x.astype("float16"), weights.astype("float16")
    total = np.tile(bias.astype("float16"), (len(x), 1))
    for k in range(x.shape[1]):
        total += x[:, k, None] * weights[:, k]
    return total


def float_case(op, x, weights, bias, result, options, **fields):
    inputs = [Operand(x.astype("float32")), constant(weights, "float32"), constant(bias, "float32")]
    return Case(op, inputs, [Operand(result.astype("float32"))], options, fields)


def dense(x, weights, bias, result):
    return float_case("FULLY_CONNECTED", x, weights, bias, result, "FullyConnectedOptions")


def statuses(cases, folder):
    return [op["status"] for op in judge_values(cases, folder)["ops"]]


@pytest.mark.parametrize(
    "signs", ["mixed", "rectified", "positive", "halves", "waves", "large bias"]
)
def test_summing_one_by_one_in_fp16_is_rounding(signs, tmp_path):
    sides = [operands(signs, depth) for depth in DEPTHS]
    judged = statuses([dense(*side, one_by_one_in_fp16(*side)) for side in sides], tmp_path)
    assert judged[:-1] == ["rounding"] * (len(DEPTHS) - 1)
    # Two long halves that cancel leave too little of the result to check.
    assert judged[-1] == ("unchecked" if signs == "halves" else "rounding")


@pytest.mark.parametrize("depth", DEPTHS)
def test_small_faults_show_in_fp16(depth, tmp_path):
    x, weights, bias = operands("rectified", depth)
    without_last_term = one_by_one_in_fp16(x[:, :-1], weights[:, :-1], bias)
    without_bias = one_by_one_in_fp16(x, weights, 0 * bias)
    cases = [dense(x, weights, bias, result) for result in (without_last_term, without_bias)]
    assert statuses(cases, tmp_path) == ["fault", "fault"]


def test_a_result_that_is_nearly_all_clamped_is_still_checked(tmp_path):
    x, weights, bias = operands("mixed", 1500)
    result = np.maximum(one_by_one_in_fp16(x, weights, bias - 2.5), 0)
    case = replace(dense(x, weights, bias - 2.5, result), fields={"fusedActivationFunction": 1})
    assert 0 < np.count_nonzero(result) < result.size / 100
    assert_sound(judge_values([case], tmp_path))


def transforms(points):
    """Toom-Cook's matrices for these points, zero and infinity."""
    points = np.array([0, *points], float)
    size = len(points) + 1

    def evaluation(width):
        return np.vstack([np.vander(points, width, increasing=True), np.eye(width)[-1]])

    norms = np.array([np.prod(p - points[points != p]) for p in points] + [1])[:, None]
    return evaluation(size - 2).T, evaluation(3) / norms, np.linalg.inv(evaluation(size)).T * norms


def winograd(x, weights, points, dtype):
    """Every step is rounded to `dtype`. `x` is one image whose outputs fill whole tiles."""

    def along_both_axes(matrix, tile):
        for _ in range(2):
            terms = [
                np.multiply.outer(column, row)
                for column, row in zip(matrix.T.astype(dtype), tile, strict=True)
            ]
            tile = sum(terms).swapaxes(0, 1)
        return tile

    to_outputs, to_filter, to_tile = transforms(points)
    step, size = to_outputs.shape
    filters = np.einsum("ai,bj,oijc->abco", to_filter, to_filter, weights).astype(dtype)
    result = np.zeros((len(x) - 2, len(x) - 2, len(weights)))
    for top, left in step * np.array(list(np.ndindex(len(result) // step, len(result) // step))):
        tile = along_both_axes(to_tile, x[top : top + size, left : left + size].astype(dtype))
        total = sum(tile[:, :, c, None] * filters[:, :, c] for c in range(x.shape[-1]))
        result[top : top + step, left : left + step] = along_both_axes(to_outputs, total)
    return result


def winograd_case(image, channels, points, dtype, loses_bias=False):
    rng = np.random.default_rng([channels, *np.abs(np.multiply(points, 10)).astype(int)])
    x = rng.normal(size=(26, 26, channels))
    x = {
        "noise": x,
        "smooth": 3 + x / 10,
        "spikes": x * (rng.random((26, 26, 1)) < 0.04),
    }[image].astype("float32")
    weights = (rng.normal(size=(16, 3, 3, channels)) / (9 * channels) ** 0.5).astype("float32")
    bias = rng.normal(0, 0.15, 16) if loses_bias else np.zeros(16)
    result = winograd(x, weights, points, dtype)
    fields = {"padding": VALID, "strideH": 1, "strideW": 1}
    return float_case("CONV_2D", x[None], weights, bias, result[None], "Conv2DOptions", **fields)


@pytest.mark.parametrize("image", ["noise", "smooth", "spikes"])
@pytest.mark.parametrize(
    ("dtype", "channels"), [("float32", 1), ("float32", 40), ("float16", 16), ("float16", 128)]
)
def test_winograd_is_rounding(image, dtype, channels, tmp_path):
    tilings = [*POINTS, SIX_OUTPUTS] if dtype == "float32" else POINTS
    report = judge_values([winograd_case(image, channels, p, dtype) for p in tilings], tmp_path)
    assert_sound(report)
    if (image, dtype) == ("spikes", "float32"):
        assert report["ops"][1]["target"]["rule"] == "winograd"


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_winograd_excuses_no_fault(dtype, tmp_path):
    cases = [winograd_case("noise", 64, points, dtype, loses_bias=True) for points in POINTS]
    assert set(statuses(cases, tmp_path)) == {"fault"}


def test_depthwise_winograd_is_rounding(tmp_path):
    case = winograd_case("spikes", 1, POINTS[1], "float32")
    x, weights, _ = case.inputs
    x.values, weights.values = x.values.repeat(16, -1), weights.values.transpose(3, 1, 2, 0)
    case = replace(case, op="DEPTHWISE_CONV_2D", options="DepthwiseConv2DOptions")
    report = judge_values([case], tmp_path)
    assert_sound(report)
    assert report["ops"][0]["target"]["rule"] == "winograd"


def test_coarse_values_do_not_pass_for_a_short_format(tmp_path):
    x, weights, bias = operands("halves", 1500)
    exact = x @ weights.T + bias
    # Beside float results, so that the dump is not one that a vendor's tool quantised.
    results = [np.round(8 * exact) / 8, exact, exact]
    found = statuses([dense(x, weights, bias, result) for result in results], tmp_path)
    assert [status == "fault" for status in found] == [True, False, False]


def test_whole_numbers_do_not_pass_for_a_short_format(tmp_path):
    x = Operand(np.arange(200, 255, dtype="float32"))
    skipped = Case("ADD", [x, constant([1], "float32")], [x], "AddOptions")
    assert statuses([skipped], tmp_path) == ["fault"]
