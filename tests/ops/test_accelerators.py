"""LiteRT's real GPU accelerator and NPU plugin: no alarm on sound kernels, and known defects."""

import numpy as np
import pytest
from support import gpu, processor
from support import linear_cases as linear
from support import reduction_cases as folds
from support.op_cases import (
    Case,
    Operand,
    constant,
    like,
    output,
    output_for,
    pack,
    random_operand,
    seeded,
)
from support.pointwise_cases import makers
from support.program import assert_sound, diff

GPU, GPU_FP32, NPU = "litert:gpu", "litert:gpu,precision=fp32", "litert:npu,device=cpu"
TYPES = ["float32", "int8"]
FORMULAS = {
    "ADD": np.add,
    "MUL": np.multiply,
    "TANH": np.tanh,
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
}


def run(cases, backend, folder):
    if backend == NPU:
        gpu.require_npu()
    model, inputs = pack(cases, folder)
    environment = None if backend == NPU else gpu.environment()
    return diff(model, backend, "--ref", "oracle", "-i", inputs, env=environment)


def pointwise(rng, op, dtype):
    is_binary = op in ("ADD", "MUL")
    inputs = [random_operand(rng, (1, 8, 8, 6), dtype) for _ in range(1 + is_binary)]
    result = output_for(rng, FORMULAS[op](*(x.reals() for x in inputs)), dtype)
    return Case(op, inputs, [result], op.title() + "Options" if is_binary else None)


def convolution(rng, types, side, size, channels, stride=1):
    window = linear.Window([side] * 2, [size] * 2, [stride] * 2, [1, 1], linear.SAME)
    x = random_operand(rng, (1, side, side, channels), types.input)
    weights = linear.random_weights(rng, (64, size, size, channels), types, 0)
    sums = linear.convolve(x.reals(), weights.reals().transpose(1, 2, 3, 0), window)
    operands = (types, x, weights, sums)
    return linear.weighted_case(rng, "CONV_2D", "Conv2DOptions", *operands, **window.fields())


def sweep():
    windowed = [linear.conv_2d, linear.depthwise_conv_2d, linear.average_pool_2d]
    typed = [m for maker in windowed for m in linear.typed(maker, [linear.FLOAT, linear.INT8])]
    long_sums = makers(convolution, [linear.FLOAT, linear.INT8], side=4, size=1, channels=512)
    others = makers(pointwise, FORMULAS, TYPES)
    return seeded([*typed, folds.image_mean, folds.bilinear], 2) + seeded(long_sums + others, 1)


@pytest.mark.parametrize("backend", [GPU, GPU_FP32, NPU])
def test_sound_kernels_raise_no_alarm(backend, tmp_path):
    cases = [case for case in sweep() if case.outputs[0].values.dtype.name in TYPES]
    report = run(cases, backend, tmp_path)
    (processor.assert_sound_but_for_saturation if backend == NPU else assert_sound)(report)
    assert report["target"]["placement"]["delegated"] > len(cases) * 3 // 4
    rules = {op["target"]["rule"] for op in report["ops"]}
    assert ("fp16-arithmetic" in rules) == (backend == GPU)


@pytest.mark.parametrize("backend", [GPU, GPU_FP32])
def test_the_winograd_kernel_raises_no_alarm(backend, tmp_path):
    case = convolution(np.random.default_rng(0), linear.FLOAT, side=32, size=3, channels=64)
    case.inputs[0].values[:, ::2] = case.inputs[0].values[:, 1::8] = 0
    case.inputs[2].values[:] = 0
    report = run([case], backend, tmp_path)
    assert_sound(report)
    # No direct sum errs where the window holds only zeros.
    assert report["ops"][0]["target"]["rule"] == (
        "fp16-arithmetic" if backend == GPU else "winograd"
    )


def test_the_npu_quantises_unsigned_inputs_afresh(tmp_path):
    rng = np.random.default_rng(0)
    x = random_operand(rng, (64, 50), "uint8")
    x.zero_point = 250
    weights = linear.random_weights(rng, (40, 50), linear.UINT8, 0)
    result = output_for(rng, np.maximum(x.reals() @ weights.reals().T, 0) / 2, "uint8")
    case = Case("FULLY_CONNECTED", [x, weights, None], [result], "FullyConnectedOptions")
    report = run([case], NPU, tmp_path)
    assert_sound(report)
    # It does so only on processors with instructions for 8-bit products.
    assert report["ops"][0]["target"]["rule"] in ("dynamic-groups-of-32", "exact", None)


