"""Copies of awkward tensors, and what a rewritten file keeps."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from support import model_files, odd_models
from support.program import RUNTIMES
from tflite_builder import Graph, Model

SHAPES = [[], [1], [5], [2, 3], [1, 3, 1, 2], [2, 1, 3, 1, 2], [2, 1, 2, 1, 2, 1, 1, 3]]
TYPES = ["bool", "int8", "uint8", "int16", "int32", "int64", "float32"]
RARE_TYPES = ["uint16", "uint32", "uint64", "float16", "float64"]
X = np.float32([[1, -2, 3], [-4, 5, -6]])


@pytest.fixture
def rewritten(tmp_path):
    def rewrite(model, **request):
        path = tmp_path / "old.tflite"
        path.write_bytes(model if isinstance(model, bytes) else model.to_bytes())
        return model_files.rewrite(path, tmp_path / "new.tflite", **request)

    return rewrite


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_every_type_and_rank_is_copied(rewritten, runtime, known):
    model, inputs = Model(), []
    for dtype in TYPES + (RARE_TYPES if runtime != "tflm" else []):
        for shape in SHAPES + ([[2, 0, 3]] if runtime != "tflm" else []):
            for scale in [None, 0.5] if dtype in ("int8", "uint8", "int16") else [None]:
                model.main.input(shape, dtype, scale)
                inputs.append(model_files.random_values(shape, dtype, len(inputs)))
    shapes = [list(values.shape) if known else None for values in inputs]
    path = rewritten(model, exposed=list(range(len(inputs))), shapes=shapes)
    model_files.assert_same(model_files.run(path, runtime, inputs), inputs)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_ops_that_work_in_place_do_not_spoil_a_copy(rewritten, runtime):
    model = Model()
    graph = model.main
    x, negated, flat, doubled = (
        graph.input([2, 3]),
        graph.tensor([2, 3]),
        graph.tensor([6]),
        graph.tensor([6]),
    )
    graph.op("NEG", [x], [negated])
    graph.op("RESHAPE", [negated, graph.constant([6], "int32")], [flat])
    graph.op("MUL", [flat, graph.constant([2] * 6, "float32")], [doubled], "MulOptions")
    graph.op("ABS", [doubled], [graph.output([6])])
    for exposed, expected in [(negated, -X), (flat, -X.ravel()), (doubled, -2 * X.ravel())]:
        outputs = model_files.run(rewritten(model, exposed=[exposed]), runtime, [X])
        model_files.assert_same(outputs, [abs(2 * X.ravel()), expected])


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_given_shapes_replace_the_files(rewritten, runtime):
    model = odd_models.chain([1, 3], shapeSignature=[-1, 3])
    path = rewritten(model, exposed=[1], shapes=[[2, 3]] * 3)
    tensor = model_files.unpack(path).subgraphs[0].tensors[0]
    assert (list(tensor.shape), list(tensor.shapeSignature)) == ([2, 3], [-1, 3])
    model_files.assert_same(model_files.run(path, runtime, [X]), [abs(X), -X])


@pytest.mark.parametrize("runtime", RUNTIMES[:3])
def test_a_shape_that_depends_on_the_data(rewritten, runtime):
    model = Model()
    graph = model.main
    found = graph.tensor([1, 1], "int64", shapeSignature=[-1, 1])
    graph.op("WHERE", [graph.input([4], "bool")], [found])
    graph.op("CAST", [found], [graph.output([1, 1], "int32", shapeSignature=[-1, 1])])
    loaded = model_files.interpreter(rewritten(model, exposed=[found]), runtime)
    for mask in np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]], bool):
        model_files.assert_same(model_files.invoke(loaded, [mask])[1:], [np.argwhere(mask)])


def test_signatures_follow_their_graph(rewritten):
    model = odd_models.chain()
    second = Graph(model)
    tensors = [second.input([2, 3]), second.tensor([2, 3]), second.output([2, 3])]
    second.op("SQUARE", tensors[:1], tensors[1:2])
    second.op("NEG", tensors[1:2], tensors[2:])
    odd_models.add_signature(model, "first", model.main, {"a": 0}, {"b": 2})
    odd_models.add_signature(model, "second", second, {"x": 0}, {"y": 2})

    loaded = model_files.interpreter(rewritten(model, graph=1, exposed=[1]))
    model_files.assert_same(list(loaded.get_signature_runner("first")(a=X).values()), [abs(X)])
    outputs = loaded.get_signature_runner("second")(x=X)
    model_files.assert_same([outputs.pop("y"), *outputs.values()], [-X * X, X * X])

    loaded = model_files.interpreter(rewritten(model, graph=1, nodes=[1], inputs=[1], outputs=[2]))
    (name,) = loaded.get_signature_list()["second"]["inputs"]
    model_files.assert_same([loaded.get_signature_runner("second")(**{name: X})["y"]], [-X])


@pytest.mark.parametrize("runtime", RUNTIMES[:3])
def test_outside_buffers_still_run_and_a_constant_can_become_an_input(rewritten, runtime):
    model = odd_models.chain()
    graph = model.main
    weights = graph.constant(10 * X)
    graph.op("ADD", [2, weights], [graph.output([2, 3])], "AddOptions")
    data = odd_models.bytes_with_outside_data(model)
    outputs = model_files.run(rewritten(data, exposed=[1]), runtime, [X])
    model_files.assert_same(outputs, [abs(X), abs(X) + 10 * X, -X])
    path = rewritten(data, nodes=[2], inputs=[2, weights], outputs=[4])
    model_files.assert_same(model_files.run(path, runtime, [X, 2 * X]), [3 * X])


def test_npu_bytecode_is_still_found(rewritten):
    model = odd_models.chain()
    options = flexbuffers.Dumps({"bytecode_offset": 4096, "bytecode_size": 8, "wide": 2**40})
    model.main.op("DISPATCH_OP", [2], [model.main.output([1])], custom_options=options)
    path = rewritten(model.to_bytes().ljust(4096) + b"bytecode", exposed=[1])
    stored = model_files.unpack(path).subgraphs[0].operators[2].customOptions
    assert (
        path.read_bytes()[flexbuffers.Loads(stored.tobytes())["bytecode_offset"] :] == b"bytecode"
    )


@pytest.mark.parametrize(("number", "text"), [(7, None), (128, None), (128, "from the future")])
def test_unknown_fields_survive(rewritten, number, text):
    """128 could be an offset, and must not be taken for one."""
    model = odd_models.chain([1, 3])
    odd_models.add_signature(model, "main", model.main, {"x": 0}, {"y": 2})
    kinds = ["Model", "SubGraph", "Tensor", "Operator", "SignatureDef", "OperatorCode"]
    with odd_models.future_fields(kinds, number, text):
        data = model.to_bytes()
    path = rewritten(data, exposed=[1], shapes=[[2, 3]] * 3)
    root = schema.Model.GetRootAs(path.read_bytes())
    graph = root.Subgraphs(0)
    tables = [root, graph, graph.Operators(1), root.SignatureDefs(0), root.OperatorCodes(0)]
    for table in tables + [graph.Tensors(index) for index in range(3)]:
        assert odd_models.read_future_fields(table) == (number, text)
    model_files.assert_same(model_files.run(path, "litert:cpu", [X]), [abs(X), -X])


def test_only_metadata_that_became_false_is_dropped(rewritten):
    model = odd_models.chain()
    plan = np.int32([1, 0, 3, 0, 32, 0])  # version, graph, count, offsets: the output reuses x
    odd_models.add_metadata(model, "OfflineMemoryAllocation", plan.tobytes())
    odd_models.add_metadata(model, "model_control_dependencies", bytes([1, 1, 1, 0, 2]))
    odd_models.add_metadata(model, "mine", b"kept")
    path = rewritten(model, exposed=[0, 1])
    names = [entry.name for entry in model_files.unpack(path).metadata]
    assert names == [b"model_control_dependencies", b"mine"]
    model_files.assert_same(model_files.run(path, "tflm", [X]), [abs(X), X, -X])
    path = rewritten(model, nodes=[1], inputs=[1], outputs=[2])
    assert [entry.name for entry in model_files.unpack(path).metadata] == [b"mine"]


def test_a_rewritten_model_can_be_rewritten(rewritten):
    model = odd_models.chain()
    odd_models.add_signature(model, "main", model.main, {"x": 0}, {"y": 2})
    path = rewritten(rewritten(model, exposed=[1]).read_bytes(), exposed=[1, 0])
    outputs, _ = model_files.run_compiled(path, [X])
    model_files.assert_same(outputs, [values.ravel() for values in (abs(X), -X, -X, X)])


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"graph": 2}, "no graph 2"),
        ({"graph": 1}, "WHILE relies on"),
        ({"exposed": [99]}, "no tensor 99"),
        ({"nodes": [9]}, "no op 9"),
        ({"nodes": [1], "inputs": [0], "outputs": [2]}, "needs tensor 1"),
        ({"nodes": [0], "inputs": [0, 1], "outputs": [1]}, "already has a value"),
    ],
)
def test_impossible_requests(tmp_path, request_, words):
    path = odd_models.everything().save(tmp_path / "model.tflite")
    done = model_files.drive("rewrite", path, tmp_path / "new.tflite", request=request_)
    assert done.returncode == 2
    assert words in done.stderr
