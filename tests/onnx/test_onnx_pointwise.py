"""The oracle's elementwise ops and softmax, against ONNX Runtime and OpenVINO."""

import numpy as np
import pytest
from support.onnx_cases import ORT, Case, check, constant
from support.op_cases import pick, random_shape, random_values, seeded
from support.pointwise_cases import FULL_PRECISION, broadcasting_shapes, makers

BOTH = ("ort", "openvino")
SHAPE = (3, 67)
ANYWHERE = [
    *["Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Reciprocal", "Exp", "Erf", "Sin", "Cos"],
    *["Tan", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Relu", "Sigmoid", "HardSwish", "Softplus"],
    *["Softsign", "Mish"],
]
DOMAINS = {
    "Sqrt": np.abs,
    "Log": np.abs,
    "Asin": np.tanh,
    "Acos": np.tanh,
    "Atanh": np.sin,
    "Acosh": lambda x: 1 + np.abs(x),
}
OPTIONS = {
    "LeakyRelu": ["alpha"],
    "Elu": ["alpha"],
    "Celu": ["alpha"],
    "Selu": ["alpha", "gamma"],
    "HardSigmoid": ["alpha", "beta"],
    "ThresholdedRelu": ["alpha"],
    "Shrink": ["lambd", "bias"],
    "com.microsoft:QuickGelu": ["alpha"],
}
COMPARISONS = ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]


def floats(rng, shape=SHAPE, dtype="float32"):
    """From a thousandth to about ten."""
    return np.asarray(rng.normal(0, 3, shape) * rng.choice([1e-3, 0.1, 1, 1], shape), dtype)


def integers(rng, shape, dtype, runtimes):
    """Over the whole range for ORT alone: OpenVINO computes integers in float32."""
    limits = np.iinfo(dtype)
    low, high = (limits.min, limits.max) if runtimes == ORT else (max(limits.min, -1000), 1000)
    return np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))


def unary(rng, op, dtype, runtimes=BOTH):
    x = DOMAINS.get(op, np.asarray)(floats(rng, dtype=dtype))
    options = {name: pick(rng, [None, rng.uniform(0.1, 2)]) for name in OPTIONS.get(op, [])}
    return Case(op, [x], options, runtimes=runtimes, output_types=[dtype])


def gelu(rng, op, dtype):
    x, bias = floats(rng), constant(floats(rng, SHAPE[-1:]))
    if op == "Gelu":
        return Case(op, [x], {"approximate": pick(rng, [None, "none", "tanh"])})
    has_bias = op.endswith("BiasGelu") or (op.endswith("FastGelu") and rng.integers(2))
    return Case(op, [x, bias] if has_bias else [x], runtimes=ORT, output_types=[dtype])


