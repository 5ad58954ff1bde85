"""Faults are put on the right op, and nothing passes unchecked."""

import numpy as np
import pytest
from support.models import WIDTH, all_tensors, dense_chain, faults, statuses
from support.program import assert_sound, corpus_model, diff, opblame
from support.runners import tampering
from tflite_builder import Model

X = np.random.default_rng(0).normal(size=(1, WIDTH)).astype(np.float32)
GARBAGE = np.random.default_rng(1).normal(size=(1, WIDTH)).astype(np.float32)


@pytest.fixture
def chain(tmp_path):
    return dense_chain(tmp_path / "chain.tflite")


def dump(folder, tensors):
    np.savez(folder / "dump.npz", **tensors)
    return f"dump:{folder}/dump.npz"


def spoilt_at_act0(chain):
    """A run in which op 1 returns garbage, and the later ops are right on what they were given."""
    tensors = all_tensors(chain, [X])
    tensors["act0"] = GARBAGE
    random = np.random.default_rng(0)
    layers = [(random.normal(0, 0.3, (WIDTH, WIDTH)), random.normal(0, 0.1, WIDTH)) for _ in "abc"]
    for layer in (1, 2):
        weights, bias = (part.astype(np.float32) for part in layers[layer])
        tensors[f"fc{layer}"] = tensors[f"act{layer - 1}"] @ weights.T + bias
        tensors[f"act{layer}"] = np.tanh(tensors[f"fc{layer}"])
    return tensors


def test_inherited_error_blames_nobody(chain, tmp_path):
    report = diff(chain, dump(tmp_path, spoilt_at_act0(chain)))
    assert faults(report) == [([1], "unknown")]
    finding = report["findings"][0]
    assert (finding["confidence"], finding["side"], finding["tensor"]) == (
        "unknown",
        "target",
        "act0",
    )
    assert finding["effect"]["samples_changed"] == 1


def test_the_reference_can_be_the_wrong_side(chain, tmp_path):
    report = diff(chain, "litert:cpu", "--ref", dump(tmp_path, spoilt_at_act0(chain)))
    assert faults(report) == [([1], "unknown")]
    assert report["findings"][0]["side"] == "ref"


def test_two_faults_and_the_shape_of_an_error(chain, tmp_path):
    tensors = spoilt_at_act0(chain)
    tensors["act2"][0, 5:9] += GARBAGE[0, :4] + 3
    report = diff(chain, dump(tmp_path, tensors))
    assert faults(report) == [([1], "unknown"), ([5], "unknown")]
    error = report["findings"][1]["error"]
    assert error["values_wrong"] == 4
    assert error["axes"][1] == {"affected": 4, "first": 5, "last": 8}


def test_regions_between_known_tensors(chain, tmp_path):
    kept = ("x", "act1", "act2")
    sound = all_tensors(chain, [X])
    assert_sound(diff(chain, dump(tmp_path, {name: sound[name] for name in kept})))
    spoilt = spoilt_at_act0(chain)
    report = diff(chain, dump(tmp_path, {name: spoilt[name] for name in kept}))
    assert faults(report) == [([0, 1, 2, 3], "unknown")]
    assert statuses(report)[:4] == ["fault"] * 4


def test_a_dump_that_stops_early_is_no_pass(chain, tmp_path):
    sound = all_tensors(chain, [X])
    spec = dump(tmp_path, {name: sound[name] for name in ("x", "fc0", "act0")})
    report = diff(chain, spec)
    assert report["verdict"] == "inconclusive"
    assert statuses(report)[2:] == ["unchecked"] * 4
    assert opblame("diff", chain, "--on", dump(tmp_path, {"x": X})).returncode == 3


