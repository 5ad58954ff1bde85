"""record, and diff on its traces."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.models import dense_chain, faults, statuses
from support.program import PROGRAM, diff, opblame
from support.runners import tampering
from tflite_builder import Model


@pytest.fixture
def chain(tmp_path):
    return dense_chain(tmp_path / "chain.tflite", 3)


def record(model, on, *arguments):
    path = model.parent / "trace.npz"
    done = opblame("record", model, "--on", on, "-o", path, *arguments)
    assert done.returncode == 0, done.stderr
    return path


def manifest_of(path):
    return json.loads(np.load(path)["opblame_trace"].tobytes())


def as_live(model, on, *arguments):
    """The trace's report, once it is seen to be the live one, with the backend gone."""
    live = diff(model, on, *arguments)
    trace = record(model, on, *arguments)
    if on.startswith("exec:"):
        os.remove(on[5:])
    played = diff(model, f"dump:{trace}")
    for key in ("verdict", "outputs", "samples"):
        assert played[key] == live[key]
    assert statuses(played) == statuses(live)
    assert [(f["cause"], f["confidence"], f["op_index"]) for f in played["findings"]] == [
        (f["cause"], f["confidence"], f["op_index"]) for f in live["findings"]
    ]
    return played


def refusal(*arguments):
    done = opblame(*arguments)
    assert done.returncode == 2, done.stdout
    return done.stderr


