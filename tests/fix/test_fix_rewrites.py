"""Every rewrite, wherever it fits: the oracle and a real runtime find the same meaning."""

import subprocess

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import linear_cases as linear
from support.onnx_files import parse, run_ort, save
from support.op_cases import Case, constant, output, pack, random_operand, seeded
from support.program import PROGRAM

DRIVER = PROGRAM.parent / "tests" / "rewrite_driver"
RNG = np.random.default_rng(0)


def rewrite_all(model, folder, *shapes):
    """The models that the oracle accepts, by NAME.WAY. It must refuse the wrong one alone."""
    lines = subprocess.check_output([DRIVER, model, folder, *shapes], text=True).splitlines()
    rows = [line.split("\t") for line in lines]
    refused = {name: (ops, why) for name, ops, why in rows if why}
    assert "more than rounding" in refused.pop("wrong.0")[1]
    assert refused == {}
    return {name: folder / name for name, _, why in rows if not why}


def assert_same(name, expected, actual):
    for index, (old, new) in enumerate(zip(expected, actual, strict=True)):
        assert (old.shape, old.dtype) == (new.shape, new.dtype), (name, index)
        allowed = 1e-5 * np.abs(old).max() if old.dtype.kind == "f" else 0
        allowed += name.startswith("compute-in-float") and old.dtype.kind != "f"  # at a tie
        assert np.abs(old.astype(float) - new).max() <= allowed, (name, index)


def normal(*shape, is_constant=False):
    return random_operand(RNG, shape, "float32", is_constant)


def float_op(op, inputs, *shapes, options=None, **fields):
    return Case(op, inputs, [output(shape, "float32") for shape in shapes], options, fields)


def tflite_cases():
    makers = [linear.conv_2d, linear.depthwise_conv_2d]
    typed = [m for maker in makers for m in linear.typed(maker, [linear.FLOAT, linear.INT8])]
    x, pads = normal(2, 5, 3), constant([[0, 1], [2, 1], [0, 0]])
    image, same = normal(1, 5, 6, 3), (2, 5, 3)
    window = {"strideH": 2, "strideW": 2}
    spread = [constant([1, 9, 12, 4]), normal(4, 3, 3, 3, is_constant=True), image]
    plain = ["SQUARE", "NEG", "ABS", "HARD_SWISH", "RELU6", "RELU_N1_TO_1", "LOG_SOFTMAX"]
    return [
        *seeded(typed, 5),
        *(float_op(op, [x], same) for op in plain),
        float_op(
            "CONV_2D",
            [image, normal(2, 1, 1, 3, is_constant=True), normal(2, is_constant=True)],
            (1, 3, 3, 2),
            options="Conv2DOptions",
            **window,
        ),
        float_op(
            "MAX_POOL_2D",
            [image],
            (1, 3, 3, 3),
            options="Pool2DOptions",
            filterHeight=3,
            filterWidth=3,
            **window,
        ),
        float_op(
            "TRANSPOSE_CONV",
            spread,
            (1, 9, 12, 4),
            options="TransposeConvOptions",
            fusedActivationFunction=3,
            **window,
        ),
        float_op(
            "FULLY_CONNECTED",
            [x, normal(4, 15, is_constant=True)],
            (2, 4),
            options="FullyConnectedOptions",
        ),
        float_op(
            "FULLY_CONNECTED",
            [x, normal(4, 3, is_constant=True)],
            (2, 5, 4),
            options="FullyConnectedOptions",
            keepNumDims=True,
        ),
        float_op("ADD", [x, normal(5, 1, is_constant=True)], same, options="AddOptions"),
        float_op("SQUARED_DIFFERENCE", [normal(3), x], same),
        float_op("ADD_N", [x, x, normal(*same)], same),
        float_op("POW", [x, constant(3, "float32")], same),
        float_op("LEAKY_RELU", [x], same, options="LeakyReluOptions", alpha=1.5),
        float_op("PRELU", [x, normal(5, 3, is_constant=True)], same),
        float_op("SOFTMAX", [x], same, options="SoftmaxOptions", beta=0.5),
        float_op("PAD", [x, pads], (3, 8, 3)),
        *(
            float_op("MIRROR_PAD", [x, pads], (3, 8, 3), options="MirrorPadOptions", mode=mode)
            for mode in (0, 1)
        ),
        float_op(
            "CUMSUM", [x, constant(1)], same, options="CumsumOptions", exclusive=True, reverse=True
        ),
        float_op("SUM", [x, constant([-2])], (2, 3), options="ReducerOptions"),
        float_op("TRANSPOSE", [x, constant([2, 0, 1])], (3, 2, 5)),
        float_op("EXPAND_DIMS", [x, constant(1)], (2, 1, 5, 3)),
        float_op(
            "PACK", [x, normal(*same)], (2, 5, 2, 3), options="PackOptions", valuesCount=2, axis=2
        ),
        float_op("UNPACK", [x], (5, 3), (5, 3), options="UnpackOptions", num=2),
        float_op(
            "SPLIT_V",
            [x, constant([2, 3]), constant(1)],
            (2, 2, 3),
            (2, 3, 3),
            options="SplitVOptions",
            numSplits=2,
        ),
    ]


