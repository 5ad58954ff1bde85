"""Dumps that hide something: their grid, their input, their layout or a file."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from support import float_networks as networks
from support import quantising_vendor as vendor
from support import vendor_dumps as dumps
from support.data import saved
from support.onnx_files import parse, save
from support.program import diff
from support.quantising_vendor import Device, Tool
from support.stem import picture, run_device, stem_model
from support.vendor_dumps import Fixed, channels_last, real

LAYERS = run_device(picture())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return stem_model(tmp_path_factory.mktemp("stem"))


def blamed(report):
    findings = [each for each in report["findings"] if each["severity"] == "fault"]
    return [(each.get("op_index"), each["cause"]) for each in findings]


def qnn(folder, layers, lost="", sample=0):
    kept = {n: channels_last(real(v)) for n, v in layers.items() if n not in ("x", lost)}
    return f"dump:{dumps.write_qnn(folder, kept, sample)}"


def calibrated(path, tool, seed=0):
    network = networks.read_onnx(path)
    x, *calibration = np.random.default_rng(seed).normal(size=(9, *network.shape))
    return Device(network, tool, calibration), x


@pytest.mark.parametrize("lost", ["conv", "pool", "cat", "stem", "relu1", "conv2", "relu2"])
def test_a_lost_trace_is_no_pass_without_a_layer_list(model, tmp_path, lost):
    dumps.write_tidl(tmp_path, LAYERS, info=False)
    for file in tmp_path.glob(f"tidl_trace_subgraph_0_{list(LAYERS).index(lost):04}_*"):
        file.unlink()
    report = diff(model, f"dump:{tmp_path}")
    assert (report["verdict"], report["target"]["alignment"]["gaps"]) == ("inconclusive", 1)


def test_a_damaged_text_file_without_a_known_name_is_no_pass(model, tmp_path):
    for name, layer in LAYERS.items():
        np.savetxt(tmp_path / f"{name}.txt", real(layer).ravel())
    lines = (tmp_path / "conv2.txt").read_text().splitlines()
    (tmp_path / "conv2.txt").unlink()
    (tmp_path / "second.txt").write_text("\n".join([*lines[:99], "n/a", *lines[100:]]))
    report = diff(model, f"dump:{tmp_path}")
    assert report["verdict"] == "inconclusive"
    assert "line 100 has 'n/a'" in str(report["findings"])


@pytest.mark.parametrize("floats", [True, False])
def test_bare_integers_say_that_a_gain_was_not_checked(model, tmp_path, floats):
    layers = LAYERS | {"y": replace(LAYERS["y"], step=2 * LAYERS["y"].step)}
    dump = dumps.write_tidl(tmp_path / "out", layers, floats=floats)
    report = diff(model, f"dump:{dump}", "-i", saved(tmp_path / "x.npy", picture()))
    assert report["verdict"] == ("fault" if floats else "rounding")
    assert ("gains and offsets were not checked" in report["summary"]) != floats


def test_a_mapping_file_says_that_a_tensor_has_no_layer(model, tmp_path):
    given = "-i", saved(tmp_path / "x.npy", picture())
    dump = qnn(tmp_path / "out", LAYERS, lost="pool")
    report = diff(model, dump, *given)
    missing = [each for each in report["target"]["alignment"]["layers"] if not each["matched"]]
    assert report["verdict"] == "inconclusive"
    assert [(each["outcome"], each["tensor"]) for each in missing] == [("missing", "pool")]
    (tmp_path / "map.txt").write_text("tensor;layer;note\npool;-;fused by the tool\n")
    assert diff(model, f"{dump},map={tmp_path / 'map.txt'}", *given)["verdict"] == "rounding"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x[:, ::-1], "RGB against BGR"),
        (lambda x: x[..., ::-1] * 2 + 1, "flip from left to right and another mean and scale"),
    ],
)
def test_another_input_shows_in_the_first_layers(model, tmp_path, change, words):
    dump = qnn(tmp_path / "out", run_device(change(picture())))
    report = diff(model, dump, "-i", saved(tmp_path / "x.npy", picture()))
    assert blamed(report) == [(None, "input-mismatch")]
    assert words in report["findings"][0]["message"]
    assert [op["index"] for op in report["ops"] if op["status"] == "unchecked"] == [0, 1]


@pytest.mark.parametrize("info", [True, False])
def test_a_raw_picture_before_the_normalised_one_is_not_the_input(model, tmp_path, info):
    pixels = Fixed(np.rint(picture() * 127 + 128).astype("uint8"), 1.0)
    layers = run_device((pixels.real - 128) / 127)
    layers = {"x": pixels, "x_normalised": layers.pop("x")} | layers
    assert (
        diff(model, f"dump:{dumps.write_tidl(tmp_path, layers, info=info)}")["verdict"]
        == "rounding"
    )


def test_rows_of_a_free_batch_are_the_samples_of_a_dump(model, tmp_path):
    free = onnx.load(model)
    for end in (*free.graph.input, *free.graph.output):
        end.type.tensor_type.shape.dim[0].dim_param = "n"
    free.graph.ClearField("value_info")
    onnx.save(free, tmp_path / "free.onnx")
    qnn(tmp_path / "out", LAYERS)
    dump = qnn(tmp_path / "out", run_device(picture(1), like=LAYERS), sample=1)
    given = saved(tmp_path / "x.npy", np.concatenate([picture(), picture(1)]))
    report = diff(tmp_path / "free.onnx", dump, "-i", given)
    assert (report["verdict"], report["samples"]) == ("rounding", 2)


def test_printed_16_bit_values_are_quantised_though_they_show_no_grid(tmp_path):
    path = networks.stem(tmp_path / "model.onnx", 0)
    device, x = calibrated(path, Tool(bits=16, weight_bits=16, percentile=99))
    for defects, wanted in [({}, []), ({"pool": vendor.gain(0.5)}, [1])]:
        folder = tmp_path / f"{len(defects)}"
        folder.mkdir()
        for name, layer in device.run(x, defects).items():
            np.savetxt(folder / f"{name}.txt", real(layer).ravel(), "%g")
        report = diff(path, f"dump:{folder}")
        assert report["verdict"] == ("fault" if defects else "rounding")
        assert [op for op, _ in blamed(report)] == wanted


@pytest.mark.parametrize("bits", [8, 16])
def test_too_few_values_for_a_grid_are_no_fault(tmp_path, bits):
    rng = np.random.default_rng(1)
    weights = {"a": rng.normal(size=(4, 3)), "b": rng.normal(size=(3, 2))}
    graph = "g (float[1,4] x) => (float[1,2] y) { h = Gemm(x, a)\n y = Gemm(h, b) }"
    path = save(parse(graph, **{k: v.astype("float32") for k, v in weights.items()}), tmp_path)
    device, x = calibrated(path, Tool(bits=bits))
    report = diff(path, f"dump:{device.write_reals(tmp_path / 'reals', [device.run(x)])}")
    assert report["verdict"] in ("rounding", "inconclusive")


def test_floats_that_cancel_and_their_mean_are_not_quantised(tmp_path):
    graph = """g (float[1,64,48] x, float[1,64,48] m) => (float[1,64,1] y) {
        gap = Sub(x, m)\n wave = Sin(gap)\n square = Mul(gap, gap)
        mean = ReduceMean<axes = [2]>(square)\n y = Sin(mean) }"""
    path = save(parse(graph, opset=17), tmp_path)
    x, m = np.random.default_rng(0).normal(1500, 1, (2, 1, 64, 48)).astype("float32")
    square = x * x - 2 * x * m + m * m
    mean = square.mean(2, keepdims=True)
    layers = {"gap": x - m, "wave": np.sin(x - m), "square": square, "mean": mean}
    np.savez(tmp_path / "dump.npz", x=x, m=m, y=np.sin(mean), **layers)
    report = diff(path, f"dump:{tmp_path / 'dump.npz'}")
    assert [op for op, _ in blamed(report)] == [2] and "vendor_quantization" not in report


def test_a_quantised_dump_of_an_fp16_model_is_no_fault(model, tmp_path):
    half = onnx.load(model)
    for tensor in half.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor).astype("float16")
        tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    for end in (*half.graph.input, *half.graph.output, *half.graph.value_info):
        end.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    onnx.save(half, tmp_path / "half.onnx")
    report = diff(tmp_path / "half.onnx", f"dump:{dumps.write_tidl(tmp_path / 'out', LAYERS)}")
    assert report["verdict"] == "inconclusive"


def test_a_correction_that_follows_the_bias_is_no_defect(tmp_path):
    graph = "g (float[1,4,12,12] x) => (float[1,24,12,12] y) { h = Relu(x)\n y = Conv(h, w, b) }"
    weights = np.random.default_rng(2).normal(size=(24, 4, 1, 1)).astype("float32")
    path = save(parse(graph, w=weights, b=weights.sum((1, 2, 3)) / 16), tmp_path)
    tool = Tool(bits=16, weight_bits=16, percentile=93, bias_correction="model")
    device, x = calibrated(path, tool)
    assert (
        diff(path, f"dump:{dumps.write_tidl(tmp_path / 'a', device.run(x))}")["verdict"]
        == "rounding"
    )
    run = device.run(x, {"y": lambda work: replace(work, bias=-4 * work.bias).store()})
    assert [
        op for op, _ in blamed(diff(path, f"dump:{dumps.write_tidl(tmp_path / 'b', run)}"))
    ] == [1]


def test_another_resize_rule_is_named(tmp_path):
    graph = 'g (float[1,2,8,8] x) => (float[1,2,16,16] y) { y = Resize<mode="linear">(x, , s) }'
    path = save(parse(graph, s=np.array([1, 1, 2, 2], "float32")), tmp_path)
    x = dumps.quantised(np.random.default_rng(0).normal(size=(1, 2, 8, 8)))
    corners = np.array([np.interp(np.linspace(0, 7, 16), range(8), row) for row in np.eye(8)])
    layers = {"x": x, "y": dumps.quantised(corners.T @ x.real @ corners)}
    report = diff(path, f"dump:{dumps.write_tidl(tmp_path / 'out', layers)}")
    assert blamed(report) == [(0, "resize-convention")]


def test_a_listed_layer_is_missing_though_its_index_is_not_its_data_id(model, tmp_path):
    dumps.write_tidl(tmp_path, LAYERS, info=False)
    rows = [f"{at + 1} {at} {name}\n" for at, name in enumerate([*LAYERS, "y"])]
    (tmp_path / "net.bin.layer_info.txt").write_text("".join(rows))
    assert diff(model, f"dump:{tmp_path}")["verdict"] == "rounding"
    for file in tmp_path.glob("tidl_trace_subgraph_0_0002_*"):
        file.unlink()
    assert diff(model, f"dump:{tmp_path}")["verdict"] == "inconclusive"
