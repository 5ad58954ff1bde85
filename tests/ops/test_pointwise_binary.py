"""Ops of several operands, held against the real kernels."""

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
    random_values,
    seeded,
)
from support.pointwise_cases import (
    CLASSIC_RUNTIMES,
    broadcasting_shapes,
    check_classic,
    makers,
    runtimes_for,
)
from support.program import RUNTIMES

ACTIVATIONS = [(-np.inf, np.inf), (0, np.inf), (-1, 1), (0, 6)]  # by their numbers in the schema
ARITHMETIC = {"ADD": np.add, "SUB": np.subtract, "MUL": np.multiply, "DIV": np.divide}


def pair(rng, dtype):
    first, second = broadcasting_shapes(rng)
    constant = bool(rng.integers(4) == 0)
    return random_operand(rng, first, dtype), random_operand(rng, second, dtype, constant)


def plain(rng, shape, dtype):
    return Operand(random_values(rng, shape, dtype))


def plain_pair(rng, dtype):
    return [plain(rng, shape, dtype) for shape in broadcasting_shapes(rng)]


def without_zeros(operand):
    """LiteRT refuses a stored 0 in a divisor as well as a real one."""
    is_zero = (operand.reals() == 0) | (operand.values == 0)
    operand.values = np.where(is_zero, 6 if operand.zero_point == 5 else 5, operand.values).astype(
        operand.values.dtype
    )
    return operand


def far_from_zero(operand):
    """Quantised DIV has a defect where a quotient is below one step."""
    if operand.scale is not None:
        limits = np.iinfo(operand.values.dtype)
        steps = operand.values.astype(int) - operand.zero_point
        far_end = limits.min if operand.zero_point > (limits.min + limits.max) // 2 else limits.max
        is_near = np.abs(steps) < (limits.max - limits.min) // 8
        operand.values = np.where(is_near, far_end, operand.values).astype(operand.values.dtype)
    return operand


def result_like(a, b, dtype=None):
    return output(np.broadcast_shapes(a.shape, b.shape), dtype or a.values.dtype)


def arithmetic(rng, op, dtype, runtimes):
    a, b = pair(rng, dtype)
    activation = pick(rng, [0, 0, 1, 2, 3])
    if op == "DIV":
        a, b = far_from_zero(a), without_zeros(far_from_zero(b))
    if (op, dtype) == ("ADD", "int32") and activation:  # TFLM's defect
        runtimes = LITERT
    reals = np.clip(ARITHMETIC[op](a.reals(), b.reals()), *ACTIVATIONS[activation])
    if np.ptp(reals) == 0:
        activation, reals = 0, ARITHMETIC[op](a.reals(), b.reals())
    fields = {"fusedActivationFunction": activation}
    if op in ("ADD", "SUB"):
        fields["potScaleInt16"] = False
    result = output_for(rng, reals, dtype)
    return Case(op, [a, b], [result], op.title() + "Options", fields, runtimes)


def power_of_two_sum(rng, op):
    shape = (3, int(rng.integers(1, 50)))
    scales = [2.0**-11, 2.0 ** -int(rng.integers(11, 16))]
    inputs = [Operand(random_values(rng, shape, "int16"), s) for s in rng.permutation(scales)]
    result = output(shape, "int16", scales[0])
    return Case(op, inputs, [result], op.title() + "Options", {"potScaleInt16": True})


def every_pair(rng, op, dtype):
    """All 65,536 pairs, since the rules of one op can differ on only a few."""
    a, b = (random_operand(rng, (256, 256), dtype) for _ in range(2))
    a.values, b.values = (grid.astype(dtype) for grid in np.mgrid[:256, :256])
    if rng.integers(3) == 0:
        a.values = a.values[:, :1]
    result = output_for(rng, ARITHMETIC[op](a.reals(), b.reals()), dtype)
    return Case(op, [a, b], [result], op.title() + "Options", runtimes=runtimes_for(dtype))


