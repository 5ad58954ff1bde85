"""Wrong answers must be caught: real defects, and real results that were tampered with."""

from dataclasses import replace

import numpy as np
import pytest
import test_sequence_recurrent as recurrent
import test_sequence_selection as selection
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support.op_cases import Case, Operand, constant, judge, judge_values, output, pack, seeded
from support.program import corpus_model, diff
from support.runners import tampering


def first_sample(case):
    def single(operand):
        if not isinstance(operand, recurrent.Samples):
            return operand
        return Operand(operand.values[0], operand.scale, operand.zero_point)

    return replace(case, inputs=[single(operand) for operand in case.inputs])


def run_on_litert(case, folder):
    """The last output of a first run, with no part of opblame involved."""
    model, inputs = pack([first_sample(case)], folder)
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(model), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    with np.load(inputs) as feeds:
        for detail in interpreter.get_input_details():
            interpreter.set_tensor(detail["index"], feeds[detail["name"]])
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[-1]["index"])


def statuses(report):
    return [op["status"] for op in report["ops"]]


def detector(is_regular):
    """Boxes 0 and 1 overlap and tie at 0.9. Box 2 (0.7) and box 3 (0.6) stand alone."""
    anchors = [
        [0.2, 0.2, 0.2, 0.2],
        [0.21, 0.2, 0.2, 0.2],
        [0.8, 0.8, 0.2, 0.2],
        [0.5, 0.5, 0.1, 0.1],
    ]
    scores = np.float32([[[0.9, 0.1], [0.9, 0.1], [0.1, 0.7], [0.6, 0.1]]])
    options = {
        "max_detections": 4,
        "max_classes_per_detection": 1,
        "use_regular_nms": is_regular,
        "nms_score_threshold": 0.5,
        "nms_iou_threshold": 0.5,
        "num_classes": 2,
        **dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 1.0),
    }
    inputs = [
        Operand(np.zeros((1, 4, 4), "float32")),
        Operand(scores),
        constant(anchors, "float32"),
    ]
    case = selection.detection_case(inputs, options)
    centres, sizes = np.hsplit(np.float32(anchors), 2)
    return case, np.hstack([centres - sizes / 2, centres + sizes / 2]), scores[0]


@pytest.mark.parametrize("is_regular", [False, True])
@pytest.mark.parametrize(
    ("picks", "is_valid"),
    [
        pytest.param([(0, 0), (2, 1), (3, 0)], True, id="first of the tie"),
        pytest.param([(1, 0), (2, 1), (3, 0)], True, id="second of the tie"),
        pytest.param([(0, 0), (1, 0), (2, 1), (3, 0)], False, id="not suppressed"),
        pytest.param([(1, 0), (3, 0), (2, 1)], False, id="out of order"),
        pytest.param([(1, 0), (3, 0)], False, id="one skipped"),
        pytest.param([(1, 0), (2, 1)], False, id="stops early"),
        pytest.param([(1, 0), (2, 1), (3, 0), (3, 0)], False, id="repeated"),
        pytest.param([(1, 0), (2, 1), (3, 0), (3, 1)], False, id="below the threshold"),
        pytest.param([(1, 0), (2, 0), (3, 0)], False, id="wrong class"),
    ],
)
def test_only_greedy_detections_pass(is_regular, picks, is_valid, tmp_path):
    case, corners, scores = detector(is_regular)
    boxes, classes, values = (out.values[0] for out in case.outputs[:3])
    boxes[:], classes[:], values[:] = 77, 77, 77  # slots past the count may hold anything
    for slot, (box, label) in enumerate(picks):
        boxes[slot], classes[slot], values[slot] = corners[box], label, scores[box, label]
    case.outputs[3].values[0] = len(picks)
    report = judge_values([case], tmp_path)
    assert statuses(report)[0] in (["exact", "rounding"] if is_valid else ["fault"])
    if is_valid and picks[0] == (1, 0):
        assert [finding["cause"] for finding in report["findings"]] == ["selection-tie"]


@pytest.mark.parametrize(
    ("picks", "status"),
    [
        ([0, 2], "exact"),
        ([1, 2], "rounding"),
        ([0, 1, 2], "fault"),
        ([2, 1], "fault"),
        ([1], "fault"),
        ([1, 9], "fault"),
    ],
)
def test_only_greedy_suppressions_pass(picks, status, tmp_path):
    boxes = np.float32([[0, 0, 1, 1], [0, 0, 1, 1.1], [5, 5, 6, 6]])
    inputs = [Operand(boxes), Operand(np.float32([0.9, 0.9, 0.5])), constant(3)]
    inputs += [constant(0.5, "float32"), constant(0, "float32")]
    outputs = [Operand(np.int32([*picks, 0, 0][:3])), Operand(np.array(len(picks), "int32"))]
    case = Case("NON_MAX_SUPPRESSION_V4", inputs, outputs)
    assert statuses(judge_values([case], tmp_path)) == [status]


def judge_tampered(cases, tamper, runtime, folder):
    model, inputs = pack([case for case in cases if runtime in case.runtimes], folder)
    return diff(model, tampering(folder / "runner", tamper, runtime), "-i", inputs)


@pytest.mark.parametrize("runtime", ["litert:cpu", "tflm"])
def test_an_integer_lstm_that_fits_no_rule_is_within_the_bound(runtime, tmp_path):
    def nudge_cells(run):
        for array in run.outputs:
            if array.dtype == np.int16:
                array.flat[0] ^= 1

    cases = seeded([recurrent.integer_lstm], count=30) + seeded([recurrent.lstm_16x8], count=4)
    report = judge_tampered(cases, nudge_cells, runtime, tmp_path)
    # Where the bound is as wide as the signal, as after some projections, nothing is claimed.
    assert set(statuses(report)) <= {"rounding", "unchecked"}
    assert statuses(report).count("rounding") >= 0.9 * len(report["ops"])
    assert all(op["target"]["fits"] == [] for op in report["ops"])


