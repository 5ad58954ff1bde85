"""Wrong results of ONNX's linear ops are caught: made-up ones, and those of real runtimes."""

import numpy as np
import pytest
from support.onnx_cases import Case, Packed, Quantized, constant, judge, judge_values
from support.onnx_files import onnxruntime
from support.onnx_linear_cases import OPENVINO, cases_of
from test_onnx_linear import FLOATS, INTEGERS, POOLS, half_floats
from test_onnx_linear_rare import MAKERS


def results_of(case):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    packed = Packed([case])
    session = onnxruntime.InferenceSession(packed.model.SerializeToString(), options)
    return session.run(None, packed.feeds)


def spoiled(results):
    """The largest value of the last result is off by 4 steps, or by an eighth."""
    last = results[-1].copy()
    flat = last.reshape(-1)
    at = np.argmax(np.abs(flat))
    flat[at] = flat[at] * 1.125 if last.dtype.kind == "f" else flat[at] ^ 4
    return [*results[:-1], last]


def test_one_wrong_value_is_a_fault(tmp_path):
    makers = [maker for maker in FLOATS + POOLS + INTEGERS + MAKERS if maker is not half_floats]
    cases = cases_of(makers, count=1)
    records = judge_values(cases, [spoiled(results_of(case)) for case in cases], tmp_path)
    missed = {op["op"]: op["status"] for op in records if op["status"] != "fault"}
    # A dump may come from fp16, in which a saturated activation shows nothing.
    assert missed in ({}, {"FusedGemm": "unchecked"})


def test_any_of_equal_maxima_may_be_named(tmp_path):
    image = np.array([[[1, 5, 5, 2, 7, 3]]], "float32")
    cases = [Case("MaxPool", [image], {"kernel_shape": [3], "strides": [3]}, 2) for _ in range(3)]
    maxima = np.array([[[5, 7]]], "float32")
    values = [[maxima, np.array([[[index, 4]]])] for index in (1, 2, 0)]
    statuses = [op["status"] for op in judge_values(cases, values, tmp_path)]
    assert statuses == ["exact", "rounding", "fault"]


def ramp(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype="float32").reshape(shape)


def short_spectrum():
    spectrum = ramp(1, 3, 2)
    inputs = [spectrum, constant(8), constant(1)]
    right = np.fft.irfft(spectrum[..., 0] + 1j * spectrum[..., 1], 8)[..., None]
    return Case("DFT", inputs, {"inverse": 1, "onesided": 1}), right.astype("float32")


def one_column_in_three_axes():
    right = np.zeros((1, 1, 2, 2, 3), "float32")
    right[0, 0, :, :1, ::2] = ramp(2, 1, 2)
    inputs = [ramp(1, 4, 1), constant([2, 2, 3]), constant([2, 1, 2])]
    return Case("Col2Im", inputs, {"strides": [1, 3, 2], "dilations": [1, 1, 2]}), right


def window_past_the_end():
    attributes = {"kernel_shape": [1], "strides": [4], "ceil_mode": 1}
    return Case("MaxPool", [ramp(1, 1, 7)], attributes, opset=22), ramp(1, 1, 7)[..., ::4]


def overhanging_average():
    attributes = {"kernel_shape": [3], "strides": [3], "pads": [1, 0], "ceil_mode": 1}
    case = Case("AveragePool", [ramp(1, 1, 7)], {**attributes, "count_include_pad": 1})
    return case, np.array([[[3 / 3, 12 / 3, 13 / 2]]], "float32")


def cropped_transposed_conv():
    attributes = {"strides": [2], "auto_pad": "SAME_UPPER", "output_shape": [5]}
    case = Case("ConvTranspose", [ramp(1, 1, 3), constant([[[1.0, 10.0]]])], attributes)
    return case, np.outer([1, 2, 3], [1, 10]).reshape(1, 1, 6)[..., :5].astype("float32")


def padded_quantised_average():
    stored = (ramp(1, 2, 2, 2) * 4 - 40).astype("int8")
    attributes = {"kernel_shape": [1, 2], "pads": [0, 1, 0, 0], "count_include_pad": 1}
    image, result = Quantized(0.5, np.int8(-40), stored), Quantized(0.25, np.int8(0))
    padded = np.pad(stored + 40, [(0, 0)] * 3 + [(1, 0)])
    right = (padded[..., 1:] + padded[..., :-1]).astype("int8")
    return Case("AveragePool", [image], attributes, quantized=result), right


DEFECTS = {
    "ort,opt=none": [short_spectrum, one_column_in_three_axes],
    OPENVINO: [
        window_past_the_end,
        overhanging_average,
        cropped_transposed_conv,
        padded_quantised_average,
    ],
}


@pytest.mark.parametrize("backend", DEFECTS)
def test_defects_of_real_runtimes(backend, tmp_path):
    cases, right = zip(*(maker() for maker in DEFECTS[backend]), strict=True)
    by_numpy = judge_values(cases, [[values] for values in right], tmp_path)
    assert {op["status"] for op in by_numpy} <= {"exact", "rounding"}
    assert [op["status"] for op in judge(cases, backend, tmp_path)] == ["fault"] * len(cases)
