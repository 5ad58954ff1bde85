"""Tensors that are not float32, ops that no runtime has yet, and results that must be caught."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from support.onnx_cases import Case, Packed, check, constant, judge_values
from support.op_cases import seeded
from support.pointwise_cases import FULL_PRECISION, makers
from support.program import diff
from test_onnx_pointwise import CURVES, GROUPS, binary, floats, softmax, unary
from test_onnx_pointwise_quantized import dynamic, quantize


def reference(case):
    packed = Packed([case])
    return [np.asarray(y) for y in ReferenceEvaluator(packed.model).run(None, packed.feeds)]


def statuses(cases, values, folder):
    return [op["status"] for op in judge_values(cases, values, folder)]


@pytest.mark.parametrize("backend", FULL_PRECISION)
def test_fp16_and_float64_tensors(backend, tmp_path):
    types = ["float16", "float64"]
    cases = [
        *makers(unary, ["Floor", "Exp", "Log", "Sqrt", "Tanh", "Sigmoid", "Relu"], types),
        *makers(binary, ["Add", "Mul", "Div", "Pow", "Max", "Less"], types),
        *makers(softmax, ["Softmax", "LogSoftmax"], types),
    ]
    judged = check(seeded(cases, 1), backend, tmp_path)
    rules = {op["target"]["rule"] for case, op in judged if case.inputs[0].dtype == "float64"}
    assert ("float32-arithmetic" in rules) == backend.startswith("openvino")


def test_a_float64_result_is_widened_only_if_it_lies_in_float32(tmp_path):
    x = floats(np.random.default_rng(0), dtype="float64")
    cases = [Case("Exp", [x]) for _ in range(4)]
    exact, short = np.exp(x), np.exp(x.astype("float32"))
    values = [exact, short, exact * (1 + 1e-9), short * np.float32(1.001)]
    records = judge_values(cases, [[y.astype("float64")] for y in values], tmp_path)
    assert [op["status"] == "fault" for op in records] == [False, False, True, True]
    assert records[1]["target"]["rule"] == "float32-arithmetic"


def test_fp16_tensors_are_judged_closely(tmp_path):
    """An input that was not rounded is sound; an error of 1 in 50 is not."""
    x = floats(np.random.default_rng(0))
    cases = [Case("Exp", [x.astype("float16")]) for _ in range(3)]
    once = np.exp(x.astype("float16").astype("float32"))
    values = [[y.astype("float16")] for y in (once, np.exp(x), once * 1.02)]
    records = judge_values(cases, values, tmp_path)
    assert records[0]["target"]["rule"] in ("exact", None)
    assert records[1]["target"]["rule"] == "fp16-tensors"
    assert records[2]["status"] == "fault"


def newest(rng, op):
    x = floats(rng)
    inputs = [x, floats(rng)] if op.endswith("GLU") else [np.abs(x)]
    options = {"alpha": 1.5} if op.startswith("Swi") else {}
    return Case(op, inputs, options, opset=29)


def test_a_small_error_is_caught_in_every_float_op(tmp_path):
    chosen = [*CURVES, *GROUPS["floats"][0], *GROUPS["forms"][0]]
    chosen += makers(newest, ["Log1p", "Expm1", "Swish", "SwiGLU", "GeGLU"])
    cases = [case for case in seeded(chosen, 1) if ":" not in case.op and case.opset > 12]
    cases = [case for case in cases if case.op == "Where" or case.inputs[0].dtype == "float32"]
    cases = [case for case in cases if reference(case)[0].dtype == "float32"]
    right = [reference(case) for case in cases]
    assert len(cases) > 50
    assert set(statuses(cases, right, tmp_path)) <= {"exact", "rounding"}
    wrong = [
        [np.asarray(y * np.float32(1.004) + (not y.any())) for y in outputs] for outputs in right
    ]
    found = zip(cases, statuses(cases, wrong, tmp_path), strict=True)
    assert [case.describe() for case, status in found if status != "fault"] == []


def test_ties_go_to_even_and_truncation_is_caught(tmp_path):
    x = np.arange(-40, 40, dtype="float32") / 4
    cases = [Case("QuantizeLinear", [x, constant(1.0), constant(3, "int8")]) for _ in range(2)]
    values = [[(rounding(x) + 3).astype("int8")] for rounding in (np.rint, np.trunc)]
    assert statuses(cases, values, tmp_path) == ["exact", "fault"]
    cases = seeded([*makers(quantize, ["QuantizeLinear"], ["uint8"]), dynamic], 4)
    right = [reference(case) for case in cases]
    assert set(statuses(cases, right, tmp_path)) == {"exact"}
    assert set(statuses(cases, [[y[0] ^ 2, *y[1:]] for y in right], tmp_path)) == {"fault"}


def test_a_dynamic_zero_point_on_a_tie_may_go_either_way(tmp_path):
    x = np.float32([-127.5, 127.5, *np.arange(-20, 20) + 0.25])
    cases = [Case("DynamicQuantizeLinear", [x], outputs=3) for _ in range(3)]
    values = [
        [np.clip(np.rint(x) + zero, 0, 255).astype("uint8"), np.float32(1), np.uint8(zero)]
        for zero in (128, 127, 126)
    ]
    assert statuses(cases, values, tmp_path) == ["exact", "rounding", "fault"]


def test_old_opsets_broadcast_from_an_axis(tmp_path):
    rng = np.random.default_rng(0)
    a, b = floats(rng, (2, 3, 3)), floats(rng, (3,))
    options = [{"broadcast": 1, "axis": axis} for axis in (1, None, 1)]
    cases = [Case("Sub", [a, b], option, opset=6) for option in options]
    cases.append(Case("PRelu", [a, constant(b)], opset=6))
    values = [[a - b[:, None]], [a - b], [a - b], [np.where(a < 0, a * b[:, None], a)]]
    assert statuses(cases, values, tmp_path) == ["exact", "exact", "fault", "exact"]


NARROW = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "int4", "uint4"]


def test_narrow_types_between_quantize_and_dequantize(tmp_path):
    rng = np.random.default_rng(0)
    packed = Packed([Case("Identity", [floats(rng, (6, 40))])])
    graph = packed.model.graph
    for name in NARROW:
        zero = helper.np_dtype_to_tensor_dtype(np.dtype(getattr(ml_dtypes, name)))
        scales = rng.uniform(0.02, 0.5, 6)
        graph.initializer.append(helper.make_tensor(f"{name}_s", 1, [6], scales))
        graph.initializer.append(helper.make_tensor(f"{name}_z", zero, [6], [0] * 6))
        for op, source, target in ("Q", "input0", f"{name}_q"), ("Deq", f"{name}_q", name):
            inputs = [source, f"{name}_s", f"{name}_z"]
            graph.node.append(helper.make_node(f"{op}uantizeLinear", inputs, [target], axis=0))
        graph.output.append(helper.make_tensor_value_info(name, 1, None))
    model, *inputs = packed.save(tmp_path)
    report = diff(model, "ort,opt=none", *inputs, "--ref", "oracle:ort")
    assert {op["status"] for op in report["ops"]} == {"exact"}
