"""`quant` on the corpus's pairs, against LiteRT's tensors, and with losses planted in them."""

import flatbuffers
import numpy as np
import pytest
from PIL import Image
from support import quant_cases as cases
from support.model_files import unpack
from support.program import corpus_model, opblame, shared
from support.quant_cases import faults, quant
from tflite_builder import Model

CONVOLUTION = 5  # of mlperf_ic: without an activation, and read by an ADD


def pictures(folder, size, mode, count):
    files = sorted(shared(f"corpus/inputs/{folder}").iterdir())[:count]
    return np.float32([Image.open(file).convert(mode).resize((size, size)) for file in files])


def samples_for(name):
    if name == "mlperf_ic":
        return pictures("images", 32, "RGB", 4)
    if name == "mnist_lstm":
        return pictures("mnist", 28, "L", 4) / 255
    if name == "mlperf_ad":
        file = shared("corpus/inputs/features/mlperf_ad_normal_f32.bin")
        return np.fromfile(file, np.float32).reshape(-1, 1, 640)[:8]
    if name == "mlperf_kws":
        stored = np.load(shared("corpus/inputs/features/mlperf_kws_mfcc_int8.npy"))
        return (np.float32(stored) - 83) * np.float32(0.584702909)
    return np.linspace(0.1, 6, 20, dtype=np.float32).reshape(-1, 1, 1)


def pair_of(name):
    return corpus_model(name + ("_dynrange" if name == "mlperf_kws" else "_f32")), corpus_model(
        name + "_int8"
    )


def given(tmp_path, samples):
    np.save(tmp_path / "x.npy", samples)
    return ["-i", tmp_path / "x.npy"]


@pytest.mark.parametrize(
    "name", ["mlperf_ic", "mlperf_ad", "mlperf_kws", "mnist_lstm", "hello_world"]
)
def test_figures_agree_with_litert_and_raise_no_alarm(tmp_path, name):
    samples, (original, small) = samples_for(name), pair_of(name)
    report = quant(original, small, *given(tmp_path, samples))
    # The two hello_world models were trained apart.
    assert report["verdict"] == ("inconclusive" if name == "hello_world" else "rounding")
    expected, actual = cases.litert_tensors(original, samples), cases.litert_tensors(small, samples)
    layers = report["layers"]
    assert [layer["op_index"] for layer in layers] == list(range(len(actual)))
    assert [layer["float_tensor"] for layer in layers] == list(expected)
    for layer in layers:
        figure = cases.sqnr(expected[layer["float_tensor"]], actual[layer["tensor"]])
        assert layer["sqnr_db"] == pytest.approx(figure, abs=0.1), layer


def constant(model, index, dtype):
    tensor = model.subgraphs[0].tensors[index]
    return np.frombuffer(bytes(model.buffers[tensor.buffer].data), dtype).reshape(tensor.shape)


def test_local_figures_agree_with_numpy(tmp_path):
    samples, (original, small) = samples_for("mlperf_ad"), pair_of("mlperf_ad")
    layers = quant(original, small, *given(tmp_path, samples))["layers"]
    real, stored, seen = unpack(original), unpack(small), cases.litert_tensors(small, samples)
    for index in (1, 2, 3):
        inputs, actual = (seen[layers[i]["tensor"]] for i in (index - 1, index))
        operands = real.subgraphs[0].operators[index].inputs
        weights, bias = (constant(real, t, np.float32) for t in operands[1:])
        ideal = np.maximum(inputs @ weights.T + bias, 0)
        weights, bias = (
            constant(stored, t, dtype) * stored.subgraphs[0].tensors[t].quantization.scale
            for t, dtype in zip(stored.subgraphs[0].operators[index].inputs[1:], "bi", strict=True)
        )
        unrounded = np.maximum(inputs @ weights.T + bias, 0)
        for key, noise in [
            ("local_sqnr_db", actual - ideal),
            ("weights_sqnr_db", unrounded - ideal),
            ("activations_sqnr_db", actual - unrounded),
        ]:
            assert layers[index][key] == pytest.approx(cases.sqnr(ideal, ideal + noise), abs=0.1)


def planted(tmp_path, change):
    original, small = pair_of("mlperf_ic")
    model = unpack(small)
    change(model, model.subgraphs[0].tensors, model.subgraphs[0].operators[CONVOLUTION])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    (tmp_path / "bad.tflite").write_bytes(builder.Output())
    return quant(original, tmp_path / "bad.tflite", *given(tmp_path, samples_for("mlperf_ic")))


