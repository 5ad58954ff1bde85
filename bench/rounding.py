"""How the delegate's kernels turn sums and real values into integers."""

import numpy as np

from bench.op import Array

# In fixed point, twice or once; the exact sum scaled in float32 with ties to even, or in float64
# with ties away; and as a GPU does it, with the operands dequantised to float32 first.
SOUND_RULES = ("double", "single", "float", "float64", "dequantized")


def half_away(values: Array) -> Array:
    values = np.asarray(values, np.float64)
    return np.trunc(values + np.copysign(0.5, values))


def to_integer(rule: str, steps: Array) -> Array:
    function = {"float": np.rint, "floor": np.floor, "toward-zero": np.trunc}.get(rule, half_away)
    return np.clip(function(steps), -(2.0**40), 2.0**40).astype(np.int64)


def rescale(rule: str, sums: Array, multiplier: Array) -> Array:
    """sums * multiplier as an integer; the multiplier is one number or one for each channel."""
    sums = np.asarray(sums).astype(np.int64)
    if rule == "float64":
        return to_integer(rule, sums * np.asarray(multiplier, np.float64))
    if rule in ("float", "dequantized"):
        return to_integer(rule, sums.astype(np.float32) * np.asarray(multiplier, np.float32))
    fraction, exponent = np.frexp(np.asarray(multiplier, np.float64))
    mantissa, exponent = half_away(fraction * 2**31).astype(np.int64), exponent.astype(np.int64)
    shift = np.minimum(31 - exponent, 62)
    mantissa >>= np.minimum(31 - exponent - shift, 32)  # dead channels have such tiny multipliers
    if rule == "short" or np.abs(sums).max() >= 2**31:  # a 16-bit multiplier
        mantissa, shift = np.minimum((mantissa + 2**15) >> 16, 2**15 - 1), shift - 16
        rule = "single" if rule in ("short", "double") else rule
    product = sums * mantissa
    if rule == "floor":
        return product >> shift
    if rule == "toward-zero":
        return np.sign(product) * (np.abs(product) >> shift)
    if rule == "single":  # floor(x + 1/2)
        return (product + (1 << (shift - 1))) >> shift
    # Twice: the product's high half with ties up, then the remaining shift with ties away.
    first = np.minimum(shift, 31)
    high, rest = (product + (1 << (first - 1))) >> first, shift - first
    return np.sign(high) * ((np.abs(high) + ((1 << rest) >> 1)) >> rest)
