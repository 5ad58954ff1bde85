"""ONNX's recurrent layers and suppression, held against ONNX Runtime and OpenVINO."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.onnx_cases import BACKENDS, ORT, Case, Packed, check, constant, judge, judge_values
from support.op_cases import pick, seeded

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
PARAMETERS = {"Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2, "LeakyRelu": 1, "Elu": 1}
PARAMETERS |= {"ThresholdedRelu": 1, "Relu": 0, "Softsign": 0, "Softplus": 0, "Tanh": 0}


def normal(rng, *shape, size=1.0):
    return rng.normal(0, size, shape).astype("float32")


def layer(rng, op=None, steps=None):
    op = op or pick(rng, list(GATES))
    steps = steps or pick(rng, [1, 4, 20])
    batches, width, units = pick(rng, [1, 3]), pick(rng, [2, 9]), pick(rng, [3, 16])
    direction = pick(rng, ["forward", "reverse", "bidirectional"])
    ways, rows = 1 + (direction == "bidirectional"), GATES[op] * units
    states = 1 + (op == "LSTM")
    inputs = [
        normal(rng, steps, batches, width),
        constant(normal(rng, ways, rows, width, size=width**-0.5)),
        constant(normal(rng, ways, rows, units, size=units**-0.5)),
        pick(rng, [None, constant(normal(rng, ways, 2 * rows, size=0.3))]),
        pick(rng, [None, rng.integers(1, steps + 1, batches).astype("int32")]),
        *(pick(rng, [None, normal(rng, ways, batches, units)]) for _ in range(states)),
    ]
    attributes = {"hidden_size": units, "direction": direction}
    if op == "GRU":
        attributes["linear_before_reset"] = pick(rng, [0, 1])
    return Case(op, inputs, attributes, outputs=1 + states)


def clipped_layer(rng):
    case = layer(rng)
    case.attributes["clip"], case.runtimes = 0.7, ORT
    return case


def lstm_with_peepholes(rng):
    case = layer(rng, "LSTM")
    ways, _, units = case.inputs[2].values.shape
    case.inputs.append(constant(normal(rng, ways, 3 * units, size=0.3)))
    case.attributes["input_forget"], case.runtimes = pick(rng, [0, 1]), ORT
    return case


def layer_with_other_functions(rng):
    case = layer(rng, steps=3)
    count = FUNCTIONS[case.op] * len(case.inputs[1].values)
    names = [pick(rng, list(PARAMETERS)) for _ in range(count)]
    if case.op == "RNN":
        names = [pick(rng, ["Affine", "ScaledTanh", "HardSigmoid"]) for _ in names]
    case.attributes["activations"], case.runtimes = names, ORT
    for least, name in enumerate(["activation_alpha", "activation_beta"], 1):
        values = [rng.uniform(0.2, 0.8) for each in names if PARAMETERS[each] >= least]
        case.attributes[name] = values or None
    return case


def dynamic_lstm(rng):
    case = layer(rng, "LSTM")
    parameters = []
    for place in (1, 2):
        weights = case.inputs[place].values.swapaxes(1, 2)
        # Seven bits keep pairs of products within 16, on any CPU.
        scales = abs(weights).max(axis=pick(rng, [1, (1, 2)]), keepdims=True) / np.float32(63)
        case.inputs[place] = constant((weights / scales).round(), "int8")
        scales = scales[:, 0, 0] if scales.shape[2] == 1 else scales[:, 0]
        parameters += [constant(scales), constant(np.zeros(scales.shape, "int8"))]
    op, inputs = "com.microsoft:DynamicQuantizeLSTM", [*case.inputs, None, *parameters]
    return Case(op, inputs, case.attributes, 3, runtimes=ORT, output_types=["float32"] * 3)


def suppression(rng):
    batches, classes, count = pick(rng, [1, 2]), pick(rng, [1, 3]), pick(rng, [5, 40])
    is_centred = pick(rng, [0, 1])
    boxes = rng.uniform(0.1, 1, (batches, count, 4)).astype("float32")
    scores = rng.uniform(0, 1, (batches, classes, count)).round(pick(rng, [1, 7])).astype("float32")
    limits = [constant([pick(rng, [3, 100])]), constant([pick(rng, [0.1, 0.5])]), constant([0.3])]
    inputs = [boxes, scores, *limits[: pick(rng, [1, 2, 3])]]
    runtimes = ORT if len(inputs) == 3 else ("ort", "openvino")  # see the test of its defect
    return Case("NonMaxSuppression", inputs, {"center_point_box": is_centred}, runtimes=runtimes)


@pytest.mark.parametrize("backend", [*BACKENDS, "openvino,precision=fp32"])
def test_layers_are_sound(backend, tmp_path):
    others = seeded([clipped_layer, lstm_with_peepholes, layer_with_other_functions], count=12)
    others += seeded([dynamic_lstm], count=12)
    check(seeded([layer], count=24) + others, backend, tmp_path)


@pytest.mark.parametrize("backend", BACKENDS)
def test_suppression_is_sound(backend, tmp_path):
    check(seeded([suppression], count=20), backend, tmp_path)


def test_a_small_error_in_a_layer_is_caught(tmp_path):
    cases, results = [], []
    for op in GATES:
        case = layer(np.random.default_rng(3), op, steps=20)
        case.inputs[4] = None
        packed = Packed([case])
        right = ReferenceEvaluator(packed.model).run(None, packed.feeds)
        cases += [case, Case(**vars(case))]
        results += [right, [right[0] * np.float32(1.001), *right[1:]]]
    statuses = [op["status"] for op in judge_values(cases, results, tmp_path)]
    assert statuses == ["rounding", "fault"] * len(GATES)


def test_a_function_without_defaults_needs_its_parameters(tmp_path):
    ones = np.ones((1, 1, 1), "float32")
    cases = [
        Case("RNN", [ones] * 3, {"hidden_size": 1, "activations": [name]})
        for name in ("Affine", "ScaledTanh", "Relu")
    ]
    judged = judge_values(cases, [[ones[None] * value] for value in (0, 0, 1)], tmp_path)
    assert [op["status"] for op in judged] == ["unchecked", "unchecked", "exact"]


def test_suppression_may_break_ties_either_way(tmp_path):
    boxes = np.array([[[0, 0, 1, 1], [0, 0, 1, 1.1], [2, 2, 3, 3], [4, 4, 5, 5]]], "float32")
    scores = np.array([[[0.9, 0.9, 0.5, 0.25]]], "float32")
    inputs = [boxes, scores, constant([9]), constant([0.5]), constant([0.25])]
    answers = [
        ([0, 2], "exact"),
        ([1, 2], "rounding"),
        ([0, 2, 3], "rounding"),
        ([0, 1], "fault"),
        ([2, 0], "fault"),
        ([0], "fault"),
    ]
    cases = [Case("NonMaxSuppression", inputs) for _ in answers]
    results = [[np.array([[0, 0, box] for box in picks])] for picks, _ in answers]
    statuses = [op["status"] for op in judge_values(cases, results, tmp_path)]
    assert statuses == [status for _, status in answers]


def test_openvino_suppresses_at_an_overlap_that_equals_the_threshold(tmp_path):
    apart = np.array([[[0, 0, 1, 1], [2, 2, 3, 3]]], "float32")
    inputs = [apart, np.array([[[0.9, 0.8]]], "float32"), constant([5]), constant([0.0])]
    [op] = judge([Case("NonMaxSuppression", inputs)], "openvino", tmp_path)
    assert op["status"] == "fault"
    assert "int64 1x3, and should be int64 2x3" in op["said"][0]
