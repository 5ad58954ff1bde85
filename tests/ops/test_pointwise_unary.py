"""Ops of one operand, conversions and softmax, held against the real kernels."""

import math

import numpy as np
import pytest
from support.op_cases import (
    LITERT,
    Case,
    Operand,
    check,
    like,
    output,
    output_for,
    pick,
    random_operand,
    random_quant,
    random_values,
    seeded,
)
from support.pointwise_cases import CLASSIC_RUNTIMES, check_classic, makers, runtimes_for
from support.program import RUNTIMES

# Good enough to choose an output's range.
CURVES = {
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "RELU_0_TO_1": lambda x: np.clip(x, 0, 1),
    "ABS": np.abs,
    "ELU": lambda x: np.where(x < 0, np.expm1(x), x),
    "GELU": lambda x: x / (1 + np.exp(-1.7 * x)),
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "EXP": np.exp,
    "LOG": np.log,
    "RSQRT": lambda x: x**-0.5,
}
POSITIVE_ONLY = ["LOG", "SQRT", "RSQRT"]


def options_of(rng, op):
    if op == "GELU":
        return "GeluOptions", {"approximate": bool(rng.integers(2))}
    if op == "LEAKY_RELU":
        return "LeakyReluOptions", {"alpha": pick(rng, [0.01, 0.2, 0.3, 1.7, -0.4])}
    return None, {}


def float_function(rng, op, runtimes):
    """Ordinary values, sizes from 2^-30 to 2^6, and ties."""
    sizes = 2 ** rng.uniform(-30, 6, 1000) * rng.choice([-1, 1], 1000)
    values = np.concatenate([rng.normal(0, 3, 3000), sizes, np.arange(-8, 9) / 2])
    values = values[values != 0] if op == "RSQRT" else values  # XNNPACK's defect
    x = Operand((np.abs(values) if op in POSITIVE_ONLY else values).astype("float32"))
    return Case(op, [x], [like(x)], *options_of(rng, op), runtimes)


def special_values(rng, op):
    """Zeros, subnormals, the ends of the range, and values that are not finite."""
    sizes = [0, 1e-42, 1e-30, 1, 20, 87.5, 88.5, 100, 12345.678, 1e7, 1e20, 3e38, np.inf, np.nan]
    x = Operand(np.outer(sizes[1:] if op == "RSQRT" else sizes, [1, -1]).astype("float32"))
    return Case(op, [x], [like(x)], *options_of(rng, op))


def plain_function(rng, op, dtype, runtimes=LITERT):
    x = Operand(random_values(rng, (3, 19), dtype))
    return Case(op, [x], [like(x)], runtimes=runtimes)


def sweep(rng, dtype):
    """Every 8-bit value or thousands of 16-bit ones, and leftovers after any vector group."""
    x = random_operand(rng, (int(rng.integers(1, 16)),), dtype)
    body = random_values(rng, 4096, dtype) if dtype == "int16" else np.arange(256).astype(dtype)
    x.values = np.concatenate([rng.permutation(body), x.values])
    return x


def quantised_function(rng, op, dtype, runtimes=None):
    x = sweep(rng, dtype)
    if op in POSITIVE_ONLY:
        x.zero_point = min(x.zero_point, 50)
        x.values = np.where(x.values > x.zero_point, x.values, x.zero_point + 1 + x.values % 64)
        x.values = x.values.astype(dtype)
    if op == "EXP":
        x.scale /= 4
    options, fields = options_of(rng, op)
    curve = CURVES.get(op, lambda x: np.where(x < 0, x * fields["alpha"], x))
    result = output_for(rng, curve(x.reals()), dtype)
    if op == "HARD_SWISH":  # the kernels refuse a finer output
        result.scale = max(result.scale, x.scale / 64)
    return Case(op, [x], [result], options, fields, runtimes or runtimes_for(dtype))


def borderline_hard_swish(rng):
    """Its 16-bit multipliers depend on whether they are formed in float32."""
    x = sweep(rng, "int8")
    x.scale, x.zero_point = np.float32(rng.uniform(0.02, 0.1)), -20
    scales = (x.scale / rng.uniform(1.5, 2, 50_000)).astype("float32")
    narrow, wide = (np.floor(x.scale / scales.astype(t) * 2**14 + 0.5) for t in ("f4", "f8"))
    return Case("HARD_SWISH", [x], [output(x.shape, "int8", scales[narrow != wide][0], -120)])