def test_an_error_of_a_tenth_of_the_range_is_a_fault(tmp_path):
    def spoil(run):
        for array in run.outputs:
            if array.dtype.kind == "f":
                array += 0.1 * np.abs(array).max()
            elif array.itemsize == 1:
                array[...] = array + np.where(array > 100, -25, 25)

    makers = [recurrent.sequence_rnn, recurrent.float_lstm, recurrent.integer_lstm]
    makers += [recurrent.float_svdf, recurrent.integer_svdf, recurrent.basic_lstm]
    report = judge_tampered(seeded(makers, count=10), spoil, "litert:cpu", tmp_path)
    assert set(statuses(report)) == {"fault"}


def assert_fault(case, runtime, folder):
    assert statuses(judge([case], runtime, folder)) == ["fault"]


@pytest.mark.parametrize("runtime", ["litert:cpu", "tflm"])
def test_an_integer_svdf_that_skips_its_relu_is_a_fault(runtime, tmp_path):
    cases = (
        recurrent.integer_svdf(np.random.default_rng(seed), output_zero=0) for seed in range(9)
    )
    case = next(case for case in cases if "litert:cpu" in case.runtimes)
    assert run_on_litert(case, tmp_path).min() < 0
    assert_fault(case, runtime, tmp_path)


@pytest.mark.parametrize("runtime", ["litert:cpu", "tflm"])
def test_an_integer_svdf_whose_sum_wraps_is_a_fault(runtime, tmp_path):
    def largest(shape):
        return constant(np.full(shape, 32767), "int16", scale=2**-15)

    x = recurrent.Samples(np.full((3, 1, 1), 127, "int8"), 1.0)
    inputs = [x, constant([[127]] * 3, "int8", scale=1.0), largest((3, 1))]
    inputs += [constant([0], scale=2**-30), recurrent.State((1, 3), "int16", 2**-15)]
    fields = {"rank": 3, "fusedActivationFunction": recurrent.RELU}
    case = Case("SVDF", inputs, [output((1, 1), "int8", 1 / 32, -128)], "SVDFOptions", fields)
    assert run_on_litert(case, tmp_path).item() == -128  # three products of 1 should give 96 - 128
    assert_fault(case, runtime, tmp_path)


def test_an_int8_svdf_state_that_wraps_is_a_fault_on_tflm(tmp_path):
    # The response 127 plus the zero point 10 should saturate; TFLM clamps first, and stores -119.
    one = constant([[1]], "int8", scale=1.0)
    inputs = [recurrent.Samples(np.full((1, 1, 1), 127, "int8"), 1.0), one, one]
    inputs += [constant([0], scale=1.0), recurrent.State((1, 1), "int8", 1.0, 10)]
    fields = {"rank": 1, "fusedActivationFunction": recurrent.RELU}
    case = Case("SVDF", inputs, [output((1, 1), "int8", 1.0, -128)], "SVDFOptions", fields)
    assert_fault(case, "tflm", tmp_path)


def test_peepholes_with_a_narrow_projection_are_a_fault(tmp_path):
    has = recurrent.Features(peephole=True, projection=True)
    case = recurrent.integer_lstm(np.random.default_rng(1), has, shape=(8, 12, 4))
    assert_fault(case, "litert:cpu", tmp_path)
    before = run_on_litert(case, tmp_path)
    for peephole in case.inputs[9:12]:
        peephole.values[4:] = 32767  # it reads as many of them as it has outputs
    assert np.array_equal(run_on_litert(case, tmp_path), before)


def test_a_projection_clip_that_ignores_the_zero_point_is_a_fault(tmp_path):
    has, clip = recurrent.Features(projection=True), {"projClip": 0.3}
    case = recurrent.integer_lstm(np.random.default_rng(1), has, state_zero=30, fields=clip)
    assert (run_on_litert(case, tmp_path).min() - 30.0) * case.outputs[0].scale < -0.4
    assert_fault(case, "litert:cpu", tmp_path)


def test_a_bidirectional_rnn_that_ignores_its_backward_input_is_a_fault(tmp_path):
    form = ("float32", False, "backward input")
    case = recurrent.bidirectional_rnn(np.random.default_rng(0), form)
    assert_fault(case, "litert:cpu", tmp_path)
    before = run_on_litert(case, tmp_path)
    case.inputs[9].values += 1
    assert np.array_equal(run_on_litert(case, tmp_path), before)


def test_a_hybrid_bidirectional_rnn_that_repeats_its_sequence_is_a_fault(tmp_path):
    case = recurrent.bidirectional_rnn(np.random.default_rng(2), ("int8", True, "absent"))
    x = case.inputs[0].values[0]
    weights, recurrent_weights, bias = (operand.reals() for operand in case.inputs[5:8])
    state = np.zeros(case.inputs[8].shape)
    for row in np.concatenate([x[::-1]] * len(x)):  # the whole sequence, once per time step
        state = np.tanh(row @ weights.T + state @ recurrent_weights.T + bias)
    first_row = run_on_litert(case, tmp_path)[0, :, -len(bias) :]
    np.testing.assert_allclose(first_row, state, atol=0.03)
    assert_fault(case, "litert:cpu", tmp_path)


def test_tflm_is_wrong_on_a_loop_with_dynamic_shapes():
    report = diff(corpus_model("dtln1_while_f32"), "tflm", "--samples", 1)
    assert {op["op"] for op in report["ops"] if op["status"] == "fault"} == {"WHILE"}
