"""A cut of a TFLite model has the weights that it uses, unchanged, and no others."""

import numpy as np
import pytest
from support import model_files, odd_models
from support.program import RUNTIMES, corpus_model
from tflite_builder import Graph, Model

SIZE = 5000  # floats, which is enough to be borrowed
X, A, B, C = np.random.default_rng(0).random((4, SIZE), np.float32)


def add_steps(graph, *weights):
    """Tensor 2n is the sum so far, and op n adds tensor 2n + 1 to it."""
    total = graph.input([SIZE])
    for values in weights:
        operands, total = [total, graph.constant(values)], graph.tensor([SIZE])
        graph.op("ADD", operands, [total], "AddOptions")
    graph.table.outputs.append(total)
    return graph.model


def cut(folder, data, **request):
    (folder / "old.tflite").write_bytes(data)
    return model_files.rewrite(folder / "old.tflite", folder / "new.tflite", **request)


def held(path):
    return [values.tobytes() in path.read_bytes() for values in (A, B, C)]


def plain(table):
    if isinstance(table, list):
        return [plain(each) for each in table]
    if isinstance(table, np.ndarray):
        return table.dtype, table.tobytes()
    return {k: plain(v) for k, v in vars(table).items()} if hasattr(table, "__dict__") else table


@pytest.mark.parametrize("outside", [False, True])
def test_other_ops_weights_stay_behind(tmp_path, outside):
    model = add_steps(Model().main, A, B, C)
    data = odd_models.bytes_with_outside_data(model, 4) if outside else model.to_bytes()
    first = {"nodes": [0, 1], "inputs": [0], "outputs": [4]}
    path = cut(tmp_path, data, **first, then={"nodes": [1], "inputs": [2], "outputs": [4]})
    assert held(path) == [False, True, False]
    assert path.read_bytes().index(B.tobytes()) % 64 == data.index(B.tobytes()) % 64
    for runtime in RUNTIMES[:3] if outside else RUNTIMES:
        model_files.assert_same(model_files.run(path, runtime, [X]), [X + B])


def test_a_buffer_stays_while_anything_may_use_it(tmp_path):
    model = add_steps(Model().main, A, B, X)
    tensors = model.main.table.tensors
    tensors[5].buffer = tensors[1].buffer
    model.table.metadata = [odd_models.table("Metadata", name="same", buffer=tensors[3].buffer)]
    model.buffer(C.tobytes())
    path = cut(tmp_path, model.to_bytes(), nodes=[2], inputs=[4], outputs=[6])
    assert held(path) == [True, True, True]
    model_files.assert_same(model_files.run(path, "litert:cpu", [X]), [X + A])


def test_other_graphs_stay_whole(tmp_path):
    model = add_steps(Model().main, A)
    second = Graph(model)
    add_steps(second, B, C)
    odd_models.add_signature(model, "first", model.main, {"x": 0}, {"y": 2})
    odd_models.add_signature(model, "second", second, {"x": 0}, {"y": 2})
    path = cut(tmp_path, model.to_bytes(), graph=1, nodes=[0], inputs=[0], outputs=[2])
    assert held(path) == [True, True, False]
    loaded = model_files.interpreter(path, "litert:xnnpack")
    results = [loaded.get_signature_runner(key)(x=X)["y"] for key in ("first", "second")]
    model_files.assert_same(results, [X + A, X + B])


@pytest.mark.parametrize("unknown", ["op", "Tensor", "AddOptions", "Model"])
def test_what_is_not_understood_may_need_all_of_the_file(tmp_path, unknown):
    model = add_steps(Model().main, A, B, C)
    if unknown == "op":
        model.main.op("mine", [0, 1], [2])
        model.main.table.operators[0] = model.main.table.operators.pop()
    with odd_models.future_fields([] if unknown == "op" else [unknown], 7):
        data = model.to_bytes()
    path = cut(tmp_path, data, nodes=[0], inputs=[0], outputs=[2])
    old, new = (model_files.unpack(each) for each in (tmp_path / "old.tflite", path))
    assert plain(new.buffers) == plain(old.buffers)
    assert plain(new.subgraphs[0].tensors[5]) == plain(old.subgraphs[0].tensors[5])


@pytest.mark.parametrize("name", ["everything", "mnist_lstm_int8", "ssd_mobilenet_v1_uint8"])
def test_every_field_is_copied(tmp_path, name):
    path = odd_models.everything().save(tmp_path / "all.tflite")
    if name != "everything":
        path = corpus_model(name)
    old = model_files.unpack(path)
    graph = old.subgraphs[0]
    ports = {"inputs": graph.inputs.tolist(), "outputs": graph.outputs.tolist()}
    new_path = cut(tmp_path, path.read_bytes(), nodes=[*range(len(graph.operators))], **ports)
    assert not new_path.read_bytes().endswith(path.read_bytes()[-64:])
    new = model_files.unpack(new_path)
    if name == "everything":
        del new.signatureDefs[0].outputs[1:]  # the outputs that had no name have one now
    assert plain(new) == plain(old)