def long_softmax(rng):
    """Enough int16 values to show how the multiplier and the tables were formed."""
    x = Operand(random_values(rng, (3000, 3), "int16"), rng.uniform(1e-5, 5e-5))
    return Case("SOFTMAX", [x], [output(x.shape, "int16", 2**-15)], "SoftmaxOptions", {"beta": 1.3})


def unscaled_relu6(rng, dtype):
    x = sweep(rng, dtype)
    return Case("RELU6", [x], [like(x)])


def sigmoid(rng, op, dtype):
    x = sweep(rng, dtype)
    lowest = int(np.iinfo(dtype).min)
    if dtype == "int16":
        x.scale = pick(rng, [x.scale, x.scale, 2.0**-12, 2.0**-11])
        quant = 2.0**-15, 0
    else:
        quant = (2.0**-7, lowest + 128) if op == "TANH" else (2.0**-8, lowest)
    return Case(op, [x], [output(x.shape, dtype, *quant)], runtimes=runtimes_for(dtype))


def quantize(rng, dtype):
    """Half the values are at ties or next to them."""
    scale, zero = random_quant(rng, dtype)
    scale = pick(rng, [scale, 2.0 ** math.floor(math.log2(scale))])
    count = int(rng.integers(200, 240))
    steps = random_values(rng, count, dtype).astype(float) - zero
    steps += np.where(rng.integers(2, size=count), 0.5, rng.normal(0, 3, count))
    x = Operand((steps * scale).astype("float32"))
    return Case(
        "QUANTIZE", [x], [output(x.shape, dtype, scale, zero)], runtimes=runtimes_for(dtype)
    )


def per_channel(rng, op):
    axis = int(rng.integers(3))
    stored = Operand(random_values(rng, (3, 4, 5), "int8"), axis=axis)
    stored.scale = rng.uniform(0.01, 0.1, stored.shape[axis]).astype("float32")
    real = Operand((stored.reals() * 1.03).astype("float32"))
    source, result = (real, stored) if op == "QUANTIZE" else (stored, real)
    return Case(op, [source], [result], runtimes=["litert:ref", "litert:cpu"])


def requantize(rng, types, runtimes):
    source, target = types.split(" to ")
    x = sweep(rng, source) if source != "int32" else Operand(random_values(rng, 99, source), 0.01)
    result = output_for(rng, x.reals(), target)
    if target == "int32":
        result.scale = x.scale * 0.37
    return Case("QUANTIZE", [x], [result], runtimes=runtimes)


def dequantize(rng, dtype, runtimes):
    x = random_operand(rng, (3, int(rng.integers(1, 40))), dtype)
    return Case("DEQUANTIZE", [x], [output(x.shape, "float32")], runtimes=runtimes)


def cast(rng, source, target, runtimes):
    values = random_values(rng, (2, 23), source)
    if source == "float32":
        values = np.abs(values) * 9 if target == "uint8" else values * 9
    return Case("CAST", [Operand(values)], [output(values.shape, target)], runtimes=runtimes)


def fake_quant(rng):
    x = random_operand(rng, (500,), "float32")
    fields = {"min": -rng.uniform(0, 4), "max": rng.uniform(1, 4), "numBits": pick(rng, [4, 8, 16])}
    return Case("FAKE_QUANT", [x], [like(x)], "FakeQuantOptions", fields, LITERT)


def logits(rng, dtype):
    shape = (*rng.integers(1, 7, rng.integers(3)).tolist(), pick(rng, [1, 2, 3, 10, 37, 300]))
    x = random_operand(rng, shape, dtype)
    if dtype == "float32":
        x.values = x.values * np.float32(pick(rng, [0.1, 1, 8])) + np.float32(pick(rng, [0, 100]))
    return x


def softmax(rng, dtype, output_dtype=None):
    x = logits(rng, dtype)
    output_dtype = output_dtype or dtype
    quant = {
        "float32": (None, 0),
        "int8": (2.0**-8, -128),
        "uint8": (2.0**-8, 0),
        "int16": (2.0**-15, 0) if dtype == "int16" else (2.0**-16, -32768),
    }[output_dtype]
    result = output(x.shape, output_dtype, *quant)
    fields = {"beta": pick(rng, [1.0, 1.0, 0.3, 2.5])}
    return Case("SOFTMAX", [x], [result], "SoftmaxOptions", fields, runtimes_for(dtype))


