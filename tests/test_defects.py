"""Kernel defects get their names, and what is no known defect gets none."""

import os
import sys
import zlib
from dataclasses import replace

import numpy as np
import pytest
from support.defect_cases import (
    ANY,
    FAULTS,
    Layer,
    maximum_one_step_low,
    softmax,
    stored,
    with_values,
)
from support.op_cases import (
    Case,
    Operand,
    constant,
    judge_values,
    pack,
    random_operand,
    random_values,
)
from support.program import ROOT, diff
from support.runners import script, tampering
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


def curve_wrong_on_a_mask(rng, dtype):
    """Some gain on the input gives any one value."""
    x = Operand((rng.random(400) < 0.4).astype(dtype))
    return Case("LOGISTIC", [x], [stored(x, np.where(x.values, rng.uniform(0.8, 0.95), 0.5))])


def some_maxima_one_step_low(rng, dtype):
    case = maximum_one_step_low(rng, dtype)
    values = case.outputs[0].values
    return with_values(case, values + (rng.random(values.shape) < 0.5))


def test_tiny_saturated_or_repetitive_results_prove_nothing(tmp_path):
    makers = [(tiny_with_gain, "float32"), (saturated_by_gain, "int8")]
    makers += [(curve_wrong_on_a_mask, "float32"), (some_maxima_one_step_low, "int8")]
    cases = cases_of(makers)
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
    # A gain on one op's result is as well a gain on the next one's input.
    ops = [0, 1] if cause == "scale" else [0]
    assert (found["cause"], found["confidence"]) == (cause, "proven"), found
    assert found.get("op_indices", [found["op_index"]]) == ops, found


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


@pytest.mark.parametrize("cause", ["scale", "partial-write", "bias"])
def test_defect_on_top_of_dynamic_range_quantisation(cause, tmp_path):
    rng = np.random.default_rng(2)
    layer = Layer(rng, "float32", "FULLY_CONNECTED", activation=0)
    layer.weights = Operand(random_values(rng, (12, 37), "int8"), 0.01, is_constant=True)
    step = np.abs(layer.input.values).max(1, keepdims=True) / 127
    reals = layer.reals(x=np.rint(layer.input.values / step) * step, bias=cause != "bias")
    reals *= {"scale": 1.25, "partial-write": np.arange(12) < 8, "bias": 1}[cause]
    (found,) = faults_in(judge_values([layer.case(reals)], tmp_path))
    assert (found["cause"], found["confidence"]) == (cause, "proven"), found


def dump_of_samples(layer, inputs, outputs, folder):
    model = Model()
    (last,) = layer.case().add_to(model.main, {})
    for index, (x, y) in enumerate(zip(inputs, outputs, strict=True)):
        (sample := folder / "dump" / f"sample{index}").mkdir(parents=True)
        np.save(sample / "input0.npy", x)
        np.save(sample / f"t{last}.npy", y.astype("float32"))
    return faults_in(diff(model.save(folder / "model.tflite"), f"dump:{folder / 'dump'}"))


@pytest.mark.parametrize("held", ["constant", "previous"])
def test_old_data_is_proven_by_several_samples(held, tmp_path):
    rng = np.random.default_rng(3)
    layer = Layer(rng, "float32", "CONV_2D", activation=0)
    inputs = [random_values(rng, layer.input.shape, "float32") for _ in range(4)]
    right = [layer.reals(x=x) for x in inputs]
    old = {"constant": [rng.normal(0, 9, right[0].shape)] * 4, "previous": right[-1:] + right[:-1]}
    outputs = [np.where(np.arange(6) < 4, *pair) for pair in zip(right, old[held], strict=True)]
    (found,) = dump_of_samples(layer, inputs, outputs, tmp_path)
    assert (found["cause"], found["confidence"]) == ("partial-write", "proven"), found


def test_one_value_that_another_sample_should_have_is_no_old_data(tmp_path):
    rng = np.random.default_rng(3)
    layer = Layer(rng, "float32", "FULLY_CONNECTED", activation=1)
    inputs = [random_values(rng, layer.input.shape, "float32") for _ in range(40)]
    last = [layer.reals(x=x)[-1, -1] for x in inputs]
    inputs = [inputs[n] for n in np.argsort(last)[[0, -1, -2, -3]]]
    outputs = [layer.reals(x=x) for x in inputs]
    assert outputs[0][-1, -1] == 0
    for output, garbage in zip(outputs, [7.3, 0, 1.9, 0.4], strict=True):
        output[-1, -1] = garbage
    (found,) = dump_of_samples(layer, inputs, outputs, tmp_path)
    assert found["confidence"] != "proven", found


