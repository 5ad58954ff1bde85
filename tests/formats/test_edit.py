"""The format-neutral editing interface, on both formats."""

import numpy as np
import onnx
import onnx.reference
import pytest
from support import model_files, odd_models, onnx_files
from support.program import corpus_model
from tflite_builder import Model

KEEP, COMPACT, ANONYMOUS = range(3)
X = np.float32([[1, -2, 3], [-4, 5, -6]])
SECRET = np.float32([[1.25, 2.5, 3.75], [7.125, 8.25, 9.375]])


def try_edit(path, mode, *steps):
    new_path = path.with_name(f"new{mode}{path.suffix}")
    request = {"mode": mode, "steps": steps}
    return new_path, model_files.drive("edit", path, new_path, request=request)


def edit(path, mode, *steps):
    new_path, done = try_edit(path, mode, *steps)
    assert done.returncode == 0, done.stderr
    return new_path


def tflite_pair(folder):
    model = Model()
    graph = model.main
    x, weights = graph.input([2, 3], name="secret_x"), graph.constant(SECRET, "float32")
    inner = graph.tensor([2, 3], name="secret_sum")
    graph.op("ADD", [x, weights], [inner], "AddOptions")
    graph.op("NEG", [inner], [graph.output([2, 3], name="secret_y")])
    odd_models.add_metadata(model, "secret_note", b"secret")
    return model.save(folder / "old.tflite"), [x, weights, inner, 3]


def onnx_pair(folder):
    text = """secret_graph (float[2, 3] secret_x) => (float[2, 3] secret_y) {
        secret_sum = Add(secret_x, w)
        secret_y = Neg(secret_sum) }"""
    model = onnx_files.parse(text, w=SECRET)
    model.doc_string = model.graph.node[0].name = "secret"
    onnx.helper.set_model_props(model, {"secret_note": "secret"})
    path = onnx_files.save(model, folder)
    indices = onnx_files.indices(path)
    return path, [indices[name] for name in ("secret_x", "w", "secret_sum", "secret_y")]


def result(path):
    if path.suffix == ".tflite":
        return model_files.run(path, "litert:cpu", [X])[0]
    model = onnx.load(path)
    onnx.checker.check_model(model, full_check=True)
    return onnx.reference.ReferenceEvaluator(model).run(None, {model.graph.input[0].name: X})[0]


@pytest.mark.parametrize("mode", [KEEP, COMPACT, ANONYMOUS])
@pytest.mark.parametrize("make", [tflite_pair, onnx_pair])
def test_steps(tmp_path, make, mode):
    path, (x, weights, inner, y) = make(tmp_path)
    new = edit(
        path,
        mode,
        {"negate": weights},
        {"add_like": inner},
        {"insert": 0, "kind": "mul", "inputs": [inner, x], "outputs": [4]},  # it has to move back
        {"rewire": 1, "inputs": [inner, 4]},
    )
    np.testing.assert_array_equal(result(new), -(X - SECRET) * X)
    content = new.read_bytes()
    assert (b"secret" in content) == (b"secret_note" in content) == (mode != ANONYMOUS)
    assert mode == KEEP or SECRET.tobytes() not in content

    new = edit(path, mode, {"drop": 0}, {"replace": 1, "inputs": [x], "outputs": [y]})
    np.testing.assert_array_equal(result(new), -X)
    assert "nothing gives it" in try_edit(path, mode, {"drop": 0})[1].stderr
    unknown = {"replace": 1, "kind": "no_such_kind", "inputs": [inner], "outputs": [y]}
    assert "no_such_kind" in try_edit(path, mode, unknown)[1].stderr


def test_an_option_changes(tmp_path):
    path, _ = tflite_pair(tmp_path)
    new = edit(path, KEEP, {"replace": 0, "attributes": {"activation": "relu"}})
    np.testing.assert_array_equal(result(new), -np.maximum(X + SECRET, 0))


@pytest.mark.parametrize(
    "name", ["dtln1_while_f32", "mnist_lstm_int8", "okay_nabu_resvar_int8", "selfie_seg_fp16"]
)
def test_a_tflite_model_written_anew_runs_the_same(tmp_path, name):
    path = tmp_path / "old.tflite"
    path.write_bytes(corpus_model(name).read_bytes())
    new = edit(path, ANONYMOUS)
    assert onnx_files.inspected(new)["graphs"][0]["name"] == "main"
    if name == "selfie_seg_fp16":  # LiteRT lacks its custom op
        options = [
            [op.customOptions.tobytes() for op in ops if op.customOptions is not None]
            for ops in (model_files.unpack(each).subgraphs[0].operators for each in (path, new))
        ]
        assert options[0] == options[1] != []
        return
    ports = model_files.interpreter(path).get_input_details()
    inputs = [model_files.random_values(port["shape"], port["dtype"]) for port in ports]
    model_files.assert_same(*(model_files.run(each, "litert:cpu", inputs) for each in (new, path)))


def test_sparse_packed_and_blockwise_constants_are_written_anew(tmp_path):
    model, dense = Model(), np.float32([[0, 2, 0, 0], [3, 0, 0, 4]])
    graph, small = model.main, np.arange(-4, 4).reshape(2, 4)
    constants = [
        odd_models.sparse_constant(graph, dense, [0, 1]),
        odd_models.packed_constant(graph, small, "INT4", scale=0.5),
        odd_models.blockwise_constant(graph, small, np.float16([[1, 2], [4, 8]])),
    ]
    for constant in constants:
        graph.op("DEQUANTIZE", [constant], [graph.output([2, 4])])
    path = model.save(tmp_path / "old.tflite")
    new = edit(path, ANONYMOUS)
    for constant in constants:
        values = [model_files.constant_values(each, constant) for each in (new, path)]
        np.testing.assert_array_equal(*values)


def test_quantisation_that_would_be_lost_is_not_written_anew(tmp_path):
    model = Model()
    graph = model.main
    weights = odd_models.blockwise_constant(graph, np.eye(4), -np.ones((4, 2)))
    graph.op("DEQUANTIZE", [weights], [graph.output([4, 4])])
    _, done = try_edit(model.save(tmp_path / "model.tflite"), COMPACT)
    assert "quantisation of tensor 1 can't be written" in done.stderr


def test_onnx_subgraphs_and_functions_lose_their_names(tmp_path):
    text = """g (float[2, 3] secret_x) => (float[2, 3] y) {
        secret_inner = secret_domain.SecretTwice(secret_x)
        c = Constant <value = bool {1}> ()
        y = If(c) <then_branch = secret_a () => (float[2, 3] r) { r = Neg(secret_inner) },
                   else_branch = secret_b () => (float[2, 3] s) { s = Abs(secret_inner) }> }"""
    head = '<domain: "secret_domain", opset_import: ["": 21]>'
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21, "secret_domain": 1]> {text}
        {head} SecretUnused (p) => (q) {{ q = Sqrt(p) }}
        {head} SecretTwice (secret_p) => (q) {{ q = Add(secret_p, secret_p) }}"""
    )
    new = edit(onnx_files.save(model, tmp_path), ANONYMOUS)
    assert b"secret" not in new.read_bytes().lower()
    assert len(onnx.load(new).functions) == 1
    np.testing.assert_array_equal(result(new), -2 * X)
