"""What the reader makes of valid files."""

import json
import struct

import generate_tflite_schema
import numpy as np
import pytest
from flatbuffers import flexbuffers
from support import model_files, odd_models
from support.program import corpus_model, diff, opblame
from tflite_builder import Graph, Model


def inspected(path):
    done = opblame("inspect", path, "--verbose", "--json", "-")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def one_op(path, name, input_count=1, **fields):
    model = Model()
    Graph(model), Graph(model)
    graph = model.main
    graph.op(name, [graph.input([1]) for _ in range(input_count)], [graph.output([1])], **fields)
    return inspected(model.save(path))["graphs"][0]["ops"][0]


def test_the_generated_table_is_current():
    assert generate_tflite_schema.TARGET.read_text() == generate_tflite_schema.generate()


def test_options_become_attributes_with_their_defaults(path):
    fields = {"padding": 1, "strideH": 2, "strideW": 3, "dilationWFactor": 4}
    op = one_op(path, "CONV_2D", options="Conv2DOptions", fusedActivationFunction=3, **fields)
    assert op["kind"] == "conv_2d"
    wanted = {"padding": "valid", "strides": [2, 3], "dilations": [1, 4], "activation": "relu6"}
    assert op["attributes"].items() >= wanted.items()


@pytest.mark.parametrize(
    ("name", "options", "fields", "wanted"),
    [
        ("CONV_3D", "Conv3D", {"strideD": 1, "strideH": 2, "strideW": 3}, {"strides": [1, 2, 3]}),
        ("MAX_POOL_2D", "Pool2D", {"filterHeight": 2, "filterWidth": 5}, {"window": [2, 5]}),
        ("ADD", "Add", {"fusedActivationFunction": 99}, {"activation": "unknown_99"}),
        ("ADD", "Add", {}, {"pot_scale_int16": 1}),
        ("ARG_MAX", "ArgMax", {"outputType": 4}, {"output_type": "int64"}),
        ("SQUEEZE", "Squeeze", {"squeezeDims": [-1, 2]}, {"squeeze_dims": [-1, 2]}),
        ("SOFTMAX", "Softmax", {"beta": 0.25}, {"beta": 0.25}),
        ("VAR_HANDLE", "VarHandle", {"sharedName": "v"}, {"shared_name": "v", "container": ""}),
        ("BUCKETIZE", "Bucketize", {"boundaries": [0.0, 1.0]}, {"boundaries": [0, 0x3F800000]}),
        ("STABLEHLO_IOTA", "StablehloIota", {"iotaDimension": -2}, {"iota_dimension": -2}),
        ("FULLY_CONNECTED", "FullyConnected", {"quantSpec": [1, 2, 3]}, {"quant_spec": 3}),
    ],
)
def test_each_type_of_option(path, name, options, fields, wanted):
    op = one_op(path, name, options=options + "Options", **fields)
    assert op["attributes"].items() >= wanted.items()


@pytest.mark.parametrize(
    ("name", "operands", "fields"),
    [
        ("SUB", 2, {"options": "AddOptions", "fusedActivationFunction": 1}),
        ("SOFTMAX", 1, {}),
        ("SOFTMAX", 1, {"options": "LocalResponseNormalizationOptions", "beta": 2.0}),
    ],
)
def test_options_that_are_missing_or_another_ops_are_zeros_as_in_litert(
    path, name, operands, fields
):
    model = Model()
    graph = model.main
    graph.op(name, [graph.input([9]) for _ in range(operands)], [graph.output([9])], **fields)
    assert diff(model.save(path), "litert:cpu")["verdict"] in ("identical", "rounding")


def test_absent_bytes_are_no_attribute(path):
    op = one_op(path, "FULLY_CONNECTED", options="FullyConnectedOptions")
    assert "quant_spec" not in op["attributes"]


@pytest.mark.parametrize(
    ("name", "input_count", "kind", "inputs"),
    [
        ("TRANSPOSE_CONV", 3, "transpose_conv", [2, 1, -1, 0]),
        ("CONV_3D_TRANSPOSE", 4, "conv_3d_transpose", [2, 1, 3, 0]),
        ("SPLIT", 2, "split", [1, 0]),
        ("PADV2", 3, "pad", [0, 1, 2]),
        ("GELU", 1, "gelu", [0]),
        ("my op", 2, "", [0, 1]),
    ],
)
def test_kinds_and_operands(path, name, input_count, kind, inputs):
    op = one_op(path, name, input_count)
    assert (op["op"], op["kind"], op["inputs"]) == (name, kind, inputs)


