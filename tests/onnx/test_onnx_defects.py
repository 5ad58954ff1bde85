"""Kernel defects in ONNX's ops get their names. The wrong values are those of ONNX Runtime on a
changed op, or NumPy's."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from support.onnx_cases import Case, Packed, Quantized, constant
from support.program import diff

RNG = np.random.default_rng(0)


def floats(*shape, mean=0):
    return RNG.normal(mean, 1, shape).astype("float32")


def bytes_of(dtype, *shape):
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def on_ort(case):
    packed, options = Packed([case]), onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(packed.model.SerializeToString(), options)
    return session.run(None, packed.feeds)[0]


def as_if(case, op=None, inputs=None, **attributes):
    """The case, and what it gives with other attributes, or other inputs by position."""
    operands = [(inputs or {}).get(i, given) for i, given in enumerate(case.inputs)]
    attributes = {**case.attributes, **attributes}
    return case, on_ort(replace(case, op=op or case.op, inputs=operands, attributes=attributes))


def conv(*size, op="Conv", **attributes):
    weights = constant(floats(4, 4 // attributes.get("group", 1), *[3] * len(size)))
    return Case(op, [floats(2, 4, *size), weights, constant(floats(4))], attributes)


def pool(op, **attributes):
    return Case(op, [floats(1, 3, 8, 8)], {"kernel_shape": [3, 3], "strides": [2, 2]} | attributes)


def gemm(**attributes):
    return Case("Gemm", [floats(7, 7), constant(floats(7, 7)), constant(floats(7, 7))], attributes)


def resize(scales=(1, 1, 1.7, 2.3), **attributes):
    return Case("Resize", [floats(1, 2, 5, 6), None, constant(scales, "float32")], attributes)


def norm(op, count, mean=0, **attributes):
    gain, shift = (constant(floats(count)) for _ in range(2))
    return Case(op, [floats(2, 6, 40, mean=mean), gain, shift], attributes)


def quantized_conv(axis=0):
    scales = RNG.uniform(0.002, 0.01, 6).astype("float32")
    weights = Quantized(scales, np.zeros(6, "int8"), constant(bytes_of("int8", 6, 6, 3, 3)), axis)
    source = Quantized(0.02, np.uint8(100), bytes_of("uint8", 1, 6, 7, 7))
    result = Quantized(0.1, np.uint8(120))
    return Case("Conv", [source, weights], {"pads": [1] * 4}, quantized=result)


def window_geometry():
    yield as_if(conv(7, 8, pads=[0, 1, 2, 1]), pads=[2, 1, 0, 1])
    yield as_if(conv(7, 8, pads=[1, 2, 0, 1], group=2), pads=[1, 0, 0, 3])
    yield as_if(conv(12, auto_pad="SAME_LOWER", strides=[2]), auto_pad="SAME_UPPER")
    yield as_if(conv(5, 5, 5, pads=[2] * 6, dilations=[2] * 3), pads=[1] * 6, dilations=None)
    yield as_if(conv(9, 9, pads=[2] * 4, dilations=[2, 2]), pads=[1, 1, 3, 3])
    transposed = conv(4, 4, op="ConvTranspose", group=2, strides=[2, 2], pads=[0, 0, 1, 1])
    yield as_if(transposed, pads=[1, 1, 0, 0])
    yield as_if(pool("AveragePool", pads=[1] * 4), count_include_pad=1)
    yield as_if(pool("AveragePool", pads=[1] * 4, count_include_pad=1), count_include_pad=0)
    yield as_if(pool("AveragePool", ceil_mode=1), pads=[0, 0, 1, 1], count_include_pad=1)
    yield as_if(pool("MaxPool", ceil_mode=1), pads=[1, 1, 0, 0], ceil_mode=0)
    yield as_if(pool("LpPool", p=3, pads=[0, 0, 1, 1]), pads=[1, 1, 0, 0])
    pads = Case("Pad", [floats(3, 5, 6), constant([1, 2]), None, constant([-1])])
    yield as_if(pads, inputs={1: constant([2, 1])})


def attribute():
    yield as_if(gemm(alpha=0.4, beta=2.0), alpha=None)
    yield as_if(gemm(transB=1), transB=0)
    yield as_if(resize(mode="cubic"), cubic_coeff_a=-0.5)
    yield as_if(resize(mode="cubic"), mode="linear")
    yield as_if(resize((1, 1, 0.6, 0.5), mode="linear", antialias=1), antialias=0)
    yield as_if(norm("LayerNormalization", 40, epsilon=0.1), epsilon=None)
    yield as_if(Case("HardSigmoid", [floats(40)], {"alpha": 1 / 6}), alpha=None)
    yield as_if(Case("Gelu", [floats(200)], {"approximate": "tanh"}), approximate=None)
    yield as_if(Case("Pad", [floats(5, 6), constant([1, 2, 2, 1])], {"mode": "wrap"}), mode="edge")
    yield as_if(Case("DepthToSpace", [floats(1, 8, 3, 3)], {"blocksize": 2}), mode="CRD")
    yield as_if(Case("Mod", [RNG.integers(-99, 99, 60), constant([7])]), fmod=1)
    yield as_if(Case("Trilu", [floats(6, 6)], {"upper": 0}), upper=None)
    yield as_if(Case("CumSum", [floats(4, 9), constant(1)], {"exclusive": 1}), exclusive=None)


def resize_convention():
    for mode in ("nearest", "linear", "cubic"):
        yield as_if(resize(mode=mode), coordinate_transformation_mode="asymmetric")
    yield as_if(resize(nearest_mode="ceil"), nearest_mode="floor")
    case = resize(mode="linear")
    yield case, on_ort(replace(case, inputs=[case.inputs[0], None, None, constant([1, 2, 8, 13])]))
    grid = RNG.uniform(-1, 1, (1, 5, 5, 2)).astype("float32")
    yield as_if(Case("GridSample", [floats(1, 2, 6, 6), grid]), align_corners=1)


def bias():
    yield as_if(conv(6, 6), inputs={2: None})
    yield as_if(gemm(beta=0.5), beta=1.0)
    yield as_if(norm("InstanceNormalization", 6), inputs={2: constant(np.zeros(6, "float32"))})
    operands = [floats(2, 5, 8), constant(floats(8, 24) / 3), constant(floats(24))]
    attention = Case(
        "com.microsoft:Attention", operands, {"num_heads": 2}, output_types=["float32"]
    )
    yield as_if(attention, inputs={2: constant(np.zeros(24, "float32"))})


def layout():
    yield as_if(Case("Softmax", [floats(3, 5, 6)], {"axis": 1}), axis=2)
    yield as_if(
        Case("ReduceL2", [floats(6, 6, 6), constant([1])], {"keepdims": 0}),
        inputs={1: constant([2])},
    )
    case = conv(6, 6)
    yield as_if(case, inputs={1: constant(case.inputs[1].values[..., ::-1, ::-1].copy())})
    yield as_if(case, inputs={1: constant(case.inputs[1].values.swapaxes(2, 3).copy())})


def activation():
    clip = Case("Clip", [3 * floats(60), constant(-0.5), constant(2.5)])
    yield as_if(clip, inputs={1: constant(0.0), 2: constant(6.0)})
    yield as_if(clip, inputs={2: None})


def per_channel_scale():
    case = quantized_conv(axis=1)
    yield as_if(case, inputs={1: replace(case.inputs[1], axis=0)})
    case = quantized_conv()
    weights = case.inputs[1]
    yield as_if(case, inputs={1: replace(weights, scale=np.full(6, weights.scale[0]))})
    parameters = [constant(RNG.uniform(0.01, 0.05, 6), "float32"), constant(np.zeros(6, "int8"))]
    yield as_if(Case("QuantizeLinear", [floats(6, 6), *parameters], {"axis": 0}), axis=1)
    yield as_if(
        Case("DequantizeLinear", [bytes_of("int8", 6, 6), *parameters], {"axis": 0}), axis=1
    )


def integer_product():
    operands = [bytes_of("uint8", 9, 40), constant(bytes_of("int8", 40, 8))]
    return Case("MatMulInteger", [*operands, constant(np.uint8(90)), None])


def zero_point():
    case = integer_product()  # ONNX Runtime's own sums would saturate without VNNI
    yield case, case.inputs[0].astype("int32") @ case.inputs[1].values
    case = quantized_conv()
    yield as_if(case, inputs={0: replace(case.inputs[0], zero_point=np.uint8(93))})
    zeros = np.array([0, 9, -20, 31, 5, -7], "int8")
    scales = constant(np.linspace(0.02, 0.05, 6), "float32")
    case = Case("QuantizeLinear", [floats(9, 6), scales, constant(zeros)])
    yield as_if(case, inputs={2: constant(0 * zeros)})
    case = Case("DequantizeLinear", [bytes_of("int8", 9, 6), scales, constant(zeros)])
    yield as_if(case, inputs={2: constant(-zeros)})


def saturated_product(a, b, zero):
    pairs = (a.astype(int)[:, :, None] * b).reshape(len(a), -1, 2, b.shape[1]).sum(2)
    return pairs.clip(-(2**15), 2**15 - 1).sum(1) - zero * b.sum(0, dtype=int)


def saturation():
    case = integer_product()
    yield case, saturated_product(case.inputs[0], case.inputs[1].values, 90).astype("int32")
    stored, weights = case.inputs[0].copy(), case.inputs[1]
    stored[0, :2] = 0, 255
    reals = (stored.astype("float32") - 90) / 32
    inputs = [reals, weights, constant(0.01)]
    dynamic = Case("com.microsoft:DynamicQuantizeMatMul", inputs, output_types=["float32"])
    yield dynamic, (saturated_product(stored, weights.values, 90) / 3200).astype("float32")


def integer_overflow():
    wide = RNG.integers(2**31, 2**40, 40)
    yield Case("Cast", [wide], {"to": 1}), wide.astype("int32").astype("float32")
    yield (
        Case("Add", [wide >> 10, wide >> 9]),
        ((wide >> 10) + (wide >> 9)).astype("int32").astype(int),
    )


def normalized(case, mean, variance):
    x, gain, shift = case.inputs
    shape = (-1,) if case.op == "LayerNormalization" else (-1, 1)
    with np.errstate(invalid="ignore"):
        normal = (x - mean) / np.sqrt(variance + np.float32(1e-5))
    return case, normal * gain.values.reshape(shape) + shift.values.reshape(shape)


def cancellation():
    for op, count in (("LayerNormalization", 40), ("InstanceNormalization", 6)):
        case = norm(op, count, mean=1500)
        lanes = case.inputs[0].reshape(2, 6, 10, 4)  # an order of sums that no hypothesis has
        mean, squares = (v.sum(2).sum(2, keepdims=True) / 40 for v in (lanes, lanes * lanes))
        yield normalized(case, mean, squares - mean * mean)
    logits = 60 * floats(12, 5)
    with np.errstate(all="ignore"):
        yield Case("Softmax", [logits], {"axis": 0}), np.exp(logits) / np.exp(logits).sum(0)


def partial_sum():
    case = norm("LayerNormalization", 40)
    head = case.inputs[0][..., :32]
    yield normalized(case, head.mean(-1, keepdims=True), head.var(-1, keepdims=True))
    case = conv(6, 6)
    kept = (np.arange(36) < 32).reshape(4, 3, 3)
    yield as_if(case, inputs={1: constant(case.inputs[1].values * kept)})


def padding_value():
    case = pool("MaxPool", pads=[1] * 4)
    x = case.inputs[0] - 2
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    yield replace(case, inputs=[x]), as_if(case, inputs={0: padded}, pads=None)[1]
    case = quantized_conv()
    source = replace(
        case.inputs[0], values=np.pad(case.inputs[0].values, [(0, 0), (0, 0), (1, 1), (1, 1)])
    )
    yield as_if(case, inputs={0: source}, pads=None)


MAKERS = [window_geometry, attribute, resize_convention, bias, layout, activation, zero_point]
MAKERS += [
    per_channel_scale,
    saturation,
    integer_overflow,
    cancellation,
    partial_sum,
    padding_value,
]


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """For each maker, its cases with their findings."""
    rows = [(maker, *pair) for maker in MAKERS for pair in maker()]
    packed, folder = Packed([case for _, case, _ in rows]), tmp_path_factory.mktemp("defects")
    results = {names[0]: row[2] for names, row in zip(packed.results, rows, strict=True)}
    np.savez(folder / "dump.npz", **packed.feeds, **results)
    report = diff(packed.save(folder)[0], f"dump:{folder / 'dump.npz'}")
    faults = {f["op_index"]: f for f in report["findings"] if f["severity"] == "fault"}
    return [(*row[:2], faults.get(i, {})) for row, i in zip(rows, packed.indices, strict=True)]


@pytest.mark.parametrize("maker", MAKERS)
def test_defect_is_named_and_proven(maker, judged):
    wanted = maker.__name__.replace("_", "-"), "proven"
    wrong = [
        f"{case.describe()}: {found.get('cause')} {found.get('also_fits')} {found.get('message')}"
        for own, case, found in judged
        if own is maker and (found.get("cause"), found.get("confidence")) != wanted
    ]
    assert not wrong, "\n".join(wrong)


def test_an_old_softmax_along_one_other_axis(tmp_path):
    logits = np.random.default_rng(0).normal(0, 1, (2, 9, 4)).astype("float32")
    packed = Packed([Case("Softmax", [logits], {"axis": 2}, opset=11)])
    wrong = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    np.savez(tmp_path / "dump.npz", **packed.feeds, **{packed.results[0][0]: wrong})
    found = diff(packed.save(tmp_path)[0], f"dump:{tmp_path / 'dump.npz'}")["findings"][0]
    assert (found["cause"], found["confidence"]) == ("layout", "proven"), found
