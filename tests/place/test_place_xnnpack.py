"""The XNNPACK rules against the live delegate, node by node."""

import importlib
import sys

import numpy as np
import pytest
from support import movement_cases, reduction_cases
from support.op_cases import Case, Operand, constant, pack, seeded
from support.place import place, where
from support.program import QUICK_PROGRAM, ROOT, shared

# LiteRT itself refuses these files.
UNLOADABLE = {"mobilenet_v1_025_edgetpu", "person_detect_int8"}


def op_tests(name):
    sys.path.insert(0, str(ROOT / "tests" / "ops"))
    try:
        return importlib.import_module(name)
    finally:
        sys.path.pop(0)


def makers_of(family):
    if family == "linear":
        return [maker for group in op_tests("test_linear").FAMILIES.values() for maker in group]
    if family == "movement":
        return movement_cases.STATIC_MOVERS + reduction_cases.FOLDS + reduction_cases.ROUNDED
    if family == "binary":
        tests = op_tests("test_pointwise_binary")
        return tests.ARITHMETIC_MAKERS + tests.OTHER_MAKERS
    tests = op_tests("test_pointwise_unary")
    return tests.FLOAT_MAKERS + tests.COMMON_MAKERS + tests.RARER_MAKERS


def real(*shape, dtype="float32"):
    return Operand(np.ones(shape, dtype))


def byte(*shape, scale=0.1, zero_point=0, dtype="int8"):
    return Operand(np.ones(shape, dtype), scale, zero_point)


def weights(*shape, dtype="float32", **quant):
    return constant(np.ones(shape), dtype, **quant)


def edge_cases():
    """Each side of the limits that random cases seldom reach."""
    x, image = real(2, 6), real(1, 6, 6, 2)
    strides = {"strideH": 1, "strideW": 1}
    for count in (1, 2, 5, 6, 9):
        yield Case("CONCATENATION", [x] * count, [real(2 * count, 6)], "ConcatenationOptions")
    for count in (1, 2, 3, 6):
        pieces = [real(2, 6 // count)] * count
        yield Case("SPLIT", [constant(1), x], pieces, "SplitOptions", {"numSplits": count})
    for shape in ([-1], [12], [-1, 12]):
        yield Case("RESHAPE", [x, constant(shape)], [real(*[1, 12][-len(shape) :])])
    yield Case("RESHAPE", [byte(2, 6), constant([12])], [byte(12, scale=0.2)])
    yield Case("RESHAPE", [x, constant([1] * 6 + [12])], [real(*[1] * 6, 12)])
    yield Case("EXPAND_DIMS", [x, constant(0)], [real(1, 2, 6)])
    for scale in (1e-6, 1e-3, 1, 50):
        for op in ("ADD", "SUB", "MUL"):
            yield Case(op, [byte(4, scale=scale), byte(4)], [byte(4)], op.title() + "Options")
        yield Case("QUANTIZE", [byte(4, scale=scale)], [byte(4)])
    for alpha in (0, 1e-3, 0.5):
        for operand in (x, byte(4)):
            yield Case("LEAKY_RELU", [operand], [operand], "LeakyReluOptions", {"alpha": alpha})
    for beta in (1, 2):
        yield Case("SOFTMAX", [x], [x], "SoftmaxOptions", {"beta": beta})
    for slope in (real(6), weights(6), weights(2, 6)):
        yield Case("PRELU", [x, slope], [x])
    for kernel in (
        real(2, 1, 1, 2),
        weights(2, 1, 1, 2),
        weights(2, 1, 1, 2, dtype="int8", scale=1),
    ):
        for bias in (real(2), weights(2)):
            yield Case("CONV_2D", [image, kernel, bias], [image], "Conv2DOptions", strides)
    for kernel in (real(1, 1, 1, 2), weights(1, 1, 1, 2, dtype="int8", scale=[1, 1], axis=3)):
        fields = {**strides, "depthMultiplier": 1}
        inputs = [image, kernel, weights(2)]
        yield Case("DEPTHWISE_CONV_2D", inputs, [image], "DepthwiseConv2DOptions", fields)
    for matrix in (real(3, 6), weights(3, 6, dtype="int8", scale=1)):
        yield Case("FULLY_CONNECTED", [x, matrix, real(3)], [real(2, 3)], "FullyConnectedOptions")
    inputs = [byte(2, 6), byte(3, 6), None]
    yield Case("FULLY_CONNECTED", inputs, [byte(2, 3)], "FullyConnectedOptions")
    yield Case("ABS", [real(*[1] * 7)], [real(*[1] * 7)])
    yield Case("ABS", [real(0, 2)], [real(0, 2)])
    yield Case("SLICE", [x, constant([0, 0]), constant([0, 6])], [real(0, 6)])
    yield Case("PAD", [x, constant([[0, 0], [1, 1]], "int64")], [real(2, 8)])
    yield Case("MEAN", [x, constant([])], [x], "ReducerOptions")
    yield Case("CAST", [real(4, dtype="float16")], [real(4)])
    yield Case("DEQUANTIZE", [real(4, dtype="float16")], [real(4)])


@pytest.mark.parametrize("family", ["linear", "movement", "binary", "unary", "edges"])
def test_one_op_cases(family, tmp_path):
    cases = edge_cases() if family == "edges" else seeded(makers_of(family), 12)
    cases = [case for case in cases if "litert:xnnpack" in case.runtimes]
    model, _ = pack(cases, tmp_path)
    predicted = place(model, "--rules", "xnnpack")
    live = place(model, "--on", "litert:xnnpack,via=python", "--max-probes", 0)
    wrong = [
        f"{case.describe()}: {op.get('reason', 'taken')}"
        for case, op, truth in zip(cases, predicted["ops"], where(live), strict=True)
        if op["where"] != truth
    ]
    assert not wrong, "\n".join(wrong)
    from_c = place(model, "--on", "litert:xnnpack,via=c", "--max-probes", 0)
    assert predicted["placement"] == from_c["placement"]
    assert set(where(live)) == {"cpu", "delegate"}


def test_corpus():
    models = [m for m in sorted(shared("corpus/tflite").iterdir()) if m.stem not in UNLOADABLE]
    assert len(models) >= 29
    for model in models:
        predicted = place(model, "--rules", "xnnpack", program=QUICK_PROGRAM)
        backend = ["--on", "litert:xnnpack,via=python", "--max-probes", 0]
        live = place(model, *backend, program=QUICK_PROGRAM)
        assert predicted["placement"] == live["placement"], model.name
        assert where(predicted) == where(live), model.name
