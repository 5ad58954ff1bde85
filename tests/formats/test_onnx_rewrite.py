import numpy as np
import onnx
import pytest
from support import data
from support.model_files import assert_same, drive, rewrite
from support.onnx_files import (
    BRANCHING,
    SCALED,
    corpus_onnx,
    delimited,
    indices,
    inspected,
    parse,
    run_ort,
    save,
    store_outside,
)
from tflite_builder import Model

CHAIN = """g (float[n] x) => (float[n] y) {
    k = Constant <value_float = 2.0> ()
    [first] a = Mul(x, k)
    [second] b = Add(a, w)
    c = Sub(b, unused)
    y = Neg(c)
}"""
X, W = np.float32([1, -2]), np.float32([10, 20])
CORPUS = [
    *["basic_pitch", "dtln1_lstm", "loop11", "magika_v3_3", "mnist_opset8", "mobilenet_v2_qdq"],
    *["shufflenet_v2_qoperator", "silero_vad_if", "squeezenet_fp16", "ultraface_rfb320"],
]


def chain(folder):
    return save(parse(CHAIN, w=W, unused=W), folder)


def by_index(path, request):
    index = indices(path)
    lists = {k: [index[n] for n in v] for k, v in request.items() if k not in ("nodes", "lanes")}
    lanes = [by_index(path, lane) for lane in request.get("lanes", [])]
    return {**request, **lists, "lanes": lanes, "shapes": [[2]] * len(index)}


def rewritten(path, **request):
    """With tensors named, and all of the shape [2]."""
    new_path = rewrite(path, path.with_name("new.onnx"), **by_index(path, request))
    onnx.checker.check_model(new_path, full_check=True)
    return new_path


def test_a_cut_brings_its_constants_and_drops_the_rest(tmp_path):
    path = rewritten(chain(tmp_path), nodes=[1, 2], inputs=["x"], outputs=["b"], exposed=["a"])
    assert_same(run_ort(path, [X]), [X * 2 + W, X * 2])
    graph = onnx.load(path).graph
    assert [node.op_type for node in graph.node] == ["Constant", "Mul", "Add", "Identity"]
    assert [tensor.name for tensor in graph.initializer] == ["w"]
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_value == 2


def test_a_cut_may_be_in_pieces_feed_constants_and_repeat_its_ends(tmp_path):
    ends = {"inputs": ["a", "w", "c"], "outputs": ["b", "y", "y", "a", "unused"]}
    path = rewritten(chain(tmp_path), nodes=[2, 4], **ends)
    assert_same(run_ort(path, [X, X, W]), [X + X, -W, -W, X, W])


def test_lanes_overlap_without_meeting(tmp_path):
    lanes = [
        {"nodes": [1, 2], "inputs": ["x"], "outputs": ["b"]},
        {"nodes": [0, 1, 2], "inputs": ["x"], "outputs": ["b"], "exposed": ["a"]},
        {"nodes": [2], "inputs": ["a", "w"], "outputs": ["b"]},
    ]
    path = rewritten(chain(tmp_path), lanes=lanes)
    assert_same(run_ort(path, [X, W, X, X]), [X * 2 + W, W * 3, W * 2, X + X])
    assert len(onnx.load(path).graph.initializer) == 1


def test_tflite_has_no_lanes(tmp_path):
    model = Model()
    model.main.op("NEG", [model.main.input([2])], [model.main.output([2])])
    lanes = [{"nodes": [0], "inputs": [0], "outputs": [1]}] * 2
    path = model.save(tmp_path / "model.tflite")
    assert "one cut" in drive("rewrite", path, tmp_path / "new", request={"lanes": lanes}).stderr


def test_a_cut_that_lacks_a_value_is_refused(tmp_path):
    request = by_index(chain(tmp_path), {"nodes": [2], "inputs": [], "outputs": ["b"]})
    done = drive("rewrite", chain(tmp_path), tmp_path / "new", request=request)
    assert "neither takes nor computes" in done.stderr


def test_new_names_are_unique_in_a_rewrite_of_a_rewrite(tmp_path):
    once = rewritten(chain(tmp_path), exposed=["a"]).rename(tmp_path / "once.onnx")
    assert_same(run_ort(rewritten(once, exposed=["a"]), [X])[1:], [X * 2, X * 2])