def many_wide_pairs(rng, op, runtimes):
    """Enough int16 values to show whether the multiplier was formed in float32."""
    a = random_operand(rng, (20_003,), "int16")
    b = random_operand(rng, a.shape, "int8" if op == "PRELU" else "int16")
    if op == "DIV":
        a, b = far_from_zero(a), far_from_zero(b)
    reals = ARITHMETIC.get(op, lambda x, y: np.where(x < 0, x * y, x))(a.reals(), b.reals())
    options = op.title() + "Options" if op in ARITHMETIC else None
    return Case(op, [a, b], [output_for(rng, reals, "int16")], options, runtimes=runtimes)


def extremum(rng, op, dtype):
    a, b = pair(rng, dtype)
    b.scale, b.zero_point = a.scale, a.zero_point
    result = like(a, np.broadcast_shapes(a.shape, b.shape))
    return Case(op, [a, b], [result], runtimes=runtimes_for(dtype))


def squared_difference(rng, dtype, runtimes):
    a, b = pair(rng, dtype)
    result = output_for(rng, (a.reals() - b.reals()) ** 2, dtype)
    if dtype == "int8":  # LiteRT takes only multipliers below 1
        result.scale = max(result.scale, float(np.float32(max(a.scale, b.scale) ** 2 / 2048)))
    return Case("SQUARED_DIFFERENCE", [a, b], [result], runtimes=runtimes)


def prelu(rng, dtype):
    x = random_operand(rng, (2, 3, 4, int(rng.integers(1, 20))), dtype)
    shape = pick(rng, [x.shape[3:], (1, 1, x.shape[3]), x.shape[1:], (1,)])
    slopes = random_operand(rng, shape, "int8" if dtype == "int16" else dtype, is_constant=True)
    result = output_for(rng, np.where(x.reals() < 0, x.reals() * slopes.reals(), x.reals()), dtype)
    return Case("PRELU", [x, slopes], [result], runtimes=runtimes_for(dtype))


def floor_division(rng, op, dtype, runtimes):
    a, b = plain_pair(rng, dtype)
    a.values = np.maximum(a.values, np.array(-127, dtype))
    return Case(op, [a, without_zeros(b)], [result_like(a, b)], runtimes=runtimes)


def power(rng, dtype):
    a, b = plain_pair(rng, dtype)
    if dtype == "int32":
        a.values, b.values = np.asarray(a.values % 19 - 9), np.asarray(b.values % 9)
    elif rng.integers(2):
        a.values = np.asarray(np.abs(a.values))
    else:
        b.values = np.asarray(np.round(b.values))
    return Case("POW", [a, b], [result_like(a, b)], runtimes=LITERT)


def special_pairs(rng, op):
    """Zeros, subnormals, overflow, and values that are not finite."""
    values = np.outer([0, 1e-42, 1e-30, 1, 2.5, 1e20, 3e38, np.inf, np.nan], [1, -1])
    a, b = (Operand(grid.astype("float32")) for grid in np.meshgrid(values, values))
    if op not in ARITHMETIC:
        return Case(op, [a, b], [like(a)], runtimes=LITERT)
    fields = {"fusedActivationFunction": pick(rng, [0, 0, 1, 3])}
    return Case(op, [a, b], [like(a)], op.title() + "Options", fields)


def atan2(rng):
    a, b = (plain(rng, (3, 11), "float32") for _ in range(2))
    return Case("ATAN2", [a, b], [like(a)], runtimes=LITERT)


def bits(rng, op, dtype, runtimes):
    a, b = plain_pair(rng, dtype)
    if op == "RIGHT_SHIFT":
        b.values = np.asarray(b.values % (8 * b.values.itemsize + 2), dtype)
    return Case(op, [a, b], [result_like(a, b)], runtimes=runtimes)


def add_n(rng, dtype, runtimes):
    terms = [plain(rng, (3, 17), dtype) for _ in range(rng.integers(2, 7))]
    for term in terms:
        term.scale = 0.0371 if dtype == "int8" else None
    result = output_for(rng, sum(term.reals() for term in terms), dtype)
    return Case("ADD_N", terms, [result], runtimes=runtimes)


def comparison(rng, op, dtype):
    a, b = pair(rng, dtype)
    if dtype == "float32" or rng.integers(2):  # few distinct values, so that some are equal
        a.values, b.values = (np.asarray(np.round(side.values) % 3, dtype) for side in (a, b))
        b.scale, b.zero_point = a.scale, a.zero_point
    return Case(op, [a, b], [result_like(a, b, "bool")], runtimes=runtimes_for(dtype))