def log_softmax(rng, dtype):
    x = logits(rng, dtype)
    result = like(x) if dtype == "float32" else output(x.shape, dtype, 1 / 16, np.iinfo(dtype).max)
    return Case("LOG_SOFTMAX", [x], [result], runtimes=runtimes_for(dtype))


BYTES = ["int8", "uint8"]
QUANTISED = [*BYTES, "int16"]
FLOATS_EVERYWHERE = (
    "ABS NEG CEIL FLOOR ROUND SQRT RSQRT SQUARE EXP LOG SIN COS LOGISTIC TANH ELU HARD_SWISH "
    "LEAKY_RELU RELU RELU6"
)
FLOAT_MAKERS = [
    *makers(float_function, FLOATS_EVERYWHERE.split(), runtimes=RUNTIMES),
    *makers(float_function, ["SIGN", "GELU", "RELU_N1_TO_1", "RELU_0_TO_1"], runtimes=LITERT),
    *makers(softmax, ["float32"]),
    *makers(log_softmax, ["float32"]),
    fake_quant,
]
COMMON_MAKERS = [
    *makers(quantised_function, ["RELU", "LEAKY_RELU"], QUANTISED),
    *makers(quantised_function, ["HARD_SWISH"], BYTES),
    *makers(quantised_function, ["ABS"], ["int8", "int16"]),
    *makers(quantised_function, ["ELU", "RSQRT"], ["int8"]),
    *makers(quantised_function, ["RELU6", "RELU_N1_TO_1", "GELU"], BYTES, runtimes=LITERT),
    *makers(sigmoid, ["LOGISTIC", "TANH"], QUANTISED),
    *makers(softmax, QUANTISED),
    *makers(softmax, ["int8"], ["int16"]),
    *makers(log_softmax, BYTES),
    *makers(quantize, QUANTISED),
    *makers(dequantize, QUANTISED, runtimes=RUNTIMES),
    *makers(requantize, ["int8 to int8", "int8 to uint8", "uint8 to int8"], runtimes=RUNTIMES),
    *makers(requantize, ["uint8 to uint8"], runtimes=LITERT),
]
WIDE_CONVERSIONS = ["int8 to int16", "int16 to int8", "int16 to int16", "int16 to int32"]
CAST_TYPES = ["float32", "int8", "int16", "int32"]
RARER_MAKERS = [
    *makers(quantised_function, ["EXP", "LOG"], ["int8", "int16"], runtimes=LITERT),
    *makers(quantised_function, ["GELU", "RELU6"], ["int16"], runtimes=LITERT),
    *makers(quantised_function, ["RSQRT"], ["int16"]),
    borderline_hard_swish,
    long_softmax,
    *makers(quantised_function, ["RELU_0_TO_1"], BYTES, runtimes=LITERT),
    *makers(unscaled_relu6, ["int8", "int16"]),
    *makers(requantize, [*WIDE_CONVERSIONS, "int32 to int8", "int32 to int16"], runtimes=RUNTIMES),
    *makers(dequantize, ["float16"], runtimes=LITERT),
    *makers(per_channel, ["QUANTIZE", "DEQUANTIZE"]),
    *makers(plain_function, ["ABS", "NEG", "SIGN"], ["int32"]),
    *makers(plain_function, ["LOGICAL_NOT"], ["bool"], runtimes=RUNTIMES),
]
CAST_MAKERS = [
    *makers(cast, CAST_TYPES, CAST_TYPES, runtimes=RUNTIMES),
    *makers(cast, ["float32", "int64", "bool"], ["uint8", "bool", "float16"], runtimes=LITERT),
]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_floats(runtime, tmp_path):
    specials = seeded(makers(special_values, FLOATS_EVERYWHERE.split()), count=1)
    check(seeded(FLOAT_MAKERS, count=5) + specials, runtime, tmp_path)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_quantised(runtime, tmp_path):
    judged = check(seeded(COMMON_MAKERS, count=10), runtime, tmp_path)
    assert {op["status"] for case, op in judged if case.op == "DEQUANTIZE"} == {"exact"}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_rarer_forms(runtime, tmp_path):
    check(seeded(RARER_MAKERS, count=6) + seeded(CAST_MAKERS, count=1), runtime, tmp_path)


@pytest.mark.parametrize("runtime", CLASSIC_RUNTIMES)
def test_classic_library(runtime, tmp_path):
    check_classic(seeded(FLOAT_MAKERS + COMMON_MAKERS, count=4), runtime, tmp_path)