@pytest.mark.parametrize(("factor", "cause"), [(1 / 8, "clipping"), (40, "range-collapse")])
def test_a_planted_range(tmp_path, factor, cause):
    def change(model, tensors, op):
        parameters = tensors[op.outputs[0]].quantization
        parameters.scale = parameters.scale * np.float32(factor)

    report = planted(tmp_path, change)
    assert faults(report) == [(cause, CONVOLUTION)]
    assert report["findings"][0]["confidence"] == "proven"
    assert report["ranking"][0]["op_index"] == CONVOLUTION and report["ranking"][0]["gain_db"] > 6
    assert min(report["layers"], key=lambda x: x["local_sqnr_db"])["op_index"] == CONVOLUTION


def test_a_planted_weight_scale(tmp_path):
    def change(model, tensors, op):
        scales = tensors[op.inputs[1]].quantization.scale
        ratios = scales / (scales.max() * 16)  # as one outlier would
        for index, dtype in zip(op.inputs[1:], (np.int8, np.int32), strict=True):
            values = np.rint(constant(model, index, dtype).T * ratios).T.astype(dtype)
            model.buffers[tensors[index].buffer].data = np.frombuffer(values.tobytes(), np.uint8)
            parameters = tensors[index].quantization
            parameters.scale, parameters.zeroPoint = (parameters.scale / ratios)[:1], [0]

    report = planted(tmp_path, change)
    assert faults(report) == [("weight-quantization", CONVOLUTION)]
    finding = report["findings"][0]
    assert (finding["confidence"], finding["figures"]["scales"]) == ("proven", 1)


def test_stored_values_are_taken_as_such_under_either_name(tmp_path):
    pair, samples = pair_of("mlperf_ic"), samples_for("mlperf_ic")[:1]
    expected = quant(*pair, *given(tmp_path, samples))["layers"]
    np.save(tmp_path / "stored.npy", (samples - 128).astype(np.int8))
    for name in ("input_1", "input_1_int8"):
        assert quant(*pair, "-i", f"{name}={tmp_path}/stored.npy")["layers"] == expected


def test_inputs_past_the_range_are_clipping_at_the_input(tmp_path):
    report = quant(*pair_of("mnist_lstm"), *given(tmp_path, samples_for("mnist_lstm") * 4))
    assert ("clipping", None) in faults(report)


def dense_net(path, kind):
    """Two dense layers and a sigmoid: in float, or quantised with a float tail, or otherwise."""
    random, model = np.random.default_rng(0), Model()
    graph = model.main
    first, second = random.normal(0, 0.25, (16, 16)), random.normal(0, 0.25, (1, 16))
    dtype, top = {"tail": ("int8", 127), "16x8": ("int16", 32767)}.get(kind, ("float32", None))
    value = graph.input([1, 16], dtype, top and 4 / top, name="x")
    if kind == "fp16":
        weights = graph.tensor([16, 16])
        graph.op("DEQUANTIZE", [graph.constant(first, "float16")], [weights])
    elif kind == "float":
        weights = graph.constant(first, "float32")
    else:
        step = np.abs(first).max() / 127
        weights = graph.constant(np.rint(first / step), "int8", scale=step)
    hidden = graph.tensor([1, 16], dtype, top and 5 / top)
    graph.op("FULLY_CONNECTED", [value, weights, None], [hidden], "FullyConnectedOptions")
    if top:
        stored, hidden = hidden, graph.tensor([1, 16])
        graph.op("DEQUANTIZE", [stored], [hidden])
    logit = graph.tensor([1, 1])
    operands = [hidden, graph.constant(second, "float32"), None]
    graph.op("FULLY_CONNECTED", operands, [logit], "FullyConnectedOptions")
    graph.op("LOGISTIC", [logit], [graph.output([1, 1], name="y")])
    return model.save(path)


@pytest.mark.parametrize(
    ("kind", "weights", "activations", "islands"),
    [
        ("tail", (38, 48), (35, 45), [[2, 3]]),
        ("16x8", (38, 48), (80, 95), [[2, 3]]),
        ("dynamic", (38, 48), (40, 52), []),
        ("fp16", (68, 80), (120, 200), []),
    ],
)
def test_each_scheme_and_a_float_tail(tmp_path, kind, weights, activations, islands):
    samples = np.float32(np.random.default_rng(1).normal(0, 1, (16, 1, 16)))
    pair = dense_net(tmp_path / "float.tflite", "float"), dense_net(tmp_path / "small.tflite", kind)
    report = quant(*pair, *given(tmp_path, samples))
    assert report["verdict"] == "rounding"
    found = [(finding["cause"], finding["op_indices"]) for finding in report["findings"]]
    assert found == [("float-island", ops) for ops in islands]
    layer = report["layers"][0]
    assert weights[0] <= layer["weights_sqnr_db"] <= weights[1]
    assert activations[0] <= layer["activations_sqnr_db"] <= activations[1]


def test_unrelated_models_are_refused():
    done = opblame("quant", corpus_model("mlperf_ad_f32"), corpus_model("mlperf_ic_int8"))
    assert done.returncode == 2 and "is not a quantised form of" in done.stderr
