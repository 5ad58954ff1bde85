"""Wrong results are caught: the real runtimes' own defects, and small planted ones."""

import numpy as np
import pytest
from support.op_cases import Case, Operand, judge, like, output, pack
from support.program import diff, opblame
from tflite_builder import Model

STEPS = np.arange(1, 101)
INT32 = Operand(np.int32(STEPS - 50))


def int8(values, scale, zero_point=0):
    return Operand(np.asarray(values, "int8"), scale, zero_point)


def unary(op, x, scale, zero_point=0):
    return Case(op, [x], [output(x.shape, "int8", scale, zero_point)])


def with_result(case, values, folder):
    """The report on a dump in which the case's output holds `values`."""
    model, inputs = pack([case], folder)
    values = np.asarray(values).astype(case.outputs[0].values.dtype)
    np.savez(folder / "dump.npz", **np.load(inputs), **{f"t{len(case.inputs)}": values})
    return diff(model, f"dump:{folder / 'dump.npz'}")


# The runtime, the case, and in NumPy what the op means and what the runtime gives instead.
DEFECTS = {
    "relu6 does not rescale": (
        "tflm",
        unary("RELU6", int8(STEPS, 0.25), 0.125),
        np.minimum(2 * STEPS, 48),
        np.minimum(STEPS, 24),
    ),
    "add_n subtracts a zero point too many": (
        "tflm",
        Case("ADD_N", [int8(STEPS, 1.0, 40)] * 2, [int8(STEPS, 2.0)]),
        STEPS - 40,
        STEPS - 60,
    ),
    "dequantize takes the first channel's scale for all": (
        "tflm",
        Case("DEQUANTIZE", [int8([[1, 2], [3, 4]], [1.0, 0.5])], [output((2, 2), "float32")]),
        [[1, 2], [1.5, 2]],
        [[1, 2], [3, 4]],
    ),
    "int32 add drops its activation": (
        "tflm",
        Case("ADD", [INT32] * 2, [INT32], "AddOptions", {"fusedActivationFunction": 1}),
        np.maximum(2 * INT32.values, 0),
        2 * INT32.values,
    ),
    "div fails on a quotient far below one step": (
        "litert:cpu",
        Case(
            "DIV",
            [int8([1, 2, 100], 1.0), int8([100] * 3, 1.0)],
            [int8([0] * 3, 0.25)],
            "DivOptions",
        ),
        [0, 0, 4],
        [127, 127, 4],
    ),
    "int8 mul wraps past 2^15 steps": (
        "litert:cpu",
        Case("MUL", [int8([1, 100] * 8, 1.0)] * 2, [int8([0] * 16, 0.25, 5)], "MulOptions"),
        [9, 127] * 8,
        [9, -128] * 8,
    ),
    "mul does not saturate with a multiplier past 2^31": (
        "litert:ref",
        Case(
            "MUL", [int8([1, -2], 2**-5), int8([3, 4], 2**-8)], [int8([0, 0], 2**-76)], "MulOptions"
        ),
        [127, -128],
        [2, -4],
    ),
    "sqrt truncates": (
        "litert:cpu",
        unary("SQRT", int8(STEPS, 1.0), 0.125),
        np.round(np.sqrt(STEPS) * 8),
        np.floor(np.sqrt(STEPS) * 8),
    ),
    "neg ignores the zero point": (
        "litert:cpu",
        unary("NEG", int8(STEPS, 1.0, 3), 1.0, 3),
        6 - STEPS,
        -STEPS,
    ),
    "maximum does not rescale": (
        "litert:cpu",
        Case("MAXIMUM", [int8(STEPS, 1.0), int8(STEPS, 2.0)], [int8(STEPS, 1.0)]),
        np.minimum(2 * STEPS, 127),
        STEPS,
    ),
    "less fails with a scale above 1": (
        "litert:cpu",
        Case("LESS", [int8(STEPS, 2.0), int8(STEPS * 0 + 50, 2.0)], [output(100, "bool")]),
        STEPS < 50,
        STEPS < 0,
    ),
    "quantize wraps past 2^31 steps": (
        "litert:ref",
        unary("QUANTIZE", Operand(np.float32([1, 2, 3e9])), 0.5),
        [2, 4, 127],
        [2, 4, -128],
    ),
}


@pytest.mark.parametrize("name", DEFECTS)
def test_real_defect(name, tmp_path):
    runtime, case, right, wrong = DEFECTS[name]
    assert judge([case], runtime, tmp_path)["verdict"] == "fault"
    assert with_result(case, right, tmp_path)["verdict"] == "identical"
    assert with_result(case, wrong, tmp_path)["verdict"] == "fault"
    model, _ = pack([case], tmp_path)
    against_numpy = diff(model, runtime, "--ref", f"dump:{tmp_path / 'dump.npz'}")
    assert [out["samples_differing"] for out in against_numpy["outputs"]] == [0]


def test_xnnpack_rsqrt_of_zero_is_nan(tmp_path):
    x = Operand(np.float32([0, 4]))
    case = Case("RSQRT", [x], [like(x)])
    [finding] = judge([case], "litert:xnnpack", tmp_path)["findings"]
    assert finding["severity"] == "fault"
    assert "NaN" in finding["message"]
    assert with_result(case, [np.inf, 0.5], tmp_path)["verdict"] == "identical"


@pytest.mark.parametrize(("op", "limit"), [("MINIMUM", np.inf), ("MAXIMUM", -np.inf)])
def test_a_clip_that_is_open_on_one_side_is_judged(op, limit, tmp_path):
    x = Operand(np.float32([-3, 4]))
    case = Case(op, [x, Operand(np.float32([limit]), is_constant=True)], [like(x)])
    assert with_result(case, [-3, 4], tmp_path)["verdict"] == "identical"
    assert with_result(case, [-3, 4.01], tmp_path)["verdict"] == "fault"


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