def test_numpy_opens_it_and_it_describes_itself(chain, tmp_path):
    x = np.random.default_rng(0).normal(size=(3, 1, 24)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    path = record(chain, "litert:xnnpack", "-i", tmp_path / "x.npy")
    arrays, manifest = dict(np.load(path, allow_pickle=False)), manifest_of(path)
    assert (manifest["format"], manifest["samples"]) == (1, 3)
    assert manifest["model"]["sha256"] == hashlib.sha256(chain.read_bytes()).hexdigest()
    assert manifest["backend"]["name"] == "litert:xnnpack"
    assert manifest["runtime"]["version"] and manifest["placement"]["delegated"] == 6
    assert manifest["device"]["architecture"] == os.uname().machine
    named = {entry["name"]: arrays[entry["array"]] for entry in manifest["tensors"]}
    np.testing.assert_array_equal(arrays["inputs/0"], x)
    np.testing.assert_allclose(named["act0"], np.tanh(named["fc0"]), atol=1e-6)
    np.testing.assert_array_equal(arrays["outputs/0"], named["act2"])
    assert diff(chain, "litert:xnnpack", "--ref", f"dump:{path}")["verdict"] == "identical"
    assert diff(chain, f"dump:{path}", "--samples", 1)["samples"] == 1
    assert "other values" in refusal(
        "diff", chain, "--on", f"dump:{path}", "-i", save(tmp_path / "other.npy", x + 1)
    )


def save(path, array):
    np.save(path, array)
    return path


def hidden_by_exposure(run):
    made = [run.graph.tensors[op.outputs[0]].name.decode() for op in run.graph.operators]
    if "fc2" in made and "act2" in made and not run.showing("fc2"):
        for array in run.showing("act2"):
            array += np.sin(1000 * array)


def made_by_exposure(run):
    if len(run.outputs) > 3:
        for array in run.showing("act2"):
            array += np.sin(1000 * array)


def needs_pieces(run):
    if len(run.outputs) > 3:
        os.abort()


def stale(run):
    for array in run.showing("act2"):
        array[...] = run.memory.setdefault("kept", array.copy())


def leaks_state(run):
    for array in run.showing("act2"):
        array += 0.5 * run.memory.get("last", 0)
        run.memory["last"] = array.copy()


def glitch(run):
    if run.number == 20 and len(run.outputs) == 1:
        run.outputs[0] += 1000


@pytest.mark.parametrize(
    ("tamper", "samples", "verdict", "expected"),
    [
        (hidden_by_exposure, 2, "fault", [([4, 5], "fusion")]),
        (made_by_exposure, 2, "rounding", []),
        (needs_pieces, 2, "rounding", []),
        (stale, 1, "fault", [([5], "stale-output")]),
        (leaks_state, 3, "fault", [([5], "state-leak")]),
        (glitch, 40, "fault", [([None], "nondeterministic")]),
    ],
)
def test_a_trace_gives_the_live_report(chain, tmp_path, tamper, samples, verdict, expected):
    report = as_live(chain, tampering(tmp_path / "runner", tamper), "--samples", samples)
    assert (report["verdict"], faults(report)) == (verdict, expected)
    if tamper is hidden_by_exposure:  # without its cut models it can't be placed, and is no pass
        bare = rewritten(tmp_path / "trace.npz", tmp_path / "bare.npz", cuts=[])
        report = diff(chain, f"dump:{bare}")
        assert report["verdict"] == "fault"
        assert any("the trace lacks" in f["message"] for f in report["findings"])


def test_an_output_that_is_stale_only_when_untouched(tmp_path):
    model = Model()
    graph = model.main
    shared = graph.output([1, 16], name="shared")
    graph.op("TANH", [graph.input([1, 16])], [shared])
    graph.op("NEG", [shared], [graph.output([1, 16], name="negated")])

    def tamper(run):
        for position, tensor in enumerate(run.graph.outputs):
            if run.graph.tensors[tensor].name == b"shared" and len(run.graph.operators) > 1:
                run.outputs[position][...] = 0

    path = model.save(tmp_path / "m.tflite")
    report = as_live(path, tampering(tmp_path / "runner", tamper), "--samples", 1)
    assert faults(report) == [([0], "stale-output")]


def test_declared_precision_and_fallback_travel(chain, tmp_path):
    as_live(chain, "litert:xnnpack", "--samples", 2)

    def tamper(run):
        for array in run.outputs:
            array *= np.float32(1 + 2**-12)

    runner = tampering(tmp_path / "runner", tamper, loaded={"precision": "fp16"})
    assert as_live(chain, runner, "--samples", 2)["verdict"] == "rounding"
    silent = rewritten(tmp_path / "trace.npz", tmp_path / "silent.npz", precision=None, cuts=[])
    assert diff(chain, f"dump:{silent}")["verdict"] == "fault"
    assert as_live(onnx_model(tmp_path), "ort:cuda", "--samples", 2)["verdict"] == "fallback"


def test_state_is_one_sequence(tmp_path):
    model = Model()
    graph = model.main
    random = np.random.default_rng(0)
    weights = [graph.constant(random.normal(0, 0.4, s), "float32") for s in ((8, 8), (8, 8), (8,))]
    state, hidden = graph.tensor([1, 8], name="state"), graph.tensor([1, 8], name="hidden")
    graph.table.tensors[state].isVariable = True
    graph.op("RNN", [graph.input([1, 8]), *weights, state], [hidden], "RNNOptions")
    graph.op("TANH", [hidden], [graph.output([1, 8])])
    report = as_live(model.save(tmp_path / "m.tflite"), "litert:ref", "--samples", 4)
    assert report["verdict"] in ("identical", "rounding")
    assert "one sequence" in report["coverage"]


def onnx_model(folder, seed=0):
    """A quantised group that ONNX Runtime folds, a result whose shape varies, external weights."""
    constants = {
        "w": np.random.default_rng(seed).integers(-99, 99, (16, 16), dtype=np.int8),
        "s": np.float32(0.02),
        "big": np.float32(0.1),
        "z": np.uint8(128),
        "wz": np.int8(0),
    }
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "s", "z"], ["xq"]),
        helper.make_node("DequantizeLinear", ["xq", "s", "z"], ["xd"]),
        helper.make_node("DequantizeLinear", ["w", "s", "wz"], ["wd"]),
        helper.make_node("MatMul", ["xd", "wd"], ["/a/product"]),
        helper.make_node("QuantizeLinear", ["/a/product", "big", "z"], ["yq"]),
        helper.make_node("DequantizeLinear", ["yq", "big", "z"], ["y"]),
        helper.make_node("Relu", ["x"], ["positive"]),
        helper.make_node("NonZero", ["positive"], ["where"]),
    ]
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [2, 16])],
        [
            helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, 16]),
            helper.make_tensor_value_info("where", TensorProto.INT64, [2, "n"]),
        ],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    (folder / "w.bin").unlink(missing_ok=True)
    onnx.save(
        model, folder / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=200
    )
    return folder / "m.onnx"


