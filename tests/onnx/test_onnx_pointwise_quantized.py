"""The oracle's casts, quantisation and quantised elementwise ops, against the real runtimes."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.onnx_cases import ORT, Case, check, constant
from support.op_cases import pick, random_shape, random_values, seeded
from support.pointwise_cases import FULL_PRECISION, broadcasting_shapes, makers

BYTES = ["uint8", "int8"]


def parameters(rng, dtype, shape=(), scale_type="float32"):
    """Round scales, so that ties are common."""
    limits = np.iinfo(dtype)
    scale = rng.integers(1, 12, shape) * pick(rng, [0.01, 2**-6]) / (64 if limits.bits > 8 else 1)
    zero = rng.integers(limits.min, limits.max, shape) * (limits.bits < 32)
    return [constant(scale, scale_type), constant(zero, dtype)]


def layout(rng):
    """A tensor's shape, that of its parameters, and the attributes that join them."""
    shape = (3, 10, 7)
    axis, size = int(rng.integers(-3, 3)), pick(rng, [2, 4])
    blocks = list(shape)
    blocks[axis] = -(-shape[axis] // size)
    forms = [((), {}), ((shape[axis],), {"axis": axis}), ((10,), {})]
    return shape, *pick(rng, [*forms, (blocks, {"axis": axis, "block_size": size})])


def runtimes_for(op, options):
    return ORT if "block_size" in options or ":" in op else ("ort", "openvino")


def quantize(rng, op, dtype):
    shape, parameter_shape, options = layout(rng) if ":" not in op else ((211,), (), {})
    scale, zero = parameters(rng, dtype, parameter_shape)
    x = (rng.integers(-300, 300, shape) / 2 * scale.values.flat[0]).astype("float32")
    runtimes = runtimes_for(op, options)
    return Case(op, [x, scale, zero], options, runtimes=runtimes, output_types=[dtype])


def dequantize(rng, op, dtype):
    shape, parameter_shape, options = layout(rng) if ":" not in op else ((211,), (), {})
    inputs = [random_values(rng, shape, dtype), *parameters(rng, dtype, parameter_shape)]
    runtimes = runtimes_for(op, options)
    return Case(op, inputs, options, runtimes=runtimes, output_types=["float32"])


def odd_scales(rng):
    """Negative or fp16, perhaps without a zero point."""
    scale_type = pick(rng, ["float16", "float32"])
    scale, zero = parameters(rng, "uint8", pick(rng, [(), (6,)]), scale_type)
    scale = constant(scale.values * pick(rng, [1, -1]), scale_type)
    op, dtype = pick(rng, [("QuantizeLinear", scale_type), ("DequantizeLinear", "uint8")])
    x = random_values(rng, (40, 6), dtype)
    return Case(op, [x, scale, pick(rng, [zero, None])], runtimes=ORT)


def dynamic(rng):
    x = random_values(rng, (5, 61), "float32")
    x = pick(rng, [x, np.abs(x), -np.abs(x), np.clip(x, -1, 1), x.round(1)])
    return Case("DynamicQuantizeLinear", [x], outputs=3)


def cast(rng):
    types = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]
    source, target = pick(rng, types), np.dtype(pick(rng, types))
    x = random_values(rng, (70,), source)
    x = np.abs(x) * 9 if x.dtype.kind == "f" else x
    if rng.integers(2):
        return Case("CastLike", [x, constant(0, target)], runtimes=ORT)
    return Case("Cast", [x], {"to": helper.np_dtype_to_tensor_dtype(target)}, runtimes=ORT)


def cast_to_integer(rng):
    return Case("Cast", [random_values(rng, (70,), "float32")], {"to": TensorProto.INT32})


def stored(rng, shape, dtype):
    return [random_values(rng, shape, dtype), *parameters(rng, dtype)]


def qlinear(op, inputs, dtype, **options):
    return Case(f"com.microsoft:QLinear{op}", inputs, options, runtimes=ORT, output_types=[dtype])


def qlinear_binary(rng, op, dtype):
    a, b = pick(rng, [[(60, 70), (60, 70)], [(60, 1), (70,)], [(60, 70), (60, 1)], [(), (999,)]])
    inputs = [*stored(rng, a, dtype), *stored(rng, b, dtype), *parameters(rng, dtype)]
    return qlinear(op, inputs, dtype)


def qlinear_unary(rng, op, dtype):
    scale, zero = parameters(rng, dtype)
    scale = constant(scale.values / 8, "float32") if op == "Sigmoid" else scale
    options = {"alpha": pick(rng, [None, 0.25])} if op == "LeakyRelu" else {}
    return qlinear(op, [*stored(rng, (700,), dtype), scale, zero], dtype, **options)


def qlinear_softmax(rng):
    dtype = pick(rng, BYTES)
    shape = tuple(2 + dim for dim in random_shape(rng, 2, 3))
    result = [constant(pick(rng, [1 / 256, 1 / 255, 0.0041])), constant(np.iinfo(dtype).min, dtype)]
    options = {"axis": pick(rng, [None, 0, 1, -1]), "opset": pick(rng, [12, 13])}
    return qlinear("Softmax", [*stored(rng, shape, dtype), *result], dtype, **options)


def qlinear_where(rng):
    dtype = pick(rng, BYTES)
    condition, a, b = broadcasting_shapes(rng, 3)
    inputs = [random_values(rng, condition, "bool"), *stored(rng, a, dtype), *stored(rng, b, dtype)]
    return qlinear("Where", [*inputs, *parameters(rng, dtype)], dtype)


CONVERSIONS = [
    *makers(quantize, ["QuantizeLinear"], [*BYTES, "int16", "uint16"]),
    *makers(dequantize, ["DequantizeLinear"], [*BYTES, "int16", "uint16", "int32"]),
    *makers(quantize, ["com.microsoft:QuantizeLinear"], ["int16"]),
    *makers(dequantize, ["com.microsoft:DequantizeLinear"], ["uint8"]),
    *[odd_scales, dynamic, cast, cast_to_integer],
]
QLINEAR = [
    *makers(qlinear_binary, ["Add", "Mul"], BYTES),
    *makers(qlinear_unary, ["Sigmoid", "LeakyRelu"], BYTES),
    *[qlinear_softmax, qlinear_where],
]


@pytest.mark.parametrize("backend", FULL_PRECISION)
def test_conversions(backend, tmp_path):
    check(seeded(CONVERSIONS, 10), backend, tmp_path)


def test_the_integer_kernels_of_ort_are_reproduced(tmp_path):
    check(seeded(QLINEAR, 12), "ort,opt=none", tmp_path)
