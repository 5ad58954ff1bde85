"""ONNX's normalisations, held against ONNX Runtime and OpenVINO."""

import numpy as np
import pytest
from support.onnx_cases import BACKENDS, ORT, Case, Quantized, check, constant, judge, judge_values
from support.op_cases import pick, random_shape, seeded

OPSET = 23
FLOATS = ["float32", "float32", "float16"]


def spread_values(rng, shape, dtype="float32"):
    """Of any size, with a mean of up to ten times the spread."""
    size = pick(rng, [0.05, 1, 5])
    return rng.normal(pick(rng, [0, 1, 10]) * size, size, shape).astype(dtype)


def gains(rng, shape, dtype="float32"):
    return constant(rng.normal(0, 1, shape).astype(dtype))


def image_shape(rng, channels):
    return (int(rng.integers(1, 3)), channels, *random_shape(rng, 1, 3, 6)[:-1], 5)


def epsilon(rng):
    return pick(rng, [None, 1e-3, 1e-12])


def batch_norm(rng):
    channels, dtype = int(rng.integers(1, 7)), pick(rng, FLOATS)
    x = spread_values(rng, image_shape(rng, channels), dtype)
    mean = constant(np.full(channels, x.mean(), dtype))
    variance = constant(rng.uniform(0.01, 4, channels).astype(dtype))
    inputs = [x, gains(rng, channels, dtype), gains(rng, channels, dtype), mean, variance]
    return Case("BatchNormalization", inputs, {"epsilon": epsilon(rng)}, opset=OPSET)


def trailing(rng, dtype):
    shape = (*random_shape(rng, 1, 3, 3), pick(rng, [3, 17, 384]))
    axis = int(rng.integers(1, len(shape)))
    attributes = {"axis": pick(rng, [axis, axis - len(shape)]), "epsilon": epsilon(rng)}
    return [spread_values(rng, shape, dtype), gains(rng, shape[axis:], dtype)], attributes


def layer_norm(rng):
    dtype = pick(rng, FLOATS)
    inputs, attributes = trailing(rng, dtype)
    inputs += [gains(rng, inputs[1].values.shape, dtype)] * pick(rng, [0, 1])
    return Case("LayerNormalization", inputs, attributes, opset=OPSET)


def layer_norm_with_statistics(rng):
    inputs, attributes = trailing(rng, pick(rng, ["float32", "float64"]))
    inputs[1] = gains(rng, inputs[1].values.shape, inputs[0].dtype)
    return Case("LayerNormalization", inputs, attributes, 3, OPSET, ORT)


def rms_norm(rng):
    dtype = pick(rng, FLOATS)
    op = pick(rng, ["RMSNormalization", "SimplifiedLayerNormalization"])
    return Case(op, *trailing(rng, dtype), opset=OPSET, runtimes=ORT, output_types=[dtype])


def instance_norm(rng):
    channels, dtype = int(rng.integers(1, 7)), pick(rng, FLOATS)
    inputs = [spread_values(rng, image_shape(rng, channels), dtype)]
    inputs += [gains(rng, channels, dtype), gains(rng, channels, dtype)]
    return Case("InstanceNormalization", inputs, {"epsilon": epsilon(rng)}, opset=OPSET)


def group_norm(rng):
    groups = int(rng.integers(1, 4))
    channels = groups * int(rng.integers(1, 4))
    inputs = [spread_values(rng, image_shape(rng, channels))]
    inputs += [gains(rng, channels), gains(rng, channels)]
    attributes = {"num_groups": groups, "epsilon": epsilon(rng)}
    return Case("GroupNormalization", inputs, attributes, opset=OPSET, output_types=["float32"])


def mean_variance_norm(rng):
    x = spread_values(rng, (2, 3, 4, 5))
    axes = pick(rng, [[0, 2, 3], [2, 3], [1, 2], [0, 1, 2, 3]])
    return Case("MeanVarianceNormalization", [x], {"axes": axes}, opset=OPSET)


def lp_norm(rng):
    x = spread_values(rng, random_shape(rng))
    x += np.copysign(np.float32(0.02), x)  # see the test of short vectors
    attributes = {"p": pick(rng, [1, 2]), "axis": int(rng.integers(-x.ndim, x.ndim))}
    return Case("LpNormalization", [x], attributes, opset=OPSET)


def lrn(rng):
    x = spread_values(rng, (2, pick(rng, [7, 96]), 3, 2))
    attributes = {"size": pick(rng, [3, 5]), "alpha": pick(rng, [1e-4, 0.1]), "beta": 0.75}
    return Case("LRN", [x], {**attributes, "bias": pick(rng, [1.0, 2.0])}, opset=OPSET)


def skip_norm(rng):
    dtype, is_centred = pick(rng, FLOATS), pick(rng, [True, False])
    shape = (2, 3, pick(rng, [8, 100]))
    inputs = [spread_values(rng, shape, dtype), spread_values(rng, shape, dtype)]
    inputs += [gains(rng, shape[2], dtype) for _ in range(rng.integers(1, 3 + is_centred))]
    op = "com.microsoft:Skip" + ("" if is_centred else "Simplified") + "LayerNormalization"
    return Case(op, inputs, {"epsilon": 1e-5}, opset=OPSET, runtimes=ORT, output_types=[dtype])


