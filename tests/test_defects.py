"""Kernel defects get their names, and what is no known defect gets none."""

import os
import zlib
from dataclasses import replace

import numpy as np
import pytest
from support.defect_cases import ANY, FAULTS, Layer, stored, with_values
from support.op_cases import Case, Operand, judge_values, random_values
from support.program import diff
from tflite_builder import Model

SEEDS = range(int(os.environ.get("OPBLAME_DEFECT_SEEDS", 2)))


def cases_of(makers):
    return [
        replace(
            maker(np.random.default_rng([zlib.crc32(maker.__name__.encode()), seed]), dtype),
            name=f"{maker.__name__}, {dtype}, seed {seed}",
        )
        for maker, dtype in makers
        for seed in SEEDS
    ]


def faults_in(report):
    return [finding for finding in report["findings"] if finding["severity"] == "fault"]


def misjudged(cases, folder, is_right):
    findings = {found["op_index"]: found for found in faults_in(judge_values(cases, folder))}
    nothing = {"cause": None, "confidence": None, "message": "no fault was found"}
    return "\n".join(
        f"{case.name}, {case.op}: {found['cause']}, {found['confidence']}: {found['message'][:200]}"
        for index, case in enumerate(cases)
        if not is_right(found := findings.get(index, nothing))
    )


@pytest.mark.parametrize("cause", sorted(FAULTS))
def test_defect_is_named_and_proven(cause, tmp_path):
    def is_right(found):
        return (found["cause"], found["confidence"]) == (cause, "proven")

    wrong = misjudged(cases_of(FAULTS[cause]), tmp_path, is_right)
    assert not wrong, wrong


def random_result(rng, dtype):
    case = Layer(rng, dtype).case()
    return with_values(case, random_values(rng, case.outputs[0].shape, dtype))


def random_bytes(rng, dtype):
    case = Layer(rng, dtype).case()
    right = case.outputs[0].values
    return with_values(case, np.frombuffer(rng.bytes(right.nbytes), dtype).reshape(right.shape))


def noisy_result(rng, dtype):
    layer = Layer(rng, dtype)
    reals = layer.reals()
    return layer.case(reals + rng.normal(0, 0.02 * np.ptp(reals), reals.shape))


def shuffled_result(rng, dtype):
    layer = Layer(rng, dtype)
    reals = layer.reals()
    return layer.case(rng.permutation(reals.ravel()).reshape(reals.shape))


def a_few_wild_values(rng, dtype):
    layer = Layer(rng, dtype)
    reals = layer.reals()
    places = rng.choice(reals.size, rng.integers(1, 4))
    reals.flat[places] += np.where(reals.flat[places] > reals.mean(), -1, 1) * np.ptp(reals) / 3
    return layer.case(reals)


def constant_result(rng, dtype):
    layer = Layer(rng, dtype)
    return layer.case(layer.reals() * 0)


def two_defects_at_once(rng, dtype):
    layer = Layer(rng, dtype, "CONV_2D")
    return layer.case(bias=0, gain=0.7, w=layer.weights.reals()[:, ::-1])


def test_garbage_stays_unnamed(tmp_path):
    makers = [random_result, random_bytes, noisy_result, shuffled_result, a_few_wild_values]
    makers += [constant_result, two_defects_at_once]
    cases = cases_of([(maker, dtype) for maker in makers for dtype in ANY])
    wrong = misjudged(cases, tmp_path, lambda found: found["cause"] == "unknown")
    assert not wrong, wrong


def tiny_with_gain(rng, dtype):
    b = Operand(rng.uniform(1, 2, 1).astype(dtype))
    a = Operand(rng.uniform(1, 2, rng.integers(1, 4)).astype(dtype))
    return Case("ADD", [a, b], [stored(a, 1.5 * (a.values + b.values))])


def saturated_by_gain(rng, dtype):
    return Layer(rng, dtype, activation=0).case(gain=1e6)


def test_tiny_or_saturated_results_prove_nothing(tmp_path):
    cases = cases_of([(tiny_with_gain, "float32"), (saturated_by_gain, "int8")])
    wrong = misjudged(cases, tmp_path, lambda found: found["confidence"] in ("likely", "unknown"))
    assert not wrong, wrong


def fault_in_dump(model, tensors, folder):
    np.savez(folder / "dump.npz", **tensors)
    (found,) = faults_in(diff(model.save(folder / "model.tflite"), f"dump:{folder / 'dump.npz'}"))
    return found


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    ("cause", "change"),
    [
        ("bias", {"bias": 0}),
        ("scale", {"gain": 0.63}),
        ("padding-value", {"mode": "edge"}),
        ("window-geometry", {"before": 0}),
    ],
)
def test_defect_inside_a_group_is_pinned_to_its_op(cause, change, dtype, tmp_path):
    rng = np.random.default_rng(5)
    first = Layer(rng, dtype, "DEPTHWISE_CONV_2D", activation=0)
    second = Layer(rng, dtype, "CONV_2D", activation=0)
    second.take_input(stored(first.output, first.reals()), rng)
    wrong = second.case(x=stored(first.output, first.reals(**change)).reals())

    model, tensors = Model(), {}
    (inner,) = first.case().add_to(model.main, tensors)
    model.main.table.outputs.clear()
    (last,) = replace(wrong, inputs=[lambda _: inner, *wrong.inputs[1:]]).add_to(
        model.main, tensors
    )
    found = fault_in_dump(model, {**tensors, f"t{last}": wrong.outputs[0].values}, tmp_path)
    assert (found["cause"], found["confidence"], found["op_index"]) == (cause, "proven", 0), found


def test_variance_that_cancels(tmp_path):
    x = np.random.default_rng(0).normal(1000, 1, (12, 64)).astype("float32")
    model = Model()
    graph, axis = model.main, model.main.constant([1], "int32")
    source = graph.input(x.shape, name="x")
    mean, squares, variance = graph.tensor((12, 1)), graph.tensor(x.shape), graph.tensor((12, 1))
    inverse_root = graph.output((12, 1))
    graph.op("MEAN", [source, axis], [mean], "ReducerOptions", keepDims=True)
    graph.op("SQUARED_DIFFERENCE", [source, mean], [squares])
    graph.op("MEAN", [squares, axis], [variance], "ReducerOptions", keepDims=True)
    graph.op("RSQRT", [variance], [inverse_root])
    wrong = 1 / np.sqrt((x * x).mean(1, keepdims=True) - x.mean(1, keepdims=True) ** 2)
    found = fault_in_dump(model, {"x": x, f"t{inverse_root}": wrong}, tmp_path)
    assert (found["cause"], found["confidence"]) == ("cancellation", "proven"), found
