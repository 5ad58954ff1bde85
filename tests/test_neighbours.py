"""Files of Polygraphy, Model Explorer and CI servers, each against the real tool."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support import neighbours, onnx_files
from support.models import WIDTH, all_tensors, dense_chain, faults, statuses
from support.odd_models import add_signature, chain
from support.program import corpus_model, diff, opblame, shared
from tflite_builder import Graph, Model

SUM = """g (float[2, 30] x, float[2, 30] w) => (float[2, 30] y) {
    "/layer/sum" = Add(x, w)
    y = Relu("/layer/sum")
}"""


@pytest.fixture
def model(tmp_path):
    return onnx_files.save(onnx_files.parse(SUM), tmp_path)


def refusal(*arguments):
    done = opblame("diff", *arguments)
    assert (done.returncode, "next:" in done.stderr) == (2, True), done.stdout + done.stderr
    return done.stderr


@pytest.mark.parametrize("suffix", [".json", ""])  # without one, a file for each sample
def test_what_polygraphy_saves(tmp_path, model, suffix):
    inputs, outputs = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    words = ["--onnxrt", "--onnxrt", "--iterations", "11", "--onnx-outputs", "mark", "all"]
    neighbours.polygraphy(
        "run", model, *words, "--save-inputs", inputs, "--save-outputs", outputs, cwd=tmp_path
    )
    for runner in ("2", "ONNXRT-runner-N0"):
        report = diff(model, f"dump:{outputs}#{runner}", "-i", inputs)
        assert (report["verdict"], report["samples"]) == ("identical", 11)
        assert statuses(report) == ["exact", "exact"]
    for runner, words in [("", "several runners"), ("#onnx", "several of"), ("#trt", "none of")]:
        message = refusal(model, "--on", f"dump:{outputs}{runner}", "-i", inputs)
        assert words in message and "#2 onnxrt-runner-N1" in message
    assert "No such file" in refusal(model, "--on", f"dump:{tmp_path}#1", "-i", inputs)
    assert "lacks the input" in refusal(model, "--on", f"dump:{outputs}#1")
    if suffix:
        words = ["--on", f"dump:{outputs}#1", "-i", inputs, "--json", outputs]
        assert "overwrite" in refusal(model, *words)


def test_a_fault_in_polygraphys_outputs(tmp_path, model):
    comparator, files = (neighbours.module(f"polygraphy.{name}") for name in ("comparator", "json"))
    x, w = np.random.default_rng(0).normal(0, 1, (2, 2, 30)).astype(np.float32)
    files.save_json([{"w": np.asfortranarray(w), "x": x}], tmp_path / "in.JSON")
    results = comparator.RunResults()
    results.add([{"/layer/sum": x + w, "y": x + w}], runner_name="trt")
    results.save(str(tmp_path / "out.json"))
    report = diff(model, f"dump:{tmp_path / 'out.json'}", "-i", tmp_path / "in.JSON")
    assert ([ops for ops, _ in faults(report)], statuses(report)) == ([[1]], ["exact", "fault"])


def test_bad_polygraphy_files(tmp_path, model):
    zeros = np.zeros((2, 30), np.float32)
    text = neighbours.module("polygraphy.json").to_json([{"x": zeros, "w": zeros}])
    good, path = json.loads(text)[0]["x"], tmp_path / "in.json"
    pickle = {"tensor": "gASVAAAA", "polygraphy_class": "Tensor"}
    for contents, words in [
        (text[: len(text) // 3], "is no JSON"),
        ([{"x": pickle, "w": good}], "pickle"),
        ([{"x": {**good, "array": good["array"][:-1]}, "w": good}], "base64"),
        ([{"x": {**good, "array": good["array"][:-8]}, "w": good}], "truncated"),
        ([{"x": {**good, "array": "===="}, "w": good}], "in.json"),
        ([{"x": good, "w": good}, {"x": good}], "does not"),
        ([{"a": good, "b": good}], "names the input"),
        ([[good]], "no table"),
        ({"lst": [], "polygraphy_class": "RunResults"}, "no runner"),
        ([1, 2], "not a kind of file"),
    ]:
        path.write_text(contents if isinstance(contents, str) else json.dumps(contents))
        assert words in refusal(model, "--on", "oracle", "-i", path)
    path.write_text(text.replace("\n", "\r\n"), encoding="utf-8-sig")
    assert diff(model, "oracle", "-i", path)["samples"] == 1


def test_polygraphy_runs_a_reduced_case(tmp_path):
    source, folder = shared("faults/ort-maxpool-same-dilated"), tmp_path / "case"
    words = [source / "model.onnx", "--on", "ort", "-i", source / "inputs.npz", "-o", folder]
    assert opblame("reduce", *words).returncode == 0
    lines = (folder / "REPORT.md").read_text().splitlines()
    (command,) = [line.split()[1:] for line in lines if line.startswith("    polygraphy ")]
    neighbours.polygraphy(*command, "--save-outputs", "out.json", cwd=folder)
    results = neighbours.module("polygraphy.comparator").RunResults.load(str(folder / "out.json"))
    ((outputs,),) = results.values()
    for name, actual in np.load(folder / "actual.npz").items():
        np.testing.assert_array_equal(outputs[name], actual, strict=True)


def node_data(tmp_path, model, *words):
    path = tmp_path / "nodes.json"
    done = opblame(*words, "--node-data", path)
    assert done.returncode != 2, done.stderr
    return neighbours.painted(model, path)


@pytest.fixture
def faulty(tmp_path):
    """A model, and a dump in which its last op is skipped."""
    model = dense_chain(tmp_path / "m.tflite", layers=2)
    tensors = all_tensors(model, [np.random.default_rng(0).random((1, WIDTH), np.float32)])
    np.savez(tmp_path / "dump.npz", **{**tensors, "act1": tensors["fc1"]})
    return model, f"dump:{tmp_path / 'dump.npz'}"


def test_node_data_of_each_command(tmp_path, faulty):
    model, dump = faulty
    nodes = node_data(tmp_path, model, "diff", model, "--on", dump)
    assert [label for label, _ in nodes] == ["fully_connected", "tanh"] * 2
    assert [value.startswith("fault") for _, value in nodes] == [False, False, False, True]
    assert nodes[3][1] == "fault: op-skipped"
    model = corpus_model("hello_world_int8")
    nodes = node_data(tmp_path, model, "place", model, "--rules", "xnnpack")
    assert nodes == [("fully_connected", "delegate")] * 3
    pair = corpus_model("mlperf_ad_f32"), corpus_model("mlperf_ad_int8")
    nodes = node_data(tmp_path, pair[1], "quant", *pair, "--samples", 1)
    assert [(label, type(value)) for label, value in nodes] == [("fully_connected", float)] * 10


@pytest.mark.parametrize("name", [None, "second"])
def test_node_data_names_its_graph(tmp_path, name):
    model = chain()
    other = Graph(model)
    other.op("SQUARE", [other.input([2, 3])], [other.output([2, 3])])
    other.table.name = name
    add_signature(model, "one", model.main, {"x": 0}, {"y": 2})
    add_signature(model, "two", other, {"x": 0}, {"y": 1})
    path = model.save(tmp_path / "m.tflite")
    nodes = node_data(tmp_path, path, "diff", path, "--on", "oracle", "--signature", "two")
    assert nodes == [("square", "exact")]


@pytest.mark.parametrize(
    "names",
    [
        [None] * 5,
        ["", "", "node_1", "a", "a"],
        ["results", None, "/b/é", "", None],
    ],
)
def test_node_data_finds_onnx_nodes(tmp_path, names):
    ops = ["Neg", "Abs", "Relu", "Floor", "Ceil"]
    nodes = [helper.make_node(op, [f"v{i}"], [f"v{i + 1}"]) for i, op in enumerate(ops)]
    for node, name in zip(nodes, names, strict=True):
        if name is not None:
            node.name = name
    ports = [[helper.make_tensor_value_info(v, TensorProto.FLOAT, [4])] for v in ("v0", "v5")]
    graph = helper.make_graph([nodes[i] for i in (1, 0, 2, 4, 3)], "g", *ports)  # out of order
    path = tmp_path / "m.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    assert node_data(tmp_path, path, "diff", path, "--on", "oracle") == [(o, "exact") for o in ops]


def test_node_data_of_a_model_with_a_loop(tmp_path):
    model = onnx_files.corpus_onnx("loop11")
    nodes = node_data(tmp_path, model, "diff", model, "--on", "oracle", "--samples", 1)
    assert nodes == [("Loop", "exact")]


def junit(tmp_path, *words):
    done = opblame(*words, "--junit", tmp_path / "junit.xml")
    return done.returncode, neighbours.junit(tmp_path / "junit.xml")


def results(cases):
    return [result for result, _ in cases.values()]


def test_junit_follows_the_verdict(tmp_path, faulty):
    model, dump = faulty
    status, cases = junit(tmp_path, "diff", model, "--on", dump)
    assert (status, results(cases)) == (1, ["failure", "passed", "passed", "passed", "failure"])
    assert cases["op 3 TANH act1"][1].startswith("op-skipped (proven)")
    words = ["diff", model, "--on", "litert:xnnpack", "--samples", 2]
    status, cases = junit(tmp_path, *words)
    assert (status, set(results(cases))) == (0, {"passed"})
    status, cases = junit(tmp_path, *words, "--exact")
    assert (status, cases["verdict"][0]) == (1, "failure")
    status, cases = junit(tmp_path, "diff", tmp_path / "absent.tflite", "--on", "oracle")
    assert (status, results(cases)) == (2, ["error"])
    np.savez(tmp_path / "dump.npz", x=np.ones((1, WIDTH), np.float32))
    status, cases = junit(tmp_path, "diff", model, "--on", dump)
    assert (status, results(cases)) == (3, ["error"] + ["skipped"] * 4)


def test_junit_of_the_other_commands(tmp_path):
    model = corpus_model("hello_world_int8")
    status, cases = junit(tmp_path, "place", model, "--rules", "xnnpack")
    assert (status, results(cases)) == (0, ["passed"])
    status, cases = junit(tmp_path, "survey", model, "--on", "litert:ref", "--on", "ort")
    assert (status, results(cases)) == (0, ["passed", "passed", "skipped"])
    status, cases = junit(tmp_path, "quant", corpus_model("hello_world_f32"), model)
    assert cases["verdict"][0] == {0: "passed", 1: "failure", 3: "error"}[status]


def test_junit_keeps_names_as_text(tmp_path):
    model = Model()
    name = "<a b='\"&amp;]]>\x01\x1b\n\ufffe\uffffé".encode() + b"\xff\xed\xa0\x80"
    model.main.op("NEG", [model.main.input([4])], [model.main.output([4], name=name)])
    _, cases = junit(tmp_path, "diff", model.save(tmp_path / "<&\x02.tflite"), "--on", "oracle")
    shown = "<a b='\"&amp;]]>" r"\x01\x1b\x0a\xef\xbf\xbe\xef\xbf\xbfé\xff\xed\xa0\x80"
    assert list(cases) == ["verdict", f"op 0 NEG {shown}"]