def binary(rng, op, dtype, runtimes=BOTH):
    shapes = broadcasting_shapes(rng, 2)
    if op == "PRelu":
        shapes = [SHAPE, pick(rng, [SHAPE[-1:], (SHAPE[0], 1), (1,)])]
    if np.dtype(dtype).kind == "f":
        a, b = (floats(rng, shape, dtype) for shape in shapes)
        options = {"fmod": 1} if op == "Mod" else {}
        return Case(op, [np.abs(a) if op == "Pow" else a, b], options, runtimes=runtimes)
    if dtype == "bool":
        return Case(op, [random_values(rng, shape, dtype) for shape in shapes])
    a, b = (integers(rng, shape, dtype, runtimes) for shape in shapes)
    options = {}
    if op in ("Div", "Mod"):
        b = np.asarray(b // 16 * 2 + 3, dtype) | 3
    if op == "BitShift":
        b = np.asarray(b % (8 * b.itemsize))
        options = {"direction": pick(rng, ["LEFT", "RIGHT"])}
    return Case(op, [a, np.asarray(b)], options, runtimes=runtimes)


def remainder(rng):
    a, b = rng.integers(-99, 99, SHAPE, "int32"), rng.choice([-7, -1, 3, 10], SHAPE).astype("int32")
    return Case("Mod", [a, b], {"fmod": pick(rng, [None, 0, 1])})


def mixed_power(rng):
    base = pick(rng, ["float32", "int32", "int64"])
    exponent = pick(rng, ["int32", "int64"] if base == "float32" else ["float32", "int64"])
    a = rng.choice([-5, -1, 1, 2, 7], SHAPE).astype(base)
    return Case("Pow", [a, rng.integers(-2, 9, SHAPE).astype(exponent)], runtimes=ORT)


def variadic(rng, op, dtype):
    shapes = broadcasting_shapes(rng, int(rng.integers(1, 5)))
    return Case(op, [random_values(rng, shape, dtype) for shape in shapes])


def integer_unary(rng, op, dtype):
    return Case(op, [integers(rng, SHAPE, dtype, ORT)], runtimes=ORT)


def where(rng):
    dtypes = ["bool", *[pick(rng, ["float32", "int32", "uint8"])] * 2]
    return Case("Where", list(map(random_values, [rng] * 3, broadcasting_shapes(rng, 3), dtypes)))


def classify(rng):
    x = rng.choice([0, -1.5, np.nan, np.inf, -np.inf], SHAPE).astype("float32")
    signs = {name: pick(rng, [None, 0, 1]) for name in ("detect_positive", "detect_negative")}
    return Case("IsInf", [x], signs) if rng.integers(3) else Case("IsNaN", [x])


def clip(rng):
    low, high = pick(rng, [(0, 6), (0, None), (-1, 1), (None, 2), (-3, 2), (2, -1), (None, None)])
    dtype = pick(rng, ["float32", "float32", "int32", "int8"])
    wrap = pick(rng, [constant, np.asarray])
    limits = [None if limit is None else wrap(limit, dtype) for limit in (low, high)]
    return Case("Clip", [floats(rng).astype(dtype), *limits], runtimes=BOTH if low != 2 else ORT)


def old_clip(rng):
    limits = {"min": pick(rng, [None, 0.0, -0.7]), "max": pick(rng, [None, 6.0, 1.3])}
    return Case("Clip", [floats(rng)], limits, opset=10)


def softmax(rng, op, dtype):
    x = floats(rng, random_shape(rng, 2), dtype)
    axis = pick(rng, [None, *range(-x.ndim, x.ndim)])
    opset = pick(rng, [10, 21]) if axis is None or axis >= 0 else 21
    return Case(op, [x.round() if op == "Hardmax" else x], {"axis": axis}, opset=opset)


def loss(rng, op, dtype):
    shape = (4, 5, *random_shape(rng, 0, 2))
    inputs = [floats(rng, shape, dtype), rng.integers(0, 5, shape[:1] + shape[2:])]
    inputs += [rng.uniform(0.2, 2, 5).astype(dtype)] * int(rng.integers(2))
    options = {"reduction": pick(rng, [None, "none", "sum"]), "ignore_index": pick(rng, [None, 1])}
    outputs = int(rng.integers(1, 3)) if op.startswith("Softmax") else 1
    return Case(op, inputs, options, outputs, runtimes=ORT)


ARITHMETIC = ["Add", "Sub", "Mul", "Div", "Min", "Max"]
BITWISE = ["BitwiseAnd", "BitwiseOr", "BitwiseXor"]
CONTRIB_GELUS = [f"com.microsoft:{name}Gelu" for name in ("", "Fast", "Bias")]
CURVES = [
    *makers(unary, [*ANYWHERE, *DOMAINS, *OPTIONS], ["float32"]),
    *makers(gelu, ["Gelu", *CONTRIB_GELUS], ["float32"]),
]
GROUPS = {
    "curves": (CURVES, 3),
    "floats": (makers(binary, [*ARITHMETIC, *COMPARISONS, "Pow", "Mod", "PRelu"], ["float32"]), 5),
    "integers": (
        [
            *makers(binary, [*ARITHMETIC, *COMPARISONS, *BITWISE], ["int32"]),
            *makers(binary, ["And", "Or", "Xor", "Equal"], ["bool"]),
            *makers(binary, ["Add", "Mul", "Div", *BITWISE], ["int8", "uint16"], runtimes=ORT),
            *makers(binary, [*ARITHMETIC, "Less"], ["int64", "uint64"], runtimes=ORT),
            *makers(binary, ["BitShift", "Mod"], ["uint8", "uint64"], runtimes=ORT),
            *makers(integer_unary, ["Abs", "Sign", "BitwiseNot"], ["int16", "uint64"]),
            *makers(integer_unary, ["Neg", "Relu"], ["int8", "int32"]),
        ],
        2,
    ),
    "forms": (
        [
            *[remainder, mixed_power, where, classify, clip, old_clip],
            *makers(variadic, ["Sum", "Mean", "Min", "Max"], ["float32"]),
            *makers(softmax, ["Softmax", "LogSoftmax", "Hardmax"], ["float32"]),
            *makers(loss, ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"], ["float32"]),
        ],
        10,
    ),
}


@pytest.mark.parametrize("backend", FULL_PRECISION)
@pytest.mark.parametrize("group", GROUPS)
def test_real_runtimes_are_sound(group, backend, tmp_path):
    check(seeded(*GROUPS[group]), backend, tmp_path)