def run_litert(path, inputs):
    runtime = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    runtime.allocate_tensors()
    for detail in runtime.get_input_details():
        runtime.set_tensor(detail["index"], inputs[detail["name"]])
    runtime.invoke()
    return [runtime.get_tensor(detail["index"]) for detail in runtime.get_output_details()]


def test_tflite(tmp_path):
    model, inputs = pack(tflite_cases(), tmp_path)
    feeds = dict(np.load(inputs))
    expected = run_litert(model, feeds)
    rewritten = rewrite_all(model, tmp_path)
    for name, path in rewritten.items():
        assert_same(name, expected, run_litert(path, feeds))
    assert set(rewritten) >= {
        *("split-weights.0", "explicit-reshape.0", "explicit-stride.0", "explicit-stride.1"),
        *("explicit-pad.1", "explicit-crop.0", "unfuse-activation.0", "unfuse-activation.1"),
        *("explicit-broadcast.0", "explicit-broadcast.1", "raise-rank.0", "rescale.0"),
        *("power-as-products.0", "decompose-rectifier.0", "decompose-arithmetic.0"),
        *("constant-reshape.0", "decompose-pieces.0", "pad-as-concatenation.0"),
        *("decompose-running-sum.0", "decompose-softmax.0"),
        *("power-of-magnitude.0", "compute-in-float.0"),
    }


GRAPH = """g (float[N, 4, 7, 6] x) => (
        float[N, 4, 4, 3] conv, float[N, 4, 4, 3] pool, float[N, 4, 13, 11] spread,
        float[N, 4, 7, 6] norm, uint8[N, 4, 7, 6] bytes, float[N, 4, 7, 6] decoded,
        float[N, 4, 7, 6] local, float[N, 168] flat, float[N, 4, 7, 6] leaky,
        float[N, 1, 7, 6] left, float[N, 3, 7, 6] right) {
    conv = Conv <auto_pad = "SAME_LOWER", strides = [2, 2]> (x, w)
    pool = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]> (x)
    spread = ConvTranspose <pads = [1, 1, 1, 1], strides = [2, 2]> (x, w)
    squares = Pow(x, two)
    mean = ReduceMean <axes = [-1]> (squares)
    shifted = Add(mean, step)
    root = Sqrt(shifted)
    norm = Div(x, root)
    unread = Neg(norm)
    q = QuantizeLinear(x, step, middle)
    bytes = QLinearConv <pads = [1, 1, 1, 1], group = 2> (
        q, step, middle, halves, fine, zero, step, middle)
    dq = DequantizeLinear(q, step, middle)
    dw = DequantizeLinear(whole, fine)
    decoded = Conv <pads = [1, 1, 1, 1]> (dq, dw)
    local = LRN <size = 3, alpha = 0.3> (x)
    flat = Flatten(x)
    leaky = LeakyRelu <alpha = 0.3> (x)
    left, right = SPLIT
}"""


@pytest.mark.parametrize("opset", [11, 17])
def test_onnx_with_a_dynamic_batch(opset, tmp_path):
    split = "Split <axis = 1, split = [1, 3]> (x)" if opset < 13 else "Split <axis = 1> (x, sizes)"
    constants = {
        "w": RNG.normal(size=(4, 4, 3, 3)).astype("float32"),
        "halves": RNG.integers(-63, 64, (4, 2, 3, 3)).astype("int8"),
        "whole": RNG.integers(-128, 128, (4, 4, 3, 3)).astype("int8"),
        "two": np.float32(2),
        "step": np.float32(0.03),
        "fine": np.float32(0.003),
        "middle": np.uint8(120),
        "zero": np.int8(0),
        "sizes": np.array([1, 3]),
    }
    model = save(parse(GRAPH.replace("SPLIT", split), opset=opset, **constants), tmp_path)
    feeds = [RNG.normal(size=(3, 4, 7, 6)).astype("float32")]
    expected = run_ort(model, feeds)
    rewritten = rewrite_all(model, tmp_path)
    for name, path in rewritten.items():
        onnx.checker.check_model(onnx.load_from_string(path.read_bytes()), full_check=True)
        assert_same(name, expected, run_ort(path, feeds))
    assert set(rewritten) >= {
        *("drop-dead-ops.0", "copy-output.0", "copy-output.1", "explicit-zero-point.0"),
        *("unsigned-weights.0", "split-weights.0", "explicit-stride.1", "explicit-pad.0"),
        *("explicit-pad.1", "explicit-crop.0", "rescale.0", "rescale.1", "constant-reshape.0"),
        *("decompose-pieces.0", "decompose-response-norm.0", "fusion-barrier.3"),
        "power-of-magnitude.0",
    }


def test_a_length_that_has_stopped_growing_is_not_taken_for_fixed(tmp_path):
    graph = """g (float[1, N] x) => (float[1, M] sums, float[1, M] squares) {
        start = Slice(x, zero, ten, one)
        sums = CumSum(start, axis)
        squares = Pow(start, two)
    }"""
    lists = {"zero": np.array([0]), "ten": np.array([10]), "one": np.array([1])}
    model = save(parse(graph, axis=np.array(1), two=np.float32(2), **lists), tmp_path)
    feeds = [RNG.normal(size=(1, 6)).astype("float32")]
    rewritten = rewrite_all(model, tmp_path, "x=1x16")
    assert "power-as-products.0" in rewritten
    for name, path in rewritten.items():
        assert_same(name, run_ort(model, feeds), run_ort(path, feeds))