def embed_norm(rng):
    def rows(count):
        return rng.integers(0, count, (2, 5)).astype("int32")

    has_segments = pick(rng, [True, False])
    mask = (np.arange(5) < rng.integers(1, 6, (2, 1))).astype("int32")
    inputs = [rows(9), rows(2) if has_segments else None, gains(rng, (9, 12)), gains(rng, (7, 12))]
    inputs += [gains(rng, (2, 12)) if has_segments else None, gains(rng, 12), gains(rng, 12), mask]
    inputs += [rows(7)] * pick(rng, [0, 1])
    types = ["float32", "int32", "float32"]
    op = "com.microsoft:EmbedLayerNormalization"
    return Case(op, inputs, {}, 3, OPSET, ORT, output_types=types)


def quantized_norm(rng):
    x = Quantized(0.05, np.uint8(120), rng.integers(0, 256, (2, 6, 6), "uint8"))
    op = pick(rng, ["LayerNormalization", "InstanceNormalization"])
    result = Quantized(0.04, np.uint8(128))
    inexact = {"ort": "it has no integer kernel, and normalises in float"}
    return Case(op, [x, gains(rng, 6), gains(rng, 6)], {}, 1, OPSET, ORT, inexact, result)


MAKERS = [batch_norm, layer_norm, layer_norm_with_statistics, rms_norm, instance_norm, group_norm]
MAKERS += [mean_variance_norm, lp_norm, lrn, skip_norm, embed_norm, quantized_norm]


@pytest.mark.parametrize("backend", [*BACKENDS, "openvino,precision=fp32"])
def test_normalisations_are_sound(backend, tmp_path):
    check(seeded(MAKERS, count=8), backend, tmp_path)


def test_openvino_shrinks_short_vectors(tmp_path):
    cases = [Case("LpNormalization", [np.array([[3e-4, 4e-4]], "float32")])]
    [op] = judge(cases, "openvino,precision=fp32", tmp_path)
    assert op["status"] == "fault"
    assert op["target"]["max_error"] == pytest.approx(0.8 - 4e-4 / np.sqrt(25e-8 + 2**-23), 0.01)


def in_order(values):
    return np.cumsum(values, axis=-1, dtype="float32")[..., -1:] / np.float32(values.shape[-1])


def two_passes(x):
    return in_order(x), in_order((x - in_order(x)) ** 2)


def welford(x):
    mean, squares = np.zeros_like(x[:, :1]), np.zeros_like(x[:, :1])
    for i in range(x.shape[1]):
        distance = x[:, i : i + 1] - mean
        mean = mean + distance / np.float32(i + 1)
        squares = squares + distance * (x[:, i : i + 1] - mean)
    return mean, squares / np.float32(x.shape[1])


def mean_of_squares(x):
    return in_order(x), in_order(x * x) - in_order(x) ** 2


def one_term_short(x):
    return in_order(x), x.var(axis=-1, keepdims=True, ddof=1)


def test_which_variances_are_right(tmp_path):
    trials = [
        (formula, mean, width, is_right)
        for width in (4, 32, 768)
        for formula, mean, is_right in [
            (two_passes, 3000, True),
            (welford, 3000, True),
            (mean_of_squares, 5, True),
            (mean_of_squares, 3000, False),
            (one_term_short, 0, False),
        ]
    ]
    rng = np.random.default_rng(0)
    cases, results = [], []
    for formula, mean, width, _ in trials:
        x = rng.normal(mean, 1, (16, width)).astype("float32")
        centre, variance = formula(x)
        with np.errstate(invalid="ignore"):
            factor = 1 / np.sqrt(variance + np.float32(1e-5))
        results.append([x * factor - centre * factor])
        cases.append(Case("LayerNormalization", [x, constant(np.ones(width, "float32"))]))
    statuses = [op["status"] for op in judge_values(cases, results, tmp_path)]
    assert statuses == ["rounding" if trial[-1] else "fault" for trial in trials]


def test_forms_that_no_runtime_here_has(tmp_path):
    rng = np.random.default_rng(1)
    x = rng.normal(0, 1, (2, 3, 3, 6)).astype("float32")
    gain, shift = gains(rng, 6), gains(rng, 6)
    grouped = x.astype("float64").reshape(2, 9, 2, 3)
    grouped -= grouped.mean((1, 3), keepdims=True)
    normal = grouped / np.sqrt(grouped.var((1, 3), keepdims=True) + 1e-5)
    y = normal.reshape(x.shape) * gain.values + shift.values
    attributes = {"groups": 2, "activation": 1}
    fused = Case("com.microsoft:GroupNorm", [x, gain, shift], attributes, output_types=["float32"])
    squares = x.astype("float64") ** 2
    squares[:, :-1] += squares[:, 1:].copy()
    even_window = Case("LRN", [x], {"size": 2, "alpha": 1.0, "beta": 1.0})
    results = [[(y / (1 + np.exp(-y))).astype("f4")], [(x / (1 + squares / 2)).astype("f4")]]
    for op in judge_values([fused, even_window], results, tmp_path):
        assert op["status"] in ("exact", "rounding"), op