def test_a_dump_without_inputs_takes_them_from_files(chain, tmp_path):
    sound = all_tensors(chain, [X])
    spec = dump(tmp_path, {name: value for name, value in sound.items() if name != "x"})
    done = opblame("diff", chain, "--on", spec)
    assert done.returncode == 2
    assert "lacks the input x" in done.stderr
    np.save(tmp_path / "x.npy", X)
    assert_sound(diff(chain, spec, "-i", tmp_path / "x.npy"))


def test_a_rare_fault_among_many_samples_is_judged(tmp_path):
    def tamper(run):
        if run.inputs[0].item() == 77:
            for array in run.showing("StatefulPartitionedCall:0"):
                array ^= 4

    report = diff(corpus_model("hello_world_int8"), tampering(tmp_path / "runner", tamper))
    assert [ops for ops, _ in faults(report)] == [[2]]
    assert report["samples_judged"] < report["samples"]


@pytest.fixture
def foreign(tmp_path):
    """Op 1 is one that LiteRT has and the oracle lacks."""
    model = Model()
    graph = model.main
    first, second = graph.tensor([1, 64], name="squashed"), graph.output([1, 64], "int32", name="y")
    graph.op("TANH", [graph.input([1, 64], name="x")], [first])
    graph.op("BUCKETIZE", [first], [second], "BucketizeOptions", boundaries=[-0.5, 0.0, 0.5])
    return model.save(tmp_path / "foreign.tflite")


def test_an_op_that_the_oracle_lacks_is_never_passed(foreign):
    report = diff(foreign, "litert:cpu")
    assert (report["verdict"], statuses(report)[1]) == ("inconclusive", "unchecked")
    assert "--ref" in report["findings"][-1]["remedy"]


def test_an_op_that_the_oracle_lacks_is_replayed_on_the_other_side(foreign, tmp_path):
    assert_sound(diff(foreign, "litert:xnnpack", "--ref", "litert:ref"))

    def tamper(run):
        for array in run.showing("y"):
            array += 1

    report = diff(foreign, tampering(tmp_path / "runner", tamper), "--ref", "litert:ref")
    assert (report["verdict"], statuses(report)[1]) == ("inconclusive", "unchecked")


def test_two_dumps_with_different_tensors(chain, tmp_path):
    sound = all_tensors(chain, [X])
    np.savez(tmp_path / "other.npz", **{name: sound[name] for name in ("x", "fc0", "act0")})
    ends = dump(tmp_path, {name: sound[name] for name in ("x", "act2")})
    assert diff(chain, ends, "--ref", f"dump:{tmp_path}/other.npz")["verdict"] == "inconclusive"


def test_large_values_lend_no_allowance_to_small_ones(tmp_path):
    model = Model()
    graph = model.main
    gains = np.float32([640] * 12 + [1] * 12)
    squashed = graph.tensor([1, WIDTH])
    graph.op("LOGISTIC", [graph.input([1, WIDTH], name="x")], [squashed])
    graph.op("MUL", [squashed, graph.constant(gains)], [graph.output([1, WIDTH], name="y")])
    path = model.save(tmp_path / "m.tflite")
    y = (gains / (1 + np.exp(-X))).astype(np.float16).astype(np.float32)
    assert_sound(diff(path, dump(tmp_path, {"x": X, "y": y})))
    y[0, 12:] = y[0, 12:][::-1]
    assert diff(path, dump(tmp_path, {"x": X, "y": y}))["verdict"] == "fault"


def test_a_small_integer_that_repeats_is_not_called_stale(tmp_path):
    model = Model()
    graph = model.main
    operands = [graph.input([4], name="x"), graph.constant(0, "int32")]
    result = graph.output([], "int32", name="y")
    graph.op("ARG_MAX", operands, [result], "ArgMaxOptions", outputType=2)
    tensors = {"x": np.float32([[0, 5, 2, 3], [0, 1, 7, 3]]), "y": np.int32([0, 0])}
    report = diff(model.save(tmp_path / "m.tflite"), dump(tmp_path, tensors))
    assert faults(report) == [([0], "unknown")]
