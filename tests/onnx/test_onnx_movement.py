"""ONNX ops that move, reduce, resize and sample tensors."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.onnx_cases import BACKENDS, Case, Packed, check, constant, judge, judge_values
from support.onnx_movement_cases import FOLDS, MOVERS, QUANTIZED, integers, quantized_group
from support.onnx_sampling_cases import (
    COORDINATES,
    RESIZES,
    ROUNDINGS,
    RULE,
    SAMPLERS,
    quantized_resize,
)
from support.op_cases import seeded

ORT, OPENVINO = BACKENDS
SOUND = ("exact", "rounding")


def noise(*shape):
    return np.random.default_rng(0).normal(0, 2, shape).astype("float32")


def reference(case):
    """The results of the onnx package's NumPy evaluator."""
    packed = Packed([case])
    return [np.asarray(value) for value in ReferenceEvaluator(packed.model).run(None, packed.feeds)]


def statuses(pairs, folder):
    """How each (case, results) pair is judged."""
    cases = [replace(case) for case, _ in pairs]
    return [op["status"] for op in judge_values(cases, [values for _, values in pairs], folder)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_runtimes_are_sound(backend, tmp_path):
    makers = MOVERS + FOLDS + QUANTIZED + RESIZES + SAMPLERS
    check(seeded(makers, 6 if backend == ORT else 3), backend, tmp_path)


def test_quantized_groups_are_sound_when_optimised(tmp_path):
    check(seeded([quantized_group, quantized_resize], 12), "ort,opt=all", tmp_path)


def test_one_wrong_element_is_a_fault(tmp_path):
    makers = MOVERS + FOLDS + RESIZES + SAMPLERS
    # The evaluator mishandles some early opsets, and negative padding.
    cases = [case for case in seeded(makers, 1) if case.opset >= 16 and case.op != "Pad"]
    right, wrong = [], []
    for case in cases:
        values = reference(case)
        first = values[0].copy()
        first.flat[first.size // 2] += (
            3
            if first.dtype.kind in "iu"
            else 0.01 * (1 + np.abs(first).max()) * (1 + 9 * (first.dtype == "float16"))
        )
        right.append((case, values))
        wrong.append((case, [first, *values[1:]]))
    assert len(cases) > 40
    for pairs, expected in ((right, SOUND), (wrong, ("fault",))):
        judged = zip(cases, statuses(pairs, tmp_path), strict=True)
        assert [case.describe() for case, status in judged if status not in expected] == []


def resize(**attributes):
    return Case("Resize", [noise(1, 1, 7, 9), None, None, integers([1, 1, 14, 6])], attributes)


@pytest.mark.parametrize(
    "options",
    [
        [{"mode": "linear", RULE: rule} for rule in COORDINATES[:3]],
        [{RULE: "asymmetric", "nearest_mode": rounding} for rounding in ROUNDINGS[:2]],
        [
            {"mode": "cubic", **more}
            for more in ({}, {"cubic_coeff_a": -0.5}, {"exclude_outside": 1}, {"antialias": 1})
        ],
    ],
)
def test_another_resize_convention_is_a_fault(options, tmp_path):
    pairs = [
        (resize(**stated), reference(resize(**used)))
        for stated, used in itertools.permutations(options, 2)
    ]
    assert set(statuses(pairs, tmp_path)) == {"fault"}


def test_a_nearest_position_within_rounding_of_a_tie_has_two_answers(tmp_path):
    x = np.arange(14, dtype="float32")
    case = Case(
        "Resize", [x, None, None, integers([6])], {RULE: "asymmetric", "nearest_mode": "floor"}
    )
    picks = [[0, 2, 4, 7, 9, 11], [0, 2, 4, 6, 9, 11], [0, 2, 4, 8, 9, 11], [0, 2, 4, 7, 8, 11]]
    assert statuses([(case, [x[at]]) for at in picks], tmp_path) == [*SOUND, "fault", "fault"]


def test_ties_in_rankings(tmp_path):
    x = np.array([[5, 1], [2, 1], [5, 7]], "float32")

    def arg_max(last, picks):
        return Case("ArgMax", [x], {"keepdims": 0, "select_last_index": last}), [np.array(picks)]

    def top_two(is_sorted, picks):
        case = Case("TopK", [x, integers([2])], {"axis": 0, "sorted": is_sorted}, 2)
        return case, [np.take_along_axis(x, np.array(picks), 0), np.array(picks)]

    sound = [arg_max(0, [2, 2]), top_two(1, [[2, 2], [0, 1]]), top_two(0, [[0, 0], [2, 2]])]
    wrong = [arg_max(1, [0, 2]), top_two(1, [[0, 0], [2, 2]]), top_two(0, [[0, 0], [2, 1]])]
    assert statuses(sound + wrong, tmp_path) == ["rounding"] * 3 + ["fault"] * 3


def test_a_quantized_mean(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (3, 8), "uint8")
    parameters = [constant(0.5), constant(100, "uint8"), constant(0.3), constant(7, "uint8")]
    case = Case(
        "com.microsoft:QLinearReduceMean",
        [x, *parameters],
        {"axes": [1], "keepdims": 0},
        output_types=["uint8"],
    )
    mean = np.clip(np.rint((x - 100.0).mean(1) * 0.5 / 0.3) + 7, 0, 255).astype("uint8")
    right, wrong = statuses([(case, [mean]), (case, [mean + 2])], tmp_path)
    assert right in SOUND and wrong == "fault"


def test_ort_ignores_the_region_of_an_axis_that_keeps_its_size(tmp_path):
    region = constant([0, 0, 0.3, 0.1, 1, 1, 0.8, 0.9])
    inputs = [noise(1, 1, 7, 9), region, None, integers([1, 1, 7, 4])]
    case = Case("Resize", inputs, {"mode": "cubic", RULE: "tf_crop_and_resize"})
    assert statuses([(case, reference(case))], tmp_path)[0] in SOUND
    assert judge([case], ORT, tmp_path)[0]["status"] == "fault"


def test_ort_gives_a_scalar_a_coordinate(tmp_path):
    case = Case("NonZero", [np.float32(1)])
    assert np.argwhere(case.inputs[0]).T.shape == (0, 1)
    assert judge([case], ORT, tmp_path)[0]["status"] == "fault"


def test_an_integer_sum_is_unspecified_only_where_it_overflows(tmp_path):
    case = Case("ReduceSum", [np.array([[2**31 - 1, 5], [2, 3]], "int32"), integers([1])])
    results = [[[2**31 - 1], [5]], [[4 - 2**31], [5]], [[4 - 2**31], [6]]]
    pairs = [(case, [np.array(result, "int32")]) for result in results]
    assert statuses(pairs, tmp_path) == ["exact", "exact", "fault"]


def test_folds_of_the_widest_integers(tmp_path):
    large = np.array([2**63 + 6, 2], "uint64")
    update = Case("ScatterElements", [large, integers([0]), large[1:]], {"reduction": "max"})
    pairs = [
        (update, [large]),
        (Case("ReduceMin", [large[:1]]), [large[:1]]),
        (Case("ReduceMean", [large]), [np.array([2**62 + 4], "uint64")]),
        (Case("ReduceMean", [np.array([[2**62] * 2, [1, 3]]), integers([1])]), [[[2**62], [2]]]),
        (update, [large[[1, 1]]]),
    ]
    assert statuses(pairs, tmp_path) == ["exact"] * 4 + ["fault"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_range_whose_limit_is_within_rounding_of_a_step(backend, tmp_path):
    ranges = [(0, 1, 0.01), (0, 0.3, 0.1), (0.1, 1.1, 0.2), (0.1, 1.15, 0.1)]
    cases = [Case("Range", list(np.array(operands, "float32"))) for operands in ranges]
    check(cases, backend, tmp_path)


def test_a_range_of_another_length_needs_a_close_limit_and_right_values(tmp_path):
    close, far = (Case("Range", list(np.array([0, end, 0.1], "float32"))) for end in (0.3, 0.35))
    short = np.array([0, 0.1, 0.2], "float32")
    pairs = [(close, [short]), (close, [short * np.float32(1.001)]), (far, [short])]
    assert statuses(pairs, tmp_path) == ["rounding", "fault", "fault"]


def test_ort_takes_shortcuts_in_resize_and_slice(tmp_path):
    cases = [
        Case("Resize", [noise(1, 1, 4, 4), None, constant([1, 1, 1.1, 1.1])], {"mode": "linear"}),
        Case("Slice", [noise(5), *(constant([value]) for value in (-1, 2**63 - 1, 0, -1))]),
    ]
    assert statuses([(cases[0], reference(cases[0]))], tmp_path)[0] in SOUND
    assert reference(cases[1])[0].size == 0
    assert [op["status"] for op in judge(cases, ORT, tmp_path)] == ["fault"] * 2


def test_openvino_defects(tmp_path):
    total = Case("ReduceSum", [np.array([2**24, 1, 2], "int32")])
    inputs = [np.full((1, 1, 4, 4), -2, "float32"), constant([[0.7, 0.7, 3.2, 3.2]]), integers([0])]
    maximum = Case("RoiAlign", inputs, {"mode": "max"})
    pairs = [
        (total, [np.array([2**24 + 3], "int32")]),
        (maximum, [np.full((1, 1, 1, 1), -2, "float32")]),
    ]
    assert set(statuses(pairs, tmp_path)) <= set(SOUND)
    assert [op["status"] for op in judge([total, maximum], OPENVINO, tmp_path)] == ["fault"] * 2