def select(rng, op, dtype, runtimes):
    shapes = broadcasting_shapes(rng, 3)
    if op == "SELECT":
        shapes = [pick(rng, [(4, 3, 4), (4,), ()]), (4, 3, 4), (4, 3, 4)]
    x, y = (random_operand(rng, shape, dtype) for shape in shapes[1:])
    y.scale, y.zero_point = x.scale, x.zero_point
    result = like(x, x.shape if op == "SELECT" else np.broadcast_shapes(*shapes))
    return Case(op, [plain(rng, shapes[0], "bool"), x, y], [result], runtimes=runtimes)


QUANTISED = ["int8", "uint8", "int16"]
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
FLOORS = ["FLOOR_DIV", "FLOOR_MOD"]
LINEAR = ["ADD", "SUB", "MUL"]

ARITHMETIC_MAKERS = [
    *makers(arithmetic, LINEAR, ["float32", "int8", "int16", "int32"], runtimes=RUNTIMES),
    *makers(arithmetic, LINEAR, ["uint8", "int64"], runtimes=LITERT),
    *makers(arithmetic, ["DIV"], ["float32", "int32", "int8"], runtimes=RUNTIMES),
    *makers(arithmetic, ["DIV"], ["uint8", "int16"], runtimes=LITERT),
    *makers(power_of_two_sum, ["ADD", "SUB"]),
    *makers(squared_difference, ["float32", "int8", "int32"], runtimes=RUNTIMES),
    *makers(squared_difference, ["int16"], runtimes=["tflm"]),
    *makers(prelu, ["float32", *QUANTISED]),
]
OTHER_MAKERS = [
    *makers(extremum, ["MAXIMUM", "MINIMUM"], ["float32", "int32", "int64", *QUANTISED]),
    *makers(floor_division, FLOORS, ["float32"], runtimes=RUNTIMES),
    *makers(floor_division, FLOORS, ["int8", "int16", "int32"], runtimes=LITERT),
    *makers(power, ["float32", "int32"]),
    atan2,
    *makers(special_pairs, [*ARITHMETIC, "POW", "MAXIMUM", "SQUARED_DIFFERENCE", "ATAN2"]),
    *makers(bits, ["LOGICAL_AND", "LOGICAL_OR"], ["bool"], runtimes=RUNTIMES),
    *makers(bits, ["BITWISE_XOR", "RIGHT_SHIFT"], [*QUANTISED, "int32", "uint32"], runtimes=LITERT),
    *makers(add_n, ["float32"], runtimes=RUNTIMES),
    *makers(add_n, ["int32"], runtimes=LITERT),
    *makers(add_n, ["int8"], runtimes=["tflm"]),
    *makers(comparison, COMPARISONS, ["float32", "int32", "int64", "int8", "uint8"]),
    *makers(select, ["SELECT_V2"], ["float32", "int8", "int16"], runtimes=RUNTIMES),
    *makers(
        select, ["SELECT", "SELECT_V2"], ["float32", "int64", "uint8", "bool"], runtimes=LITERT
    ),
]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_arithmetic(runtime, tmp_path):
    check(seeded(ARITHMETIC_MAKERS, count=12), runtime, tmp_path)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_many_pairs(runtime, tmp_path):
    cases = makers(every_pair, LINEAR, ["int8", "uint8"])
    cases += makers(many_wide_pairs, [*LINEAR, "PRELU"], runtimes=RUNTIMES)
    cases += makers(many_wide_pairs, ["DIV"], runtimes=LITERT)
    check(seeded(cases, count=3), runtime, tmp_path)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_other_ops(runtime, tmp_path):
    check(seeded(OTHER_MAKERS, count=4), runtime, tmp_path)


@pytest.mark.parametrize("runtime", CLASSIC_RUNTIMES)
def test_classic_library(runtime, tmp_path):
    cases = makers(arithmetic, LINEAR, ["float32", *QUANTISED], runtimes=LITERT)
    cases += makers(prelu, ["float32", "int8"])
    check_classic(seeded(cases, count=8), runtime, tmp_path)
