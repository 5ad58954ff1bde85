"""Backends that die, hang, repeat themselves or mind being watched."""

import math
import subprocess

import numpy as np
import pytest
from support.models import dense_chain, faults, statuses
from support.program import assert_sound, diff, opblame
from support.runners import tampering
from tflite_builder import Model

LAYERS = 8
LAST = f"act{LAYERS - 1}"


@pytest.fixture
def chain(tmp_path):
    return dense_chain(tmp_path / "chain.tflite", LAYERS)


def fail_with_op(run):
    made = [run.graph.tensors[op.outputs[0]].name.decode() for op in run.graph.operators]
    if all(name in made for name in NAMES):  # noqa: F821
        if HOW == "crash":  # noqa: F821
            os.abort()  # noqa: F821
        if HOW == "hang":  # noqa: F821
            time.sleep(600)  # noqa: F821
        raise RuntimeError("the driver gave up")


@pytest.mark.parametrize("cause", ["crash", "hang", "backend-error"])
def test_failures_are_bisected(chain, tmp_path, cause):
    runner = tampering(tmp_path / "doomed-runner", fail_with_op, NAMES=["fc6"], HOW=cause)
    report = diff(chain, runner, "--timeout", 5 if cause == "hang" else 100)
    assert (report["verdict"], faults(report)) == ("fault", [([12], cause)])
    assert report["builds"] <= 2 * math.log2(2 * LAYERS) + 4
    assert "unchecked" not in statuses(report)
    assert report["findings"][0]["remedy"]
    left = subprocess.run(["pgrep", "-f", str(tmp_path / "doomed-runner")], capture_output=True)
    assert left.stdout == b""


def test_a_crash_that_needs_two_ops(chain, tmp_path):
    runner = tampering(tmp_path / "runner", fail_with_op, NAMES=["act2", "fc3"], HOW="crash")
    assert faults(diff(chain, runner)) == [([5, 6], "crash")]
    done = opblame("diff", chain, "--on", runner)
    assert done.returncode == 1
    assert "SIGABRT" in done.stdout


def test_a_backend_that_dies_of_exposure_is_judged_in_pieces(chain, tmp_path):
    def tamper(run):
        if len(run.outputs) > 5:
            os.abort()  # noqa: F821

    report = diff(chain, tampering(tmp_path / "runner", tamper), "--samples", 2)
    assert_sound(report)
    assert any("cut models" in finding["message"] for finding in report["findings"])


def test_a_fault_that_exposure_hides(chain, tmp_path):
    def tamper(run):
        made = [run.graph.tensors[op.outputs[0]].name.decode() for op in run.graph.operators]
        if "fc7" in made and "act7" in made and not run.showing("fc7"):
            for array in run.showing("act7"):
                array += np.sin(1000 * array)

    report = diff(chain, tampering(tmp_path / "runner", tamper), "--samples", 2)
    assert faults(report) == [([14, 15], "fusion")]


def test_a_fault_that_exposure_creates_is_no_alarm(chain, tmp_path):
    def tamper(run):
        if len(run.outputs) > 5:
            for array in run.showing("act7"):
                array += np.sin(1000 * array)

    report = diff(chain, tampering(tmp_path / "runner", tamper), "--samples", 2)
    assert_sound(report)
    assert any("only while" in finding["message"] for finding in report["findings"])


@pytest.mark.parametrize(("start", "samples"), [(0, 1), (0, 4), (2, 5), (0, 40)])
def test_stale_output(chain, tmp_path, start, samples):
    def tamper(run):
        for array in run.showing("act7"):
            if run.number <= START:  # noqa: F821
                run.memory["kept"] = array.copy()
            array[...] = run.memory["kept"]

    report = diff(chain, tampering(tmp_path / "runner", tamper, START=start), "--samples", samples)
    assert faults(report) == [([15], "stale-output")]


def test_an_output_that_is_also_read_names_its_reader(tmp_path):
    model = Model()
    graph = model.main
    shared = graph.output([1, 16], name="shared")
    graph.op("TANH", [graph.input([1, 16])], [shared])
    graph.op("NEG", [shared], [graph.output([1, 16], name="negated")])
    graph.op("SQUARE", [shared], [graph.output([1, 16], name="squared")])

    def tamper(run):
        made = [run.graph.tensors[op.outputs[0]].name.decode() for op in run.graph.operators]
        for position, tensor in enumerate(run.graph.outputs):
            if run.graph.tensors[tensor].name == b"shared" and "squared" in made:
                run.outputs[position][...] = 0

    path = model.save(tmp_path / "m.tflite")
    report = diff(path, tampering(tmp_path / "runner", tamper), "--samples", 1)
    assert faults(report) == [([0], "stale-output")]
    assert report["findings"][0]["trigger_op_index"] == 2


def test_nondeterministic(chain, tmp_path):
    def tamper(run):
        for array in run.showing("act7"):
            array += np.random.default_rng().normal(size=array.shape)

    report = diff(chain, tampering(tmp_path / "runner", tamper), "--samples", 3)
    assert faults(report) == [([15], "nondeterministic")]