def test_subgraphs_and_functions_survive_a_cut(tmp_path):
    path = save(parse(BRANCHING, w=W), tmp_path)
    path = rewritten(path, nodes=[2], inputs=["x", "a", "c"], outputs=["y"])
    model = onnx.load(path)
    model.graph.input[2].type.tensor_type.shape.ClearField("dim")
    for condition, expected in [(True, W * W), (False, X + np.float32([1, 2]))]:
        assert_same(run_ort(model.SerializeToString(), [X, W, np.array(condition)]), [expected])
    graph = "g (float[2] x) => (float[2] y) { t = Neg(x)  y = local.Scaled(t, t) }"
    path = rewritten(save(parse(graph, SCALED), tmp_path), nodes=[1], inputs=["t"], outputs=["y"])
    assert_same(run_ort(path, [X]), [X * 3])


def test_int4_crosses_a_cut_as_bytes(tmp_path):
    graph = """g (float[2] x) => (float[2] y) <float s = {0.25}, int4 z = {0}> {
        q = QuantizeLinear(x, s, z)
        y = DequantizeLinear(q, s, z)
    }"""
    path, stored = save(parse(graph), tmp_path), np.int8([4, -8])
    assert_same(run_ort(rewritten(path, nodes=[0], inputs=["x"], outputs=["q"]), [X]), [stored])
    assert_same(run_ort(rewritten(path, nodes=[1], inputs=["q"], outputs=["y"]), [stored]), [X])


def test_external_data_stays_where_it_is(tmp_path):
    model = parse(CHAIN, w=W, unused=W)
    for tensor in model.graph.initializer:
        save(store_outside(tensor, f"{tensor.name}.bin"), tmp_path, f"{tensor.name}.bin")
    path = rewritten(save(model, tmp_path), nodes=[2], inputs=["a"], outputs=["b"])
    assert_same(run_ort(path, [X]), [X + W])
    assert [each["name"] for each in inspected(path)["external_data"]] == ["w.bin"]


def test_unknown_and_newer_fields_are_kept(tmp_path):
    model = parse(CHAIN, w=W, unused=W)
    model.graph.node[2].metadata_props.add(key="since", value="IR 10")
    parts = [model, model.graph, model.graph.node[2], model.graph.initializer[0]]
    marks = [delimited(1000 + i, b"from the future %d" % i) for i in range(len(parts))]
    for part, mark in zip(parts, marks, strict=True):
        part.MergeFromString(mark)
    path = save(model, tmp_path)
    assert onnx.load(rewritten(path)) == model
    cut = onnx.load(rewritten(path, nodes=[2], inputs=["a"], outputs=["b"]))
    assert cut.graph.node[0] == model.graph.node[2]
    assert all(mark in cut.SerializeToString() for mark in marks)


def assert_alike(actual, expected):
    """Equal, but ONNX Runtime keeps float32 between fp16 ops unless the tensor is an end."""
    for got, wanted in zip(actual, expected, strict=True):
        slack = 0.01 * np.abs(wanted).max() if got.dtype == np.float16 else 0
        np.testing.assert_allclose(got, wanted, rtol=0, atol=slack, strict=True)


@pytest.mark.parametrize("name", CORPUS)
def test_the_corpus_computes_the_same_exposed_and_cut(tmp_path, name):
    path = corpus_onnx(name)
    graph = inspected(path)["graphs"][0]
    inputs = list(data.read(path, "--read", 0).samples[0].values())
    made = [t for op in graph["ops"] for t in op["outputs"] if graph["tensors"][t]["name"]]
    whole = run_ort(rewrite(path, tmp_path / "whole.onnx", exposed=made), inputs)
    assert_alike(whole[: len(graph["outputs"])], run_ort(path, inputs))

    values = dict(zip(made, whole[len(graph["outputs"]) :], strict=True))
    values |= {each["index"]: x for each, x in zip(graph["inputs"], inputs, strict=True)}
    shapes = [values[t].shape if t in values else None for t in range(graph["tensor_count"])]
    ops = graph["ops"][len(graph["ops"]) // 3 :][: len(graph["ops"]) // 2 + 1]
    results = [t for op in ops for t in op["outputs"] if t in values]
    read = {t for op in ops for t in op["inputs"] if t in values}
    fed = sorted(t for t in read - set(results) if not graph["tensors"][t]["constant"])
    nodes = [op["index"] for op in ops]
    cut = rewrite(
        path, tmp_path / "cut.onnx", nodes=nodes, inputs=fed, outputs=results, shapes=shapes
    )
    onnx.checker.check_model(cut)
    onnx.checker.check_model(rewrite(path, tmp_path / "whole.onnx", exposed=made, shapes=shapes))
    assert_alike(run_ort(cut, [values[t] for t in fed]), [values[t] for t in results])