def test_an_lstm_loses_its_biases_and_keeps_its_peepholes(tmp_path):
    rng = np.random.default_rng(0)
    matrices, vectors = rng.normal(0, 0.4, (8, 8, 8)), rng.normal(0, 1, (7, 8)).astype("float32")
    x = random_operand(rng, (5, 8), "float32")
    inputs = [x, *(constant(values, "float32") for values in [*matrices, *vectors]), None, None]
    inputs += [lambda graph: graph.tensor(x.shape, isVariable=True)] * 2
    case = Case("LSTM", inputs, [x], "LSTMOptions", {"fusedActivationFunction": 4})
    runner = f"""#!{sys.executable}
import sys; sys.path.insert(0, {str(ROOT / "runner")!r})
import opblame_runner as protocol
class Forgetful(protocol.find_driver("interpreter")):
    def load(self, request):
        request.variant = "ref"
        for bias in {[bias.tobytes() for bias in vectors[3:]]!r}:
            request.model = bytes(request.model).replace(bias, bytes(len(bias)))
        return super().load(request)
protocol.serve(protocol.claim_stdout(), Forgetful)
"""
    model, _ = pack([case], tmp_path)
    (found,) = faults_in(diff(model, script(tmp_path / "runner", runner), "--samples", 2))
    assert (found["cause"], found["confidence"]) == ("bias", "proven"), found


def test_a_beta_whose_fit_starts_off_the_wrong_way(tmp_path):
    """On this seed, a slightly smaller beta fits better than a slightly larger one."""
    logits = np.random.default_rng(13).normal(-40, 28, (1, 1000))
    x = Operand(np.rint(logits).clip(-128, 127).astype("int8"), 1 / 16)
    out = stored(Operand(x.values, 1 / 256, -128), softmax(1.86 * x.reals()))
    case = Case("SOFTMAX", [x], [out], "SoftmaxOptions", {"beta": 1.0})
    (found,) = faults_in(judge_values([case], tmp_path))
    assert (found["cause"], found["confidence"]) == ("attribute", "proven"), found


def test_rival_cause_is_listed(tmp_path):
    x, pads = Operand(np.arange(1, 31, dtype="float32").reshape(5, 6) / 7), [[1, 1], [1, 1]]
    out = replace(x, values=np.pad(x.values, pads, "edge"))
    case = Case("MIRROR_PAD", [x, constant(pads)], [out], "MirrorPadOptions")
    (found,) = faults_in(judge_values([case], tmp_path))
    assert (found["cause"], found["also_fits"]) == ("attribute", ["padding-value"])


def relu6_on_positive_inputs(folder):
    """On these a lost upper limit and a skipped op give the same values."""
    model = Model()
    model.main.op("RELU6", [model.main.input([40], name="x")], [model.main.output([40], name="y")])
    inputs = np.random.default_rng(0).uniform(1, 12, (2, 40)).astype("float32")
    return model.save(folder / "model.tflite"), inputs


def test_a_tie_that_a_dump_leaves_open_is_only_likely(tmp_path):
    model, inputs = relu6_on_positive_inputs(tmp_path)
    np.savez(tmp_path / "dump.npz", x=inputs[0], y=inputs[0])
    (found,) = faults_in(diff(model, f"dump:{tmp_path / 'dump.npz'}"))
    assert found["confidence"] == "likely"
    assert {found["cause"], *found["also_fits"]} >= {"op-skipped", "activation"}


@pytest.mark.parametrize(("cause", "floor"), [("activation", 0), ("op-skipped", -1e9)])
def test_a_probe_settles_a_tie(cause, floor, tmp_path):
    def clamp_below_only(run):
        for output in run.outputs:
            output[...] = np.maximum(run.inputs[0], FLOOR)  # noqa: F821

    model, inputs = relu6_on_positive_inputs(tmp_path)
    np.save(tmp_path / "x.npy", inputs)
    backend = tampering(tmp_path / "runner", clamp_below_only, FLOOR=floor)
    (found,) = faults_in(diff(model, backend, "-i", tmp_path / "x.npy"))
    assert (found["cause"], found["confidence"], found["also_fits"]) == (cause, "proven", [])


def test_two_names_for_one_defect_stay_proven(tmp_path):
    """With a zero point of 0, the range of uint8 is that of a ReLU."""
    rng = np.random.default_rng(0)
    a, b = (Operand(random_values(rng, (60,), "int8"), 0.1) for _ in range(2))
    out = stored(replace(a, scale=0.2), np.maximum(a.reals() + b.reals(), 0))
    (found,) = faults_in(judge_values([Case("ADD", [a, b], [out], "AddOptions")], tmp_path))
    assert (found["confidence"], found["also_fits"]) == ("proven", ["signedness"])