def normal(*shape, is_constant=False):
    rng = np.random.default_rng([is_constant, *shape])
    return random_operand(rng, shape, "float32", is_constant)


def float_op(op, inputs, shape, options=None, **fields):
    return Case(op, inputs, [output(shape, "float32")], options, fields)


def transposed_convolution(rows, **fields):
    shape = (1, rows, 6, 4)
    inputs = [constant(shape), normal(4, 1, 2, 3, is_constant=True), normal(1, 3, 3, 3)]
    return float_op("TRANSPOSE_CONV", inputs, shape, "TransposeConvOptions", strideW=2, **fields)


def dense(x, weights):
    shape = (x.values.size // weights.shape[1], weights.shape[0])
    return float_op("FULLY_CONNECTED", [x, weights], shape, "FullyConnectedOptions")


def running_sum(shape, axis, **fields):
    return float_op("CUMSUM", [normal(*shape), constant(axis)], shape, "CumsumOptions", **fields)


def byte_maximum():
    x = random_operand(np.random.default_rng(1), (1, 3, 40), "int8")
    return Case("REDUCE_MAX", [x, constant([1])], [like(x, (1, 40))], "ReducerOptions")


BYTE_WEIGHTS = constant(np.random.default_rng(0).integers(-127, 128, (8, 8)), "int8", scale=0.01)
WITH_RELU = transposed_convolution(3, strideH=1, fusedActivationFunction=1)

# Each is described in docs/accelerators.md. A cause of None is not yet named.
DEFECTS = {
    "stride of a 1x1 convolution": (
        GPU,
        "window-geometry",
        convolution(np.random.default_rng(0), linear.INT8, 8, 1, 16, stride=2),
    ),
    "dense layer on an image": (
        GPU,
        "partial-sum",
        dense(normal(1, 2, 2, 4), normal(8, 16, is_constant=True)),
    ),
    "dense layer on rows": (GPU, "partial-write", dense(normal(1, 3, 8), BYTE_WEIGHTS)),
    "activation of a transposed convolution": (GPU, "activation", WITH_RELU),
    "activation of a transposed convolution, on the NPU": (NPU, "activation", WITH_RELU),
    "constant with a batch": (
        GPU,
        "broadcast",
        float_op("ADD", [normal(4, 9), normal(4, 9, is_constant=True)], (4, 9), "AddOptions"),
    ),
    "steep leaky ReLU": (
        GPU,
        "op-skipped",
        float_op("LEAKY_RELU", [normal(1, 40)], (1, 40), "LeakyReluOptions", alpha=1.7),
    ),
    "exclusive running sum": (GPU, "attribute", running_sum((1, 2, 5, 3), 2, exclusive=True)),
    "running sum over the last axis": (GPU, "crash", running_sum((1, 2, 5, 3), -1)),
    "padding of a batch": (
        GPU,
        "window-geometry",
        float_op("PAD", [normal(3, 3, 2), constant([[0, 1], [0, 0], [1, 1]])], (4, 3, 4)),
    ),
    "mirror padding with a batch": (
        GPU,
        "layout",
        float_op(
            "MIRROR_PAD",
            [normal(2, 5, 2), constant([[0, 0], [2, 1], [0, 0]])],
            (2, 8, 2),
            "MirrorPadOptions",
        ),
    ),
    "power of a negative number": (
        GPU,
        "non-finite",
        float_op("POW", [normal(1, 40), Operand(np.full((1, 40), 3, "float32"))], (1, 40)),
    ),
    "maximum of bytes, on the NPU": (NPU, None, byte_maximum()),
}


@pytest.mark.parametrize("name", DEFECTS)
def test_known_defects_are_found(name, tmp_path):
    backend, cause, case = DEFECTS[name]
    model, inputs = pack([case], tmp_path)
    assert_sound(diff(model, "litert:ref", "--ref", "oracle", "-i", inputs))
    findings = run([case], backend, tmp_path)["findings"]
    [fault] = [finding for finding in findings if finding["severity"] == "fault"]
    assert fault["op_index"] == 0
    assert cause in (None, fault["cause"]), fault["message"]