def test_a_defect_whose_last_bits_vary_is_no_race(chain, tmp_path):
    def tamper(run):
        for array in run.showing("act7"):
            array *= 0.75
            is_moved = np.random.default_rng().random(array.shape) < 0.5
            array[is_moved] = np.nextafter(array[is_moved], 0)

    report = diff(chain, tampering(tmp_path / "runner", tamper), "--samples", 2)
    assert faults(report) == [([15], "scale")]


@pytest.mark.parametrize("first", [0, 0.3])
def test_state_leak(chain, tmp_path, first):
    def tamper(run):
        for array in run.showing("act7"):
            array += 0.5 * run.memory.get("last", FIRST)  # noqa: F821
            run.memory["last"] = array.copy()

    report = diff(chain, tampering(tmp_path / "runner", tamper, FIRST=first), "--samples", 3)
    assert faults(report) == [([15], "state-leak")]


@pytest.mark.parametrize("swapped", [("y", "z"), ("a", "b")])
@pytest.mark.parametrize("size", [1, 16])
def test_permuted_outputs_or_inputs(tmp_path, swapped, size):
    model = Model()
    graph = model.main
    graph.op("TANH", [graph.input([size], name="a")], [graph.output([size], name="y")])
    graph.op("EXP", [graph.input([size], name="b")], [graph.output([size], name="z")])
    a, b = np.random.default_rng(0).normal(size=(2, size)).astype(np.float32)
    tensors = {"a": a, "b": b, "y": np.tanh(a), "z": np.exp(b)}
    first, second = swapped
    tensors[first], tensors[second] = tensors[second], tensors[first]
    np.savez(tmp_path / "dump.npz", **tensors)
    report = diff(model.save(tmp_path / "m.tflite"), f"dump:{tmp_path}/dump.npz")
    assert faults(report) == [([0], "output-order"), ([1], "output-order")]


@pytest.mark.parametrize(("op", "a", "b", "y"), [("FLOOR", 2.6, 3.2, 3), ("RELU6", 2.3, 7.7, 6)])
def test_a_lone_round_number_shows_no_swap(tmp_path, op, a, b, y):
    model = Model()
    graph = model.main
    graph.op(op, [graph.input([1], name="a")], [graph.output([1], name="y")])
    graph.op("NEG", [graph.input([1], name="b")], [graph.output([1], name="z")])
    tensors = {"a": a, "b": b, "y": y, "z": -b}
    np.savez(tmp_path / "dump.npz", **{name: np.float32([x]) for name, x in tensors.items()})
    report = diff(model.save(tmp_path / "m.tflite"), f"dump:{tmp_path}/dump.npz")
    [(ops, cause)] = faults(report)
    assert ops == [0] and cause != "output-order"


def test_swapped_inputs_of_a_model_whose_dump_has_only_its_ends(tmp_path):
    model = Model()
    graph = model.main
    left, right = graph.tensor([16]), graph.tensor([16])
    graph.op("TANH", [graph.input([16], name="a")], [left])
    graph.op("EXP", [graph.input([16], name="b")], [right])
    graph.op("MUL", [left, right], [graph.output([16], name="y")])
    a, b = np.random.default_rng(0).normal(size=(2, 16)).astype(np.float32)
    np.savez(tmp_path / "dump.npz", a=a, b=b, y=np.tanh(b) * np.exp(a))
    report = diff(model.save(tmp_path / "m.tflite"), f"dump:{tmp_path}/dump.npz")
    assert faults(report) == [([0, 1, 2], "output-order")]


@pytest.mark.parametrize("samples", [8, 100])
def test_a_glitch_that_never_comes_back_is_no_pass(chain, tmp_path, samples):
    def tamper(run):
        if run.number == RUN and len(run.outputs) == 1:  # noqa: F821
            run.outputs[0] += 1000

    runner = tampering(tmp_path / "runner", tamper, RUN=samples // 2)
    assert diff(chain, runner, "--samples", samples)["verdict"] == "fault"


def test_a_backend_that_dies_on_everything_blames_no_op(chain, tmp_path):
    runner = tampering(tmp_path / "runner", fail_with_op, NAMES=[], HOW="crash")
    assert faults(diff(chain, runner)) == [([None], "crash")]


def test_an_output_that_no_op_makes_is_checked(tmp_path):
    model = Model()
    graph = model.main
    x = graph.input([16])
    graph.op("NEG", [x], [graph.output([16])])
    graph.table.outputs.append(x)
    path = model.save(tmp_path / "m.tflite")

    def tamper(run):
        run.outputs[-1] += 1

    assert diff(path, "litert:xnnpack")["verdict"] == "identical"
    report = diff(path, tampering(tmp_path / "runner", tamper))
    assert (faults(report), statuses(report)) == ([([None], "unknown")], ["exact"])