@pytest.mark.parametrize(
    ("name", "options", "fields", "callees"),
    [
        ("IF", "If", {"thenSubgraphIndex": 2, "elseSubgraphIndex": 1}, [2, 1]),
        ("WHILE", "While", {"condSubgraphIndex": 1, "bodySubgraphIndex": 2}, [1, 2]),
        ("CALL_ONCE", "CallOnce", {"initSubgraphIndex": 2}, [2]),
        ("STABLEHLO_COMPOSITE", "StableHLOComposite", {"decompositionSubgraphIndex": 1}, [1]),
        ("STABLEHLO_CASE", "StablehloCase", {"branchSubgraphIndices": [2, 1, 2]}, [2, 1, 2]),
    ],
)
def test_callees(path, name, options, fields, callees):
    assert one_op(path, name, options=options + "Options", **fields)["callees"] == callees


def test_custom_options(path):
    values = {"cycles_max": -3, "wide": 2**40, "real": 0.5, "flag": True, "text": "hello"}
    op = one_op(path, "CIRCULAR_BUFFER", custom_options=flexbuffers.Dumps(values))
    assert (op["kind"], op["attributes"]) == ("circular_buffer", values)
    op = one_op(path, "Convolution2DTransposeBias", 3, custom_options=struct.pack("<3i", 2, 4, 5))
    assert (op["kind"], op["inputs"]) == ("transpose_conv", [0, 1, 2, -1])
    assert op["attributes"] == {"padding": "valid", "strides": [5, 4], "activation": "none"}


@pytest.mark.parametrize("name", ["TFLite_Detection_PostProcess", "Convolution2DTransposeBias"])
def test_a_custom_op_with_unreadable_options_has_no_kind(path, name):
    assert one_op(path, name, custom_options=b"\xff" * 16)["kind"] == ""


def test_op_codes_from_older_and_newer_schemas(path):
    model = odd_models.chain()
    old, new = model.table.operatorCodes
    old.builtinCode, new.builtinCode, new.deprecatedBuiltinCode = 0, 999, 127
    ops = inspected(model.save(path))["graphs"][0]["ops"]
    assert [(op["op"], op["kind"]) for op in ops] == [("NEG", "neg"), ("BUILTIN_999", "")]


def test_state_is_an_output_only_of_ops_that_update_it(path):
    lstm = inspected(corpus_model("mnist_lstm_int8"))["graphs"][0]["ops"][0]
    assert lstm["outputs"] == [23, *lstm["inputs"][18:20]]
    assert lstm["attributes"]["intermediates"] == [18, 19, 20, 21, 22]
    model = Model()
    model.main.op("NEG", [model.main.tensor([1], isVariable=True)], [model.main.output([1])])
    assert inspected(model.save(path))["graphs"][0]["ops"][0]["outputs"] == [1]


def test_empty_constants_and_scratch_tensors(path):
    model = Model()
    graph = model.main
    inputs = [graph.input([0]), graph.constant(np.zeros(0, "int32")), graph.tensor([64])]
    graph.op("ethos-u", inputs, [graph.output([0])])
    tensors = inspected(model.save(path))["graphs"][0]["tensors"]
    assert [tensor["constant"] for tensor in tensors] == [False, True, False, False]


@pytest.mark.parametrize(
    ("shape", "signature", "wanted"),
    [([1, 3], [-1, 3], [-1, 3]), ([-1, 3], None, [-1, 3]), ([1, 3], [-1], [1, 3])],
)
def test_dynamic_dimensions(path, shape, signature, wanted):
    model = odd_models.chain(shape, shapeSignature=signature)
    (tensor,) = inspected(model.save(path))["graphs"][0]["inputs"]
    assert (tensor["shape"], tensor["shape_signature"]) == ([1, 3], wanted)


@pytest.mark.parametrize(
    ("name", "low", "end"), [("INT4", -8, 8), ("UINT4", 0, 16), ("INT2", -2, 2)]
)
def test_narrow_constants(path, name, low, end):
    model, values = Model(), np.resize(np.arange(low, end), (3, 7))
    index = odd_models.packed_constant(model.main, values, name)
    np.testing.assert_array_equal(
        model_files.constant_values(model.save(path), index), values.ravel()
    )


