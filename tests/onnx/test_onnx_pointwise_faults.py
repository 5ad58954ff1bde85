"""Defects of real runtimes in pointwise ops: NumPy confirms each, and each is a `fault`."""

import sys

import numpy as np
import pytest
from support import processor
from support.onnx_cases import Case, Packed, Quantized, constant, judge
from support.program import missing

OPENVINO = "openvino,precision=fp32"


def run_directly(case, folder):
    packed = Packed([case])
    model = str(packed.save(folder)[0])
    sys.modules.setdefault("openvino.tools.ovc", None)  # its import reports an event
    try:
        import openvino
    except ImportError as error:
        missing(str(error))
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return compiled(packed.feeds)[0]


def greater_than_nan():
    a, b = np.float32([np.nan, 1, 2, 0] * 8), np.float32([1, np.nan, 1, 1] * 8)
    return Case("Greater", [a, b]), a > b


def clip_of_dequantised():
    x = np.arange(256, dtype="uint8").reshape(1, 4, 8, 8)
    inputs = [Quantized(0.07, np.uint8(100), x), constant(0.0), constant(1.3)]
    case = Case("Clip", inputs, quantized=Quantized(0.01, np.uint8(0)))
    return case, np.rint(np.clip((x - 100.0) * 0.07, 0, 1.3) / 0.01)


@pytest.mark.parametrize("defect", [greater_than_nan, clip_of_dequantised])
def test_a_defect_of_openvino_is_a_fault(defect, tmp_path):
    case, expected = defect()
    error = np.abs(run_directly(case, tmp_path).astype(float) - expected)
    is_wrong = error.max() >= (1 if expected.dtype == bool else 2)
    # OpenVINO's AVX2 kernel compares NaN rightly.
    assert is_wrong or (defect is greater_than_nan and not processor.HAS_AVX512)
    assert judge([case], OPENVINO, tmp_path)[0]["status"] == ("fault" if is_wrong else "exact")
