"""Inputs that the program makes up."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.data import echo_model, first_outputs, read
from support.program import corpus_model, opblame
from tflite_builder import Model


def then(graph, op, operands, shape, dtype="float32", **fields):
    result = graph.tensor(shape, dtype)
    graph.op(op, operands, [result], **fields)
    return result


def finished(tmp_path, model, result):
    model.main.table.outputs.append(result)
    return model.save(tmp_path / "model.tflite")


@pytest.mark.parametrize("arguments", [(), ("--samples", 256), ("--samples", 256, "--seed", 5)])
def test_a_small_space_is_run_whole(arguments):
    found = read(corpus_model("hello_world_int8"), *arguments)
    assert sorted(found.stack().ravel()) == list(range(-128, 128))
    assert "all 256 possible inputs" in found.told[0]


def test_part_of_a_space_is_spread_and_never_repeats():
    values = read(corpus_model("hello_world_int8"), "--samples", 16).stack().ravel()
    assert 0 < np.diff(np.sort(values)).min() <= np.diff(np.sort(values)).max() < 32


def test_a_space_spans_all_inputs(tmp_path):
    model = echo_model(tmp_path, {"shape": [3], "dtype": "bool"}, {"shape": [], "dtype": "bool"})
    found = read(model)
    assert len({(*sample[0], bool(sample[1])) for sample in found.samples}) == len(found.samples)
    assert len(found.samples) == 16


@pytest.mark.parametrize(
    "form",
    [
        {"dtype": "float32"},
        {"dtype": "float16"},
        {"dtype": "int64"},
        {"dtype": "uint8"},
        {"dtype": "int8", "scale": 0.1, "zero_point": -128},
        {"dtype": "int8", "scale": 0.1, "zero_point": 127},
        {"dtype": "int16", "scale": 1e-4},
    ],
)
@pytest.mark.parametrize("shape", [[1, 24, 24, 3], [1, 900]])
def test_values_are_lively_and_repeatable(tmp_path, form, shape):
    model = echo_model(tmp_path, {"shape": shape, **form})
    stack = read(model).stack()
    assert len(stack) == 32
    assert len({sample.tobytes() for sample in stack}) == 32
    for sample in stack:
        assert np.mean((sample == sample.min()) | (sample == sample.max())) < 0.75
    spreads = stack.reshape(32, -1).astype(float).std(axis=1)
    assert spreads.max() > 2 * spreads.min() > 0
    assert_array_equal(read(model, "--read", "7,2").stack(), stack[[7, 2]])
    assert not np.array_equal(read(model, "--seed", 1, "--samples", 1).stack()[0], stack[0])


@pytest.mark.parametrize(
    "name", ["micro_speech_int8", "mlperf_ic_int8", "mobilenet_v1_025_uint8", "mnist_lstm_int8"]
)
def test_classifiers_give_different_predictions(name):
    model = corpus_model(name)
    assert len({output.argmax() for output in first_outputs(model, read(model))}) >= 3


@pytest.mark.parametrize("op", ["GATHER", "EMBEDDING_LOOKUP", "ONE_HOT"])
@pytest.mark.parametrize("dtype", ["int64", "int8", "float32"])
def test_indices_through_a_reshape_a_cast_and_an_offset(tmp_path, op, dtype):
    model = Model()
    graph = model.main
    given = graph.input([2, 20], dtype)
    flat = then(graph, "RESHAPE", [given, graph.constant([40], "int32")], [40], dtype)
    whole = then(graph, "CAST", [flat], [40], "int32")
    shifted = [whole, graph.constant(2, "int32")]
    ids = then(graph, "ADD", shifted, [40], "int32", options="AddOptions")
    table = graph.constant(np.eye(7), "float32")
    on, off = graph.constant(1, "float32"), graph.constant(0, "float32")
    operands, fields = {
        "GATHER": ([table, ids], {"options": "GatherOptions"}),
        "EMBEDDING_LOOKUP": ([ids, table], {}),
        "ONE_HOT": ([ids, graph.constant(7, "int32"), on, off], {"options": "OneHotOptions"}),
    }[op]
    found = read(finished(tmp_path, model, then(graph, op, operands, [40, 7], **fields)))
    assert np.unique(found.stack()).tolist() == list(range(-2, 5))
    assert op in found.told[0]


def test_a_mask(tmp_path):
    model = Model()
    graph = model.main
    real = then(graph, "CAST", [graph.input([1, 40], "int32")], [1, 40])
    rest = then(graph, "SUB", [graph.constant(1, "float32"), real], [1, 40], options="SubOptions")
    masks = read(finished(tmp_path, model, rest)).stack()[:, 0]
    assert np.unique(masks).tolist() == [0, 1]
    assert (masks[:, 0] == 1).all()
    assert (np.diff(masks) <= 0).all()


@pytest.mark.parametrize("op", ["LOG", "SQRT", "RSQRT", "DIV", "FLOOR_MOD", "POW"])
@pytest.mark.parametrize(
    "form", [{}, {"dtype": "int32"}, {"dtype": "int8", "scale": 0.1, "zero_point": 20}]
)
def test_domains(tmp_path, op, form):
    model = Model()
    graph = model.main
    given, other = graph.input([300], **form), graph.input([300], **form)
    operands = {"DIV": [other, given], "FLOOR_MOD": [other, given], "POW": [given, other]}
    result = graph.tensor([300], **form)
    graph.op(op, operands.get(op, [given]), [result])
    values = read(finished(tmp_path, model, result)).stack() - float(form.get("zero_point", 0))
    assert np.abs(values).min() > 0.01
    assert (values.min() < 0) == (op in ("DIV", "FLOOR_MOD"))
    assert len(np.unique(values)) > 50


@pytest.mark.parametrize(
    ("op", "setting", "shape", "fields"),
    [
        ("RESHAPE", [2], [6, 4], {}),
        ("TRANSPOSE", [3], [4, 2, 3], {}),
        ("TILE", [3], [4, 3, 12], {}),
        ("PAD", [3, 2], [2, 6, 5], {}),
        ("SUM", [2], [3], {"options": "ReducerOptions"}),
        ("MEAN", [], [2, 1, 4], {"options": "ReducerOptions", "keepDims": True}),
        ("EXPAND_DIMS", [], [2, 3, 1, 4], {}),
    ],
)
def test_settings_give_the_stored_shape(tmp_path, op, setting, shape, fields):
    model = Model()
    operands = [model.main.input([2, 3, 4]), model.main.input(setting, "int32")]
    path = finished(tmp_path, model, then(model.main, op, operands, shape, **fields))
    outputs = first_outputs(path, read(path, "--samples", 2))
    assert [list(output.shape) for output in outputs] == [shape] * 2


def test_a_float_input_spans_the_range_that_it_is_quantised_to(tmp_path):
    model = Model()
    stored = model.main.tensor([500], "int8", 2.0, -100)
    model.main.op("QUANTIZE", [model.main.input([500])], [stored])
    values = read(finished(tmp_path, model, stored)).stack()
    assert -56 <= values[:7].min() < -55
    assert 453 < values[:7].max() <= 454
    assert 0 < np.mean((values < -57) | (values > 455)) < 0.02


def test_a_wide_input_keeps_to_the_range_that_it_is_narrowed_to(tmp_path):
    model = Model()
    stored = model.main.tensor([500], "int8", 2.0, -128)
    model.main.op("QUANTIZE", [model.main.input([500], "int16", 0.5)], [stored])
    values = read(finished(tmp_path, model, stored)).stack()
    assert (values.min(), values.max()) == (0, 1020)


def test_a_guessed_range_is_not_called_the_whole_space(tmp_path):
    assert "all" not in read(echo_model(tmp_path, {"shape": [], "dtype": "int32"})).told[0]


def test_an_open_size_grows_until_the_model_runs(tmp_path):
    model = Model()
    graph = model.main
    given = graph.input([1, 1, 1, 1], shapeSignature=[-1, -1, -1, 1])
    window = {"filterHeight": 40, "filterWidth": 40, "strideH": 1, "strideW": 1, "padding": 1}
    pooled = then(graph, "MAX_POOL_2D", [given], [1, 1, 1, 1], options="Pool2DOptions", **window)
    path = finished(tmp_path, model, pooled)
    refused = opblame("diff", path, "--on", "tflm")
    assert refused.returncode == 2 and "fixed input shape" in refused.stderr
    found = read(path)
    assert found.stack().shape == (8, 1, 64, 64, 1)
    assert "?x?x?x1 was set to 1x64x64x1" in found.told[0]


@pytest.mark.parametrize("depth, is_within", [(8, True), (1, False)])
def test_a_deep_networks_pictures_stay_within_every_usual_range(depth, is_within, tmp_path):
    model = Model()
    graph, shape = model.main, [1, 64, 64, 3]
    result, weights = graph.input(shape), graph.constant(np.ones((3, 1, 1, 3), "float32"))
    for _ in range(depth):
        result = then(graph, "CONV_2D", [result, weights], shape)
    values = read(finished(tmp_path, model, result)).stack()
    assert (values.min() >= 0 and values.max() <= 1) == is_within and values.std() > 0.1


@pytest.mark.parametrize("op, setting", [("TILE", [1, 1]), ("RESHAPE", [-1, 1]), ("FILL", [1, 1])])
def test_a_setting_is_valid_when_the_outputs_rank_is_unknown(op, setting, tmp_path):
    model = Model()
    graph = model.main
    sizes = graph.input([2], "int32")
    data = graph.constant(np.ones(() if op == "FILL" else (2, 3), "float32"))
    result = then(graph, op, [sizes, data] if op == "FILL" else [data, sizes], [])
    assert read(finished(tmp_path, model, result)).samples[0][0].tolist() == setting


def test_indices_are_followed_through_a_maximum(tmp_path):
    model = Model()
    graph = model.main
    operands = [graph.input([40], "int32"), graph.constant(np.int32(0))]
    indices = then(graph, "MAXIMUM", operands, [40], "int32")
    result = then(graph, "GATHER", [graph.constant(np.ones(16, "float32")), indices], [40])
    assert read(finished(tmp_path, model, result)).stack().max() == 15


def test_an_open_size_stays_as_stored_on_request(tmp_path):
    path = echo_model(tmp_path, {"shape": [1, 1], "shapeSignature": [1, -1]})
    assert read(path, "--sizes", "stored").samples[0][0].shape == (1, 1)