# Each formula, and the smallest relative error that the bound must expose.
FLOAT_FUNCTIONS = {
    "EXP": (np.exp, 4e-6),
    "LOG": (np.log, 4e-6),
    "SQRT": (np.sqrt, 2e-6),
    "LOGISTIC": (lambda x: 1 / (1 + np.exp(-x)), 2e-6),
    "HARD_SWISH": (lambda x: x * np.clip(x + 3, 0, 6) / 6, 2e-6),
    "TANH": (np.tanh, 2e-5),
    "SIN": (np.sin, 1e-3),
    "LOG_SOFTMAX": (lambda x: np.log(softmax(x)), 1e-5),
}


@pytest.mark.parametrize("op", FLOAT_FUNCTIONS)
def test_float_bounds_are_tight(op, tmp_path):
    formula, error = FLOAT_FUNCTIONS[op]
    x = Operand(np.float32(STEPS / 27))
    case, right = Case(op, [x], [like(x)]), formula(x.reals())
    assert with_result(case, right, tmp_path)["verdict"] in ("identical", "rounding")
    assert with_result(case, right * (1 + error), tmp_path)["verdict"] == "fault"


def quantised_cases():
    a, b = int8(STEPS, 0.031, 4), int8(STEPS[::-1] // 3, 0.047, -9)
    result, logits = output(100, "int8", 0.053), int8(STEPS.reshape(20, 5), 0.37)
    logits.values = logits.values * logits.values % np.int8(11)
    probabilities = output((20, 5), "int8", 1 / 256, -128)
    yield Case("ADD", [a, b], [result], "AddOptions"), a.reals() + b.reals()
    yield Case("MUL", [a, b], [result], "MulOptions"), a.reals() * b.reals()
    yield unary("LOGISTIC", a, 1 / 256, -128), 1 / (1 + np.exp(-a.reals()))
    yield unary("QUANTIZE", a, 0.053), a.reals()
    case = Case("SOFTMAX", [logits], [probabilities], "SoftmaxOptions", {"beta": 1.0})
    yield case, np.apply_along_axis(softmax, 1, logits.reals())


@pytest.mark.parametrize(
    ("case", "reals"), list(quantised_cases()), ids=lambda x: getattr(x, "op", "")
)
def test_truncation_is_a_fault(case, reals, tmp_path):
    steps = reals / np.float32(case.outputs[0].scale) + case.outputs[0].zero_point
    assert with_result(case, np.round(steps), tmp_path)["verdict"] == "identical"
    assert with_result(case, np.floor(steps), tmp_path)["verdict"] == "fault"


def test_a_fully_masked_row_leaves_softmax_checked(tmp_path):
    x = Operand(np.float32([[-1e9] * 4, [0, 1, 2, -1e9]]))
    case = Case("SOFTMAX", [x], [like(x)], "SoftmaxOptions", {"beta": 1.0})
    right = [[0.25] * 4, softmax(x.reals()[1])]
    assert with_result(case, right, tmp_path)["verdict"] == "identical"
    assert with_result(case, [[0] * 4, right[1]], tmp_path)["verdict"] == "fault"


def test_cast_is_free_only_out_of_range(tmp_path):
    x = Operand(np.float32([1.9, -1.9, 300, np.nan]))
    case = Case("CAST", [x], [output(4, "int8")])
    assert with_result(case, [1, -1, 44, 0], tmp_path)["verdict"] == "rounding"
    assert with_result(case, [2, -2, 127, 127], tmp_path)["verdict"] == "fault"


def test_floor_div_may_cross_a_whole_number_in_fp16(tmp_path):
    rng = np.random.default_rng(0)
    a, b = (Operand(np.float32(rng.uniform(1, 9, 4000) ** power)) for power in (2, 1))
    case = Case("FLOOR_DIV", [a, b], [like(a)])
    exact, in_fp16 = (
        np.floor(a.reals() / b.reals()),
        np.floor(a.values.astype("f2") / b.values.astype("f2")),
    )
    assert (exact != in_fp16).any()
    report = with_result(case, in_fp16, tmp_path)
    assert [finding["cause"] for finding in report["findings"]] == ["reduced-precision"]
    assert with_result(case, np.round(a.reals() / b.reals()), tmp_path)["verdict"] == "fault"


def test_exact_gelu_may_use_tanh(tmp_path):
    x = Operand(np.float32(STEPS / 15 - 3))
    inner = np.sqrt(2 / np.pi) * (x.reals() + 0.044715 * x.reals() ** 3)
    case = Case("GELU", [x], [like(x)], "GeluOptions", {"approximate": False})
    report = with_result(case, x.reals() / 2 * (1 + np.tanh(inner)), tmp_path)
    assert (report["verdict"], report["ops"][0]["target"]["rule"]) == ("rounding", "tanh-gelu")


def test_a_float_tensor_between_quantised_sums_is_no_fault_of_the_runtime(tmp_path):
    model = Model()
    graph = model.main
    x, doubled = graph.input([8], "int8", 0.1), graph.tensor([8], "float32", 0.1)
    graph.op("ADD", [x, x], [doubled], "AddOptions")
    graph.op("ADD", [doubled, x], [graph.output([8], "int8", 0.1)], "AddOptions")
    done = opblame("diff", model.save(tmp_path / "m.tflite"), "--on", "litert:ref")
    assert done.returncode in (2, 3) and "mixes float" in done.stdout + done.stderr