def test_onnx_groups_ragged_results_and_external_weights(tmp_path):
    model = onnx_model(tmp_path)
    x = save(tmp_path / "x.npy", np.random.default_rng(1).normal(size=(4, 2, 16)).astype("f4"))
    assert "unchecked" not in statuses(as_live(model, "ort", "-i", x))
    trace = np.load(tmp_path / "trace.npz")
    found = [np.array(np.nonzero(sample > 0)) for sample in np.load(x)]
    assert [tuple(row[row >= 0]) for row in trace["outputs/1.shapes"]] == [f.shape for f in found]
    assert trace["outputs/1"].tolist() == [value for f in found for value in f.ravel()]
    assert "overwrite" in refusal("record", model, "--on", "ort", "-o", tmp_path / "w.bin")
    onnx_model(tmp_path, seed=1)
    assert "another model" in refusal("diff", model, "--on", f"dump:{tmp_path}/trace.npz")


def by_the_book(model, path, **changes):
    """Format 1 from docs/traces.md, with NumPy alone. Stored traces rely on it: never change it."""
    x = np.linspace(-2, 2, 16, dtype=np.float32).reshape(2, 1, 8)
    manifest = {
        "format": 1,
        "model": {"sha256": hashlib.sha256(model.read_bytes()).hexdigest()},
        "samples": 2,
        "backend": {"spec": "long-gone:npu", "name": "long-gone:npu"},
        "tensors": [{"array": "a", "index": 1}, {"array": "b", "index": 2}],
        "a key of a later release": [1],
    }
    arrays = {"inputs/0": x, "outputs/0": np.abs(x), "a": -x, "b": np.abs(x).ravel()}
    arrays["b.shapes"] = np.array([[1, 8] + [-1] * 6] * 2, np.int64)
    for key, value in changes.items():
        (arrays if isinstance(value, np.ndarray) else manifest)[key] = value
    text = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    np.savez_compressed(path, opblame_trace=text, **arrays)
    return f"dump:{path}"


def rewritten(source, path, **changes):
    text = json.dumps({**manifest_of(source), **changes}).encode()
    np.savez(path, **{**np.load(source), "opblame_trace": np.frombuffer(text, np.uint8)})
    return path


def test_format_1_stays_readable(tmp_path, chain):
    built = Model()
    graph = built.main
    x, negated = graph.input([1, 8]), graph.tensor([1, 8])
    graph.op("NEG", [x], [negated])
    graph.op("ABS", [negated], [graph.output([1, 8])])
    model, path = built.save(tmp_path / "m.tflite"), tmp_path / "t.npz"
    assert diff(model, by_the_book(model, path))["verdict"] == "identical"
    good = dict(np.load(path))
    assert faults(diff(model, by_the_book(model, path, a=-good["a"])))[0][0] == [0]
    wrong = {"outputs/0": good["outputs/0"] + 1}
    assert diff(model, by_the_book(model, path, **wrong))["verdict"] == "fault"
    npu = {"name": "npu", "accelerator": True}
    placement = {"nodes": 2, "delegated": 0, "fallback": "no driver"}
    report = diff(model, by_the_book(model, path, backend=npu, placement=placement))
    assert report["verdict"] == "fallback"
    assert any("no driver" in finding["message"] for finding in report["findings"])

    assert "another model" in refusal("diff", chain, "--on", by_the_book(model, path))
    for changes, words in [
        ({"format": 2}, "newer opblame"),
        ({"format": "1"}, "no format version"),
        ({"samples": 3}, "fewer than 3 rows"),
        ({"samples": -1}, "number of samples"),
        ({"a": good["a"].astype(np.float64)}, "holds float64"),
        ({"inputs/0": good["inputs/0"][:, 0]}, "input's rank"),
        ({"b": good["b"][:9]}, "more values"),
        ({"b.shapes": np.full((2, 8), 1 << 40)}, "limit"),
        ({"tensors": [{"array": "a", "index": 99}]}, "no tensor of the model"),
        ({"tensors": [{"array": "a", "index": 1}]}, "lack the output"),
        ({"tensors": [{"array": "c", "index": 1}]}, "lacks the array c"),
    ]:
        assert words in refusal("diff", model, "--on", by_the_book(model, path, **changes))