def test_blockwise_weights_are_those_that_litert_multiplies_by(path):
    generator, model = np.random.default_rng(0), Model()
    graph = model.main
    scales = generator.integers(1, 9, (4, 2)) / 8
    weights = odd_models.blockwise_constant(graph, generator.integers(-8, 8, (4, 64)), scales)
    inputs = [graph.input([64, 64]), weights, None]
    graph.op("FULLY_CONNECTED", inputs, [graph.output([64, 4])], "FullyConnectedOptions", 13)
    (product,) = model_files.run(model.save(path), "litert:xnnpack", [np.eye(64, dtype="float32")])
    np.testing.assert_allclose(
        model_files.constant_values(path, weights), product.T.ravel(), atol=1e-5
    )


@pytest.mark.parametrize(("scale", "fields"), [(-1, {}), (1, {"blockShape": [2, 2]})])
def test_quantisation_that_the_graph_cannot_hold_is_opaque(path, scale, fields):
    model = Model()
    index = odd_models.blockwise_constant(model.main, np.ones((4, 4)), np.full(4, scale), **fields)
    assert inspected(model.save(path))["graphs"][0]["tensors"][index]["dtype"] == "opaque"


def test_a_bias_with_the_axis_of_its_weights(path):
    model = Model()
    index = model.main.constant([1, 2], "int32", scale=[2, 4], axis=3)
    assert model_files.constant_values(model.save(path), index).tolist() == [2, 8]


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])
@pytest.mark.parametrize(
    ("order", "block", "index_type"),
    [
        ([0, 1], None, "Int32Vector"),
        ([1, 0], None, "Uint8Vector"),
        ([0, 1, 2, 3], (1, 4), "Uint16Vector"),
        ([1, 0, 3, 2], (2, 3), "Int32Vector"),
    ],
)
def test_sparse_constants_are_what_litert_densifies(path, dtype, order, block, index_type):
    generator, model = np.random.default_rng(1), Model()
    dense = (generator.integers(1, 99, (6, 12)) * (generator.random((6, 12)) < 0.15)).astype(dtype)
    index = odd_models.sparse_constant(model.main, dense, order, block, index_type)
    model.main.op("DENSIFY", [index], [model.main.output(dense.shape, dtype)])
    np.testing.assert_array_equal(
        model_files.constant_values(model.save(path), index), dense.ravel()
    )
    model_files.assert_same(model_files.run(path, "litert:ref", []), [dense])


@pytest.mark.parametrize("misalign", [0, 1])
def test_data_past_the_flatbuffer(path, misalign):
    model = Model()
    graph = model.main
    index = graph.constant([1.5, -2.5], "float64")
    options = flexbuffers.Dumps({"cycles_max": 7})
    graph.op("CIRCULAR_BUFFER", [index], [graph.output([2])], custom_options=options)
    path.write_bytes(odd_models.bytes_with_outside_data(model, misalign))
    rewritten = model_files.rewrite(path, path.with_name("new.tflite"), exposed=[1])
    for each in (path, rewritten):
        assert model_files.constant_values(each, index).tolist() == [1.5, -2.5]
        assert inspected(each)["graphs"][0]["ops"][0]["attributes"] == {"cycles_max": 7}


def test_inspect_shows_what_a_model_holds(path):
    text = opblame("inspect", corpus_model("mnist_lstm_int8")).stdout
    assert "(t0): int8 1x28x28, scale 0.00392156886, zero point -128" in text
    for line in ("  state     ", "signature   serving_default", "min_runtime_version", "1 SOFTMAX"):
        assert line in text
    assert "  op 3 " not in text
    assert "  op 3      SOFTMAX" in opblame("inspect", corpus_model("mnist_lstm_int8"), "-v").stdout
    report = inspected(corpus_model("mobilenet_v1_025_edgetpu"))
    assert report["oracle_lacks"] == {"edgetpu-custom-op": 1}


def test_inspect_keeps_names_harmless(path):
    model = odd_models.chain(name=b"\x1b[2J\n\xff")
    model.main.op("\x1b]0;op", [2], [model.main.output([1])])
    done = opblame("inspect", model.save(path), "-v", "--json", path.with_suffix(".json"))
    assert "\x1b" not in done.stdout
    assert r"\x1b[2J\x0a\xff" in done.stdout
    report = json.loads(path.with_suffix(".json").read_text())
    assert report["graphs"][0]["inputs"][0]["name"] == "\x1b[2J\n\\xff"