@pytest.mark.parametrize(
    ("outputs", "run", "how", "words"),
    [
        (1, 2, signal.SIGABRT, "no trace was written"),
        (6, 2, signal.SIGABRT, "no trace was written"),
        (6, 0, signal.SIGTERM, "SIGTERM"),
    ],
)
def test_a_runner_that_dies_leaves_the_old_file(chain, tmp_path, outputs, run, how, words):
    def tamper(run):
        if (len(run.outputs), run.number) == WHEN:  # noqa: F821
            os.kill(os.getpid(), HOW)  # noqa: F821

    (out := tmp_path / "out").mkdir()
    (out / "t.npz").write_text("old")
    runner = tampering(tmp_path / "runner", tamper, WHEN=(outputs, run), HOW=int(how))
    assert words in refusal("record", chain, "--on", runner, "-o", out / "t.npz")
    assert {file.name: file.read_text() for file in out.iterdir()} == {"t.npz": "old"}


def test_an_interrupt_leaves_nothing(chain, tmp_path):
    def tamper(run):
        if run.number == 2:
            open(FLAG, "w").close()  # noqa: F821
            time.sleep(600)

    (out := tmp_path / "out").mkdir()
    runner = tampering(tmp_path / "runner", tamper, FLAG=str(flag := tmp_path / "flag"))
    with subprocess.Popen([PROGRAM, "record", chain, "--on", runner, "-o", out / "t.npz"]) as job:
        while not flag.exists() and job.poll() is None:
            time.sleep(0.02)
        job.terminate()
    assert (job.returncode, os.listdir(out)) == (-signal.SIGTERM, [])


def test_it_overwrites_nothing_that_it_reads(chain, tmp_path):
    (inputs := tmp_path / "inputs").mkdir()
    np.savez(inputs / "one.npz", x=np.ones((1, 24), np.float32))
    start = ("record", chain, "--on", "oracle", "-i", inputs, "-o")
    assert "overwrite" in refusal(*start, chain)
    assert "overwrite" in refusal(*start, inputs / "one.npz")
    assert "it is a folder" in refusal(*start, tmp_path)
    assert "can't write" in refusal(*start, tmp_path / "absent" / "t.npz")
    assert "both" in refusal(*start, tmp_path / "t", "--json", f"{tmp_path}/./t")
    assert "needs a file" in refusal(*start[:-1])


def test_memory_is_flat_in_samples(tmp_path):
    model = Model()
    graph = model.main
    inner = graph.tensor([1, 1 << 15])
    graph.op("NEG", [graph.input([1, 1 << 15])], [inner])
    graph.op("NEG", [inner], [graph.output([1, 1 << 15])])
    path = model.save(tmp_path / "m.tflite")
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )

    def peak(samples):
        command = [PROGRAM, "record", path, "--on", "oracle", "-o", tmp_path / "t.npz"]
        done = subprocess.run(
            [sys.executable, "-c", measure, *command, "--samples", str(samples)],
            env={**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=0"},
            capture_output=True,
            check=True,
        )
        return int(done.stdout.split()[-1]) * 1024

    assert peak(40) + (20 << 20) > peak(160)
    assert (tmp_path / "t.npz").stat().st_size > 90 << 20
